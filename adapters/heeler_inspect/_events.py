"""A run made by Inspect, as a trace.

This reads the sample's events, since its messages leave out sub-agents and whatever was compacted.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile

from inspect_ai.event import (
    ErrorEvent,
    Event,
    ModelEvent,
    SampleLimitEvent,
    SpanBeginEvent,
    SpanEndEvent,
    ToolEvent,
)
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageTool,
    ContentToolUse,
    ModelUsage,
)
from inspect_ai.solver import TaskState

from heeler import AgentTrace
from heeler.plugin import Message, Recorder, Span, ToolRequest, Usage, snapshot

_ROOT = "sample"
_MCP_LISTING = "mcp_list_tools"
# Inspect names OpenAI's search after its action, and Gemini's code after its language.
_HOSTED_NAMES = {
    "web_search": {
        **dict.fromkeys(("search", "open_page", "find", "find_in_page"), "web_search"),
        "GOOGLE_SEARCH_WEB": "google_search",
    },
    "code_execution": {
        **dict.fromkeys(("PYTHON", "LANGUAGE_UNSPECIFIED"), "code_execution"),
        "code_interpreter_call": "code_interpreter",
    },
}


def trace_of_events(state: TaskState, events: Iterable[Event]) -> AgentTrace:
    solving = list(takewhile(lambda event: not _starts_scoring(event), events))
    recorder = Recorder("inspect")
    for span in [_root(state, solving), *_steps(solving)]:
        recorder.start(span)
    if name := next(_calls_without_events(state, solving), None):
        why = f"the sample's messages have a call to {name} that Inspect has no event for"
        recorder.report("steps", f"{why}; run that agent through Inspect's agent bridge")
    return recorder.finish()


def _starts_scoring(event: Event) -> bool:
    """Recognise the start of scoring. The model calls after it are a grader's, not the agent's."""
    return isinstance(event, SpanBeginEvent) and event.type == "scorers"


def _calls_without_events(state: TaskState, events: list[Event]) -> Iterator[str]:
    """Yield the tools that only the messages show, as when a solver runs an agent of its own."""
    replies = [e.output.message for e in events if isinstance(e, ModelEvent) and not e.output.empty]
    known = {call.id for reply in replies for call in reply.tool_calls or ()}
    known |= {event.id for event in events if isinstance(event, ToolEvent)}
    for message in takewhile(lambda m: m.source != "input", reversed(state.messages)):
        if message.role == "assistant":
            yield from (call.function for call in message.tool_calls or () if call.id not in known)


def _root(state: TaskState, events: list[Event]) -> Span:
    root = Span(id=_ROOT, kind="custom", name=f"sample {state.sample_id}")
    with suppress(ValueError):  # a sample may have no user message
        root.input_messages = [Message("user", snapshot(state.input_text))]
    if state.output.completion:
        root.output_messages = [Message("assistant", snapshot(state.output.completion))]
    if events:
        root.started_at = events[0].timestamp
        root.ended_at = events[-1].timestamp
    for event in events:
        if isinstance(event, ErrorEvent):
            root.status = "error"
            root.error = snapshot(event.error.message)
        elif isinstance(event, SampleLimitEvent) and root.status == "ok":
            root.status = "incomplete"
    return root


def _steps(events: list[Event]) -> Iterator[Span]:
    """Yield a span for each model call, tool call and agent. Inspect's other spans are left out."""
    ends = {event.id: event.timestamp for event in events if isinstance(event, SpanEndEvent)}
    # By tool name, the id of Inspect's latest span for it. The tool's event does not have that id.
    just_opened: dict[str, str] = {}
    handoffs: set[str] = set()
    enclosing: dict[str | None, str] = {}  # the id of our nearest span, for each of Inspect's
    for index, event in enumerate(events):
        if isinstance(event, SpanBeginEvent):
            parent = enclosing.get(event.parent_id, _ROOT)
            enclosing[event.id] = parent
            if event.type == "handoff":  # its agent goes on with the conversation, outside the tool
                handoffs.add(event.id)
            elif event.type == "tool" and event.parent_id not in handoffs:
                just_opened[event.name] = event.id
            elif event.type == "agent":
                enclosing[event.id] = event.id
                agent = Span(id=event.id, parent_id=parent, kind="agent", name=event.name)
                agent.started_at = event.timestamp
                agent.ended_at = ends.get(event.id)
                yield agent
        elif isinstance(event, ModelEvent | ToolEvent):
            step = Span(id=event.uuid or str(index), kind="custom", name="")
            step.parent_id = enclosing.get(event.span_id, _ROOT)
            step.started_at = event.timestamp
            step.ended_at = event.completed
            if isinstance(event, ToolEvent):
                if opened := just_opened.pop(event.function, None):
                    enclosing[opened] = step.id
                yield _tool_call(step, event)
            else:
                yield _model_call(step, event)
                yield from _hosted_tool_calls(step, event)


