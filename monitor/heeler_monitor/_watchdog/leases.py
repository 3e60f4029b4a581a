"""Taking turns between watchers, on any machines, any of which may die."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Self
from uuid import uuid4

from sqlalchemy import Connection, delete, select

from heeler_monitor._store.database import Database, upsert
from heeler_monitor._store.errors import StoreError
from heeler_monitor._store.tables import leases

_TERM = timedelta(minutes=2)


def lock(connection: Connection, name: str) -> None:
    """Hold others off until this transaction ends."""
    row = upsert(connection, leases).values(name=name, holder="", until=datetime.now(UTC))
    connection.execute(row.on_conflict_do_update(index_elements=["name"], set_={"holder": ""}))


class Lease:
    """For work that is too slow for a transaction. Ask ``holds`` before each step of it."""

    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name, self._holder = database, name, uuid4().hex
        self._renewed_at: datetime | None = None

    def holds(self) -> bool:
        """Take the lease or renew it, unless another has it."""
        now = datetime.now(UTC)
        if self._renewed_at and now - self._renewed_at < _TERM / 8:
            return True
        ours = {"holder": self._holder, "until": now + _TERM}
        free = (leases.c.holder == self._holder) | (leases.c.until < now)
        with self._database.writing() as connection:
            row = upsert(connection, leases).values(name=self._name, **ours)
            taken = row.on_conflict_do_update(index_elements=["name"], set_=ours, where=free)
            connection.execute(taken)
            holder = connection.scalar(select(leases.c.holder).filter_by(name=self._name))
        self._renewed_at = now if holder == self._holder else None
        return self._renewed_at is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._renewed_at:
            with suppress(StoreError), self._database.writing() as connection:  # it will lapse
                connection.execute(delete(leases).filter_by(name=self._name, holder=self._holder))
