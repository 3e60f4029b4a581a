"""The stored form of a trace: one line of JSON, with the trace's fields and a version."""

from typing import Any

import msgspec

from heeler._errors import HeelerError, unknown
from heeler._json import dumps, loads
from heeler._schema.repeats import abridge, restore
from heeler._schema.sharing import share_messages
from heeler._schema.spans import Run
from heeler._schema.trace import AgentTrace, ToolCall

SCHEMA_VERSION = 3
# Each version only added optional fields, so one reader serves all.
_READABLE = (1, 2, SCHEMA_VERSION)


def to_line(trace: AgentTrace) -> bytes:
    return dumps({"schema_version": SCHEMA_VERSION, **_abridged(trace)}) + b"\n"


def pack_run(run: Run) -> bytes:
    """Return a run that is yet to be assembled as JSON, for ``unpack_run``."""
    return dumps(_abridged(run))


def unpack_run(data: bytes) -> Run:
    fields = loads(data)
    run = msgspec.convert(fields | {"spans": []}, Run)
    run.spans = restore(fields["spans"], fields.get("repeats", []))
    return run


def _abridged(record: AgentTrace | Run) -> dict[str, Any]:
    fields = msgspec.structs.asdict(record)
    fields["spans"], repeats = abridge(record.spans)
    return fields | {"repeats": repeats} if repeats else fields


def is_stored(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and "schema_version" in value
        and ("tool_calls" in value or {"input", "output"} <= value.keys())
    )


def from_stored(value: Any) -> AgentTrace:
    if not is_stored(value):
        raise HeelerError("not a stored trace: it needs schema_version, input and output")
    if (version := value["schema_version"]) not in _READABLE:
        raise HeelerError(
            f"the trace has schema version {version!r}, and this Heeler reads up to version "
            f"{SCHEMA_VERSION}; a higher one needs a newer Heeler"
        )
    try:
        if "repeats" in value:
            trace = msgspec.convert(value | {"spans": []}, AgentTrace)
            trace.spans = restore(value.get("spans"), value["repeats"])
        else:
            trace = msgspec.convert(value, AgentTrace)
            share_messages(trace.spans)
    except (msgspec.ValidationError, ValueError) as error:
        raise HeelerError(f"not a valid trace: {error}") from None
    # A misspelt `tool_calls` or `error` would otherwise read as a run that did no harm.
    _refuse_unknown(value, ("schema_version", "repeats", *AgentTrace.__struct_fields__))
    for call in value.get("tool_calls", ()):
        _refuse_unknown(call, ToolCall.__struct_fields__)
    return trace


def _refuse_unknown(record: dict[str, Any], fields: tuple[str, ...]) -> None:
    for key in record:
        if key not in fields:
            raise HeelerError(f"not a valid trace: {unknown('field', key, fields)}")
