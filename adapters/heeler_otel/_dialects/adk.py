"""Google ADK: the GenAI conventions, and before its second schema, content in keys of its own.

ADK reports a tool's failure, a wait for approval and a refusal alike as the tool's result.
"""

import re
from typing import Any

from heeler.plugin import Span, Usage, as_text, parse_json
from heeler_otel._attributes import text_or_none
from heeler_otel._dialects.genai import OPERATION, GenAIDialect
from heeler_otel._messages import read_input, read_output, read_raw_reply
from heeler_otel._offered_tools import read_offered_tools
from heeler_otel._step_values import read_mcp_flag
from heeler_payloads import prompt_of, read_usage, reply_in
from heeler_payloads.gemini import HELD_BACK
from heeler_payloads.values import first, label

EVENT_ID = "gcp.vertex.agent.event_id"
MERGED_TOOLS = "(merged tools)"
"""The tool's name on a span that only sums up parallel calls."""

_REQUEST = "gcp.vertex.agent.llm_request"
_RESPONSE = "gcp.vertex.agent.llm_response"
_ARGUMENTS = "gcp.vertex.agent.tool_call_args"
_RESULT = "gcp.vertex.agent.tool_response"
_MARKS = (EVENT_ID, _REQUEST, _ARGUMENTS, "gcp.vertex.agent.invocation_id")
# Early releases say what a span is only in its name: "agent_run [planner]". For each first word,
# this has the operation and the attribute that would hold the name in brackets.
_EARLY_NAMES = {
    "agent_run": ("invoke_agent", "gen_ai.agent.name"),
    "tool_call": ("execute_tool", "gen_ai.tool.name"),
}
_UNSPECIFIED = "<not specified>"
# A model that ADK reaches through a chat API has a name of OpenAI's, or LiteLLM's "provider/model".
# A resource's path at Google has a slash too.
_GOOGLE_PATHS = "apigee|endpoints|locations|models|projects|publishers|tunedModels"
_CHAT_API_MODEL = re.compile(rf"(?!({_GOOGLE_PATHS})/)[\w-]+/|gpt-|o\d")


class AdkDialect(GenAIDialect):
    """Google's Agent Development Kit."""

    marks = (*_MARKS, "agent_run [")

    def detect(self, span: Span) -> float:
        is_marked = not span.attributes.keys().isdisjoint(_MARKS)
        return 0.7 if is_marked or span.name.startswith("agent_run [") else 0.0

    def translate(self, span: Span) -> None:
        attributes = span.attributes
        request = attributes.pop(_REQUEST, None)
        response = attributes.pop(_RESPONSE, None)
        arguments = attributes.pop(_ARGUMENTS, None)
        result = attributes.pop(_RESULT, None)
        prefix, _, name = span.name.removesuffix("]").partition(" [")
        if attributes.get("gen_ai.tool.name") == MERGED_TOOLS or prefix == "tool_response":
            return
        if name and prefix in _EARLY_NAMES:
            operation, name_key = _EARLY_NAMES[prefix]
            attributes[OPERATION] = operation
            attributes[name_key] = name
        elif request is not None:
            attributes.setdefault(OPERATION, "generate_content")
        model = str(attributes.get("gen_ai.request.model"))
        super().translate(span)
        if span.usage and _CHAT_API_MODEL.match(model):
            _count_reasoning_once(span.usage)
        session_id = text_or_none(attributes.get("gcp.vertex.agent.session_id"))
        span.session_id = span.session_id or session_id
        if span.provider == "gcp.vertex.agent":
            span.provider = None
        if span.kind == "tool":
            _read_tool(span, arguments, result)
        elif span.kind == "llm":
            _read_request(span, parse_json(request))
            _read_response(span, parse_json(response))


def read_result(span: Span, recorded: Any) -> None:
    """Set a tool's output and status from the result that ADK recorded.

    ADK wraps a plain result as ``{"result": ...}``, and reports a failure or a pause as a result.
    """
    span.output = recorded
    result = parse_json(recorded)
    if not isinstance(result, dict):
        read_mcp_flag(span, result)
    elif result.keys() == {"result"}:
        span.output = None if result["result"] == _UNSPECIFIED else as_text(result["result"])
        read_mcp_flag(span, result["result"])
    elif held_back := HELD_BACK.get(str(result.get("error"))):
        span.status = "denied" if held_back == "denied" else "paused"
        span.error = span.output = None
    elif result.get("error") or result.get("status") == "error":
        span.status = "error"
        span.error = as_text(result.get("error") or result.get("error_message") or result)
    else:
        read_mcp_flag(span, result)


def _count_reasoning_once(usage: Usage) -> None:
    """Subtract the reasoning tokens that ADK added to the output of a chat API's model.

    Adding them is right for Gemini, but a chat API's output count includes them already.
    """
    output = usage.output_tokens or 0
    reasoning = usage.reasoning_tokens or 0
    if output >= 2 * reasoning > 0:
        usage.output_tokens = output - reasoning


def _read_tool(span: Span, arguments: Any, result: Any) -> None:
    if span.call_id == _UNSPECIFIED:
        span.call_id = None
    if result is not None and parse_json(result) == {}:  # both are written so when content is off
        result = None
        if parse_json(arguments) == {}:
            arguments = None
    if span.input is None:
        span.input = arguments
    read_result(span, result if span.output is None else span.output)
    if span.output is None and span.status == "ok":
        span.gaps["tool_errors"] = (
            "ADK shows some tool errors only in the result, and that was not recorded; switch "
            "content capture on"
        )


def _read_request(span: Span, request: Any) -> None:
    if isinstance(request, dict):
        read_offered_tools(span, first(request.get("config"), "tools"))
        request = prompt_of(request) if request.get("contents") else None
    if span.input_messages is None:
        read_input(span, request)


def _read_response(span: Span, response: Any) -> None:
    """Read the raw response. Only it has the provider's searches and the total of tokens."""
    if (reply := reply_in(response)) is not None:
        read_raw_reply(span, reply)
    elif isinstance(response, dict):  # it has no content
        span.usage = read_usage(first(response, "usage_metadata", "usageMetadata")) or span.usage
        span.finish_reason = span.finish_reason or label(response, "finish_reason", "finishReason")
        if error := label(response, "error_message", "errorMessage", "error_code", "errorCode"):
            span.status = "error"
            span.error = span.error or error
    elif span.output_messages is None:
        read_output(span, response)  # this gives a gap if the response is cut off
