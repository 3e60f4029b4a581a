"""Keeping a verdict from resting on a value that has been masked.

A built-in check compares text through ``_language.marks``, which notes each question that only a
masked value could answer. The check is then tried with yes to all of them and with no, and its
verdict stands if it is the same both ways.

A user's scorer may do anything with a text. So it gets a copy of the trace that notes when a masked
text is read, and it can pass or fail only if none was.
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


def despite_marks(score: Callable[..., Any], *, is_custom: bool) -> Callable[..., Any]:
    """Wrap a scorer's bound ``score`` method."""

    def tried(attempt: ScoringAttempt, *args: Any, **kwargs: Any) -> Any:
        token = current_attempt.set(attempt)
        try:
            return score(*args, **kwargs)
        finally:
            current_attempt.reset(token)

    def judge(trace: AgentTrace, *args: Any, **kwargs: Any) -> Any:
        if is_custom:
            with suppress(RecursionError):  # a trace written by hand may hold itself
                trace = _watched(trace, {}) if _has_marks(trace) else trace
        result = tried(first := ScoringAttempt(is_custom=is_custom), trace, *args, **kwargs)
        if not (first.has_open_question and isinstance(result, ScoreResult)):
            return result
        others = (tried(ScoringAttempt(answer), trace, *args, **kwargs) for answer in (True, False))
        if result.status in ("error", "inconclusive") or (
            not is_custom and all(other.status == result.status for other in others)
        ):
            return result
        if (caller := current_attempt.get()) and caller.is_custom:
            open_question()
        doubted = inconclusive(DEPENDS_ON_A_MARK, result.evidence)
        doubted.judging = result.judging
        return doubted

    return judge


def unless_masked(result: ScoreResult, text: str) -> ScoreResult:
    """Return a verdict that rests on every word of a text, if none of them is masked."""
    return inconclusive(DEPENDS_ON_A_MARK, result.evidence) if MARK_START in text else result


def search_despite_marks(pattern: UserPattern, text: str) -> "regex.Match[str] | bool":
    """Return a match that no masked value could undo, or else whether there is one."""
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
    token = current_attempt.set(reading := ScoringAttempt())
    try:
        verdict = function(_read(_watched(value, {})))
    finally:
        current_attempt.reset(token)
    return open_question(bool(verdict)) if reading.has_open_question else verdict


def _has_marks(trace: AgentTrace) -> bool:
    """Look without reading the trace's fields, which may be watched."""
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
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, str) and MARK_START in item for item in items)


def _read(value: Any) -> Any:
    if _is_masked(value):
        open_question()
    return value


def _reading_all(method: Callable[..., Any]) -> Any:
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
    class Watched(kind):  # type: ignore[misc]
        def __post_init__(self) -> None:
            """Its fields were checked when the record that it copies was made."""

        def __getattribute__(self, name: str) -> Any:
            return _read(super().__getattribute__(name))

        __repr__ = _reading_all(kind.__repr__)

    return Watched
