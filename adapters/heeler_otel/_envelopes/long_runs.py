"""Joining a run whose untranslated spans are too large to hold at once.

Every model call's span has the whole conversation so far, so an export grows with the square of
its run. Here each span is translated as soon as all its records are at hand, and then shares its
messages with the others. The result is the run that ``join`` would give.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct, field

from heeler.plugin import MessagePool, Run
from heeler_otel._cuts import Longest, limit_shown_by, longest_in
from heeler_otel._envelopes.entries import Exported, Logged
from heeler_otel._envelopes.joining import Wrappers, runs_of, translate_entry, whole_spans
from heeler_otel._envelopes.logfire import unpend

Records = list[Exported | Logged]
"""All that was exported of one span: its copies, and its events."""


class LongRun(Struct):
    """The spans of one trace that have been translated so far. It can be stored, and taken up."""

    trace_id: str
    translated: dict[str, Exported] = field(default_factory=dict)
    longest: dict[str, Longest] = field(default_factory=dict)
    limit: int | None = None
    """The length to which values were taken to be cut, when the spans were translated."""
    wrappers: Wrappers = field(default_factory=dict)

    def add(self, new: Iterable[Records], everything: Callable[[], Iterable[Records]]) -> None:
        """Translate spans that are new or have changed. If they show another limit, redo all."""
        self._translate(new)
        if (limit := limit_shown_by(self.longest.values())) != self.limit:
            self.limit = limit
            self._translate(everything())

    def runs(self) -> Iterator[Run]:
        """Yield the run. It takes over the spans, so nothing can be added after this."""
        return runs_of(self.trace_id, self.translated, self.wrappers)

    def _translate(self, spans: Iterable[Records]) -> None:
        pool = MessagePool()
        for records in spans:
            for span_id, entry in whole_spans(self.trace_id, records, self.wrappers).items():
                self.longest[span_id] = longest_in([entry.span])
                translate_entry(entry, self.limit)
                pool.share_in(entry.span)
                self.translated[span_id] = entry


def join_long(trace_id: str, read: Callable[[], Iterable[Exported | Logged]]) -> Iterator[Run]:
    """Yield the run of the entries that ``read`` gives, anew each time that it is called."""
    counts = Counter(map(span_id_of, read()))

    def by_span() -> Iterator[Records]:
        waiting: dict[str, Records] = {}
        for entry in read():
            records = waiting.setdefault(span_id := span_id_of(entry), [])
            records.append(entry)
            if len(records) == counts[span_id]:
                yield waiting.pop(span_id)

    if counts:
        run = LongRun(trace_id)
        run.add(by_span(), by_span)
        yield from run.runs()


def span_id_of(entry: Exported | Logged) -> str:
    """Return the id of the span that an entry is a record of."""
    if isinstance(entry, Logged):
        return entry.span_id
    unpend(entry.span)
    return entry.span.id
