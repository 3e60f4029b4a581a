"""The spans of Pydantic AI's instrumentation: the GenAI conventions, and a few attributes more.

Each span is first rewritten into the conventions, whichever version wrote it, and then read by the
GenAI dialect. What is particular to Pydantic AI is read last: approvals, retries, and structured
output, which arrives as a call to an output tool but is an answer and no action.
"""

from collections.abc import Sequence
from typing import Any

from heeler.plugin import DENIED, OUTPUT_TOOL, PENDING, Event, Message, Span, as_text, parse_json
from heeler_otel import GenAIDialect
from heeler_payloads.values import Json, label, listed, mapping, objects
from heeler_pydantic_ai import _native_tools
from heeler_pydantic_ai._messages import (
    DEFAULT_OUTPUT_TOOL,
    OUTCOME_BY_TEXT,
    deferred_calls,
    is_output_tool,
    tools_offered,
)

_CHOICE = "gen_ai.choice"

_ALL_MESSAGES = "pydantic_ai.all_messages"
_RETRY_ENDING = "Fix the errors and try again."
_RETRY_OPENINGS = ("<pyai:validation_errors", "<pyai:retry_feedback")

_SCRUBBED = "[Scrubbed due to "  # what Logfire puts in place of a value that may be secret

_RENAMED = {
    "tool_arguments": "gen_ai.tool.call.arguments",
    "tool_response": "gen_ai.tool.call.result",
    "agent_name": "gen_ai.agent.name",
    "gen_ai.aggregated_usage.input_tokens": "gen_ai.usage.input_tokens",
    "gen_ai.aggregated_usage.output_tokens": "gen_ai.usage.output_tokens",
    "gen_ai.usage.details.cached_tokens": "gen_ai.usage.details.cache_read_tokens",
}
_DEFERRAL = "pydantic_ai.tool.deferral.name"
_DECISION = "pydantic_ai.approval.decision"
_MARKS = (_ALL_MESSAGES, _DEFERRAL, "model_request_parameters", "tool_arguments")
# Logfire gives LangChain's spans an `all_messages_events` too.
_FOREIGN_MARKS = ("langsmith.span.kind", "openinference.span.kind")
_OUTPUT_FUNCTION = "running output function"


class PydanticAIDialect(GenAIDialect):
    """Pydantic AI's instrumentation, in every version."""

    marks = (*_MARKS, _DECISION, _OUTPUT_FUNCTION, "events", "all_messages_events", "logfire.msg")

    def detect(self, span: Span) -> float:
        attributes = span.attributes
        if not attributes.keys().isdisjoint(_MARKS) or _is_output_function(span):
            return 0.9
        has_events = "events" in attributes and "gen_ai.message.index" in str(attributes["events"])
        if has_events or "all_messages_events" in attributes:
            is_ours = "agent_name" in attributes or attributes.keys().isdisjoint(_FOREIGN_MARKS)
            return 0.9 if is_ours else 0.0
        return 0.9 if any(event.name == _DECISION for event in span.events) else 0.0

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        if _is_output_function(span):
            if (name := _output_function_tool_name(attributes)) is None:
                span.kind = "custom"
                span.input = attributes.pop("tool_arguments", None)
                return
            attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
            attributes["heeler.output_function"] = True
        _rewrite_events(span)
        if _ALL_MESSAGES in attributes:
            _rewrite_history(attributes)
        for old, new in _RENAMED.items():
            if old in attributes:
                attributes.setdefault(new, attributes.pop(old))
        _rename_native_tools(span)
        super().translate(span)
        _read_decisions(span)
        _read_outcomes(span)
        if span.kind == "agent":
            _read_run(span)
        elif span.kind == "llm":
            parameters = parse_json(attributes.pop("model_request_parameters", None))
            _read_output_tools(span, parameters)
            if (offered := tools_offered(parameters, span.provider)) is not None:
                span.tools_offered = offered
        elif _DEFERRAL in attributes:
            span.status = "paused"
            span.error = None
        elif span.output and (span.error or "").rstrip(": ").endswith("ToolRetryError"):
            span.error = as_text(span.output)  # in version 1.0, that exception has no message


def _is_output_function(span: Span) -> bool:
    if "gen_ai.tool.name" not in span.attributes:
        return False
    return str(span.attributes.get("logfire.msg", span.name)).startswith(_OUTPUT_FUNCTION)


