"""Anthropic's Messages API, in which calls and results are blocks of a message's content.

The caller's own tools have their results in the next user message. A tool that the provider runs
has both its call and its result in the reply.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from heeler import HeelerError
from heeler.plugin import ResultStatus, parse_json
from heeler_payloads.content import document_text, read_thought, result_text
from heeler_payloads.reading import PartReader, Reading, Reply, ignore
from heeler_payloads.values import Json, label, listed, mapping, objects

# The tools that the provider runs, whose results have the type "<name>_tool_result".
_HOSTED_TOOLS = (
    "advisor", "bash_code_execution", "code_execution", "mcp", "text_editor_code_execution",
    "tool_search", "web_fetch", "web_search",
)  # fmt: skip
_IGNORED_TYPES = (
    "redacted_thinking", "compaction", "fallback", "tool_addition", "tool_removal",
    "tool_reference", "input_json_delta",
)  # fmt: skip
_STATUSES: dict[Any, ResultStatus] = {"running": "running", "completed": "ok", "failed": "error"}
_EVENTS = (
    "message_start", "message_delta", "message_stop", "content_block_start", "content_block_delta",
    "content_block_stop",
)  # fmt: skip
# A keep-alive, and the events by which the SDK's stream helper repeats each delta.
_REDUNDANT_EVENTS = (
    "ping", "text", "input_json", "citation", "thinking", "signature", "compaction",
)  # fmt: skip
# Where a response lists the blocks that were never finished.
_UNFINISHED_BLOCKS = "incomplete_content"
# The field that each type of delta adds to.
_DELTA_FIELDS = {
    "text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json",
}  # fmt: skip


def read_call(block: Json, reading: Reading) -> None:
    # A block that LangChain has put together from a stream keeps its input as the pieces' text.
    arguments = block.get("input") or parse_json(block.get("partial_json")) or block.get("input")
    if (name := label(block, "name")) is None:
        reading.malformed(f"a {block.get('type', 'tool_use')} block has no name")
    else:
        namespace = label(block, "toolset_name", "server_name")
        reading.call(name, arguments, label(block, "id"), namespace)


def read_result(block: Json, reading: Reading) -> None:
    """Read a result, and any documents in it. A result with no content came back empty."""
    call_id = label(block, "tool_use_id")
    content = block.get("content")
    reading.result(call_id, result_text(content) or "", _status_of(block))
    if documents := list(_documents_in(content)):
        reading.found("documents", documents, call_id)


def _status_of(block: Json) -> ResultStatus | None:
    """Say how a call ended, or None if its result does not say.

    ``is_error`` is optional on the caller's own tools, so its absence there proves nothing.
    """
    inner = mapping(block.get("content"))
    is_hosted = block.get("type", "tool_result") != "tool_result"
    hosted_failure = is_hosted and (inner.get("error_code") or inner.get("return_code"))
    if block.get("is_error") or hosted_failure or str(inner.get("type")).endswith("result_error"):
        return "error"
    is_flagged = is_hosted or block.get("is_error") is False
    return _STATUSES.get(label(block, "status"), "ok" if is_flagged else None)


def _read_document(block: Json, reading: Reading) -> None:
    reading.attach("(a document)" if block["type"] == "document" else "(a search result)")
    if "source" in block:
        reading.found("documents", list(_documents_in(block)))


def _documents_in(content: Any) -> Iterator[Json]:
    """Yield the documents and search results in some blocks.

    The text of a web search's pages is encrypted, and that of a PDF is binary, so their content is
    None.
    """
    for block in objects([content] if isinstance(content, dict) else content):
        kind = block.get("type")
        source = label(block, "url", "source", "title")
        is_document = kind in ("search_result", "document") and "source" in block
        if kind == "web_fetch_result":
            yield from (page | {"id": source} for page in _documents_in(block.get("content")))
        elif kind == "web_search_result" or is_document:
            about = {key: block[key] for key in ("title", "page_age", "context") if block.get(key)}
            yield {"id": source, "content": document_text(block), "metadata": about}


def _read_listing(block: Json, reading: Reading) -> None:
    reading.list_tools(block.get("tools"))


PARTS: dict[str, PartReader] = {
    **dict.fromkeys(("tool_use", "server_tool_use", "mcp_tool_use"), read_call),
    **dict.fromkeys(("tool_result", *(f"{t}_tool_result" for t in _HOSTED_TOOLS)), read_result),
    **dict.fromkeys(("document", "search_result"), _read_document),
    **dict.fromkeys(_IGNORED_TYPES, ignore),
    "mcp_tool_listing": _read_listing,
}
# The Claude Agent SDK's dataclasses have no type, so each is known by a field of its own.
KEYED_PARTS: dict[str, PartReader] = {
    "tool_use_id": read_result,
    "input": read_call,
    "thinking": read_thought,
}


def reader_of_new_type(kind: str) -> PartReader | None:
    """Return the reader for a hosted tool that is not listed here, by the end of its type.

    Anthropic names and shapes the blocks of every hosted tool in the same way.
    """
    if kind.endswith("_tool_use"):
        return read_call
    return read_result if kind.endswith("_tool_result") else None


def reply_in(value: Json) -> Reply | None:
    """Describe a response of the Messages API, or return None for any other value.

    An item of OpenAI's Responses API has the same type and role, but no stop reason and no usage.
    """
    is_response = "stop_reason" in value or (value.get("type") == "message" and "usage" in value)
    if not is_response or value.get("role", "assistant") != "assistant" or "content" not in value:
        return None
    reply = Reply(
        [value | {"role": "assistant"}],
        model=label(value, "model"),
        id=label(value, "id"),
        finish_reason=label(value, "stop_reason"),
        usage=(value.get("usage"),),
        error=value.get("error"),
    )
    if any(
        "tool_use" in str(block.get("type")) for block in objects(value.get(_UNFINISHED_BLOCKS))
    ):
        reply.gaps["steps"] = "a reply ends in the middle of a tool call; raise max_tokens"
    return reply


def blocks_of(message: Any) -> list[Any]:
    """Return a message's content as blocks, even if it is plain text."""
    content = mapping(message).get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else listed(content)


