"""When a row's span started and ended, from whichever columns it has."""

from heeler_otel._envelopes.aliases import Row
from heeler_otel._envelopes.times import nanoseconds_of

_DURATIONS = {"duration_ns": 1, "duration_us": 10**3, "duration_ms": 10**6, "duration_s": 10**9}


def time_unit(row: Row) -> int | None:
    """Under test, Logfire counts nanoseconds from zero, where their size would mislead."""
    python_objects = isinstance(row["span_id"], int) and "context" in row.raw
    whole = isinstance(row["start"], int) and row["start"] % 10**9 == 0
    return 1 if row.has("start_ns") or (python_objects and whole) else None


def interval(row: Row) -> tuple[int, int | None]:
    """Return nanoseconds. An end of zero means that it had not come, and None that none is told."""
    unit = time_unit(row)
    start = nanoseconds_of(row["start_ns"] or row["start"] or row["time"], unit)
    if end := nanoseconds_of(row["end_ns"] or row["end"], unit):
        return start, end
    if row["kind"] == "log":
        return start, start
    if not row.has("end_ns", "end") and (duration := _duration(row)) is not None and start:
        return start, start + duration
    untold = not row.has("end_ns", "end") and row.has("logfire", "duration", "time")
    return start, None if untold else 0


def _duration(row: Row) -> int | None:
    for column, unit in _DURATIONS.items():
        if row[column] is not None:
            return nanoseconds_of(row[column], unit)
    if (duration := row["duration"]) is None:
        return None
    if row.has("logfire") or isinstance(duration, list):
        return nanoseconds_of(duration, 10**9)
    # ClickHouse counts nanoseconds from a "Timestamp". Elsewhere, nothing says what the unit is.
    return nanoseconds_of(duration, 1) if "Timestamp" in row.raw else None
