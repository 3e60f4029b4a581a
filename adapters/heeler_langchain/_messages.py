"""LangChain's live messages as Heeler's."""

from collections.abc import Iterable
from typing import Any

from langchain_core.messages import BaseMessage

from heeler.plugin import Message, Role
from heeler_langchain._content import reply_of, result_of, text_of
from heeler_langchain._fields import ROLES


def role_of(message: Any) -> Role | None:
    """Return None for anything but a message. A state's list can hold whatever its graph likes."""
    # isinstance() is slow on Pydantic's classes, and this runs for every message of every prompt.
    if BaseMessage not in type(message).__mro__:
        return None
    return ROLES.get(message.type) or ROLES.get(getattr(message, "role", ""), "user")


def read_messages(messages: Iterable[Any]) -> list[Message]:
    found: list[Message] = []
    for message in messages:
        role = role_of(message)
        if role == "assistant":
            blocks = [] if isinstance(message.content, str) else message.content_blocks
            found += reply_of(vars(message), blocks)
        elif role == "tool":
            found.append(read_result(message))
        elif role:
            found.append(Message(role, text_of(message.content)))
    return found


def read_result(message: Any) -> Message:
    result = result_of(vars(message))
    # "success" is also the default, so a message built by hand may say it of a failure.
    if result.status is None and "status" in message.model_fields_set:
        result.status = "ok"
    return result
