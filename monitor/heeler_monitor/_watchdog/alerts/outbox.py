"""Getting each alert to each destination once, and in order, however long that takes."""

from datetime import UTC, datetime, timedelta
from threading import Event

from sqlalchemy import Connection, Select, select, update

from heeler_monitor._store.database import Database, upsert
from heeler_monitor._store.tables import deliveries, destinations, incidents
from heeler_monitor._watchdog.alerts.destinations import Destination, Outcome
from heeler_monitor._watchdog.alerts.messages import Alert
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.leases import Lease
from heeler_monitor._watchdog.series import MEMORY
from heeler_monitor._watchdog.wording import spoken, without_secrets
from heeler_toolkit.internals import counted

BACKOFF = (1.0, 3.0)
_LONGEST_SLEEP = 10.0  # a longer wait is left for a later pass
_LONGEST_TURN = 15.0  # of another watcher, that is waited for
_OLDEST_NEWS = timedelta(days=1)


class Outbox:
    """A watcher fills its own destinations' outboxes, whichever watcher recorded the incidents."""

    def __init__(self, database: Database, destination: Destination, stop: Event) -> None:
        self._database, self._to, self._stop = database, destination, stop

    def deliver(self) -> list[str]:
        """Send what is due, and return the problems."""
        with self._database.writing() as connection:
            self._fill(connection, datetime.now(UTC))
            if not self._waiting(connection):
                return []
        with Lease(self._database, self._to.id) as lease:
            if lease.take(self._stop, _LONGEST_TURN):
                return self._empty(lease)
        with self._database.reading() as connection:
            waiting = self._waiting(connection)
        why = "another watcher is sending there; if it has died, the next pass takes over"
        return [self._kept(len(waiting), Outcome(why))] if waiting else []

    def _fill(self, connection: Connection, now: datetime) -> None:
        own = destinations.c.id == self._to.id
        attended = connection.scalar(select(destinations.c.attended_at).where(own))
        row = upsert(connection, destinations).values(id=self._to.id, attended_at=now)
        connection.execute(
            row.on_conflict_do_update(index_elements=["id"], set_={"attended_at": now})
        )
        told = select(deliveries).filter_by(destination=self._to.id, incident=incidents.c.id)
        ended = incidents.c.recovered_at
        news = ended.is_(None) | told.exists()
        if attended:
            news |= ended > max(attended, now - _OLDEST_NEWS)
        else:
            news |= incidents.c.id.in_(self._stranded(now))
        finished = told.filter_by(is_recovery=True).exists()
        due = select(incidents.c.id, incidents.c.opened_at, ended).where(news, ~finished)
        rows = [
            {"destination": self._to.id, "incident": id_, "is_recovery": bool(at), "time": time}
            for id_, opened, recovered in connection.execute(due.order_by(incidents.c.id))
            for at, time in enumerate([opened, max(opened, recovered)] if recovered else [opened])
        ]
        if rows:
            connection.execute(upsert(connection, deliveries).on_conflict_do_nothing(), rows)

    def _stranded(self, now: datetime) -> Select[int]:
        """A URL that is put right makes a new destination, which is owed what the old one kept."""
        kind = self._to.id.split()[0]
        failing = select(destinations.c.id).where(
            destinations.c.id.startswith(kind),
            destinations.c.problem.is_not(None),
            destinations.c.attended_at > now - MEMORY,
        )
        unsent = select(deliveries.c.incident).filter_by(done_at=None)
        return unsent.where(deliveries.c.destination.in_(failing))

    def _waiting(self, connection: Connection) -> list[Alert]:
        query = select(incidents, deliveries.c.is_recovery).join(deliveries)
        query = query.filter_by(destination=self._to.id, done_at=None)
        order = deliveries.c.time, deliveries.c.incident, deliveries.c.is_recovery
        rows = (row._asdict() for row in connection.execute(query.order_by(*order)))
        return [Alert(is_recovery=row.pop("is_recovery"), incident=Incident(**row)) for row in rows]

    def _empty(self, lease: Lease) -> list[str]:
        """A refusal may be of one alert, or of all until the destination is set up otherwise.

        So an alert that was refused is given up only once a later one has been taken.
        """
        with self._database.reading() as connection:
            waiting = self._waiting(connection)
            state = connection.execute(select(destinations).filter_by(id=self._to.id)).one()
        wait = (state.not_before - datetime.now(UTC)).total_seconds() if state.not_before else 0
        last = Outcome(state.problem, wait)
        unsent = len(waiting)
        refused: dict[Alert, str] = {}
        problems: list[str] = []
        for alert in waiting:
            if not (outcome := self._send(alert, last, lease)):
                break
            last = outcome
            done = [] if last.problem else [*refused, alert]
            self._note(last, done)
            unsent -= len(done)
            if done:
                problems += refused.values()
                refused = {}
            elif last.refused:
                which = f"the alert #{alert.incident.id}"
                refused[alert] = f"{self._to.name} refused {which}: {last.problem}"
            else:
                break
        return [*problems, self._kept(unsent, last)] if unsent else problems

    def _send(self, alert: Alert, last: Outcome, lease: Lease) -> Outcome | None:
        """Return how the last of a few tries went, or None if this is no time to try."""
        outcome = None
        for backoff in (0, *BACKOFF):
            if not (self._sleep(max(last.wait, backoff)) and lease.holds()):
                break
            outcome = last = self._to.send(alert.masked(without_secrets))
            if not outcome.transient:
                break
        return outcome

    def _sleep(self, seconds: float) -> bool:
        return seconds <= 0 or (seconds <= _LONGEST_SLEEP and not self._stop.wait(seconds))

    def _note(self, outcome: Outcome, done: list[Alert]) -> None:
        now = datetime.now(UTC)
        state = {"problem": outcome.problem, "not_before": now + timedelta(seconds=outcome.wait)}
        with self._database.writing() as connection:
            connection.execute(update(destinations).filter_by(id=self._to.id).values(state))
            for alert in done:
                which = {"incident": alert.incident.id, "is_recovery": alert.is_recovery}
                own = update(deliveries).filter_by(destination=self._to.id, **which)
                connection.execute(own.values(done_at=now))

    def _kept(self, count: int, last: Outcome) -> str:
        why = last.problem or "it was too soon to send more"
        if _LONGEST_SLEEP < last.wait < MEMORY.total_seconds():
            why += f"; the next try is in {spoken(timedelta(seconds=last.wait))}"
        return f"{counted(count, 'alert')} for {self._to.name} kept for a later pass: {why}"