def _output_function_tool_name(attributes: Json) -> str | None:
    """Return the tool name of an output function, or None if it does not count as a tool call.

    It counts if the model chose it among several, or if the user named it. See ``_live_tools``.
    """
    name = str(attributes["gen_ai.tool.name"])
    if name == DEFAULT_OUTPUT_TOOL or "gen_ai.tool.call.id" not in attributes:
        return None
    return name.removeprefix(f"{DEFAULT_OUTPUT_TOOL}_")


def _rewrite_events(span: Span) -> None:
    """Rewrite the messages of instrumentation version 1, which are events, as later ones are.

    The events are in an attribute, or on the span itself if they were logged.
    """
    attributes = span.attributes
    if "all_messages_events" in attributes:
        recorded = parse_json(attributes.pop("all_messages_events"))
        attributes[_ALL_MESSAGES] = _messages_of_events(recorded)
    logged = [e for e in span.events if e.name == _CHOICE or "role" in e.attributes]
    if "events" not in attributes and not logged:
        return
    span.events = [event for event in span.events if not event.name.startswith("gen_ai.")]
    events = parse_json(attributes.pop("events", None)) or [e.attributes for e in logged]
    if not _are_events(events):
        attributes["gen_ai.input.messages"] = events  # the GenAI dialect reports them as cut off
        return
    prompt = [event for event in events if "message" not in event]
    attributes["gen_ai.input.messages"] = _messages_of_events(prompt)
    if replies := [parse_json(event["message"]) for event in events if "message" in event]:
        attributes["gen_ai.output.messages"] = _messages_of_events(replies)


def _are_events(recorded: Any) -> bool:
    return isinstance(recorded, list) and all(isinstance(event, dict) for event in recorded)


def _messages_of_events(events: Any) -> Any:
    if not _are_events(events):
        return events
    return [{"role": event.get("role"), "parts": _parts_of_event(event)} for event in events]


def _parts_of_event(event: Json) -> list[Json]:
    content = event.get("content")
    if event.get("role") == "tool":
        result = {"id": event.get("id"), "name": event.get("name"), "result": content}
        return [{"type": "tool_call_response", **result}]
    if content is None:
        content = []
    items = content if isinstance(content, list) else [content]
    calls = parse_json(event.get("tool_calls")) or ()
    return [
        *map(_content_part, items),
        *({"type": "tool_call", "id": call.get("id"), **call["function"]} for call in calls),
    ]


def _content_part(item: Any) -> Json:
    if isinstance(item, dict):
        return {"type": item.get("kind"), "content": item.get("text")}
    return {"type": "text", "content": item}


def _rewrite_history(attributes: dict[str, Any]) -> None:
    """Present the earlier runs' messages as the run's input, and its own as its output."""
    recorded = parse_json(attributes.pop(_ALL_MESSAGES))
    attributes["gen_ai.operation.name"] = "invoke_agent"
    attributes["gen_ai.input.messages"] = recorded
    attributes["heeler.whole_conversation"] = isinstance(recorded, list) and bool(recorded)
    index = int(attributes.pop("pydantic_ai.new_message_index", 0))
    if index and isinstance(recorded, list):
        attributes["gen_ai.input.messages"] = recorded[:index]
        attributes["gen_ai.output.messages"] = recorded[index:]


def _rename_native_tools(span: Span) -> None:
    for key in ("gen_ai.input.messages", "gen_ai.output.messages"):
        recorded = span.attributes.get(key)
        if isinstance(recorded, str) and '"builtin"' not in recorded:
            continue  # most have none, and need not be parsed here
        if isinstance(messages := parse_json(recorded), list):
            span.attributes[key] = [_with_real_names(span, message) for message in messages]


def _with_real_names(span: Span, message: Any) -> Any:
    parts = mapping(message).get("parts")
    if not any(part.get("builtin") for part in objects(parts)):
        return message
    ordered = _native_tools.searches_first(listed(parts), _kind_and_arguments)
    return message | {"parts": [own for part in ordered for own in _provider_parts(span, part)]}


def _kind_and_arguments(part: Any) -> tuple[Any, Any]:
    fields = mapping(part)
    kind = fields.get("name") if fields.get("builtin") else fields.get("type")
    return kind, fields.get("arguments")


