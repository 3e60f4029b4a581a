"""Making a run's trace of all that has arrived for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Connection, select

from heeler import AgentTrace
from heeler_monitor._store import tables
from heeler_monitor._store.bodies import span_in, trace_in
from heeler_monitor._store.chunks import StoredChunks, read_chunks
from heeler_monitor._store.database import Database, in_batches
from heeler_monitor._store.errors import StoreError, why_of
from heeler_monitor._store.merging import ConflictError, merge
from heeler_monitor._store.translations import WORTH_KEEPING, Translator
from heeler_otel.otlp import join
from heeler_toolkit.internals import ProblemsError, assemble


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
