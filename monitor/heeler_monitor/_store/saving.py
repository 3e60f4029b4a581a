"""Keeping whole traces, from a capture or a file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256

from msgspec.structs import replace as copy_with
from sqlalchemy import Connection, delete, insert, select, update

from heeler import AgentTrace, HeelerError
from heeler._schema.stored import to_line
from heeler_monitor._store import tables
from heeler_monitor._store.bodies import trace_body, trace_in
from heeler_monitor._store.changes import claim, mark_changed
from heeler_monitor._store.database import Database, in_batches
from heeler_monitor._store.fetching import Arrived, arrived
from heeler_monitor._store.figures import figures_of, storable
from heeler_monitor._store.indexing import write_figures
from heeler_monitor._store.merging import merge
from heeler_monitor._store.tables import runs

_LONGEST_ID = 500


@dataclass
class Saved:
    """How many runs were new, how many gained spans or were replaced, and why any were refused."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    ids: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def save(database: Database, traces: Iterable[AgentTrace], *, replace: bool = False) -> Saved:
    saved = Saved()
    for batch in in_batches(traces, 100):
        encoded = [found for trace in batch if (found := _encoded(trace, saved))]
        # A run may come twice, and its second sighting must meet the first.
        while encoded:
            first: dict[str, tuple[AgentTrace, bytes]] = {}
            for trace, body in encoded:
                first.setdefault(trace.id or "", (trace, body))
            encoded = [pair for pair in encoded if first[pair[0].id or ""][1] is not pair[1]]
            with database.writing() as connection:
                _save_distinct(connection, first, saved, replace=replace)
    return saved


def _encoded(trace: AgentTrace, saved: Saved) -> tuple[AgentTrace, bytes] | None:
    if not isinstance(trace, AgentTrace):
        raise HeelerError(f"a store keeps AgentTraces, not {type(trace).__name__}")
    if not trace.id:
        trace = copy_with(trace, id=sha256(to_line(trace)).hexdigest()[:32])
    elif trace.id != (usable := storable(str(trace.id), _LONGEST_ID)):
        saved.refused.append(f"the id {usable[:60]!r} is too long, or is not plain text")
        return None
    return trace, trace_body(trace)


def _save_distinct(
    connection: Connection,
    batch: dict[str, tuple[AgentTrace, bytes]],
    saved: Saved,
    *,
    replace: bool,
) -> None:
    known = claim(connection, batch)
    before = arrived(connection, list(known)) if known else {}
    changed = {}
    for id_, (trace, body) in batch.items():
        if not (run := before.get(id_)):
            saved.added += 1
            saved.ids.append(id_)
            changed[id_] = trace, body
            continue
        try:
            merged = _update(run, body, replace=replace)
        except HeelerError as error:
            saved.refused.append(str(error))
            continue
        saved.ids.append(id_)
        saved.unchanged += merged is None
        if merged:
            saved.updated += 1
            changed[id_] = merged, trace_body(merged)
    if changed:
        _write(connection, changed, known & changed.keys())


def _update(run: Arrived, body: bytes, *, replace: bool) -> AgentTrace | None:
    """Return what the run is to become, if that is not what it is."""
    if body == run.whole and not run.spans:
        return None
    new = trace_in(body)  # as it will read back, so that equal runs compare equal
    if replace:
        return new
    merged = merge(old := run.trace(), new)
    return None if merged == old else merged


def _write(
    connection: Connection, changed: dict[str, tuple[AgentTrace, bytes]], superseded: set[str]
) -> None:
    if superseded:  # the new trace holds whatever is to be kept of these
        for table in (tables.traces, tables.spans):
            connection.execute(delete(table).where(table.c.trace_id.in_(superseded)))
        connection.execute(update(runs).where(runs.c.id.in_(superseded)).values(lost=None))
    rows = [{"trace_id": id_, "body": body} for id_, (_, body) in changed.items()]
    connection.execute(insert(tables.traces), rows)
    mark_changed(connection, changed)
    times = connection.execute(select(runs.c.id, runs.c.time).where(runs.c.id.in_(changed)))
    write_figures(connection, {id_: figures_of(changed[id_][0], time) for id_, time in times})
