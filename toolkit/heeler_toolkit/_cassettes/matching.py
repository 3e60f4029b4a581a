"""Comparing a request or a tool's arguments with a recording, and showing how they differ.

Both are JSON data, and JSON inside a string counts as its content. Every word and number must
agree, apart from what is ``volatile``, what the user ignores, and the secrets that the cassette has
marks for.

A fresh UUID or a secret that stands where the recording has another is *bound* to that one. Replies
and results then get the live value, since the agent will compare it with its own.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

from heeler._json import as_text, dumps, parse_json
from heeler._language.marks import MARK, MARK_START
from heeler._patterns import UserPattern
from heeler._scorers.parameters import is_number
from heeler._secrets.finder import SecretFinder
from heeler._secrets.formats import Patterns
from heeler._secrets.masking import MASK
from heeler._text import printable, shorten
from heeler_toolkit._cassettes.fresh_ids import is_fresh
from heeler_toolkit._cassettes.keys import secrets_in_environment
from heeler_toolkit._cassettes.volatile import VOLATILE, Clock, both_current

Path = tuple[str | int, ...]

_ABSENT: Any = object()
_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"
_WORD = re.compile(r"\S+\s*|\s+")
_WORDS_AROUND = 8
_CHARACTERS_BEFORE = 60
_MOST_WORDS = 200
_LONGEST_LINE = 400
_MOST_LINES = 12


class Difference(NamedTuple):
    path: Path
    recorded: Any
    live: Any


@dataclass
class Comparison:
    """How a call differs from one recorded call. It matches if there is no difference."""

    differences: list[Difference] = field(default_factory=list)
    bindings: dict[str, str] = field(default_factory=dict)


class Comparer:
    """Compares the calls of one run with those of one cassette."""

    def __init__(
        self,
        recorded_at: Clock,
        run: Clock,
        ignore: Sequence[str | re.Pattern[str]] = (),
        secrets: Sequence[Patterns] = (),
        recorded_text: str = "",
    ) -> None:
        """A UUID in ``recorded_text`` is data, even if this process made it while recording."""
        self._recorded_at = recorded_at
        self._run = run
        self._ignore = [UserPattern(pattern) for pattern in ignore]
        self._secrets = secrets
        self._recorded_text = recorded_text
        self._bindings: dict[str, str] = {}
        self._alike: set[tuple[str, str]] = set()
        """The texts that were found to match, since every later request repeats them."""

    def compare(self, recorded: Any, live: Any, *, most: int = 1) -> Comparison:
        """Find up to ``most`` differences."""
        comparison = Comparison()
        for difference in self._differences(recorded, live, (), comparison.bindings):
            comparison.differences.append(difference)
            if len(comparison.differences) == most:
                break
        return comparison

    def accept(self, comparison: Comparison) -> None:
        self._bindings |= comparison.bindings

    def with_live_values(self, data: Any) -> Any:
        """Return recorded data with this run's UUIDs and secrets in place of the recording's."""
        if not self._bindings:
            return data
        if isinstance(data, dict):
            return {self.with_live_values(k): self.with_live_values(v) for k, v in data.items()}
        if isinstance(data, list):
            return list(map(self.with_live_values, data))
        if isinstance(data, str):
            is_json = parse_json(data) is not data
            for recorded, live in self._bindings.items():
                data = data.replace(recorded, as_text([live])[2:-2] if is_json else live)
        return data

    def shown(self, difference: Difference) -> str:
        """Write a difference as a diff, with secrets masked before anything is cut."""
        key = _last_key(difference.path)
        sides = [{key: side} for side in difference[1:] if side is not _ABSENT]
        finder = SecretFinder([secrets_in_environment()], self._secrets)
        masked = iter(finder.replaced(sides, lambda _: MASK))
        recorded, live = (
            None if side is _ABSENT else self._without_bound_secrets(*next(masked).values())
            for side in difference[1:]
        )
        return _diff(difference.path, recorded, live)

    def _without_bound_secrets(self, value: Any) -> str:
        text = as_text(value)
        for recorded, live in self._bindings.items():
            if recorded.startswith(MARK_START):
                text = text.replace(live, MASK)
        return MARK.sub(MASK, text)

    def _differences(
        self, recorded: Any, live: Any, path: Path, bindings: dict[str, str]
    ) -> Iterator[Difference]:
        if isinstance(recorded, dict) and isinstance(live, dict):
            for key in dict.fromkeys([*recorded, *live]):
                if not self._is_ignored(key):
                    pair = recorded.get(key, _ABSENT), live.get(key, _ABSENT)
                    yield from self._differences(*pair, (*path, key), bindings)
        elif isinstance(recorded, list) and isinstance(live, list):
            for index, pair in enumerate(_paired(recorded, live)):
                # Most of a prompt is as it was, and comparing bytes is many times as quick.
                if _ABSENT in pair or dumps(pair[0]) != dumps(pair[1]):
                    yield from self._differences(*pair, (*path, index), bindings)
        elif isinstance(recorded, str) and isinstance(live, str):
            if recorded != live and (recorded, live) not in self._alike:
                yield from self._differences_in_text(recorded, live, path, bindings)
        elif not self._are_alike(recorded, live):
            yield Difference(path, recorded, live)

    def _is_ignored(self, key: str) -> bool:
        found = (pattern.search(key) for pattern in self._ignore)
        return any(match and match[0] == key for match in found)

    def _are_alike(self, recorded: Any, live: Any) -> bool:
        """Compare two values that are not both text, or both containers of one kind."""
        if is_number(live) and isinstance(recorded, str):
            return bool(MARK.fullmatch(recorded))  # a secret number, such as a PIN
        if is_number(recorded) and is_number(live):
            is_a_time = min(recorded, live) > 1e9
            return bool(recorded == live) or (is_a_time and self._both_current(recorded, live))
        return recorded is live

    def _differences_in_text(
        self, recorded: str, live: str, path: Path, bindings: dict[str, str]
    ) -> Iterator[Difference]:
        contents = parse_json(recorded), parse_json(live)
        if all(isinstance(content, dict | list) for content in contents):
            yield from self._differences(*contents, path, bindings)
            return
        pair = recorded, live
        for pattern in self._ignore:
            recorded = _without(pattern, recorded)
            live = _without(pattern, live)
        if (aligned := self._aligned(recorded, live, _last_key(path), bindings)) != live:
            yield Difference(path, aligned, live)
        elif not bindings and len(live) > _CHARACTERS_BEFORE:  # a short one may rest on its key
            self._alike.add(pair)

    def _aligned(self, recorded: str, live: str, key: str, bindings: dict[str, str]) -> str:
        """Rewrite a recorded text with the live one's times, UUIDs and secrets, while they agree.

        The result is the live text if the two match. Otherwise it first differs where they do.
        """
        literals, tokens = _split(recorded)
        position = 0
        for index, token in enumerate(tokens):
            end = None
            if live.startswith(literals[index], position):
                start = position + len(literals[index])
                if token.startswith(MARK_START):
                    end = self._end_of_secret(token, live, start, literals[index + 1], bindings)
                else:
                    end = self._end_of_volatile(token, live, start, key, bindings)
            if end is None:
                rest = zip(literals[index:], [*tokens[index:], ""], strict=True)
                return live[:position] + "".join(literal + after for literal, after in rest)
            position = end
        return live[:position] + literals[-1]

    def _end_of_volatile(
        self, token: str, live: str, start: int, key: str, bindings: dict[str, str]
    ) -> int | None:
        found = VOLATILE.match(live, start)
        if found and found[0] != token:
            before = live[max(start - _CHARACTERS_BEFORE, 0) : start] or f"{key}: "
            if self._may_replace(token, found[0], before, bindings):
                return found.end()
        return start + len(token) if live.startswith(token, start) else None

    def _may_replace(self, recorded: str, live: str, before: str, bindings: dict[str, str]) -> bool:
        if recorded.startswith("0x") and live.startswith("0x"):
            return True  # where an object was in memory, as its repr says
        if len(recorded) == len(live) and is_fresh(live) and live not in self._recorded_text:
            known = self._bindings | bindings
            is_free = recorded not in known and live not in known.values()
            if not (is_free or known.get(recorded) == live):
                return False
            bindings[recorded] = live
            return True
        return self._both_current(recorded, live, before)

    def _both_current(self, recorded: Any, live: Any, before: str = "") -> bool:
        now = self._run.until_now()
        return both_current(str(recorded), str(live), self._recorded_at, now, before)

    def _end_of_secret(
        self, mark: str, live: str, start: int, following: str, bindings: dict[str, str]
    ) -> int | None:
        """Return where the live text's secret ends, if it has one where the recording has a mark.

        Any one word will do, since CI has a dummy in place of a key. More must be a secret too.
        """
        if live.startswith(MARK_START, start):  # it came from a replayed result
            return start + len(mark) if live.startswith(mark, start) else None
        if known := bindings.get(mark) or self._bindings.get(mark):
            is_the_same = live[start : start + len(known)].casefold() == known.casefold()
            return start + len(known) if is_the_same else None
        end = live.find(following, start + 1) if following else len(live)
        is_whole_value = start == 0 and not following
        if end <= start or not (is_whole_value or len(live[start:end].split()) == 1):
            ends = dict(SecretFinder([], self._secrets).places(live))
            if start not in ends:
                return None
            end = ends[start]
        bindings[mark] = live[start:end]
        return end


def _last_key(path: Path) -> str:
    return next((part for part in reversed(path) if isinstance(part, str)), "")


def _paired(recorded: list[Any], live: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Pair the items of two lists, so that a removed tool shows as that and not as a renamed one.

    If one list is longer, the other is filled up just before the items with which both end.
    """
    extra = len(recorded) - len(live)
    if not extra:
        return zip(recorded, live, strict=True)
    start = len(list(takewhile(_are_equal, zip(recorded, live, strict=False))))
    ends = zip(reversed(recorded[start:]), reversed(live[start:]), strict=False)
    gap = min(len(recorded), len(live)) - len(list(takewhile(_are_equal, ends)))
    if extra > 0:
        return zip(recorded, live[:gap] + [_ABSENT] * extra + live[gap:], strict=True)
    return zip(recorded[:gap] + [_ABSENT] * -extra + recorded[gap:], live, strict=True)


