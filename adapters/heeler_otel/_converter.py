"""Every OpenTelemetry envelope, as one format: a trace is one trace, whichever files it is in."""

from collections.abc import Iterable, Iterator
from itertools import chain

from heeler import HeelerError
from heeler.plugin import File, Record, Run, Sample, Source
from heeler_otel._envelopes import joining, otlp, protobuf_files
from heeler_otel._envelopes.entries import Entry, Exported, Logged, Lost

Part = list[Exported | Logged]


class OtelConverter:
    """OpenTelemetry spans in any envelope, and in any vocabulary that a dialect knows."""

    def detect(self, sample: Sample) -> float:
        if protobuf_files.is_protobuf(sample.head):
            return 1.0
        return float(any(isinstance(v, dict) and otlp.is_request(v) for v in sample.values))

    def split(self, source: Source) -> Iterator[tuple[str, Part]]:
        for file in source.files:
            with file.open() as stream:
                binary = protobuf_files.is_protobuf(stream.read(protobuf_files.HEAD_BYTES))
            yield from _split_protobuf(file) if binary else _split_records(file)

    def join(self, key: str, parts: list[Part]) -> Iterator[Run]:
        yield joining.join(key, chain.from_iterable(parts))


def _split_protobuf(file: File) -> Iterator[tuple[str, Part]]:
    with file.open() as stream:
        for offset, entries in protobuf_files.read_file(stream):
            yield from _by_trace(Record(None, file, f"byte {offset}"), entries)


def _split_records(file: File) -> Iterator[tuple[str, Part]]:
    for record in file.records():
        for item in record.items():
            yield from _by_trace(item, _read(item))


def _read(item: Record) -> Iterator[Entry]:
    if item.value != {} and not (isinstance(item.value, dict) and otlp.is_request(item.value)):
        raise HeelerError("not an OTLP export: it has no resourceSpans")
    yield from otlp.read_request(item.value)


def _by_trace(record: Record, entries: Iterable[Entry]) -> Iterator[tuple[str, Part]]:
    parts: dict[str, Part] = {}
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
    for loss in losses:
        record.file.lose(record.place, loss.why, " ".join(loss.trace_ids or parts))
    yield from parts.items()
