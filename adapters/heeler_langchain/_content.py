"""A message's fields as Heeler's messages. The fields may be a live object's, so all is copied."""

from typing import Any

from heeler.plugin import Citation, Message, ToolRequest, as_text, snapshot
from heeler_langchain._fields import Json, listed, mapping
from heeler_langchain._provider_tools import provider_messages

TEXT_BLOCKS = ("text", "input_text", "output_text", "refusal")
MEDIA_BLOCKS = (
    "image", "image_url", "input_image", "audio", "input_audio", "video", "file", "input_file",
    "media", "document",
)  # fmt: skip
_CALL_BLOCKS = ("tool_call", "invalid_tool_call", "tool_call_chunk")
_SOURCE_KEYS = ("url", "source", "filename", "document_title", "title")


def text_of(content: Any) -> str:
    if isinstance(content, list):
        content = "".join(filter(None, map(_text_of_block, content)))
    return "" if content is None else as_text(snapshot(content))


def result_of(fields: Json) -> Message:
    """Return a tool's result. Whether "success" can be believed is for the caller to say."""
    content = fields.get("content")
    if isinstance(content, list):
        content = list(map(_without_data, content))
        if content and None not in map(_text_of_block, content):
            content = text_of(content)
    return Message(
        "tool",
        None if content is None else as_text(snapshot(content)),
        tool_call_id=_label(fields.get("tool_call_id")),
        name=_label(fields.get("name")),
        status="error" if fields.get("status") == "error" else None,
    )


def reply_of(fields: Json, blocks: list[Json]) -> list[Message]:
    """Return the calls that the provider ran itself, with their results, and then the reply.

    ``blocks`` is the content in LangChain's standard blocks, or empty for plain text.
    """
    extras = mapping(fields.get("additional_kwargs"))
    calls = list(map(_request, _calls_in(fields, extras, blocks)))
    text = text_of(fields.get("content")) or _label(extras.get("refusal"))
    before = provider_messages(blocks, {call.id for call in calls}) if blocks else []
    if before and not text and not calls:
        return before
    thoughts = (text_of(b.get("reasoning")) for b in blocks if b["type"] == "reasoning")
    thinking = "".join(thoughts) or _label(extras.get("reasoning_content"))
    reply = Message("assistant", text or (None if calls else ""), calls, thinking)
    notes = (note for block in blocks for note in listed(block.get("annotations")))
    reply.citations = [_citation(note) for note in notes if isinstance(note, dict)]
    return [*before, reply]


def _calls_in(fields: Json, extras: Json, blocks: list[Json]) -> list[Any]:
    """One call may be written in every one of these places, and older releases used the later."""
    return (
        [*(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ())]
        or fields.get("tool_call_chunks")
        or extras.get("tool_calls")
        or [block for block in blocks if block["type"] in _CALL_BLOCKS]
        or list(filter(None, [extras.get("function_call") or fields.get("function_call")]))
    )


def _request(call: Any) -> ToolRequest:
    if not isinstance(call, dict):
        raise ValueError("a tool call is not an object")
    named = mapping(call.get("function")) or call
    arguments = next((named[key] for key in ("args", "arguments", "input") if key in named), None)
    return ToolRequest(_label(named.get("name")) or "", snapshot(arguments), _label(call.get("id")))


def _citation(note: Json) -> Citation:
    fields = mapping(note.get("extras")) | mapping(note.get("value")) | note
    source = next(filter(None, (_label(fields.get(key)) for key in _SOURCE_KEYS)), None)
    return Citation(source, _label(fields.get("cited_text")), _label(fields.get("file_id")))


def _text_of_block(block: Any) -> str | None:
    if not isinstance(block, dict):
        return block if isinstance(block, str) else None
    text = block.get("text", block.get("refusal")) if block.get("type") in TEXT_BLOCKS else None
    return text if isinstance(text, str) else None


def _without_data(block: Any) -> Any:
    if not isinstance(block, dict) or block.get("type") not in MEDIA_BLOCKS:
        return block
    holders = (block, mapping(block.get("source")))
    encoded = any("base64" in h or ("data" in h and h.get("type") != "text") for h in holders)
    return f"({block['type']})" if encoded or ";base64," in str(block) else block


def _label(value: Any) -> str | None:
    return str(snapshot(value)) if isinstance(value, str | int) and value != "" else None
