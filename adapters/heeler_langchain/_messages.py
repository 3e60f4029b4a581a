"""LangChain's live messages, and finding them in what chains and graphs pass around.

A message may be changed later, so what is read of it is copied first.
"""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages

from heeler.plugin import Message, Role, snapshot
from heeler_payloads import Reading, read_message
from heeler_payloads.langchain import ROLES, as_chat_message, as_plain_message

_MEMORY_KEY = "langchain.messages"
_READ_FIELDS = (
    "type", "role", "id", "name", "content", "tool_calls", "invalid_tool_calls", "tool_call_id",
    "status", "additional_kwargs",
)  # fmt: skip


def role_of(message: Any) -> Role | None:
    """Return a message's role, or None for anything else that a state's list may hold."""
    # isinstance() is slow on Pydantic's classes, and this runs for every message of every prompt.
    if BaseMessage not in type(message).__mro__:
        return None
    return ROLES.get(message.type) or ROLES.get(getattr(message, "role", ""), "user")


def read_messages(messages: Iterable[Any]) -> list[Message]:
    found: list[Message] = []
    for message in messages:
        found += _read_if_plain(message) or _read_in_full(message).messages
    return found


def read_reply(message: Any) -> Reading:
    if not (plain := _read_if_plain(message)):
        return _read_in_full(message)
    reading = Reading()
    reading.messages = plain
    return reading


def read_prompt(messages: list[Any], memory: dict[str, Any]) -> Reading:
    """Read a prompt, which repeats the earlier ones. ``memory`` lasts as long as the capture."""
    prompt = Reading()
    for message in messages:
        if plain := _read_if_plain(message):
            prompt.messages += plain
        else:
            reading = _read_unless_known(message, memory.setdefault(_MEMORY_KEY, {}))
            prompt.messages += reading.messages
            prompt.gaps |= reading.gaps
            prompt.steps += map(copy, reading.steps)
        # Steps up to the model's last reply were recorded with earlier model calls.
        if prompt.steps and role_of(message) == "assistant":
            prompt.steps = []
    return prompt


def messages_in(value: Any) -> list[Any] | None:
    """Return the messages of a state, or the value itself if it is messages."""
    if isinstance(value, dict):
        held = value.get("messages")
    elif isinstance(value, list):
        return value if value and role_of(value[-1]) else None
    else:
        held = value if role_of(value) else getattr(value, "messages", None)
    return held if held is None or isinstance(held, list) else [held]


def updates_in(output: Any) -> list[dict[str, Any]]:
    """Return the changes to the state that a node's output asks for."""
    items = output if isinstance(output, list) else [output]
    updates = [item if isinstance(item, dict) else getattr(item, "update", None) for item in items]
    return [update for update in updates if isinstance(update, dict)]


def read_shorthands(messages: list[Any]) -> list[Message]:
    """Read messages that may be shorthands, such as ``("user", "Hi")``. Skip anything else."""
    found: list[Message] = []
    for item in messages:
        match item:
            # The usual input, which is read here because LangChain's conversion is slow.
            case (str(role), str(text)) | {"role": str(role), "content": str(text)} if (
                ROLES.get(role) == "user"
            ):
                found.append(Message("user", snapshot(text)))
            case _:
                try:
                    found += read_messages([item] if role_of(item) else convert_to_messages([item]))
                except (ValueError, KeyError, NotImplementedError):
                    continue
    return found


def last_exchange(messages: list[Any]) -> list[Message]:
    """Return the last reply and the tool results around it. The rest may be of earlier runs."""
    found: list[Message] = []
    has_reply = False
    for item in reversed(messages):
        role = role_of(item)
        if has_reply and role == "assistant":  # checked first, to save reading the message
            break
        read = read_shorthands([item]) if role is None else read_messages([item])
        if role is None and read:
            role = read[-1].role
        if role == "assistant" and not has_reply:
            has_reply = True
        elif role != "tool":
            break
        found[:0] = read
    return found


def unanswered_calls(state: Any) -> list[dict[str, Any]]:
    """Return the calls in a node's input, or at the end of a state, that have no result yet."""
    if isinstance(state, dict) and isinstance(call := state.get("tool_call"), dict):
        return [call] if call.get("type") == "tool_call" else []
    answered = set()
    for message in reversed(messages_in(state) or ()):
        role = role_of(message)
        if role == "assistant":
            return [c for c in getattr(message, "tool_calls", ()) if c.get("id") not in answered]
        if role != "tool":
            break
        answered.add(getattr(message, "tool_call_id", None))
    return []


def _read_if_plain(message: Any) -> list[Message] | None:
    """Read a message of only text and tool calls, as most are, quickly. Return None for others."""
    plain = as_plain_message(role_of(message) or "user", vars(message))
    if plain is None:
        return None
    plain.content = snapshot(plain.content)
    for call in plain.tool_calls:
        call.arguments = snapshot(call.arguments)
    if plain.role == "tool":
        _correct_status(plain, message)
    return [plain]


def _read_in_full(message: Any) -> Reading:
    reading = Reading()
    role = role_of(message)
    read_message(snapshot(as_chat_message(vars(message) | {"role": role})), reading)
    if role == "tool":
        _correct_status(reading.messages[-1], message)
    return reading


def _read_unless_known(message: Any, known: dict[int, tuple[Any, Reading]]) -> Reading:
    """Read a message again only if it has changed, as it may in middleware."""
    fields = list(map(vars(message).get, _READ_FIELDS))
    # This fails for a new message, and for a value that has no plain equality, such as an array.
    with suppress(Exception):
        earlier, reading = known[id(message)]
        if earlier == fields:
            return reading
    copied = snapshot(fields)
    reading = _read_in_full(message)
    known[id(message)] = copied, reading
    return reading


def _correct_status(result: Message, message: Any) -> None:
    """Trust "success" only if it was set. It is the default, even in a message about a failure."""
    if result.status in (None, "ok"):
        result.status = "ok" if "status" in message.__pydantic_fields_set__ else None
