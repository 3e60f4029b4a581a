"""A span as a row: an object or a table's line whose columns may have any of many names.

Names are compared without case, dots and underscores, and the fields of the objects in
``_HOLDERS`` count as columns. So ``context.span_id`` is also ``{"context": {"spanId": ...}}``.

A row's attributes may be plain, nested, typed as in OTLP, or packed into text. The functions after
``Row`` give them back under their dotted keys.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from heeler.plugin import parse_json, parse_literal
from heeler_otel._attributes import without_binary
from heeler_otel._envelopes.otlp import read_typed_value
from heeler_payloads.values import objects

# Each field, and the names that its column may have.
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
# Objects whose fields count as columns of the row.
_HOLDERS = {
    "context", "spancontext", "parent", "parentcontext", "parentspancontext", "status", "resource",
}  # fmt: skip
_ATTRIBUTE_COLUMN = "attributes."

# A store that nests attributes splits their keys at the dots, so these hold objects.
_NAMESPACES = ("gen_ai", "openinference", "llm", "ai", "gcp", "traceloop", "langsmith")
# Under keys with these prefixes, a list of objects is flattened with a number for each item.
_NUMBERED = ("llm.", "retrieval.", "reranker.", "embedding.", "gen_ai.prompt", "gen_ai.completion")
_LIST_ENDINGS = ("_messages", ".documents", "_documents", ".tools", ".embeddings")
# An object under a key with one of these endings is a single value, and is not flattened.
_VALUE_ENDINGS = (
    "metadata", ".parameters", ".variables", ".value", ".arguments", ".result", "json_schema",
)  # fmt: skip
_VALUE_TYPES = ("string", "bool", "int", "double", "array", "kvlist", "bytes")
_TYPED_KEYS = {kind + suffix for kind in _VALUE_TYPES for suffix in ("Value", "_value")}


@lru_cache(maxsize=4096)
def _folded(name: str) -> str:
    return name.lower().replace("_", "").replace(".", "")


_ALIASES = {field: tuple(map(_folded, names.split())) for field, names in _NAMES.items()}


class Row:
    """An object whose cells are looked up by the fields in ``_NAMES``, as in ``row["parent"]``."""

    def __init__(self, raw: dict[str, Any]) -> None:
        self.raw = raw
        self.attribute_columns: dict[str, Any] = {}
        self._cells: dict[str, Any] = {}
        for key, value in raw.items():
            if key.startswith(_ATTRIBUTE_COLUMN):
                self.attribute_columns[key.removeprefix(_ATTRIBUTE_COLUMN)] = value
                continue
            name = _folded(key)
            cell = parse_json(value) if name in _HOLDERS else value
            if name in _HOLDERS and isinstance(cell, dict):
                self._cells |= {name + _folded(inner): item for inner, item in cell.items()}
                if name != "resource":  # only a resource is read as a whole too
                    cell = None
            self._cells[name] = cell

    def __getitem__(self, field: str) -> Any:
        """Return the first of a field's cells that is not empty, or None."""
        for name in _ALIASES[field]:
            cell = self._cells.get(name)
            if not _is_empty(cell):
                return cell
        return None

    def has(self, *fields: str) -> bool:
        """Say whether there is a column for any of these, though it may be empty."""
        return any(name in self._cells for field in fields for name in _ALIASES[field])


def _is_empty(cell: Any) -> bool:
    """Say whether a cell is empty. pandas writes NaN for that, and only NaN differs from itself."""
    return cell is None or cell != cell or cell in ("", "NaN")


def read_attributes(written: Any, *, nested: bool = False) -> dict[str, Any]:
    """Return the attributes in a cell, under their dotted keys."""
    value = unpack(written)
    if isinstance(value, list):
        pairs = ((p["key"], p.get("value")) if isinstance(p, dict) else p for p in value)
        value = {key: untyped(item) for key, item in pairs}
    if not isinstance(value, dict | None):
        raise ValueError("its attributes are not an object; they may be cut off")
    attributes: dict[str, Any] = plain({k: v for k, v in (value or {}).items() if v is not None})
    if nested or any(isinstance(attributes.get(name), dict) for name in _NAMESPACES):
        return dict(_flatten("", attributes))
    return attributes


def read_attribute_columns(columns: dict[str, Any]) -> dict[str, Any]:
    """Read a table that has a column for each attribute, or for each namespace."""
    cells = {}
    for key, cell in columns.items():
        if isinstance(cell, str) and key.startswith(_NUMBERED) and key.endswith(_LIST_ENDINGS):
            cell = unpack(cell)
            if isinstance(cell, str) and not _is_empty(cell):
                raise ValueError(f"attributes.{key} is not a list; it may be cut off")
        elif isinstance(cell, str) and cell.startswith("{'") and not key.endswith(".value"):
            cell = unpack(cell)
        if not _is_empty(cell):
            cells[key] = cell
    return read_attributes(cells, nested=True)


def unpack(cell: Any) -> Any:
    """Return what a cell's JSON holds, or its Python literal: that is what pandas writes to CSV."""
    value = parse_json(parse_json(cell))  # some exports encode a JSON column once more
    if not isinstance(value, str) or not value.startswith(("{", "[")):
        return None if value == "null" else value
    return parse_literal(value)


def untyped(value: Any) -> Any:
    """Return what a value holds if it is typed as in OTLP, and any other value as it is."""
    is_typed = isinstance(value, dict) and value and value.keys() <= _TYPED_KEYS
    return read_typed_value(value) if is_typed else value


def plain(value: Any) -> Any:
    """Return a copy that JSON can hold, without binary content."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, str | bytes):
        return without_binary(value)
    is_finite = isinstance(value, float) and math.isfinite(value)
    return value if is_finite or isinstance(value, int | None) else str(value)


def _flatten(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and not key.endswith(_VALUE_ENDINGS):
        for name, item in value.items():
            yield from _flatten(f"{key}.{name}" if key else name, item)
    elif key.startswith(_NUMBERED) and objects(value):
        for index, item in enumerate(value):
            yield from _flatten(f"{key}.{index}", item)
    elif value is not None:  # Parquet gives every item the fields of all the others
        yield key, value
