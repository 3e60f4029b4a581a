"""Pydantic AI's spans: the GenAI conventions, and a few attributes of its own."""

from typing import Any

from heeler.plugin import DENIED, PENDING, Event, Message, Span, as_text, parse_json
from heeler_otel import GenAIDialect

_RENAMED = {
    "tool_arguments": "gen_ai.tool.call.arguments",
    "tool_response": "gen_ai.tool.call.result",
    "agent_name": "gen_ai.agent.name",
    "gen_ai.aggregated_usage.input_tokens": "gen_ai.usage.input_tokens",
    "gen_ai.aggregated_usage.output_tokens": "gen_ai.usage.output_tokens",
}
_RUN_MARKS = ("pydantic_ai.all_messages", "all_messages_events")
_DEFERRAL = "pydantic_ai.tool.deferral.name"
_DECISION = "pydantic_ai.approval.decision"
_MARKS = (*_RUN_MARKS, _DEFERRAL, "model_request_parameters", "tool_arguments")


class PydanticAIDialect(GenAIDialect):
    """Pydantic AI's instrumentation, versions 2 and later."""

    def detect(self, span: Span) -> float:
        marked = any(mark in span.attributes for mark in _MARKS)
        return 0.9 if marked or any(event.name == _DECISION for event in span.events) else 0.0

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        if any(mark in attributes for mark in _RUN_MARKS):
            attributes["gen_ai.operation.name"] = "invoke_agent"
        for old, new in _RENAMED.items():
            if old in attributes:
                attributes.setdefault(new, attributes.pop(old))
        super().translate(span)
        _read_decisions(span)
        if span.kind == "agent":
            _read_run(span)
        elif span.kind == "llm":
            _read_output_tools(span, parse_json(attributes.pop("model_request_parameters", None)))
        elif _DEFERRAL in attributes:
            span.status, span.error = "paused", None


def _read_decisions(span: Span) -> None:
    """An approval is on the tool's own span. A denied call has none, so the run's span has it."""
    for event in [event for event in span.events if event.name == _DECISION]:
        call_id, name = (event.attributes.get(f"gen_ai.tool.{key}") for key in ("call.id", "name"))
        approved = event.attributes.get("pydantic_ai.approval.approved")
        if approved is False:
            span.events.append(Event(DENIED, {"id": call_id, "name": name}, event.time))
        elif approved is True and call_id == span.call_id:
            span.approved = True


def _read_run(span: Span) -> None:
    """Keep the run's answer. Its model calls already hold the rest of the conversation."""
    result = span.attributes.pop("final_result", None)
    span.attributes.pop("pydantic_ai.all_messages", None)
    if (deferred := _deferred_calls(parse_json(result))) is not None:
        span.status = "paused"
        for call in deferred:
            held = {"id": call["tool_call_id"], "name": call["tool_name"]}
            span.events.append(Event(PENDING, held))
    elif result is not None and "[Scrubbed due to " not in (text := as_text(result)):
        span.output_messages = [Message("assistant", text)]


def _deferred_calls(result: Any) -> list[Any] | None:
    match result:
        case {"calls": list(external), "approvals": list(unapproved)}:
            return external + unapproved
    return None


def _read_output_tools(span: Span, parameters: Any) -> None:
    """Structured output arrives as a call to an output tool. It is an answer, not an action."""
    tools = parameters.get("output_tools") if isinstance(parameters, dict) else None
    names = {tool["name"] for tool in tools or ()}
    if not names:
        return
    answered = any(
        c.name in names for reply in span.output_messages or () for c in reply.tool_calls
    )
    for message in [*(span.input_messages or ()), *(span.output_messages or ())]:
        if answers := [call for call in message.tool_calls if call.name in names]:
            message.tool_calls = [call for call in message.tool_calls if call.name not in names]
            arguments = answers[-1].arguments
            message.content = None if arguments is None else as_text(parse_json(arguments))
    if answered and span.finish_reason == "tool_call":
        span.finish_reason = "stop"
