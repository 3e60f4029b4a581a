"""Google ADK: the GenAI conventions, and before its second schema, content in keys of its own."""

import re
from typing import Any, Literal

from heeler.plugin import Span, Usage, as_text, parse_json
from heeler_otel._attributes import text_or_none
from heeler_otel._dialects.genai import GenAIDialect
from heeler_otel._messages import read_input, read_output, read_raw_reply
from heeler_otel._offered import offer
from heeler_otel._steps import heed_mcp_flag
from heeler_payloads import prompt_of, read_usage, reply_in
from heeler_payloads.values import first, label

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
# LiteLLM's "provider/model", unless it is a resource's path at Google, or a name of OpenAI's.
_GOOGLE_PATHS = "apigee|endpoints|locations|models|projects|publishers|tunedModels"
_CHAT_API_MODEL = re.compile(rf"(?!({_GOOGLE_PATHS})/)[\w-]+/|gpt-|o\d")
_HELD_BACK: dict[str, Literal["paused", "denied"]] = {
    "This tool call requires confirmation, please approve or reject.": "paused",
    "This tool call is rejected.": "denied",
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
        model = str(attributes.get("gen_ai.request.model"))
        super().translate(span)
        if span.usage and _CHAT_API_MODEL.match(model):
            _count_reasoning_once(span.usage)
        span.session_id = span.session_id or text_or_none(
            attributes.get("gcp.vertex.agent.session_id")
        )
        if span.provider == "gcp.vertex.agent":
            span.provider = None
        if span.kind == "tool":
            _read_tool(span, arguments, result)
        elif span.kind == "llm":
            _read_request(span, parse_json(request))
            _read_response(span, parse_json(response))


def read_result(span: Span, recorded: Any) -> None:
    """ADK wraps a plain result in an object, and reports a failure or a pause as a result."""
    span.output, result = recorded, parse_json(recorded)
    if not isinstance(result, dict):
        heed_mcp_flag(span, result)
    elif result.keys() == {"result"}:
        span.output = None if result["result"] == _UNSPECIFIED else as_text(result["result"])
        heed_mcp_flag(span, result["result"])
    elif (held := _HELD_BACK.get(str(result.get("error")))) is not None:
        span.status, span.error, span.output = held, None, None
    elif result.get("error") or result.get("status") == "error":
        said = result.get("error") or result.get("error_message") or result
        span.status, span.error = "error", as_text(said)
    else:
        heed_mcp_flag(span, result)


def _count_reasoning_once(usage: Usage) -> None:
    """ADK adds the reasoning to the output, as is right for Gemini. These APIs already have."""
    output, reasoning = usage.output_tokens or 0, usage.reasoning_tokens or 0
    if output >= 2 * reasoning > 0:
        usage.output_tokens = output - reasoning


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


def _read_request(span: Span, request: Any) -> None:
    if isinstance(request, dict):
        offer(span, first(request.get("config"), "tools"))
        request = prompt_of(request) if request.get("contents") else None
    if span.input_messages is None:
        read_input(span, request)


def _read_response(span: Span, response: Any) -> None:
    """Only the response has the provider's searches, and the total that explains its counts."""
    if (reply := reply_in(response)) is not None:
        read_raw_reply(span, reply)
    elif isinstance(response, dict):  # it has no content
        span.usage = read_usage(first(response, "usage_metadata", "usageMetadata")) or span.usage
        span.finish_reason = span.finish_reason or label(response, "finish_reason", "finishReason")
        if error := label(response, "error_message", "errorMessage", "error_code", "errorCode"):
            span.status, span.error = "error", span.error or error
    elif span.output_messages is None:
        read_output(span, response)  # it is cut off, which reading reports
