"""MLflow's own JSON for a trace: an ``info``, and OpenTelemetry spans that the dialect reads.

A row of search results has the same fields side by side, and may lack the spans.
"""

import base64
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from heeler import HeelerError
from heeler.plugin import (
    Event,
    Run,
    Sample,
    Source,
    Span,
    as_text,
    parse_json,
    parse_literal,
    unwrap,
)
from heeler_mlflow._dialect import decoded, read_tool_span
from heeler_otel.otlp import Exported, from_nanoseconds, join, nanoseconds_of
from heeler_payloads.values import Json, first, label, listed, mapping, objects

_INFO_KEYS = ("trace_location", "trace_metadata", "request_metadata")
_NUMBERED = re.compile(r"(.+)_\d+")
_NO_SPANS = "the trace was saved without its spans; search with include_spans=True"


class MlflowConverter:
    """MLflow's traces and search results, from release 2 or 3."""

    def detect(self, sample: Sample) -> float:
        return 0.95 if any(map(_traces_in, sample.values)) else 0.0

    def split(self, source: Source) -> Iterator[tuple[str, Json]]:
        for item in (item for record in source.records() for item in record.items()):
            with item.guard():
                if not (traces := _traces_in(item.value)):
                    raise HeelerError("it is not an MLflow trace")
                yield from [(_id_of(trace) or item.id, trace) for trace in traces]

    def join(self, key: str, parts: list[Json]) -> Iterator[Run]:
        trace = max(parts, key=lambda part: len(listed(part["spans"])))
        run = _run_of(key, trace) if trace["spans"] else _run_without_spans(key, trace)
        _read_info(run, trace)
        yield run


def _traces_in(value: Any) -> list[Json]:
    """Return each trace as the fields of its ``info``, with its ``spans`` among them."""
    row = mapping(value)
    if _is_trace(whole := parse_json(row.get("trace"))):
        return [_flattened(whole)]
    found = unwrap(value, _is_trace_or_list).found.values()
    return [_flattened(trace) for each in found for trace in listed(each) or [each]]


def _is_trace_or_list(value: Any) -> bool:
    return _is_trace(value[0] if isinstance(value, list) and value else value)


def _is_trace(value: Any) -> bool:
    fields = mapping(value)
    info = mapping(fields.get("info")) or fields
    has_info = label(info, "trace_id", "request_id") and not info.keys().isdisjoint(_INFO_KEYS)
    spans = objects(mapping(fields.get("data")).get("spans") or fields.get("spans"))
    return bool(has_info) or any(_request_id(span) for span in spans[:1])


def _flattened(trace: Json) -> Json:
    """Merge a trace's ``info`` and its spans, and parse what a table has as Python's reprs."""
    fields = mapping(trace.get("info")) or trace
    spans = mapping(trace.get("data")).get("spans") or trace.get("spans")
    nested = {key: fields.get(key) for key in (*_INFO_KEYS, "tags")} | {"spans": spans}
    return fields | {key: parse_literal(parse_json(value)) for key, value in nested.items()}


def _request_id(span: Json) -> Any:
    return decoded(mapping(span.get("attributes")).get("mlflow.traceRequestId"))


def _id_of(trace: Json) -> str | None:
    in_spans = next(map(_request_id, objects(trace["spans"])), None)
    return label(trace, "trace_id", "request_id") or in_spans


def _run_of(key: str, trace: Json) -> Run:
    if len(objects(trace["spans"])) < len(trace["spans"]):
        raise HeelerError("the trace's `spans` is not a list of spans")
    spans = list(map(_span_of, trace["spans"]))
    _restore_names(spans)
    [run] = join(key, [Exported(key, span) for span in spans])
    _find_untyped_tools(run.spans)
    return run


def _span_of(raw: Json) -> Span:
    """Read a span. MLflow's own attributes stay encoded for the dialect, as they are over OTLP."""
    if (span_id := label(raw, "span_id") or label(raw.get("context"), "span_id")) is None:
        raise HeelerError("a span has no id")
    span = Span(id=_hex(span_id), kind="custom", name=label(raw, "name") or "")
    if parent_id := label(raw, "parent_span_id", "parent_id"):
        span.parent_id = _hex(parent_id)
    span.started_at = _time(first(raw, "start_time_unix_nano", "start_time"))
    span.ended_at = _time(first(raw, "end_time_unix_nano", "end_time"))
    status = mapping(raw.get("status"))
    if str(status.get("code") or raw.get("status_code")).endswith("ERROR"):
        span.status = "error"
        span.error = label(status, "message") or label(raw, "status_message")
    for key, value in mapping(raw.get("attributes")).items():
        span.attributes[key] = value if key.startswith("mlflow.") else decoded(value)
    for event in objects(raw.get("events")):
        time = _time(first(event, "time_unix_nano", "timestamp"))
        span.events.append(Event(event["name"], mapping(event.get("attributes")), time))
    return span


def _hex(span_id: str) -> str:
    """Return an id in hex, as release 2 writes it. Release 3 writes base64."""
    return base64.b64decode(span_id).hex() if span_id.endswith("=") else span_id.removeprefix("0x")


def _time(written: Any) -> datetime | None:
    return from_nanoseconds(nanoseconds_of(written))


def _restore_names(spans: list[Span]) -> None:
    """Remove the numbers that earlier releases add to spans that share a name, as ``search_2``.

    A tool that really has such a name has it in some attribute too.
    """
    names = {span.name for span in spans}
    bases = {span.id: found[1] for span in spans if (found := _NUMBERED.fullmatch(span.name))}
    repeated = {base for base in bases.values() if {f"{base}_1", f"{base}_2"} <= names}
    recorded = as_text([span.attributes for span in spans]) if repeated else ""
    for span in spans:
        quoted = f'"{span.name}\\"'  # the attributes are JSON inside JSON
        if bases.get(span.id) in repeated and quoted not in recorded:
            span.name = bases[span.id]


def _find_untyped_tools(spans: list[Span]) -> None:
    """Make a function under a plain ``@mlflow.trace`` a tool, if a model asked for it."""
    replies = (m for span in spans if span.kind == "llm" for m in span.output_messages or ())
    asked = {request.name for message in replies for request in message.tool_calls}
    asked -= {span.name for span in spans if span.kind == "tool"}
    for span in spans:
        if span.name in asked and span.parent_id and span.kind == "custom":
            read_tool_span(span, span.input, span.output)


def _run_without_spans(key: str, trace: Json) -> Run:
    root = Span(id="trace", kind="agent", name=label(trace["tags"], "mlflow.traceName") or "trace")
    if label(trace, "state", "status") == "ERROR":
        root.status = "error"
    return Run(id=key, spans=[root], gaps={"steps": _NO_SPANS})


def _read_info(run: Run, trace: Json) -> None:
    labels = mapping(first(trace, "trace_metadata", "request_metadata")) | mapping(trace["tags"])
    run.metadata = {k: v for k, v in (run.metadata | labels).items() if not k.startswith("mlflow.")}
    run.session_id = label(labels, "mlflow.trace.session") or run.session_id
    count = mapping(parse_json(labels.get("mlflow.trace.sizeStats"))).get("num_spans") or 0
    if label(trace, "state", "status") == "IN_PROGRESS":
        run.gaps["steps"] = "the trace was still in progress; export it again once it has ended"
    elif 0 < len(listed(trace["spans"])) < count:
        run.gaps["steps"] = f"the trace has {count} spans, and some are not here; export them all"