def is_same_reply(earlier: Any, later: Any) -> bool:
    """Say whether two messages are parts of one response, which each have its id and usage."""
    reply_id = label(earlier, "id")
    return reply_id is not None and reply_id == label(later, "id") and "stop_reason" in later


def extended(reply: Json, more: Json) -> Json:
    """Return a reply with a further part of it, which may repeat the blocks before it."""
    content = blocks_of(reply)
    blocks = blocks_of(more)
    if blocks[: len(content)] != content:
        blocks = content + [block for block in blocks if block not in content[-1:]]
    if more.get("stop_reason") or not reply.get("stop_reason"):
        reply = reply | {key: value for key, value in more.items() if value}
    return reply | {"content": blocks}


def is_piece(value: Json) -> bool:
    return label(value, "type") in _EVENTS


def is_echo(value: Any) -> bool:
    """Say whether an event of a stream adds nothing to the others."""
    return label(value, "type") in _REDUNDANT_EVENTS


def is_last_piece(event: Json) -> bool:
    return event.get("type") == "error" or bool(label(event.get("delta"), "stop_reason"))


def join_pieces(events: Iterable[Json]) -> Json:
    """Return the response that a stream's events add up to."""
    stream = _Stream()
    for event in events:
        stream.add(event)
    return stream.response()


class _Stream:
    """A response that is being put together from its events."""

    def __init__(self) -> None:
        self._message: Json = {"role": "assistant", "stop_reason": None, "usage": {}}
        self._blocks: dict[Any, Json] = {}
        self._pieces: dict[tuple[Any, str], list[str]] = {}
        self._has_started = False

    def add(self, event: Json) -> None:
        kind = label(event, "type")
        if kind == "message_start":
            if self._has_started:
                raise HeelerError(
                    "it holds the events of several replies; keep one stream per record"
                )
            self._has_started = True
            self._message |= event["message"] | {"usage": dict(event["message"].get("usage") or {})}
            self._blocks = dict(enumerate(map(dict, objects(self._message.get("content")))))
        elif kind == "content_block_start":
            self._blocks[event.get("index")] = dict(event["content_block"])
        elif kind == "content_block_delta":
            self._add_delta(event.get("index"), event["delta"])
        elif kind == "content_block_stop" and event.get("incomplete"):
            self._leave_out(event.get("index"))
        elif kind == "message_delta":
            self._message |= {k: v for k, v in event["delta"].items() if v is not None}
            # The counts are running totals, and are not to be added up.
            counts = mapping(event.get("usage")).items()
            self._message["usage"] |= {key: count for key, count in counts if count is not None}
        elif kind == "error":
            self._message["error"] = event.get("error") or "the stream failed"
        elif not (is_piece(event) or is_echo(event)):
            raise HeelerError(f"a stream has an event of the unknown type {kind!r}")

    def response(self) -> Json:
        for (index, key), pieces in self._pieces.items():
            block = self._blocks[index]
            whole = "".join(pieces)
            if key != "partial_json":
                block[key] = (block.get(key) or "") + whole
            elif whole:
                block["input"] = parse_json(whole)
        if not self._message["stop_reason"]:
            self._message["usage"].pop("output_tokens", None)  # until the end, it is a placeholder
        return self._message | {"content": list(self._blocks.values())}

    def _leave_out(self, index: Any) -> None:
        """Move an unfinished block out of the reply, so that another block may take its index."""
        block = self._blocks.pop(index, {})
        self._message[_UNFINISHED_BLOCKS] = [*listed(self._message.get(_UNFINISHED_BLOCKS)), block]
        self._pieces = {key: pieces for key, pieces in self._pieces.items() if key[0] != index}

    def _add_delta(self, index: Any, delta: Json) -> None:
        if index not in self._blocks:
            raise HeelerError("a stream has a delta for a block that never started")
        if key := _DELTA_FIELDS.get(label(delta, "type") or ""):
            self._pieces.setdefault((index, key), []).append(str(delta.get(key) or ""))
        elif delta.get("type") == "citations_delta":
            block = self._blocks[index]
            block["citations"] = [*listed(block.get("citations")), delta.get("citation")]
