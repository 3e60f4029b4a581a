"""Pydantic AI's spans: the GenAI conventions, and a few attributes of its own."""

from typing import Any

from heeler.plugin import DENIED, Event, Span, as_text, parse_json
from heeler_otel import GenAIDialect
from heeler_payloads.values import Json, label, listed, mapping, objects
from heeler_pydantic_ai import _native_tools
from heeler_pydantic_ai._events import lift_events
from heeler_pydantic_ai._messages import DEFAULT_OUTPUT_TOOL, OUTCOMES_IN_WORDS
from heeler_pydantic_ai._responses import tools_offered
from heeler_pydantic_ai._run_spans import (
    ALL_MESSAGES,
    RETRY_ENDING,
    lift_history,
    read_run,
    take_out_answers,
)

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
_MARKS = (ALL_MESSAGES, _DEFERRAL, "model_request_parameters", "tool_arguments")
# Logfire gives LangChain's spans an `all_messages_events` too.
_OTHERS_MARKS = ("langsmith.span.kind", "openinference.span.kind")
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
            is_ours = "agent_name" in attributes or attributes.keys().isdisjoint(_OTHERS_MARKS)
            return 0.9 if is_ours else 0.0
        return 0.9 if any(event.name == _DECISION for event in span.events) else 0.0

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        if _is_output_function(span):
            if (name := _action_name(attributes)) is None:
                span.kind, span.input = "custom", attributes.pop("tool_arguments", None)
                return
            attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
            attributes["heeler.output_function"] = True
        lift_events(span)
        if ALL_MESSAGES in attributes:
            lift_history(attributes)
        for old, new in _RENAMED.items():
            if old in attributes:
                attributes.setdefault(new, attributes.pop(old))
        _rename_native_tools(span)
        super().translate(span)
        _read_decisions(span)
        _read_outcomes(span)
        if span.kind == "agent":
            read_run(span)
        elif span.kind == "llm":
            parameters = parse_json(attributes.pop("model_request_parameters", None))
            _read_output_tools(span, parameters)
            if (offered := tools_offered(parameters, span.provider)) is not None:
                span.tools_offered = offered
        elif _DEFERRAL in attributes:
            span.status, span.error = "paused", None
        elif span.output and (span.error or "").rstrip(": ").endswith("ToolRetryError"):
            span.error = as_text(span.output)  # in version 1.0, that exception has no message


def _is_output_function(span: Span) -> bool:
    return "gen_ai.tool.name" in span.attributes and str(
        span.attributes.get("logfire.msg", span.name)
    ).startswith(_OUTPUT_FUNCTION)


def _action_name(attributes: Json) -> str | None:
    """Name an output function that the model chose among several tools, or that the user named.

    Any other is taken for the only way to answer, which is no action.
    """
    name = str(attributes["gen_ai.tool.name"])
    if name == DEFAULT_OUTPUT_TOOL or "gen_ai.tool.call.id" not in attributes:
        return None
    return name.removeprefix(f"{DEFAULT_OUTPUT_TOOL}_")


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
    ordered = _native_tools.searches_first(listed(parts), _describe)
    return message | {"parts": [own for part in ordered for own in _own_parts(span, part)]}


def _describe(part: Any) -> tuple[Any, Any]:
    fields = mapping(part)
    return fields.get("name" if fields.get("builtin") else "type"), fields.get("arguments")


def _own_parts(span: Span, part: Any) -> list[Json]:
    if not mapping(part).get("builtin"):
        return [part]
    kind, call_id = label(part, "name") or "", label(part, "id")
    if part.get("type") != "tool_call":
        # With no content, the part does not say how the call ended.
        return _native_tools.result_parts(kind, part["result"], call_id) if "result" in part else []
    provider = label(span.attributes, "gen_ai.provider.name", "gen_ai.system")
    if _native_tools.is_unnamed(kind, part.get("arguments"), provider):
        span.gaps["steps"] = _native_tools.UNNAMED
    return _native_tools.call_parts(kind, part.get("arguments"), call_id)


def _read_decisions(span: Span) -> None:
    """An approval is on the tool's own span. A denied call has none, so the run's span has it."""
    for event in [event for event in span.events if event.name == _DECISION]:
        call_id, name = (event.attributes.get(f"gen_ai.tool.{key}") for key in ("call.id", "name"))
        approved = event.attributes.get("pydantic_ai.approval.approved")
        if approved is False:
            span.events.append(Event(DENIED, {"id": call_id, "name": name}, event.time))
        elif approved is True and call_id == span.call_id:
            span.approved = True


def _read_outcomes(span: Span) -> None:
    """A result has no flag, and before version 1.0 a failed tool's span had none either."""
    for message in [*(span.input_messages or ()), *(span.output_messages or ())]:
        if message.role == "tool" and message.content:
            if message.content.endswith(RETRY_ENDING):
                message.status = "error"
            elif OUTCOMES_IN_WORDS.get(message.content) == "denied":
                message.status = "denied"


def _read_output_tools(span: Span, parameters: Any) -> None:
    tools = parameters.get("output_tools") if isinstance(parameters, dict) else None
    names = {tool["name"] for tool in tools or ()}
    if parameters is not None and not names:
        return
    take_out_answers(span, span.input_messages or [], names)
    answered = take_out_answers(span, span.output_messages or [], names)
    if answered and span.finish_reason in ("tool_call", "tool_calls", "tool_use"):
        span.finish_reason = "stop"
