"""Google ADK: the GenAI conventions, and before its second schema, content in keys of its own."""

from typing import Any, Literal

from heeler.plugin import Span, Usage, as_text, parse_json
from heeler_otel._attributes import take, take_usage, text_or_none
from heeler_otel._blocks import Json, as_message
from heeler_otel._genai import GenAIDialect

MARK = "gcp.vertex.agent.event_id"
MERGED = "(merged tools)"
"""The tool's name on a span that only sums up parallel calls."""

_REQUEST, _RESPONSE = "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"
_ARGUMENTS, _RESULT = "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"
_MARKS = (MARK, _REQUEST, _ARGUMENTS, "gcp.vertex.agent.invocation_id")
# Early releases say what a span is only in its name: "agent_run [planner]".
_NAMED = {
    "agent_run": ("invoke_agent", "gen_ai.agent.name"),
    "tool_call": ("execute_tool", "gen_ai.tool.name"),
}
_UNSPECIFIED = "<not specified>"
_HELD_BACK: dict[str, Literal["paused", "denied"]] = {
    "This tool call requires confirmation, please approve or reject.": "paused",
    "This tool call is rejected.": "denied",
}
_USAGE = {
    "input_tokens": ("prompt_token_count", "promptTokenCount"),
    "output_tokens": ("candidates_token_count", "candidatesTokenCount"),
    "total_tokens": ("total_token_count", "totalTokenCount"),
    "cache_read_tokens": ("cached_content_token_count", "cachedContentTokenCount"),
    "reasoning_tokens": ("thoughts_token_count", "thoughtsTokenCount"),
}


class AdkDialect(GenAIDialect):
    """Google's Agent Development Kit."""

    marks = (*_MARKS, "agent_run [")

    def detect(self, span: Span) -> float:
        marked = not span.attributes.keys().isdisjoint(_MARKS)
        return 0.7 if marked or span.name.startswith("agent_run [") else 0.0

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        request, response, arguments, result = (
            attributes.pop(key, None) for key in (_REQUEST, _RESPONSE, _ARGUMENTS, _RESULT)
        )
        prefix, _, name = span.name.removesuffix("]").partition(" [")
        if attributes.get("gen_ai.tool.name") == MERGED or prefix == "tool_response":
            return
        if name and prefix in _NAMED:
            attributes["gen_ai.operation.name"], attributes[_NAMED[prefix][1]] = (
                _NAMED[prefix][0],
                name,
            )
        elif request is not None:
            attributes.setdefault("gen_ai.operation.name", "generate_content")
        usage = None
        if attributes.get("gen_ai.operation.name") == "generate_content":
            _lift_request(attributes, parse_json(request))
            usage = _lift_response(span, parse_json(response))
        super().translate(span)
        span.session_id = span.session_id or text_or_none(
            attributes.get("gcp.vertex.agent.session_id")
        )
        if span.provider == "gcp.vertex.agent":
            span.provider = None
        if span.kind == "tool":
            _read_tool(span, arguments, result)
        elif usage:
            span.usage = usage  # it has the total, which shows whether output holds the reasoning


def read_result(span: Span, recorded: Any) -> None:
    """ADK wraps a plain result in an object, and reports a failure or a pause as a result."""
    span.output, result = recorded, parse_json(recorded)
    if not isinstance(result, dict):
        return
    if result.keys() == {"result"}:
        span.output = None if result["result"] == _UNSPECIFIED else as_text(result["result"])
    elif (held := _HELD_BACK.get(str(result.get("error")))) is not None:
        span.status, span.error, span.output = held, None, None
    elif result.get("error") or result.get("isError") is True or result.get("status") == "error":
        said = result.get("error") or result.get("error_message") or result
        span.status, span.error = "error", as_text(said)


def _read_tool(span: Span, arguments: Any, result: Any) -> None:
    if span.call_id == _UNSPECIFIED:
        span.call_id = None
    if result is not None and parse_json(result) == {}:  # both are written so when content is off
        arguments, result = None if parse_json(arguments) == {} else arguments, None
    span.input = arguments if span.input is None else span.input
    read_result(span, result if span.output is None else span.output)
    if span.output is None and span.status == "ok":
        span.gaps["tool_errors"] = (
            "ADK shows some tool errors only in the result, and that was not recorded; switch "
            "content capture on"
        )


def _lift_request(attributes: Json, request: Any) -> None:
    if not isinstance(request, dict):
        attributes.setdefault("gen_ai.input.messages", request)  # cut off, which reading reports
    elif request.get("contents"):
        messages = [as_message(content, "user") for content in request["contents"]]
        instructions = take(request.get("config") or {}, "system_instruction", "systemInstruction")
        if isinstance(instructions, dict):
            instructions = instructions.get("parts")
        attributes.setdefault("gen_ai.input.messages", messages)
        attributes.setdefault("gen_ai.system_instructions", instructions)


def _lift_response(span: Span, response: Any) -> Usage | None:
    attributes = span.attributes
    if not isinstance(response, dict):
        attributes.setdefault("gen_ai.output.messages", response)
        return None
    if content := response.get("content"):
        attributes.setdefault("gen_ai.output.messages", [as_message(content, "model")])
    elif error := take(response, "error_message", "errorMessage", "error_code", "errorCode"):
        span.status, span.error = "error", span.error or as_text(error)
    attributes.setdefault(
        "gen_ai.response.finish_reasons", take(response, "finish_reason", "finishReason")
    )
    return take_usage(take(response, "usage_metadata", "usageMetadata") or {}, _USAGE)
