"""What the hook's patches share: wrapping a method, recording a block, and noting approvals.

An error in recording never reaches the agent. An exception that only pauses the run, such as
``ApprovalRequired``, is not recorded as a failure.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal

from pydantic_ai.tools import ToolApproved, ToolDenied

from heeler.plugin import (
    APPROVAL,
    DENIED,
    PENDING,
    Event,
    Method,
    Recorder,
    Span,
    SpanKind,
    current_recorder,
    patch,
    snapshot,
)
from heeler_payloads import control_flow_status

ADAPTER = "pydantic-ai"

# The module that has ToolManager, which differs between releases.
_MANAGER_MODULES = ("pydantic_ai.tool_manager", "pydantic_ai._tool_manager")


def patch_own(owner: type, name: str, wrap: Callable[[Method], Method]) -> None:
    """Patch a method only if the class itself defines it, as not every release or model does."""
    if callable(vars(owner).get(name)):
        patch(owner, name, wrap)


def for_every_subclass(base: type[Any], change: Callable[[type[Any]], None]) -> None:
    """Change a class and then its subclasses, even those that are defined later."""
    original = vars(base).get("__init_subclass__")

    def init_subclass(cls: Any, /, **kwargs: Any) -> None:
        if original:
            original.__get__(None, cls)(**kwargs)
        else:
            super(base, cls).__init_subclass__(**kwargs)
        change(cls)

    base.__init_subclass__ = classmethod(init_subclass)  # type: ignore[assignment]
    classes = [base]
    for known in classes:  # the list grows, to reach the subclasses of subclasses
        change(known)
        classes += known.__subclasses__()


def tool_manager_class() -> Any:
    module = next(filter(find_spec, _MANAGER_MODULES), _MANAGER_MODULES[0])
    return import_module(module).ToolManager


def reporting_gap(gap: Literal["steps", "usage"], why: str) -> Callable[[Method], Method]:
    """Return a wrapper that reports a gap, for a method whose work the hook cannot follow."""

    def wrapper(method: Method) -> Method:
        def report(self: Any, *args: Any, **kwargs: Any) -> Any:
            if recorder := current_recorder(ADAPTER):
                recorder.report(gap, why)
            return method(self, *args, **kwargs)

        return report

    return wrapper


@contextmanager
def step(
    recorder: Recorder, kind: SpanKind, name: str, *, parent: Span | None = None, enter: bool = True
) -> Iterator[Span]:
    """Record a block. An exception fails the span, unless its status has been set already."""
    span = Span(id=os.urandom(8).hex(), kind=kind, name=name)
    with recorder.guard():
        parent = parent or recorder.enclosing()
        span.parent_id = parent.id if parent else None
        recorder.start(span, enter=enter)
    failure = None
    try:
        yield span
    except BaseException as error:
        span.status = control_flow_status(error) or span.status
        failure = error if span.status == "ok" else None
        raise
    finally:
        with recorder.guard():
            recorder.end(span, failure)
        del failure  # its traceback holds this frame


def record_decisions(recorder: Recorder, calls: Iterable[Any], results: Any) -> None:
    """Record what a ``DeferredToolResults`` says of these calls."""
    events = []
    now = datetime.now(UTC)
    for call in {call.tool_call_id: call for call in calls}.values():
        decision = results.approvals.get(call.tool_call_id)
        if decision is True or isinstance(decision, ToolApproved):
            events.append(Event(APPROVAL, _id_and_name(call) | {"approved": True}, now))
        elif decision is False or isinstance(decision, ToolDenied):
            events.append(Event(DENIED, _id_and_name(call), now))
    if events:
        with step(recorder, "custom", "approval") as span:
            span.events = events


def pause(span: Span, calls: Iterable[Any]) -> None:
    span.status = "paused"
    span.events += [Event(PENDING, _id_and_name(call)) for call in calls]


def _id_and_name(call: Any) -> dict[str, Any]:
    return {"id": snapshot(call.tool_call_id), "name": snapshot(call.tool_name)}
