"""Recording an agent's run. Every way of running an agent goes through ``Agent.iter``.

The run's span has the prompt, and the answer or the calls at which the run paused. A streamed run
may end with no result, and then those are read from its last reply.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.messages import ModelResponse, ToolCallPart

from heeler.plugin import (
    Message,
    Method,
    Recorder,
    Span,
    as_text,
    current_recorder,
    parse_json,
    snapshot,
)
from heeler_pydantic_ai._live_steps import (
    ADAPTER,
    patch_own,
    pause,
    record_decisions,
    reporting_gap,
    step,
)
from heeler_pydantic_ai._live_tools import recording_output_functions
from heeler_pydantic_ai._messages import arguments, outcome, result_text, user_text

_REALTIME = "the pydantic-ai hook does not record what is said in a realtime session"


def install() -> None:
    patch_own(Agent, "iter", _recording_run)
    patch_own(AbstractAgent, "realtime", reporting_gap("steps", _REALTIME))


def _recording_run(iterate: Method) -> Method:
    def recorded(self: Any, *args: Any, **kwargs: Any) -> Any:
        manager = iterate(self, *args, **kwargs)
        recorder = current_recorder(ADAPTER)
        if recorder is None:
            return manager
        prompt = args[0] if args else kwargs.get("user_prompt")
        return _run(self, recorder, manager, prompt, kwargs)

    return recorded


# The first parameter must be called `self`. An agent names itself after the variable that holds it
# in its caller's frame, and skips the frames in which that variable is `self`.
@asynccontextmanager
async def _run(
    self: Any, recorder: Recorder, manager: Any, prompt: Any, options: dict[str, Any]
) -> AsyncIterator[Any]:
    decisions = options.get("deferred_tool_results")
    output_type = options.get("output_type") or self.output_type
    with (
        step(recorder, "agent", "agent") as span,
        recording_output_functions(recorder, span, output_type),
    ):
        with recorder.guard():
            span.input = None if prompt is None else user_text(prompt)
        async with manager as run:
            with recorder.guard():
                span.name = snapshot(self.name) or span.name
                span.session_id = snapshot(getattr(run, "conversation_id", None))
                if decisions is not None:
                    calls, _ = _last_calls(run)
                    record_decisions(recorder, calls, decisions)
            yield run
        with recorder.guard():
            _read_ending(span, run)


def _read_ending(span: Span, run: Any) -> None:
    calls, results = _last_calls(run)
    if (result := run.result) is None:
        _read_streamed_ending(span, run, calls, results)
    elif isinstance(result.output, DeferredToolRequests):
        pause(span, [*result.output.calls, *result.output.approvals])
    elif result.output is not None:
        span.output = result_text(result.output)
    if calls and span.output is not None:  # no reply has the answer as its text
        span.output_messages = [Message("assistant", span.output)]


def _read_streamed_ending(
    span: Span, run: Any, calls: list[ToolCallPart], results: dict[str, str]
) -> None:
    """Read the ending from the last reply, since ``run_stream`` can leave a run with no result."""
    manager = run.ctx.deps.tool_manager
    waiting = []
    # Version 1.0 keeps the results of a streamed answer's calls out of the run's history.
    accepted = ("success", None) if getattr(run.next_node, "_did_stream", False) else ("success",)
    for call in calls:
        tool = manager.get_tool_def(call.tool_name)
        call_outcome = results.get(call.tool_call_id)
        if tool and tool.kind == "output" and call_outcome in accepted:
            answer = parse_json(arguments(call))
            key = tool.outer_typed_dict_key
            span.output = as_text(answer[key] if key else answer)
            return
        if tool and tool.defer and call_outcome is None:
            waiting.append(call)
    if waiting:
        pause(span, waiting)


def _last_calls(run: Any) -> tuple[list[ToolCallPart], dict[str, str]]:
    """Return the calls of the last reply, and the outcome of each that has been answered."""
    results: dict[str, str] = {}
    for message in reversed(run.ctx.state.message_history):
        if isinstance(message, ModelResponse):
            return [part for part in message.parts if isinstance(part, ToolCallPart)], results
        results |= {
            part.tool_call_id: outcome(part)
            for part in message.parts
            if getattr(part, "tool_name", None)
        }
    return [], results
