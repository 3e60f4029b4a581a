"""Reading what an expression found as text, a number, a time or a flag.

A CSV cell is all text, so each reader takes the text of its value too. What cannot be read is an
error, never a guess: an unknown status could be a failure.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from heeler import HeelerError
from heeler.plugin import as_text, parse_json, quote

_BOOLEANS = {"true": True, "false": False}
_BLANKS = ("", "null", "none", "nan")
_YES = "true yes y 1 ok success approved approve granted allowed"
_NO = "false no n 0 denied deny rejected reject refused declined"
_STATUSES = {
    "ok": "ok success succeeded successful complete completed done finished",
    "error": "error errored failed failure exception timeout",
    "denied": "denied rejected refused declined blocked",
    "paused": "paused pending waiting interrupted",
    "incomplete": "incomplete running started cancelled canceled aborted",
}
_ROLES = {
    "user": "user human customer",
    "assistant": "assistant ai agent bot model",
    "system": "system developer",
}
_LATEST_SECONDS = 1e11  # in the year 5138; a larger number counts some fraction of a second


def from_cell(value: Any, *, like: Any) -> Any:
    """Read text as a boolean or a number, if ``like`` is one and the text spells one."""
    if isinstance(value, str) and isinstance(like, bool):
        return _BOOLEANS.get(value.lower(), value)
    if isinstance(value, str) and isinstance(like, int | float):
        with suppress(ValueError):
            return float(value)
    return value


def anything(value: Any) -> Any:
    return value


def label(value: Any) -> str | None:
    if isinstance(value, dict | list | bool):
        raise HeelerError(f"{quote(value, 60)} is not a name or an id")
    return str(value) or None


def amount(value: Any) -> float | None:
    if _is_blank(value):
        return None
    number = from_cell(value, like=0)
    if not _is_finite_number(number) or number < 0:
        raise HeelerError(f"{quote(value, 60)} is not a number from 0 up")
    return float(number)


def count(value: Any) -> int | None:
    number = amount(value)
    return None if number is None else round(number)


def moment(value: Any) -> datetime | None:
    """Read ISO 8601, which is UTC unless it says, or any usual unit of time since 1970."""
    if _is_blank(value):
        return None
    time = from_cell(value, like=0)
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(time, str):
            time = datetime.fromisoformat(time.removesuffix(" UTC"))
        elif _is_finite_number(time):
            while time > _LATEST_SECONDS:
                time /= 1000
            time = datetime.fromtimestamp(time, UTC)
    if not isinstance(time, datetime):
        raise HeelerError(f"{quote(value, 60)} is not a time; give ISO 8601 or time since 1970")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def failure(value: Any) -> str | None:
    """Return what went wrong, or None for the ways in which logs say that nothing did."""
    if not value or _is_blank(value) or value in ("0", "[]", "{}"):
        return None
    return "the log marks it as failed" if value is True else as_text(value)


def listed(value: Any) -> list[Any] | None:
    found = parse_json(parse_json(value))  # a cell may hold JSON that was encoded twice
    if _is_blank(found):
        return None
    if not isinstance(found, list):
        raise HeelerError(f"{quote(value, 60)} is not a list")
    return found


def fields(value: Any) -> dict[str, Any]:
    if not isinstance(found := parse_json(value), dict):
        raise HeelerError(f"{quote(value, 60)} is not an object")
    return found


def _one_of(what: str, meanings: dict[Any, str]) -> Callable[[Any], Any]:
    """Make a reader for a field with a few meanings, each of which logs spell in several ways."""
    words = {word: meaning for meaning, spelt in meanings.items() for word in spelt.split()}

    def read(value: Any) -> Any:
        word = str(value).strip().lower()
        if word not in words and word not in _BLANKS:
            choices = ", ".join(str(meaning).lower() for meaning in meanings)
            raise HeelerError(f"{quote(value, 60)} is not {what} ({choices})")
        return words.get(word)

    return read


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() in _BLANKS


flag = _one_of("a yes or a no", {True: _YES, False: _NO})
status = _one_of("a known status", _STATUSES)
role = _one_of("a known role", _ROLES)
