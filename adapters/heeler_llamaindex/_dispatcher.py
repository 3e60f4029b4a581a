"""Listening to a LlamaIndex dispatcher, and passing on what it says as plain records.

A dispatcher needs two handlers, one for spans and one for events. A `Listener` is the pair, and
sends each `Signal` to one function.
"""

import re
import threading
from collections.abc import Callable
from inspect import BoundArguments
from typing import Any, NamedTuple

from llama_index_instrumentation import get_dispatcher
from llama_index_instrumentation.dispatcher import Dispatcher
from llama_index_instrumentation.event_handlers import BaseEventHandler
from llama_index_instrumentation.span_handlers import NullSpanHandler

from heeler import HeelerError

_UUID_SUFFIX = re.compile(r"-[0-9a-f-]{36}\Z")
_handlers_lock = threading.Lock()


class Entered(NamedTuple):
    """An instrumented function was called. Its id is its qualified name and a UUID."""

    id: str
    parent_id: str | None
    instance: Any
    arguments: dict[str, Any]

    @property
    def name(self) -> str:
        return _UUID_SUFFIX.sub("", self.id)

    @property
    def method(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def first_argument(self) -> Any:
        return next(iter(self.arguments.values()), None)


class Exited(NamedTuple):
    """An instrumented function returned or raised."""

    id: str
    result: Any = None
    error: BaseException | None = None


class Fired(NamedTuple):
    """An event was fired for the span with this id."""

    id: str
    event: Any


Signal = Entered | Exited | Fired


class Listener:
    """Passes all that a dispatcher says to one function, and keeps none of it."""

    def __init__(self, send: Callable[[Signal], None], dispatcher: Dispatcher | None = None):
        if not isinstance(dispatcher, Dispatcher | None):
            raise HeelerError(f"expected a LlamaIndex Dispatcher, not {type(dispatcher).__name__}")
        self._dispatcher = dispatcher or get_dispatcher()
        self._spans = _span_handler(send)
        self._events = _event_handler(send)

    def attach(self) -> None:
        dispatcher = self._dispatcher
        with _handlers_lock:
            if all(handler is not self._spans for handler in dispatcher.span_handlers):
                dispatcher.add_span_handler(self._spans)
            if all(handler is not self._events for handler in dispatcher.event_handlers):
                dispatcher.add_event_handler(self._events)

    def detach(self) -> None:
        dispatcher = self._dispatcher
        # New lists, since another thread may be going through the old ones.
        with _handlers_lock:
            dispatcher.span_handlers = _without(self._spans, dispatcher.span_handlers)
            dispatcher.event_handlers = _without(self._events, dispatcher.event_handlers)


def _without(unwanted: object, handlers: list[Any]) -> list[Any]:
    return [handler for handler in handlers if handler is not unwanted]


def _span_handler(send: Callable[[Signal], None]) -> NullSpanHandler:
    class HeelerSpans(NullSpanHandler):
        def span_enter(  # type: ignore[override]
            self,
            id_: str,
            bound_args: BoundArguments,
            instance: Any = None,
            parent_id: str | None = None,
            **_: Any,
        ) -> None:
            send(Entered(id_, parent_id, instance, bound_args.arguments))

        def span_exit(self, id_: str, result: Any = None, **_: Any) -> None:  # type: ignore[override]
            send(Exited(id_, result))

        def span_drop(self, id_: str, err: Any = None, **_: Any) -> None:  # type: ignore[override]
            send(Exited(id_, error=err or RuntimeError("the span was dropped")))

    return HeelerSpans()


def _event_handler(send: Callable[[Signal], None]) -> BaseEventHandler:
    class HeelerEvents(BaseEventHandler):
        def handle(self, event: Any, **_: Any) -> None:
            send(Fired(event.span_id or "", event))

    return HeelerEvents()
