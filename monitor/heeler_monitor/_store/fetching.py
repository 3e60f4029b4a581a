"""Making a run's trace from all that has arrived for it.

The rows are read in a short transaction, and decoded after it. Received spans are translated by
the dialects and assembled each time, so a run always reads as a file of its spans would.

That is too slow for a long run, whose spans each repeat the conversation so far. Its translated
spans are cached in the table ``translations``, with a note of which rows were read, and with which
dialects. The cache may be behind, but it is never wrong: a reader that has the same dialects
translates only the rows that are new or have changed.
"""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

import msgspec
from sqlalchemy import Connection, select

from heeler import AgentTrace
from heeler.plugin import Run
from heeler_monitor._store.bodies import (
    StoredChunks,
    decode_span,
    decode_trace,
    digest_of,
    read_chunks,
    span_json,
)
from heeler_monitor._store.database import Database, in_batches
from heeler_monitor._store.errors import StoreError, reason_of
from heeler_monitor._store.merging import ConflictError, merge
from heeler_monitor._store.tables import runs, spans, traces, translations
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

_BYTES_WORTH_CACHING = 1 << 20
"""Translating fewer bytes of spans again is about as quick as caching them."""


@dataclass
class RawRun:
    """A run's rows at one ``revision``, not yet decoded."""

    id: str
    revision: int
    time: datetime
    lost: str | None
    """Why one of its spans was refused."""
    whole: bytes | None
    """The trace that was saved or imported with this id."""
    translation: bytes | None
    spans: dict[str, bytes] = field(default_factory=dict)
    chunks: StoredChunks = field(default_factory=StoredChunks)
    new_translation: bytes | None = None
    """Reading the trace sets this, if the stored translation is far behind."""

    @property
    def is_empty(self) -> bool:
        """Whether it has no content, as happens when every span that came for it was refused."""
        return not (self.whole or self.spans)

    def trace(self) -> AgentTrace:
        try:
            trace = self._decode()
        except Exception as error:
            why = reason_of(error)
            raise StoreError(f"the stored run {self.id} cannot be read: {why}") from error
        if self.lost:
            trace.gaps["steps"] = f"a span was refused: {self.lost}"
        return trace

    def _decode(self) -> AgentTrace:
        if self.whole and not self.spans:
            return decode_trace(self.whole)
        received = assemble(self._translate())
        if not self.whole:
            return received
        try:
            return merge(decode_trace(self.whole), received)
        except ConflictError:
            received.gaps["steps"] = "an imported trace has this id too, and its spans differ"
            return received

    def _translate(self) -> Run:
        if self.chunks.compressed or sum(map(len, self.spans.values())) > _BYTES_WORTH_CACHING:
            run, self.new_translation = _LongRunTranslator(self).translate()
        else:
            (run,) = join(self.id, [decode_span(row, self.id) for row in self.spans.values()])
        return run


def read_raw_runs(connection: Connection, ids: Collection[str]) -> dict[str, RawRun]:
    """Return the rows of those runs that are in the store."""
    run = runs.c
    query = (
        select(run.id, run.revision, run.time, run.lost, traces.c.body, translations.c.body)
        .select_from(runs.outerjoin(traces).outerjoin(translations))
        .where(run.id.in_(ids))
    )
    found = {row.id: RawRun(*row) for row in connection.execute(query)}
    their_spans = select(spans).where(spans.c.trace_id.in_(list(found)))
    for trace_id, span_id, body in connection.execute(their_spans).all():
        found[trace_id].spans[span_id] = body
    for trace_id, chunks in read_chunks(connection, list(found)).items():
        found[trace_id].chunks = chunks
    return found


def each_raw_run(database: Database, ids: Sequence[str]) -> Iterator[RawRun]:
    """Yield those runs that are still stored and not empty, in the order of ``ids``."""
    for batch in in_batches(ids, 50):
        with database.reading() as connection:
            found = read_raw_runs(connection, batch)
        for id_ in batch:
            if id_ in found and not found[id_].is_empty:
                yield found[id_]


