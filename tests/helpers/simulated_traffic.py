"""Weeks of noisy but healthy calls, and three faults to plant in them. The benchmarks use it too.

Each seed draws its own error rates and spreads. Latency is log-normal with a power-law tail, sizes
and tokens are log-normal, inputs recur, failed calls are retried, and providers have hiccups.
"""

import random
from datetime import UTC, datetime, timedelta
from math import cos, pi

from heeler_monitor._watchdog.series import Action, Call

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


def day_and_night(time):
    return 1 + 0.85 * cos((time.hour + time.minute / 60 - 14) * pi / 12)


def office_hours(time):
    return time.weekday() < 5 and 9 <= time.hour < 18


def waking_hours(time):
    return 7 <= time.hour < 23


# Runs an hour and their rhythm, or else a fixed period; and the tools that a run may call.
AGENTS = {
    "support": ((60, day_and_night), ["search", "get_order"]),
    "summariser": ((40, day_and_night), ["fetch"]),
    "mailer": ((20, office_hours), ["send"]),
    "concierge": ((6, waking_hours), []),
    "triage": ((3, day_and_night), ["label"]),
    "poller": (10 * MINUTE, []),
    "reporter": (DAY, ["query"]),
}


class Behaviour:
    def __init__(self, chance, action, days):
        self._chance, self._action = chance, action
        self._errors = chance.uniform(0.01, 0.05)
        self._latency, self._size = chance.uniform(0.2, 0.9), chance.uniform(0.2, 1.0)
        self._tokens, self._repeats = chance.uniform(0.2, 0.8), chance.uniform(0.1, 0.4)
        self._empty = chance.choice([0, 0.002, 0.05]) if action.is_tool else 0
        self._hiccups = {chance.randrange(days * 2880) for _ in range(days)}  # half-minutes
        self._sizes = {}

    def calls(self, time, trace_id, *, one_input=False):
        """A call, and up to two retries."""
        chance = self._chance
        popular = one_input or chance.random() < 0.3
        key = str(0 if one_input else int(chance.paretovariate(1)) if popular else chance.random())
        for attempt in range(3):
            yield (call := self._call(time, f"{trace_id}-{attempt}", key, attempt))
            if not call.failed or chance.random() < 0.5:
                return
            time += timedelta(milliseconds=call.duration_ms + 1000)

    def _call(self, time, trace_id, key, attempt):
        chance, is_tool = self._chance, self._action.is_tool
        duration = (300 if is_tool else 2000) * chance.lognormvariate(0, self._latency)
        if chance.random() < 0.01:
            duration = min(duration * 2 * chance.paretovariate(1.5), 600_000)
        in_hiccup = (time - MONDAY) // (MINUTE / 2) in self._hiccups
        if in_hiccup or chance.random() < (0.25 if attempt else self._errors):
            return Call(time, trace_id, True, "503 from upstream", key, None, duration)
        typical = self._sizes.setdefault(key, 600 * chance.lognormvariate(0, self._size))
        size = round(typical * chance.lognormvariate(0, self._repeats))
        if chance.random() < 0.002:
            size = chance.randint(15, 40)  # a refusal
        if chance.random() < self._empty:
            size = 0
        tokens = (
            None if is_tool else round(1500 * chance.lognormvariate(0, self._tokens)) + size // 4
        )
        return Call(
            time, trace_id, False, None, key, size, duration, tokens, tokens and tokens * 2e-6
        )


def healthy(seed, days, agents=tuple(AGENTS)):
    """Return each action's calls, oldest first."""
    traffic = {}
    for agent in agents:
        chance, (schedule, tools) = random.Random(f"{seed} {agent}"), AGENTS[agent]
        actions = [Action(agent, "run", False), *(Action(agent, tool, True) for tool in tools)]
        starts = list(_starts(chance, schedule, days))
        for action in actions:
            behaviour, calls = Behaviour(chance, action, days), []
            for number, time in enumerate(starts):
                if not action.is_tool or chance.random() < 0.8:
                    calls += behaviour.calls(time, f"{agent}-{number}", one_input=agent == "poller")
            traffic[action] = sorted(calls, key=lambda call: call.time)
    return traffic


def _starts(chance, schedule, days):
    time, end = MONDAY, MONDAY + days * DAY
    busy = [chance.lognormvariate(0, 0.25) for _ in range(days)]
    while isinstance(schedule, timedelta) and time < end:
        yield time + timedelta(seconds=chance.uniform(0, 20))
        time += schedule
    while time < end:
        rate, rhythm = schedule
        if chance.random() < rhythm(time) * busy[(time - MONDAY).days] / 5:
            yield time
        time += HOUR * chance.expovariate(5 * rate)


def empty_summaries(calls, began):
    return [c._replace(output_length=0) if c.time >= began and not c.failed else c for c in calls]


def slow_calls(calls, began):
    """The median goes from 2 s to 30 s, and the spread around it stays."""
    return [c._replace(duration_ms=15 * c.duration_ms) if c.time >= began else c for c in calls]


def retry_storm(calls, began):
    times = (began + 10 * MINUTE * number / 47 for number in range(47))
    storm = [Call(t, f"storm-{n}", True, "401", "stuck", None, 200.0) for n, t in enumerate(times)]
    return sorted(calls + storm, key=lambda call: call.time)


FAULTS = {"output_size": empty_summaries, "repeated_failure": retry_storm, "latency": slow_calls}
