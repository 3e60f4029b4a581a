"""The pair of handlers that a dispatcher needs: one for spans and one for events."""

import threading
from collections.abc import Callable
from inspect import BoundArguments
from typing import Any

from llama_index_instrumentation import get_dispatcher
from llama_index_instrumentation.dispatcher import Dispatcher
from llama_index_instrumentation.event_handlers import BaseEventHandler
from llama_index_instrumentation.span_handlers import NullSpanHandler

from heeler import HeelerError
from heeler_llamaindex._signals import Entered, Exited, Happened, Signal

_changing = threading.Lock()


class Listener:
    """Passes all that a dispatcher says to one function, and keeps none of it."""

    def __init__(self, send: Callable[[Signal], None], dispatcher: Dispatcher | None = None):
        if not isinstance(dispatcher, Dispatcher | None):
            raise HeelerError(f"expected a LlamaIndex Dispatcher, not {type(dispatcher).__name__}")
        self._dispatcher = dispatcher or get_dispatcher()
        self._spans, self._events = _span_handler(send), _event_handler(send)

    def attach(self) -> None:
        dispatcher = self._dispatcher
        with _changing:
            if all(handler is not self._spans for handler in dispatcher.span_handlers):
                dispatcher.add_span_handler(self._spans)
            if all(handler is not self._events for handler in dispatcher.event_handlers):
                dispatcher.add_event_handler(self._events)

    def detach(self) -> None:
        dispatcher = self._dispatcher
        # New lists, since another thread may be going through the old ones.
        with _changing:
            spans, events = dispatcher.span_handlers, dispatcher.event_handlers
            dispatcher.span_handlers = [h for h in spans if h is not self._spans]
            dispatcher.event_handlers = [h for h in events if h is not self._events]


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
            send(Happened(event.span_id or "", event))

    return HeelerEvents()