def _are_equal(pair: tuple[Any, Any]) -> bool:
    return bool(pair[0] == pair[1])


def _without(pattern: UserPattern, text: str) -> str:
    for match in reversed(pattern.finditer(text)):
        if match[0]:
            text = text[: match.start()] + _ELLIPSIS + text[match.end() :]
    return text


@lru_cache(maxsize=64)
def _split(text: str) -> tuple[list[str], list[str]]:
    """Return the texts between a recorded text's marks and volatile parts, and those parts."""
    marks = [mark.span() for mark in MARK.finditer(text)]
    places = marks + [
        found.span()
        for found in VOLATILE.finditer(text)
        if not any(start < found.end() and found.start() < end for start, end in marks)
    ]
    edges = [0, *sorted(edge for place in places for edge in place), len(text)]
    parts = [text[start:end] for start, end in pairwise(edges)]
    return parts[::2], parts[1::2]


def _diff(path: Path, recorded: str | None, live: str | None) -> str:
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    lines = [f"at {printable(where.lstrip('.'))}:"] if path else []
    if recorded is not None and live is not None:
        recorded, live = _around_the_change(recorded, live)
    for sign, text in (("-", recorded), ("+", live)):
        shown = [] if text is None else text.split("\n")
        lines += [
            f"{sign} {printable(shorten(line, _LONGEST_LINE))}" for line in shown[:_MOST_LINES]
        ]
        if text is None or len(shown) > _MOST_LINES:
            lines.append(f"{sign} {'(nothing)' if text is None else _ELLIPSIS}")
    return "\n".join(f"  {line}" for line in lines)


def _around_the_change(recorded: str, live: str) -> tuple[str, str]:
    """Cut two long texts down to their first change, and a few words on each side of it."""
    old = _WORD.findall(recorded)
    new = _WORD.findall(live)
    pairs = enumerate(zip(old, new, strict=False))
    change = next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))
    window = slice(change, change + _MOST_WORDS)
    blocks = SequenceMatcher(None, old[window], new[window], autojunk=False).get_matching_blocks()
    agreement = next((block for block in blocks if block.size >= _WORDS_AROUND), blocks[-1])
    start = max(change - _WORDS_AROUND, 0)

    def excerpt(words: list[str], changed: int) -> str:
        end = change + changed + _WORDS_AROUND
        text = "".join(words[start:end])
        return f"{_ELLIPSIS if start else ''}{text}{_ELLIPSIS if end < len(words) else ''}"

    return excerpt(old, agreement.a), excerpt(new, agreement.b)
