"""Pieces of an incident's message, and masking what an alert must not carry.

Alerts leave the machine, and errors often quote a key. Text is masked before it is shortened, since
half a key is no longer recognised as one.
"""

import re
from datetime import timedelta
from math import ceil

from heeler import AgentTrace, NoSensitiveDataLeaked
from heeler_monitor._store.tables import LONGEST_TEXT
from heeler_toolkit.internals import EMAIL_ADDRESS, Masker, counted, shorten

_SECONDS_IN = {"day": 86_400, "hour": 3600, "minute": 60}
# A text's last word: a long run of ASCII, or else at most 64 characters, since some scripts have no
# spaces. A quotation mark or a comma ends a word too.
_LAST_WORD = re.compile(r'\s*(?:[!#-+\--~]{65,}|[^\s",]{1,64})$')


def without_secrets(text: str) -> str:
    return Masker([NoSensitiveDataLeaked()], AgentTrace(None, None)).text(text)


def without_addresses(text: str) -> str:
    return re.sub(EMAIL_ADDRESS, "[email]", text)


def excerpt(text: str, limit: int = 160) -> str:
    return shorten(without_secrets(text), limit)


def latest_error(error: str | None) -> str:
    """Return the clause that quotes a stored error, if there is one.

    The store keeps only an error's start, whose last word may be half a key or an address.
    """
    if error and len(error) >= LONGEST_TEXT:
        error = _LAST_WORD.sub("", without_secrets(error)) + "…"
    return f'; the latest error is "{excerpt(error)}"' if error else ""


def show_duration(duration: timedelta) -> str:
    """Use the largest unit of which there are at least two: "90 minutes", but "3 hours"."""
    seconds = ceil(duration.total_seconds())
    for unit, length in _SECONDS_IN.items():
        if seconds >= 2 * length:
            return counted(round(seconds / length), unit)
    return counted(seconds, "second")


def show_characters(count: float) -> str:
    return counted(round(count), "character")
