import asyncio
import contextlib
import dataclasses
import inspect
from collections.abc import Iterable

import pydantic
import pytest

import heeler as h


@h.span("search", kind="tool")
def search(city, **options):
    """Find flights."""
    if city == "Atlantis":
        raise LookupError("no airport")
    return {"flight": "AZ1"}


@h.span("book", kind="tool")
async def book(flight):
    await asyncio.sleep(0)


def steps(captured):
    return [(c.name, c.arguments, c.status, c.output) for c in captured.trace.tool_calls]


def parents(captured):
    names = {span.id: span.name for span in captured.trace.spans}
    return {span.name: names.get(span.parent_id) for span in captured.trace.spans}


def test_a_decorated_agent_gives_a_whole_trace():
    @h.span("travel", kind="agent")
    async def travel(request, attempts=1):
        with pytest.raises(LookupError):
            search("Atlantis")
        await book(search("Rome", seats=2)["flight"])
        return "Booked AZ1."

    with h.capture() as captured:
        assert asyncio.run(travel("Book Rome", attempts=2)) == "Booked AZ1."
    trace = captured.trace
    assert (trace.name, trace.input, trace.output, trace.status) == (
        "travel",
        "Book Rome",
        "Booked AZ1.",
        "ok",
    )
    assert steps(captured) == [
        ("search", {"city": "Atlantis"}, "error", None),
        ("search", {"city": "Rome", "seats": 2}, "ok", '{"flight":"AZ1"}'),
        ("book", {"flight": "AZ1"}, "ok", "null"),
    ]


def test_a_decorated_function_is_otherwise_unchanged():
    assert search("Rome") == {"flight": "AZ1"}
    assert (search.__doc__, list(inspect.signature(search).parameters)) == (
        "Find flights.",
        ["city", "options"],
    )
    assert inspect.iscoroutinefunction(book)


def test_an_agents_whole_state_is_not_its_answer():
    with h.capture() as captured:
        h.span("graph", kind="agent")(lambda: {"messages": ["a tool said: booked"]})()
    assert captured.trace.output is None


def test_a_model_call_and_a_retrieval_by_hand():
    with h.capture() as captured:
        with h.span("index", kind="retrieval") as step:
            step.set_input("refunds")
            step.set_output([{"id": "p1", "content": "Refunds take 30 days."}, "No cash."])
        with h.span("chat", kind="llm") as step:
            step.set_attribute("model", "gpt-4o-mini")
            step.set_input([{"role": "user", "content": "Refunds?"}])
            step.set_output("Refunds take 30 days.")
            step.set_usage(120, 8)
            step.add_event("first token", {"ms": 40})
    trace = captured.trace
    assert trace.retrieved_context == ["Refunds take 30 days.", "No cash."]
    assert (trace.input, trace.total_tokens, trace.spans[2].events[0].attributes) == (
        "Refunds?",
        128,
        {"ms": 40},
    )
    h.assert_evaluates(trace, [h.NoContextHallucination(), h.UnderCostLimit(0.01)])


def test_a_handled_error_fails_the_call_and_not_the_run():
    with h.capture() as captured, h.span("search", kind="tool") as step:
        step.record_error(TimeoutError("slow"))
    assert (captured.trace.status, captured.trace.tool_calls[0].error) == (
        "ok",
        "TimeoutError: slow",
    )


def test_values_are_copied_and_odd_ones_do_no_harm():
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    arguments, numbers = {"to": ["a"]}, iter([1, 2])
    with h.capture() as captured, h.span("mail", kind="tool") as step:
        step.set_input(arguments)
        step.set_output(Unprintable())
        step.set_attribute("numbers", numbers)
        arguments["to"].append("b")
    assert (steps(captured), list(numbers)) == (
        [("mail", {"to": ["a"]}, "ok", "<Unprintable>")],
        [1, 2],
    )


def test_a_generators_span_holds_its_own_steps_and_not_its_consumers():
    @h.span("stream", kind="agent")
    def stream(request):
        sent = yield "Hello, "
        search("Rome")
        yield sent

    with h.capture("block") as captured:
        words = stream("Hi")
        next(words)
        with h.span("consumer"):
            assert words.send("world") == "world"
        assert list(words) == []
    assert parents(captured) == {
        "block": None,
        "stream": "block",
        "consumer": "block",
        "search": "stream",
    }
    assert captured.trace.spans[1].output == "Hello, world"


