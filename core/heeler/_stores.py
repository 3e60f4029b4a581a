"""Reaching a store of traces, which a plugin provides."""

import os
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Protocol, TypedDict, Unpack

from heeler._errors import HeelerError, unknown
from heeler._registry import entry_points, load_plugin
from heeler._schema.trace import AgentTrace

ACTION_KEY = "heeler.action"
"""The metadata key that says which of an agent's jobs a run did."""
INPUT_HASH_KEY, OUTPUT_LENGTH_KEY = "heeler.input_hash", "heeler.output_length"
"""The metadata keys that stand in for text that was not kept."""

Location = str | os.PathLike[str]
_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9]+)(?:\+\w+)?://")


class Filters(TypedDict, total=False):
    """``since`` is included and ``until`` is not. ``finding`` is a rule's id."""

    name: str | None
    action: str | None
    status: str | None
    since: datetime | None
    until: datetime | None
    finding: str | None
    search: str | None
    limit: int | None


class Store(Protocol):
    """Keeps traces. Whatever goes wrong is a HeelerError."""

    def save(self, traces: Iterable[AgentTrace]) -> object:
        """Keep them for good. Saving a trace again changes nothing."""

    def get_trace(self, trace_id: str) -> AgentTrace:
        """Return the trace with this id, or else the only one whose id starts with it."""

    def list_traces(self, **filters: Unpack[Filters]) -> Sequence[AgentTrace]:
        """Return the traces that meet every filter, newest first."""


def chosen(location: Location | None) -> str | None:
    """Return the file or URL that is given, or else in HEELER_DB. None is the default file."""
    if location is None:
        return os.environ.get("HEELER_DB") or None
    if not isinstance(location, str | os.PathLike):
        raise HeelerError(f"a store is named by a file or a URL, not {type(location).__name__}")
    if location == "":  # such as an unset variable
        raise HeelerError("the store's name is empty")
    return os.fspath(location)


def scheme_of(location: str | None) -> str:
    found = _SCHEME.match(location or "")
    return found[1].lower() if found else "sqlite"


def connect(location: Location | None = None, *, create: bool = True) -> Store:
    scheme = scheme_of(location := chosen(location))
    if scheme not in entry_points("stores"):
        raise HeelerError(unknown("kind of store", scheme, entry_points("stores")))
    store: Store = load_plugin("stores", scheme)(location, create=create)
    return store
