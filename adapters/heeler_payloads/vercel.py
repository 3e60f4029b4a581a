"""The Vercel AI SDK's messages: those that it sends a model, and UI messages, kept for a page.

A UI message has one part for a call, whose ``state`` says how far the call has come.
"""

from typing import Any

from heeler.plugin import APPROVAL, PENDING, Citation, ResultStatus, Usage
from heeler_payloads.content import result_text
from heeler_payloads.conventions import mcp_failed
from heeler_payloads.reading import PartReader, Reading, Reply, ignore
from heeler_payloads.usage import read_usage, set_service_tier
from heeler_payloads.values import Json, first, label, mapping

_OUTPUTS: dict[Any, ResultStatus] = {
    "text": "ok",
    "json": "ok",
    "content": "ok",
    "error-text": "error",
    "error-json": "error",
    "execution-denied": "denied",
}
_STATES: dict[Any, ResultStatus] = {
    "result": "ok",
    "output-available": "ok",
    "output-error": "error",
    "output-denied": "denied",
}


def _read_call(part: Json, reading: Reading) -> None:
    arguments = first(part, "input", "args")
    reading.call(label(part, "toolName"), arguments, label(part, "toolCallId"))


def _read_result(part: Json, reading: Reading) -> None:
    output = first(part, "output", "result", "error")
    status = _OUTPUTS.get(label(output, "type"))
    if status == "denied" or (status and "value" in output):
        output = first(output, "value", "reason")
    else:  # the tool's own value, which may have a type too
        status = None
    if part.get("isError") or part["type"] == "tool-error" or mcp_failed(output):
        status = "error"
    elif part["type"] == "tool-output-denied":
        status = "denied"
    elif part.get("preliminary"):
        status = "running"
    reading.result(label(part, "toolCallId"), result_text(output), status, label(part, "toolName"))


def _read_whole_call(part: Json, reading: Reading) -> None:
    """Read a UI message's part, which has a call with its outcome so far."""
    call = mapping(part.get("toolInvocation")) or part
    name = label(call, "toolName") or part["type"].removeprefix("tool-")
    call_id = label(call, "toolCallId")
    approval = mapping(call.get("approval"))
    reading.call(name, first(call, "input", "args"), call_id)
    if isinstance(approval.get("approved"), bool):
        reading.note(APPROVAL, call_id, name, approved=approval["approved"])
    elif call.get("state") == "approval-requested":
        reading.note(PENDING, call_id, name)
    if status := _STATES.get(label(call, "state")):
        output = first(call, "errorText", "output", "result")
        if call.get("preliminary"):
            status = "running"
        elif mcp_failed(output):
            status = "error"
        reading.result(call_id, result_text(output), status, name)


def read_approval_request(part: Json, reading: Reading) -> None:
    call_id = label(part, "toolCallId", "tool_call_id") or label(part.get("toolCall"), "toolCallId")
    reading.approval_subjects[str(label(part, "approvalId", "approval_id"))] = str(call_id)
    reading.note(PENDING, call_id, None)


def read_approval_response(part: Json, reading: Reading) -> None:
    """Note a person's decision on a call.

    A decision names only the request for approval, and that request names the call.
    """
    call_id = reading.approval_subjects.get(str(label(part, "approvalId", "approval_id")))
    call_id = call_id or label(part, "toolCallId", "tool_call_id")
    if call_id and isinstance(part.get("approved"), bool):
        reading.note(APPROVAL, call_id, None, approved=part["approved"])


def _read_source(part: Json, reading: Reading) -> None:
    source = mapping(part.get("source")) or part
    reading.say(None, [Citation(label(source, "url", "filename", "title"))])


PARTS: dict[str, PartReader] = {
    "tool-call": _read_call,
    **dict.fromkeys(("tool-result", "tool-error", "tool-output-denied"), _read_result),
    **dict.fromkeys(("dynamic-tool", "tool-invocation"), _read_whole_call),
    "tool-approval-request": read_approval_request,
    "tool-approval-response": read_approval_response,
    **dict.fromkeys(("source", "source-url", "source-document"), _read_source),
    **dict.fromkeys(("step-start", "redacted-reasoning", "reasoning-file"), ignore),
}


def reader_of_named_type(part: Json) -> PartReader | None:
    """Return the reader for a UI part whose type is ``tool-<name>`` or ``data-<name>``."""
    if part["type"].startswith("tool-") and "toolCallId" in part and "state" in part:
        return _read_whole_call
    return ignore if part["type"].startswith("data-") else None


def reply_in(value: Json) -> Reply | None:
    """Read the result of one step."""
    if "finishReason" not in value or value.keys().isdisjoint(("content", "text", "toolCalls")):
        return None
    message = {"role": "assistant", "content": first(value, "content", "text")}
    response = value.get("response")
    reason = value["finishReason"]
    return Reply(
        [message | {"tool_calls": value.get("toolCalls")}],
        model=label(response, "modelId"),
        id=label(response, "id"),
        finish_reason=reason if isinstance(reason, str) else label(reason, "unified"),
        usage=(value.get("usage"),),
        service_tier=label(mapping(value.get("providerMetadata")).get("openai"), "serviceTier"),
    )


def complete_usage(usage: Usage, provider_metadata: Any) -> None:
    """Add what only the provider's metadata says of a call's usage and its price."""
    set_service_tier(usage, label(mapping(provider_metadata).get("openai"), "serviceTier"))
    anthropic = mapping(first(provider_metadata, "anthropic"))
    own = read_usage(anthropic.get("usage"))
    if own is not None:
        usage.billed = own.billed or usage.billed
        usage.price_context = own.price_context or usage.price_context
    # Before version 6, the input count for Anthropic's models left the cache out.
    if own is None and "cacheReadInputTokens" in anthropic:
        own = read_usage(anthropic)
    elif own is None or own.input_tokens != usage.input_tokens:
        return
    if own is not None:
        usage.cache_read_tokens = own.cache_read_tokens
        usage.cache_write_tokens = own.cache_write_tokens
        usage.input_excludes_cache = True
