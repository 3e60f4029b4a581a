import runpy
import subprocess
import sys

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.span_handlers import SimpleSpanHandler
from llama_index.core.llms import MockLLM
from llamaindex_drivers import model, run

import heeler
from heeler.testing import Reply
from heeler_llamaindex import HeelerHandler, _models
from helpers.traces import ROOT

IMPORTS_LATE = """
import heeler
with heeler.capture() as captured:
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.llms import MockLLM
    MockLLM().complete("Hello")
print(captured.trace.input, "steps" in captured.trace.gaps)
"""


def test_the_framework_may_be_imported_inside_the_capture():
    done = subprocess.run([sys.executable, "-c", IMPORTS_LATE], capture_output=True, text=True)
    assert done.stdout == "Hello False\n", done.stderr


def test_a_fault_in_the_hook_is_a_gap_and_the_agent_carries_on(server, monkeypatch, caplog):
    monkeypatch.setattr(_models, "read_raw", lambda *_: 1 / 0)
    agent = FunctionAgent(llm=model(server.script(Reply("Hello."))))
    with heeler.capture() as captured, HeelerHandler() as handler:
        assert str(run(agent, user_msg="Go.")) == "Hello."
        for_the_handler = handler.trace
    for trace in (captured.trace, for_the_handler):
        assert "ZeroDivisionError" in trace.gaps["steps"]
    assert "the llamaindex hook failed" in caplog.text


def test_the_users_own_handlers_are_undisturbed_and_may_replace_ours(monkeypatch):
    theirs = SimpleSpanHandler()
    monkeypatch.setattr(get_dispatcher(), "span_handlers", [theirs])
    for _ in range(2):
        with heeler.capture() as captured:
            MockLLM().complete("Hello")
    assert captured.trace.input == "Hello"
    assert (len(theirs.completed_spans), len(get_dispatcher().span_handlers)) == (2, 2)


def test_the_example_runs(capsys):
    runpy.run_path(ROOT / "examples/frameworks/llamaindex_agent.py", run_name="__main__")
    assert "one bag" in capsys.readouterr().out
