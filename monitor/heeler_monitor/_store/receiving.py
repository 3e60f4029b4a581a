"""Keeping spans as they arrive. Only their bytes are written, so that the sender waits little."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from sqlalchemy import Connection, Executable, select, update

from heeler_monitor._store import bodies as chunks
from heeler_monitor._store.bodies import span_body, span_in
from heeler_monitor._store.changes import claim, mark_changed, open_new
from heeler_monitor._store.database import Database, in_batches, upsert_in
from heeler_monitor._store.figures import storable
from heeler_monitor._store.tables import runs, spans, traces
from heeler_otel.otlp import Exported, Lost, merge_copies

_Key = tuple[str, str]
_UNLIKE = "it came again with other content, from a sender without the token"


def receive(
    database: Database, entries: Iterable[Exported | Lost], *, add_only: bool = False
) -> set[str]:
    """Commit all the spans, or none. The run of a span that was lost gets the gap ``steps``.

    With ``add_only``, a span that has ended is not replaced, and a run that was stored whole is
    left alone. Return the ids of such runs.
    """
    by_trace: dict[str, dict[str, Exported]] = {}
    losses: list[Lost] = []
    for entry in entries:
        if isinstance(entry, Lost):
            losses.append(entry)
        else:
            own = by_trace.setdefault(entry.trace_id, {})
            twin = own.get(entry.span.id)
            own[entry.span.id] = entry if twin is None else merge_copies(twin, entry)
    lost = _reasons(losses, by_trace)
    pieces: defaultdict[str, dict[bytes, bytes]] = defaultdict(dict)
    rows = {
        (trace_id, id_): chunks.cut(span_body(entry), pieces[trace_id])
        for trace_id, own in by_trace.items()
        for id_, entry in own.items()
    }
    closed: set[str] = set()
    if not (rows or lost):
        return closed
    with database.writing() as connection:
        for ids in in_batches(sorted(by_trace.keys() | lost.keys())):
            new = open_new(connection, ids)
            if known := set(ids) - new:
                claim(connection, known)
            if known and add_only:
                whole = select(traces.c.trace_id).where(traces.c.trace_id.in_(known))
                closed.update(connection.scalars(whole))
                ids = [trace_id for trace_id in ids if trace_id not in closed]
            for trace_id in filter(pieces.get, ids):
                chunks.write_chunks(connection, trace_id, pieces[trace_id])
            keys = [(trace_id, id_) for trace_id in ids for id_ in by_trace.get(trace_id, ())]
            _write(connection, {key: rows[key] for key in keys if key[0] in new})
            later = {key: rows[key] for key in keys if key[0] in known}
            changed = _add(connection, later, add_only=add_only)
            changed |= {t for t in ids if t in lost and _note_loss(connection, t, lost[t])}
            if changed := changed - new:
                mark_changed(connection, changed)
    return closed


def _reasons(losses: list[Lost], beside: Iterable[str]) -> dict[str, str]:
    """Say why each run lacks a span. One that names no run may be of any that came with it."""
    reasons = {trace_id: loss.why for loss in losses for trace_id in loss.trace_ids}
    if stray := next((loss for loss in losses if not loss.trace_ids), None):
        return dict.fromkeys(beside, f"{stray.why}, and it came with this run's spans") | reasons
    return reasons


def _add(connection: Connection, bodies: dict[_Key, bytes], *, add_only: bool) -> set[str]:
    """Add spans to runs that may have some of them. Return the ids of the runs that changed."""
    if not bodies:
        return set()
    rows = [{"trace_id": t, "id": id_, "body": body} for (t, id_), body in bodies.items()]
    inserted = connection.execute(_insert_if_absent(connection.dialect.name), rows)
    added = {(row.trace_id, row.id) for row in inserted}
    again = {key: body for key, body in bodies.items() if key not in added}
    better, would_change = _fuller(connection, again, add_only=add_only)
    noted = {trace_id for trace_id in would_change if _note_loss(connection, trace_id, _UNLIKE)}
    return {trace_id for trace_id, _ in added} | _write(connection, better) | noted


def _fuller(
    connection: Connection, again: dict[_Key, bytes], *, add_only: bool
) -> tuple[dict[_Key, bytes], set[str]]:
    """Leave out the repeats. Of two copies that differ, keep what a file of both would give.

    Also return the runs in which ``add_only`` has kept an ended span as it was.
    """
    differing: dict[_Key, bytes] = {}
    for some in in_batches(again):
        which = spans.c.trace_id.in_({t for t, _ in some}), spans.c.id.in_({id_ for _, id_ in some})
        for trace_id, span_id, stored in connection.execute(select(spans).where(*which)):
            if again.get((trace_id, span_id), stored) != stored:
                differing[trace_id, span_id] = stored
    known = chunks.read_chunks(connection, list({t for t, _ in differing})) if differing else {}
    better, would_change = {}, set()
    for (trace_id, span_id), stored in differing.items():
        old, new = (
            span_in(chunks.whole(row, known.get(trace_id, {})), trace_id)
            for row in (stored, again[trace_id, span_id])
        )
        pieces: dict[bytes, bytes] = {}
        if (body := chunks.cut(span_body(merge_copies(old, new)), pieces)) == stored:
            continue
        if add_only and old.span.ended_at:
            would_change.add(trace_id)
        else:
            chunks.write_chunks(connection, trace_id, pieces)
            better[trace_id, span_id] = body
    return better, would_change


def _write(connection: Connection, bodies: dict[_Key, bytes]) -> set[str]:
    if bodies:
        rows = [{"trace_id": t, "id": id_, "body": body} for (t, id_), body in bodies.items()]
        connection.execute(_insert_or_replace(connection.dialect.name), rows)
    return {trace_id for trace_id, _ in bodies}


@cache
def _insert_if_absent(dialect: str) -> Executable:
    return (
        upsert_in(dialect, spans).on_conflict_do_nothing().returning(spans.c.trace_id, spans.c.id)
    )


@cache
def _insert_or_replace(dialect: str) -> Executable:
    insert = upsert_in(dialect, spans)
    newer = {"body": insert.excluded.body}
    return insert.on_conflict_do_update(index_elements=["trace_id", "id"], set_=newer)


def _note_loss(connection: Connection, trace_id: str, why: str) -> bool:
    first_loss = update(runs).where(runs.c.id == trace_id, runs.c.lost.is_(None))
    return connection.execute(first_loss.values(lost=storable(why))).rowcount > 0
