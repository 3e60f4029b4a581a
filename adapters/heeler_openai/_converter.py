"""Exports of the Agents SDK: what ``trace.export()`` and ``span.export()`` give.

A trace and each of its spans are separate records, in any order, and a user's log may wrap each in
fields of its own. Those on which all the records agree become the run's metadata.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from heeler import HeelerError
from heeler.plugin import SESSION_KEYS, Record, Run, Sample, Source, Span, as_text, unwrap
from heeler_openai._exported_spans import read_span
from heeler_openai._exported_trees import Tree, complete_spans
from heeler_payloads.values import Json, first, label, mapping

_CONFIDENCE = 0.93
_ONLY_AN_ID = (
    "an exported response span has no messages; record the run with heeler.capture(), or export "
    "result.to_input_list()"
)


class _Part(NamedTuple):
    """One record: a trace's own, or a span with its steps. ``around`` is the wrapper's fields."""

    trace: Json | None
    spans: list[Span]
    around: Json


class AgentsConverter:
    """OpenAI Agents SDK: exported traces and spans, and the bodies that its exporter posts."""

    def detect(self, sample: Sample) -> float:
        found = any(unwrap(value, _holds_exports).found for value in sample.values)
        return _CONFIDENCE if found else 0.0

    def split(self, source: Source) -> Iterator[tuple[str, _Part]]:
        for document in source.records():
            for record in document.items():
                yield from _parts(record)

    def join(self, key: str, parts: list[_Part]) -> Iterator[Run]:
        tree = Tree(_each_span_once(parts))
        complete_spans(tree)
        trace = max((part.trace or {} for part in parts), key=_size)
        metadata = _shared_metadata(parts) | mapping(trace.get("metadata"))
        run = Run(
            id=key,
            spans=tree.spans,
            name=label(trace, "workflow_name"),
            session_id=label(trace, "group_id") or label(metadata, *SESSION_KEYS),
            metadata=metadata,
        )
        calls = [span for span in tree.spans if span.kind == "llm"]
        if tree.of_type("response") and all(call.output_messages is None for call in calls):
            run.gaps = {"input": _ONLY_AN_ID, "output": _ONLY_AN_ID}
        yield run


def _is_trace(value: Any) -> bool:
    """Recognise a trace's record by any two of three marks. Loggers drop and rename fields."""
    if not isinstance(value, dict):
        return False
    marks = (
        value.get("object") == "trace",
        "workflow_name" in value,
        _trace_id(value).startswith("trace_"),
    )
    return sum(marks) >= 2


def _is_export(value: Any) -> bool:
    if first(value, "object") == "trace.span" or first(first(value, "span_data"), "type"):
        return True
    return _is_trace(value) and not any(map(_holds_exports, value.values()))


def _holds_exports(value: Any) -> bool:
    return any(map(_is_export, value)) if isinstance(value, list) else _is_export(value)


def _trace_id(trace: Json) -> str:
    return label(trace, "trace_id", "id") or ""


def _parts(record: Record) -> Iterator[tuple[str, _Part]]:
    wrapped = unwrap(record.value, _holds_exports)
    exports = list(wrapped.found.values()) or [record.value]
    around = wrapped.metadata
    if wrapped.found and "" not in wrapped.found and _is_trace(record.value):
        # The user has put a trace's spans inside its own record.
        own = ("object", "id", "trace_id", "workflow_name", "group_id", "metadata")
        exports.append({key: record.value.get(key) for key in own})
        around = {key: value for key, value in around.items() if key not in own}
    for found in exports:
        for export in Record(found, record.file, record.place).items():
            with export.guard():
                yield _part(export.value, around, label(wrapped.metadata, "trace_id", "id"))


def _part(export: Any, around: Json, wrapper_id: str | None) -> tuple[str, _Part]:
    if not _is_export(export):
        raise HeelerError("it is not a trace or a span of the Agents SDK")
    if "span_data" not in export and _is_trace(export):
        key = _trace_id(export)
        part = _Part(export, [], around)
    else:
        key = label(export, "trace_id") or wrapper_id or ""
        part = _Part(None, read_span(export), around)
    if not key:
        raise HeelerError("it has no trace id")
    return key, part


def _each_span_once(parts: list[_Part]) -> list[Span]:
    """Keep the fullest copy of each span, and return them in start order if they have times.

    A processor may write a span both when it starts and when it ends.
    """

    def fullness(spans: list[Span]) -> tuple[bool, tuple[int, str]]:
        return spans[0].ended_at is not None, _size(spans)

    kept: dict[str, list[Span]] = {}
    for spans in (part.spans for part in parts if part.spans):
        span_id = spans[0].id
        kept[span_id] = max(kept[span_id], spans, key=fullness) if span_id in kept else spans
    found = [span for spans in kept.values() for span in spans]
    if all(span.started_at for span in found):
        found.sort(key=lambda span: (span.started_at, span.kind != "llm", span.id))
    return found


def _size(value: Any) -> tuple[int, str]:
    """Order copies by their length. The text breaks ties, so the file's order does not matter."""
    text = as_text(value)
    return len(text), text


def _shared_metadata(parts: list[_Part]) -> Json:
    """Return the wrappers' fields that are the same on every record, unlike a timestamp."""
    fields: Json = {}
    disputed = set()
    for part in parts:
        for key, value in part.around.items():
            if fields.setdefault(key, value) != value:
                disputed.add(key)
    return {key: fields[key] for key in sorted(fields.keys() - disputed)}
