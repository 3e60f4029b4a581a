"""Functions, generators and blocks."""

import asyncio
import subprocess
import sys
import threading

import langsmith
import pytest
from langsmith import RunTree, trace, traceable

import heeler
from heeler_langsmith import _runs
from helpers.langsmith_stand_in import switch_tracing_on
from helpers.traces import ROOT


@traceable(run_type="tool")
def add(a, b=1, **more):
    return a + b


def outline(captured):
    names = {span.id: span.name for span in captured.trace.spans}
    return [(s.name, s.kind, names[s.parent_id]) for s in captured.trace.spans[1:]]


def calls(captured):
    return [(c.name, c.arguments, c.status, c.output) for c in captured.trace.tool_calls]


def test_a_tool_has_the_arguments_that_were_passed():
    class Desk:
        @traceable(run_type="tool", name="note")
        def write(self, items):
            items.append("changed")

    with heeler.capture() as captured:
        add(1, unit="cm")
        Desk().write(["a"])
        traceable(run_type="tool")(lambda: {"output": 1})(langsmith_extra={"name": "wrapped"})
    assert calls(captured) == [
        ("add", {"a": 1, "unit": "cm"}, "ok", "2"),
        ("note", {"items": ["a"]}, "ok", "null"),
        ("wrapped", {}, "ok", '{"output":1}'),
    ]


@pytest.mark.parametrize(
    ("returned", "answer"),
    [
        ("Two.", "Two."),
        ({"answer": "Two.", "sources": []}, "Two."),
        ({"sum": 2}, '{"sum":2}'),
        ({"messages": ["2"]}, None),
        (threading.Lock(), None),
    ],
)
def test_the_outermost_chain_gives_the_request_and_the_answer(returned, answer):
    helper = traceable(name="helper")(lambda question: str(add(1)))
    agent = traceable(name="agent")(lambda user, question: helper("inner") and returned)
    with heeler.capture() as captured:
        assert agent("u1", "One and one?") is returned
    assert (captured.trace.input, captured.trace.output) == ("One and one?", answer)


def test_an_agent_that_raises_fails_the_run():
    @traceable(process_outputs=lambda result: {"text": result.upper()})
    def agent():
        add(1)
        add("one")

    with pytest.raises(TypeError), heeler.capture() as captured:
        agent()
    assert captured.trace.status == "error"
    assert captured.trace.error.startswith("TypeError")
    assert [call.status for call in captured.trace.tool_calls] == ["ok", "error"]
    assert "steps" not in captured.trace.gaps


def test_a_generator_holds_its_own_steps_and_not_its_consumers():
    @traceable
    def agent():
        yield "It is "
        yield str(add(1))

    with heeler.capture() as captured:
        for _ in agent():
            with heeler.span("consumer"):
                pass
    assert captured.trace.output == "It is 2"
    assert outline(captured) == [
        ("agent", "agent", "capture"),
        ("consumer", "custom", "capture"),
        ("add", "tool", "agent"),
        ("consumer", "custom", "capture"),
    ]


def test_an_async_generator_and_an_async_block():
    @traceable
    async def agent():
        async with trace("search", "tool", inputs={"q": "x"}) as block:
            await asyncio.to_thread(add, 1)
            block.end(outputs={"hits": 3})
        yield "Three "
        yield f"and {add(3)}."

    async def consume():
        return [word async for word in agent()]

    with heeler.capture() as captured:
        assert asyncio.run(consume()) == ["Three ", "and 4."]
    assert captured.trace.output == "Three and 4."
    assert calls(captured)[0] == ("search", {"q": "x"}, "ok", '{"hits":3}')
    assert [parent for _, _, parent in outline(captured)] == ["capture", "agent", "search", "agent"]


def test_a_generator_that_crosses_the_captures_edge_is_a_gap():
    @traceable
    def agent():
        yield add(1)
        yield add(2)

    closed = agent()
    unfinished = agent()
    begun = agent()
    with heeler.capture() as captured:
        next(closed)
        closed.close()
    assert (captured.trace.status, captured.trace.gaps.get("steps")) == ("ok", None)
    with heeler.capture() as captured:
        next(unfinished)
    assert "still running" in captured.trace.gaps["steps"]
    next(begun)
    with heeler.capture() as captured:
        add(0)
        list(begun)
    assert "started before the capture" in captured.trace.gaps["steps"]


