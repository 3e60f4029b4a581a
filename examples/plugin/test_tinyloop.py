"""The conformance checks, run on the installed plugin."""

import pytest

from heeler import testing


def drive(task):
    # Imported here, so the first test also shows that a late import is noticed.
    import tinyloop

    return tinyloop.run(task.base_url, task.model, task.system, task.prompt, task.tools)


WITHOUT_APPROVALS = [scenario for scenario in testing.SCENARIOS.values() if not scenario.approvals]


@pytest.mark.parametrize("scenario", WITHOUT_APPROVALS, ids=repr)
def test_scenario(scenario):
    testing.check_scenario(drive, scenario)


def test_concurrent_captures_stay_apart():
    testing.check_concurrency(drive)


def test_capturing_is_harmless():
    testing.check_harmless(drive)


@pytest.mark.parametrize("scenario", WITHOUT_APPROVALS, ids=repr)
def test_replay(scenario):
    testing.check_replay(drive, scenario)


def test_a_miss_runs_nothing():
    testing.check_misses(drive)


def test_mocks():
    testing.check_mocks(drive)
