"""Finding the envelopes in a decoded record, under whatever keys they were put.

People wrap spans in objects of their own, and query APIs return them as tables. So a record is
searched a few levels deep. A flat span has no mark of its own, and many other objects have ids and
times, so each find comes with a confidence, by which the format of a file is chosen.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from heeler.plugin import parse_json
from heeler_otel._envelopes import flat, jaeger, otlp
from heeler_otel._envelopes.entries import MALFORMED, Entry, Exported, Lost
from heeler_otel._envelopes.ids_and_times import trace_ids_in
from heeler_otel._envelopes.rows import Row, unpack

_SURE = 1.0
_LIKELY = 0.88
_NO_SPAN = "it is no OpenTelemetry span, log record or export"
# How each envelope that has a shape of its own is recognised, and how it is read.
_ENVELOPES = (
    (otlp.is_request, otlp.read_request),
    (otlp.is_group, otlp.read_group),
    (jaeger.is_trace, jaeger.read_trace),
    (jaeger.is_span, jaeger.read_span),
)
_MOST_WRAPPERS = 3  # how many levels deep a record is searched
_ITEMS_TRIED = 16
_LONGEST_METADATA = 256
_TABLE_KEYS = ("rows", "data", "records", "results", "spans")
_RESULT_KEYS = (*_TABLE_KEYS, "batches", "trace", "traces", "result", "columns")
_PAGING_KEYS = ("total", "limit", "offset", "next_cursor", "span_count", "rows", "status")
# Text that has one of these may be the JSON of spans.
_SIGNS_OF_SPANS = ('pan_id"', 'panId"', 'Spans"')
_VOCABULARIES = ("gen_ai.", "logfire.", "pydantic_ai.", "all_messages_events", "openinference.")
_END_COLUMNS = (
    "end", "end_ns", "duration", "duration_ns", "duration_us", "duration_ms", "duration_s",
)  # fmt: skip


class _Wrappers(NamedTuple):
    """What the objects around an envelope say."""

    metadata: dict[str, Any]
    trace_id: Any = None
    depth: int = 0
    in_table: bool = True
    """Whether an object here may be a table's row, which needs no ids to be a span."""


class _Found(NamedTuple):
    """An envelope that was found, and has not been read yet."""

    confidence: float
    read: Callable[[], Iterable[Entry]]
    metadata: dict[str, Any]


def confidence(values: Iterable[Any]) -> float:
    """Say how sure it is that some decoded records hold OpenTelemetry spans."""
    best = 0.0
    for value in values:
        with suppress(*MALFORMED):
            for found in islice(_find(value, _Wrappers({})), _ITEMS_TRIED):
                best = max(best, found.confidence)
    return best


def read(value: Any) -> Iterator[Entry]:
    """Yield what a decoded record holds, in any envelope. Raise ValueError if it has none."""
    is_understood = _is_empty_result(value)
    for found in _find(value, _Wrappers({})):
        is_understood = True
        for entry in found.read():
            if isinstance(entry, Exported):
                entry.wrapper = found.metadata
            yield entry
    if not is_understood:
        raise ValueError(_NO_SPAN)


def _is_empty_result(value: Any) -> bool:
    """Recognise the answer to a query that found nothing."""
    if not isinstance(value, dict):
        return False
    return not value or any(value.get(key) in ([], {}) for key in _RESULT_KEYS)


def _find(value: Any, around: _Wrappers) -> Iterator[_Found]:
    if isinstance(value, str) and any(sign in value for sign in _SIGNS_OF_SPANS):
        value = parse_json(value)  # to_json() gives text, and so do log services
    if isinstance(value, list):
        yield from _find_in_list(value, around)
    elif not isinstance(value, dict):
        return
    elif reader := next((read for matches, read in _ENVELOPES if matches(value)), None):
        yield _Found(_SURE, partial(reader, value), around.metadata)
    elif (rows := _rows_of(value)) is not None:
        yield from _find_in_list(rows, around._replace(in_table=True))
    else:
        yield from _find_in_object(Row(value), around)


def _find_in_object(row: Row, around: _Wrappers) -> Iterator[_Found]:
    """Find a log record or a flat span in an object, or else search inside the object."""
    as_span = _span_confidence(row, around)
    if _is_log(row):
        yield _Found(_LIKELY if row.has("span_id") else 0.0, partial(flat.read_log, row), {})
    elif as_span is not None:
        yield _Found(as_span, partial(flat.read_span, row, around.trace_id), around.metadata)
    elif around.depth < _MOST_WRAPPERS and not row.has("foreign"):
        metadata = around.metadata | _metadata_of(row.raw)
        trace_id = row["trace_id"] or around.trace_id
        for key, value in row.raw.items():
            inside = _Wrappers(metadata, trace_id, around.depth + 1, key in _TABLE_KEYS)
            yield from _find(value, inside)


