"""OTLP requests in protobuf: spans, log records and metrics, which share one outer shape.

Writers differ in the order of their fields, so nothing here depends on it.
"""

import re
from collections.abc import Iterator
from typing import Any

from heeler_otel._envelopes import otlp
from heeler_otel._envelopes.entries import Entry, Lost
from heeler_otel._envelopes.wire import FIXED64, SIZED, WireError, decode, fields

CUT_OFF = "it is cut off"
_GROUPS = _RESOURCE = _INSTRUMENTATION = 1
_SCOPES = (2, 1000)  # the second is the field that scopes had under their former name
_ITEMS = 2
_LISTS = {"Span": "spans", "LogRecord": "logRecords"}
_METRIC_DATA = {5, 7, 9, 10, 11}
_TRACE_ID = rb"(?s)[\x0a\x4a]\x10(?=(.{16}))"


def read_request(data: bytes) -> Iterator[Entry]:
    """Yield the spans and GenAI events of one request, and what cannot be read as ``Lost``."""
    try:
        for group in _sized(memoryview(data), (_GROUPS,)):
            yield from read_group(group)
    except WireError as error:
        yield lost(error, data)


def read_group(data: memoryview) -> Iterator[Entry]:
    """Read one resource's items. Those before a break in the framing are kept."""
    scopes: list[dict[str, Any]] = []
    resource: dict[str, Any] = {}
    try:
        for number, wire_type, value, missing in fields(data):
            if number in _SCOPES and wire_type == SIZED:
                scopes.append({"spans": [], "logRecords": []})
                yield from _decode_items(value, scopes[-1])
            elif number == _RESOURCE and wire_type == SIZED and not missing:
                resource = decode("Resource", value)
            else:
                _check_passed_over(value)
            if missing:
                raise WireError(CUT_OFF)
    except WireError as error:
        yield lost(error, data)
    group = {"resource": resource, "scopeSpans": scopes, "scopeLogs": scopes}
    yield from otlp.read_request({"resourceSpans": [group], "resourceLogs": [group]})


def lost(why: object, remains: bytes | memoryview, *, alone: bool = False) -> Lost:
    """Name every trace whose id may be among the remains."""
    trace_ids = {found.hex() for found in re.findall(_TRACE_ID, remains)}
    return Lost(f"not valid OTLP protobuf: {why}", tuple(trace_ids), alone)


def _sized(data: memoryview, numbers: tuple[int, ...]) -> Iterator[memoryview]:
    for number, wire_type, value, missing in fields(data):
        if number in numbers and wire_type == SIZED:
            yield value
        else:
            _check_passed_over(value)
        if missing:
            raise WireError(CUT_OFF)


def _decode_items(scope: memoryview, into: dict[str, Any]) -> Iterator[Lost]:
    for number, wire_type, item, missing in fields(scope):
        if missing:
            raise WireError(CUT_OFF)
        if number != _ITEMS or wire_type != SIZED:
            _check_passed_over(item)
            if number == _INSTRUMENTATION and wire_type == SIZED:
                into["scope"] = decode("InstrumentationScope", item)
            continue
        try:
            if message := _message_of(item):
                into[_LISTS[message]].append(decode(message, item))
        except WireError as error:
            yield lost(error, item, alone=True)


def _check_passed_over(value: int | memoryview) -> None:
    """Unknown fields are to be ignored, but one that holds a span had its tag corrupted."""
    if isinstance(value, memoryview) and re.search(rb"(?s)\x0a\x10.{16}\x12\x08.{8}", value):
        raise WireError("a span is in the wrong field")


def _message_of(item: memoryview) -> str | None:
    """A file does not say which signal it holds, but their fields differ. None is a metric."""
    present = {}
    for number, wire_type, value, _ in fields(item):
        if number in (7, 8) and wire_type == FIXED64:
            return "Span"
        present[number, wire_type] = value
    if (first := present.get((1, SIZED))) is None:
        return "LogRecord"
    is_name = bytes(first).isascii() and str(first, "ascii").isprintable()
    return None if is_name and any((n, SIZED) in present for n in _METRIC_DATA) else "Span"
