"""The callback handlers: the one that every capture uses, and the one that a user attaches.

Both send each callback to the function that fills in its span. They differ only in the recorder
that a run gets: that of the capture around it, or one for each outermost run.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from heeler import AgentTrace, HeelerError
from heeler.plugin import SESSION_KEYS, Recorder, Span, current_recorder, snapshot
from heeler_langchain import _calls, _chains
from heeler_langchain._graph_patches import watch_remote_graphs
from heeler_langchain._steps import ADAPTER, Step, enclosing_run, fail, span_id

_Fill = Callable[..., None]
"""Fills in a step's span from what a callback was given."""
_assembly_lock = threading.Lock()


def attach_to_captures() -> None:
    """Have LangChain give a handler to every run that starts inside a capture."""
    _register_handler()
    watch_remote_graphs()  # LangGraph may have been imported since the last capture


@cache
def _register_handler() -> None:
    variable = cast(Any, _WhileCapturing())
    register_configure_hook(variable, inheritable=True, handle_class=_CaptureCallbacks)


class _SpanCallbacks(BaseCallbackHandler):
    """Turns runs into spans. A subclass says which recorder each run belongs to."""

    # A span must start in the context in which its step will run, and not on a worker thread.
    run_inline = True
    # LangChain reads one of these before each callback. The inherited properties are slower.
    ignore_agent = ignore_chain = ignore_chat_model = ignore_llm = False

    def __init__(self) -> None:
        self._running: dict[str, Step] = {}

    def _recorder_for(self, run: str, parent: str) -> Recorder | None:
        raise NotImplementedError

    def _heeler_recorder(self, run: str) -> Recorder | None:
        step = self._running.get(run)
        return step.recorder if step else None

    def on_chain_start(self, serialized: Any, inputs: Any, **details: Any) -> None:
        self._start(_chains.start_chain, serialized, inputs, details)

    def on_chat_model_start(self, serialized: Any, messages: Any, **details: Any) -> None:
        self._start(_calls.start_model_call, serialized, messages, details)

    def on_llm_start(self, serialized: Any, prompts: Any, **details: Any) -> None:
        self._start(_calls.start_model_call, serialized, prompts, details)

    def on_tool_start(self, serialized: Any, input_str: str, **details: Any) -> None:
        details["name"] = None  # a run's name is only a label; the model knows the tool's own
        self._start(_calls.start_tool, serialized, input_str, details)

    def on_retriever_start(self, serialized: Any, query: str, **details: Any) -> None:
        self._start(_calls.start_retrieval, serialized, query, details)

    def on_chain_end(self, outputs: Any, **details: Any) -> None:
        self._end(_chains.end_chain, outputs, details)

    def on_llm_end(self, response: Any, **details: Any) -> None:
        self._end(_calls.end_model_call, response, details)

    def on_tool_end(self, output: Any, **details: Any) -> None:
        self._end(_calls.end_tool, output, details)

    def on_retriever_end(self, documents: Any, **details: Any) -> None:
        self._end(_calls.end_retrieval, documents, details)

    def on_chain_error(self, error: BaseException, **details: Any) -> None:
        self._end(_chains.fail_chain, error, details)

    def on_llm_error(self, error: BaseException, **details: Any) -> None:
        self._end(fail, error, details)

    on_tool_error = on_retriever_error = on_llm_error

    def _start(self, fill: _Fill, serialized: Any, given: Any, details: dict[str, Any]) -> None:
        run = span_id(details["run_id"])
        parent_run = span_id(details.get("parent_run_id"))
        recorder = self._recorder_for(run, parent_run)
        if recorder is None:
            return
        try:
            parent = recorder.find(parent_run)
            # With LangSmith on, the parent may be a @traceable function, which has no callbacks.
            if parent is None and parent_run:
                parent = recorder.find(enclosing_run())
            name = snapshot(details.get("name") or _name_in(serialized))
            span = Span(id=run, kind="custom", name=name)
            if parent:
                span.parent_id = parent.id
            else:
                _start_outermost(recorder, span, details.get("metadata") or {})
            recorder.start(span)
            step = self._running[run] = Step(recorder, span, parent, details)
            fill(step, given)
        except Exception:
            # The guard swallows and reports the error. Entering it only now keeps callbacks quick.
            with recorder.guard():
                raise

    def _end(self, fill: _Fill, outcome: Any, details: dict[str, Any]) -> None:
        if step := self._running.pop(span_id(details["run_id"]), None):
            step.details = details
            try:
                step.recorder.end(step.span)
                fill(step, outcome)
            except Exception:
                with step.recorder.guard():
                    raise


