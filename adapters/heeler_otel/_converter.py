"""Every OpenTelemetry envelope, as one format: a trace is one trace, whichever files it is in."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from heeler import HeelerError
from heeler.plugin import File, Record, Run, Sample, Source, parse_json
from heeler_otel import _joining as joining, _joining as long_runs
from heeler_otel._envelopes import finding, ids, otlp, otlp_quick, protobuf as protobuf_files
from heeler_otel._envelopes.entries import Entry, Exported, Logged, Lost

Part = list[Exported | Logged] | bytes
"""Entries of one trace, or the JSON of an OTLP request that holds no other."""


class OtelConverter:
    """OpenTelemetry spans in any envelope, and in any vocabulary that a dialect knows."""

    def detect(self, sample: Sample) -> float:
        return 1.0 if protobuf_files.is_protobuf(sample.head) else finding.confidence(sample.values)

    def split(self, source: Source) -> Iterator[tuple[str, Part]]:
        for file in source.files:
            with file.open() as stream:
                binary = protobuf_files.is_protobuf(stream.read(protobuf_files.HEAD_BYTES))
            yield from _split_protobuf(file) if binary else _split_records(file)

    def join(self, key: str, parts: list[Part]) -> Iterator[Run]:
        entries = [entry for part in parts for entry in _entries(key, part)]
        if whole := [entry for entry in entries if not isinstance(entry, Lost)]:
            yield from joining.join(key, whole)
        if len(whole) < len(entries):
            raise HeelerError(next(entry.why for entry in entries if isinstance(entry, Lost)))

    def join_large(self, key: str, parts: Iterable[Part]) -> Iterator[Run]:
        losses: list[Lost] = []

        def read() -> Iterator[Exported | Logged]:
            for entry in (entry for part in parts for entry in _entries(key, part)):
                if isinstance(entry, Lost):
                    losses.append(entry)
                else:
                    yield entry

        yield from long_runs.join_long(key, read)
        if losses:
            raise HeelerError(losses[0].why)

    def spellings(self, key: str) -> list[str]:
        return ids.spellings(key)


def _entries(trace_id: str, part: Part) -> Sequence[Entry]:
    if not isinstance(part, bytes):
        return part
    if (usual := otlp_quick.read(part, trace_id)) is not None:
        return usual
    return list(otlp.read_request(parse_json(part.decode())))


def _split_protobuf(file: File) -> Iterator[tuple[str, Part]]:
    with file.open() as stream:
        for offset, entries in protobuf_files.read_file(stream):
            yield from _by_trace(Record(None, file, f"byte {offset}"), entries)


def _split_records(file: File) -> Iterator[tuple[str, Part]]:
    for record in file.records(otlp_quick.INDEX):
        if isinstance(record.value, otlp_quick.Request):
            with suppress(ValueError):
                yield from otlp_quick.split(record.value, record.text)
                continue
            record.value = parse_json(record.text.decode(errors="replace"))
        for item in record.items():
            yield from _by_trace(item, finding.read(item.value))


def _by_trace(record: Record, entries: Iterable[Entry]) -> Iterator[tuple[str, Part]]:
    parts: dict[str, list[Exported | Logged]] = {}
    losses: list[Lost] = []
    with record.guard():
        try:
            for entry in entries:
                if isinstance(entry, Lost):
                    losses.append(entry)
                else:
                    parts.setdefault(entry.trace_id, []).append(entry)
        except ValueError as error:
            raise HeelerError(str(error)) from None
    if losses:
        _report(record, losses, parts)
    yield from parts.items()


def _report(record: Record, losses: list[Lost], beside: Iterable[str]) -> None:
    """A loss that names no trace may be of any, at least of those ``beside`` it in the record."""
    affected = {trace_id for loss in losses for trace_id in loss.trace_ids}
    if affected and not all(loss.trace_ids for loss in losses):
        affected.update(beside)
    more = f" (and {len(losses) - 1} more)" if len(losses) > 1 else ""
    record.file.lose(record.place, losses[0].why + more, " ".join(affected))
