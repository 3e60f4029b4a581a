"""Getting each alert to each destination once, and in order, however long that takes.

What a destination is owed is queued in the table ``deliveries``, so it outlasts a failure and the
watcher itself. Each watcher queues for its own destinations, whichever watcher recorded the
incidents. A lease lets only one of them send to a destination at a time.
"""

from datetime import UTC, datetime, timedelta
from threading import Event

from sqlalchemy import Connection, Select, select, update

from heeler_monitor._store.database import Database, upsert
from heeler_monitor._store.tables import deliveries, destinations, incidents
from heeler_monitor._watchdog.alerts.destinations import Destination, Outcome
from heeler_monitor._watchdog.alerts.messages import Alert
from heeler_monitor._watchdog.incidents import LOOKBACK, Incident
from heeler_monitor._watchdog.leases import Lease
from heeler_monitor._watchdog.wording import show_duration, without_secrets
from heeler_toolkit.internals import counted

_BACKOFF_SECONDS = (1.0, 3.0)
_LONGEST_SLEEP = 10.0  # a longer wait is left for a later pass
_LONGEST_WAIT_FOR_LEASE = 15.0
_OLDEST_NEWS = timedelta(days=1)


class Outbox:
    """The alerts that one destination is owed."""

    def __init__(self, database: Database, destination: Destination, stop: Event) -> None:
        self._database = database
        self._to = destination
        self._stop = stop

    def deliver(self) -> list[str]:
        """Send what is due, and return the problems."""
        with self._database.writing() as connection:
            self._enqueue(connection, datetime.now(UTC))
            if not self._unsent(connection):
                return []
        with Lease(self._database, self._to.id) as lease:
            if lease.take(self._stop, _LONGEST_WAIT_FOR_LEASE):
                return self._send_all(lease)
        with self._database.reading() as connection:
            unsent = self._unsent(connection)
        why = "another watcher is sending there; if it has died, the next pass takes over"
        return [self._describe_unsent(len(unsent), Outcome(why))] if unsent else []

    def _enqueue(self, connection: Connection, now: datetime) -> None:
        """Queue the alert and the recovery of each incident that is news to this destination.

        An incident is news if it is open, if its alert is already queued, or if it has ended since
        the last pass.
        """
        dialect = connection.dialect.name
        last_pass = connection.scalar(select(destinations.c.attended_at).filter_by(id=self._to.id))
        row = upsert(dialect, destinations).values(id=self._to.id, attended_at=now)
        connection.execute(
            row.on_conflict_do_update(index_elements=["id"], set_={"attended_at": now})
        )

        incident = incidents.c
        queued = select(deliveries).filter_by(destination=self._to.id, incident=incident.id)
        is_news = incident.recovered_at.is_(None) | queued.exists()
        if last_pass:
            is_news |= incident.recovered_at > max(last_pass, now - _OLDEST_NEWS)
        else:
            is_news |= incident.id.in_(self._owed_to_failing_destinations(now))
        is_finished = queued.filter_by(is_recovery=True).exists()
        due = select(incident.id, incident.opened_at, incident.recovered_at).where(
            is_news, ~is_finished
        )
        rows = []
        for id_, opened_at, recovered_at in connection.execute(due.order_by(incident.id)):
            key = {"destination": self._to.id, "incident": id_}
            rows.append({**key, "is_recovery": False, "time": opened_at})
            if recovered_at:
                rows.append({**key, "is_recovery": True, "time": max(opened_at, recovered_at)})
        if rows:
            connection.execute(upsert(dialect, deliveries).on_conflict_do_nothing(), rows)

    def _owed_to_failing_destinations(self, now: datetime) -> Select[int]:
        """Select the incidents still unsent to failing destinations of the same kind.

        Correcting a webhook's URL makes a new destination, which takes over those alerts.
        """
        failing = select(destinations.c.id).where(
            destinations.c.id.startswith(self._to.kind),
            destinations.c.problem.is_not(None),
            destinations.c.attended_at > now - LOOKBACK,
        )
        unsent = select(deliveries.c.incident).filter_by(done_at=None)
        return unsent.where(deliveries.c.destination.in_(failing))

    def _unsent(self, connection: Connection) -> list[Alert]:
        query = (
            select(incidents, deliveries.c.is_recovery)
            .join(deliveries)
            .filter_by(destination=self._to.id, done_at=None)
            .order_by(deliveries.c.time, deliveries.c.incident, deliveries.c.is_recovery)
        )
        alerts = []
        for row in connection.execute(query):
            fields = row._asdict()
            del fields["is_recovery"]
            alerts.append(Alert(Incident(**fields), row.is_recovery))
        return alerts

    def _send_all(self, lease: Lease) -> list[str]:
        """Send in order until one fails, and return the problems.

        A destination may refuse one bad alert, or every alert because it is set up wrongly. So a
        refused alert is dropped only once a later alert has been accepted.
        """
        with self._database.reading() as connection:
            alerts = self._unsent(connection)
            state = connection.execute(select(destinations).filter_by(id=self._to.id)).one()
        wait = (state.not_before - datetime.now(UTC)).total_seconds() if state.not_before else 0
        last = Outcome(state.problem, wait)
        unsent = len(alerts)
        refused: dict[Alert, str] = {}
        problems: list[str] = []
        for alert in alerts:
            outcome = self._send(alert, last, lease)
            if outcome is None:
                break
            last = outcome
            done = [] if outcome.problem else [*refused, alert]
            self._record(outcome, done)
            if done:
                unsent -= len(done)
                problems += refused.values()
                refused = {}
            elif outcome.refused:
                which = f"the alert #{alert.incident.id}"
                refused[alert] = f"{self._to.name} refused {which}: {outcome.problem}"
            else:
                break
        if unsent:
            problems.append(self._describe_unsent(unsent, last))
        return problems

    def _send(self, alert: Alert, last: Outcome, lease: Lease) -> Outcome | None:
        """Try an alert a few times. Return the last outcome, or None if no try could be made."""
        outcome = None
        for backoff in (0, *_BACKOFF_SECONDS):
            if not (self._sleep(max(last.wait, backoff)) and lease.holds()):
                break
            outcome = self._to.send(alert.masked(without_secrets))
            if not outcome.transient:
                break
            last = outcome
        return outcome

    def _sleep(self, seconds: float) -> bool:
        """Wait, but return False if that is too long for this pass, or the watcher must stop."""
        if seconds <= 0:
            return True
        return seconds <= _LONGEST_SLEEP and not self._stop.wait(seconds)

    def _record(self, outcome: Outcome, done: list[Alert]) -> None:
        now = datetime.now(UTC)
        state = {"problem": outcome.problem, "not_before": now + timedelta(seconds=outcome.wait)}
        with self._database.writing() as connection:
            connection.execute(update(destinations).filter_by(id=self._to.id).values(state))
            for alert in done:
                delivery = update(deliveries).filter_by(
                    destination=self._to.id,
                    incident=alert.incident.id,
                    is_recovery=alert.is_recovery,
                )
                connection.execute(delivery.values(done_at=now))

    def _describe_unsent(self, count: int, last: Outcome) -> str:
        why = last.problem or "it was too soon to send more"
        if _LONGEST_SLEEP < last.wait < LOOKBACK.total_seconds():
            why += f"; the next try is in {show_duration(timedelta(seconds=last.wait))}"
        return f"{counted(count, 'alert')} for {self._to.name} kept for a later pass: {why}"
