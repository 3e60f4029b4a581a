"""How a span and a whole trace are written in their rows."""

import zlib
from typing import Any

import msgspec

from heeler import AgentTrace, HeelerError
from heeler.plugin import Span
from heeler_otel.otlp import Exported
from heeler_toolkit.internals import dumps, from_stored, loads, to_line


class _Received(msgspec.Struct, omit_defaults=True):
    span: Span
    resource: dict[str, Any] = {}
    remote: bool = False


_decode = msgspec.json.Decoder(_Received).decode


def span_body(entry: Exported) -> bytes:
    return dumps(_Received(entry.span, entry.resource, entry.remote))


def span_in(body: bytes, trace_id: str) -> Exported:
    try:
        found = _decode(body)
    except (msgspec.MsgspecError, ValueError) as error:
        raise HeelerError(f"a span is damaged: {error}") from None
    return Exported(trace_id, found.span, found.resource, found.remote)


def trace_body(trace: AgentTrace) -> bytes:
    return zlib.compress(to_line(trace), 1)


def trace_in(body: bytes) -> AgentTrace:
    try:
        return from_stored(loads(zlib.decompress(body)))
    except (zlib.error, ValueError) as error:
        raise HeelerError(f"its trace is damaged: {error}") from None
