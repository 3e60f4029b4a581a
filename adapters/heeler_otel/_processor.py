"""The span processor, which gives each span to the capture in which it started."""

import os
import sys
import weakref
from asyncio import CancelledError
from collections.abc import Mapping
from typing import Any, NamedTuple

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from heeler.plugin import Recorder, Span, current_recorder
from heeler_otel._logfire import join_stream
from heeler_otel._messages import take_steps
from heeler_otel._review import review
from heeler_otel._sdk_spans import fill_in, hex_id, opening
from heeler_otel._spans import marks_a_step

ADAPTER = "otel"


class _Open(NamedTuple):
    recorder: Recorder
    span: Span
    handling: int
    """The identity of the exception that was already in flight when the span started."""
    watch: weakref.ref[ReadableSpan]
    """Forgets a span that is discarded without being ended."""
    family: list[Span]
    """The spans so far under the outermost one that the capture has, which is the first."""


# A span can end in any context. Keyed by the identity of its SpanContext, since seeded generators
# repeat ids, and shared by all processors, so that a second one adds nothing.
_open: dict[int, _Open] = {}


class HeelerSpanProcessor(SpanProcessor):
    """Sends a tracer provider's spans to the current ``heeler.capture()``, if there is one.

    A capture gives one to each provider that it sees in use.
    """

    def on_start(self, span: ReadableSpan, parent_context: Context | None = None) -> None:
        recorder, key = current_recorder(ADAPTER, is_step=False), id(span.context)
        if recorder is None or key in _open:
            return
        with recorder.guard():
            if left_to_another_hook(span.instrumentation_scope, span.attributes or {}):
                return
            step = opening(span)
            if recorder.find(step.id):
                step.id += f"-{os.urandom(4).hex()}"
            parent = _open.get(id(span.parent))
            step.parent_id = parent.span.id if parent else hex_id(span.parent)
            recorder.start(step)
            family = parent.family if parent else []
            family.append(step)
            watch = weakref.ref(span, lambda _: _open.pop(key, None))
            _open[key] = _Open(recorder, step, id(sys.exception()), watch, family)

    def on_end(self, span: ReadableSpan) -> None:
        if opened := _open.pop(id(span.context), None):
            with opened.recorder.guard():
                fill_in(opened.span, span)
                for step in take_steps(opened.span):
                    opened.recorder.start(step, enter=False)
                join_stream(opened.recorder, opened.span)
                if opened.span is opened.family[0]:
                    review(opened.family, is_all=False)
            with opened.recorder.guard():
                opened.recorder.end(opened.span, _interruption(opened))
        elif marks_a_step(span.attributes or ()):
            # This tells any open capture that a step of an agent ran outside it.
            current_recorder(ADAPTER)


def _interruption(opened: _Open) -> BaseException | None:
    """OpenTelemetry records no error for a cancellation, so the step would pass for finished."""
    error = sys.exception()
    is_new = id(error) != opened.handling and opened.span.status == "ok"
    return error if is_new and isinstance(error, CancelledError | KeyboardInterrupt) else None


def left_to_another_hook(scope: InstrumentationScope | None, attributes: Mapping[str, Any]) -> bool:
    """Pydantic AI's own hook records its runs, and sees more than their spans hold."""
    return (
        scope is not None
        and scope.name == "pydantic-ai"
        and attributes.get("gen_ai.operation.name") != "embeddings"
        and current_recorder("pydantic-ai", is_step=False) is not None
    )
