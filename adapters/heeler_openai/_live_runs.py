"""The span of one call of the runner: what it was asked, and what only its result can tell.

The SDK's own spans do not show which calls wait for approval, which were refused, or which the SDK
answered without running a tool. Those are read from the run's result when it ends.
"""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from uuid import uuid4

from agents import get_current_trace

from heeler.plugin import APPROVAL, DENIED, PENDING, Event, Recorder, Span, set_within, snapshot
from heeler_payloads import prompt_of, read_prompt

ADAPTER = "openai-agents"

current_run: ContextVar["AgentRun | None"] = ContextVar("heeler.openai-agents", default=None)


class AgentRun:
    """One call of the runner. The arguments after ``recorder`` are those of ``Runner.run``."""

    def __init__(self, recorder: Recorder, starting_agent: Any, input: Any, **options: Any) -> None:
        self._recorder = recorder
        self.tools: list[Span] = []
        self.decisions: dict[str, tuple[str, bool]] = {}
        """The tool's name, and whether a person approved the call, by the call's id."""
        self.model_calls = 0
        # The result of a resumed run repeats what came before the pause.
        self._resumed = not isinstance(input, str | list)
        self._earlier_responses = len(getattr(input, "_model_responses", ()))
        earlier = (*getattr(input, "_session_items", ()), *getattr(input, "_generated_items", ()))
        self._earlier_results = set(_results_by_call_id(earlier))

        self._caller = innermost(recorder)
        self.span = Span(id=uuid4().hex, kind="agent", name=snapshot(starting_agent.name))
        self.span.parent_id = self._caller.id if self._caller else None
        self.span.session_id = _session_id(options)
        if not self._resumed:
            self.span.input_messages = read_prompt(prompt_of({"input": snapshot(input)})).messages
        # The caller of a streamed run goes on outside it, so its steps find it by current_run.
        recorder.start(self.span, enter=False)

    @contextmanager
    def current(self) -> Iterator[None]:
        with set_within(current_run, self):
            yield

    def end(
        self, result: Any, error: BaseException | None = None, *, cut_short: bool = False
    ) -> None:
        """End the span. A later call can only add an error, as a guardrail on a stream may."""
        if self.span.ended_at is None:
            with self._recorder.guard():
                self._apply_decisions()
                if result is not None:
                    self._read_items(result.new_items)
                    self._read_outcome(result, failed=error is not None)
                if cut_short and self.span.output is None and self.span.status == "ok":
                    self.span.status = "incomplete"
        self._recorder.end(self.span, error)

    def end_with_stream(self, result: Any) -> None:
        """Arrange to end a streamed run, which goes on in a task of its own.

        Both the task and the stream's reader are watched, since either may finish first. The SDK
        has no public way to do that.
        """
        task = getattr(result, "run_loop_task", None) or result._run_impl_task
        result_ref = weakref.ref(result)
        clean_up = type(result)._cleanup_tasks

        def end(_task: object = None) -> None:
            with self._recorder.guard():
                streamed = result_ref()
                # Not task.exception(), which would silence asyncio's warning of an unseen error.
                error = getattr(streamed, "_stored_exception", None) or task._exception
                self.end(streamed, error, cut_short=task.cancelled() or not task.done())

        def end_and_clean_up() -> None:
            end()
            clean_up(result_ref())

        task.add_done_callback(end)
        result._cleanup_tasks = end_and_clean_up

    def _apply_decisions(self) -> None:
        for call_id, (name, approved) in self.decisions.items():
            call = {"name": name, "id": call_id}
            spans = [tool for tool in self.tools if tool.call_id == call_id]
            for tool in spans:
                tool.approved = approved
                # The SDK opens a span even for a refused call, but a span that is "ok" did run.
                if not approved and tool.status != "ok":
                    tool.status = "denied"
                    tool.error = None
            if not approved:
                self.span.events.append(Event(DENIED, call))
            elif not spans:
                decision = call | {"approved": True}
                self.span.events.append(Event(APPROVAL, decision, self.span.started_at))

    def _read_items(self, items: list[Any]) -> None:
        """Complete the tools' spans from the run's items, and add the calls that have no span."""
        results = _results_by_call_id(items)
        for tool in self.tools:
            if tool.status == "incomplete" and tool.call_id in results:
                tool.status = "ok"
                tool.output = snapshot(results[tool.call_id].output)
        # The SDK itself answers a call to an unknown tool, and a handoff that does not happen.
        accounted_for = {
            *(tool.call_id for tool in self.tools),
            *self.decisions,
            *self._earlier_results,
        }
        never_run = results.keys() - accounted_for
        unidentified = {tool.name for tool in self.tools if tool.call_id is None}
        for raw in (item.raw_item for item in items):
            call_id = _get(raw, "call_id")
            name = _get(raw, "name")
            is_function = _get(raw, "type") == "function_call"
            if is_function and call_id in never_run and name not in unidentified:
                span = Span(id=uuid4().hex, kind="tool", name=snapshot(name))
                span.parent_id = self.span.id
                span.input = snapshot(_get(raw, "arguments"))
                span.call_id = snapshot(call_id)
                self._recorder.start(span, enter=False)
                self._recorder.end(span, str(results[call_id].output))

    def _read_outcome(self, result: Any, *, failed: bool) -> None:
        if len(result.raw_responses) - self._earlier_responses > self.model_calls:
            why = "a custom Model made calls that it did not trace; wrap them in generation_span()"
            self.span.gaps |= {"model_calls": why, "usage": why}
        waiting = getattr(result, "interruptions", ())
        for item in waiting:
            self.span.events.append(Event(PENDING, {"name": item.name, "id": item.call_id}))
            for tool in self.tools:
                if tool.call_id == item.call_id:
                    tool.status = "paused"
        if waiting and self._caller and self._caller.kind == "tool":
            self._caller.status = "paused"
        if waiting and not self.model_calls:
            self.span.status = "paused"
        if not failed:
            self.span.output = snapshot(result.final_output)


def innermost(recorder: Recorder) -> Span | None:
    """Return the span that the running code is inside: the entered one, or the current run's."""
    entered = recorder.enclosing()
    run = current_run.get()
    if run is None or run.span.ended_at or run.span.started_at is None:
        return entered
    is_later = entered and entered.started_at and entered.started_at >= run.span.started_at
    return entered if is_later else run.span


def _results_by_call_id(items: Any) -> dict[Any, Any]:
    outputs = (item for item in items if item.type == "tool_call_output_item")
    return {call_id: item for item in outputs if (call_id := _get(item.raw_item, "call_id"))}


def _session_id(options: dict[str, Any]) -> str | None:
    session_id = None
    with suppress(ValueError):  # a session that the provider keeps has no id before its first use
        session_id = _get(options.get("session"), "session_id")
    found = (
        session_id
        or options.get("conversation_id")
        or _get(options.get("run_config"), "group_id")
        or _get(get_current_trace(), "group_id")
    )
    return None if found is None else str(found)


def _get(holder: Any, key: str) -> Any:
    return holder.get(key) if isinstance(holder, dict) else getattr(holder, key, None)
