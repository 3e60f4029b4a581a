"""Passes over simulated traffic: in memory, which is quick, or through a real store."""

from bisect import bisect_left
from dataclasses import replace
from datetime import timedelta
from functools import partial

from heeler_monitor._store.tables import Pending, calls as calls_table, runs
from heeler_monitor._watchdog.incidents import LOOKBACK, incidents_of
from heeler_monitor._watchdog.inspection import Inspector
from heeler_monitor._watchdog.judging import Judge
from heeler_monitor._watchdog.reading import QUIET
from heeler_monitor._watchdog.series import CALLS_A_DAY, DAYS_SAMPLED, Series
from heeler_monitor._watchdog.thresholds import Settings
from helpers.simulated_traffic import DAY, HOUR, MINUTE

EVERY, WINDOW = 15 * MINUTE, 2 * HOUR


def passes(start, end):
    return [start + EVERY * number for number in range(1, (end - start) // EVERY + 1)]


def ended_at(call):
    return call.time + timedelta(milliseconds=call.duration_ms)


def _at(calls, time):
    return bisect_left(calls, time, key=lambda call: call.time)


class InMemory:
    """The watchdog's own judge, given what it would read from a store. A test compares the two."""

    def __init__(self, traffic, incidents=()):
        self.traffic, self.incidents = traffic, list(incidents)

    def check(self, now):
        """Return the incidents that open."""
        judge, changes, start = Judge(self.incidents, Settings(), now), [], now - WINDOW
        for action, calls in sorted(self.traffic.items()):
            arrived = now if action.is_tool else now - QUIET
            window = calls[_at(calls, start) : _at(calls, now)]
            ends = [_at(calls, start - day * DAY) for day in range(DAYS_SAMPLED, -1, -1)]
            sample = []
            for first, end in zip([0, *ends], ends, strict=False):
                sample += calls[max(first, end - CALLS_A_DAY) : end]
            sample += [call for call in window if ended_at(call) <= arrived]
            changes += judge.on_series(Series(action, sample, start, now, _Archive(calls)))
            ran = [call for call in window if ended_at(call) <= now] or sample
            if ran and not action.is_tool:
                last = ran[-1].time
                changes += judge.on_silence(action.agent, last, partial(_starts, calls, last))
        opened = [change for change in changes if change.id is None]
        for change in changes:
            if change.id is None:
                self.incidents.append(replace(change, id=len(self.incidents) + 1))
            else:
                self.incidents[change.id - 1] = change
        return opened


def _starts(calls, last):
    return [call.time for call in calls if last - LOOKBACK <= call.time <= last]


class _Archive:
    def __init__(self, calls):
        self._calls = calls

    def extremes(self, figure, before, ignored):
        values = [getattr(call, figure) for call in self._good(before, ignored)]
        return [min(values), max(values)] if values else []

    def sizes_by_input(self, before, ignored):
        sizes = {}
        for call in self._good(before, ignored):
            sizes.setdefault(call.input_hash, set()).add(call.output_length)
        return [(min(own), max(own)) for own in sizes.values() if len(own) > 1]

    def _good(self, before, ignored):
        for call in self._calls[_at(self._calls, before - LOOKBACK) : _at(self._calls, before)]:
            if not (call.failed or any(start <= call.time <= end for start, end in ignored)):
                yield call


class InStore:
    """Each call's figures are written once it has ended."""

    def __init__(self, traffic, database):
        self._database = database
        ends = [(ended_at(c), action, c) for action, calls in traffic.items() for c in calls]
        self._coming = sorted(ends, key=lambda end: end[0], reverse=True)

    def check(self, now):
        arrived = []
        while self._coming and self._coming[-1][0] <= now:
            arrived.append(self._coming.pop()[1:])
        write_figures(self._database, arrived)
        Inspector(self._database).inspect(now)
        return [i for i in incidents_of(self._database) if i.opened_at == now][::-1]


def write_figures(database, calls):
    """Fill the tables that the watchdog reads. All tool calls hang from one run with no figures."""
    of_runs, of_tools = [], []
    for action, call in calls:
        row = call._asdict() | {"agent": action.agent, "action": action.name}
        row["status"] = "error" if row.pop("failed") else "ok"
        if action.is_tool:
            of_tools.append(row | {"trace_id": _holder(calls), "number": len(of_tools)})
        else:
            of_runs.append(row | {"id": row.pop("trace_id"), "changed_at": ended_at(call)})
    new_run = runs.insert().values(revision=1, pending=Pending.NOTHING)
    with database.writing() as connection:
        if of_runs:
            connection.execute(new_run, of_runs)
        if of_tools:
            time = of_tools[0]["time"]
            connection.execute(new_run, {"id": _holder(calls), "time": time, "changed_at": time})
            connection.execute(calls_table.insert(), of_tools)


def _holder(calls):
    action, call = calls[0]
    return f"tools after {action.name} in {call.trace_id}"
