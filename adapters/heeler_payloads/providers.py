"""The list of providers, and finding the one that knows a part, a response or a stream.

Frameworks and gateways put one provider's parts into another's messages, so the message around a
part does not decide how it is read. The package's docstring says what a provider's module has.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from heeler.plugin import parse_json
from heeler_payloads import (
    anthropic,
    bedrock,
    content,
    gemini,
    genai,
    langchain,
    ollama,
    openai_chat,
    openai_responses,
    vercel,
)
from heeler_payloads.reading import PartReader, Reading, Reply
from heeler_payloads.values import Json, objects, snake_case

PROVIDERS: tuple[Any, ...] = (
    openai_responses, openai_chat, langchain, bedrock, gemini, ollama, vercel, anthropic, genai,
)  # fmt: skip
"""The order matters in two cases.

The first provider to recognise a response reads it, so one whose response wraps another's message
must come before that other. The last provider to list a type of part reads it, so its reader must
know the earlier providers' fields too. A new provider can usually go at the end.
"""

CUT_OFF = "heeler.cut_off"
"""Marks a response whose stream is not all there."""

# An unknown part may be a call if its type or a key has one of these words.
_CALL_WORDS = re.compile(r"(?i)call|tool|function|action|exec|approval|request|result|command")
# The keys that cannot hold a call's arguments.
_DESCRIPTIVE_KEYS = {"type", "id", "index", "status", "signature", "text", "summary"}


class Streaming(Protocol):
    """What the module of a provider that streams has."""

    def is_piece(self, value: Json) -> bool:
        """Say whether a value is an event or a chunk of one of this provider's streams."""

    def is_last_piece(self, piece: Json, /) -> bool:
        """Say whether the reply is whole with this piece. Its usage may still follow."""

    def join_pieces(self, pieces: Iterable[Json], /) -> Json:
        """Return the response that the pieces add up to, as ``reply_in`` takes it."""


def _merged(table: str) -> dict[str, PartReader]:
    """Merge every module's table of this name, ``PARTS`` or ``KEYED_PARTS``."""
    modules = (content, *PROVIDERS)
    return {key: read for module in modules for key, read in getattr(module, table, {}).items()}


TYPED = _merged("PARTS")
"""The reader for each type of part."""
KEYED = _merged("KEYED_PARTS")
"""The reader for each key of a part that has no type, in snake case."""
_REPLY_FINDERS: list[Callable[[Json], Reply | None]] = [
    provider.reply_in for provider in PROVIDERS if hasattr(provider, "reply_in")
]
_STREAMING: list[Streaming] = [provider for provider in PROVIDERS if hasattr(provider, "is_piece")]


def read_part(part: Any, reading: Reading) -> None:
    """Add one part of a message to a reading, or report it if nothing knows it."""
    if not isinstance(part, dict):
        reading.say(part)
    elif part.get("type") == "non_standard":  # LangChain's wrapper for a provider's own block
        read_part(part.get("value"), reading)
    elif readers := readers_of(part):
        for read in readers:
            read(part, reading)
    elif may_be_a_call(part, by_model=reading.role == "assistant"):
        reading.unknown(describe(part))


def readers_of(part: Json) -> list[PartReader]:
    """Return the readers of a part: one for its type, or else one for each key that is known."""
    kind = part.get("type")
    if not isinstance(kind, str):
        keys = (snake_case(str(key)) for key, value in part.items() if value is not None)
        return list(dict.fromkeys(KEYED[key] for key in keys if key in KEYED))
    # LangChain's integrations give some of Gemini's and Bedrock's parts their key as a type.
    is_geminis_call = kind == "function_call" and isinstance(part.get(kind), dict)
    if kind in TYPED and not is_geminis_call:
        return [TYPED[kind]]
    read = (
        KEYED.get(snake_case(kind))
        or anthropic.reader_of_new_type(kind)
        or vercel.reader_of_named_type(part)
    )
    return [read] if read else []


def may_be_a_call(part: Json, *, by_model: bool) -> bool:
    """Say whether a part that nothing knows could be a tool call or a result.

    A model's part is harmless only if its fields show that it is a note: they have words or a
    status, and nothing that could be an argument. A bare type shows nothing.
    """
    keys = {key for key, value in part.items() if value is not None}
    has_call_fields = not keys.isdisjoint(("arguments", "content"))
    if has_call_fields or _CALL_WORDS.search(" ".join(map(str, [part.get("type"), *keys]))):
        return True
    return by_model and (keys == {"type"} or not keys <= _DESCRIPTIVE_KEYS)


def describe(part: Json) -> str:
    """Name an unknown part, for a gap's message."""
    if part.get("type") is not None:
        return f"an item of the type {part['type']!r}"
    return f"an item with the keys {', '.join(map(repr, list(part)[:4]))}"


def reply_in(value: Any) -> Reply | None:
    """Recognise a provider's whole response, or the pieces of its stream."""
    if not isinstance(value, dict):
        pieces = pieces_in(value)
        if not pieces:
            return None
        value = join_stream(pieces)
    for find in _REPLY_FINDERS:
        if reply := find(value):
            reply.is_cut_off = reply.is_cut_off or bool(value.get(CUT_OFF))
            return reply
    return None


def stream_provider_of(piece: Any) -> Streaming | None:
    """Return the provider whose stream a piece is from, if the piece shows that."""
    if not isinstance(piece, dict):
        return None
    return next((provider for provider in _STREAMING if provider.is_piece(piece)), None)


def pieces_in(value: Any) -> list[Json]:
    """Return the pieces of one stream, given as a list or as the text that the server sent."""
    if isinstance(value, str) and value.lstrip().startswith(("event:", "data:")):
        lines = (line for line in value.split("\n") if line.startswith("data:"))
        value = [parse_json(line.removeprefix("data:")) for line in lines]
    pieces = objects(value)
    return pieces if pieces and stream_provider_of(pieces[0]) else []


def join_stream(pieces: list[Json], *, is_whole: bool = False) -> Json:
    """Return the response of a stream, marked as cut off if its last piece is missing.

    Pass ``is_whole`` if the stream is known to have ended: some servers give no finish reason, and
    only say ``[DONE]``.
    """
    provider = next(filter(None, map(stream_provider_of, pieces)), None)
    if provider is None:
        raise ValueError("the stream is in no form that Heeler knows")
    response = provider.join_pieces(pieces)
    is_whole = is_whole or any(map(provider.is_last_piece, pieces))
    return response if is_whole else response | {CUT_OFF: True}
