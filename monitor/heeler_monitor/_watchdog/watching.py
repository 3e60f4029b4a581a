"""Running the watchdog: one whole pass with its alerts, or a pass every so often until a signal.

Alerts go to standard output, and all else to standard error. A pass that checked nothing, or could
not deliver, is an error, so that a watchdog that does not work never looks like a quiet one.
"""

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
from heeler_monitor._watchdog.alerts.destinations import Destination
from heeler_monitor._watchdog.alerts.messages import Alert, subject
from heeler_monitor._watchdog.alerts.outbox import Outbox
from heeler_monitor._watchdog.incidents import recent_incidents
from heeler_monitor._watchdog.inspection import Inspector, PassTotals
from heeler_monitor._watchdog.wording import show_duration, without_secrets
from heeler_toolkit.internals import counted, printable, warn

_SECONDS_TO_STOP = 5.0


def watch_once(inspector: Inspector, destinations: Sequence[Destination]) -> int:
    """Make a pass. Return the exit status: 2 for a problem, 1 for an open incident, or else 0."""
    database = inspector.database
    now = datetime.now(UTC)
    with redirect_stdout(sys.stderr):  # keep a custom scorer's prints out of the alerts
        totals = inspector.inspect(now)
    problems = list(_misspelt_agents(inspector, totals))
    if not totals.agents:
        problems.append(f"the store {database.name} has no runs yet, so nothing was checked")
    for destination in destinations:
        problems += Outbox(database, destination, inspector.stop).deliver()
    with database.reading() as connection:
        still_open = [i for i in recent_incidents(connection, now) if not i.recovered_at]
    for incident in still_open:
        if incident.opened_at < now:
            age = show_duration(now - incident.opened_at)
            shown = Alert(incident).masked(without_secrets).incident
            _report(f"Open for {age}: {subject(shown)}: {shown.message}")
    _report(_summary(totals, inspector.window, len(still_open), now))
    for problem in problems:
        _report(f"error: {problem}")
    if problems:
        return 2
    return 1 if still_open else 0


def repeat(one_pass: Callable[[], object], every: timedelta, stop: Event) -> None:
    """Go on until SIGINT or SIGTERM. A store that is busy or away may be back by the next pass."""
    with _stopped_by_signals(stop):
        while not stop.is_set():
            began = time.monotonic()
            try:
                one_pass()
            except BusyError as error:
                _report(f"error: {error}; the next pass will try again")
            stop.wait(every.total_seconds() - (time.monotonic() - began))


@contextmanager
def _stopped_by_signals(stop: Event) -> Iterator[None]:
    """Set ``stop`` on SIGINT or SIGTERM, and exit if the pass has not ended a few seconds later.

    The delay lets the pass record a delivery, so that the alert is not sent twice. The next pass
    does whatever is left. A second signal ends the process at once.
    """
    stopped = Event()

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def end_the_pass() -> None:
        stop.set()
        if not stopped.wait(_SECONDS_TO_STOP):
            kept = "what it had yet to send is kept for the next"
            _report(f"Stopped in the middle of a pass; {kept}.")
            os._exit(0)

    def on_signal(*_: object) -> None:
        restore()
        Thread(target=end_the_pass).start()  # the interrupted thread may hold the event's lock

    previous = {
        number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        stopped.set()
        restore()


def _misspelt_agents(inspector: Inspector, totals: PassTotals) -> Iterator[str]:
    """Yield an error for each agent with thresholds but no runs, if it looks misspelt.

    Any other such agent only gets a warning, since it may not have run yet.
    """
    for name in sorted(inspector.settings.agents.keys() - totals.agents):
        problem = f"there are thresholds for the agent {name!r}, which has no runs"
        others = [agent for agent in totals.agents if agent not in inspector.settings.agents]
        if close := get_close_matches(name, others, n=1, cutoff=0.8):
            yield f"{problem}; did you mean {close[0]!r}?"
        else:
            warn(problem)


def _summary(totals: PassTotals, window: timedelta, still_open: int, now: datetime) -> str:
    looked_at = f"{counted(totals.runs, 'run')} and {counted(totals.tool_calls, 'tool call')}"
    parts = [f"{looked_at} in the last {show_duration(window)}"]
    if scored := totals.scored:
        unmatched = f", of which {scored.unmatched:,} matched no case" if scored.unmatched else ""
        parts.append(f"scored {counted(scored.runs, 'new run')}{unmatched}")
    parts.append(counted(still_open, "open incident"))
    return f"{now:%Y-%m-%d %H:%M:%S} UTC: {'; '.join(parts)}"


def _report(text: str) -> None:
    click.echo(printable(text), err=True)
