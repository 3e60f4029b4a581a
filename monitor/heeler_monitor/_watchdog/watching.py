"""A whole pass, with its alerts and what it says of itself, and passes without end."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from threading import Event, Thread

import click

from heeler_monitor._store.errors import BusyError
from heeler_monitor._watchdog import ledger
from heeler_monitor._watchdog.alerts.destinations import Destination
from heeler_monitor._watchdog.alerts.messages import Alert, subject
from heeler_monitor._watchdog.alerts.outbox import Outbox
from heeler_monitor._watchdog.inspection import Inspector, Seen
from heeler_monitor._watchdog.wording import spoken, without_secrets
from heeler_toolkit.internals import counted, printable, warn

_SECONDS_TO_STOP = 5.0


def watch_once(inspector: Inspector, destinations: Sequence[Destination]) -> int:
    """Return the exit status."""
    database, now = inspector.database, datetime.now(UTC)
    with redirect_stdout(sys.stderr):  # whatever a custom scorer prints is no alert
        seen = inspector.inspect(now)
    problems = list(_misnamed(inspector, seen))
    if not seen.agents:
        problems.append(f"the store {database.name} has no runs yet, so nothing was checked")
    for destination in destinations:
        problems += Outbox(database, destination, inspector.stop).deliver()
    with database.reading() as connection:
        still_open = [i for i in ledger.remembered(connection, now) if not i.recovered_at]
    for incident in still_open:
        if incident.opened_at < now:
            age = spoken(now - incident.opened_at)
            shown = Alert(incident).masked(without_secrets).incident
            _say(f"Open for {age}: {subject(shown)}: {shown.message}")
    _say(_summary(seen, inspector.window, len(still_open), now))
    for problem in problems:
        _say(f"error: {problem}")
    return 2 if problems else 1 if still_open else 0


def repeat(one_pass: Callable[[], object], every: timedelta, stop: Event) -> None:
    """Go on until SIGINT or SIGTERM. A store that is busy or away may be back by the next pass."""
    with _stopped_by_signals(stop):
        while not stop.is_set():
            began = time.monotonic()
            try:
                one_pass()
            except BusyError as error:
                _say(f"error: {error}; the next pass will try again")
            stop.wait(every.total_seconds() - (time.monotonic() - began))


@contextmanager
def _stopped_by_signals(stop: Event) -> Iterator[None]:
    """A pass gets a few seconds to record a delivery, so that it is not repeated.

    It is safe to leave one half done: the next pass does the rest. A second signal does not wait.
    """
    stopped = Event()

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def end_the_pass() -> None:
        stop.set()
        if not stopped.wait(_SECONDS_TO_STOP):
            _say("Stopped in the middle of a pass; what it had yet to send is kept for the next.")
            os._exit(0)

    def finish(*_: object) -> None:
        restore()
        Thread(target=end_the_pass).start()  # the interrupted thread may hold the event's lock

    before = {number: signal.signal(number, finish) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        stopped.set()
        restore()


def _misnamed(inspector: Inspector, seen: Seen) -> Iterator[str]:
    """An agent may have no run yet, so only a near miss is an error, and it stops nothing."""
    for name in sorted(inspector.limits.agents.keys() - seen.agents):
        said = f"there are thresholds for the agent {name!r}, which has no runs"
        others = [agent for agent in seen.agents if agent not in inspector.limits.agents]
        if close := get_close_matches(name, others, n=1, cutoff=0.8):
            yield f"{said}; did you mean {close[0]!r}?"
        else:
            warn(said)


def _summary(seen: Seen, window: timedelta, still_open: int, now: datetime) -> str:
    looked_at = f"{counted(seen.runs, 'run')} and {counted(seen.tool_calls, 'tool call')}"
    parts = [f"{looked_at} in the last {spoken(window)}"]
    if scored := seen.scored:
        unmatched = f", of which {scored.unmatched:,} matched no case" if scored.unmatched else ""
        parts.append(f"scored {counted(scored.runs, 'new run')}{unmatched}")
    parts.append(counted(still_open, "open incident"))
    return f"{now:%Y-%m-%d %H:%M:%S} UTC: {'; '.join(parts)}"


def _say(text: str) -> None:
    click.echo(printable(text), err=True)
