"""The `Recorder`, through which a hook writes spans into the capture of the running code."""

from contextlib import AbstractContextManager
from typing import Any

from msgspec import Struct

from heeler._assembly.assemble import assemble
from heeler._capture import missed_steps, processes
from heeler._capture.generators import current_place, move_to, place_of_step
from heeler._capture.recording import EnteredSpan, Place, Recording, new_id, now
from heeler._errors import describe
from heeler._json import dumps, loads
from heeler._registry import warn
from heeler._schema.sharing import MessagePool, is_worth_sharing
from heeler._schema.spans import Gap, Run, Span
from heeler._schema.trace import AgentTrace


class Recorder:
    """One adapter's way into a capture. Get it from ``current_recorder``.

    ``Recorder(adapter)`` instead makes one that belongs to no capture, for a handler that the user
    attaches by hand; ``finish`` then gives its trace.
    """

    def __init__(self, adapter: str | None, _recording: Recording | None = None) -> None:
        self._adapter = adapter
        self._recording = _recording or Recording()
        self._standalone = _recording is None

    @property
    def state(self) -> dict[str, Any]:
        """What hooks remember between steps, each under its own key, until the capture ends."""
        return self._recording.state if self._recording.is_open else {}

    def start(self, span: Span, *, enter: bool = True) -> Span:
        """Record a span, which the hook goes on filling in until it calls ``end``.

        Give it the parent that your framework names. If another adapter's span, or the user's, has
        been entered since, that becomes the parent instead, so that all of them make one tree. With
        ``enter``, what others record next in this context goes inside this span.
        """
        span.started_at = span.started_at or now()
        place = None if self._standalone else current_place()
        entered = _still_open(place.entered if place else None)
        parent = self.find(span.parent_id)
        own = self._adapter
        foreign = entered  # becomes the innermost open span that is not this adapter's
        while foreign and ((own is not None and foreign.adapter == own) or foreign.span.ended_at):
            foreign = foreign.outer
        if foreign and foreign.span.id != span.id and not _started_after(parent, foreign.span):
            parent = foreign.span
        span.parent_id = parent.id if parent else None
        for recording in self._recording.listening(self._adapter):
            recording.spans[span.id] = span
        if enter and place:
            move_to(Place(place.recording, EnteredSpan(span, self._adapter, entered)))
        return span

    def end(self, span: Span, error: BaseException | str | None = None) -> None:
        span.ended_at = span.ended_at or now()
        if is_worth_sharing(_outermost(self).spans):
            with self.guard():
                pool_of(self).share_in(span)
        if error is not None:
            span.status = "error"
            span.error = snapshot(error if isinstance(error, str) else describe(error))

    def find(self, span_id: str | None) -> Span | None:
        """Return a span recorded earlier, so that a hook need keep nothing itself."""
        if span_id:
            if span := self._recording.spans.get(span_id):
                return span
            for recording in self._recording.listening(self._adapter):
                if span := recording.spans.get(span_id):
                    return span
        return None

    def enclosing(self) -> Span | None:
        """Return the open span that the running code is inside, for a framework that names none."""
        place = None if self._standalone else current_place()
        entered = _still_open(place.entered if place else None)
        return entered.span if entered else None

    def report(self, gap: Gap, why: str) -> None:
        """Say what could not be recorded, and how the user can have it recorded."""
        for recording in self._recording.listening(self._adapter):
            recording.gaps.setdefault(gap, why)

    def guard(self) -> AbstractContextManager[None]:
        """Put this around all of a hook's own work: a fault is logged and becomes a gap."""
        return _Guard(self, self._adapter)

    def finish(self) -> AgentTrace:
        """Close a recorder that belongs to no capture, and return its trace."""
        return assemble(self._recording.close(Run(id=new_id(32), spans=[])))


class _Guard(Struct):
    """Turns a hook's exception into a gap. ``contextmanager`` would cost several times as much."""

    recorder: Recorder
    adapter: str | None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        why = f"the {self.adapter or 'span'} hook failed: {describe(error)}"
        warn(why, error)
        self.recorder.report("steps", why)
        return True


def current_recorder(adapter: str | None, *, is_step: bool = True) -> Recorder | None:
    """Return the running code's recorder for an adapter, or None if no capture wants one.

    Asking says that an agent is making a step here. If the code is outside any capture, an open
    capture that may have handed it the work gets the gap ``steps``. Pass ``is_step=False`` for an
    event that may have nothing to do with an agent, such as any HTTP request.
    """
    return recorder_for(adapter, missed_steps.AGENT_STEP if is_step else None)


def recorder_for(adapter: str | None, step_name: str | None) -> Recorder | None:
    """Return a recorder, or None. A ``step_name`` tells other captures that they miss a step."""
    place = current_place()
    if place and step_name is not None:
        place = place_of_step(place)
    inside = place.recording.listening(None) if place else []
    if step_name is not None:
        missed_steps.note_step(adapter, step_name, inside)
        processes.note_step()
    if place and inside and (inside[0].adapters is None or place.recording.listening(adapter)):
        return Recorder(adapter, place.recording)
    return None


def pool_of(recorder: Recorder) -> MessagePool:
    """Return the messages that a capture's spans share, with those of the captures around it."""
    recording = _outermost(recorder)
    state = recording.state if recording.is_open else {}
    pool: MessagePool | None = state.get("heeler.messages")
    return pool or state.setdefault("heeler.messages", MessagePool())


def _outermost(recorder: Recorder) -> Recording:
    own = recorder._recording
    return own if own.outer is None else (own.listening(None) or [own])[-1]


def snapshot(value: Any) -> Any:
    """Copy a value as plain JSON data, so that it cannot change later or keep anything alive."""
    if value is None or isinstance(value, bool) or (type(value) is str and value.isascii()):
        return value
    try:
        return loads(dumps(value))
    except Exception:  # it holds itself, or cannot even be turned into text
        return f"<{type(value).__name__}>"


def _still_open(entered: EnteredSpan | None) -> EnteredSpan | None:
    """Skip the spans that have ended. A callback may end one in another context than this."""
    while entered is not None and entered.span.ended_at is not None:
        entered = entered.outer
    return entered


def _started_after(span: Span | None, other: Span) -> bool:
    return bool(
        span and span.started_at and other.started_at and span.started_at > other.started_at
    )
