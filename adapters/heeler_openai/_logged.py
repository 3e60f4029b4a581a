"""What one record of a log holds, wherever in the record it stood."""

from dataclasses import dataclass, field
from typing import Any

from heeler.plugin import Record
from heeler_openai._items import Json
from heeler_openai._messages import label
from heeler_openai._shapes import get

SESSION_KEYS = ("session_id", "conversation_id", "thread_id")
RUN_KEYS = ("trace_id", "run_id")


@dataclass
class Logged:
    messages: list[Any] = field(default_factory=list)
    """Chat messages, or items of the Responses API."""
    replies: list[Json] = field(default_factory=list)
    """Completions and responses. A stream has been joined into one."""
    fields: Json = field(default_factory=dict)
    """The record's other fields, and those that stand beside its messages."""
    unread: str | None = None
    """Something in the record that may be a step, and is not understood."""
    reply_unread: bool = False
    """The last request was answered, in some other form."""

    @property
    def metadata(self) -> Json:
        own = self.fields.get("metadata")
        scalars = scalars_of(self.fields)
        scalars.pop("instructions", None)
        return (own if isinstance(own, dict) else {}) | scalars

    @property
    def session_id(self) -> str | None:
        return self.conversation or label(self.metadata, *SESSION_KEYS)

    @property
    def conversation(self) -> str | None:
        """The id of the conversation in which the provider keeps the history."""
        named = self.parameter("conversation")
        named = get(named, "id") or named
        return named if isinstance(named, str) and named.startswith("conv_") else None

    def parameter(self, key: str) -> Any:
        """Return a parameter of the request. A response repeats most of them."""
        return self.fields.get(key) or (self.replies[0].get(key) if self.replies else None)


@dataclass
class Entry:
    """What a file has at one place. Unless it is ``whole``, a bad line may have been part of it."""

    logged: Logged
    record: Record
    id: str
    whole: bool = True


def scalars_of(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if isinstance(value, str | int | float)}
