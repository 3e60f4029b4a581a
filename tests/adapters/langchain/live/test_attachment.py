import copy
import subprocess
import sys
import uuid

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.runnables import RunnableLambda
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import tool

import heeler
from heeler.testing import Call, Reply
from heeler_langchain import HeelerCallbackHandler, _calls
from helpers.traces import ROOT

from .driving import ASK, calls, get_time


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_outside_a_capture_a_run_has_no_handler():
    count = RunnableLambda(lambda _, config: len(config["callbacks"].handlers))
    with heeler.capture(), heeler.capture():
        assert count.invoke(None) == 1
    assert count.invoke(None) == 0
    with heeler.capture(adapters=["otel"]):
        assert count.invoke(None) == 0


def test_the_configs_of_two_runs_merge_into_one_handler_that_can_be_copied():
    callbacks = RunnableLambda(lambda _, config: {"callbacks": config["callbacks"]})
    with heeler.capture():
        merged = merge_configs(callbacks.invoke(None), callbacks.invoke(None))
    assert len(copy.deepcopy(merged)["callbacks"].handlers) == 1


def test_the_callbacks_of_the_user_still_work(model):
    with get_usage_metadata_callback() as usage, heeler.capture() as captured:
        model(Reply("Hello.")).invoke("Hi.")
    assert usage.usage_metadata["gpt-4o-mini"]["total_tokens"] == captured.trace.total_tokens == 110


def test_a_capture_inside_a_tool_sees_only_its_part(model):
    inner = heeler.capture()

    def ask() -> str:
        """Ask another model."""
        with inner:
            return model(Reply("Noon.")).invoke("Time?").text

    with heeler.capture() as outer:
        create_agent(model(Reply(calls=[Call("ask")]), Reply("Done.")), [ask]).invoke(ASK)
    assert (inner.trace.output, inner.trace.total_tokens) == ("Noon.", 110)
    assert (outer.trace.output, outer.trace.total_tokens) == ("Done.", 330)
    assert calls(outer.trace) == [("ask", "ok")]


@pytest.mark.parametrize("broken", ["start_model_call", "end_model_call"])
def test_a_fault_in_the_hook_is_a_gap(model, monkeypatch, caplog, broken):
    monkeypatch.setattr(_calls, broken, lambda *_: 1 / 0)
    handler = HeelerCallbackHandler()
    with heeler.capture() as captured:
        state = create_agent(model(Reply("Hello."))).invoke(ASK, {"callbacks": [handler]})
    assert state["messages"][-1].text == "Hello."
    for text in (captured.trace.gaps["steps"], handler.trace.gaps["steps"], caplog.text):
        assert "the langchain hook failed: ZeroDivisionError" in text


@pytest.mark.parametrize(
    "value",
    [None, 3, [1, {}], {"messages": [3, {"a": 1}]}, {"messages": 5}, {1: object(), 2: 3}, b"\xff"],
)
def test_a_chain_may_pass_anything(model, value):
    llm = model(Reply("Hello."))
    with heeler.capture() as captured:
        RunnableLambda(lambda given: llm.invoke("Hi.") and given).invoke(value)
    assert (captured.trace.input, captured.trace.gaps.get("steps")) == ("Hi.", None)


def test_a_reused_run_id_is_a_gap():
    run_id = uuid.uuid4()
    with heeler.capture() as captured:
        for _ in range(2):
            tool(get_time).invoke({}, {"run_id": run_id})
    assert "run_id" in captured.trace.gaps["steps"]


def test_langchain_may_first_be_imported_inside_the_capture():
    code = """
import sys, heeler, heeler_langchain._hook
with heeler.capture() as captured:
    assert "langchain_core" not in sys.modules
    from langchain_core.language_models import FakeListChatModel
    FakeListChatModel(responses=["Hello."]).invoke("Hi.")
print(captured.trace.output)
"""
    assert python("-c", code) == "Hello.\n"


def test_the_handler_names_its_extra():
    code = """
import sys, heeler
sys.modules["langchain_core"] = None
try:
    from heeler_langchain import HeelerCallbackHandler
except heeler.HeelerError as error:
    print(error)
"""
    assert "`langchain` extra" in python("-c", code)


def test_the_example():
    assert "book ok approved=True" in python(ROOT / "examples/frameworks/langchain_agent.py")
