"""What all kinds of run have in common: their place, and the ways in which they can stop."""

from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from heeler.plugin import Event, Recorder, Span
from heeler_langchain._conventions import CONTROL_FLOW


class Step(Struct):
    """One callback's view of a run."""

    recorder: Recorder
    span: Span
    parent: Span | None
    """The span of the LangChain run around this one. Of the endings, only a chain's has it."""
    details: dict[str, Any]
    """The callback's keyword arguments."""


def fail(step: Step, error: BaseException) -> None:
    for kind in type(error).__mro__:
        if status := CONTROL_FLOW.get(kind.__name__):
            step.span.status = status
            return
    step.recorder.end(step.span, error)


def note(span: Span, event: str, name: str | None, call_id: str | None, **more: Any) -> None:
    """Tell assembly something about a tool call."""
    span.events.append(Event(event, {"name": name, "id": call_id, **more}, datetime.now(UTC)))