@pytest.mark.parametrize("tracing", [False, True])
def test_blocks(tracing, monkeypatch):
    if tracing:
        switch_tracing_on(monkeypatch)
    with heeler.capture() as captured, trace("agent", inputs={"question": "Pay?"}) as agent:
        with trace("pay", "tool") as block:
            block.add_inputs({"eur": 5})
            block.end(error="declined")
        with pytest.raises(KeyError), trace("get", "tool", exceptions_to_handle=(KeyError,)):
            raise KeyError("card")
        with trace("log", "tool", inputs={"line": "x"}):
            pass
        agent.end(outputs={"answer": "No."})
    assert calls(captured) == [
        ("pay", {"eur": 5}, "error", None),
        ("get", None, "error", None),
        ("log", {"line": "x"}, "ok", None),
    ]
    assert (captured.trace.input, captured.trace.output) == ("Pay?", "No.")
    assert {"arguments", "results"} <= set(captured.trace.gaps)
    assert "steps" not in captured.trace.gaps


def test_a_run_tree_built_by_hand_is_a_gap():
    with heeler.capture() as captured:
        add(1)
        RunTree(name="agent").create_child("delete", "tool").end(outputs={})
    assert "'delete' was built by hand" in captured.trace.gaps["steps"]


def test_retrieved_documents():
    @traceable(run_type="retriever")
    def search(words):
        first = {"page_content": "One bag.", "type": "Document", "metadata": {"id": "d1", "p": 3}}
        return [first, ({"id": "d2", "page_content": "No pets."}, 0.5), "Plain."]

    with heeler.capture() as captured:
        search("bags")
    assert [(d.id, d.content, d.metadata, d.score) for d in captured.trace.documents] == [
        ("d1", "One bag.", {"id": "d1", "p": 3}, None),
        ("d2", "No pets.", {}, 0.5),
        (None, "Plain.", {}, None),
    ]
    assert captured.trace.spans[1].attributes["query"] == "bags"


def test_a_lazy_result_is_left_unread_and_is_a_gap():
    with heeler.capture() as captured:
        found = traceable(run_type="retriever")(lambda: iter(["One bag."]))()
    assert list(found) == ["One bag."]
    assert captured.trace.documents == []
    assert "results" in captured.trace.gaps


def test_a_thread_id_is_the_session():
    with heeler.capture() as by_call:
        add(1, langsmith_extra={"metadata": {"thread_id": "t1"}})
    with heeler.capture() as by_context, langsmith.tracing_context(metadata={"session_id": 7}):
        add(1)
    assert (by_call.trace.session_id, by_context.trace.session_id) == ("t1", "7")


def test_a_capture_inside_a_function_and_a_capture_without_this_hook():
    @traceable
    def test_case():
        with heeler.capture() as inner:
            add(1)
        return inner

    with heeler.capture() as outer, heeler.capture(adapters=["openai"]) as without:
        inner = test_case()
    assert calls(inner) == calls(outer) == [("add", {"a": 1}, "ok", "2")]
    assert calls(without) == []


@pytest.mark.parametrize("broken", ["read_inputs", "read_outputs"])
def test_a_fault_in_the_hook_is_a_gap(broken, monkeypatch, caplog):
    monkeypatch.setattr(_runs, broken, lambda *arguments, **options: 1 / 0)
    with heeler.capture() as captured, trace("block"):
        assert add(1) == 2
    assert "the langsmith hook failed: ZeroDivisionError" in captured.trace.gaps["steps"]
    assert "ZeroDivisionError" in caplog.text


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_first_imported_inside_a_capture(stand_in):
    script = """
import sys, heeler, langsmith
with heeler.capture() as captured:
    assert "langsmith.client" not in sys.modules
    langsmith.traceable(run_type="tool", name="ping")(lambda: "pong")()
print([(call.name, call.output) for call in captured.trace.tool_calls])
"""
    assert python("-c", script) == "[('ping', 'pong')]\n"
    assert stand_in.requests == []


def test_the_example(stand_in):
    assert "get_weather" in python(ROOT / "examples/frameworks/langsmith_agent.py")
    assert stand_in.requests == []