def _find_in_list(items: Iterable[Any], around: _Wrappers) -> Iterator[_Found]:
    """Find the envelopes in a list. If its first items hold spans, an item with none is a loss."""
    rest = iter(items)
    first = list(islice(rest, _ITEMS_TRIED))
    if all(next(_find_in_item(item, around), None) is None for item in first):
        return
    for item in chain(first, rest):
        is_understood = _is_empty_result(item)
        for found in _find_in_item(item, around):
            is_understood = True
            yield found
        if not is_understood:
            yield _Found(0.0, partial(_lost_item, item), {})


def _find_in_item(item: Any, around: _Wrappers) -> Iterator[_Found]:
    if not isinstance(item, list):
        yield from _find(item, around)
    elif around.depth < _MOST_WRAPPERS:
        yield from _find(item, around._replace(depth=around.depth + 1))


def _lost_item(item: Any) -> Iterator[Lost]:
    trace_id = Row(item)["trace_id"] if isinstance(item, dict) else None
    yield Lost(f"one of its items cannot be read: {_NO_SPAN}", trace_ids_in(trace_id))


def _metadata_of(wrapper: dict[str, Any]) -> dict[str, Any]:
    """Return the short scalars of a wrapper and of its ``metadata``."""
    own = wrapper.get("metadata")
    fields = wrapper | own if isinstance(own, dict) else wrapper
    return {
        key: value
        for key, value in fields.items()
        if isinstance(value, str | int | float)
        and key not in _PAGING_KEYS
        and len(str(value)) <= _LONGEST_METADATA
    }


def _is_log(row: Row) -> bool:
    signs = (row.has("body"), row.has("severity"), row.has("observed"), "timeUnixNano" in row.raw)
    names_a_span = row.has("body") and row.has("span_id") and row.has("attributes")
    has_duration = row.has("start", "start_ns", *_END_COLUMNS)
    return (signs.count(True) > 1 or names_a_span) and not has_duration


def _span_confidence(row: Row, around: _Wrappers) -> float | None:
    """Say how sure it is that a row is a span, or return None if it is not one.

    Zero means that the row is read as a span, but is no reason to choose this format for a file.
    """
    if row.has("foreign"):
        return None
    has_attributes = row.has("attributes") or bool(row.attribute_columns)
    if row.has("span_id") and (around.trace_id is not None or row.has("trace_id")):
        if isinstance(row.raw.get("context"), dict) and has_attributes:
            # MLflow 2 writes spans in nearly this form, and has a converter that knows more.
            return _LIKELY if "status_message" in row.raw else _SURE
        if has_attributes or (row.has("name", "logfire") and row.has(*_END_COLUMNS, "start_ns")):
            return _SURE if row.has("logfire") else _LIKELY
    if row.has("children") and not row.has("span_id", "id"):
        return None
    if row.has("id") and row.has("trace_id") and row.has("name") and row.has("start", "time"):
        return _LIKELY if has_attributes else None
    if around.in_table and row.has("attributes") and not row.has("id"):
        return _confidence_without_ids(row)
    return None


def _confidence_without_ids(row: Row) -> float | None:
    """Judge a row that was queried without its ids, by the keys of its attributes."""
    attributes = unpack(row["attributes"])
    if isinstance(attributes, dict) and any(key.startswith(_VOCABULARIES) for key in attributes):
        return _SURE if row.has("logfire") else _LIKELY
    return 0.0 if isinstance(attributes, dict) or row.has("logfire") else None


def _rows_of(table: dict[str, Any]) -> Iterator[dict[str, Any]] | None:
    """Return the rows of a table that has no object for each, or None if this is no such table.

    Logfire's query API, ClickHouse and pandas write tables by column, or with a header apart.
    """
    header = table.get("columns") or table.get("meta")
    if isinstance(header, list):
        names = [str(c.get("name") if isinstance(c, dict) else c) for c in header]
        if all(isinstance(c, dict) and isinstance(c.get("values"), list) for c in header):
            return _named(names, zip(*(column["values"] for column in header), strict=True))
        rows = table.get("rows") or table.get("data")
        if isinstance(rows, list) and isinstance(rows[0], list):
            return _named(names, rows)
    if not _has_span_columns(table):
        return None
    if all(isinstance(column, list) for column in table.values()):
        return _named(list(table), zip(*table.values(), strict=True))
    if all(isinstance(column, dict) for column in table.values()):
        labels = dict.fromkeys(label for column in table.values() for label in column)
        return ({name: column.get(label) for name, column in table.items()} for label in labels)
    return None


def _has_span_columns(table: dict[str, Any]) -> bool:
    if not all(isinstance(column, list | dict) for column in table.values()):
        return False
    return Row(dict.fromkeys(table)).has("trace_id", "span_id", "logfire")


def _named(names: list[str], rows: Any) -> Iterator[dict[str, Any]]:
    try:
        for cells in rows:
            yield dict(zip(names, cells, strict=True))
    except (TypeError, ValueError):
        raise ValueError("the table's columns differ in length") from None
