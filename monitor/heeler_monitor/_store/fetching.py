"""WRITE THIS DOCSTRING."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

import msgspec
from sqlalchemy import Connection, select

from heeler import AgentTrace
from heeler.plugin import Run
from heeler_monitor._store import bodies as chunks, tables
from heeler_monitor._store.bodies import StoredChunks, read_chunks, span_in, trace_in
from heeler_monitor._store.database import Database, in_batches
from heeler_monitor._store.errors import StoreError, why_of
from heeler_monitor._store.merging import ConflictError, merge
from heeler_otel.otlp import Exported, LongRun, Records, join, span_id_of
from heeler_toolkit.internals import (
    ProblemsError,
    abridge,
    assemble,
    dumps,
    entry_points,
    loads,
    restore,
)

# FORMER MODULE translations: Keeping a long run's spans as dialects have read them, so that each is read only once.
#
# The spans of a long run arrive over many batches, and together hold the square of its conversation.
# A translation is derived from their rows, and says which rows it has read, and with which dialects.
# So it is never wrong, but only behind, and a reader that has the same dialects goes on from it.

WORTH_KEEPING = 1 << 20
"""Fewer bytes than this are read again about as soon as a translation is written."""


class Translator:
    """Makes the run of some rows, given by their ids, and of a translation of earlier ones."""

    def __init__(
        self,
        trace_id: str,
        rows: Mapping[str, bytes],
        pieces: Mapping[bytes, bytes],
        translation: bytes | None,
    ) -> None:
        self._rows, self._pieces = rows, pieces
        self._run = LongRun(trace_id)
        self._digests: dict[str, str] = {}
        """Of each row that has been read, by its id."""
        self._rows_of: defaultdict[str, set[str]] = defaultdict(set)
        """Logfire sends a second record of a span, under another id, as the span opens."""
        self._bytes_read = 0
        if translation:
            self._take_up(translation)

    def translate(self) -> tuple[Run, bytes | None]:
        """Return the run, and a translation to keep if much had to be read for it."""
        digests = {id_: chunks.digest_of(row).hex() for id_, row in self._rows.items()}
        changed = [id_ for id_, digest in digests.items() if self._digests.get(id_) != digest]
        self._run.add(self._spans_of(changed), lambda: self._spans_of(self._rows))
        self._digests = digests
        translation = self._written() if self._bytes_read > WORTH_KEEPING else None
        (run,) = self._run.runs()
        return run, translation

    def _spans_of(self, row_ids: Iterable[str]) -> Iterator[Records]:
        for row_id in row_ids:
            records = self._read([row_id])
            siblings = self._rows_of[span_id_of(records[0])]
            siblings.add(row_id)
            yield records + self._read(siblings - {row_id})

    def _read(self, row_ids: Iterable[str]) -> Records:
        bodies = [chunks.whole(self._rows[id_], self._pieces) for id_ in row_ids]
        self._bytes_read += sum(map(len, bodies))
        return [span_in(body, self._run.trace_id) for body in bodies]

    def _written(self) -> bytes:
        entries = sorted(self._run.translated.values(), key=lambda e: str(e.span.started_at))
        spans, repeats = abridge([entry.span for entry in entries])
        fields = {
            "dialects": _installed_dialects(),
            "digests": self._digests,
            "rows_of": self._rows_of,
            "limit": self._run.limit,
            "longest": self._run.longest,
            "envelopes": [(entry.resource, entry.remote) for entry in entries],
            "spans": spans,
            "repeats": repeats,
        }
        return zlib.compress(dumps(fields), 1)

    def _take_up(self, translation: bytes) -> None:
        """One that is damaged, is by other dialects, or is of rows that are gone, is made again."""
        try:
            fields = loads(zlib.decompress(translation))
            known = {key: fields[key] for key in ("limit", "longest")}
            run = msgspec.convert({"trace_id": self._run.trace_id, **known}, LongRun)
            spans = restore(fields["spans"], fields["repeats"])
        except (zlib.error, ValueError, msgspec.ValidationError):
            return
        is_by_these = fields.get("dialects") == _installed_dialects()
        if is_by_these and fields["digests"].keys() <= self._rows.keys():
            for span, (resource, remote) in zip(spans, fields["envelopes"], strict=True):
                run.translated[span.id] = Exported(run.trace_id, span, resource, remote)
            self._run, self._digests = run, fields["digests"]
            self._rows_of.update((id_, set(rows)) for id_, rows in fields["rows_of"].items())


@cache
def _installed_dialects() -> dict[str, str | None]:
    """Return each dialect's version. An upgrade or a new plugin may find more in the same spans."""
    points = entry_points("dialects")
    return {name: point.dist.version if point.dist else None for name, point in points.items()}


# FORMER MODULE fetching: Making a run's trace of all that has arrived for it.


@dataclass
class Arrived:
    """A run's rows at one ``revision``. They are decoded outside any transaction."""

    id: str
    revision: int
    time: datetime
    lost: str | None
    whole: bytes | None
    translation: bytes | None
    spans: dict[str, bytes] = field(default_factory=dict)
    chunks: StoredChunks = field(default_factory=StoredChunks)
    new_translation: bytes | None = None
    """Reading the trace sets this, if the stored translation is far behind."""

    def __bool__(self) -> bool:
        return bool(self.whole or self.spans)

    def trace(self) -> AgentTrace:
        try:
            trace = self._trace()
        except Exception as error:
            raise StoreError(f"the stored run {self.id} cannot be read: {why_of(error)}") from error
        if self.lost:
            trace.gaps["steps"] = f"a span was refused: {self.lost}"
        return trace

    def _trace(self) -> AgentTrace:
        if self.whole and not self.spans:
            return trace_in(self.whole)
        if not self.chunks.compressed and sum(map(len, self.spans.values())) <= WORTH_KEEPING:
            (run,) = join(self.id, [span_in(body, self.id) for body in self.spans.values()])
        else:
            translator = Translator(self.id, self.spans, self.chunks, self.translation)
            run, self.new_translation = translator.translate()
        trace = assemble(run)
        try:
            return merge(trace_in(self.whole), trace) if self.whole else trace
        except ConflictError:
            trace.gaps["steps"] = "an imported trace has this id too, and its spans differ"
            return trace


def arrived(connection: Connection, ids: Sequence[str]) -> dict[str, Arrived]:
    runs, traces, spans, translations = (
        tables.runs,
        tables.traces,
        tables.spans,
        tables.translations,
    )
    own = runs.c.id, runs.c.revision, runs.c.time, runs.c.lost
    heads = select(*own, traces.c.body, translations.c.body).where(runs.c.id.in_(ids))
    rows = connection.execute(heads.select_from(runs.outerjoin(traces).outerjoin(translations)))
    found = {row.id: Arrived(*row) for row in rows}
    for row in connection.execute(select(spans).where(spans.c.trace_id.in_(list(found)))):
        found[row.trace_id].spans[row.id] = row.body
    for trace_id, chunks in read_chunks(connection, list(found)).items():
        found[trace_id].chunks = chunks
    return found


def traces_of(database: Database, ids: Sequence[str]) -> Iterator[AgentTrace]:
    """Yield those that are still there. A damaged one costs only itself, and raises at the end."""
    problems = []
    for batch in in_batches(ids, 50):
        with database.reading() as connection:
            found = arrived(connection, batch)
        for run in filter(None, map(found.get, batch)):
            try:
                yield run.trace()
            except StoreError as error:
                problems.append(str(error))
    if problems:
        raise ProblemsError(*problems)
