"""Filling in the spans of workflow runs and their steps.

An agent is a workflow, and one of its steps calls each tool. A run that waits for a person is ended
as "paused", so that a capture may end there. Its next step opens it again.
"""

from asyncio import CancelledError
from traceback import walk_tb
from typing import Any

from llama_index.core.agent.workflow import (
    AgentOutput,
    AgentWorkflow,
    CodeActAgent,
    ReActAgent,
    ToolCall,
)
from llama_index.core.agent.workflow.base_agent import BaseWorkflowAgent
from workflows import Workflow
from workflows.events import Event, InputRequiredEvent, StartEvent, StopEvent

from heeler.plugin import Recorder, Span
from heeler_llamaindex import _models, _text_agents, _tools
from heeler_llamaindex._dispatcher import Entered
from heeler_llamaindex._message_parts import get, text_at
from heeler_llamaindex._span_data import (
    CALLS,
    CLASS,
    CODE_TOOLS,
    ROLE,
    WAITING,
    is_stream,
    nearest,
    plain,
)
from heeler_payloads import control_flow_status

_STEP_ERROR = "llamaindex.step_error"
_STOPPED = "llamaindex.stopped"
_CANCELLED = "CancelledError"


def is_run(call: Entered) -> bool:
    return isinstance(call.instance, Workflow) and call.method == "run"


def is_step(call: Entered) -> bool:
    owned = call.instance is None or isinstance(call.instance, Workflow)
    return owned and not is_run(call) and _trigger(call) is not None


def true_parent(recorder: Recorder, call: Entered) -> Span | None:
    """Return a call's parent span. Older versions name the wrong one, in two ways."""
    parent = recorder.find(call.parent_id)
    # Sync tools and steps have no parent, so take the enclosing span, unless it is an open stream.
    if call.parent_id is None and (outer := recorder.enclosing()) and outer.kind != "llm":
        parent = outer if ROLE in outer.attributes else None
    # A workflow is named as the parent of its caller's later calls, but holds only its own steps.
    if parent and parent.attributes.get(ROLE) == "workflow" and not is_step(call):
        return recorder.find(parent.parent_id)
    return parent


def begin_run(recorder: Recorder, span: Span, call: Entered) -> None:
    workflow = call.instance
    span.kind = "agent"
    span.name = type(workflow).__name__
    if isinstance(workflow, BaseWorkflowAgent):
        span.name = plain(workflow.name)
        span.attributes[CLASS] = type(workflow).__name__
        _list_tools(span, [workflow])
    elif isinstance(workflow, AgentWorkflow):
        span.attributes[CLASS] = "AgentWorkflow"
        _list_tools(span, list(workflow.agents.values()))


def _list_tools(run: Span, agents: list[BaseWorkflowAgent]) -> None:
    """List the tools of ReAct and CodeAct agents, whose model calls have them only as text."""
    for agent in agents:
        if isinstance(agent, ReActAgent | CodeActAgent):
            names = [plain(get(tool, "metadata", "name")) for tool in agent.tools or ()]
            if agent.tool_retriever is None:
                run.tools_offered = [*(run.tools_offered or ()), *filter(None, names)]
            if isinstance(agent, CodeActAgent):
                known = run.attributes.get(CODE_TOOLS, [])
                if agent.tool_retriever:
                    names.append(_text_agents.ANY_TOOL)
                run.attributes[CODE_TOOLS] = [*known, *names]


def finish_run(recorder: Recorder, span: Span, result: Any) -> None:
    if result is not None and _STOPPED not in span.attributes:
        _end_with_result(recorder, span, result)
    elif span.ended_at is None:
        # Workflows 1.x reports a run that raised as one that returned None.
        recorder.end(span, span.attributes.get(_STEP_ERROR, "the run was cancelled or timed out"))


def begin_step(recorder: Recorder, span: Span, call: Entered) -> None:
    event = _trigger(call)
    run = _run_of_step(recorder, span)
    if run is None:
        return
    if isinstance(event, StopEvent):  # the last step of workflows 1.x
        _end_with_result(recorder, run, event)
        return
    if _STOPPED not in run.attributes and run.status == "paused":
        run.status = "ok"
        run.ended_at = None
    if isinstance(event, StartEvent):
        _read_request(run, event)
    if CLASS in run.attributes and isinstance(event, ToolCall) and call.method == "call_tool":
        _tools.begin_agent_call(span, event)
        if span.name == _text_agents.EXECUTE and CODE_TOOLS in run.attributes:
            code = str(get(span.input, "code"))
            tools = run.attributes[CODE_TOOLS]
            span.attributes[CODE_TOOLS] = _text_agents.tools_named_in(code, tools)
        run.attributes[CALLS] = run.attributes.get(CALLS, {}) | {event.tool_id: span.id}
    elif run.attributes.get(CLASS) == "AgentWorkflow" and call.method == "run_agent_step":
        span.kind = "agent"
        span.name = text_at(event, "current_agent_name") or span.name
    _resume(recorder, run, span)


