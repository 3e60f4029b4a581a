"""Storing OTLP spans as they arrive.

Only their bytes are written, so that the sender waits little. Dialects read them later, when the
run is fetched. A run's spans may come in any order and more than once. A repeat changes nothing,
and of two copies that differ, the store keeps what a file that held both would give.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, select, update

from heeler_monitor._store.bodies import (
    Chunks,
    decode_span,
    encode_span,
    read_chunks,
    span_json,
    write_chunks,
)
from heeler_monitor._store.changes import insert_new_runs, lock_runs, mark_changed
from heeler_monitor._store.database import Database, in_batches, upsert
from heeler_monitor._store.tables import runs, spans, storable, traces
from heeler_otel.otlp import Exported, Lost, merge_copies

_CHANGE_REFUSED = "it came again with other content, from a sender without the token"

_SpanRows = dict[tuple[str, str], bytes]
"""What the rows of some spans hold, by trace id and span id."""


@dataclass
class _IncomingRun:
    """What one request has for one run, encoded before the store is locked."""

    rows: _SpanRows = field(default_factory=dict)
    chunks: Chunks = field(default_factory=dict)
    lost: str | None = None
    """Why one of its spans could not be read."""


def receive(
    database: Database, entries: Iterable[Exported | Lost], *, add_only: bool = False
) -> set[str]:
    """Commit all the spans, or none. The run of a span that was lost gets the gap ``steps``.

    With ``add_only``, a span that has ended is not replaced, and a run that was stored whole is
    left alone. Return the ids of the runs that were left alone.
    """
    incoming = _by_run(entries)
    refused: set[str] = set()
    if incoming:
        with database.writing() as connection:
            for ids in in_batches(sorted(incoming)):
                batch = {id_: incoming[id_] for id_ in ids}
                refused |= _write_runs(connection, batch, add_only=add_only)
    return refused


def _by_run(entries: Iterable[Exported | Lost]) -> dict[str, _IncomingRun]:
    distinct: dict[tuple[str, str], Exported] = {}
    losses: list[Lost] = []
    for entry in entries:
        if isinstance(entry, Lost):
            losses.append(entry)
        else:
            key = (entry.trace_id, entry.span.id)
            distinct[key] = merge_copies(distinct[key], entry) if key in distinct else entry

    incoming: defaultdict[str, _IncomingRun] = defaultdict(_IncomingRun)
    for key, entry in distinct.items():
        run = incoming[entry.trace_id]
        run.rows[key] = encode_span(entry, run.chunks)

    # A lost span without a trace id could belong to any run in the same request.
    if unnamed := [loss for loss in losses if not loss.trace_ids]:
        for run in incoming.values():
            run.lost = f"{unnamed[0].why}, and it came with this run's spans"
    for loss in losses:
        for trace_id in loss.trace_ids:
            incoming[trace_id].lost = loss.why
    return incoming


def _write_runs(
    connection: Connection, batch: dict[str, _IncomingRun], *, add_only: bool
) -> set[str]:
    """Write what has come for some runs, and return the ids of those that were left alone."""
    new = insert_new_runs(connection, batch)
    known = batch.keys() - new
    refused: set[str] = set()
    if known:
        lock_runs(connection, known)
        if add_only:
            stored_whole = select(traces.c.trace_id).where(traces.c.trace_id.in_(known))
            refused.update(connection.scalars(stored_whole))

    of_new_runs: _SpanRows = {}
    of_known_runs: _SpanRows = {}
    changed: set[str] = set()
    for trace_id, run in batch.items():
        if trace_id in refused:
            continue
        write_chunks(connection, trace_id, run.chunks)
        if trace_id in new:
            of_new_runs |= run.rows
        else:
            of_known_runs |= run.rows
        if run.lost is not None and _note_loss(connection, trace_id, run.lost):
            changed.add(trace_id)

    _write_spans(connection, of_new_runs)
    changed |= _add_to_known_runs(connection, of_known_runs, add_only=add_only)
    if changed - new:
        mark_changed(connection, changed - new)
    return refused


def _add_to_known_runs(connection: Connection, rows: _SpanRows, *, add_only: bool) -> set[str]:
    """Add spans to runs that may have some of them. Return the ids of the runs that changed."""
    if not rows:
        return set()
    inserted = connection.execute(_insert_if_absent(connection.dialect.name), _parameters(rows))
    added = {(row.trace_id, row.id) for row in inserted}
    resent = {key: row for key, row in rows.items() if key not in added}
    changed = {trace_id for trace_id, _ in added}
    return changed | _merge_resent(connection, resent, add_only=add_only)


def _merge_resent(connection: Connection, resent: _SpanRows, *, add_only: bool) -> set[str]:
    """Merge spans that came again with their stored copies. Return the runs that changed."""
    differing = {
        key: stored
        for key, stored in _read_spans(connection, resent).items()
        if stored != resent[key]
    }
    if not differing:
        return set()
    stored_chunks = read_chunks(connection, {trace_id for trace_id, _ in differing})
    replacements: _SpanRows = {}
    changed = set()
    for key, stored in differing.items():
        trace_id, _ = key
        chunks: Chunks = stored_chunks.get(trace_id, {})
        old = decode_span(span_json(stored, chunks), trace_id)
        new = decode_span(span_json(resent[key], chunks), trace_id)
        new_chunks: Chunks = {}
        merged = encode_span(merge_copies(old, new), new_chunks)
        if merged == stored:
            continue
        if add_only and old.span.ended_at:
            if _note_loss(connection, trace_id, _CHANGE_REFUSED):
                changed.add(trace_id)
        else:
            write_chunks(connection, trace_id, new_chunks)
            replacements[key] = merged
            changed.add(trace_id)
    _write_spans(connection, replacements)
    return changed


def _read_spans(connection: Connection, keys: Collection[tuple[str, str]]) -> _SpanRows:
    found: _SpanRows = {}
    for batch in in_batches(keys):
        query = select(spans).where(
            spans.c.trace_id.in_({trace_id for trace_id, _ in batch}),
            spans.c.id.in_({span_id for _, span_id in batch}),
        )
        for trace_id, span_id, body in connection.execute(query):
            if (trace_id, span_id) in keys:
                found[trace_id, span_id] = body
    return found


def _write_spans(connection: Connection, rows: _SpanRows) -> None:
    if rows:
        connection.execute(_insert_or_replace(connection.dialect.name), _parameters(rows))


def _parameters(rows: _SpanRows) -> list[dict[str, Any]]:
    return [
        {"trace_id": trace_id, "id": span_id, "body": body}
        for (trace_id, span_id), body in rows.items()
    ]


def _note_loss(connection: Connection, trace_id: str, why: str) -> bool:
    """Keep the reason for a run's first lost span. Return whether this one was the first."""
    first_loss = update(runs).where(runs.c.id == trace_id, runs.c.lost.is_(None))
    return connection.execute(first_loss.values(lost=storable(why))).rowcount > 0


@cache
def _insert_if_absent(dialect: str) -> Executable:
    insert = upsert(dialect, spans).on_conflict_do_nothing()
    return insert.returning(spans.c.trace_id, spans.c.id)


@cache
def _insert_or_replace(dialect: str) -> Executable:
    insert = upsert(dialect, spans)
    newer = {"body": insert.excluded.body}
    return insert.on_conflict_do_update(index_elements=["trace_id", "id"], set_=newer)