def _model_call(step: Span, event: ModelEvent) -> Span:
    step.kind = "llm"
    step.name = step.model = event.model
    step.input_messages = [_message_of(message) for message in event.input]
    step.tools_offered = [tool.name for tool in event.tools]
    step.usage = _usage(event.output.usage) if event.output.usage else None
    if error := event.error or event.output.error:
        step.status = "error"
        step.error = snapshot(error)
    elif not event.output.empty:
        step.output_messages = [_message_of(event.output.message)]
        step.finish_reason = event.output.stop_reason
    return step


def _message_of(source: ChatMessage) -> Message:
    message = Message(source.role, snapshot(source.text))
    if isinstance(source, ChatMessageAssistant):
        message.content = message.content or None
        message.tool_calls = [
            ToolRequest(call.function, snapshot(call.arguments), call.id)
            for call in source.tool_calls or ()
        ]
    elif isinstance(source, ChatMessageTool):
        message.tool_call_id = source.tool_call_id
        message.name = source.function
        message.status = "ok"
        if source.error:
            message.content = snapshot(source.error.message)
            message.status = "denied" if source.error.type == "approval" else "error"
    return message


def _usage(usage: ModelUsage) -> Usage:
    return Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        total_tokens=usage.total_tokens or None,
        cache_read_tokens=usage.input_tokens_cache_read,
        cache_write_tokens=usage.input_tokens_cache_write,
        reasoning_tokens=usage.reasoning_tokens,
        cost_usd=usage.total_cost,
        input_excludes_cache=True,
    )


def _tool_call(step: Span, event: ToolEvent) -> Span:
    step.kind = "tool"
    step.name = event.function
    step.call_id = event.id
    step.input = snapshot(event.arguments)
    if event.error:
        step.status = "denied" if event.error.type == "approval" else "error"
        step.error = snapshot(event.error.message)
    elif event.failed:
        step.status = "error"
    elif isinstance(event.result, list):
        step.output = snapshot("\n".join(p.text for p in event.result if p.type == "text"))
    else:
        step.output = snapshot(event.result)
    return step


def _hosted_name(use: ContentToolUse) -> str:
    """Return the provider's own name for a tool."""
    return _HOSTED_NAMES.get(use.tool_type, {}).get(use.name, use.name)


def _hosted_tool_calls(call: Span, event: ModelEvent) -> Iterator[Span]:
    """Yield the tools that the provider ran, such as a web search, which have no events."""
    parts = () if event.output.empty else event.output.message.content
    for index, part in enumerate(parts):
        if isinstance(part, ContentToolUse) and part.name != _MCP_LISTING:
            yield Span(
                id=f"{call.id}-{index}",
                parent_id=call.id,
                kind="tool",
                name=_hosted_name(part),
                namespace=part.context,
                call_id=part.id,
                input=snapshot(part.arguments),
                output=snapshot(part.result),
                error=snapshot(part.error),
                started_at=call.started_at,
                ended_at=call.ended_at,
            )
