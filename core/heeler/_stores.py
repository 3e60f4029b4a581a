"""Reaching a store of traces, which a plugin provides.

A store is named by a URL, whose scheme picks the plugin, or by a file, which is SQLite's. The core
knows only the ``Store`` protocol, so capture can send runs to one without importing the monitor.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Protocol, TypedDict, Unpack, overload

from heeler._errors import HeelerError, unknown
from heeler._json import as_text
from heeler._registry import entry_points, load_plugin
from heeler._schema.trace import AgentTrace
from heeler._text import counted

ACTION_KEY = "heeler.action"
"""The metadata key that says which of an agent's jobs a run did."""
UNNAMED = "unnamed"
_DEFAULT_ACTION = "run"

Location = str | os.PathLike[str]
_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9]+)(?:\+\w+)?://")


class NoSuchTraceError(HeelerError):
    """No stored run has the id, or several have ids that start with it."""


class StoreBusyError(HeelerError):
    """The store is locked, full or out of reach, so the same call may work later."""


class TooLargeError(HeelerError):
    """The store takes nothing this large."""


class Filters(TypedDict, total=False):
    """``since`` is included, ``until`` is not. ``before`` is a run's id, ``finding`` a rule's."""

    name: str | None
    action: str | None
    status: str | None
    since: datetime | None
    until: datetime | None
    before: str | None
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


class Traces(Sequence[AgentTrace]):
    """Like a list, but each trace is read when it is asked for."""

    def __init__(
        self, ids: Sequence[str], read: Callable[[Sequence[str]], Iterator[AgentTrace]]
    ) -> None:
        self._ids = ids
        self._read = read

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[AgentTrace]:
        return self._read(self._ids)

    @overload
    def __getitem__(self, at: int) -> AgentTrace: ...
    @overload
    def __getitem__(self, at: slice) -> "Traces": ...
    def __getitem__(self, at: int | slice) -> "AgentTrace | Traces":
        if isinstance(at, slice):
            return Traces(self._ids[at], self._read)
        for trace in self._read([self._ids[at]]):
            return trace
        raise NoSuchTraceError(f"the run {self._ids[at]!r} is no longer in the store")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Traces) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'stored trace')}>"


def agent_of(trace: AgentTrace) -> str:
    """Return the name of the agent under which a store files a run."""
    return trace.name or as_text(trace.metadata.get("service.name") or UNNAMED)


def action_of(trace: AgentTrace) -> str:
    return as_text(trace.metadata.get(ACTION_KEY) or _DEFAULT_ACTION)


def resolve_location(location: Location | None) -> str | None:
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
    location = resolve_location(location)
    scheme = scheme_of(location)
    if scheme not in entry_points("stores"):
        raise HeelerError(unknown("kind of store", scheme, entry_points("stores")))
    store: Store = load_plugin("stores", scheme)(location, create=create)
    return store
