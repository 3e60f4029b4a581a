"""Removing old runs, and incidents that are long over."""

import sqlite3
from contextlib import suppress
from datetime import datetime
from typing import Any

from sqlalchemy import delete, select

from heeler_monitor._store.database import Database, in_batches
from heeler_monitor._store.indexing import index
from heeler_monitor._store.tables import incidents, runs


def older_than(database: Database, before: datetime) -> list[str]:
    index(database)  # until then, a run's time is that of its arrival
    with database.reading() as connection:
        return list(connection.scalars(select(runs.c.id).where(runs.c.time < before)))


def prune(database: Database, before: datetime) -> int:
    """Remove a few runs at a time, so that writers get their turn."""
    with database.writing() as connection:
        connection.execute(delete(incidents).where(incidents.c.recovered_at < before))
    removed = 0
    for ids in in_batches(older_than(database, before)):
        with database.writing() as connection:
            removed += connection.execute(delete(runs).where(runs.c.id.in_(ids))).rowcount
        if database.is_sqlite:
            _give_back_space(database)
    return removed


def _give_back_space(database: Database) -> None:
    with database.outside_transactions() as connection, suppress(sqlite3.OperationalError):
        driver: Any = connection.connection.driver_connection
        driver.executescript("PRAGMA incremental_vacuum")  # execute() would free one page
