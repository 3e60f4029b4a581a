import subprocess
import sys
from functools import partial

import pytest

import heeler
from adapters.pydantic_ai.live import drivers
from heeler.testing import (
    SCENARIOS,
    check_cancellation,
    check_concurrency,
    check_harmless,
    check_scenario,
)
from heeler_toolkit._conformance import checks
from helpers import recording
from helpers.traces import ROOT

every_scenario = pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=repr)


@pytest.fixture(autouse=True)
def _this_hook_alone(monkeypatch):
    """Otherwise the OpenAI hook would make up for whatever this one missed."""
    monkeypatch.setattr(checks, "capture", partial(heeler.capture, adapters=["pydantic-ai"]))


@every_scenario
def test_run(scenario):
    recording.keep(check_scenario(drivers.with_run, scenario), "pydantic-ai", scenario)


@every_scenario
@pytest.mark.parametrize(
    "driver",
    [
        drivers.with_run_sync,
        drivers.with_run_stream,
        drivers.with_event_handler,
    ],
)
def test_other_ways_to_run(driver, scenario):
    resumes = any(decision is not None for decision in scenario.approvals.values())
    if driver is drivers.with_run_stream and resumes and drivers.VERSION < (1, 1):
        pytest.skip("Pydantic AI 1.0 cannot resume from run_stream")
    check_scenario(driver, scenario)


@pytest.mark.parametrize("driver", [drivers.with_run, drivers.with_run_sync])
def test_concurrent_captures_stay_apart(driver):
    check_concurrency(driver)


def test_capturing_is_harmless():
    check_harmless(drivers.with_run_stream)


@pytest.mark.parametrize("driver", [drivers.with_run, drivers.with_run_stream])
def test_cancellation(driver):
    check_cancellation(driver)


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_example_runs():
    assert "FR8342" in python(ROOT / "examples" / "frameworks" / "pydantic_ai_agent.py")


def test_the_framework_may_first_be_imported_inside_the_capture():
    program = """
import heeler
with heeler.capture() as captured:
    from pydantic_ai import Agent
    def get_time() -> str:
        return "noon"
    Agent("test", tools=[get_time]).run_sync("Time?")
trace = captured.trace
print([call.name for call in trace.tool_calls], {"steps", "model_calls"} & set(trace.gaps))
"""
    assert python("-c", program) == "['get_time'] set()\n"
