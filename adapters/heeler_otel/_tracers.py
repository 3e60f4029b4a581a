"""Watching the SDK start spans, for the two things that no processor is told.

One is that a provider is in use, global or not. The other is that a span was sampled out.
"""

import threading
from typing import Any
from weakref import WeakSet

from opentelemetry.sdk.trace import SpanProcessor, Tracer

from heeler.plugin import Method, current_recorder, patch
from heeler_otel._processor import ADAPTER, HeelerSpanProcessor, left_to_another_hook
from heeler_otel._spans import plain_kind

_attaching = threading.Lock()
_attached: WeakSet[SpanProcessor] = WeakSet()


def watch_tracers() -> None:
    patch(Tracer, "start_span", _watching)


def _watching(start_span: Method) -> Method:
    def start_watched(self: Tracer, *args: Any, **kwargs: Any) -> Any:
        recorder = current_recorder(ADAPTER, is_step=False)
        if recorder is None:
            return start_span(self, *args, **kwargs)
        with recorder.guard():
            _attach(self)
        span = start_span(self, *args, **kwargs)
        with recorder.guard():
            if not span.is_recording() and (name := _lost_step(self, *args, **kwargs)):
                recorder.report(
                    "steps",
                    f"the span {name!r} was sampled out; sample every span in tests "
                    "(OTEL_TRACES_SAMPLER=always_on), or leave otel out of capture(adapters=...)",
                )
        return span

    return start_watched


def _attach(tracer: Tracer) -> None:
    """Join the processors that a tracer shares with its provider."""
    processors = tracer.span_processor
    with _attaching:
        if processors not in _attached:
            processors.add_span_processor(HeelerSpanProcessor())
            _attached.add(processors)


def _lost_step(
    tracer: Tracer,
    name: str,
    context: object = None,
    kind: object = None,
    attributes: Any = None,
    *_: object,
    **__: object,
) -> str | None:
    """Name a span that was not recorded, unless it is plain that the capture does not miss it."""
    attributes = attributes or {}
    if left_to_another_hook(tracer._instrumentation_scope, attributes):
        return None
    is_step = any(key.startswith(("gen_ai.", "mcp.", "openinference.")) for key in attributes)
    return None if plain_kind(attributes) and not is_step else name or "(unnamed)"
