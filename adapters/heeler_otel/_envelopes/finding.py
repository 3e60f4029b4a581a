"""Finding the envelopes in a decoded record, under whatever keys they were put."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from heeler.plugin import parse_json
from heeler_otel._envelopes import flat, jaeger, otlp
from heeler_otel._envelopes.aliases import Row
from heeler_otel._envelopes.entries import MALFORMED, Entry, Exported, Lost
from heeler_otel._envelopes.ids import legible
from heeler_otel._envelopes.recognising import LIKELY, SURE, is_log, span_confidence
from heeler_otel._envelopes.tables import rows_of

NO_SPAN = "it is no OpenTelemetry span, log record or export"
_ENVELOPES = (
    (otlp.is_request, otlp.read_request),
    (otlp.is_group, otlp.read_group),
    (jaeger.is_trace, jaeger.read_trace),
    (jaeger.is_span, jaeger.read_span),
)
_MOST_WRAPPERS, _ITEMS_TRIED, _MOST_METADATA = 3, 16, 256
_TABLE_KEYS = ("rows", "data", "records", "results", "spans")
_HOLDER_KEYS = (*_TABLE_KEYS, "batches", "trace", "traces", "result", "columns")
_PAGING = ("total", "limit", "offset", "next_cursor", "span_count", "rows", "status")


class _Around(NamedTuple):
    """What the objects around an envelope say."""

    fields: dict[str, Any]
    trace_id: Any = None
    depth: int = 0
    in_table: bool = True


class _Found(NamedTuple):
    confidence: float
    read: Callable[[], Iterable[Entry]]
    wrapper: dict[str, Any]


def confidence(values: Iterable[Any]) -> float:
    best = 0.0
    for value in values:
        with suppress(*MALFORMED):
            for found in islice(_find(value, _Around({})), _ITEMS_TRIED):
                best = max(best, found.confidence)
    return best


def read(value: Any) -> Iterator[Entry]:
    """Yield what a decoded record holds, in any envelope. Raise ValueError if it has none."""
    understood = _is_empty(value)
    for found in _find(value, _Around({})):
        understood = True
        for entry in found.read():
            if isinstance(entry, Exported):
                entry.wrapper = found.wrapper
            yield entry
    if not understood:
        raise ValueError(NO_SPAN)


def _is_empty(value: Any) -> bool:
    """Recognise the answer to a query that found nothing."""
    if not isinstance(value, dict):
        return False
    return not value or any(value.get(key) in ([], {}) for key in _HOLDER_KEYS)


def _find(value: Any, around: _Around) -> Iterator[_Found]:
    if isinstance(value, str) and any(key in value for key in ('pan_id"', 'panId"', 'Spans"')):
        value = parse_json(value)  # to_json() gives text, and so do log services
    if isinstance(value, list):
        yield from _find_among(value, around)
    elif not isinstance(value, dict):
        return
    elif reader := next((read for is_one, read in _ENVELOPES if is_one(value)), None):
        yield _Found(SURE, partial(reader, value), around.fields)
    elif (rows := rows_of(value)) is not None:
        yield from _find_among(rows, around._replace(in_table=True))
    else:
        yield from _find_flat(Row(value), around)


def _find_flat(row: Row, around: _Around) -> Iterator[_Found]:
    sure = span_confidence(row, in_trace=around.trace_id is not None, in_table=around.in_table)
    if is_log(row):
        yield _Found(LIKELY if row.has("span_id") else 0.0, partial(flat.read_log, row), {})
    elif sure is not None:
        yield _Found(sure, partial(flat.read_span, row, around.trace_id), around.fields)
    elif around.depth < _MOST_WRAPPERS and not row.has("foreign"):
        inside = _Around(
            around.fields | _metadata(row.raw), row["trace_id"] or around.trace_id, around.depth + 1
        )
        for key, value in row.raw.items():
            yield from _find(value, inside._replace(in_table=key in _TABLE_KEYS))


def _find_among(items: Iterable[Any], around: _Around) -> Iterator[_Found]:
    """If a list's first items hold spans, any of its items that holds none is a loss."""
    rest = iter(items)
    first = list(islice(rest, _ITEMS_TRIED))
    if all(next(_find_item(item, around), None) is None for item in first):
        return
    for item in chain(first, rest):
        understood = _is_empty(item)
        for found in _find_item(item, around):
            understood = True
            yield found
        if not understood:
            yield _Found(0.0, partial(_lose, item), {})


def _find_item(item: Any, around: _Around) -> Iterator[_Found]:
    if not isinstance(item, list):
        yield from _find(item, around)
    elif around.depth < _MOST_WRAPPERS:
        yield from _find(item, around._replace(depth=around.depth + 1))


def _lose(item: Any) -> Iterator[Lost]:
    trace_id = Row(item)["trace_id"] if isinstance(item, dict) else None
    yield Lost(f"one of its items cannot be read: {NO_SPAN}", legible(trace_id))


def _metadata(wrapper: dict[str, Any]) -> dict[str, Any]:
    own = wrapper.get("metadata")
    return {
        key: value
        for key, value in (wrapper | own if isinstance(own, dict) else wrapper).items()
        if isinstance(value, str | int | float)
        and key not in _PAGING
        and len(str(value)) <= _MOST_METADATA
    }
