"""What the hooks do without their frameworks."""

import sys
from importlib import import_module

import pytest

import heeler
from heeler.plugin import Span
from heeler_openai._items import read_items
from heeler_openai._responses import read_response
from heeler_openai._streams import join_chunks, join_events


def piece(index, call_id, name, arguments):
    call = {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}
    return {"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]}


@pytest.mark.parametrize(
    "pieces",
    [
        [(0, "a", "f", "{"), (1, "b", "g", "["), (0, None, None, "}"), (1, None, None, "]")],
        [(0, "a", "f", "{}"), (0, "b", "g", "[]")],
        [(None, "a", "f", "{"), (None, None, None, "}"), (None, "b", "g", "[]")],
        [(0, "a", "f", "{"), (0, "a", "f", "}"), (1, "b", "g", "[]")],
    ],
    ids=["interleaved", "one index", "no index", "repeated name"],
)
def test_pieces_of_calls_are_joined(pieces):
    message = join_chunks(piece(*parts) for parts in pieces)["choices"][0]["message"]
    found = [(call["id"], *call["function"].values()) for call in message["tool_calls"]]
    assert found == [("a", "f", "{}"), ("b", "g", "[]")]


def test_only_the_first_choice_is_joined():
    chunks = [{"choices": [{"index": n, "delta": {"content": str(n)}}]} for n in (0, 1, 0)]
    assert join_chunks(chunks)["choices"][0]["message"]["content"] == "00"


def test_an_error_event_fails_the_response():
    call = Span(id="1", kind="llm", name="responses")
    text = {"type": "response.output_text.delta", "output_index": 0, "delta": "He"}
    read_response(call, join_events([text, {"type": "error", "message": "overloaded"}]))
    assert (call.error, call.output_messages[0].content) == ("overloaded", "He")


def test_a_response_that_was_cut_short():
    call = Span(id="1", kind="llm", name="responses")
    details = {"reason": "max_output_tokens"}
    read_response(call, {"status": "incomplete", "incomplete_details": details, "output": []})
    assert (call.status, call.finish_reason) == ("incomplete", "max_output_tokens")


def test_a_built_in_tool_that_the_client_runs():
    asked, result = read_items(
        [
            {"type": "apply_patch_call", "id": "x", "call_id": "c", "operation": {"path": "a"}},
            {"type": "apply_patch_call_output", "call_id": "c", "status": "failed", "output": "no"},
        ]
    )
    [call] = asked.tool_calls
    assert (call.name, call.arguments, call.id) == ("apply_patch", {"path": "a"}, "c")
    assert (result.tool_call_id, result.status, result.content) == ("c", "error", "no")


@pytest.mark.parametrize("early", [True, False])
def test_a_users_own_package_named_agents_is_left_alone(write, monkeypatch, caplog, early):
    monkeypatch.syspath_prepend(write("agents/__init__.py", "class Runner: pass").parent.parent)
    monkeypatch.setitem(sys.modules, "agents", None)  # so that it is put back afterwards
    del sys.modules["agents"]
    if early:
        import_module("agents")
    with heeler.capture() as captured, heeler.span("search", kind="tool"):
        assert not hasattr(import_module("agents"), "Agent")
    assert "steps" not in captured.trace.gaps
    assert not caplog.records
