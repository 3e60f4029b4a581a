"""The quick form of benchmarks/watch_accuracy.py."""

import pytest

from heeler_monitor._watchdog.series import Action
from helpers.simulated_traffic import DAY, FAULTS, HOUR, MONDAY, healthy
from helpers.simulated_watch import EVERY, InMemory, InStore, passes

SUMMARISER = Action("summariser", "run", False)
NOON = MONDAY + 8 * DAY + 12 * HOUR


def test_a_healthy_week_raises_at_most_one_alert():
    watch = InMemory(healthy(0, 14, ["concierge", "triage", "poller", "reporter"]))
    week = passes(MONDAY + 7 * DAY, MONDAY + 14 * DAY)
    assert len([incident for now in week for incident in watch.check(now)]) <= 1


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_is_caught_by_the_first_check_after_it_begins(database, kind):
    traffic = healthy(0, 9, ["summariser", "triage"])
    traffic[SUMMARISER] = FAULTS[kind](traffic[SUMMARISER], NOON)
    in_store = InStore(traffic, database)
    in_memory = InMemory(traffic)
    for now in passes(NOON - 2 * EVERY, NOON + 3 * EVERY):
        opened = in_store.check(now)
        assert (kind in [incident.kind for incident in opened]) == (now == NOON + EVERY)
        assert now > NOON or not opened
        assert [i.message for i in opened] == [i.message for i in in_memory.check(now)]
