"""What every kind of LangChain run has in common: its id, its parent, and how it can fail.

LangChain calls each chain, model call and tool call a "run". Here that is a `Step`, and its span
has the run's id.
"""

from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from langchain_core.runnables.config import var_child_runnable_config
from msgspec import Struct

from heeler.plugin import Event, Recorder, Span
from heeler_payloads import control_flow_status

ADAPTER = "langchain"


class Step(Struct):
    """A run that has started."""

    recorder: Recorder
    span: Span
    parent: Span | None
    """The span of the LangChain run around this one."""
    details: dict[str, Any]
    """The latest callback's keyword arguments."""


def fail(step: Step, error: BaseException) -> None:
    """End a step with an error, unless LangGraph only raised it to pause or to steer the graph."""
    if status := control_flow_status(error):
        step.span.status = status
    else:
        step.recorder.end(step.span, error)


def add_call_event(span: Span, event: str, name: str | None, call_id: str | None) -> None:
    """Add an event about a tool call, such as ``PENDING``, for assembly to read."""
    span.events.append(Event(event, {"name": name, "id": call_id}, datetime.now(UTC)))


def span_id(run_id: Any) -> str:
    """Return a run's id as text, or "" for no run. It is a UUID, unless the user chose it."""
    if isinstance(run_id, UUID):
        return run_id.int.to_bytes(16).hex()  # twice as fast as run_id.hex
    if run_id is None:
        return ""
    return getattr(run_id, "hex", None) or str(run_id)


def enclosing_run() -> str:
    """Return the id of the LangChain run that the running code is inside."""
    return span_id(getattr(_manager(), "parent_run_id", None))


def enclosing_recorders() -> list[Recorder]:
    """Return the recorder of each handler of Heeler's on the run around the running code."""
    return recorders_of(_manager(), enclosing_run())


def recorders_of(manager: Any, run: str) -> list[Recorder]:
    """Return the recorder that each handler of Heeler's in a callback manager has for a run."""
    handlers = getattr(manager, "handlers", ())
    # The method has an underscore only to stay out of HeelerCallbackHandler's public names.
    own = (handler for handler in handlers if hasattr(type(handler), "_heeler_recorder"))
    return [recorder for handler in own if (recorder := handler._heeler_recorder(run))]


def _manager() -> Any:
    config = var_child_runnable_config.get()
    return config.get("callbacks") if config else None
