"""Tables in one JSON object, as Logfire's query API, ClickHouse and pandas write them."""

from collections.abc import Iterator
from typing import Any

from heeler_otel._envelopes.aliases import Row


def rows_of(table: dict[str, Any]) -> Iterator[dict[str, Any]] | None:
    """Return the rows of a table that does not already have an object for each."""
    if isinstance(header := table.get("columns") or table.get("meta"), list):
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
    row = Row(dict.fromkeys(table))
    return row.has("trace_id", "span_id", "logfire")


def _named(names: list[str], rows: Any) -> Iterator[dict[str, Any]]:
    try:
        for cells in rows:
            yield dict(zip(names, cells, strict=True))
    except (TypeError, ValueError):
        raise ValueError("the table's columns differ in length") from None