def traces_of(database: Database, ids: Sequence[str]) -> Iterator[AgentTrace]:
    """Yield the traces that are still stored. Damaged ones are skipped, and raise at the end."""
    problems = []
    for run in each_raw_run(database, ids):
        try:
            yield run.trace()
        except StoreError as error:
            problems.append(str(error))
    if problems:
        raise ProblemsError(*problems)


class _LongRunTranslator:
    """Translates the rows of a long run, going on from its cached translation if that is usable."""

    def __init__(self, raw: RawRun) -> None:
        self._raw = raw
        self._run = LongRun(raw.id)
        self._digests: dict[str, str] = {}
        """The digest of each row that has been translated, by the row's id."""
        self._rows_of: defaultdict[str, set[str]] = defaultdict(set)
        """The ids of each span's rows. Logfire sends an extra record when a span opens."""
        self._bytes_read = 0
        if raw.translation:
            self._load_translation(raw.translation)

    def translate(self) -> tuple[Run, bytes | None]:
        """Return the run, and a new translation to cache if much had to be read for it."""
        rows = self._raw.spans
        digests = {id_: digest_of(row).hex() for id_, row in rows.items()}
        changed = [id_ for id_, digest in digests.items() if self._digests.get(id_) != digest]
        self._run.add(self._records_by_span(changed), lambda: self._records_by_span(rows))
        self._digests = digests
        translation = None
        if self._bytes_read > _BYTES_WORTH_CACHING:
            translation = self._dump_translation()
        (run,) = self._run.runs()
        return run, translation

    def _records_by_span(self, row_ids: Iterable[str]) -> Iterator[Records]:
        """For each row, yield its record together with the other known records of its span."""
        for row_id in row_ids:
            records = self._decode_rows([row_id])
            rows_of_span = self._rows_of[span_id_of(records[0])]
            rows_of_span.add(row_id)
            yield records + self._decode_rows(rows_of_span - {row_id})

    def _decode_rows(self, row_ids: Iterable[str]) -> Records:
        texts = [span_json(self._raw.spans[id_], self._raw.chunks) for id_ in row_ids]
        self._bytes_read += sum(map(len, texts))
        return [decode_span(text, self._raw.id) for text in texts]

    def _dump_translation(self) -> bytes:
        entries = sorted(self._run.translated.values(), key=lambda e: str(e.span.started_at))
        abridged, repeats = abridge([entry.span for entry in entries])
        fields = {
            "dialects": _installed_dialects(),
            "digests": self._digests,
            "rows_of": self._rows_of,
            "limit": self._run.limit,
            "longest": self._run.longest,
            "envelopes": [(entry.resource, entry.remote) for entry in entries],
            "spans": abridged,
            "repeats": repeats,
        }
        return zlib.compress(dumps(fields), 1)

    def _load_translation(self, translation: bytes) -> None:
        """Load the cache, unless it is damaged, made by other dialects, or of deleted rows."""
        try:
            fields = loads(zlib.decompress(translation))
            known = {key: fields[key] for key in ("limit", "longest")}
            run = msgspec.convert({"trace_id": self._raw.id, **known}, LongRun)
            translated = restore(fields["spans"], fields["repeats"])
        except (zlib.error, ValueError, msgspec.ValidationError):
            return
        if fields.get("dialects") != _installed_dialects():
            return
        if not fields["digests"].keys() <= self._raw.spans.keys():
            return
        for span, (resource, remote) in zip(translated, fields["envelopes"], strict=True):
            run.translated[span.id] = Exported(run.trace_id, span, resource, remote)
        self._run = run
        self._digests = fields["digests"]
        self._rows_of.update((id_, set(rows)) for id_, rows in fields["rows_of"].items())


@cache
def _installed_dialects() -> dict[str, str | None]:
    """Return each dialect's version. An upgrade or a new plugin may find more in the same spans."""
    points = entry_points("dialects")
    return {name: point.dist.version if point.dist else None for name, point in points.items()}
