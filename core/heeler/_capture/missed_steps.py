"""Deciding which open captures may be missing a step that none of them recorded.

A step goes unrecorded if its thread, greenlet or task belongs to no capture. It may be work that a
capture handed over, or another request in a busy server. The evidence, strongest first:

1. The worker took an item that a capture had put on a queue. That capture has a gap.
2. Code outside any capture gave the worker its job, or started it after a capture had opened. That
   capture is whole.
3. The worker has made such steps before, when no capture could have asked. All captures are whole.
4. Otherwise any open capture may have asked for it by a way that cannot be seen, and has a gap.
"""

import threading
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from heeler._capture.recording import Place, Recording, current_greenlet, current_task, execution_id
from heeler._forking import in_each_child

AGENT_STEP = "*"
"""The name given to an agent's or a model's step. A worker that makes one runs its own agents."""

_MOST_NAMES = 1000
_PLAIN_DATA = (str, bytes, int, tuple, list, dict)  # never pooled clients, and their ids recur
_ADVICE = (
    "give it to a ThreadPoolExecutor, or run it in contextvars.copy_context(); if it is other "
    "work, give that a capture of its own"
)
_HANDED_OVER = (
    "a thread or task took work from the run's queue or pool, and did it outside the capture; "
    f"{_ADVICE}"
)
_MAYBE_HANDED_OVER = (
    "a thread or task outside the capture made a step while it was open; if the run asked for "
    f"that work, {_ADVICE}"
)
_MOVED = (
    "a task outside the capture made a step, and may be this generator's, since several tasks read "
    "it in turn; read it from one task, or open the capture around the loop that reads it"
)
_MIXED = "a worker that this run started also took another run's work from a queue; start it first"


@dataclass
class Worker:
    """What is known of a thread or a greenlet, or of one job in a pool."""

    started: int = -1
    """The tick of ``_clock`` at which code outside any capture started it, if that was seen."""
    has_unrelated_job: bool = False
    asked_by: tuple[Recording, ...] = ()
    """The captures that have handed it work."""
    has_unrelated_item: bool = False
    """The last item that it took from a queue was put there outside any capture."""
    own_steps: set[str] = field(default_factory=set)
    """The names of the steps that it made while no capture could have asked for them."""


@dataclass
class _OpenCapture:
    """When and where a capture opened, and the items that it has put on or taken off queues."""

    since: int
    execution_id: object
    thread: int
    queued: list[tuple[int, int]] = field(default_factory=list)
    taken: set[tuple[int, int]] = field(default_factory=set)
    saw_an_outside_task: bool = False


_clock = count()
_open: dict[Recording, _OpenCapture] = {}
_queued: dict[tuple[int, int], list[Recording]] = {}
"""Who put each item that is still on a queue, by the ids of the queue and the item."""
_delegating: set[Recording] = set()
"""The open captures that another worker has taken an item from."""
_threads = threading.local()
_greenlets: "WeakKeyDictionary[Any, Worker]" = WeakKeyDictionary()
_task_asked_by: ContextVar[tuple[Recording, ...]] = ContextVar("heeler.asked_by", default=())
for _table in (_open, _queued, _delegating):
    in_each_child(_table.clear)


def opened(recording: Recording) -> None:
    _open[recording] = _OpenCapture(next(_clock), execution_id(), threading.get_ident())


def open_recordings() -> list[Recording]:
    return list(_open)


def closed(recording: Recording) -> None:
    _delegating.discard(recording)
    if state := _open.pop(recording, None):
        # A generator that several tasks read in turn may start a task that inherits nothing.
        if state.saw_an_outside_task and state.execution_id != execution_id():
            recording.gaps.setdefault("steps", _MOVED)
        for key in state.queued:
            if others := [sender for sender in _queued.pop(key, ()) if sender.is_open]:
                _queued[key] = others


