"""WRITE THIS DOCSTRING."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    bindparam,
    delete,
    func,
    insert,
    select,
    update,
)

from heeler import AgentTrace, ExecutionGraph
from heeler_monitor._store import tables
from heeler_monitor._store.database import Database, in_batches
from heeler_monitor._store.errors import StoreError, why_of
from heeler_monitor._store.fetching import Arrived, arrived
from heeler_monitor._store.figures import Figures, Row, figures_of
from heeler_monitor._store.tables import Pending, runs
from heeler_toolkit.internals import apply_rules, warn

# FORMER MODULE indexing: Deriving runs' figures and findings from what has arrived.
#
# The work is done outside any transaction, and is kept only if the run has not changed meanwhile.
# So any number of processes may index, and none holds up a writer.

_Derived = TypeVar("_Derived")


def backlog(database: Database, of: Pending = Pending.FIGURES) -> int:
    with database.reading() as connection:
        return connection.scalar(select(func.count()).where(runs.c.pending >= of)) or 0


def index(database: Database, *, limit: int | None = None) -> int:
    """Bring figures up to date, of the latest changes first. Return how many runs were due."""
    ids = _waiting(database, Pending.FIGURES, limit)
    _catch_up(database, ids, Pending.FIGURES, _figures, write_figures)
    return len(ids)


def diagnose(database: Database, *only: ColumnElement[bool], limit: int | None = None) -> int:
    """The same for the findings of runs that have their figures. It costs several times as much."""
    ids = _waiting(database, Pending.FINDINGS, limit, *only)
    _catch_up(database, ids, Pending.FINDINGS, _rule_ids, _write_findings)
    return len(ids)


def write_figures(connection: Connection, derived: Mapping[str, Figures | None]) -> None:
    known = {id_: figures for id_, figures in derived.items() if figures}
    if known:
        rows = [{"run": id_, **figures.run} for id_, figures in known.items()]
        connection.execute(update(runs).where(runs.c.id == bindparam("run")), rows)
    _replace(connection, tables.calls, {id_: f.calls for id_, f in known.items()})
    _replace(connection, tables.words, {id_: [{"text": f.words}] for id_, f in known.items()})
    connection.execute(update(runs).where(runs.c.id.in_(derived)).values(pending=Pending.FINDINGS))


def _write_findings(connection: Connection, derived: Mapping[str, set[str]]) -> None:
    rows = {id_: [{"rule_id": rule} for rule in rules] for id_, rules in derived.items()}
    _replace(connection, tables.findings, rows)
    connection.execute(update(runs).where(runs.c.id.in_(derived)).values(pending=Pending.NOTHING))


def _waiting(
    database: Database, due: Pending, limit: int | None, *only: ColumnElement[bool]
) -> Sequence[str]:
    waiting = select(runs.c.id).where(runs.c.pending == due, *only)
    with database.reading() as connection:
        return connection.scalars(waiting.order_by(runs.c.changed_at.desc()).limit(limit)).all()


def _catch_up(
    database: Database,
    ids: Sequence[str],
    due: Pending,
    derive: Callable[[Arrived], _Derived],
    write: Callable[[Connection, Mapping[str, _Derived]], None],
) -> None:
    for batch in in_batches(ids, 100):
        with database.reading() as connection:
            found = arrived(connection, batch)
        derived = {id_: derive(run) for id_, run in found.items()}
        still_due = select(runs.c.id, runs.c.revision, runs.c.pending).where(runs.c.id.in_(derived))
        with database.writing() as connection:
            rows = connection.execute(still_due.order_by(runs.c.id).with_for_update()).all()
            same = [r.id for r in rows if (r.revision, r.pending) == (found[r.id].revision, due)]
            write(connection, {id_: derived[id_] for id_ in same})
            _keep_translations(
                connection, [found[r.id] for r in rows if found[r.id].new_translation]
            )


def _keep_translations(connection: Connection, read: list[Arrived]) -> None:
    """They hold even if more has arrived since, unless a whole trace has replaced the spans."""
    for run in read:
        if connection.scalar(select(tables.spans.c.id).filter_by(trace_id=run.id).limit(1)):
            _replace(connection, tables.translations, {run.id: [{"body": run.new_translation}]})


def _figures(run: Arrived) -> Figures | None:
    """A run that cannot be read is listed as incomplete, and holds up no other."""
    if not run:
        return None
    try:
        return figures_of(run.trace(), run.time)
    except Exception as error:
        warn(why := why_of(error))
        return figures_of(AgentTrace(None, None, status="incomplete", error=why), run.time)


def _rule_ids(run: Arrived) -> set[str]:
    try:
        found, errors = apply_rules(ExecutionGraph(run.trace())) if run else ([], {})
    except Exception as error:
        warn(f"the run {run.id} cannot be analysed: {why_of(error)}")
        return set()
    for name, why in errors.items():
        warn(f"the rule {name} broke on the run {run.id}: {why}")
    return {finding.rule_id for finding in found}


def _replace(connection: Connection, table: Table, rows: Mapping[str, list[Row]]) -> None:
    connection.execute(delete(table).where(table.c.trace_id.in_(rows)))
    if new := [{"trace_id": id_, **row} for id_, own in rows.items() for row in own]:
        connection.execute(insert(table), new)


# FORMER MODULE backlog: The runs that have arrived, but whose figures or findings are still to be derived.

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
