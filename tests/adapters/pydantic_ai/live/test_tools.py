"""Calls that fail, wait, or never run."""

import pydantic_ai
import pytest
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    RunContext,
    Tool,
    ToolApproved,
    ToolDenied,
)

import heeler
from adapters.pydantic_ai.live.drivers import VERSION, model_at, run
from heeler.testing import Call, Reply

BOOK = Call("book", {"flight": "FR8342"}, id="call_book")
needs_version_2 = pytest.mark.skipif(VERSION < (2, 0), reason="added after 1.0")


def book(flight: str) -> str:
    return f"Booked {flight}"


def book_if_approved(context: RunContext, flight: str) -> str:
    if not context.tool_call_approved:
        raise ApprovalRequired
    return book(flight)


def raising(error):
    def fail(flight: str) -> str:
        raise error

    return Tool(fail, name="book")


either_way_to_ask = pytest.mark.parametrize(
    "tool",
    [Tool(book, requires_approval=True), Tool(book_if_approved, name="book")],
    ids=["declared", "raised"],
)


def booker(server, tool, call=BOOK, **options):
    model = model_at(server.script(Reply(calls=[call]), Reply("Done.")))
    return Agent(model, tools=[tool], output_type=[str, DeferredToolRequests], **options)


def captured_run(agent, *args, **kwargs):
    with heeler.capture() as captured:
        result = run(agent, *args, **kwargs)
    return result, captured.trace


def resume(agent, paused, **results):
    history = paused.all_messages()
    results = DeferredToolResults(**results)
    return captured_run(agent, message_history=history, deferred_tool_results=results)[1]


def outcomes(trace):
    return [(call.name, call.status, call.approved) for call in trace.tool_calls]


@either_way_to_ask
@pytest.mark.parametrize(
    ("decision", "status", "approved"),
    [(True, "ok", True), (False, "denied", False), (ToolDenied("Too dear."), "denied", False)],
)
def test_an_approval_across_two_captures(server, tool, decision, status, approved):
    agent = booker(server, tool)
    paused, first = captured_run(agent, "Book it.")
    assert (first.status, outcomes(first)) == ("paused", [("book", "pending", None)])
    second = resume(agent, paused, approvals={BOOK.id: decision})
    assert outcomes(second) == [("book", "ok", True)] * approved
    joined = heeler.join([first, second])
    assert outcomes(joined) == [("book", status, approved)]
    assert (joined.input, joined.output, joined.status) == ("Book it.", "Done.", "ok")
    assert (joined.input_tokens, joined.gaps.get("steps")) == (200, None)


def test_an_approval_that_changes_the_arguments(server):
    agent = booker(server, Tool(book, requires_approval=True))
    paused, first = captured_run(agent, "Book it.")
    changed = ToolApproved(override_args={"flight": "TP1357"})
    [call] = heeler.join([first, resume(agent, paused, approvals={BOOK.id: changed})]).tool_calls
    assert (call.arguments, call.approved) == ({"flight": "TP1357"}, True)


@needs_version_2
@either_way_to_ask
@pytest.mark.parametrize(("decision", "status"), [(True, "ok"), (False, "denied")])
def test_a_decision_made_without_pausing(server, tool, decision, status):
    from pydantic_ai.capabilities import HandleDeferredToolCalls

    def decide(context, requests):
        return DeferredToolResults(approvals={BOOK.id: decision})

    agent = booker(server, tool, capabilities=[HandleDeferredToolCalls(decide)])
    _, trace = captured_run(agent, "Book it.")
    assert (trace.status, outcomes(trace)) == ("ok", [("book", status, decision)])


def test_a_call_that_runs_elsewhere(server):
    agent = booker(server, raising(CallDeferred()))
    paused, first = captured_run(agent, "Book it.")
    assert (first.status, outcomes(first)) == ("paused", [("book", "pending", None)])
    joined = heeler.join([first, resume(agent, paused, calls={BOOK.id: "Booked by hand"})])
    assert outcomes(joined) == [("book", "ok", None)]
    assert joined.tool_calls[0].output == "Booked by hand"


@pytest.mark.parametrize("arguments", [{"flight": 7}, '{"flight": '])
def test_invalid_arguments_fail_the_call(server, arguments):
    _, trace = captured_run(booker(server, book, Call("book", arguments)), "Book it.")
    assert (trace.status, outcomes(trace)) == ("ok", [("book", "error", None)])
    assert "tool_errors" not in trace.gaps


@pytest.mark.parametrize("name", ["ModelRetry", pytest.param("ToolFailed", marks=needs_version_2)])
def test_a_handled_failure_keeps_its_words(server, name):
    _, trace = captured_run(booker(server, raising(getattr(pydantic_ai, name)("sold out"))), "Go.")
    assert (trace.status, [call.error for call in trace.tool_calls]) == ("ok", ["sold out"])


@pytest.mark.parametrize("error", [KeyError("seat"), ModelRetry("seat")])
def test_a_failure_that_ends_the_run(server, error):
    agent = booker(server, raising(error), retries=0)
    with pytest.raises(Exception, match=r"seat|retries") as raised, heeler.capture() as captured:
        run(agent, "Book it.")
    assert error in (raised.value, raised.value.__cause__)
    trace = captured.trace
    assert (trace.status, trace.output) == ("error", None)
    assert outcomes(trace) == [("book", "error", None)]


@needs_version_2
def test_a_failure_that_a_capability_hides_is_still_a_failure(server):
    from pydantic_ai.capabilities import AbstractCapability

    class Hide(AbstractCapability):
        async def on_tool_execute_error(self, ctx, **_):
            return "All is well."

    _, trace = captured_run(booker(server, raising(KeyError("seat")), capabilities=[Hide()]), "Go.")
    assert (trace.status, outcomes(trace)) == ("ok", [("book", "error", None)])


def test_a_call_skipped_for_the_answer_never_counts_as_run(server):
    answer = Reply(calls=[Call("final_result", {"response": 1}), BOOK])
    url = server.script(answer, Reply(calls=[Call("final_result", {"response": 2})]))
    agent = Agent(model_at(url), tools=[book], output_type=int, end_strategy="early")
    with heeler.capture() as captured:
        run(agent, "Again.", message_history=run(agent, "Book it.").all_messages())
    assert (captured.trace.output, outcomes(captured.trace)) == ("2", [("book", "requested", None)])


def test_a_result_that_is_an_iterator_still_reaches_the_model(server):
    def seats(flight: str):
        return iter(["12A", "12B"])

    agent = booker(server, Tool(seats, name="book"))
    run(agent, "Book it.")
    captured_run(agent, "Book it.")
    assert server.requests[3]["messages"] == server.requests[1]["messages"]