def finish_step(recorder: Recorder, span: Span, result: Any) -> None:
    if span.kind == "tool" and span.status == "ok":
        if result is None:  # the tool waits for an event, which the dispatcher is not told
            pause(recorder, span)
            return
        _tools.read_output(span, get(result, "tool_output"))
        if span.attributes.pop(CODE_TOOLS, None):
            span.gaps["steps"] = _text_agents.UNSEEN_CALLS
    elif isinstance(result, AgentOutput):
        _models.add_text_requests(recorder, span, result)
    recorder.end(span)
    if run := _run_of_step(recorder, span):
        if isinstance(result, StopEvent):
            _end_with_result(recorder, run, result)
        elif isinstance(result, InputRequiredEvent):
            _add_waiting(run, span)
        _end_if_waiting(recorder, run)


def is_pause(error: BaseException) -> bool:
    """Say whether an error only means that a step waits for an event.

    Workflows 2.x raises to wait. In 1.x a wait shows only in the traceback of a cancellation.
    """
    if not isinstance(error, CancelledError):
        return control_flow_status(error) == "paused"
    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    return any(frame.f_code.co_qualname == "Context.wait_for_event" for frame in frames)


def pause(recorder: Recorder, span: Span) -> None:
    recorder.end(span)
    if span.kind == "tool":
        span.status = "paused"
    is_a_step = span.attributes.get(ROLE) == "step"
    if (is_a_step or span.kind == "tool") and (run := nearest(recorder, span, "workflow")):
        _add_waiting(run, span)
        _end_if_waiting(recorder, run)


def fail(recorder: Recorder, span: Span, error: BaseException) -> None:
    span.ended_at = None  # a run may have been ended as paused
    recorder.end(span, error)
    run = _run_of_step(recorder, span)
    if run and not isinstance(error, CancelledError):
        run.attributes[_STEP_ERROR] = span.error


def cancel(recorder: Recorder, span: Span, event: Any) -> None:
    """Fail a cancelled run, unless it was paused. A paused run may be resumed from its context."""
    if span.status != "paused":
        recorder.end(span, _CANCELLED)


def _trigger(call: Entered) -> Event | None:
    """Return the event that a step was called with."""
    for value in call.arguments.values():
        # A step that collects events gets a list of them.
        event = value[0] if type(value) is list and value else value
        if isinstance(event, Event):
            return event
    return None


def _run_of_step(recorder: Recorder, span: Span) -> Span | None:
    parent = recorder.find(span.parent_id)
    return parent if parent and parent.attributes.get(ROLE) == "workflow" else None


def _read_request(run: Span, event: StartEvent) -> None:
    if CLASS in run.attributes:
        run.input = plain(event.get("user_msg"))
        run.session_id = text_at(event.get("memory"), "session_id")
    elif given := plain(event):
        run.input = next(iter(given.values())) if len(given) == 1 else given


def _end_with_result(recorder: Recorder, run: Span, result: Any) -> None:
    """End the run at its last step, since a caller who streams may not wait any longer."""
    answer = result.result if type(result) is StopEvent else result
    run.output = None if is_stream(answer) else plain(answer)
    if run.output is None and isinstance(answer, AgentOutput):
        run.output = ""  # the caller got no text, whatever the model wrote
    run.attributes[_STOPPED] = True
    run.status = "ok"
    run.error = run.ended_at = None
    recorder.end(run)


def _add_waiting(run: Span, span: Span) -> None:
    run.attributes[WAITING] = [*run.attributes.get(WAITING, ()), span.id]


def _end_if_waiting(recorder: Recorder, run: Span) -> None:
    """End a run that waits for a person as paused."""
    if run.attributes.get(WAITING) and run.ended_at is None:
        run.status = "paused"
        recorder.end(run)


def _resume(recorder: Recorder, run: Span, step: Span) -> None:
    """Update what is waiting, now that a step has started.

    An agent's tool call waits until that same call runs again. Any other wait ends at the next
    step.
    """
    waiting = []
    for span in filter(None, map(recorder.find, run.attributes.pop(WAITING, ()))):
        if span.call_id and span.call_id != step.call_id:
            waiting.append(span.id)
        elif span.call_id:  # the new step is the tool call now
            span.kind = "custom"
            span.status = "ok"
    if waiting:
        run.attributes[WAITING] = waiting
