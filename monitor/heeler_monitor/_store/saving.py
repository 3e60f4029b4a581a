"""Storing whole traces, from a capture or a file.

A trace whose id is already stored is merged with that run, since an export may hold only some of a
run's spans. A trace that cannot be stored is refused alone, and the others are kept. The traces are
at hand here, so their figures are written with them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from msgspec.structs import replace as copy_with
from sqlalchemy import Connection, delete, insert, select, update

from heeler import AgentTrace, HeelerError
from heeler_monitor._store import tables
from heeler_monitor._store.bodies import decode_trace, encode_trace
from heeler_monitor._store.changes import lock_runs, mark_changed
from heeler_monitor._store.database import Database, in_batches
from heeler_monitor._store.errors import reason_of
from heeler_monitor._store.fetching import RawRun, read_raw_runs
from heeler_monitor._store.figures import figures_of
from heeler_monitor._store.indexing import Derived, write_derived
from heeler_monitor._store.merging import merge
from heeler_monitor._store.tables import runs, storable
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


class _Encoded(NamedTuple):
    """A row's body, and the trace as it will read back, so that equal runs compare equal."""

    trace: AgentTrace
    body: bytes


def save(
    database: Database,
    traces: Iterable[AgentTrace],
    *,
    replace: bool = False,
    add_only: bool = False,
) -> Saved:
    """Store traces. With ``replace``, each takes the place of a stored run that has its id.

    With ``add_only``, a stored run is never changed, nor compared span by span with the new trace.
    The result of such a comparison would let a sender guess what the stored run holds.
    """
    saved = Saved()
    for batch in in_batches(traces, 100):
        for distinct in _encode_in_rounds(batch, saved):
            with database.writing() as connection:
                _save_distinct(connection, distinct, saved, replace=replace, add_only=add_only)
    return saved


def _encode_in_rounds(traces: list[AgentTrace], saved: Saved) -> Iterable[dict[str, _Encoded]]:
    """Group traces so that no round has an id twice. A second copy then finds the first stored."""
    rounds: defaultdict[int, dict[str, _Encoded]] = defaultdict(dict)
    copies: Counter[str] = Counter()
    for trace in traces:
        if not isinstance(trace, AgentTrace):
            raise HeelerError(f"a store keeps AgentTraces, not {type(trace).__name__}")
        try:
            encoded = _encode(trace)
        except HeelerError as error:
            saved.refused.append(str(error))
            continue
        id_ = encoded.trace.id or ""
        copies[id_] += 1
        rounds[copies[id_]][id_] = encoded
    return rounds.values()


def _encode(trace: AgentTrace) -> _Encoded:
    """Encode a trace, and raise if it would not read back. Its hash stands in for a missing id."""
    id_ = str(trace.id or "")
    usable = storable(id_, _LONGEST_ID)
    if id_ != usable or len(id_.encode()) > _LONGEST_ID:
        raise HeelerError(f"the id {usable[:60]!r} is too long, or is not plain text")
    try:
        body = encode_trace(copy_with(trace, id=id_ or sha256(to_line(trace)).hexdigest()[:32]))
        return _Encoded(decode_trace(body), body)
    except Exception as error:
        raise HeelerError(f"the run {id_!r} cannot be stored: {reason_of(error)}") from None


def _save_distinct(
    connection: Connection,
    batch: dict[str, _Encoded],
    saved: Saved,
    *,
    replace: bool,
    add_only: bool,
) -> None:
    known = lock_runs(connection, batch)
    stored = read_raw_runs(connection, known) if known else {}
    changed = {}
    for id_, given in batch.items():
        if id_ not in stored or stored[id_].is_empty:
            saved.added += 1
            changed[id_] = given
        else:
            try:
                updated = _updated(stored[id_], given, replace=replace, add_only=add_only)
            except HeelerError as error:
                saved.refused.append(str(error))
                continue
            if updated:
                saved.updated += 1
                changed[id_] = updated
            else:
                saved.unchanged += 1
        saved.ids.append(id_)
    if superseded := known & changed.keys():
        _clear(connection, superseded)
    if changed:
        _write(connection, changed)


def _updated(run: RawRun, given: _Encoded, *, replace: bool, add_only: bool) -> _Encoded | None:
    """Return what a stored run is to become, or None if it stays as it is."""
    if given.body == run.whole and not (run.spans or run.lost):
        return None
    if add_only:
        raise HeelerError(f"the id {run.id!r} is taken; to change that run, send the token")
    if replace:
        return given
    old = run.trace()
    merged = merge(old, given.trace)
    return None if merged == old else _Encoded(merged, encode_trace(merged))


def _clear(connection: Connection, ids: set[str]) -> None:
    """Delete what had arrived for some runs. Their new traces hold whatever is to be kept of it."""
    for table in (tables.traces, tables.spans, tables.chunks, tables.translations):
        connection.execute(delete(table).where(table.c.trace_id.in_(ids)))
    connection.execute(update(runs).where(runs.c.id.in_(ids)).values(lost=None))


def _write(connection: Connection, changed: dict[str, _Encoded]) -> None:
    rows = [{"trace_id": id_, "body": encoded.body} for id_, encoded in changed.items()]
    connection.execute(insert(tables.traces), rows)
    mark_changed(connection, changed)
    times = connection.execute(select(runs.c.id, runs.c.time).where(runs.c.id.in_(changed)))
    derived = {id_: Derived(figures_of(changed[id_].trace, time)) for id_, time in times}
    write_derived(connection, derived)
