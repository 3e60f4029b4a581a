"""What each kind of content block says: words, a tool's result, a citation or a document."""

from collections.abc import Iterator
from typing import Any, Literal

from heeler.plugin import Citation, Message, as_text

Json = dict[str, Any]

# The Claude Agent SDK's dataclasses have no type, so each is known by a field of its own.
_TYPE_BY_FIELD = {
    "tool_use_id": "tool_result", "input": "tool_use", "thinking": "thinking", "text": "text",
}  # fmt: skip
_ATTACHMENTS = {
    "image": "(an image)",
    "document": "(a document)",
    "search_result": "(a search result)",
    "container_upload": "(a file)",
}
_STEPLESS = (
    "text", "thinking", "redacted_thinking", "compaction", "fallback", "mcp_tool_listing",
    "tool_addition", "tool_removal", "tool_reference", *_ATTACHMENTS,
)  # fmt: skip


def blocks_of(content: Any) -> list[Json]:
    """Return a message's content as blocks that each have a type."""
    if content is None:
        return []
    return [_typed(item) for item in (content if isinstance(content, list) else [content])]


def is_call(block: Json) -> bool:
    kind: str = block["type"]
    return kind.endswith("tool_use")


def is_result(block: Json) -> bool:
    kind: str = block["type"]
    return kind.endswith("tool_result")


def is_known(block: Json) -> bool:
    return block["type"] in _STEPLESS or is_call(block) or is_result(block)


def placeholder(block: Json) -> str | None:
    return _ATTACHMENTS.get(block["type"])


def read_result(block: Json) -> Message:
    call_id = text_at(block, "tool_use_id")
    return Message("tool", _text(block.get("content")), tool_call_id=call_id, status=_ended(block))


def read_citations(block: Json) -> list[Citation]:
    return [
        Citation(
            source=text_at(cited, "url", "source", "document_title", "title"),
            quote=text_at(cited, "cited_text"),
            id=text_at(cited, "file_id"),
        )
        for cited in block.get("citations") or ()
        if isinstance(cited, dict)
    ]


def read_documents(content: Any) -> Iterator[Json]:
    """Yield the search results and documents among some blocks, and within their results.

    The text of a web search's pages is encrypted, and that of a PDF is binary: both are None.
    """
    for block in blocks_of(content):
        kind, source = block["type"], text_at(block, "url", "source", "title")
        if is_result(block):
            yield from read_documents(block.get("content"))
        elif kind == "web_fetch_result":
            yield from (page | {"id": source} for page in read_documents(block.get("content")))
        elif kind in ("web_search_result", "search_result", "document"):
            about = {key: block[key] for key in ("title", "page_age", "context") if block.get(key)}
            yield {"id": source, "content": _document_text(block), "metadata": about}


def text_at(fields: Any, *keys: str) -> str | None:
    """Return, as text, the first of the fields that is words or a whole number."""
    values = (fields.get(key) for key in keys) if isinstance(fields, dict) else ()
    return next((str(v) for v in values if type(v) in (str, int) and v != ""), None)


def _typed(item: Any) -> Json:
    if not isinstance(item, dict):
        return {"type": "text", "text": as_text(item)}
    if isinstance(item.get("type"), str):
        return item
    kinds = (kind for key, kind in _TYPE_BY_FIELD.items() if key in item)
    return item | {"type": next(kinds, "")}


def _ended(block: Json) -> Literal["ok", "error"] | None:
    """``is_error`` is optional on the caller's own tools, so its absence there proves nothing."""
    inner = block["content"] if isinstance(block.get("content"), dict) else {}
    hosted = block["type"] != "tool_result"
    if block.get("is_error") or block.get("status") == "failed":
        return "error"
    if str(inner.get("type")).endswith("tool_result_error") or (
        hosted and (inner.get("error_code") or inner.get("return_code"))
    ):
        return "error"
    flagged = block.get("is_error") is False or block.get("status") == "completed"
    return "ok" if hosted or flagged else None


def _text(content: Any) -> str:
    """A result with no content is one that came back empty."""
    if content is None or isinstance(content, str):
        return content or ""
    words = list(map(_words, content)) if isinstance(content, list) else [None]
    if None in words:
        return as_text(_readable(content))
    return "\n".join(filter(None, words))


def _words(item: Any) -> str | None:
    """Return what a block says, or None if it is data."""
    if not isinstance(item, dict) or not isinstance(item.get("type"), str):
        return None
    if item["type"] == "text":
        return as_text(item.get("text") or "")
    if item["type"] in ("search_result", "document") and (text := _document_text(item)):
        return text
    return placeholder(item)


def _document_text(block: Json) -> str | None:
    source = block["source"] if isinstance(block.get("source"), dict) else block
    if source.get("type") == "text":
        return text_at(source, "data")
    return _text(source["content"]) if source.get("content") else None


def _readable(value: Any) -> Any:
    """Drop what is encrypted, and replace what is binary."""
    if isinstance(value, list):
        return list(map(_readable, value))
    if not isinstance(value, dict):
        return value
    if value.get("type") == "base64":
        return f"({value.get('media_type') or 'binary data'})"
    if value.get("file_type") in ("image", "pdf") and "content" in value:
        return value | {"content": "(binary data)"}
    return {key: _readable(item) for key, item in value.items() if not key.startswith("encrypted_")}
