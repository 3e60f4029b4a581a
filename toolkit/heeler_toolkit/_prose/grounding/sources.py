"""WRITE THIS DOCSTRING."""

import ast
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, TypeVar

from heeler._json import as_text, parse_json
from heeler._language.sentences import split_sentences
from heeler._language.text import canonical
from heeler._language.words import NEGATIONS, key_words, sense_words, stems, words
from heeler_toolkit._prose.grounding.exchange import Given

Record = tuple[int, int]
"""A list's number, and a position in that list. The results of one tool count as a list."""


class Field(NamedTuple):
    key: str
    value: Any
    """A scalar, or the list or mapping whose own fields follow."""
    record: Record | None
    parent: str = ""
    """The key of the mapping that it is in."""


def structure(text: str) -> Any:
    """Return what the text holds if it is JSON or a printed Python dict, and else the text."""
    value = parse_json(text)
    if value is text and text.startswith(("{'", "[{'")):
        try:
            return ast.literal_eval(text)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return text
    return value


def fields(text: str, lists: Iterator[int], whole: Record | None = None) -> Iterator[Field]:
    """Yield every field in reading order; prose is one with no key.

    ``lists`` numbers the lists. A field that is in none belongs to the record ``whole``.
    """
    stack = [Field("", text, None)]
    while stack:
        key, value, record, parent = stack.pop()
        value = structure(value) if isinstance(value, str) else value
        yield Field(key, value, record or (whole if key else None), parent)
        if isinstance(value, dict):
            stack += [Field(str(name), item, record, key) for name, item in reversed(value.items())]
        elif isinstance(value, list):
            number = next(lists)
            for position, item in reversed(list(enumerate(value))):
                is_record = record is None and len(value) > 1 and isinstance(item, dict)
                stack.append(Field(key, item, (number, position) if is_record else record, parent))


# Looking no further than this for each word keeps the time linear.
MOST_CANDIDATES = 50
_Item = TypeVar("_Item")


def first_and_last(items: list[_Item]) -> list[_Item]:
    """Return the first and the last of many: a prompt comes first, and the latest result last."""
    half = MOST_CANDIDATES // 2
    return items if len(items) <= MOST_CANDIDATES else items[:half] + items[-half:]


class Statement:
    """A sentence of the evidence, or a key with its value."""

    def __init__(self, text: str, field: Field, given: Given, previous: "Statement | None") -> None:
        self.text = text
        self.field = field
        self.given = given
        self.previous = previous
        """The sentence before it in the same text."""
        self.is_told = given.origin == "source"
        """It came from a document, a tool or the system prompt, and not from the user."""
        self.words = sense_words(text)
        self.stems = stems(self.words)
        self.is_negated = not NEGATIONS.isdisjoint(self.words)

    @cached_property
    def vocabulary(self) -> set[str]:
        return set(self.words)

    @property
    def is_prose(self) -> bool:
        """A value of several words is read as prose, whatever its key."""
        value = self.field.value
        if not self.field.key:
            return bool(self.stems)
        return isinstance(value, str) and (value.count(" ", 0, 200) > 3 or len(self.stems) > 5)


class SourceIndex:
    """An index of the evidence. It starts empty, and grows as the conversation goes on.

    A reply is so never supported by what came after it, such as the user repeating its words.
    """

    def __init__(self, given: Iterable[Given]) -> None:
        self._unread = sorted(given, key=lambda item: item.time)[::-1]
        self.statements: list[Statement] = []
        self.fields: list[Field] = []
        self.words: set[str] = set()
        self.with_stem: dict[str, list[Statement]] = defaultdict(list)
        self._lists = count()
        self._results_of: dict[str, int] = defaultdict(self._lists.__next__)
        self._gathered: dict[object, tuple[set[Any], int]] = {}

    def read_until(self, time: float = math.inf) -> None:
        """Take in all that the message at this position could draw on."""
        while self._unread and self._unread[-1].time <= time:
            self._read(self._unread.pop())

    def _read(self, given: Given) -> None:
        # The results of one tool are records of one kind, as the items of a list are.
        whole = (self._results_of[given.call.name], len(self.fields)) if given.call else None
        spoken = set(words(" ".join(given.spoken)))
        for field in fields(given.passage.text, self._lists, whole):
            if isinstance(field.value, str):
                value = _without_quotes(field.value, given.spoken) if spoken else field.value
                texts = split_sentences(canonical(value)) or [""]
            elif isinstance(field.value, list):
                texts = ["[...]" if field.value else "[]"]
            else:
                texts = ["" if isinstance(field.value, dict) else as_text(field.value)]
            if spoken:  # the tool may have parsed or trimmed what was said
                texts = [text for text in texts if not spoken.issuperset(words(text))]
            if not texts:
                continue
            self.fields.append(field)
            if field.key:
                texts[0] = f"{key_words(field.key)}: {texts[0]}"
            statement = None
            for text in filter(None, texts):
                statement = Statement(text, field, given, statement)
                self.statements.append(statement)
                self.words.update(statement.words)
                for stem in statement.stems:
                    self.with_stem[stem].append(statement)

    def gathered(self, draw: Callable[[Statement], Iterable[_Item]]) -> set[_Item]:
        """Return all that a function draws from the statements so far. Each is drawn on once."""
        found, done = self._gathered.get(draw) or (set(), 0)
        if done < len(self.statements):
            found.update(*map(draw, self.statements[done:]))
            self._gathered[draw] = found, len(self.statements)
        return found

    @property
    def told_stems(self) -> set[str]:
        return self.gathered(_told_stems)

    def holders(self, stem: str) -> list[Statement]:
        """Return statements with this stem that did not come from the user."""
        return [
            statement
            for statement in first_and_last(self.with_stem.get(stem, []))
            if statement.is_told
        ]

    def nearest(self, sentence: str, *, numeric: bool = False) -> Statement | None:
        """Return the statement that has most of its stems, and a number if ``numeric``."""
        votes: Counter[Statement] = Counter()
        for stem in sorted(stems(sense_words(sentence))):
            holders = first_and_last(self.with_stem.get(stem, []))
            for statement in holders:
                votes[statement] += MOST_CANDIDATES + MOST_CANDIDATES // len(holders)

        def closeness(statement: Statement) -> tuple[bool, bool, int]:
            has_number = numeric and any(map(str.isdigit, statement.words[:MOST_CANDIDATES]))
            return statement.is_told, has_number, votes[statement]

        return max(votes, key=closeness, default=None)


def _without_quotes(text: str, spoken: tuple[str, ...]) -> str:
    for said in first_and_last(list(spoken)):
        if (said := said.strip()) and said in text:
            text = re.sub(rf"(?<!\w){re.escape(said)}(?!\w)", "\n", text)
    return text


def _told_stems(statement: Statement) -> Iterable[str]:
    return statement.stems if statement.is_told else ()
