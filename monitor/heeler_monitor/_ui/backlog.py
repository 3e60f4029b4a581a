"""The runs that have arrived, but whose figures or findings are still to be derived."""

from contextlib import suppress
from typing import NamedTuple

from heeler_monitor._store.database import Database
from heeler_monitor._store.errors import StoreError
from heeler_monitor._store.indexing import backlog, diagnose, index
from heeler_monitor._store.tables import Pending

MOST_AT_ONCE = 10
"""A page waits for no more runs than this. The server does the rest in the background."""


class Backlog(NamedTuple):
    """A run that lacks its figures lacks its findings too, and is counted in both."""

    figures: int
    findings: int


def catch_up(database: Database, *, findings: bool) -> Backlog:
    with suppress(StoreError):  # a locked or full store can still be read
        index(database, limit=MOST_AT_ONCE)
        if findings:
            diagnose(database, limit=MOST_AT_ONCE)
    return Backlog(backlog(database), backlog(database, Pending.FINDINGS) if findings else 0)
