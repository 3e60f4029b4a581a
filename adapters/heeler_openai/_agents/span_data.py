"""What the Agents SDK's spans hold, as JSON data. The hook and the converter read it alike.

The hook needs a model call's span only for a model that does not go through the OpenAI SDK, whose
own hook otherwise has a fuller record of the same call.
"""

from typing import Any

from heeler.plugin import Span, SpanKind
from heeler_openai import _completions, _responses
from heeler_openai._items import Json, read_items
from heeler_openai._messages import label, read_messages, read_usage
from heeler_openai._shapes import get, is_completion

KINDS: dict[str, SpanKind] = {
    "agent": "agent",
    "function": "tool",
    "generation": "llm",
    "response": "llm",
    "guardrail": "guardrail",
    "mcp_tools": "api",
}


def read_generation(call: Span, data: Json) -> list[Span]:
    prompt, replies, steps = data.get("input"), data.get("output"), []
    call.model = label(data, "model")
    if isinstance(prompt, list):
        call.input_messages = read_items(prompt)
    first = replies[0] if isinstance(replies, list) and replies else None
    if is_completion(first):  # the SDK for JavaScript keeps the whole completion
        steps = _completions.read_completion(call, first or {})
    elif isinstance(get(first, "output"), list):  # a streamed reply is kept as a response
        call.output_messages = read_items(get(first, "output"))
    elif isinstance(replies, list):
        call.output_messages = read_messages(replies)
    _take_usage(call, data.get("usage"))
    return steps


def read_response(call: Span, data: Json) -> list[Span]:
    """An export has only the id, unless the user's processor added the rest."""
    response, steps = data.get("response") or data.get("_response"), []
    call.response_id = label(data, "response_id")
    if isinstance(response, dict) and isinstance(response.get("output"), list):
        _responses.read_request(call, response | {"input": data.get("input", data.get("_input"))})
        steps = _responses.read_response(call, response)
    _take_usage(call, data.get("usage"))
    return steps


def error_text(error: Json) -> str:
    detail = get(error.get("data"), "error")
    message = error.get("message") or "the step failed"
    return f"{message}: {detail}" if detail else str(message)


def _take_usage(call: Span, usage: Any) -> None:
    if isinstance(details := get(usage, "details"), dict):  # as the exporter posts it
        usage = details | usage
    known = call.usage or read_usage(usage)
    call.usage = known if known and known.input_tokens else None  # unknown is reported as 0
