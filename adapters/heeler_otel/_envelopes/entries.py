"""What every envelope is read into."""

from typing import Any, Literal

from msgspec import Struct, field

from heeler import HeelerError
from heeler.plugin import Event, Span

MALFORMED = (HeelerError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What reading a value of the wrong shape may raise."""
NO_TRACE = "-"
"""Stands for the trace id of rows that were queried without theirs."""

Unrecorded = Literal["parent", "end", "status"]


class Exported(Struct):
    """A span that has only its ids, name, times, status, attributes and events."""

    trace_id: str
    span: Span
    resource: dict[str, Any] = field(default_factory=dict)
    remote: bool = False
    """Its parent is in another process, and so may be in no export at hand."""
    unrecorded: frozenset[Unrecorded] = frozenset()
    """What the row has no column for, which is not the same as the span having none."""
    wrapper: dict[str, Any] = field(default_factory=dict)
    """What the user's own object around the span says of the run."""


class Logged(Struct):
    """An event of a span that was exported apart from it, as a log record."""

    trace_id: str
    span_id: str
    event: Event
    nanoseconds: int
    """Finer than the event's time, since a prompt's messages are told apart by their order."""


class Lost(Struct):
    """A span or an event that cannot be read, and the traces that it may be of, if known."""

    why: str
    trace_ids: tuple[str, ...] = ()
    alone: bool = True
    """Otherwise the framing broke, and any number of spans went with it."""


Entry = Exported | Logged | Lost


def cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{error} is missing"
    if isinstance(error, AttributeError | TypeError):
        return f"a field has the wrong type ({error})"
    return str(error)
