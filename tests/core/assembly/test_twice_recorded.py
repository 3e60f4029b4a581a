"""A call that is recorded twice counts once, and two calls that look alike count twice."""

import pytest

from heeler.plugin import Message, Usage
from helpers.written_spans import (
    USER,
    asks,
    between,
    llm,
    outcomes,
    result,
    root,
    says,
    span,
    tool,
    trace_of,
    used,
)


def model_calls(trace):
    return sum(span.kind == "llm" for span in trace.spans)


def bare(id, **fields):
    """A model call as an instrumentor records it with content capture off."""
    return llm(id, prompt=(), name="chat", **fields)


def full(id, text="Rain.", **fields):
    return llm(id, says(text), name="chat", **fields)


@pytest.mark.parametrize("outer_is_full", [True, False])
def test_siblings_from_two_instrumentors_are_one_call(outer_is_full):
    outer, inner = (full, bare) if outer_is_full else (bare, full)
    trace = trace_of(
        root(**between(0, 9)),
        outer("a", tokens=(400, 30), model="m-1", **between(1, 5)),
        inner("b", tokens=(400, 30), model="m-1-2026", **between(2, 4)),
    )
    assert (model_calls(trace), trace.total_tokens, trace.output) == (1, 430, "Rain.")


def test_a_duplicate_without_usage_is_known_by_its_words():
    trace = trace_of(
        root(**between(0, 9)),
        full("a", **between(1, 5)),
        llm("b", says("Rain."), name="completions", tokens=(400, 30), **between(2, 4)),
    )
    assert (model_calls(trace), trace.total_tokens) == (1, 430)


@pytest.mark.parametrize(
    "second",
    [
        full("b", tokens=(400, 30), model="m-1", **between(2, 4)),  # the same instrumentor
        bare("b", tokens=(400, 31), **between(2, 4)),
        bare("b", tokens=(400, 30), model="other", **between(2, 4)),
        bare("b", tokens=(400, 30), **between(6, 8)),
        bare("b", tokens=(400, 30), **between(2, 8)),
        llm("b", says("Sun."), name="completions", tokens=(400, 30), **between(2, 4)),
    ],
)
def test_calls_that_only_look_alike_are_two(second):
    first = full("a", tokens=(400, 30), model="m-1", **between(1, 5))
    assert model_calls(trace_of(root(**between(0, 9)), first, second)) == 2


def test_equal_calls_in_parallel_each_keep_one_duplicate():
    spans = [
        *(full(f"a{n}", tokens=(400, 30), **between(1 + n / 10, 8)) for n in range(3)),
        *(bare(f"b{n}", tokens=(400, 30), **between(2 + n / 10, 7)) for n in range(3)),
    ]
    assert trace_of(root(**between(0, 9)), *spans).total_tokens == 3 * 430


def test_a_tool_that_two_instrumentors_record_side_by_side_is_one_call():
    trace = trace_of(
        root(**between(0, 9)),
        tool("a", "book", {"seat": 1}, call_id="c1", output="ok", **between(1, 5)),
        tool("b", "book", {"seat": 1}, call_id="c1", error="sold out", **between(2, 4)),
    )
    assert outcomes(trace) == [("book", "error")]


def test_equal_tool_calls_in_parallel_are_two():
    calls = [tool(id, "book", {"seat": 1}, **between(n, 8 - n)) for n, id in enumerate("ab", 1)]
    assert len(trace_of(root(**between(0, 9)), *calls).tool_calls) == 2


def test_a_refusal_that_the_framework_dropped_is_the_answer():
    trace = trace_of(
        root(output_messages=[says("")]),
        llm("framework", says("")),
        llm("wire", says("I cannot help with that."), parent="framework"),
    )
    assert trace.output == "I cannot help with that."


def test_an_agent_that_itself_returns_nothing_keeps_its_empty_answer():
    trace = trace_of(
        root(output_messages=[says("")]),
        llm("framework", says("Hello.")),
        llm("wire", says("Hello."), parent="framework"),
    )
    assert trace.output == ""


@pytest.mark.parametrize("fuller", ["outer", "inner"])
def test_the_record_with_the_hosted_call_wins(fuller):
    hosted = [asks(("shell", {}, "s1")), Message("tool", "ok", tool_call_id="s1"), says("Done.")]
    replies = {"outer": says("Done."), "inner": says("Done."), fuller: hosted}
    trace = trace_of(
        root(), llm("outer", replies["outer"]), llm("inner", replies["inner"], parent="outer")
    )
    assert [call.name for call in trace.tool_calls] == ["shell"]


def test_a_wire_call_that_was_not_understood_is_closed_by_the_frameworks_record():
    unread = span("wire", "llm", "framework", gaps={"steps": "not understood"})
    trace = trace_of(root(), llm("framework", says("Hi."), tokens=(5, 1)), unread)
    assert (trace.output, "steps" in trace.gaps, trace.total_tokens) == ("Hi.", False, 6)


def test_billed_usage_is_taken_from_either_record():
    searched = Usage(input_tokens=5, output_tokens=1, billed={"web_searches": 2})
    trace = trace_of(
        root(),
        llm("outer", says("Hi."), usage=searched),
        llm("inner", says("Hi."), usage=used(5, 1), parent="outer"),
    )
    assert [s.usage.billed for s in trace.spans if s.usage] == [{"web_searches": 2}]


BOOK = ("book", {"seat": 1}, "c1")


def replies(*exchanges):
    """Model calls that each have only what is new in their prompt."""
    return [llm(f"m{n}", said, heard, continues=n > 0) for n, (heard, said) in enumerate(exchanges)]


@pytest.mark.parametrize("spans", [[], [tool("t", "book", {"seat": 1}, call_id="c1")]])
def test_a_call_repeated_under_another_message_id_is_one(spans):
    first, again, last = replies(
        ([USER], asks(BOOK)), ([], asks(BOOK)), ([result("c1")], says("Booked."))
    )
    trace = trace_of(root(), first, *spans, again, last)
    assert [(c.status, c.output) for c in trace.tool_calls] == [("ok", "done")]


def test_an_id_that_is_used_again_after_its_answer_is_another_call():
    exchanges = (
        ([USER], asks(BOOK)),
        ([result("c1")], asks(BOOK)),
        ([result("c1")], says("Booked.")),
    )
    assert outcomes(trace_of(root(), *replies(*exchanges))) == [("book", "ok")] * 2


def test_equal_calls_with_one_id_in_one_reply_are_two():
    exchanges = ([USER], asks(BOOK, BOOK)), ([result("c1"), result("c1")], says("Booked."))
    assert outcomes(trace_of(root(), *replies(*exchanges))) == [("book", "ok")] * 2


@pytest.mark.parametrize("times", [(1, 6), (1.01, 5.01), (2, 4)])
def test_duplicates_may_differ_a_little_in_time_parent_and_model_name(times):
    trace = trace_of(
        root(**between(0, 9)),
        span("node", **between(0, 8)),
        full("a", tokens=(400, 30), model="openai/m-1", parent="node", **between(1, 5)),
        bare("b", tokens=(400, 30), model="m-1", **between(*times)),
    )
    assert trace.total_tokens == 430
