"""The input and error that the list of runs shows, with their secrets masked.

A row has only the start of each, and it may take the rest of the run to know that a word is a
password. So the run is read, unless it is so long that the list would wait for it.
"""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Row

from heeler import AgentTrace, HeelerError
from heeler_monitor._store.database import Database
from heeler_monitor._store.figures import storable
from heeler_monitor._store.listing import fetch
from heeler_toolkit.internals import Masker, redacted

_MOST_CALLS = 100
_MOST_REMEMBERED = 5000
_LAST_WORD = re.compile(r"[!-~]+$")


class Texts(NamedTuple):
    input: str | None
    error: str | None


class RowTexts:
    """``of`` remembers its answers. A row has its run's revision, so none goes out of date."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.of = lru_cache(_MOST_REMEMBERED)(self._masked)

    def _masked(self, row: Row[Any]) -> Texts:
        trace = self._trace_of(row)
        if not Masker((), trace).has_nothing_to_mask([trace.input, trace.error]):
            (trace,) = redacted([trace])
        return Texts(trace.input and storable(trace.input), trace.error and storable(trace.error))

    def _trace_of(self, row: Row[Any]) -> AgentTrace:
        if (row.tool_calls or 0) <= _MOST_CALLS:
            with suppress(HeelerError):  # a damaged run is still listed
                return fetch(self._database, row.id)
        return AgentTrace(_whole_words(row.input), None, error=_whole_words(row.error))


def _whole_words(text: str | None) -> str | None:
    """A text that fills its column may end in half of a key, which would not be known for one."""
    if text and storable(f"{text} ") == text:
        return _LAST_WORD.sub("…", text)
    return text
