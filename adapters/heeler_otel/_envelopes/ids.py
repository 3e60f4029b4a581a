"""Trace and span ids, which are lower-case hex however they were written."""

import base64
from string import hexdigits
from typing import Any

TRACE_DIGITS, SPAN_DIGITS = 32, 16
_LOWER_HEX = "0123456789abcdef"
_ABSENT = ("none", "null", "nan", "undefined")


def read_id(written: Any, digits: int) -> str | None:
    """Return None for no id, or one of all zeros. An id of a writer's own making stays as it is."""
    if type(written) is str and len(written) == digits and written.strip(_LOWER_HEX) == "":
        return written if written.strip("0") else None
    if isinstance(written, bytes):
        written = written.hex()
    elif type(written) is int:
        written = f"{written % 16**digits:0{digits}x}"  # some databases have only signed integers
    elif not isinstance(written, str | None):
        raise ValueError(f"{written!r:.40} is not an id")
    if not written or written.lower() in _ABSENT:
        return None
    text: str = written.removeprefix("0x")
    # Stock protobuf writes base64. Hex is valid base64 too, so only the length tells them apart.
    if len(text) in (12, 24) and text.endswith("="):
        text = base64.b64decode(text, altchars=b"-_").hex()
    elif len(text) > digits and text.isdecimal() and int(text) < 16**digits and text[0] != "0":
        text = f"{int(text):0{digits}x}"
    if not text.strip("0"):
        return None
    return text if text.strip(hexdigits + "-") else text.lower()


def required_id(written: Any, digits: int, name: str) -> str:
    if (identifier := read_id(written, digits)) is None:
        raise ValueError(f"a span has no {name}")
    return identifier


def legible(trace_id: Any) -> tuple[str, ...]:
    """Return the trace id of something that is otherwise broken, if it has one."""
    try:
        return (required_id(trace_id, TRACE_DIGITS, "trace id"),)
    except ValueError:
        return ()


def spellings(trace_id: str) -> list[str]:
    """Return the ways in which an export may have written a trace id."""
    if len(trace_id) != TRACE_DIGITS or trace_id.strip(hexdigits):
        return [trace_id]
    packed = base64.b64encode(bytes.fromhex(trace_id)).decode()
    return [trace_id, packed, str(int(trace_id, 16)), trace_id.lstrip("0"), trace_id[16:]]
