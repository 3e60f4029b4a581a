"""What the hook writes on its spans: its own notes, and copies of the agent's values.

The notes are attributes, so the hook needs no tables of its own, and nothing outlives a capture.

A value must be copied without touching a stream. ``str()`` of a streaming response reads it to the
end, and so does pydantic's JSON dump of a generator. So nothing unknown is turned into text.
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

from heeler.plugin import Recorder, Span, snapshot

ROLE = "llamaindex.role"
"""On any span: its key in the table of roles, such as "workflow", "step" or "tool"."""
CLASS = "llamaindex.class"
"""On a workflow: which of the framework's agents it is, if any."""
CALLS = "llamaindex.calls"
"""On an agent: the span of each of its tool calls so far, by call id."""
WAITING = "llamaindex.waiting"
"""On a workflow: the spans that wait for a person."""
CODE_TOOLS = "llamaindex.code_tools"
"""On a CodeAct agent: the tools that its code may call. On the span that runs the code: the tools
that the code names, but has not yet been seen to call."""
LAST_MODEL = "llamaindex.last_model_call"
"""On a workflow step: the span of its latest model call."""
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
"""The framework's classes that only wrap a value, and the field that has it."""


def ancestors(recorder: Recorder, span: Span) -> Iterator[Span]:
    while parent := recorder.find(span.parent_id):
        yield parent
        span = parent


def nearest(recorder: Recorder, span: Span, role: str) -> Span | None:
    """Return the innermost span with a role that is around this one."""
    matching = (outer for outer in ancestors(recorder, span) if outer.attributes.get(ROLE) == role)
    return next(matching, None)


def with_subclasses(base: type) -> list[type]:
    classes = [base]
    for known in classes:  # the list grows, to reach the subclasses of subclasses
        classes += type.__subclasses__(known)
    return classes


def is_stream(value: Any) -> bool:
    return isinstance(value, _STREAMS)


def plain(value: Any) -> Any:
    """Copy a value as JSON, without the framework's wrappers. Other objects become ``<Type>``."""
    return snapshot(_plain(value, ()))


def _plain(value: Any, inside: tuple[int, ...]) -> Any:
    """Convert a value. ``inside`` has the ids of the containers around it, to stop at a cycle."""
    if isinstance(value, _SCALARS):
        return value
    if id(value) in inside or is_stream(value):
        return f"<{type(value).__name__}>"
    inside = (*inside, id(value))
    if isinstance(value, AgentOutput) and value.structured_response is not None:
        return _plain(value.structured_response, inside)
    for wrapper, name in _WRAPPERS.items():
        if isinstance(value, wrapper):
            return _plain(getattr(value, name), inside)
    if (named := _fields_of(value)) is not None:
        return {str(key): _plain(item, inside) for key, item in named.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, inside) for item in list(value)]
    return f"<{type(value).__name__}>"


def _fields_of(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, BaseModel):
        declared = {name: getattr(value, name, None) for name in type(value).model_fields}
        undeclared = dict(value.items()) if isinstance(value, Event) else value.model_extra
        return declared | (undeclared or {})
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    return dict(value) if isinstance(value, Mapping) else None
