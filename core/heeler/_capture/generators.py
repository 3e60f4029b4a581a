"""Keeping a capture with the generator that opened it.

A generator has no context of its own. It runs in that of whoever asks for its next item, and a web
server asks from another thread each time, or for several generators in turn. So while a capture is
open inside a generator, the call stack says whether the running code is that generator's.
"""

import inspect
import sys
import threading
from dataclasses import dataclass
from types import FrameType

from heeler._capture.recording import Place, Recording, execution_id, here, process_wide_places

_GENERATOR_FLAGS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_ENTER_METHODS = ("__enter__", "__aenter__", "enter_context", "enter_async_context")
# These run a generator as the two halves of a `with` block, whose body is outside the generator.
_DRIVERS = ("contextlib", "_pytest", "pluggy", "pytest_asyncio")
_AMBIGUOUS_STEP = (
    "a step was made between the items of several generators that each have a capture open, so it "
    "may belong to any; open the capture around the loop that reads the generator"
)


@dataclass(eq=False)
class GeneratorCapture:
    """A capture that is open in a generator's frame."""

    frame_id: int
    recording: Recording
    place: Place
    """Where the generator was when it last ran."""
    execution_id: object
    """The task, greenlet or thread that last ran it."""
    shadowed: "GeneratorCapture | None"
    """The capture around this one in the same frame."""


# Keyed by a frame's id, since holding the frame could keep an abandoned generator alive.
_captures: dict[int, GeneratorCapture] = {}
_jobs = threading.local()


def current_place() -> Place | None:
    """Return where the running code is. In a generator, this corrects the context first."""
    place = here.get()
    if place is None or not place.recording.is_open:
        place = _place_outside_captures(place)
    if not _captures:
        return place
    owner: Place | None = getattr(_jobs, "place", None)
    if (capture := _running_capture()) is not None:
        owner = capture.place
        capture.execution_id = execution_id()
    if owner is None or not owner.recording.is_open:
        return place
    if place is None or owner.recording not in place.recording.listening(None):
        here.set(owner)
        return owner
    return place


def _place_outside_captures(left: Place | None) -> Place | None:
    """A test's other threads keep its ended cassette, but the main one goes on to other tests."""
    if left and left.recording.listening(None):
        return left
    if left and left.recording.is_process_wide:
        left = None if threading.current_thread() is threading.main_thread() else left
    return next(iter(process_wide_places[-1:]), left)


def place_for_a_job() -> Place | None:
    """Return the place of the generator, if any, that is now handing work to another thread.

    A framework may have copied the context for that work before it was corrected.
    """
    in_generator = _captures and (getattr(_jobs, "place", None) or _running_capture())
    return current_place() if in_generator else None


def set_job_place(place: Place | None) -> None:
    """Keep this thread's work with a generator's capture, whichever context it is run in."""
    _jobs.place = place


def move_to(place: Place) -> None:
    """Set the running code's place. A generator remembers it, to resume there."""
    here.set(place)
    if _captures and (capture := _running_capture()) and capture.recording is place.recording:
        capture.place = place


def entering_generator() -> int | None:
    """Return the id of the generator's frame that has the ``with`` statement now being entered."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (frame.f_code.co_name in _ENTER_METHODS or _is_context_manager(frame)):
        frame = frame.f_back
    if frame is None or not frame.f_code.co_flags & _GENERATOR_FLAGS:
        return None
    # Heeler's own decorators switch the context for each item themselves.
    return None if _package_of(frame) == "heeler" else id(frame)


def around_generator(place: Place | None) -> Place | None:
    """Return the place without the captures of other generators, which are only suspended."""
    running = {capture.recording for capture in _captures_on_stack()}
    waiting = set(_recordings_last_run_here()) - running
    recording = place.recording if place else None
    while recording is not None and (recording in waiting or not recording.is_open):
        recording = recording.outer
    if place is None or recording is place.recording:
        return place
    return Place(recording, None) if recording else None


def follow(frame_id: int, place: Place) -> GeneratorCapture:
    """Note that a capture has opened in a generator's frame."""
    shadowed = _captures.get(frame_id)
    capture = GeneratorCapture(frame_id, place.recording, place, execution_id(), shadowed)
    _captures[frame_id] = capture
    return capture


def stop_following(capture: GeneratorCapture) -> None:
    if capture.shadowed is None:
        _captures.pop(capture.frame_id, None)
    else:
        _captures[capture.frame_id] = capture.shadowed


def place_of_step(place: Place) -> Place | None:
    """Return where a step belongs. Code that reads a lone generator is within its capture.

    With several, the context holds whichever ran last, so all of them get a gap instead.
    """
    if len(_captures) < 2 or _running_capture() is not None:
        return place
    waiting = _recordings_last_run_here()
    inside = place.recording.listening(None)
    if place.recording not in waiting or all(recording in inside for recording in waiting):
        return place
    for recording in waiting:
        recording.gaps.setdefault("steps", _AMBIGUOUS_STEP)
    return around_generator(place)


def _recordings_last_run_here() -> list[Recording]:
    captures = (each for last in list(_captures.values()) for each in _with_shadowed(last))
    return [capture.recording for capture in captures if capture.execution_id == execution_id()]


def _with_shadowed(capture: GeneratorCapture | None) -> list[GeneratorCapture]:
    return [capture, *_with_shadowed(capture.shadowed)] if capture else []


def _running_capture() -> GeneratorCapture | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if (capture := _captures.get(id(frame))) is not None:
            return capture
        frame = frame.f_back
    return None


def _captures_on_stack() -> list[GeneratorCapture]:
    found = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        found += _with_shadowed(_captures.get(id(frame)))
        frame = frame.f_back
    return found


def _is_context_manager(frame: FrameType) -> bool:
    is_generator = frame.f_code.co_flags & _GENERATOR_FLAGS
    return bool(is_generator and frame.f_back and _package_of(frame.f_back) in _DRIVERS)


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
