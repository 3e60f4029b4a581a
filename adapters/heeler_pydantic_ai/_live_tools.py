"""Recording the execution of tools, and of output functions.

An output function ends a run, and may act as any tool does. It is recorded as a tool call if the
model chose it among several ways to answer, or if the user gave it a tool name of its own. If it is
the agent's only way to answer, the model made no choice, so it is not recorded.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from inspect import isfunction, ismethod
from typing import Any

from pydantic_ai import DeferredToolRequests, NativeOutput, PromptedOutput, ToolOutput, _output

from heeler.plugin import Method, Recorder, Span, current_recorder, patch, snapshot
from heeler_payloads import mcp_failed
from heeler_pydantic_ai._live_steps import (
    ADAPTER,
    patch_own,
    record_decisions,
    step,
    tool_manager_class,
)
from heeler_pydantic_ai._messages import DEFAULT_OUTPUT_TOOL, arguments, result_text

# The methods that run a tool, innermost first. An outer one may see a failure retried or hidden.
_TOOL_EXECUTORS = ("_raw_execute", "execute_tool_call", "handle_call")

OUTPUT_EXECUTORS = ("execute_output_function", "execute_traced_output_function")
_STATE_KEY = "pydantic-ai.output_functions"


def install() -> None:
    manager = tool_manager_class()
    executor = next((name for name in _TOOL_EXECUTORS if name in vars(manager)), None)
    if executor is None:
        raise RuntimeError("this version of Pydantic AI runs tools in a way that is not known")
    patch_own(manager, executor, _recording_tool)
    patch_own(manager, "resolve_deferred_tool_calls", _recording_decisions)
    for name in OUTPUT_EXECUTORS:
        if name in vars(_output):
            patch(_output, name, _recording_output_function)


def _recording_tool(execute: Method) -> Method:
    async def recorded(self: Any, *args: Any, **kwargs: Any) -> Any:
        recorder = current_recorder(ADAPTER)
        call = None
        if recorder:
            with recorder.guard():
                subject = args[0] if args else kwargs.get("validated") or kwargs["call"]
                call = _tool_call_in(self, subject)
        if recorder is None or call is None:
            return await execute(self, *args, **kwargs)
        with step(recorder, "tool", snapshot(call.tool_name)) as span:
            with recorder.guard():
                span.call_id = snapshot(call.tool_call_id)
                span.input = arguments(call)
            try:
                result = await execute(self, *args, **kwargs)
            except Exception as error:
                with recorder.guard():
                    _read_failure(span, error)
                raise
            with recorder.guard():
                span.output = result_text(result)
                if mcp_failed(span.output):
                    span.status = "error"
                    span.error = span.output
            return result

    return recorded


def _tool_call_in(manager: Any, subject: Any) -> Any:
    """Return the call that is about to run, or None if it only carries the answer."""
    call = getattr(subject, "call", subject)
    tool = manager.get_tool_def(call.tool_name)
    return None if tool and tool.kind == "output" else call


def _read_failure(span: Span, error: Exception) -> None:
    if feedback := getattr(error, "tool_retry", None) or getattr(error, "tool_failed", None):
        span.status = "error"
        span.error = result_text(feedback.content)


def _recording_decisions(resolve: Method) -> Method:
    """Record the decisions that a capability makes on calls without pausing the run."""

    async def recorded(self: Any, requests: Any, *args: Any, **kwargs: Any) -> Any:
        results = await resolve(self, requests, *args, **kwargs)
        if results is not None and (recorder := current_recorder(ADAPTER)):
            with recorder.guard():
                record_decisions(recorder, requests.approvals, results)
        return results

    return recorded


@dataclass
class _OutputFunctions:
    """The output functions of one run."""

    actions: list[tuple[Any, str]]
    """Each function that counts as a tool, and its name."""
    calls: dict[tuple[int, str | None], Span] = field(default_factory=dict)
    """The span of each call so far, by the run's step and the call's id."""


@contextmanager
def recording_output_functions(recorder: Recorder, agent: Span, output_type: Any) -> Iterator[None]:
    """Record the output functions of one run."""
    runs = recorder.state.setdefault(_STATE_KEY, {})
    with recorder.guard():
        runs[agent.id] = _OutputFunctions(_functions_that_are_tools(output_type))
    try:
        yield
    finally:
        runs.pop(agent.id, None)


def _functions_that_are_tools(output_type: Any) -> list[tuple[Any, str]]:
    """Return the output functions that count as tools, each with its name."""
    ways = list(_ways_to_answer(output_type))
    return [
        (way, name or way.__name__)
        for way, name in ways
        if (isfunction(way) or ismethod(way)) and (name or len(ways) > 1)
    ]


def _ways_to_answer(output_type: Any) -> Iterator[tuple[Any, str | None]]:
    """Yield each type or function, and the tool name that the user gave it."""
    if isinstance(output_type, NativeOutput | PromptedOutput):
        yield from _ways_to_answer(output_type.outputs)
    elif isinstance(output_type, ToolOutput):
        name = output_type.name
        yield output_type.output, None if name == DEFAULT_OUTPUT_TOOL else name
    elif isinstance(output_type, Sequence):
        for member in output_type:
            yield from _ways_to_answer(member)
    elif output_type is not DeferredToolRequests:
        yield output_type, None


def _recording_output_function(execute: Method) -> Method:
    async def recorded(schema: Any, *args: Any, **kwargs: Any) -> Any:
        recorder = current_recorder(ADAPTER)
        run = _enclosing_functions(recorder) if recorder else None
        names = [name for way, name in run.actions if way == schema.function] if run else []
        if not (recorder and run and names):
            return await execute(schema, *args, **kwargs)
        with step(recorder, "tool", names[0]) as span:
            with recorder.guard():
                _read_output_call(span, run, schema, *args, **kwargs)
            result = await execute(schema, *args, **kwargs)
            with recorder.guard():
                span.output = result_text(result)
            return result

    return recorded


def _enclosing_functions(recorder: Recorder) -> _OutputFunctions | None:
    runs: dict[str, _OutputFunctions] = recorder.state.get(_STATE_KEY, {})
    span = recorder.enclosing()
    while span and span.id not in runs:
        span = recorder.find(span.parent_id)
    return runs[span.id] if span else None


def _read_output_call(
    span: Span, run: _OutputFunctions, schema: Any, run_context: Any, args: Any, *_: Any, **__: Any
) -> None:
    # A function that takes one model is offered to the model with that model's fields.
    span.input = snapshot(args.get(schema.single_arg_name, args) if type(args) is dict else args)
    span.call_id = snapshot(run_context.tool_call_id)
    # A stream runs the function on each longer piece of one call's arguments.
    key = run_context.run_step, span.call_id
    if earlier := run.calls.get(key):
        earlier.kind = "custom"  # so that only the last counts as the call
    run.calls[key] = span
