"""Noticing when a check reads a value that has been masked. ``guard`` acts on what is noticed.

A user's scorer or predicate gets a copy of its data, in which reading a masked text counts as an
open question. Only the parts that hold a mark are copied.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from operator import is_
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import asdict

from heeler._json import dumps
from heeler._language.marks import (
    BLANK,
    MARK_START,
    ScoringAttempt,
    blanked,
    current_attempt,
    open_question,
)
from heeler._language.text import canonical
from heeler._patterns import UserPattern
from heeler._results.result import ScoreResult, inconclusive
from heeler._schema.stored import abridge
from heeler._schema.trace import AgentTrace
from heeler._shared_list import SharedList

if TYPE_CHECKING:
    import regex

DEPENDS_ON_A_MARK = (
    'the verdict depends on a value that is masked; check the live run, or record with keep="all"'
)


def watching_marks(trace: AgentTrace) -> AgentTrace:
    """Return a copy of a trace that notes when a masked text is read, if it has any."""
    with suppress(RecursionError):  # a trace written by hand may hold itself
        if _has_marks(trace):
            trace = _watched(trace, {})
    return trace


def unless_masked(result: ScoreResult, text: str) -> ScoreResult:
    """Make a verdict inconclusive if the text that it rests on has a mark."""
    return inconclusive(DEPENDS_ON_A_MARK, result.evidence) if MARK_START in text else result


def match_despite_marks(pattern: UserPattern, text: str) -> "regex.Match[str] | bool":
    """Return a match, or False. If a masked value could change that, it is an open question."""
    # A pattern cannot be normalised safely, so it may match either spelling of the text.
    is_masked = MARK_START in text and "redacted" not in pattern.pattern
    visible = blanked(text) if is_masked else text
    match = pattern.search(visible) or pattern.search(canonical(visible))
    looks_around = "(?!" in pattern.pattern or "(?<!" in pattern.pattern
    if is_masked and (match is None or BLANK in match[0] or looks_around):
        return open_question()
    return match or False


def ask_despite_marks(function: Callable[[Any], object], value: Any) -> object:
    """Return what a user's function says of a value, unless it reads a masked part to say it."""
    reading = ScoringAttempt()
    token = current_attempt.set(reading)
    try:
        verdict = function(_read(_watched(value, {})))
    finally:
        current_attempt.reset(token)
    return open_question(bool(verdict)) if reading.has_open_question else verdict


def _has_marks(trace: AgentTrace) -> bool:
    """Say whether a trace has a mark. ``asdict`` is used since it counts as reading no field."""
    fields = asdict(trace)
    fields["spans"] = abridge(fields["spans"])[0]
    return MARK_START.encode() in dumps(fields)


def _watched(value: Any, done: dict[int, Any]) -> Any:
    """Return the value itself if it has no mark in it, and otherwise a copy that notes reading."""
    if isinstance(value, SharedList):
        blocks = [_watched(block, done) for block in value.blocks]
        return value if all(map(is_, blocks, value.blocks)) else SharedList(blocks)
    if not isinstance(value, Struct | dict | list | tuple):
        return value
    if id(value) not in done:
        parts = asdict(value) if isinstance(value, Struct) else value
        before: dict[Any, Any] = parts if isinstance(parts, dict) else dict(enumerate(parts))
        after = {key: _watched(part, done) for key, part in before.items()}
        if not any(after[key] is not part or _is_masked(part) for key, part in before.items()):
            done[id(value)] = value
        elif isinstance(value, Struct):
            done[id(value)] = _watched_record(type(value))(**after)
        elif isinstance(value, dict):
            done[id(value)] = _WatchedDict(after)
        else:
            done[id(value)] = (list if isinstance(value, list) else tuple)(after.values())
    return done[id(value)]


def _is_masked(value: Any) -> bool:
    """Say whether having a value shows a mark: in a text, a list at any depth, or a dict's keys.

    A record's fields and a dict's values are left out, since reading those is noted by itself.
    """
    if isinstance(value, str):
        return MARK_START in value
    return isinstance(value, list | tuple | dict) and any(map(_is_masked, value))


def _read(value: Any) -> Any:
    if _is_masked(value):
        open_question()
    return value


def _reading_all(method: Callable[..., Any]) -> Any:
    """Wrap a method that exposes every value, so that calling it counts as reading a mark."""

    def read(*args: Any) -> Any:
        open_question()
        return method(*args)

    return read


class _WatchedDict(dict[Any, Any]):
    def __getitem__(self, key: Any) -> Any:
        return _read(super().__getitem__(key))

    def get(self, key: Any, default: Any = None) -> Any:
        return _read(super().get(key, default))

    def __iter__(self) -> Any:
        """With this, ``dict()`` and ``**`` copy through ``__getitem__``."""
        return super().__iter__()

    items = _reading_all(dict.items)
    values = _reading_all(dict.values)
    copy = _reading_all(dict.copy)
    __eq__ = _reading_all(dict.__eq__)
    __ne__ = _reading_all(dict.__ne__)
    __repr__ = _reading_all(dict.__repr__)


@cache
def _watched_record(kind: Any) -> Any:
    """Return a subclass of a msgspec Struct that notes when a masked field is read."""

    class Watched(kind):  # type: ignore[misc]
        def __post_init__(self) -> None:
            """Its fields were checked when the record that it copies was made."""

        def __getattribute__(self, name: str) -> Any:
            return _read(super().__getattribute__(name))

        __repr__ = _reading_all(kind.__repr__)

    return Watched
