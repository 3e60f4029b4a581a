"""Live spans: the span processor, which gives each span to the capture in which it started.

A processor is not told two things: that a tracer provider is in use, global or not, and that a
span was sampled out. So ``watch_tracers`` also wraps the method by which the SDK starts every span.
This module needs the OpenTelemetry SDK.
"""

import os
import sys
import threading
import weakref
from asyncio import CancelledError
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, Tracer
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, StatusCode

from heeler.plugin import Event, Method, Recorder, Span, current_recorder, patch, snapshot
from heeler_otel._attributes import without_binary
from heeler_otel._dialects.logfire_streams import join_live_stream
from heeler_otel._envelopes.entries import SCOPE, note_dropped
from heeler_otel._messages import take_steps
from heeler_otel._review import review
from heeler_otel._spans import interpret, marks_a_step, plain_kind

_ADAPTER = "otel"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class _OpenSpan(NamedTuple):
    recorder: Recorder
    span: Span
    earlier_exception: int
    """The identity of the exception that was already in flight when the span started."""
    cleanup: weakref.ref[ReadableSpan]
    """Forgets a span that is discarded without being ended."""
    tree: list[Span]
    """This span's outermost captured ancestor, followed by all its descendants so far."""


# A span can end in any context. Keyed by the identity of its SpanContext, since seeded generators
# repeat ids, and shared by all processors, so that no span is recorded twice.
_open: dict[int, _OpenSpan] = {}
# The providers' groups of processors that have been given one of Heeler's.
_attached: weakref.WeakSet[SpanProcessor] = weakref.WeakSet()
_attach_lock = threading.Lock()


class HeelerSpanProcessor(SpanProcessor):
    """Sends a tracer provider's spans to the current ``heeler.capture()``, if there is one.

    A capture gives one to each provider that it sees in use.
    """

    def on_start(self, span: ReadableSpan, parent_context: Context | None = None) -> None:
        recorder = current_recorder(_ADAPTER, is_step=False)
        key = id(span.context)
        if recorder is None or key in _open:
            return
        with recorder.guard():
            if _is_left_to_another_hook(span.instrumentation_scope, span.attributes or {}):
                return
            # The rest, even what kind of step it is, may be set after the span has started.
            step = Span(
                id=_hex_id(span.context) or "",
                kind="custom",
                name=snapshot(span.name),
                started_at=_time(span.start_time),
            )
            if recorder.find(step.id):
                step.id += f"-{os.urandom(4).hex()}"
            parent = _open.get(id(span.parent))
            step.parent_id = parent.span.id if parent else _hex_id(span.parent)
            recorder.start(step)
            tree = parent.tree if parent else []
            tree.append(step)
            cleanup = weakref.ref(span, lambda _: _open.pop(key, None))
            _open[key] = _OpenSpan(recorder, step, id(sys.exception()), cleanup, tree)

    def on_end(self, span: ReadableSpan) -> None:
        if opened := _open.pop(id(span.context), None):
            with opened.recorder.guard():
                _fill_in(opened.span, span)
                for step in take_steps(opened.span):
                    opened.recorder.start(step, enter=False)
                join_live_stream(opened.recorder, opened.span)
                if opened.span is opened.tree[0]:
                    review(opened.tree, has_all_steps=False)
            with opened.recorder.guard():
                opened.recorder.end(opened.span, _interruption(opened))
        elif marks_a_step(span.attributes or ()):
            # This tells any open capture that a step of an agent ran outside it.
            current_recorder(_ADAPTER)


def _interruption(opened: _OpenSpan) -> BaseException | None:
    """Return the cancellation that is ending a span, if any. OpenTelemetry records none."""
    error = sys.exception()
    is_new = id(error) != opened.earlier_exception and opened.span.status == "ok"
    return error if is_new and isinstance(error, CancelledError | KeyboardInterrupt) else None


def _is_left_to_another_hook(
    scope: InstrumentationScope | None, attributes: Mapping[str, Any]
) -> bool:
    """Say whether Pydantic AI's own hook records this span's step. It sees more than the span."""
    return (
        scope is not None
        and scope.name == "pydantic-ai"
        and attributes.get("gen_ai.operation.name") != "embeddings"
        and current_recorder("pydantic-ai", is_step=False) is not None
    )


def _fill_in(span: Span, source: ReadableSpan) -> None:
    """Copy a span that has ended from the SDK's object, and translate it."""
    span.name = snapshot(source.name)
    span.ended_at = _time(source.end_time)
    span.attributes = _plain(source.attributes or {})
    span.attributes[SCOPE] = getattr(source.instrumentation_scope, "name", "")
    span.events = [
        Event(snapshot(event.name), _plain(event.attributes or {}), _time(event.timestamp))
        for event in source.events
    ]
    if source.status.status_code is StatusCode.ERROR:
        span.status = "error"
        span.error = snapshot(source.status.description or None)
    if any(event.dropped_attributes for event in source.events):
        span.gaps["steps"] = (
            f"an event of span {span.id} dropped attributes; raise OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT"
        )
    note_dropped(span, attributes=source.dropped_attributes, events=source.dropped_events)
    interpret(span, getattr(source._attributes, "max_value_len", None))


def _hex_id(context: SpanContext | None) -> str | None:
    return None if context is None else f"{context.span_id:016x}"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {snapshot(str(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return snapshot(without_binary(value))


def _time(nanoseconds: int | None) -> datetime | None:
    return None if nanoseconds is None else _EPOCH + timedelta(microseconds=nanoseconds // 1000)


def watch_tracers() -> None:
    """From now on, attach a processor to each provider that starts a span inside a capture."""
    patch(Tracer, "start_span", _watching)


def _watching(start_span: Method) -> Method:
    def start_watched(self: Tracer, *args: Any, **kwargs: Any) -> Any:
        recorder = current_recorder(_ADAPTER, is_step=False)
        if recorder is None:
            return start_span(self, *args, **kwargs)
        with recorder.guard():
            _attach(self)
        span = start_span(self, *args, **kwargs)
        with recorder.guard():
            if not span.is_recording() and (name := _name_of_lost_step(self, *args, **kwargs)):
                recorder.report(
                    "steps",
                    f"the span {name!r} was sampled out; sample every span in tests "
                    "(OTEL_TRACES_SAMPLER=always_on), or leave otel out of capture(adapters=...)",
                )
        return span

    return start_watched


def _attach(tracer: Tracer) -> None:
    """Add a processor to those that a tracer shares with its provider."""
    processors = tracer.span_processor
    with _attach_lock:
        if processors not in _attached:
            processors.add_span_processor(HeelerSpanProcessor())
            _attached.add(processors)


def _name_of_lost_step(
    tracer: Tracer,
    name: str,
    context: object = None,
    kind: object = None,
    attributes: Any = None,
    *_: object,
    **__: object,
) -> str | None:
    """Return the name of a span that was sampled out, or None if it is surely no missing step.

    The parameters are those of ``Tracer.start_span``.
    """
    attributes = attributes or {}
    if _is_left_to_another_hook(tracer._instrumentation_scope, attributes):
        return None
    is_step = any(key.startswith(("gen_ai.", "mcp.", "openinference.")) for key in attributes)
    if plain_kind(attributes) and not is_step:
        return None
    return name or "(unnamed)"
