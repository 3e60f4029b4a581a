"""A user's regular expression, run with a time limit.

Patterns are written for Python's ``re``, which cannot be interrupted, and run by the ``regex``
package, which can. The two read some patterns differently: to ``regex``, ``a{e<=1}`` is a fuzzy
match, and the mark after an emoji is part of the next word. So ``re`` parses each pattern, and
what it understood is spelt out for ``regex`` in syntax that has only one meaning.
"""

import math
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from re import _parser  # type: ignore[attr-defined]
from typing import TYPE_CHECKING, Any, NamedTuple

from heeler._errors import HeelerError

if TYPE_CHECKING:
    import regex

# Seconds for a search, and for each character of its text. They are seconds of processor time,
# so waiting for a busy machine uses none of them.
_LIMIT = (1.0, 1e-5)
# A pattern that has just run out of time gets less, or it would hold up every trace of a suite.
_SHORT_LIMIT = (0.002, 1e-6)
_SHORT_FOR_SECONDS = 60
# ``regex`` writes out each repeat that is required, at several hundred bytes a character.
_MOST_CHARACTERS = 200_000

_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s"}
# The members of each set of characters: in Unicode, and under ``re.ASCII``.
_UNICODE_SETS = {"DIGIT": r"\d", "SPACE": r"\s\x1c-\x1f", "WORD": r"\p{L}\p{N}_"}
_ASCII_SETS = {"DIGIT": "0-9", "SPACE": r"\x20\t-\r", "WORD": "A-Za-z0-9_"}
_ANCHORS = {
    "AT_BEGINNING": "^",
    "AT_BEGINNING_STRING": r"\A",
    "AT_END": "$",
    "AT_END_STRING": r"\Z",
}
_REPEATS = {"MAX_REPEAT": "", "MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}


class PatternTimeoutError(HeelerError):
    """A pattern ran out of time, so nobody knows whether it matches."""


class TranslatedPattern(NamedTuple):
    """A ``pattern`` for ``regex`` that was made from another language's, ``shown`` in messages."""

    pattern: str
    shown: str


class UserPattern:
    """A pattern that means what it does to ``re``, and raises PatternTimeoutError if it is slow.

    ``flags`` apply to a pattern that is given as text, since a compiled one has its own.
    The error quotes the pattern, or says ``name`` if the pattern may itself be a secret.
    """

    def __init__(
        self,
        pattern: str | re.Pattern[str] | TranslatedPattern,
        flags: int = 0,
        *,
        name: str | None = None,
    ) -> None:
        self._written = re.compile(pattern, flags) if isinstance(pattern, str) else pattern
        shown = pattern.shown if isinstance(pattern, TranslatedPattern) else f"/{self.pattern}/"
        self._name = name or f"the pattern {shown}"

    @property
    def pattern(self) -> str:
        return self._written.pattern

    def search(self, text: str) -> "regex.Match[str] | None":
        with self._timed(text) as (compiled, seconds):
            return compiled.search(text, timeout=seconds, concurrent=False)

    def finditer(self, text: str) -> "list[regex.Match[str]]":
        """Find every match at once, so that the caller's own work is not timed."""
        with self._timed(text) as (compiled, seconds):
            return list(compiled.finditer(text, timeout=seconds, concurrent=False))

    @contextmanager
    def _timed(self, text: str) -> "Iterator[tuple[regex.Pattern[str], float]]":
        """Give the compiled pattern and its seconds, and turn a time-out into a clear error.

        The limit is on the whole process's CPU time, so searches pass ``concurrent=False``, which
        keeps other threads from using it up.
        """
        engine = _engine(self._written)
        was_slow = time.monotonic() - engine.last_timeout < _SHORT_FOR_SECONDS
        seconds, per_character = _SHORT_LIMIT if was_slow else _LIMIT
        try:
            yield engine.compiled, seconds + per_character * len(text)
        except TimeoutError:
            engine.last_timeout = time.monotonic()
            raise PatternTimeoutError(
                f"{self._name} ran out of time, since it can match the same text in too many ways. "
                r"Rewrite any repeat whose parts overlap: [\w\s]+ does the work of (\w+\s?)+ or "
                r"(\w|\d|\s)+ without going back"
            ) from None


class _Engine:
    """A pattern as ``regex`` compiled it, and when it last ran out of time."""

    def __init__(self, written: re.Pattern[str] | TranslatedPattern) -> None:
        import regex

        if isinstance(written, TranslatedPattern):
            self.compiled = regex.compile(written.pattern)
        else:
            tree = _parser.parse(written.pattern, written.flags)
            names = {number: name for name, number in written.groupindex.items()}
            translation = _Translator(names).scoped(tree, written.flags, 0, is_ascii=False)
            self.compiled = regex.compile(translation, regex.VERSION0)
        self.last_timeout = -math.inf


_engine = lru_cache(maxsize=4096)(_Engine)


class _Translator:
    """Writes the tree that ``re`` made of a pattern as a pattern for ``regex``."""

    def __init__(self, group_names: dict[int, str]) -> None:
        self._group_names = group_names
        self._characters = 0

    def scoped(self, nodes: Iterable[Any], on: int, off: int, is_ascii: bool) -> str:
        """Write a group in which the flags ``on`` are set, and the flags ``off`` are cleared."""
        if on & (re.ASCII | re.UNICODE):
            is_ascii = bool(on & re.ASCII)
        added = "".join(letter for flag, letter in _FLAGS.items() if on & flag)
        removed = "".join(letter for flag, letter in _FLAGS.items() if off & flag)
        return f"(?{added}{'-' if removed else ''}{removed}:{self._all(nodes, is_ascii)})"

    def _all(self, nodes: Iterable[Any], is_ascii: bool) -> str:
        return "".join(self._node(str(kind), value, is_ascii) for kind, value in nodes)

    def _node(self, kind: str, value: Any, is_ascii: bool) -> str:
        match kind, value:
            case "SUBPATTERN", (None, on, off, nodes):
                return self.scoped(nodes, on, off, is_ascii)
            case "SUBPATTERN", (number, _, _, nodes):
                name = f"?P<{self._group_names[number]}>" if number in self._group_names else ""
                return f"({name}{self._all(nodes, is_ascii)})"
            case "ATOMIC_GROUP", nodes:
                return f"(?>{self._all(nodes, is_ascii)})"
            case "BRANCH", (_, choices):
                return f"(?:{'|'.join(self._all(nodes, is_ascii) for nodes in choices)})"
            case "ASSERT" | "ASSERT_NOT", (direction, nodes):
                sign = ("<" if direction < 0 else "") + ("=" if kind == "ASSERT" else "!")
                return f"(?{sign}{self._all(nodes, is_ascii)})"
            case "GROUPREF_EXISTS", (number, yes, no):
                return f"(?({number}){self._all(yes, is_ascii)}|{self._all(no or (), is_ascii)})"
            case _, (least, most, nodes) if kind in _REPEATS:
                return self._repeat(least, most, nodes, is_ascii) + _REPEATS[kind]
        self._characters += 1
        return _leaf(kind, value, is_ascii)

    def _repeat(self, least: int, most: int, nodes: Iterable[Any], is_ascii: bool) -> str:
        """Write a repeat, and count the characters that ``regex`` will expand it to."""
        before = self._characters
        body = self._all(nodes, is_ascii)
        self._characters = before + max(self._characters - before, 1) * max(least, 1)
        if self._characters > _MOST_CHARACTERS:
            problem = f"a pattern's repeats may not require over {_MOST_CHARACTERS:,} characters"
            raise HeelerError(f"{problem}; use smaller counts")
        upper = "" if most == _parser.MAXREPEAT else most
        return f"(?:{body}){{{least},{upper}}}"


def _leaf(kind: str, value: Any, is_ascii: bool) -> str:
    match kind:
        case "LITERAL":
            return _character(value)
        case "NOT_LITERAL":
            return f"[^{_character(value)}]"
        case "ANY":
            return "."
        case "IN":
            return _set(value, is_ascii)
        case "AT":
            return _ANCHORS.get(str(value)) or _boundary(str(value), is_ascii)
        case "GROUPREF":
            return rf"\g<{value}>"
        case "FAILURE":
            return "(?!)"
    raise HeelerError(f"a pattern uses {kind}, which cannot be run with a time limit")


def _character(code: int) -> str:
    return rf"\U{code:08x}"


def _members(category: Any, is_ascii: bool) -> str:
    """List the characters that a name such as ``CATEGORY_NOT_WORD`` speaks of."""
    sets = _ASCII_SETS if is_ascii else _UNICODE_SETS
    return sets[str(category).rpartition("_")[2]]


def _boundary(kind: str, is_ascii: bool) -> str:
    word = f"(?-i:[{_members('WORD', is_ascii)}])"
    boundary = f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))"
    return boundary if kind == "AT_BOUNDARY" else f"(?!{boundary})"


def _set(items: list[tuple[Any, Any]], is_ascii: bool) -> str:
    """Write a character class. Classes cannot nest, so one such as ``\\W`` becomes a choice."""
    members = ""
    opposites = []
    for kind, value in items:
        match str(kind):
            case "LITERAL":
                members += _character(value)
            case "RANGE":
                members += "-".join(map(_character, value))
            case "CATEGORY" if "_NOT_" in str(value):
                opposites.append(f"[^{_members(value, is_ascii)}]")
            case "CATEGORY":
                members += _members(value, is_ascii)
    is_negated = str(items[0][0]) == "NEGATE"
    if not opposites:
        return f"[{'^' if is_negated else ''}{members}]"
    choices = [f"[{members}]", *opposites] if members else opposites
    if len(choices) == 1 and not is_negated:
        return choices[0]
    return f"(?{'!' if is_negated else '='}{'|'.join(choices)})(?s:.)"
