"""Pieces of an incident's message."""

from datetime import timedelta
from math import ceil

from heeler import AgentTrace, NoSensitiveDataLeaked
from heeler._scorers.secrets.masking import Masker
from heeler._text import counted, shorten

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def excerpt(text: str, limit: int = 160) -> str:
    """Alerts leave the machine, and errors often quote a key."""
    masker = Masker([NoSensitiveDataLeaked()], AgentTrace(None, None))
    return shorten(masker.text(text), limit)


def latest_error(error: str | None) -> str:
    return f'; the latest error is "{excerpt(error)}"' if error else ""


def spoken(time: timedelta) -> str:
    seconds = ceil(time.total_seconds())
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("second", 1))
    return counted(round(seconds / size), unit)
