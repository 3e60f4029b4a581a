import pytest
from llamaindex_drivers import blocking, in_a_team, streamed, unstreamed

import heeler
from heeler import testing
from helpers import recording


@pytest.mark.parametrize("scenario", testing.SCENARIOS.values(), ids=repr)
@pytest.mark.parametrize("driver", [streamed, in_a_team, blocking])
def test_a_scenario_gives_its_trace(driver, scenario):
    with heeler.capture(adapters=["llamaindex"]) as alone:
        trace = testing.check_scenario(driver, scenario)
    testing.check_trace(alone.trace, scenario)
    if driver is streamed:
        recording.keep(trace, "llamaindex", scenario)


@pytest.mark.parametrize(("driver", "runs"), [(streamed, 32), (blocking, 8)])
def test_concurrent_captures_stay_apart(driver, runs):
    testing.check_concurrency(driver, runs)


@pytest.mark.parametrize("driver", [streamed, blocking])
def test_capturing_is_harmless(driver):
    testing.check_harmless(driver)


@pytest.mark.parametrize("driver", [streamed, unstreamed])
def test_a_cancelled_run_has_failed(driver):
    testing.check_cancellation(driver)


@pytest.mark.parametrize("scenario", testing.SCENARIOS.values(), ids=repr)
def test_a_scenario_is_replayed(scenario):
    testing.check_replay(streamed, scenario)


def test_a_change_is_a_miss():
    testing.check_misses(in_a_team)


def test_mocks_stand_in():
    testing.check_mocks(blocking)
