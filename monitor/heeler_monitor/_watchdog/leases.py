"""Letting one watcher at a time do a piece of work, though any of them may die.

Watchers may be on different machines, so their locks are rows of the store. ``lock`` lasts one
transaction, and a ``Lease`` lasts for as long as its holder keeps renewing it.
"""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from math import inf
from threading import Event, Thread
from typing import Self
from uuid import uuid4

from sqlalchemy import Connection, delete, select, update

from heeler_monitor._store.database import Database, upsert
from heeler_monitor._store.errors import StoreError
from heeler_monitor._store.tables import leases

_TERM = timedelta(minutes=2)  # longer than two machines' clocks differ
_SECONDS_BETWEEN_RENEWALS = 2.0
_SECONDS_UNTIL_ABANDONED = 8.0
_SECONDS_BETWEEN_TRIES = 0.2


def lock(connection: Connection, name: str) -> None:
    """Take the lock with this name until the transaction ends, by writing its row."""
    insert = upsert(connection.dialect.name, leases)
    row = insert.values(name=name, holder="", until=datetime.now(UTC))
    connection.execute(row.on_conflict_do_update(index_elements=["name"], set_={"holder": ""}))


class Lease:
    """A lock for work that is too slow for a transaction. Ask ``holds`` before each step.

    A thread renews the lease every few seconds. So a watcher that waits for it can see that its
    holder has died, and need not wait for the end of the term.
    """

    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._name = name
        self._holder = uuid4().hex
        self._renewed_at = -inf
        self._released = Event()

    def take(self, stop: Event, timeout: float = inf) -> bool:
        """Wait for the lease, and return whether it was won. An abandoned lease is taken over."""
        began = time.monotonic()
        last_seen = None
        unchanged_since = began
        abandoned = None
        while until := self._claim(abandoned):
            now = time.monotonic()
            if until != last_seen:
                last_seen = until
                unchanged_since = now
            if now - unchanged_since > _SECONDS_UNTIL_ABANDONED:
                abandoned = until
            elif now - began > timeout or stop.wait(_SECONDS_BETWEEN_TRIES):
                return False
        self._renewed_at = time.monotonic()
        Thread(target=self._keep_renewing, name="heeler-lease", daemon=True).start()
        return True

    def holds(self) -> bool:
        is_fresh = time.monotonic() - self._renewed_at < 2 * _SECONDS_BETWEEN_RENEWALS
        return is_fresh or self._renew()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Release the lease, except after an error, when the store may not be answering."""
        self._released.set()
        if kind is None and self._renewed_at > -inf:
            with suppress(StoreError), self._database.writing() as connection:
                connection.execute(delete(leases).filter_by(name=self._name, holder=self._holder))

    def _claim(self, abandoned: datetime | None) -> datetime | None:
        """Try to take the lease. Return None on success, or else when its holder's term ends.

        A lease whose term still ends at ``abandoned`` has not been renewed, and counts as free.
        """
        now = datetime.now(UTC)
        ours = {"holder": self._holder, "until": now + _TERM}
        free = (leases.c.until < now) | (leases.c.until == abandoned)
        with self._database.writing() as connection:
            row = upsert(connection.dialect.name, leases).values(name=self._name, **ours)
            taken = row.on_conflict_do_update(index_elements=["name"], set_=ours, where=free)
            connection.execute(taken)
            lease = connection.execute(select(leases).filter_by(name=self._name)).one()
        return None if lease.holder == self._holder else lease.until

    def _renew(self) -> bool:
        own = update(leases).filter_by(name=self._name, holder=self._holder)
        with self._database.writing() as connection:
            is_ours = connection.execute(own.values(until=datetime.now(UTC) + _TERM)).rowcount > 0
        self._renewed_at = time.monotonic() if is_ours else -inf
        return is_ours

    def _keep_renewing(self) -> None:
        while not self._released.wait(_SECONDS_BETWEEN_RENEWALS):
            with suppress(StoreError):  # the work itself will meet the fault, and report it
                self._renew()
