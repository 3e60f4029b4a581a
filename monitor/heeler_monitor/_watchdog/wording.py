"""Pieces of an incident's message."""

import re
from datetime import timedelta
from math import ceil

from heeler import AgentTrace, NoSensitiveDataLeaked
from heeler_monitor._store.figures import LONGEST_TEXT
from heeler_toolkit.internals import EMAIL_ADDRESS, Masker, counted, shorten

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))
_LAST_WORD = r'\s*(?:[!#-+\--~]{65,}|[^\s",]{1,64})$'  # some scripts have no spaces


def without_secrets(text: str) -> str:
    """Alerts leave the machine, and errors often quote a key."""
    return Masker([NoSensitiveDataLeaked()], AgentTrace(None, None)).text(text)


def without_addresses(text: str) -> str:
    return re.sub(EMAIL_ADDRESS, "[email]", text)


def excerpt(text: str, limit: int = 160) -> str:
    return shorten(without_secrets(text), limit)


def latest_error(error: str | None) -> str:
    """The store keeps only an error's start, whose last word may be half a key or an address."""
    if error and len(error) >= LONGEST_TEXT:
        error = re.sub(_LAST_WORD, "", without_secrets(error)) + "…"
    return f'; the latest error is "{excerpt(error)}"' if error else ""


def spoken(time: timedelta) -> str:
    seconds = ceil(time.total_seconds())
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("second", 1))
    return counted(round(seconds / size), unit)
