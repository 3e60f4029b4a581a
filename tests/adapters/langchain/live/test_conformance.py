import pytest

import heeler
from heeler.testing import (
    SCENARIOS,
    check_cancellation,
    check_concurrency,
    check_harmless,
    check_misses,
    check_mocks,
    check_replay,
    check_scenario,
    check_trace,
)
from helpers import recording

from .driving import ainvoke, astream_responses, invoke, stream


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=repr)
@pytest.mark.parametrize("driver", [invoke, ainvoke, stream, astream_responses])
def test_scenario(driver, scenario):
    with heeler.capture(adapters=["langchain"]) as alone:
        trace = check_scenario(driver, scenario)
    # The outer capture has no help from the OpenAI SDK's hook.
    check_trace(alone.trace, scenario)
    if driver is invoke:
        recording.keep(trace, "langchain", scenario)


@pytest.mark.parametrize("driver", [invoke, ainvoke])
def test_concurrent_captures_stay_apart(driver):
    check_concurrency(driver)


@pytest.mark.parametrize("driver", [ainvoke, stream])
def test_capturing_is_harmless(driver):
    check_harmless(driver)


def test_cancellation():
    check_cancellation(ainvoke)


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=repr)
@pytest.mark.parametrize("driver", [stream, ainvoke])
def test_replay(driver, scenario):
    check_replay(driver, scenario)


def test_misses():
    check_misses(invoke)


def test_mocks():
    check_mocks(astream_responses)
