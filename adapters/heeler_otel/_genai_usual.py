"""A quick reader for GenAI messages that hold only text, tool calls and results.

Prompts repeat the conversation, so they are most of an export. Anything that does not fit these
types is left to ``_genai_messages``, which gives the same messages for what does.
"""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from heeler.plugin import Message, ToolRequest, as_text
from heeler_otel._attributes import MASKS, SCRUBBED
from heeler_otel._reprs import RESPONSE_ITEMS


class _Text(Struct, tag="text", gc=False):
    content: str


class _Call(Struct, tag="tool_call", gc=False):
    id: str
    name: str
    arguments: Any


class _Result(Struct, tag="tool_call_response", gc=False, forbid_unknown_fields=True):
    id: str
    response: dict[str, Any] | list[Any] | str
    name: str | None = None


class UsualMessage(Struct, gc=False):
    role: Literal["system", "user", "assistant", "tool"]
    parts: list[_Text | _Call | _Result]
    finish_reason: str | None = None


_decode = msgspec.json.Decoder(list[UsualMessage]).decode


def read_usual(text: Any) -> tuple[list[Message], str | None] | None:
    """Return the messages and the last one's finish reason, or None if there is more to them."""
    if type(text) is not str or SCRUBBED in text:
        return None
    try:
        items = _decode(text)
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return None
    messages: list[Message] = []
    for item in items:
        current = None
        for part in item.parts or (None,):
            if type(part) is _Text and current is None:
                if part.content in MASKS or part.content.startswith(RESPONSE_ITEMS):
                    return None
                messages.append(current := Message(item.role, part.content))
            elif type(part) is _Call:
                if current is None:
                    messages.append(current := Message(item.role))
                current.tool_calls.append(ToolRequest(part.name, part.arguments, part.id))
            elif type(part) is _Result and current is None and _is_plain(part.response):
                content = as_text(part.response)
                messages.append(Message("tool", content, tool_call_id=part.id, name=part.name))
            else:
                return None
    return messages, items[-1].finish_reason if items else None


def _is_plain(response: dict[str, Any] | list[Any] | str) -> bool:
    return response not in MASKS if isinstance(response, str) else "denied" not in response
