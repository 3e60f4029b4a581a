"""The fields of a trace or an observation, however they were exported.

The API writes camel case, and the SDK and the tables snake case. A table has each nested value as
JSON text, which may have been encoded more than once, and has several ways to write a null.
"""

from datetime import datetime
from typing import Any

from heeler import HeelerError
from heeler.plugin import as_text, parse_json
from heeler_otel.otlp import from_nanoseconds, nanoseconds_of, without_binary
from heeler_payloads.values import Json, snake_case

_MAX_ENCODINGS = 4
_NULLS = (None, "", "null", "NaN", "\\N")
# The SDKs put these in place of a value.
_WITHHELD = ("<truncated due to size", "<fully masked due to", "<not serializable object")


def normalised(raw: Json) -> Json:
    """Return the fields that have a value, with their names in snake case."""
    return {snake_case(key): value for key, value in raw.items() if value not in _NULLS}


def decoded(value: Any) -> Any:
    """Parse JSON text as often as it was encoded. A value that an SDK withheld is None."""
    for _ in range(_MAX_ENCODINGS):
        if not isinstance(value, str) or (inner := parse_json(value)) is value:
            break
        value = inner
    return None if isinstance(value, str) and value.startswith(_WITHHELD) else value


def decoded_content(value: Any) -> Any:
    """Return an input or an output, decoded, with no inline images."""
    value = decoded(value)
    if value is not None and ";base64," in (text := as_text(value)):
        return decoded(without_binary(text))
    return value


def decoded_mapping(value: Any) -> Json:
    value = decoded(value)
    return value if isinstance(value, dict) else {}


def enum_name(value: Any) -> str:
    """Read a type or a level. Python writes an enum's member after the name of its class."""
    return str(value or "").rpartition(".")[2].upper()


def parse_time(value: Any) -> datetime | None:
    try:
        return from_nanoseconds(nanoseconds_of(decoded(value)))
    except ValueError as error:
        raise HeelerError(f"{error}; Langfuse writes ISO 8601") from None
