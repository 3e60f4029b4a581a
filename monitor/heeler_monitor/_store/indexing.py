"""Deriving runs' figures and findings from what has arrived for them.

The work is done outside any transaction, and its result is kept only if the run has not changed
meanwhile. So any number of processes may index, and none holds up a writer. The runs that changed
last come first. A run that cannot be read is listed as incomplete, and holds up no other.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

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
from heeler_monitor._store.errors import StoreError, reason_of
from heeler_monitor._store.fetching import RawRun, read_raw_runs
from heeler_monitor._store.figures import Figures, Row, figures_of
from heeler_monitor._store.tables import Pending, runs
from heeler_toolkit.internals import apply_rules, warn

_MOST_FOR_A_PAGE = 10
"""A page waits for no more runs than this. The server does the rest in the background."""


class Derived(NamedTuple):
    """What has been derived from one run. A part that is None is left as it is in the store."""

    figures: Figures | None = None
    rule_ids: set[str] | None = None

    @property
    def pending(self) -> Pending:
        return Pending.FINDINGS if self.rule_ids is None else Pending.NOTHING


class Backlog(NamedTuple):
    """How many runs lack their figures, and how many their findings. Findings come last."""

    figures: int
    findings: int


def index(database: Database, *, limit: int | None = None, with_findings: bool = False) -> int:
    """Bring figures up to date, and return how many runs were due.

    ``with_findings`` also analyses each run that is complete while its trace is at hand, which
    saves fetching and assembling it a second time.
    """
    ids = _due_ids(database, Pending.FIGURES, limit)
    _derive(database, ids, Pending.FIGURES, partial(_derive_figures, with_findings=with_findings))
    return len(ids)


def diagnose(database: Database, *only: ColumnElement[bool], limit: int | None = None) -> int:
    """Bring up to date the findings of runs that have their figures. Return how many were due."""
    ids = _due_ids(database, Pending.FINDINGS, limit, *only)
    _derive(database, ids, Pending.FINDINGS, _derive_findings)
    return len(ids)


def count_due(database: Database, at_least: Pending = Pending.FIGURES) -> int:
    with database.reading() as connection:
        return connection.scalar(select(func.count()).where(runs.c.pending >= at_least)) or 0


def catch_up(database: Database, *, findings: bool) -> Backlog:
    """Do what is due, if it is so little that a page can wait for it. Return what is left."""

    def count() -> Backlog:
        without_findings = count_due(database, Pending.FINDINGS) if findings else 0
        return Backlog(count_due(database), without_findings)

    before = count()
    if not any(0 < due <= _MOST_FOR_A_PAGE for due in before):
        return before
    with suppress(StoreError):  # a locked or full store can still be read
        index(database, limit=_MOST_FOR_A_PAGE)
        if 0 < before.findings <= _MOST_FOR_A_PAGE:
            diagnose(database, limit=_MOST_FOR_A_PAGE)
    return count()


def write_derived(connection: Connection, derived: Mapping[str, Derived]) -> None:
    """Replace the derived rows of some runs, whose rows in ``runs`` the caller has locked."""
    with_figures: list[Row] = []
    without_figures: list[Row] = []
    calls: dict[str, list[Row]] = {}
    words: dict[str, list[Row]] = {}
    findings: dict[str, list[Row]] = {}
    for id_, run in derived.items():
        row = {"run": id_, "pending": run.pending}
        if run.figures:
            with_figures.append(row | run.figures.run)
            calls[id_] = run.figures.calls
            words[id_] = [{"text": run.figures.words}]
        else:
            without_figures.append(row)
        if run.rule_ids is not None:
            findings[id_] = [{"rule_id": rule_id} for rule_id in run.rule_ids]

    for rows in (with_figures, without_figures):  # one statement takes rows of one shape
        if rows:
            connection.execute(update(runs).where(runs.c.id == bindparam("run")), rows)
    _replace_rows(connection, tables.calls, calls)
    _replace_rows(connection, tables.words, words)
    _replace_rows(connection, tables.findings, findings)


def _due_ids(
    database: Database, due: Pending, limit: int | None, *only: ColumnElement[bool]
) -> Sequence[str]:
    query = select(runs.c.id).where(runs.c.pending == due, *only)
    with database.reading() as connection:
        return connection.scalars(query.order_by(runs.c.changed_at.desc()).limit(limit)).all()


def _derive(
    database: Database, ids: Sequence[str], due: Pending, derive: Callable[[RawRun], Derived]
) -> None:
    for batch in in_batches(ids, 100):
        with database.reading() as connection:
            found = read_raw_runs(connection, batch)
        derived = {id_: derive(run) for id_, run in found.items()}

        states = select(runs.c.id, runs.c.revision, runs.c.pending).where(runs.c.id.in_(derived))
        with database.writing() as connection:
            locked = connection.execute(states.order_by(runs.c.id).with_for_update()).all()
            still_valid = {
                id_: derived[id_]
                for id_, revision, pending in locked
                if revision == found[id_].revision and pending == due
            }
            write_derived(connection, still_valid)
            _cache_translations(connection, [found[row.id] for row in locked])


def _derive_figures(run: RawRun, *, with_findings: bool) -> Derived:
    if run.is_empty:
        return Derived()
    try:
        trace = run.trace()
        figures = figures_of(trace, run.time)
    except Exception as error:
        why = reason_of(error)
        warn(why)
        return Derived(figures_of(AgentTrace(None, None, status="incomplete", error=why), run.time))
    if with_findings and figures.run["status"] != "incomplete":
        return Derived(figures, _rule_ids(run.id, lambda: trace))
    return Derived(figures)


def _derive_findings(run: RawRun) -> Derived:
    return Derived(rule_ids=set() if run.is_empty else _rule_ids(run.id, run.trace))


def _rule_ids(run_id: str, read_trace: Callable[[], AgentTrace]) -> set[str]:
    """Return the rules that find something in a run, and warn of whatever breaks on it."""
    try:
        findings, errors = apply_rules(ExecutionGraph(read_trace()))
    except Exception as error:
        warn(f"the run {run_id} cannot be analysed: {reason_of(error)}")
        return set()
    for name, why in errors.items():
        warn(f"the rule {name} broke on the run {run_id}: {why}")
    return {finding.rule_id for finding in findings}


def _cache_translations(connection: Connection, read: Iterable[RawRun]) -> None:
    """Store the new translations, except of runs whose spans a whole trace has since replaced."""
    for run in read:
        if not run.new_translation:
            continue
        if connection.scalar(select(tables.spans.c.id).filter_by(trace_id=run.id).limit(1)):
            rows = {run.id: [{"body": run.new_translation}]}
            _replace_rows(connection, tables.translations, rows)


def _replace_rows(connection: Connection, table: Table, by_run: Mapping[str, list[Row]]) -> None:
    if not by_run:
        return
    connection.execute(delete(table).where(table.c.trace_id.in_(by_run)))
    if new := [{"trace_id": id_, **row} for id_, rows in by_run.items() for row in rows]:
        connection.execute(insert(table), new)
