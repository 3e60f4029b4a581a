"""Pydantic AI's messages as Heeler's, whether they are its objects or their JSON.

Part kinds come and go, so parts are read by their shape.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from heeler.plugin import Citation, Message, ToolRequest, as_text, snapshot

BINARY = "[binary]"
ACCEPTED = "Final result processed."
"""What an output tool returns for the call that became the run's answer."""
RETRIES = ("retry-prompt", "retry-feedback")
CALLS = ("tool-call", "builtin-tool-call")

_Status = Literal["ok", "error", "denied"]
_STATUSES: dict[str, _Status] = {
    "success": "ok",
    "denied": "denied",
    "failed": "error",
    "retried": "error",
    "interrupted": "error",
}
# In version 1, only these words may tell such calls from ones that ran.
OUTCOMES_IN_WORDS = {
    "The tool call was denied.": "denied",
    "Tool not executed - a final result was already processed.": "skipped",
}
_OUTPUT_RECEIPTS = (
    ACCEPTED, "Output tool not used - ", "Output tool processed, ", "Result tool not used - ",
    "Output not used as the final result - ",
)  # fmt: skip


def field(holder: Any, *names: str) -> Any:
    """Return the first of a message's or a part's fields that is set. Releases rename them."""
    for name in names:
        if isinstance(holder, dict):
            value = holder.get(name)
        elif isinstance(getattr(type(holder), name, None), property):
            continue  # an old name that is kept as a property warns of its use
        else:
            value = getattr(holder, name, None)
        if value is not None:
            return value
    return None


def label(holder: Any, *names: str) -> str | None:
    """Return a field that is a name or an id. In a saved history, it may be any value."""
    value = field(holder, *names)
    return None if value is None else as_text(snapshot(value))


def read_prompt(history: list[Any], parameters: Any) -> list[Message]:
    instructions = _instructions(history, parameters)
    messages = [Message("system", snapshot(instructions))] if instructions else []
    return messages + [read for message in history for read in read_message(message)]


def read_message(message: Any) -> list[Message]:
    if field(message, "kind") == "response":
        return read_reply(message)
    return [read for part in field(message, "parts") for read in _request_part(part)]


def read_reply(response: Any) -> list[Message]:
    """A provider's own tool has its result inside the reply, which splits the reply in two."""
    messages: list[Message] = []
    for part in field(response, "parts"):
        kind = field(part, "part_kind")
        if kind in ("builtin-tool-return", "tool-return"):
            messages += read_result(part)
            continue
        if not messages or messages[-1].role != "assistant":
            messages.append(Message("assistant"))
        reply = messages[-1]
        if kind in CALLS:
            name, call_id = snapshot(field(part, "tool_name")), label(part, "tool_call_id")
            reply.tool_calls.append(ToolRequest(name, arguments(part), call_id))
        elif kind in ("text", "speech"):
            reply.content = (reply.content or "") + _words(part)
            reply.citations += _citations(part)
        elif kind == "thinking":
            reply.thinking = (reply.thinking or "") + _words(part)
    return messages or [Message("assistant", "")]


def read_result(part: Any) -> Iterator[Message]:
    """A skipped call gets no result, so that it stays a mere request."""
    if (how := outcome(part)) == "skipped":
        return
    status, content = _STATUSES.get(how), field(part, "content")
    if isinstance(content, dict) and field(part, "part_kind") == "builtin-tool-return":
        failed = content.get("status") == "failed" or content.get("error_code")
        status = "error" if failed else status
    yield Message(
        "tool",
        result_text(content),
        tool_call_id=label(part, "tool_call_id"),
        name=label(part, "tool_name"),
        status=status,
    )


def arguments(call: Any) -> Any:
    recorded = snapshot(field(call, "args") or {})
    if isinstance(recorded, dict) and recorded.keys() in ({"args_json"}, {"args_dict"}):
        [recorded] = recorded.values()  # as the earliest releases wrapped them
    return recorded


def user_text(content: Any) -> str:
    """Return the words of a prompt, which may be a list that has files too."""
    items: Iterable[Any] = content if isinstance(content, list | tuple) else [content]
    texts = [item if isinstance(item, str) else field(item, "content") for item in items]
    words = [snapshot(text) for text in texts if isinstance(text, str)]
    return BINARY if content and not words else "\n".join(words)


def result_text(value: Any) -> str:
    """Pydantic AI's own rendering is not used, since it would exhaust an iterator."""
    value = value.return_value if _is_a(value, "ToolReturn") else value
    return "" if value is None else as_text(snapshot(_without_binary(value)))


def outcome(part: Any) -> str:
    if field(part, "part_kind") == "retry-prompt":
        return "retried"
    if (recorded := field(part, "outcome")) not in (None, "success"):
        return str(recorded)
    words = field(part, "content")
    return OUTCOMES_IN_WORDS.get(words, "success") if isinstance(words, str) else "success"


def is_output_tool(name: Any, result: Any = None) -> bool:
    """Recognise a tool that only carries the answer, by its default name or by what it returns."""
    return (isinstance(name, str) and (name == "final_result" or name[:13] == "final_result_")) or (
        isinstance(result, str) and result.startswith(_OUTPUT_RECEIPTS)
    )


def _instructions(history: list[Any], parameters: Any) -> str | None:
    if parts := getattr(parameters, "instruction_parts", None):
        return "\n\n".join(part.content for part in parts)
    requests = (message for message in reversed(history) if field(message, "kind") == "request")
    return next((field(request, "instructions") for request in requests), None)


def _request_part(part: Any) -> Iterator[Message]:
    kind, content = field(part, "part_kind"), field(part, "content")
    if field(part, "tool_name"):
        yield from read_result(part)
    elif kind in ("user-prompt", "speech"):
        yield Message("user", user_text(field(part, "content", "transcript")))
    elif kind in RETRIES:  # sent as the user's
        yield Message(
            "user", result_text(content if isinstance(part, dict) else part.model_response())
        )
    elif content:
        yield Message("system", result_text(content))


def _words(part: Any) -> str:
    return as_text(snapshot(field(part, "content", "transcript") or ""))


def _citations(part: Any) -> Iterator[Citation]:
    for citation in field(part, "citations") or ():
        for source in field(citation, "sources") or ():
            quote = "\n".join(field(source, "excerpts") or ()) or None
            where, document = field(source, "url", "title"), field(source, "document_id")
            yield Citation(*snapshot([where, quote, document]))


def _is_a(value: Any, name: str) -> bool:
    classes = type(value).__mro__
    return any(c.__name__ == name and c.__module__ == "pydantic_ai.messages" for c in classes)


def _without_binary(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple):
        return [_without_binary(item) for item in value]
    if isinstance(value, dict):
        if value.get("kind") == "binary" and "media_type" in value:
            return BINARY
        return {key: _without_binary(item) for key, item in value.items()}
    return BINARY if isinstance(value, bytes) or _is_a(value, "BinaryContent") else value
