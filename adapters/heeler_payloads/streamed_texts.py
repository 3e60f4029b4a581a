"""Finding the texts that a stream sends bit by bit: words, thoughts and the arguments of calls.

Providers differ only in the keys that lead to a bit, so one table serves them all, and most
gateways too.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from heeler_payloads.values import Json, label, objects

_WAYS_TO_TEXT = {
    "choices", "candidates", "delta", "message", "content", "parts", "tool_calls", "function",
    "function_call", "custom", "audio", "token", "contentBlockDelta", "toolUse", "reasoningContent",
    "reasoning_details",
}  # fmt: skip
_ARGUMENT_KEYS = {"arguments", "input", "partial_json"}
_WORD_KEYS = {
    "answer", "content", "delta", "generation", "outputText", "refusal", "response", "text",
    "token", "transcript",
}  # fmt: skip
_THOUGHT_KEYS = {"reasoning", "reasoning_content", "thinking", "tool_plan"}
_TEXT_KEYS = _ARGUMENT_KEYS | _WORD_KEYS | _THOUGHT_KEYS
# These say which of a reply's texts a bit belongs to.
_PLACE_KEYS = (
    "index", "output_index", "content_index", "summary_index", "contentBlockIndex", "thought",
)  # fmt: skip

_Place = tuple[Any, ...]


class Bit(NamedTuple):
    """Where a piece of a stream has a bit of a text. It is at ``holder[key]``."""

    piece: int
    holder: Json
    key: str

    @property
    def text(self) -> str:
        return str(self.holder[self.key])


def streamed_texts(pieces: list[Any]) -> list[list[Bit]]:
    """Return the bits of each text, with the texts in the order in which they begin."""
    texts: dict[_Place, list[Bit]] = {}
    call_ids: dict[_Place, str] = {}
    for number, piece in enumerate(pieces):
        kind = label(piece, "type") or ""
        # The other events of the Responses API repeat a text that is already whole.
        is_repeat = kind.startswith("response.") and not kind.endswith(".delta")
        if isinstance(piece, dict) and not is_repeat:
            for place, holder, key in _bits_in(piece, (kind,), call_ids):
                texts.setdefault(place, []).append(Bit(number, holder, key))
    return list(texts.values())


def _bits_in(
    holder: Json, place: _Place, call_ids: dict[_Place, str]
) -> Iterator[tuple[_Place, Json, str]]:
    is_call = place[-1] == "tool_calls"
    place += tuple(f"{key} {holder[key]}" for key in _PLACE_KEYS if holder.get(key))
    if is_call:  # some servers give every call the same index, and a new id starts the next
        call_ids[place] = label(holder, "id") or call_ids.get(place, "")
        place += (call_ids[place],)
    for key, value in holder.items():
        if isinstance(value, str):
            if value and key in _TEXT_KEYS:
                yield (*place, key), holder, key
        elif key in _WAYS_TO_TEXT:
            for inner in [value] if isinstance(value, dict) else objects(value):
                yield from _bits_in(inner, (*place, key), call_ids)
