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
    """Do what is due if that completes the page. Return what is left."""

    def due() -> Backlog:
        return Backlog(backlog(database), backlog(database, Pending.FINDINGS) if findings else 0)

    before = due()
    if not any(0 < count <= MOST_AT_ONCE for count in before):
        return before
    with suppress(StoreError):  # a locked or full store can still be read
        index(database, limit=MOST_AT_ONCE)
        if 0 < before.findings <= MOST_AT_ONCE:
            diagnose(database, limit=MOST_AT_ONCE)
    return due()
