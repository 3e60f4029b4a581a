"""The converter for OpenTelemetry exports. A trace may be spread over files of several kinds."""

from collections.abc import Iterable, Iterator, Sequence

from heeler import HeelerError
from heeler.plugin import File, Record, Run, Sample, Source, parse_json
from heeler_otel import _joining
from heeler_otel._envelopes import finding, ids_and_times, otlp, protobuf
from heeler_otel._envelopes.entries import Entry, Exported, Logged, Lost

Part = list[Exported | Logged] | bytes
"""Entries of one trace, or the JSON of an OTLP request that holds only that trace."""


class OtelConverter:
    """OpenTelemetry spans in any envelope, and in any vocabulary that a dialect knows."""

    def detect(self, sample: Sample) -> float:
        return 1.0 if protobuf.is_protobuf(sample.head) else finding.confidence(sample.values)

    def split(self, source: Source) -> Iterator[tuple[str, Part]]:
        for file in source.files:
            with file.open() as stream:
                is_protobuf = protobuf.is_protobuf(stream.read(protobuf.HEAD_BYTES))
            yield from _split_protobuf(file) if is_protobuf else _split_records(file)

    def join(self, key: str, parts: list[Part]) -> Iterator[Run]:
        losses: list[Lost] = []
        if entries := list(_entries_in(key, parts, losses)):
            yield from _joining.join(key, entries)
        if losses:
            raise HeelerError(losses[0].why)

    def join_large(self, key: str, parts: Iterable[Part]) -> Iterator[Run]:
        losses: list[Lost] = []
        yield from _joining.join_long(key, lambda: _entries_in(key, parts, losses))
        if losses:
            raise HeelerError(losses[0].why)

    def spellings(self, key: str) -> list[str]:
        return ids_and_times.spellings(key)


def _entries_in(
    trace_id: str, parts: Iterable[Part], losses: list[Lost]
) -> Iterator[Exported | Logged]:
    """Yield what can be read of a trace's parts, and add the rest to ``losses``."""
    for part in parts:
        for entry in _read_request(trace_id, part) if isinstance(part, bytes) else part:
            if isinstance(entry, Lost):
                losses.append(entry)
            else:
                yield entry


def _read_request(trace_id: str, text: bytes) -> Sequence[Entry]:
    return otlp.read_text(text, trace_id) or list(otlp.read_request(parse_json(text.decode())))


def _split_protobuf(file: File) -> Iterator[tuple[str, Part]]:
    with file.open() as stream:
        for offset, entries in protobuf.read_file(stream):
            yield from _by_trace(Record(None, file, f"byte {offset}"), entries)


def _split_records(file: File) -> Iterator[tuple[str, Part]]:
    for record in file.records(otlp.Index):
        if isinstance(record.value, otlp.Request):
            try:
                requests = otlp.split_by_trace(record.value, record.text)
            except ValueError:  # a span has a bad trace id: the slow reader loses only that span
                record.value = parse_json(record.text.decode(errors="replace"))
            else:
                yield from requests
                continue
        for item in record.items():
            yield from _by_trace(item, finding.read(item.value))


def _by_trace(record: Record, entries: Iterable[Entry]) -> Iterator[tuple[str, Part]]:
    """Yield a record's entries for each trace, and report those that are lost."""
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


def _report(record: Record, losses: list[Lost], trace_ids: Iterable[str]) -> None:
    """Report a record's losses. A loss that names no trace may affect any of ``trace_ids``."""
    affected = {trace_id for loss in losses for trace_id in loss.trace_ids}
    if affected and not all(loss.trace_ids for loss in losses):
        affected.update(trace_ids)
    more = f" (and {len(losses) - 1} more)" if len(losses) > 1 else ""
    record.file.lose(record.place, losses[0].why + more, " ".join(affected))
