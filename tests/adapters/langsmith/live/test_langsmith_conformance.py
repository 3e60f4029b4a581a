import contextlib

import pytest

import heeler
from heeler.testing import (
    SCENARIOS,
    ScriptedOpenAI,
    check_cancellation,
    check_concurrency,
    check_harmless,
    check_misses,
    check_mocks,
    check_replay,
    check_scenario,
    check_trace,
)
from heeler_toolkit._conformance.scenarios import drive, task_for
from helpers import recording
from helpers.langsmith_agents import DRIVERS
from helpers.langsmith_stand_in import flush, made_a_client, switch_tracing_on

every_scenario = pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=repr)


@every_scenario
@pytest.mark.parametrize("driver", DRIVERS)
def test_beside_the_openai_hook_each_call_counts_once(driver, scenario, stand_in):
    check_scenario(DRIVERS[driver], scenario)
    assert (stand_in.requests, made_a_client()) == ([], False)


@every_scenario
@pytest.mark.parametrize("driver", DRIVERS)
def test_the_hook_alone_gives_the_whole_trace(driver, scenario):
    expected_errors = [Exception] if scenario.status == "error" else []
    with (
        ScriptedOpenAI() as server,
        contextlib.suppress(*expected_errors),
        heeler.capture(adapters=["langsmith"]) as captured,
    ):
        drive(DRIVERS[driver], task_for(scenario, DRIVERS[driver], server))
    check_trace(captured.trace, scenario)
    if driver == "sync":
        recording.keep(captured.trace, "langsmith", scenario)


@pytest.mark.parametrize("scenario", ["standard", "sub_agent", "model_error"])
@pytest.mark.parametrize("driver", ["sync", "async streamed"])
def test_the_trace_is_the_same_with_tracing_on(driver, scenario, monkeypatch, stand_in):
    switch_tracing_on(monkeypatch)
    check_scenario(DRIVERS[driver], SCENARIOS[scenario])
    flush()
    assert "agent" in [run["name"] for run in stand_in.take_runs()]


@pytest.mark.parametrize("driver", ["sync", "async streamed"])
def test_concurrent_captures_stay_apart(driver):
    check_concurrency(DRIVERS[driver])


@pytest.mark.parametrize("driver", ["sync", "streamed", "async streamed"])
def test_capturing_is_harmless(driver):
    check_harmless(DRIVERS[driver])


@pytest.mark.parametrize("driver", ["async", "async streamed"])
def test_cancellation(driver):
    check_cancellation(DRIVERS[driver])


@every_scenario
@pytest.mark.parametrize("driver", ["sync", "responses async streamed"])
def test_replay(driver, scenario):
    if scenario.name == "unknown_tool":
        pytest.skip("this loop offers no tools, so nothing shows that the model made a name up")
    check_replay(DRIVERS[driver], scenario)


@pytest.mark.parametrize("check", [check_misses, check_mocks])
@pytest.mark.parametrize("driver", ["sync", "async streamed"])
def test_misses_and_mocks(driver, check):
    check(DRIVERS[driver])
