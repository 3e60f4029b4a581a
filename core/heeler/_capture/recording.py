"""The spans of one capture, and the context that leads hooks to it.

Hooks are installed once and for good. One context variable tells them which capture, if any, the
running code belongs to, which is what keeps concurrent captures apart.
"""

import os
import sys
import threading
from contextvars import ContextVar
from copy import copy
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from heeler._forking import in_each_child
from heeler._schema.spans import Gap, Run, Span


class Recording:
    """Collects spans until it is closed. Each also goes to the recordings around this one."""

    def __init__(self, adapters: frozenset[str] | None = None, outer: "Recording | None" = None):
        self.adapters = adapters
        self.outer = outer
        self.spans: dict[str, Span] = {}
        self.gaps: dict[Gap, str] = {}
        self.state: dict[str, Any] = {}
        self.is_open = True
        self.keeps_only_hashes = False
        self.metadata: dict[str, Any] = {}
        self.stand_in: Any = outer.stand_in if outer else None
        """The ``StandIn`` for the cassettes and mocks around this recording, if there are any."""
        self.is_replaying = False
        self.is_process_wide = False
        """While it is open, it is in ``process_wide_places``, as a test's cassette is."""

    def listening(self, adapter: str | None) -> list["Recording"]:
        """Return the open recordings that want an adapter's spans, innermost first. None is any."""
        if self.outer is None and self.adapters is None:  # as is usual; every step asks this often
            return [self] if self.is_open else []
        found = []
        recording: Recording | None = self
        while recording is not None:
            wanted = adapter is None or recording.adapters is None or adapter in recording.adapters
            if recording.is_open and wanted:
                found.append(recording)
            recording = recording.outer
        return found

    def close(self, run: Run) -> Run:
        """Stop, and move copies of the spans into a run, since a hook may still hold them."""
        self.is_open = False
        self.state.clear()
        # Unlink closed recordings, or captures that each start the next would all stay in memory.
        while self.outer and not self.outer.is_open:
            self.outer = self.outer.outer
        spans = self.spans
        self.spans = {}
        for span in map(_copy_of, list(spans.values())):
            if span.parent_id not in spans:
                # An outer capture has the parent, or this one left out the parent's adapter.
                span.parent_id = run.id if span.id != run.id and run.id in spans else None
            if span.ended_at is None:
                span.status = "incomplete" if span.status == "ok" else span.status
                run.gaps["steps"] = (
                    f"{span.name} was still running when the capture ended; finish streams and "
                    "await tasks inside the block"
                )
            run.spans.append(span)
        run.gaps.update(self.gaps)
        run.metadata.update(self.metadata)
        return run


class EnteredSpan(Struct, frozen=True):
    """A span that the running code is inside, for as long as the span has not ended."""

    span: Span
    adapter: str | None
    outer: "EnteredSpan | None"


class Place(Struct, frozen=True):
    """Where the running code is: in which capture, and inside which span."""

    recording: Recording
    entered: EnteredSpan | None


here: ContextVar[Place | None] = ContextVar("heeler.capture", default=None)
process_wide_places: list[Place] = []
"""The last of these is the place of all code that is in no open capture, on any thread."""
in_each_child(process_wide_places.clear)


def execution_id() -> object:
    """Return a value that is equal only for code on the same task, greenlet or thread."""
    task = current_task()
    # A task's id is soon used again, and the name that it gets by default is not.
    return id(task or current_greenlet()), task and task.get_name(), threading.get_ident()


def current_task() -> Any:
    asyncio: Any = sys.modules.get("asyncio")
    # The public way to ask raises if no loop runs, which is slow for every step of a sync agent.
    loop = asyncio._get_running_loop() if hasattr(asyncio, "current_task") else None
    return asyncio.current_task(loop) if loop else None


def current_greenlet() -> Any:
    """Return the running greenlet, unless it is the main one, which is just its thread."""
    module: Any = sys.modules.get("greenlet")
    greenlet = module.getcurrent() if hasattr(module, "getcurrent") else None
    return None if greenlet is None or greenlet.parent is None else greenlet


def new_id(length: int = 16) -> str:
    return os.urandom(length // 2).hex()


def now() -> datetime:
    return datetime.now(UTC)


def _copy_of(span: Span) -> Span:
    span = copy(span)
    span.usage = span.usage and copy(span.usage)
    span.attributes = dict(span.attributes)
    span.events = list(span.events)
    return span
