"""Keeping a long run's spans as dialects have read them, so that each is read only once.

The spans of a long run arrive over many batches, and together hold the square of its conversation.
A translation is derived from their rows, and says which rows it has read, and with which dialects.
So it is never wrong, but only behind, and a reader that has the same dialects goes on from it.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

import msgspec

from heeler.plugin import Run
from heeler_monitor._store import chunks
from heeler_monitor._store.bodies import span_in
from heeler_otel.otlp import Exported, LongRun, Records, span_id_of
from heeler_toolkit.internals import abridge, dumps, entry_points, loads, restore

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
