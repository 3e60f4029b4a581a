"""Pydantic AI's messages as Heeler's. Part kinds come and go, so parts are read by their shape."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic_ai.messages import (
    BaseToolCallPart,
    BaseToolReturnPart,
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolReturn,
)

from heeler.plugin import Message, ToolRequest, as_text, snapshot

_Status = Literal["ok", "error", "denied"]
_STATUSES: dict[str, _Status] = {
    "success": "ok",
    "denied": "denied",
    "failed": "error",
    "retried": "error",
    "interrupted": "error",
}
# In version 1, only these words may tell such calls from ones that ran.
_OUTCOMES_IN_WORDS = {
    "The tool call was denied.": "denied",
    "Tool not executed - a final result was already processed.": "skipped",
}


def read_prompt(history: list[ModelMessage], parameters: Any) -> list[Message]:
    instructions = _instructions(history, parameters)
    messages = [Message("system", snapshot(instructions))] if instructions else []
    for message in history:
        if isinstance(message, ModelResponse):
            messages += read_reply(message)
        else:
            messages += (read for part in message.parts for read in _request_part(part))
    return messages


def read_reply(response: ModelResponse) -> list[Message]:
    """A provider's own tool has its result inside the reply, which splits the reply in two."""
    messages: list[Message] = []
    part: Any
    for part in response.parts:
        if isinstance(part, BaseToolReturnPart):
            messages += _result(part)
            continue
        if not messages or messages[-1].role != "assistant":
            messages.append(Message("assistant"))
        reply = messages[-1]
        if isinstance(part, BaseToolCallPart):
            reply.tool_calls.append(
                ToolRequest(snapshot(part.tool_name), arguments(part), snapshot(part.tool_call_id))
            )
        elif part.part_kind == "text":
            reply.content = (reply.content or "") + snapshot(part.content)
        elif part.part_kind == "thinking":
            reply.thinking = (reply.thinking or "") + snapshot(part.content)
    return messages or [Message("assistant", "")]


def arguments(call: Any) -> Any:
    return snapshot(call.args or {})


def user_text(content: Any) -> str:
    """Return the words of a prompt, which may be a list that has files too."""
    items: Iterable[Any] = content if isinstance(content, list | tuple) else [content]
    texts = (getattr(item, "content", item) for item in items)
    return "\n".join(snapshot(text) for text in texts if isinstance(text, str))


def result_text(value: Any) -> str:
    """Pydantic AI's own rendering is not used, since it would exhaust an iterator."""
    value = value.return_value if isinstance(value, ToolReturn) else value
    return "" if value is None else as_text(snapshot(_without_binary(value)))


def outcome(part: Any) -> str:
    if part.part_kind == "retry-prompt":
        return "retried"
    if getattr(part, "outcome", "success") != "success":
        return str(part.outcome)
    words = part.content if isinstance(part.content, str) else ""
    return _OUTCOMES_IN_WORDS.get(words, "success")


def _instructions(history: list[ModelMessage], parameters: Any) -> str | None:
    if parts := getattr(parameters, "instruction_parts", None):
        return "\n\n".join(part.content for part in parts)
    return next((m.instructions for m in reversed(history) if isinstance(m, ModelRequest)), None)


def _request_part(part: Any) -> Iterator[Message]:
    if getattr(part, "tool_name", None):
        yield from _result(part)
    elif part.part_kind == "user-prompt":
        yield Message("user", user_text(part.content))
    elif part.part_kind in ("retry-prompt", "retry-feedback"):  # sent as the user's
        yield Message("user", snapshot(part.model_response()))
    elif content := getattr(part, "content", None):
        yield Message("system", result_text(content))


def _result(part: Any) -> Iterator[Message]:
    """A skipped call gets no result, so that it stays a mere request."""
    if (how := outcome(part)) == "skipped":
        return
    status = _STATUSES.get(how)
    if isinstance(part.content, dict) and part.part_kind == "builtin-tool-return":
        status = "error" if part.content.get("status") == "failed" else status
    yield Message(
        "tool",
        result_text(part.content),
        tool_call_id=snapshot(part.tool_call_id),
        name=snapshot(part.tool_name),
        status=status,
    )


def _without_binary(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_without_binary(item) for item in value]
    return "[binary]" if isinstance(value, BinaryContent | bytes) else value
