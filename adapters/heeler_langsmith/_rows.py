"""Putting one exported run in the form that ``_runs`` reads.

A row may be in either of LangSmith's schemas, and in a table each of its values is text. Whatever
the row does not say is left out, so that a patch can be merged over its post.
"""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from heeler import HeelerError
from heeler.plugin import parse_json, parse_literal
from heeler_payloads.values import Json, first, listed, mapping

RUN_TYPES = ("llm", "chain", "tool", "retriever", "embedding", "prompt", "parser")

_NULLS = (None, "", "None", "null", "nan", "NaN", "NaT", "00000000-0000-0000-0000-000000000000")
# Our name for each field, and its names in the two schemas and in LangSmith's CLI.
_TEXT_FIELDS = {
    "id": ("id", "run_id"),
    "trace_id": ("trace_id",),
    "parent_id": ("parent_run_id", "parent_id"),
    "name": ("name",),
    "run_type": ("run_type",),
    "status": ("status",),
    "operation": ("operation",),
    "project": ("session_name", "project_name"),
    "project_id": ("session_id", "project_id"),
    "reference_example_id": ("reference_example_id",),
}
_NUMBER_FIELDS = ("prompt_tokens", "completion_tokens", "total_tokens", "total_cost")
_DETAIL_FIELDS = ("prompt_token_details", "completion_token_details")
_EXTRA_FIELDS = ("tool_call_id", "color", "options", "invocation_params")
# One run in a dotted_order: its start, as 20260101T120000 and a fraction of a second, and its id.
_ORDER_SEGMENT = r"(?P<second>\d{8}T\d{6})(?P<fraction>\d{0,6})\d*Z(?P<id>.+)"
_MAX_SECONDS = 2**33  # the year 2242; a larger Unix time must be in a finer unit
_MILLISECOND = timedelta(milliseconds=1)


def read_row(row: Json) -> Json:
    row = mapping(decoded(row.get("token_usage"))) | mapping(decoded(row.get("costs"))) | row
    row = {key: value for key, value in row.items() if not _is_null(value)}
    run: Json = {}
    for ours, names in _TEXT_FIELDS.items():
        if (value := first(row, *names)) is not None:
            run[ours] = str(value)
    run |= {key: run[key].lower() for key in ("run_type", "status") if key in run}
    run |= {key: _time(key, row[key]) for key in ("start_time", "end_time") if key in row}
    run |= {key: number for key in _NUMBER_FIELDS if (number := _number(key, row.get(key)))}
    run |= {key: _details(row[key]) for key in _DETAIL_FIELDS if key in row}
    run |= {key: _payload(key, row[key]) for key in ("inputs", "outputs") if key in row}
    if error := row.get("error") or row.get("error_preview"):
        run["error"] = error
    run["tags"] = listed(decoded(row.get("tags")))
    run["child_ids"] = _ids(row.get("child_run_ids")) + _ids(row.get("direct_child_run_ids"))
    run["extra"] = _extra(row)
    _read_ancestry(run, row)
    return {key: value for key, value in run.items() if value is not None and value != []}


def decoded(value: Any) -> Any:
    """Parse text that is JSON, or the Python literal that pandas and older tracers write."""
    value = parse_json(parse_json(value))  # a table may have encoded it twice
    return parse_literal(value) if isinstance(value, str) and value[:1] in ("{", "[") else value


def _ids(recorded: Any) -> list[str]:
    return [str(run_id) for run_id in listed(decoded(recorded))]


def _read_ancestry(run: Json, row: Json) -> None:
    """Fill in a run's missing ids, and its exact start.

    ``dotted_order`` has the start and the id of every run from the root down to this one.
    """
    matches = [re.fullmatch(_ORDER_SEGMENT, s) for s in str(row.get("dotted_order")).split(".")]
    path = [match for match in matches if match] if all(matches) else []
    ancestors = [segment["id"] for segment in path[:-1]] or _ids(row.get("parent_run_ids"))
    if path:
        own = path[-1]
        run.setdefault("id", own["id"])
        exact = _time("dotted_order", f"{own['second']}.{own['fraction'] or 0}")
        # JavaScript counts milliseconds, and uses the later digits to order runs within one.
        if abs(exact - run.get("start_time", exact)) < _MILLISECOND:
            run["start_time"] = exact
    ancestors = [other for other in ancestors if other != run.get("id")]
    if ancestors:
        run.setdefault("parent_id", ancestors[-1])
    if "parent_id" in run and run.get("trace_id") == run.get("id"):
        run.pop("trace_id", None)  # the SDK's default, for a query that did not select the field
    if ancestors:
        run.setdefault("trace_id", ancestors[0])
    elif path and "parent_id" not in run:
        run.setdefault("trace_id", run["id"])


def _extra(row: Json) -> Json:
    extra = mapping(decoded(row.get("extra")))
    metadata = {"thread_id": row["thread_id"]} if "thread_id" in row else {}
    for place in (row.get("custom_metadata"), row.get("metadata"), extra.get("metadata")):
        metadata |= mapping(decoded(place))
    return {key: extra[key] for key in _EXTRA_FIELDS if extra.get(key)} | {"metadata": metadata}


def _payload(key: str, recorded: Any) -> Json:
    """Return a run's inputs or outputs as a mapping, wrapped as LangSmith's Python SDK would."""
    value = decoded(recorded)
    if isinstance(value, str) and value.lstrip().startswith("{"):
        raise HeelerError(f"the {key} of a run are neither JSON nor a Python literal")
    if key == "outputs" and list(mapping(value)) == [key]:  # as JavaScript wraps a result
        return {"output": value[key]}
    return value if isinstance(value, dict) else {key.removesuffix("s"): value}


def _details(recorded: Any) -> Json:
    details = mapping(decoded(recorded))
    return mapping(details.get("raw")) or details


def _number(key: str, value: Any) -> float | None:
    """Read a count, or a cost, which is text even in JSON. LangSmith writes 0 for unknown."""
    try:
        number = float(value or 0)
    except (TypeError, ValueError):
        raise HeelerError(f"the {key} of a run is not a number") from None
    return number if 0 < number < 2**63 else None


def _time(key: str, value: Any) -> datetime:
    """Read ISO 8601 text, in UTC if it has no zone, or a Unix time in s, ms, µs or ns."""
    try:
        if isinstance(value, int | float) or str(value).replace(".", "", 1).isdecimal():
            readings = (float(value) / per_second for per_second in (1, 1e3, 1e6, 1e9))
            seconds = next(reading for reading in readings if reading < _MAX_SECONDS)
            return datetime.fromtimestamp(seconds, UTC)
        time = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError, OSError, StopIteration):
        raise HeelerError(f"the {key} of a run is not a time") from None


def _is_null(value: Any) -> bool:
    is_nan = value != value
    return value is None or (isinstance(value, str) and value in _NULLS) or is_nan
