"""The names that flat lists of spans give to each field.

Names are compared without case, dots and underscores, and the fields of the objects in
``_HOLDERS`` count as columns. So ``context.span_id`` is also ``{"context": {"spanId": ...}}``.
"""

from functools import lru_cache
from typing import Any

from heeler.plugin import parse_json

_NAMES = {
    "trace_id": "trace_id context.trace_id span_context.trace_id",
    "span_id": "span_id context.span_id span_context.span_id",
    "id": "id",
    "parent": "parent_span_id parent_id parent_span_context.span_id parent_context.span_id parent",
    "remote": "parent.is_remote parent_span_context.is_remote",
    "flags": "flags",
    "name": "name span_name operation_name event_name",
    "start_ns": "start_time_unix_nano start_time_ns start_ns",
    "start": "start_time start_timestamp started_at start start_time_ms start_ms start_time_iso",
    "end_ns": "end_time_unix_nano end_time_ns end_ns",
    "end": "end_time end_timestamp ended_at end end_time_ms end_ms end_time_iso",
    "time": "time_unix_nano timestamp time hr_time",
    "observed": "observed_time_unix_nano observed_timestamp",
    "duration": "duration",
    "duration_ns": "duration_nano duration_nanos duration_ns",
    "duration_us": "duration_us duration_micros",
    "duration_ms": "duration_ms latency_ms",
    "duration_s": "duration_s duration_seconds",
    "attributes": "attributes span_attributes log_attributes attrs attributes_json",
    "openinference_kind": "span_kind",
    "resource": "resource_attributes otel_resource_attributes resource.raw_attributes resource",
    "service": "service_name",
    "scope": "otel_scope_name scope_name",
    "status": "otel_status_code status.status_code status.code status",
    "status_message": "otel_status_message status.message status.description error_message",
    "error": "error is_error has_error",
    "events": "events span_events otel_events",
    "event_names": "events.name",
    "event_times": "events.timestamp",
    "event_attributes": "events.attributes",
    "children": "children child_spans spans",
    "dropped_attributes": "dropped_attributes_count dropped_attributes",
    "dropped_events": "dropped_events_count dropped_events",
    "body": "body log_body",
    "severity": "severity_number severity_text",
    # Columns of Logfire's records table.
    "logfire": "start_timestamp otel_status_code otel_scope_name is_exception",
    "kind": "kind",
    "message": "message",
    "level": "level",
    "is_exception": "is_exception",
    "exception.type": "exception_type",
    "exception.message": "exception_message",
    # LangSmith, Langfuse and the Agents SDK have span-like records, and their own converters.
    "foreign": "run_type dotted_order span_data parent_observation_id usage_details observations",
}
_HOLDERS = {
    "context", "spancontext", "parent", "parentcontext", "parentspancontext", "status", "resource",
}  # fmt: skip
ATTRIBUTE_COLUMN = "attributes."


@lru_cache(maxsize=4096)
def _folded(name: str) -> str:
    return name.lower().replace("_", "").replace(".", "")


_ALIASES = {field: tuple(map(_folded, names.split())) for field, names in _NAMES.items()}


class Row:
    """An object whose fields are looked up by what they mean."""

    def __init__(self, raw: dict[str, Any]) -> None:
        self.raw = raw
        self._cells: dict[str, Any] = {}
        self.attribute_columns: dict[str, Any] = {}
        for key, value in raw.items():
            if key.startswith(ATTRIBUTE_COLUMN):
                self.attribute_columns[key.removeprefix(ATTRIBUTE_COLUMN)] = value
                continue
            name = _folded(key)
            if name in _HOLDERS and isinstance(value := parse_json(value), dict):
                self._cells |= {name + _folded(inner): cell for inner, cell in value.items()}
                value = value if name == "resource" else None
            self._cells[name] = value

    def __getitem__(self, field: str) -> Any:
        """Return the first value that is there. pandas writes NaN for an empty cell."""
        cells = (self._cells.get(name) for name in _ALIASES[field])
        return next((cell for cell in cells if not is_empty(cell)), None)

    def has(self, *fields: str) -> bool:
        """Say whether there is a column for any of these, though it may be empty."""
        return any(name in self._cells for field in fields for name in _ALIASES[field])


def is_empty(cell: Any) -> bool:
    return cell is None or cell != cell or cell in ("", "NaN")
