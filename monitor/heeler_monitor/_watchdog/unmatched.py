"""Cases that take no run, and so check nothing."""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

from sqlalchemy import Connection, Select, func, select

from heeler import TestCase
from heeler_monitor._store.database import in_batches
from heeler_monitor._store.errors import StoreError
from heeler_monitor._store.fetching import arrived
from heeler_monitor._store.figures import storable
from heeler_monitor._store.tables import runs
from heeler_monitor._watchdog.scoring import Suite
from heeler_monitor._watchdog.series import MEMORY
from heeler_monitor._watchdog.wording import excerpt
from heeler_toolkit.internals import PatternTimeoutError, why_unmatched

_MOST_SEARCHED = 2000


def why_idle(name: str, case: TestCase) -> str:
    why = excerpt(why_unmatched(case), 300)
    return storable(f'the case "{name}" has checked nothing: {why}', 1000)


def unmatched(
    connection: Connection, suite: Suite, told: Collection[str], now: datetime
) -> set[str]:
    """Return the cases that have scored no run lately, and take none that is stored.

    The search is slow, so it is not made again for a case of which the user has been ``told``.
    """
    idle = suite.cases.keys() - suite.busy(connection, now - MEMORY)
    if not (sought := idle.difference(told)):
        return idle
    for ids in in_batches(connection.scalars(_latest_of_each_action()).all(), 50):
        for run in filter(None, arrived(connection, ids).values()):
            with suppress(StoreError, PatternTimeoutError):
                trace = run.trace()
                sought -= {name for name in sought if suite.takes(name, trace)}
            if not sought:
                return idle.intersection(told)
    return sought | idle.intersection(told)


def _latest_of_each_action() -> Select[str]:
    """Actions take turns, so that a busy one cannot hide one that is quiet."""
    own = runs.c.agent, runs.c.action
    turn = func.row_number().over(partition_by=own, order_by=runs.c.time.desc())
    return select(runs.c.id).order_by(turn, runs.c.id).limit(_MOST_SEARCHED)
