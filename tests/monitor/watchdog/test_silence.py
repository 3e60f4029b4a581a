from bisect import bisect
from datetime import timedelta

import pytest

from heeler_monitor._watchdog.checks.silence import silence
from heeler_monitor._watchdog.incidents import accept
from helpers.simulated_traffic import DAY, HOUR, MINUTE, MONDAY, healthy
from helpers.simulated_watch import passes


def starts_of(agent, days):
    return [call.time for call in next(iter(healthy(1, days, [agent]).values()))]


def first_alert(starts, until):
    for now in passes(MONDAY, until):
        past = starts[: bisect(starts, now)]
        if past and now - past[-1] >= 30 * MINUTE and silence(past, now):
            return now
    return None


@pytest.mark.parametrize("agent", ["mailer", "concierge", "triage", "poller", "reporter"])
def test_nights_weekends_and_schedules_are_not_silence(agent):
    assert first_alert(starts_of(agent, 16), MONDAY + 16 * DAY) is None


@pytest.mark.parametrize(
    ("agent", "within"),
    [("summariser", HOUR), ("mailer", 2 * HOUR), ("poller", 45 * MINUTE), ("reporter", 26 * HOUR)],
)
def test_an_agent_that_stops_is_missed(agent, within):
    stop = MONDAY + 9 * DAY + 11 * HOUR
    starts = [time for time in starts_of(agent, 10) if time < stop]
    assert stop < first_alert(starts, stop + 2 * DAY) <= stop + within


def test_a_silent_agent_alerts_once_and_recovers_with_its_next_run(scene):
    scene.add(48, ago=20, every=5)
    scene.add(20, agent="an import", ago=600, every=0.1)
    assert scene.check() == []
    scene.wait(hours=3)
    assert scene.check() == ["silence"]
    assert scene.incidents[0].message.startswith("no run for 3 hours; its longest pause")
    scene.wait(days=60)
    assert scene.check() == ["silence"]
    scene.add()
    assert scene.check() == []
    assert len(scene.incidents) == 1


def test_a_retired_agent_stays_accepted(scene):
    scene.add(48, ago=200, every=5)
    assert scene.check() == ["silence"]
    accept(scene.database, scene.incidents[0].id, scene.now)
    for _ in range(5):
        scene.now += timedelta(days=9)
        assert scene.check() == []