class _CaptureCallbacks(_SpanCallbacks):
    """Records into the capture. Each outermost run gets a new handler, so no state outlives it."""

    def _recorder_for(self, run: str, parent: str) -> Recorder | None:
        return current_recorder(ADAPTER)

    def __eq__(self, other: object) -> bool:  # so that merged configs have only one
        return isinstance(other, _CaptureCallbacks)

    def __hash__(self) -> int:
        return hash(_CaptureCallbacks)

    def __reduce__(self) -> tuple[Any, ...]:  # so that a copy of a config has no spans in it
        return _CaptureCallbacks, ()


class _WhileCapturing:
    """Stands in for the context variable in which LangChain looks for an extra handler."""

    def get(self) -> _CaptureCallbacks | None:
        return _CaptureCallbacks() if current_recorder(ADAPTER) else None


@dataclass
class _RootRun:
    """An outermost run, whose trace is assembled when it is first asked for."""

    id: str
    recorder: Recorder
    ended: bool = False
    _trace: AgentTrace | None = None

    def trace(self) -> AgentTrace:
        with _assembly_lock:
            if self._trace is None:
                self._trace = self.recorder.finish()
            return self._trace


class HeelerCallbackHandler(_SpanCallbacks):
    """Records one trace for each run that is given it in ``config={"callbacks": [handler]}``.

    Concurrent runs may share a handler. A capture around them keeps a record of its own.
    """

    def __init__(self) -> None:
        super().__init__()
        self._roots: list[_RootRun] = []
        self._root_of: dict[str, _RootRun] = {}

    @property
    def traces(self) -> list[AgentTrace]:
        """The trace of each run that has ended, in the order in which they started."""
        return [root.trace() for root in list(self._roots) if root.ended]

    @property
    def trace(self) -> AgentTrace:
        """The trace of the run that started last."""
        if not self._roots:
            raise HeelerError('the handler saw no run; pass it as config={"callbacks": [handler]}')
        if not (root := self._roots[-1]).ended:
            raise HeelerError(
                "the handler's latest run has not ended; await it, or finish its stream"
            )
        return root.trace()

    def _recorder_for(self, run: str, parent: str) -> Recorder:
        root = self._root_of.get(parent)
        if root is None and parent:
            root = self._root_of.get(enclosing_run())
        if root is None:
            root = _RootRun(run, Recorder(ADAPTER))
            self._roots.append(root)
        self._root_of[run] = root
        return root.recorder

    def _end(self, fill: _Fill, outcome: Any, details: dict[str, Any]) -> None:
        super()._end(fill, outcome, details)
        run = span_id(details["run_id"])
        if (root := self._root_of.pop(run, None)) and root.id == run:
            root.ended = True


def _name_in(serialized: Any) -> str:
    serialized = serialized or {}
    return str(serialized.get("name") or (serialized.get("id") or ["run"])[-1])


def _start_outermost(recorder: Recorder, span: Span, metadata: dict[str, Any]) -> None:
    """Check that an outermost run's id is new, and read its session from its metadata."""
    if recorder.find(span.id):
        recorder.report("steps", "two runs had one run_id, so one was lost; give each its own")
    for key in SESSION_KEYS:
        if metadata.get(key) is not None:
            span.session_id = snapshot(str(metadata[key]))
            break
