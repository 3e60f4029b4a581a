"""Finding the recorder that a signal belongs to: the capture's, or its own root run's.

A capture knows where a run ends, but a `HeelerHandler` has to work that out. A root run is over
when all of its calls have returned and all of its streams have been read.
"""

import threading
from dataclasses import dataclass, field

from llama_index.core.tools import function_tool

from heeler import AgentTrace
from heeler.plugin import Recorder, current_recorder
from heeler_llamaindex._dispatcher import Entered, Exited, Signal
from heeler_llamaindex._translate import (
    begins_agent_step,
    has_unread_stream,
    translate,
    with_stream_as_parent,
)
from heeler_llamaindex._workflows import is_step, true_parent

_ADAPTER = "llamaindex"
# Splitting and embedding documents are root spans too, but building an index is no run.
_INDEXING_KINDS = ("custom", "embedding")
_LOST_CONTEXT = (
    "this version of LlamaIndex does not say which run a sync tool's or step's own calls belong "
    "to; make it async, upgrade LlamaIndex, or use heeler.capture()"
)


def to_capture(signal: Signal) -> None:
    if recorder := current_recorder(_ADAPTER, is_step=begins_agent_step(signal)):
        with recorder.guard():
            translate(recorder, with_stream_as_parent(signal))


@dataclass(eq=False)
class _RootRun:
    """A root span and all that is under it."""

    recorder: Recorder = field(default_factory=lambda: Recorder(_ADAPTER))
    span_ids: list[str] = field(default_factory=list)
    running: set[str] = field(default_factory=set)
    streaming: set[str] = field(default_factory=set)
    """The calls that have returned, but whose spans have not ended."""
    faulted: bool = False
    """The hook itself raised while it was recording this run."""
    trace: AgentTrace | None = None

    def track(self, signal: Signal) -> None:
        if isinstance(signal, Exited):
            self.running.discard(signal.id)
            self.streaming.add(signal.id)
        span = self.recorder.find(signal.id)
        if span is None or span.ended_at or self.faulted:
            self.streaming.discard(signal.id)

    def is_over(self) -> bool:
        if self.trace is not None or self.running or self.streaming:
            return False
        return not any(map(has_unread_stream, self.span_ids))


class RootRuns:
    """Gives each root span, and all that is under it, a recorder of its own."""

    def __init__(self) -> None:
        self._runs: dict[_RootRun, None] = {}
        self._by_span: dict[str, _RootRun] = {}
        self._lock = threading.RLock()

    def __call__(self, signal: Signal) -> None:
        signal = with_stream_as_parent(signal)
        with self._lock:
            run = self._by_span.get(signal.id)
            if isinstance(signal, Entered):
                run = self._run_for(signal)
            if run is None:
                return
            translated = False
            with run.recorder.guard():
                translate(run.recorder, signal)
                translated = True
            run.faulted = run.faulted or not translated
            run.track(signal)
            if run.is_over():
                self._finish(run)

    def traces(self) -> list[AgentTrace | None]:
        """Return each run's trace in start order, or None for one that is still going."""
        with self._lock:
            # No signal says that a response's generator has ended, so check again here.
            for run in list(filter(_RootRun.is_over, self._runs)):
                self._finish(run)
            return [run.trace for run in self._runs]

    def finish_all(self) -> None:
        with self._lock:
            for run in [run for run in self._runs if run.trace is None]:
                self._finish(run)

    def _run_for(self, call: Entered) -> _RootRun:
        """Add a call to its parent's run, or else start a run with it."""
        run = self._by_span.get(call.parent_id or "")
        if run is None or true_parent(run.recorder, call) is None:
            if _may_have_lost_context(call):
                for other in self._runs:
                    if other.trace is None:
                        other.recorder.report("steps", _LOST_CONTEXT)
            run = _RootRun()
            self._runs[run] = None
        self._by_span[call.id] = run
        run.span_ids.append(call.id)
        run.running.add(call.id)
        return run

    def _finish(self, run: _RootRun) -> None:
        while run.span_ids:
            self._by_span.pop(run.span_ids.pop(), None)
        run.trace = run.recorder.finish()
        if not run.faulted and all(span.kind in _INDEXING_KINDS for span in run.trace.spans):
            self._runs.pop(run, None)


def _may_have_lost_context(call: Entered) -> bool:
    """Recognise a call that an older version ran in the loop's executor, without its context."""
    in_executor = threading.current_thread().name.startswith("asyncio_")
    loses_context = not hasattr(function_tool, "contextvars") or is_step(call)
    return call.parent_id is None and in_executor and loses_context
