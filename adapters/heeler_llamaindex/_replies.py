"""The provider's own reply, which LlamaIndex passes on as it came, in ``raw``.

LlamaIndex's message has only the words and the calls that the agent is to make. Usage, the finish
reason and the tools that the provider ran itself are read from here.
"""

from typing import Any

from heeler.plugin import Message, Span
from heeler_llamaindex._message_parts import get, text_at
from heeler_payloads import Reply, read_reply, read_usage, reply_in, stream_provider_of, tool_names
from heeler_payloads.values import Json, label, listed, mapping

_INFORMATIVE_KEYS = ("usage", "usage_metadata", "response", "content", "metadata", "messageStop")
_DROPPED_CALL = (
    "Anthropic ran a tool of its own, which LlamaIndex leaves out of a streamed reply; give the "
    "agent streaming=False, or capture with all adapters"
)


def is_worth_keeping(chunk: Any) -> bool:
    """Say whether a stream's raw chunk has more than text, such as usage or a finish reason."""
    choices = listed(get(chunk, "choices"))
    return (
        any(get(chunk, key) for key in _INFORMATIVE_KEYS)
        or any(get(choice, "finish_reason") for choice in choices)
        or _is_arguments_delta(chunk)
    )


def read_raw(call: Span, chunks: list[Json], extra: Any = None) -> list[Span]:
    """Complete a model call that has LlamaIndex's reply, and return the provider's steps in it.

    ``chunks`` has the raw reply, or a stream's chunks. ``extra`` is ``additional_kwargs``.
    """
    messages = call.output_messages or []
    steps = []
    last = chunks[-1] if chunks else {}
    call.model = text_at(last, "model") or call.model
    if (reply := _reply_in(chunks)) is not None:
        call.output_messages = None
        steps = read_reply(call, reply)
        call.output_messages = _with_hosted_calls(call.output_messages or [], messages)
    call.response_id = call.response_id or text_at(last, "id")
    call.finish_reason = call.finish_reason or label(last, "stop_reason", "done_reason")
    call.usage = call.usage or read_usage(
        last.get("usage"), last.get("usage_metadata"), extra, get(extra, "usage")
    )
    if tools := get(last, "response", "tools") or last.get("tools"):
        call.tools_offered = [*(call.tools_offered or ()), *tool_names(tools)]
    # Anthropic streams the arguments of every call, those of its own tools included.
    with_arguments = {chunk.get("index") for chunk in chunks if _is_arguments_delta(chunk)}
    if len(with_arguments) > sum(len(message.tool_calls) for message in messages):
        call.gaps["steps"] = _DROPPED_CALL
    return steps


def _is_arguments_delta(chunk: Any) -> bool:
    return bool(get(chunk, "delta", "type") == "input_json_delta")


def _reply_in(chunks: list[Json]) -> Reply | None:
    chunks = [chunk for chunk in chunks if not _is_arguments_delta(chunk)]
    if not chunks:
        return None
    if get(chunks[-1], "response", "object") == "response":  # an event of a Responses stream
        return reply_in(chunks[-1]["response"])
    is_gemini = "parts" in mapping(chunks[-1].get("content"))
    if is_gemini:  # LlamaIndex keeps the first candidate, with the usage beside its fields
        chunks = [{"candidates": [c], "usage_metadata": c.get("usage_metadata")} for c in chunks]
    elif stream_provider_of(chunks[-1]) is None:
        return reply_in(chunks[-1])
    if (reply := reply_in(list(filter(_can_be_joined, chunks)))) is not None:
        reply.is_cut_off = False  # LlamaIndex does not pass every chunk on
        if not is_gemini:  # the chunks with its words were not kept
            reply.entries = None
    return reply


def _can_be_joined(chunk: Json) -> bool:
    return (
        "candidates" in chunk or chunk.get("object") == "text_completion" or is_worth_keeping(chunk)
    )


def _with_hosted_calls(raw: list[Message], own: list[Message]) -> list[Message]:
    """Put the calls that the provider ran, with their results, before LlamaIndex's own reply."""
    own_calls = [call for message in own for call in message.tool_calls]
    answered = {message.tool_call_id or message.name for message in raw if message.role == "tool"}
    hosted = []
    for message in raw:
        if message.role == "tool":
            hosted.append(message)
        for call in message.tool_calls:
            same_name = [other for other in own_calls if other.name == call.name]
            if not same_name or (call.id or call.name) in answered:
                hosted.append(Message("assistant", tool_calls=[call]))
            for other in same_name:
                if other.id == call.id:
                    other.namespace = call.namespace
    texts = [message for message in raw if message.role == "assistant" and message.content]
    if own and texts:
        reply = own[-1]
        reply.content = reply.content or texts[-1].content  # older clients lose a stream's text
        reply.is_commentary = all(message.is_commentary for message in texts)
        reply.citations = reply.citations or [cited for each in raw for cited in each.citations]
    return [*hosted, *own]