def note_step(adapter: str | None, name: str, recorded_by: list[Recording]) -> None:
    """Give a gap to each open capture that may have asked for a step, and will not have it."""
    has_a_capture = bool(recorded_by) and not recorded_by[0].is_process_wide
    if has_a_capture and not _delegating:
        return
    worker = current_worker()
    askers = [asker for asker in (*worker.asked_by, *_task_asked_by.get()) if asker.is_open]
    why = _HANDED_OVER
    if not (askers or has_a_capture):
        askers = _may_have_asked(worker, name)
        why = _MAYBE_HANDED_OVER
    for asker in askers:
        for recording in asker.listening(adapter):
            if recording not in recorded_by:
                recording.gaps.setdefault("steps", why)
    if has_a_capture and any(asker not in recorded_by for asker in askers):
        recorded_by[0].gaps.setdefault("steps", _MIXED)


def note_put(queue: object, item: object, place: Place | None) -> None:
    """Note that the capture at ``place``, if there is one, has put an item on a queue."""
    if place and (state := _open.get(place.recording)):
        key = id(queue), id(item)
        if key not in state.taken:  # an item that is put back is a pooled client, not work
            _queued.setdefault(key, []).append(place.recording)
            state.queued.append(key)


def note_taken(queue: object, item: object, place: Place | None, *, by_task: bool) -> None:
    """Note that the running worker now works for the capture, if any, that queued an item."""
    key = id(queue), id(item)
    inside = place.recording.listening(None) if place else []
    senders = _queued.pop(key, [])
    if len(senders) > 1:  # the same object is on the queue again
        _queued[key] = senders[1:]
    state = _open.get(inside[0]) if inside else None
    if state and not isinstance(item, _PLAIN_DATA):
        state.taken.add(key)
    askers = [sender for sender in senders[:1] if sender not in inside]
    # Code that opened a capture of its own takes from a queue as from a pool of connections.
    if askers and state and state.execution_id == execution_id():
        askers = []
    _delegating.update(asker for asker in askers if asker.is_open)
    if not by_task:
        worker = current_worker()
        worker.asked_by = _still_open(*worker.asked_by, *askers)
        worker.has_unrelated_item = bool(_open) and not senders
    elif askers:
        _task_asked_by.set(_still_open(*_task_asked_by.get(), *askers))


def new_worker(*, is_job: bool) -> Worker:
    """Describe a thread or a job that the running code, which is outside any capture, starts."""
    return Worker(next(_clock), is_job, open_askers())


def open_askers() -> tuple[Recording, ...]:
    """Return the open captures that have handed work to the running thread or task."""
    return _still_open(*current_worker().asked_by, *_task_asked_by.get())


def current_worker() -> Worker:
    if (greenlet := current_greenlet()) is None:
        if (worker := getattr(_threads, "worker", None)) is None:
            worker = _threads.worker = Worker()
        return worker
    if greenlet not in _greenlets:
        # gevent's event loop is the parent of all, and itself spawns one for each connection.
        spawner = getattr(greenlet, "spawning_greenlet", None)
        is_request = callable(spawner) and spawner() is greenlet.parent
        _greenlets[greenlet] = Worker(has_unrelated_job=is_request)
    return _greenlets[greenlet]


def swap_worker(worker: Worker) -> Worker:
    """Make this the running thread's worker, and return the one that it was."""
    previous = current_worker()
    if (greenlet := current_greenlet()) is not None:
        _greenlets[greenlet] = worker
    else:
        _threads.worker = worker
    return previous


def _may_have_asked(worker: Worker, name: str) -> list[Recording]:
    """Return the captures that may have asked for a step in a way that cannot be seen."""
    candidates = {r: state for r, state in list(_open.items()) if state.since > worker.started}
    # On an event loop that runs captures, a task inherits the one that made it.
    on_this_loop = [state for state in candidates.values() if state.thread == threading.get_ident()]
    if on_this_loop and current_task():
        for state in on_this_loop:
            state.saw_an_outside_task = True
        return []
    is_independent = not worker.own_steps.isdisjoint((name, AGENT_STEP))
    if is_independent or worker.has_unrelated_job or worker.has_unrelated_item:
        return []
    # gevent's queues cannot be watched, so a greenlet that only runs tools may be serving one.
    may_be_serving = name != AGENT_STEP and current_greenlet() is not None
    if not (candidates or may_be_serving) and len(worker.own_steps) < _MOST_NAMES:
        worker.own_steps.add(name)
    return list(candidates)


def _still_open(*recordings: Recording) -> tuple[Recording, ...]:
    return tuple(dict.fromkeys(recording for recording in recordings if recording.is_open))
