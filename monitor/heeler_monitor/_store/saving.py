"""Keeping whole traces, from a capture or a file."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from msgspec.structs import replace as copy_with
from sqlalchemy import Connection, delete, insert, select, update

from heeler import AgentTrace, HeelerError
from heeler_monitor._store import tables
from heeler_monitor._store.bodies import trace_body, trace_in
from heeler_monitor._store.changes import claim, mark_changed
from heeler_monitor._store.database import Database, in_batches
from heeler_monitor._store.errors import why_of
from heeler_monitor._store.fetching import Arrived, arrived
from heeler_monitor._store.figures import figures_of, storable
from heeler_monitor._store.indexing import write_figures
from heeler_monitor._store.merging import merge
from heeler_monitor._store.tables import runs
from heeler_toolkit.internals import to_line

_LONGEST_ID = 500  # in bytes, as PostgreSQL's indexes count


@dataclass
class Saved:
    """How many runs were new, how many gained spans or were replaced, and why any were refused."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    ids: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


class _Given(NamedTuple):
    """A trace as it will read back, so that equal runs compare equal."""

    trace: AgentTrace
    body: bytes


def save(
    database: Database,
    traces: Iterable[AgentTrace],
    *,
    replace: bool = False,
    add_only: bool = False,
) -> Saved:
    """With ``add_only``, a stored run is neither changed nor compared in parts with a new one."""
    saved = Saved()
    for batch in in_batches(traces, 100):
        # A run may come twice, and its second sighting must meet the first.
        rounds: defaultdict[int, dict[str, _Given]] = defaultdict(dict)
        sightings: Counter[str] = Counter()
        for given in filter(None, (_checked(trace, saved) for trace in batch)):
            sightings[id_ := given.trace.id or ""] += 1
            rounds[sightings[id_]][id_] = given
        for distinct in rounds.values():
            with database.writing() as connection:
                _save_distinct(connection, distinct, saved, replace=replace, add_only=add_only)
    return saved


def _checked(trace: AgentTrace, saved: Saved) -> _Given | None:
    """Nothing is stored that could not be read again."""
    if not isinstance(trace, AgentTrace):
        raise HeelerError(f"a store keeps AgentTraces, not {type(trace).__name__}")
    id_ = str(trace.id or "")
    if id_ != (usable := storable(id_, _LONGEST_ID)) or len(id_.encode()) > _LONGEST_ID:
        saved.refused.append(f"the id {usable[:60]!r} is too long, or is not plain text")
        return None
    try:
        body = trace_body(copy_with(trace, id=id_ or sha256(to_line(trace)).hexdigest()[:32]))
        return _Given(trace_in(body), body)
    except Exception as error:
        saved.refused.append(f"the run {id_!r} cannot be stored: {why_of(error)}")
        return None


def _save_distinct(
    connection: Connection, batch: dict[str, _Given], saved: Saved, *, replace: bool, add_only: bool
) -> None:
    known = claim(connection, batch)
    before = arrived(connection, list(known)) if known else {}
    changed = {}
    for id_, given in batch.items():
        if not (run := before.get(id_)):
            saved.added += 1
            saved.ids.append(id_)
            changed[id_] = given
            continue
        try:
            merged = _update(run, given, replace=replace, add_only=add_only)
        except HeelerError as error:
            saved.refused.append(str(error))
            continue
        saved.ids.append(id_)
        saved.unchanged += merged is None
        if merged:
            saved.updated += 1
            changed[id_] = merged
    if changed:
        _write(connection, changed, known & changed.keys())


def _update(run: Arrived, given: _Given, *, replace: bool, add_only: bool) -> _Given | None:
    """Return what the run is to become, if that is not what it is."""
    if given.body == run.whole and not (run.spans or run.lost):
        return None
    if add_only:
        raise HeelerError(f"the id {run.id!r} is taken; to change that run, send the token")
    if replace:
        return given
    merged = merge(old := run.trace(), given.trace)
    return None if merged == old else _Given(merged, trace_body(merged))


def _write(connection: Connection, changed: dict[str, _Given], superseded: set[str]) -> None:
    if superseded:  # the new trace holds whatever is to be kept of these
        for table in (tables.traces, tables.spans, tables.chunks, tables.translations):
            connection.execute(delete(table).where(table.c.trace_id.in_(superseded)))
        connection.execute(update(runs).where(runs.c.id.in_(superseded)).values(lost=None))
    rows = [{"trace_id": id_, "body": body} for id_, (_, body) in changed.items()]
    connection.execute(insert(tables.traces), rows)
    mark_changed(connection, changed)
    times = connection.execute(select(runs.c.id, runs.c.time).where(runs.c.id.in_(changed)))
    write_figures(connection, {id_: figures_of(changed[id_].trace, time) for id_, time in times})
