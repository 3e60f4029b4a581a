"""Copying the agent's values without touching a stream.

``str()`` of a streaming response reads it to the end, and so does pydantic's JSON dump of a
generator. So nothing unknown is ever turned into text.
"""

from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import fields, is_dataclass
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from llama_index.core.agent.workflow import AgentOutput
from llama_index.core.base.llms.types import ChatMessage, ChatResponse, CompletionResponse
from llama_index.core.base.response.schema import (
    AsyncStreamingResponse,
    PydanticResponse,
    Response,
    StreamingResponse,
)
from llama_index.core.chat_engine.types import AgentChatResponse, StreamingAgentChatResponse
from llama_index.core.schema import QueryBundle
from pydantic import BaseModel
from workflows.events import Event

from heeler.plugin import snapshot

_SCALARS = (str, int, float, type(None), date, time, Decimal, Enum, PurePath, UUID)
_STREAMS = (
    Iterator, AsyncIterator, StreamingResponse, AsyncStreamingResponse, StreamingAgentChatResponse,
)  # fmt: skip
_WRAPPERS: dict[type, str] = {
    AgentChatResponse: "response",
    AgentOutput: "response",
    ChatMessage: "content",
    ChatResponse: "message",
    CompletionResponse: "text",
    PydanticResponse: "response",
    QueryBundle: "query_str",
    Response: "response",
}


def is_stream(value: Any) -> bool:
    return isinstance(value, _STREAMS)


def plain(value: Any) -> Any:
    """Return JSON data, with the framework's wrappers taken off. Of the rest, only the type."""
    return snapshot(_plain(value, ()))


def _plain(value: Any, inside: tuple[int, ...]) -> Any:
    if isinstance(value, _SCALARS):
        return value
    opened = None if id(value) in inside or is_stream(value) else _opened(value)
    inside = (*inside, id(value))
    if isinstance(opened, dict):
        return {str(key): _plain(item, inside) for key, item in opened.items()}
    if isinstance(opened, list):
        return [_plain(item, inside) for item in opened]
    return _plain(opened[0], inside) if opened else f"<{type(value).__name__}>"


def _opened(value: Any) -> dict[Any, Any] | list[Any] | tuple[Any] | None:
    """Return a container's items, or a wrapper's one value as a tuple."""
    if isinstance(value, AgentOutput) and value.structured_response is not None:
        return value.structured_response
    for wrapper, name in _WRAPPERS.items():
        if isinstance(value, wrapper):
            return (getattr(value, name),)
    if isinstance(value, BaseModel):
        declared = {name: getattr(value, name, None) for name in type(value).model_fields}
        undeclared = dict(value.items()) if isinstance(value, Event) else value.model_extra
        return declared | (undeclared or {})
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, list | tuple | set | frozenset) else None
