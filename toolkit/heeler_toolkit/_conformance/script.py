"""What a scripted model says."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Call:
    """A tool call. ``arguments`` given as text are sent as they are, valid or not."""

    name: str
    arguments: dict[str, Any] | str = field(default_factory=dict)
    id: str | None = None


@dataclass(frozen=True)
class Tokens:
    """Input includes the cached tokens, and output the reasoning ones."""

    input: int
    output: int
    cached: int = 0
    reasoning: int = 0


@dataclass(frozen=True)
class Reply:
    """One turn. With ``error``, its first ``failures`` requests (or all) get that HTTP status.

    ``items`` go before the text, in the provider's own form: a hosted tool's call, for one. Chat
    Completions has no place for them.
    """

    text: str | None = None
    calls: Sequence[Call] = ()
    tokens: Tokens | None = Tokens(100, 10)
    error: int | None = None
    failures: int | None = None
    items: Sequence[dict[str, Any]] = ()
