"""Values whose punctuation matters: the same words may be another address, or another file."""

import re
from collections.abc import Iterator
from itertools import accumulate

from heeler._language.words import words
from heeler_toolkit._prose.provenance.values import addresses, without_zero_decimals

_PATH = re.compile(r"(?:~|\.{0,2})/.*|\S*\*\S*")
_IN_A_NAME = "[a-z0-9_]"  # not \w, as Chinese and Japanese put no space around one
_QUOTES = "\"'`"
_JOINED_ID = re.compile(r"#?(?=.*\d)[a-z0-9]+(?:(?:[-_]|(?<=\d)\.(?=\d))[a-z0-9]+)+")
_JOINT = re.compile(r"[-_](?<=[a-z0-9].)(?=[a-z0-9])|\.(?<=\d\.)(?=\d)")
_NAME_ENDS = rf"(?!{_IN_A_NAME}|[.-]{_IN_A_NAME})"

# What must be so at the start and at the end of each kind of value.
_Bounds = tuple[re.Pattern[str], re.Pattern[str]]
_AROUND_MARKS = (
    re.compile(rf"(?<![^\s(\[={_QUOTES}])"),
    re.compile(rf"[.,;?!]?(?:[\s)\]{_QUOTES}]|\Z)"),
)
_AROUND_A_PATH = (
    re.compile(rf"(?<![/.~])(?<!{_IN_A_NAME})"),
    re.compile(rf"{_NAME_ENDS}(?!/{_IN_A_NAME})"),
)
_AROUND_AN_ADDRESS = (
    re.compile(rf"(?<=\bwww\.)|(?<!{_IN_A_NAME})(?<!{_IN_A_NAME}[.+-])"),
    re.compile(_NAME_ENDS),
)


class Spelling:
    """What a text must have as written: a value's addresses, or the path or marks that it is.

    The value and the texts are in lower case.
    """

    def __init__(self, value: str, *, has_words: bool) -> None:
        self._parts: list[tuple[str, _Bounds]] = []
        if not has_words:
            self._parts = [(value, _AROUND_MARKS)]
        elif _PATH.fullmatch(value):
            self._parts = [(value.rstrip("/"), _AROUND_A_PATH)]
        elif "." in value:
            self._parts = [(part, _AROUND_AN_ADDRESS) for part in addresses(value) if "." in part]

    def is_in(self, text: str) -> bool:
        return all(
            any(start.match(text, at) and end.match(text, at + len(part)) for at in _at(part, text))
            for part, (start, end) in self._parts
        )


def is_joined_id(value: str) -> bool:
    """Such an id must stand alone: ``AB-1042`` is not ``AB-1042-7``, nor ``v1.2`` ``v1.2.3``."""
    return _JOINED_ID.fullmatch(value) is not None


def joints(text: str) -> set[int]:
    """Return the positions, among a text's words, of those that are joined to the one before."""
    parts = _JOINT.split(without_zero_decimals(text))
    return set(accumulate(len(words(part)) for part in parts[:-1]))


def _at(part: str, text: str) -> Iterator[int]:
    position = text.find(part)
    while position >= 0:
        yield position
        position = text.find(part, position + 1)
