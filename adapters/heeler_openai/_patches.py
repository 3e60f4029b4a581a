"""Where the hook meets the Agents SDK.

It watches the SDK's span objects, and is no trace processor: a processor hears nothing when tracing
is disabled, and ``set_trace_processors`` would remove it. Spans do not say what a run was asked,
what it answered or what waits for approval, so the runner is watched as well.
"""

from collections.abc import Callable
from typing import Any

from agents import Handoff, RunContextWrapper, ToolInputGuardrail
from agents.run import AgentRunner
from agents.tool_context import ToolContext
from agents.tracing.spans import NoOpSpan, SpanImpl

from heeler.plugin import Method, Recorder, current_recorder, patch
from heeler_openai import _live_steps, _stand_ins
from heeler_openai._live_runs import ADAPTER, AgentRun


def install() -> None:
    for span_class in (SpanImpl, NoOpSpan):
        patch(span_class, "start", _before(_live_steps.start))
        patch(span_class, "set_error", _before(_live_steps.note_error))
        patch(span_class, "__exit__", _before(_live_steps.note_exception))
        patch(span_class, "finish", _before(_live_steps.finish))
    patch(AgentRunner, "run", _wrap_run)
    patch(AgentRunner, "run_streamed", _wrap_run_streamed)
    patch(ToolContext, "from_agent_context", _after(_live_steps.identify_tool_call))
    patch(Handoff, "get_transfer_message", _after(_live_steps.name_handoff))
    patch(ToolInputGuardrail, "run", _after_awaiting(_live_steps.note_guardrail_verdict))
    if hasattr(RunContextWrapper, "get_approval_status"):  # older versions have no approvals
        patch(RunContextWrapper, "get_approval_status", _after(_live_steps.note_decision))


def _wrap_run(original: Method) -> Method:
    async def run(runner: Any, *args: Any, **kwargs: Any) -> Any:
        agent_run = _notify(_begin_run, *args, **kwargs)
        running = original(runner, *args, **kwargs)
        del args, kwargs  # the SDK keeps a run's input out of the frames of its tracebacks
        if agent_run is None:
            return await running
        with agent_run.current():
            try:
                result = await running
            except BaseException as error:
                agent_run.end(getattr(error, "run_data", None), error)
                raise
        agent_run.end(result)
        return result

    return run


def _wrap_run_streamed(original: Method) -> Method:
    def run_streamed(runner: Any, *args: Any, **kwargs: Any) -> Any:
        if (agent_run := _notify(_begin_run, *args, **kwargs)) is None:
            return original(runner, *args, **kwargs)
        with agent_run.current():
            try:
                result = original(runner, *args, **kwargs)
            except BaseException as error:
                agent_run.end(None, error)
                raise
        _notify(lambda _: agent_run.end_with_stream(result))
        return result

    return run_streamed


def _begin_run(recorder: Recorder, *args: Any, **kwargs: Any) -> AgentRun:
    _watch_mcp_servers()
    return AgentRun(recorder, *args, **kwargs)


def _watch_mcp_servers() -> None:
    """Patch each class of MCP server, since the SDK drops a result's ``isError`` at once.

    This is done at each run, because users define servers of their own.
    """
    _stand_ins.watch_subclasses()  # first, so that a replayed result is noted too
    for server in _stand_ins.mcp_server_classes():
        patch(server, "call_tool", _after_awaiting(_live_steps.note_mcp_result))


def _notify(listener: Method, *args: Any, **kwargs: Any) -> Any:
    """Call a listener with the recorder, if a capture is on. Its errors never reach the agent."""
    if recorder := current_recorder(ADAPTER):
        with recorder.guard():
            return listener(recorder, *args, **kwargs)
    return None


def _before(listener: Method) -> Callable[[Method], Method]:
    """Wrap a method so that the listener is called first, with the same arguments."""

    def wrap(original: Method) -> Method:
        def method(*args: Any, **kwargs: Any) -> Any:
            _notify(listener, *args, **kwargs)
            return original(*args, **kwargs)

        return method

    return wrap


def _after(listener: Method) -> Callable[[Method], Method]:
    """Wrap a method so that the listener gets its result, and then its arguments."""

    def wrap(original: Method) -> Method:
        def method(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            _notify(listener, result, *args, **kwargs)
            return result

        return method

    return wrap


def _after_awaiting(listener: Method) -> Callable[[Method], Method]:
    """Wrap an async method so that the listener gets its result."""

    def wrap(original: Method) -> Method:
        async def method(*args: Any, **kwargs: Any) -> Any:
            result = await original(*args, **kwargs)
            _notify(listener, result)
            return result

        return method

    return wrap
