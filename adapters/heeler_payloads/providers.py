"""WRITE THIS DOCSTRING."""

import re
from collections.abc import Iterable
from typing import Any, Protocol

from heeler.plugin import parse_json
from heeler_payloads import (
    anthropic,
    bedrock,
    content,
    gemini,
    genai,
    langchain,
    langchain as langchain_chunks,
    ollama,
    openai_chat,
    openai_responses,
    vercel,
)
from heeler_payloads.reading import PartReader, Reading
from heeler_payloads.values import Json, objects, snake_case

# FORMER MODULE parts: Handing each part of a message to the provider that knows it, by the part's own shape.
#
# Frameworks and gateways put one provider's parts into another's messages, so the message around a
# part does not decide how it is read.

# Where two spell a type alike, the later reader also knows the earlier one's fields.
TYPED: dict[str, PartReader] = (
    content.PARTS
    | openai_responses.PARTS
    | anthropic.PARTS
    | vercel.PARTS
    | langchain.PARTS
    | {kind: read for kind, read in genai.PARTS.items() if kind != "server_tool_call"}
)


def _read_words(part: Json, reading: Reading) -> None:
    if part.get("thought"):
        reading.think(part["text"])
    else:
        reading.say(part["text"])


# Gemini's and Bedrock's parts have no type. Their keys are looked up here, in snake case.
KEYED: dict[str, PartReader] = (
    {kind: content.PARTS[kind] for kind in content.ATTACHMENTS}
    | anthropic.KEYED_PARTS
    | gemini.KEYED_PARTS
    | bedrock.KEYED_PARTS
    | {"text": _read_words}
)

_CALL_WORDS = re.compile(r"(?i)call|tool|function|action|exec|approval|request|result|command")
_DESCRIPTIVE_KEYS = {"type", "id", "index", "status", "signature", "text", "summary"}


def read_part(part: Any, reading: Reading) -> None:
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
    """Return what reads a part. One with no type may have several keys that each say something."""
    kind = part.get("type")
    if not isinstance(kind, str):
        keys = (snake_case(str(key)) for key, value in part.items() if value is not None)
        return list(dict.fromkeys(KEYED[key] for key in keys if key in KEYED))
    if kind == "server_tool_call" and "args" not in part:  # GenAI's, and not LangChain's
        return [genai.PARTS[kind]]
    # LangChain's integrations give some of Gemini's and Bedrock's parts their key as a type.
    nests_its_fields = kind == "function_call" and isinstance(part.get(kind), dict)
    read = None if nests_its_fields else TYPED.get(kind)
    read = read or KEYED.get(snake_case(kind)) or anthropic.reader_of_new_type(kind)
    read = read or vercel.reader_of_named_type(part)
    return [read] if read else []


def may_be_a_call(part: Json, *, by_model: bool) -> bool:
    """Judge a part that nobody knows.

    A model's is harmless only if its fields show that it is a note: they have words or a status,
    and nothing that could be an argument. A bare type shows nothing.
    """
    keys = {key for key, value in part.items() if value is not None}
    holds_more = not keys.isdisjoint(("arguments", "content"))  # as a call or a result does
    if holds_more or _CALL_WORDS.search(" ".join(map(str, [part.get("type"), *keys]))):
        return True
    return by_model and (keys == {"type"} or not keys <= _DESCRIPTIVE_KEYS)


def describe(part: Json) -> str:
    if part.get("type") is not None:
        return f"an item of the type {part['type']!r}"
    return f"an item with the keys {', '.join(map(repr, list(part)[:4]))}"


# FORMER MODULE streams: Joining the pieces of a streamed reply into the response that they spell out.

CUT_OFF = "heeler.cut_off"
"""Marks a response whose stream is not all there."""


class Streaming(Protocol):
    """What the module of a provider that streams has."""

    def is_piece(self, value: Json) -> bool: ...

    def is_last_piece(self, piece: Json, /) -> bool:
        """Say whether the reply is whole with this piece. Its usage may still follow."""

    def join_pieces(self, pieces: Iterable[Json], /) -> Json: ...


_PROVIDERS: tuple[Streaming, ...] = (
    openai_chat,
    openai_responses,
    anthropic,
    bedrock,
    gemini,
    ollama,
    langchain_chunks,
)


def streamer_of(piece: Any) -> Streaming | None:
    """Return the provider whose stream a piece is from, if the piece shows that."""
    return next((p for p in _PROVIDERS if isinstance(piece, dict) and p.is_piece(piece)), None)


def pieces_in(value: Any) -> list[Json]:
    """Return the pieces of one stream, given as a list or as the text that the server sent."""
    if isinstance(value, str) and value.lstrip().startswith(("event:", "data:")):
        lines = (line for line in value.split("\n") if line.startswith("data:"))
        value = [parse_json(line.removeprefix("data:")) for line in lines]
    pieces = objects(value)
    return pieces if pieces and streamer_of(pieces[0]) else []


def join_stream(pieces: list[Json], *, is_whole: bool = False) -> Json:
    """Return the response of a stream, marked as cut off unless it is seen or said to be whole.

    Some servers give no finish reason, and only say ``[DONE]``.
    """
    provider = next(filter(None, map(streamer_of, pieces)), None)
    if provider is None:
        raise ValueError("the stream is in no form that Heeler knows")
    response = provider.join_pieces(pieces)
    is_whole = is_whole or any(map(provider.is_last_piece, pieces))
    return response if is_whole else response | {CUT_OFF: True}
