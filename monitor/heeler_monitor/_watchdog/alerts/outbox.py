"""Getting each alert to each destination once, and in order, however long that takes."""

from datetime import UTC, datetime, timedelta
from threading import Event

from sqlalchemy import Connection, select, update

from heeler._text import counted
from heeler_monitor._store.database import Database, upsert
from heeler_monitor._store.tables import deliveries, destinations, incidents
from heeler_monitor._watchdog.alerts.destinations import Destination, Outcome
from heeler_monitor._watchdog.alerts.messages import Alert
from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.leases import Lease

BACKOFF = (1.0, 3.0)
_LONGEST_SLEEP = 10.0  # a longer wait is left for a later pass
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
            return self._empty(lease) if lease.holds() else []

    def _fill(self, connection: Connection, now: datetime) -> None:
        own = destinations.c.id == self._to.id
        attended = connection.scalar(select(destinations.c.attended_at).where(own)) or now
        row = upsert(connection, destinations).values(id=self._to.id, attended_at=now)
        connection.execute(
            row.on_conflict_do_update(index_elements=["id"], set_={"attended_at": now})
        )
        told = select(deliveries).filter_by(destination=self._to.id, incident=incidents.c.id)
        ended = incidents.c.recovered_at
        news = ended.is_(None) | (ended > max(attended, now - _OLDEST_NEWS)) | told.exists()
        finished = told.filter_by(is_recovery=True).exists()
        due = select(incidents.c.id, incidents.c.opened_at, ended).where(news, ~finished)
        rows = [
            {"destination": self._to.id, "incident": id_, "is_recovery": bool(at), "time": time}
            for id_, opened, recovered in connection.execute(due.order_by(incidents.c.id))
            for at, time in enumerate([opened, max(opened, recovered)] if recovered else [opened])
        ]
        if rows:
            connection.execute(upsert(connection, deliveries).on_conflict_do_nothing(), rows)

    def _waiting(self, connection: Connection) -> list[Alert]:
        query = select(incidents, deliveries.c.is_recovery).join(deliveries)
        query = query.filter_by(destination=self._to.id, done_at=None)
        order = deliveries.c.time, deliveries.c.incident, deliveries.c.is_recovery
        rows = (row._asdict() for row in connection.execute(query.order_by(*order)))
        return [Alert(is_recovery=row.pop("is_recovery"), incident=Incident(**row)) for row in rows]

    def _empty(self, lease: Lease) -> list[str]:
        with self._database.reading() as connection:
            waiting = self._waiting(connection)
            state = connection.execute(select(destinations).filter_by(id=self._to.id)).one()
        wait = (state.not_before - datetime.now(UTC)).total_seconds() if state.not_before else 0
        last, name = Outcome(state.problem, wait), self._to.name
        problems: list[str] = []
        for done, alert in enumerate(waiting):
            for backoff in (0, *BACKOFF):
                if not self._sleep(max(last.wait, backoff)) or not lease.holds():
                    return [*problems, self._kept(len(waiting) - done, last)]
                self._note(alert, last := self._to.send(alert))
                if not last.transient:
                    break
            if last.refused:
                problems.append(f"{name} refused the alert #{alert.incident.id}: {last.problem}")
            elif last.problem:
                return [*problems, self._kept(len(waiting) - done, last)]
        return problems

    def _sleep(self, seconds: float) -> bool:
        return seconds <= 0 or (seconds <= _LONGEST_SLEEP and not self._stop.wait(seconds))

    def _note(self, alert: Alert, outcome: Outcome) -> None:
        now = datetime.now(UTC)
        state = {"problem": outcome.problem, "not_before": now + timedelta(seconds=outcome.wait)}
        with self._database.writing() as connection:
            connection.execute(update(destinations).filter_by(id=self._to.id).values(state))
            if outcome.refused or not outcome.problem:
                which = {"incident": alert.incident.id, "is_recovery": alert.is_recovery}
                own = update(deliveries).filter_by(destination=self._to.id, **which)
                connection.execute(own.values(done_at=now))

    def _kept(self, count: int, last: Outcome) -> str:
        why = last.problem or "it was too soon to send more"
        return f"{counted(count, 'alert')} for {self._to.name} kept for a later pass: {why}"