def _provider_parts(span: Span, part: Any) -> list[Json]:
    """Return a native tool's call or result as the provider had it, and any other part as it is."""
    if not mapping(part).get("builtin"):
        return [part]
    kind = label(part, "name") or ""
    call_id = label(part, "id")
    if part.get("type") != "tool_call":
        # With no content, the part does not say how the call ended.
        return _native_tools.result_parts(kind, part["result"], call_id) if "result" in part else []
    provider = label(span.attributes, "gen_ai.provider.name", "gen_ai.system")
    if _native_tools.is_unnamed(kind, part.get("arguments"), provider):
        span.gaps["steps"] = _native_tools.UNNAMED
    return _native_tools.call_parts(kind, part.get("arguments"), call_id)


def _read_decisions(span: Span) -> None:
    """Read approvals from the tool's own span, and denials from the run's, as no tool ran."""
    for event in [event for event in span.events if event.name == _DECISION]:
        call_id = event.attributes.get("gen_ai.tool.call.id")
        name = event.attributes.get("gen_ai.tool.name")
        approved = event.attributes.get("pydantic_ai.approval.approved")
        if approved is False:
            span.events.append(Event(DENIED, {"id": call_id, "name": name}, event.time))
        elif approved is True and call_id == span.call_id:
            span.approved = True


def _read_outcomes(span: Span) -> None:
    """Mark failed and denied calls by the text of their results, which have no status.

    Before version 1.0, the span of a failed tool had no status either.
    """
    for message in [*(span.input_messages or ()), *(span.output_messages or ())]:
        if message.role == "tool" and message.content:
            if message.content.endswith(_RETRY_ENDING):
                message.status = "error"
            elif OUTCOME_BY_TEXT.get(message.content) == "denied":
                message.status = "denied"


def _read_run(span: Span) -> None:
    """Read the span of a whole run: its conversation, and its answer or its pause.

    The conversation is kept, since the model calls' spans may be absent or have no messages.
    """
    earlier = span.input_messages or []
    messages = [*earlier, *(span.output_messages or ())]
    results = (message for message in messages if message.role == "tool")
    output_tools = {m.name for m in results if is_output_tool(m.name, m.content)}
    _replace_output_calls(span, messages, output_tools)
    asked_at = _last_question(messages) if span.output_messages is None else len(earlier)
    replies = (i for i in range(asked_at, len(messages)) if messages[i].role == "assistant")
    start = next(replies, len(messages))
    span.input_messages = messages[:start] or None
    own = [m for m in messages[start:] if m.role != "tool" or m.name not in output_tools]
    result = span.attributes.pop("final_result", None)
    if deferred := deferred_calls(parse_json(result)):
        span.status = "paused"
        for call in deferred:
            waiting = {"id": call.get("tool_call_id"), "name": call["tool_name"]}
            span.events.append(Event(PENDING, waiting))
    elif result is not None and _SCRUBBED not in (answer := as_text(result)):
        ends_with_text = own and own[-1].role == "assistant" and not own[-1].tool_calls
        last_text = own[-1].content if ends_with_text else None
        if parse_json(last_text) != parse_json(answer):
            own.append(Message("assistant", answer))
    span.output_messages = own or None


def _last_question(messages: list[Message]) -> int:
    """Return the index of the user's last prompt. A retry has the user's role, but is not one."""
    start = 0
    turn_is_over = True
    for index, message in enumerate(messages):
        if message.role == "assistant":
            turn_is_over = not message.tool_calls
        elif message.role == "user" and turn_is_over and not _is_retry(message.content or ""):
            start = index
    return start


def _is_retry(text: str) -> bool:
    return text.endswith(_RETRY_ENDING) or text.startswith(_RETRY_OPENINGS)


def _read_output_tools(span: Span, parameters: Any) -> None:
    tools = parameters.get("output_tools") if isinstance(parameters, dict) else None
    names = {tool["name"] for tool in tools or ()}
    if parameters is not None and not names:
        return
    _replace_output_calls(span, span.input_messages or [], names)
    answered = _replace_output_calls(span, span.output_messages or [], names)
    if answered and span.finish_reason in ("tool_call", "tool_calls", "tool_use"):
        span.finish_reason = "stop"


def _replace_output_calls(span: Span, messages: Sequence[Message], names: set[Any]) -> bool:
    """Replace each call to an output tool with the answer in it. Say whether there was one."""
    found = False
    for message in messages:
        answers = [c for c in message.tool_calls if c.name in names or is_output_tool(c.name)]
        if answers:
            found = True
            message.tool_calls = [call for call in message.tool_calls if call not in answers]
            arguments = answers[-1].arguments
            message.content = None if arguments is None else as_text(parse_json(arguments))
            span.events += [Event(OUTPUT_TOOL, {"id": c.id, "name": c.name}) for c in answers]
    return found
