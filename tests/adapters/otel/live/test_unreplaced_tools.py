"""A tool that only its span shows is stopped in a replay, unless it is marked."""

from functools import partial

import pytest
from opentelemetry import trace

import heeler

pytestmark = pytest.mark.usefixtures("provider")

TOOL_SPANS = [
    ("execute_tool", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "wire"}, {}),
    ("execute_tool wire", {"gen_ai.operation.name": "execute_tool"}, {}),
    ("wire", {"openinference.span.kind": "TOOL"}, {}),
    ("step", {}, {"tool.name": "wire"}),
    ("wire.tool", {}, {"traceloop.span.kind": "tool", "traceloop.entity.name": "wire"}),
]


@pytest.fixture
def tape(tmp_path):
    return partial(heeler.cassette, tmp_path / "cassette.json")


def in_span(function, name, at_first, later):
    with trace.get_tracer("shop").start_as_current_span(name, attributes=at_first) as span:
        for key, value in later.items():
            span.set_attribute(key, value)
        function()


@pytest.mark.parametrize("described", TOOL_SPANS)
def test_an_unmarked_tool_is_stopped_unless_it_is_live(tape, described, caplog):
    ran = []
    call = partial(in_span, lambda: ran.append("wire"), *described)
    with tape("record"):
        call()
    assert "a replay will stop before wire" in caplog.text
    for block in (tape(), tape("live-model"), heeler.mock("wire", returns="Sent")):
        with pytest.raises(heeler.HeelerError, match=r'heeler.span\("wire"'), block:
            call()
    assert ran == ["wire"]
    with tape(live_tools=["wire"]):
        call()
    assert ran == ["wire", "wire"]


def test_a_marked_tool_is_replayed_inside_its_span_or_around_it(tape):
    ran = []
    mark = heeler.span("pay", kind="tool")
    described = "execute_tool pay", {"gen_ai.tool.name": "pay"}, {}
    inside = partial(in_span, mark(lambda: ran.append("inside")), *described)
    around = mark(lambda: in_span(lambda: ran.append("around"), *described))
    for mode in ("record", "replay"):
        with tape(mode):
            inside()
            around()
    assert ran == ["inside", "around"]


def test_a_span_that_only_mentions_a_tool_is_left_alone(tape):
    ran = []
    about = {"gen_ai.operation.name": "chat", "gen_ai.tool.name": "wire"}
    for mode in ("record", "replay"):
        with tape(mode):
            in_span(lambda: ran.append("chat"), "chat", about, {})
    assert ran == ["chat", "chat"]
