"""Tests for an SDK that runs tools by itself, which are the same for each such SDK."""

from functools import wraps

import pytest

import heeler
from heeler.plugin import STAND_IN
from heeler.testing import SCENARIOS, Call, Reply, check_misses, check_mocks, check_replay

ran = []


def book(seat: int) -> str:
    """Book a seat."""
    ran.append(seat)
    if seat == 1:
        raise ValueError("taken")
    return f"Booked {seat}"


def booking(*seats):
    return [Reply(calls=[Call("book", {"seat": seat}) for seat in seats]), Reply("Done.")]


def record_and_replay(server, path, app):
    """Return the trace of a replay, in which no tool may run and no request go out."""
    ran.clear()
    with heeler.cassette(path, "record"), heeler.capture() as recorded:
        app()
    assert ran
    ran.clear()
    requests = len(server.requests)
    with heeler.cassette(path), heeler.capture() as replayed:
        app()
    assert (ran, len(server.requests)) == ([], requests)
    assert calls_in(replayed.trace) == calls_in(recorded.trace)
    return replayed.trace


def calls_in(trace):
    return [(c.name, c.arguments, c.status, c.output, c.iteration) for c in trace.tool_calls]


def replays_of(ways):
    """Return a class of tests. Each way takes a URL, tools, a prompt and instructions."""

    def driver(task):
        return next(iter(ways.values()))(task.base_url, task.tools, task.prompt, task.system)

    class Replays:
        @pytest.mark.parametrize("name", ["answer", "standard", "model_error", "sub_agent"])
        def test_scenario(self, name):
            check_replay(driver, SCENARIOS[name])

        def test_misses(self):
            check_misses(driver)

        def test_mocks(self):
            check_mocks(driver)

        @pytest.mark.parametrize("way", ways)
        @pytest.mark.parametrize("is_marked", [False, True])
        def test_results_and_errors_replay(self, server, tmp_path, way, is_marked):
            url = server.script(*booking(1, 2))
            tool = heeler.span("book", kind="tool")(book) if is_marked else book
            trace = record_and_replay(
                server, tmp_path / "cassette.json", lambda: ways[way](url, [tool], "Go.", "Book.")
            )
            assert [call.status for call in trace.tool_calls] == ["error", "ok"]
            assert (trace.output, trace.gaps.get("steps")) == ("Done.", None)
            marks = [span.attributes.get(STAND_IN) for span in trace.spans if span.kind == "tool"]
            assert marks.count("replayed") == 2

        def test_the_sdk_checks_the_arguments_before_a_mock_is_asked(self, server):
            url = server.script(*booking("window"))
            with heeler.mock("book", returns="Full"), heeler.capture() as captured:
                next(iter(ways.values()))(url, [book], "Go.", "Book.")
            assert [call.status for call in captured.trace.tool_calls] == ["error"]

    return Replays


def awaited(tool):
    @wraps(tool)
    async def call(**arguments):
        return tool(**arguments)

    return call
