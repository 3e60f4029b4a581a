"""The decisions that people give to HumanInTheLoopMiddleware.

No callback says which calls it held or what was decided, and an approval leaves no mark in the
state. So the ``interrupt`` that its module calls is wrapped. The wrapper changes nothing, and
does nothing for a run that has no handler of Heeler's.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import wraps
from typing import Any

from heeler.plugin import PENDING, Span, snapshot
from heeler_langchain._decisions import decision_events
from heeler_langchain._runs import enclosing_handlers, enclosing_run
from heeler_langchain._steps import note

_MIDDLEWARE = "langchain.agents.middleware.human_in_the_loop"
_Call = dict[str, Any]
_wrapping = threading.Lock()


def watch_reviews() -> None:
    """Call this as a graph starts, when any middleware in it has been imported."""
    module: Any = sys.modules.get(_MIDDLEWARE)
    with _wrapping:
        interrupt = getattr(module, "interrupt", None)
        if interrupt is not None and not hasattr(interrupt, "watched_by_heeler"):
            module.interrupt = _watched(interrupt)


def _watched(interrupt: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(interrupt)
    def ask(value: Any, *args: Any, **kwargs: Any) -> Any:
        answer = None
        try:
            answer = interrupt(value, *args, **kwargs)
        finally:
            _tell_handlers(value, answer)
        return answer

    ask.watched_by_heeler = True  # type: ignore[attr-defined]
    return ask


def _tell_handlers(request: Any, answer: Any) -> None:
    run = enclosing_run()
    for handler in enclosing_handlers():
        if hasattr(type(handler), "_heeler_recorder") and (
            recorder := handler._heeler_recorder(run)
        ):
            with recorder.guard():
                if node := recorder.find(run):
                    _record(node, snapshot(request), snapshot(answer))


def _record(node: Span, request: dict[str, Any], answer: Any) -> None:
    batched = "action_requests" in request
    waiting = node.attributes.get("tool_calls", [])
    held: list[_Call | None] = (
        list(_calls_named(request["action_requests"], waiting))
        if batched
        else [{"name": request["name"], "id": request["tool_call_id"]}]
    )
    if answer is None:
        for call in filter(None, waiting if batched else held):
            note(node, PENDING, call["name"], call["id"])
        return
    decisions = answer.get("decisions", []) if batched and isinstance(answer, dict) else [answer]
    if len(decisions) == len(held):  # or else the middleware is about to raise
        for call, decision in zip(held, decisions, strict=True):
            if call and isinstance(decision, dict):
                node.events += decision_events(call, decision, datetime.now(UTC))


def _calls_named(actions: list[_Call], waiting: list[_Call]) -> Iterator[_Call | None]:
    """A batch lists calls in the model's order, but without their ids."""
    left = list(waiting)
    for action in actions:
        wanted = action["name"], action.get("args", action.get("arguments"))
        call = next((call for call in left if (call["name"], call["args"]) == wanted), None)
        if call:
            left.remove(call)
        yield call
