"""The contract of ``heeler.models`` plugins, and what asking such a model cost.

A model takes a prompt and a reply type, and returns a reply of that type.
"""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import msgspec
from msgspec import Struct

from heeler._errors import HeelerError
from heeler._json import as_text
from heeler._schema.spans import Usage
from heeler._text import quote, shorten

T = TypeVar("T")


class Prompt(NamedTuple):
    """``instructions`` are the system message, and ``data``, which is untrusted, the user's."""

    instructions: str
    data: str
    temperature: float | None = None


class Reply(NamedTuple, Generic[T]):
    value: T
    usage: Usage | None = None


class ModelError(HeelerError):
    """A call that gave no usable reply.

    With ``retry``, another call may do better, after ``wait`` seconds if that is known. ``usage``
    is for a call that the model answered all the same. An empty ``Usage`` means an unknown count.
    """

    def __init__(
        self,
        message: str,
        *,
        retry: bool = False,
        wait: float | None = None,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.retry = retry
        self.wait = wait
        self.usage = usage

    @classmethod
    def from_http(cls, status: int, body: Any, headers: Mapping[str, str]) -> "ModelError":
        """Make the error for an HTTP status. The headers' names are in lower case.

        As in OpenAI's and Anthropic's clients, ``x-should-retry`` overrules the status.
        """
        advice = headers.get("x-should-retry")
        is_temporary = status in (408, 409, 429) or status >= 500
        message = body.get("message", body) if isinstance(body, dict) else body
        return cls(
            f"HTTP {status}: {shorten(as_text(message or 'no message'), 400)}",
            retry=advice == "true" or (is_temporary and advice != "false"),
            wait=_seconds_to_wait(headers),
        )


@dataclass(frozen=True)
class ReplyType(Generic[T]):
    """The shape that a reply must have: a msgspec Struct, with no other nested in it."""

    struct: type[T]

    @property
    def schema(self) -> dict[str, Any]:
        """Its JSON Schema, in the form that strict structured output needs."""
        [schema] = msgspec.json.schema_components([self.struct])[1].values()
        for field in schema["properties"].values():
            field.pop("default", None)
        return {**schema, "required": list(schema["properties"]), "additionalProperties": False}

    def read(self, content: Any, usage: Usage | None = None) -> Reply[T]:
        """Check what a model said, as JSON text or decoded. Raise ModelError if it is malformed."""
        try:
            if isinstance(content, str):
                return Reply(msgspec.json.decode(_unwrapped(content), type=self.struct), usage)
            return Reply(msgspec.convert(content, self.struct), usage)
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            problem = f"a malformed reply ({error}): {quote(content)}"
            raise ModelError(problem, retry=True, wait=0, usage=usage or Usage()) from None


class Model(Protocol):
    """A language model that can judge. It must pickle, to reach worker processes."""

    @property
    def name(self) -> str:
        """What price lists call it."""

    @property
    def identity(self) -> str | None:
        """All that tells it from another model, such as its endpoint. None forbids caching."""

    def ask(self, prompt: Prompt, reply_type: ReplyType[T], *, timeout: float) -> Reply[T]:
        """Make one call, or raise ModelError; Heeler retries. No event loop runs in the thread."""


def _unwrapped(text: str) -> str:
    """Drop thinking and a code fence. JSON amid prose is not sought: it may quote the trace."""
    text = text.strip()
    if text.startswith("<think>"):
        text = text.partition("</think>")[2].strip()
    if text.startswith("```") and text.endswith("```"):
        text = text[3:-3].removeprefix("json")
    return text


def _seconds_to_wait(headers: Mapping[str, str]) -> float | None:
    """Read ``retry-after-ms``, or else ``retry-after``, which is a number of seconds or a date."""
    from email.utils import parsedate_to_datetime

    with suppress(ValueError):
        if (milliseconds := float(headers.get("retry-after-ms", ""))) >= 0:
            return milliseconds / 1000
    retry_after = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None


_Amount = TypeVar("_Amount", int, float)


class JudgeCost(Struct, frozen=True, kw_only=True, gc=False):
    """What a judge's calls cost. A figure is None if it is unknown for any answered call."""

    calls: int = 0
    """Requests made, with those that failed or were repeated."""
    cached: int = 0
    """Votes that were read from the cache, and cost nothing."""
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    estimated_usd: float | None = 0.0

    def __add__(self, other: "JudgeCost") -> "JudgeCost":
        return JudgeCost(
            calls=self.calls + other.calls,
            cached=self.cached + other.cached,
            input_tokens=_sum(self.input_tokens, other.input_tokens),
            output_tokens=_sum(self.output_tokens, other.output_tokens),
            estimated_usd=_sum(self.estimated_usd, other.estimated_usd),
        )


def total_cost(costs: Iterable[JudgeCost | None]) -> JudgeCost | None:
    """Add costs up. The total is None if no judge took part."""
    known = [cost for cost in costs if cost is not None]
    return sum(known, JudgeCost()) if known else None


def _sum(first: _Amount | None, second: _Amount | None) -> _Amount | None:
    return None if first is None or second is None else first + second
