"""What the Agents SDK's spans hold, as JSON data. The hook and the converter read it alike."""

from typing import Any

from heeler.plugin import Span, SpanKind, parse_json, parse_literal
from heeler_payloads import (
    Reply,
    read_reply,
    read_request,
    read_usage,
    reply_in,
    result_text,
    tool_names,
)
from heeler_payloads.values import Json, first, label, listed, mapping

KINDS: dict[str, SpanKind] = {
    "agent": "agent",
    "function": "tool",
    "generation": "llm",
    "response": "llm",
    "guardrail": "guardrail",
    "mcp_tools": "api",
}
# An agent's span lists these hosted tools by other names than their calls have.
_CALL_NAMES = {"web_search_preview": "web_search", "computer_use_preview": "computer"}


def read_generation(call: Span, data: Json) -> list[Span]:
    """Read a call to Chat Completions, or to a model that the SDK makes look like it."""
    steps = read_request(call, data)
    # The exporter truncates long prompts. That hides no step, since a prompt only repeats them.
    call.gaps.pop("steps", None)
    replies = listed(data.get("output"))
    # A streamed reply is kept as a response, and the SDK for JavaScript keeps the whole completion.
    whole = reply_in(replies[0]) if replies else None
    if whole and "choices" not in replies[0]:
        whole.id = None  # the SDK made this response up
        whole.is_cut_off = False
    if whole or isinstance(data.get("output"), list):
        steps += read_reply(call, whole or Reply(replies))
    _read_usage(call, data.get("usage"))
    return steps


def read_response(call: Span, data: Json) -> list[Span]:
    """Read a call to the Responses API. An export has only its id, unless the user added more."""
    response = mapping(first(data, "response", "_response"))
    steps = []
    call.response_id = label(data, "response_id")
    if isinstance(response.get("output"), list):
        steps += read_request(call, response | {"input": first(data, "input", "_input")})
        steps += read_reply(call, response | {"object": "response"})
    _read_usage(call, data.get("usage"))
    return steps


def tools_of_agent(names: Any) -> list[str] | None:
    """Name an agent's tools as a request does: with no namespace, and with no MCP server."""
    if not isinstance(names, list):
        return None
    bare = (name.rpartition(".")[2] for name in tool_names(names) if name != "hosted_mcp")
    return [_CALL_NAMES.get(name, name) for name in bare]


def mcp_output(output: Any) -> Any:
    """Return the text of an MCP result, which the SDK keeps as one content block or as a list."""
    blocks = parse_literal(parse_json(output))
    if label(blocks, "type") == "text":
        blocks = [blocks]
    is_content = any(label(block, "type") == "text" for block in listed(blocks))
    return result_text(blocks) if is_content else output


def error_text(error: Json) -> str:
    detail = first(error.get("data"), "error")
    message = error.get("message") or "the step failed"
    return f"{message}: {detail}" if detail else str(message)


def _read_usage(call: Span, usage: Any) -> None:
    details = mapping(mapping(usage).get("details"))  # as the exporter posts it
    known = call.usage or read_usage(details | mapping(usage), includes_cache=True)
    call.usage = known if known and known.input_tokens else None  # the SDK writes 0 for unknown