def test_an_async_generator_that_is_closed_early_has_not_failed():
    cleaned = []

    @h.span("stream", kind="agent")
    async def stream():
        try:
            yield "one"
            yield "two"
        finally:
            cleaned.append(True)

    async def main():
        with h.capture() as captured:
            words = stream()
            await anext(words)
            await words.aclose()
        return captured.trace

    trace = asyncio.run(main())
    assert (trace.status, trace.output, cleaned) == ("ok", "one", [True])


@h.span("send", kind="tool")
def send(decision=None):
    if decision is not None:
        h.record_approval("send", decision)


def yes():
    h.record_approval("send")


def no():
    h.record_approval("send", False)


@pytest.mark.parametrize(
    ("actions", "calls", "status"),
    [
        ([yes, send], [("ok", True)], "pass"),
        ([yes, send, send], [("ok", True), ("ok", None)], "fail"),
        ([send, yes], [("ok", None)], "fail"),
        ([no, send], [("ok", False)], "fail"),
        ([yes, no, send], [("ok", False)], "fail"),
        ([no, yes, send], [("ok", True)], "pass"),
        ([lambda: send(True)], [("ok", True)], "pass"),
        ([lambda: send(False)], [("ok", False)], "fail"),
    ],
)
def test_a_decision_covers_one_call(actions, calls, status):
    with h.capture() as captured:
        for action in actions:
            action()
    assert [(call.status, call.approved) for call in captured.trace.tool_calls] == calls
    scorer = h.NoRiskyActionTaken(["send"], require_recorded=True)
    assert scorer.score(captured.trace).status == status


def test_a_tool_that_is_refused_inside_itself_and_raises_was_denied():
    @h.span("send", kind="tool")
    def refused():
        no()
        raise PermissionError

    with h.capture() as captured, pytest.raises(PermissionError):
        refused()
    assert [(c.status, c.approved) for c in captured.trace.tool_calls] == [("denied", False)]


@h.span("agent", kind="agent")
def agent(request):
    if request == "fail":
        raise RuntimeError("down")
    if request == "approve":
        yes()
    else:
        send()
    return request


@pytest.mark.parametrize(
    ("requests", "outcome"),
    [(["a", "b"], ("ok", "b")), (["a", "fail"], ("error", None)), (["fail", "b"], ("ok", "b"))],
)
@pytest.mark.parametrize("with_a_model", [False, True])
def test_the_last_agent_of_a_block_decides_how_it_ended(requests, outcome, with_a_model):
    with h.capture() as captured:
        if with_a_model:
            with h.span("first", kind="agent"), h.span("chat", kind="llm") as step:
                step.set_output("An earlier answer.")
        for request in requests:
            with contextlib.suppress(RuntimeError):
                agent(request)
    assert (captured.trace.status, captured.trace.output) == outcome


def test_an_agent_that_fails_beside_another_fails_the_run():
    @h.span("agent", kind="agent")
    async def slow(request):
        await asyncio.sleep(0.001)
        return agent.__wrapped__(request)

    async def both():
        await asyncio.gather(slow("fail"), slow("b"), return_exceptions=True)

    with h.capture() as captured:
        asyncio.run(both())
    assert captured.trace.status == "error"


def test_an_unused_approval_does_not_pass_to_the_next_agent():
    with h.capture() as captured:
        agent("approve")
        agent("send")
    assert captured.trace.tool_calls[0].approved is None


def test_a_plain_wrapper_around_an_async_tool_is_followed_to_its_end():
    async def fails():
        raise TimeoutError

    wrapped = h.span("pay", kind="tool")(lambda: fails())

    async def twice():
        await asyncio.gather(wrapped(), wrapped(), return_exceptions=True)

    with h.capture() as captured:
        asyncio.run(twice())
    assert [call.status for call in captured.trace.tool_calls] == ["error", "error"]


def test_a_static_method_stays_static_and_a_class_is_refused():
    class Tools:
        @h.span("double", kind="tool")
        @staticmethod
        def double(number):
            return 2 * number

    assert Tools().double(2) == 4
    with pytest.raises(h.HeelerError, match="goes on a function"):
        h.span("tools")(Tools)


def test_a_models_lazy_field_is_not_used_up():
    rows = pydantic.create_model("Rows", rows=(Iterable[int], ...))(rows=iter([1, 2]))
    with h.capture(), h.span("step") as step:
        step.set_output(rows)
    assert list(rows.rows) == [1, 2]


def test_an_agents_own_record_is_its_answer():
    choice = dataclasses.make_dataclass("Choice", ["flight"])("AZ1")
    with h.capture() as captured:
        h.span("agent", kind="agent")(lambda: choice)()
    assert captured.trace.output == '{"flight":"AZ1"}'
