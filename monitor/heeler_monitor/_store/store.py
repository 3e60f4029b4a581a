"""The store as Python programs see it, and removing old runs from it."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Self, Unpack

from sqlalchemy import delete, select

from heeler import AgentTrace, HeelerError
from heeler_monitor._store import saving
from heeler_monitor._store.database import Database, in_batches
from heeler_monitor._store.fetching import traces_of
from heeler_monitor._store.indexing import index
from heeler_monitor._store.queries import Query, derive_for, fetch, whole_id
from heeler_monitor._store.tables import incidents, runs
from heeler_toolkit.internals import Filters, ProblemsError, Traces, sender, unknown


class Store:
    """Get one from ``open_store``. Any number of threads and processes may use the same store.

    A read first waits for what this process has recorded to be written.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, traces: AgentTrace | Iterable[AgentTrace], *, replace: bool = False) -> None:
        """Keep traces. One whose id is already stored adds its spans to that run.

        A different run with a stored id is refused, with an error raised after the rest are saved.
        With ``replace``, each trace overwrites the stored run that has its id.
        """
        given = [traces] if isinstance(traces, AgentTrace) else traces
        if refused := saving.save(self._database, given, replace=replace).refused:
            raise ProblemsError(*refused)

    def get_trace(self, trace_id: str) -> AgentTrace:
        """Return the trace with this id, or else the only one whose id starts with it."""
        sender.flush(patience=0)
        return fetch(self._database, whole_id(self._database, str(trace_id)))

    def list_traces(self, **filters: Unpack[Filters]) -> Sequence[AgentTrace]:
        """Return the traces that meet every filter, newest first. Each is read when it is used.

        The filters are ``name``, ``action``, ``status``, ``since``, ``until``, ``before`` (a
        run's id), ``finding`` (a rule's id), ``search`` (words) and ``limit``.
        """
        for name in filters:
            if name not in Filters.__annotations__:
                raise HeelerError(unknown("filter", name, Filters.__annotations__))
        sender.flush(patience=0)
        query = Query(**filters)
        derive_for(self._database, query)
        with self._database.reading() as connection:
            ids = connection.scalars(query.select(runs.c.id)).all()
        return Traces(ids, partial(traces_of, self._database))

    def prune(self, older_than: timedelta) -> int:
        """Remove the runs that started longer ago than this, and return how many there were."""
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise HeelerError(f"older_than must be a timedelta of 0 or more, not {older_than!r}")
        return remove_older_than(self._database, datetime.now(UTC) - older_than)

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Store {self._database.name}>"


def remove_older_than(database: Database, time: datetime) -> int:
    """Remove the runs that started before a time, and the incidents that were over by then.

    Runs go a few at a time, so that no writer waits long. Return how many there were.
    """
    with database.writing() as connection:
        connection.execute(delete(incidents).where(incidents.c.recovered_at < time))
    removed = 0
    for ids in in_batches(ids_older_than(database, time)):
        with database.writing() as connection:
            removed += connection.execute(delete(runs).where(runs.c.id.in_(ids))).rowcount
        if database.is_sqlite:
            _shrink_file(database)
    return removed


def ids_older_than(database: Database, time: datetime) -> list[str]:
    index(database)  # until then, a run's time is that of its arrival
    with database.reading() as connection:
        return list(connection.scalars(select(runs.c.id).where(runs.c.time < time)))


def _shrink_file(database: Database) -> None:
    with database.outside_transactions() as connection, suppress(sqlite3.OperationalError):
        driver: Any = connection.connection.driver_connection
        driver.executescript("PRAGMA incremental_vacuum")  # execute() would free one page
