"""Anthropic's messages, requests, responses and usage, read from plain JSON."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from heeler import HeelerError
from heeler.plugin import Message, Role, Span, ToolRequest, Usage, as_text
from heeler_anthropic import _blocks
from heeler_anthropic._blocks import Json, blocks_of, is_call, is_result, text_at

ROLES: dict[Any, Role] = {"system": "system", "user": "user", "assistant": "assistant"}

# These say that the turn is not over, and that another request would go on with it.
_UNFINISHED = ("pause_turn", "server_timeout", "model_context_window_exceeded", "compaction")
_CACHE_KEYS = ("cache_read_input_tokens", "cache_creation_input_tokens")


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("role"), str) and "content" in value


def is_response(value: Any) -> bool:
    """OpenAI's Responses items have this type and role too, but no stop reason and no usage."""
    return (
        isinstance(value, dict)
        and value.get("role", "assistant") == "assistant"
        and isinstance(value.get("content"), list)
        and ("stop_reason" in value or (value.get("type") == "message" and "usage" in value))
    )


def has_own_blocks(message: Any) -> bool:
    """Say whether a message has a content block that only Anthropic's API has."""
    content = message.get("content") if isinstance(message, dict) else None
    return isinstance(content, list) and any(map(_is_own_block, content))


def read_request(request: Json) -> list[Message]:
    """Return the prompt in the arguments of ``messages.create``, its ``system`` included."""
    system = read_message({"role": "system", "content": request.get("system")})
    return [*system, *read_messages(request.get("messages") or ())]


def read_messages(raw: Iterable[Any]) -> list[Message]:
    return [message for item in raw for message in read_message(item)]


def read_message(raw: Any) -> list[Message]:
    """Read a message or a response. Each tool result in it becomes a message of its own.

    What ``unknown_part`` names is left out.
    """
    role = ROLES.get(text_at(raw, "role") or "assistant") if isinstance(raw, dict) else None
    if role is None:
        return []
    messages: list[Message] = []
    for are_results, group in groupby(blocks_of(raw.get("content")), is_result):
        blocks = list(group)
        messages += map(_blocks.read_result, blocks) if are_results else [_said(role, blocks)]
    return messages


def unknown_part(raw: Iterable[Any]) -> str | None:
    """Name what in some messages is not understood, and so may hide a step."""
    for message in raw:
        if not isinstance(message, dict):
            return "an item that is not a message"
        if (role := text_at(message, "role") or "assistant") not in ROLES:
            return f"a message with the role {role!r}"
        for key in ("tool_calls", "toolCalls", "function_call", "parts", "blocks"):
            if message.get(key):
                return f"a message with the key {key!r}"
        for block in blocks_of(message.get("content")):
            if not _blocks.is_known(block):
                return f"a content block of the type {block['type']!r}"
    return None


def describe_call(call: Span, response: Json) -> None:
    """Fill in a model call from its response: the reply, model, usage and stop reason."""
    call.output_messages = read_message(response)
    call.model = text_at(response, "model") or call.model
    call.response_id = text_at(response, "id")
    call.finish_reason = text_at(response, "stop_reason")
    call.usage = read_usage(response.get("usage"))
    if call.finish_reason in _UNFINISHED:
        call.status = "incomplete"
    if response.get("incomplete_content"):
        call.gaps["steps"] = "a reply ends in the middle of a tool call"
    if part := unknown_part([response]):
        call.gaps["steps"] = f"a reply has {part}, which Heeler does not know"


def retrieval_spans(call: Span, raw: Iterable[Any]) -> list[Span]:
    """Return a span under ``call`` for each search or fetch in some messages, or their documents.

    Pass each message once, and not again with every request that replays it.
    """
    spans: list[Span] = []
    for message in raw:
        for block in blocks_of(message.get("content") if isinstance(message, dict) else None):
            if documents := list(_blocks.read_documents(block)):
                span = Span(id=f"{call.id}-found-{len(spans)}", kind="retrieval", name="documents")
                span.parent_id, span.call_id = call.id, text_at(block, "tool_use_id")
                span.attributes["documents"] = documents
                spans.append(span)
    return spans


def read_usage(usage: Any) -> Usage | None:
    """Anthropic's input leaves out both cache counts, and Heeler's includes them."""
    if not isinstance(usage, dict):
        return None
    # Only the iterations count compaction, an advisor, and a model that declined to answer.
    iterations = usage["iterations"] if isinstance(usage.get("iterations"), list) else []
    fresh, output, read, written = (
        max(_counts([usage], key), _counts(iterations, key), key=lambda n: -1 if n is None else n)
        for key in ("input_tokens", "output_tokens", *_CACHE_KEYS)
    )
    return Usage(
        input_tokens=None if fresh is None else fresh + (read or 0) + (written or 0),
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=_counts([usage.get("output_tokens_details")], "thinking_tokens"),
    )


def _counts(holders: list[Any], key: str) -> int | None:
    values = (holder.get(key) for holder in holders if isinstance(holder, dict))
    counts = [int(text) for v in values if (text := str(v).removesuffix(".0")).isdecimal()]
    return sum(counts) if counts else None


def _said(role: Role, blocks: list[Json]) -> Message:
    texts = [block for block in blocks if block["type"] == "text"]
    # Citations cut a reply into blocks in the middle of its sentences.
    words = ("" if role == "assistant" else "\n").join(as_text(t.get("text") or "") for t in texts)
    thoughts = (text_at(block, "thinking") for block in blocks if block["type"] == "thinking")
    return Message(
        role,
        words if texts else "\n".join(filter(None, map(_blocks.placeholder, blocks))) or None,
        [_request(block) for block in blocks if is_call(block)],
        thinking="\n".join(filter(None, thoughts)) or None,
        citations=[citation for block in texts for citation in _blocks.read_citations(block)],
    )


def _request(block: Json) -> ToolRequest:
    if (name := text_at(block, "name")) is None:
        raise HeelerError(f"a {block['type']} block has no name")
    return ToolRequest(name, block.get("input"), text_at(block, "id"))


def _is_own_block(block: Any) -> bool:
    kind = text_at(block, "type") or ""
    return bool(kind) and (
        kind.endswith("tool_use")
        or "tool_use_id" in block
        or "cache_control" in block
        or kind in ("redacted_thinking", "search_result")
        or (kind == "thinking" and isinstance(block.get("thinking"), str))
        or (kind == "text" and bool(block.get("citations")))
        or (kind in ("image", "document") and isinstance(block.get("source"), dict))
    )
