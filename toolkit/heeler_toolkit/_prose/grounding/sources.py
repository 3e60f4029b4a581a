"""The evidence, statement by statement, as it stood when a reply was made.

Prose is split into sentences. JSON is flattened into keys with their values, each of which
remembers the record that it is in, so that one flight's price is not taken for another's.
"""

import ast
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, TypeVar

from heeler._json import as_text, parse_json
from heeler._language.text import canonical
from heeler._language.words import NEGATIONS, key_words, sense_words, stems, words
from heeler_toolkit._prose.grounding.exchange import GivenText
from heeler_toolkit._prose.sentences import split_sentences

# Looking no further than this for each word keeps the time linear.
MOST_CANDIDATES = 50
_Item = TypeVar("_Item")


class Record(NamedTuple):
    """An item of a list in the evidence. The results of one tool count as a list too."""

    list_id: int
    position: int


class Field(NamedTuple):
    """A key with its value. Prose is a field with no key."""

    key: str
    value: Any
    """A scalar, or the list or mapping whose own fields follow."""
    record: Record | None
    parent: str = ""
    """The key of the mapping that it is in."""


class Statement:
    """A sentence of the evidence, or a key with its value."""

    def __init__(
        self, text: str, field: Field, given: GivenText, previous: "Statement | None"
    ) -> None:
        self.text = text
        self.field = field
        self.given = given
        self.previous = previous
        """The sentence before it in the same text."""
        self.is_from_source = given.origin == "source"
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

    So a reply is never supported by what came after it, such as the user repeating its words.
    """

    def __init__(self, given: Iterable[GivenText]) -> None:
        self._unread = sorted(given, key=lambda item: item.time)[::-1]
        self.statements: list[Statement] = []
        self._field_count = 0
        self.words: set[str] = set()
        self.with_stem: dict[str, list[Statement]] = defaultdict(list)
        self._list_ids = count()
        self._list_id_of_tool: dict[str, int] = defaultdict(self._list_ids.__next__)
        self._gathered: dict[object, tuple[set[Any], int]] = {}

    def read_until(self, time: float = math.inf) -> None:
        """Take in all that the message at this position could draw on."""
        while self._unread and self._unread[-1].time <= time:
            self._read(self._unread.pop())

    def _read(self, given: GivenText) -> None:
        # The results of one tool are records of one kind, as the items of a list are.
        whole = None
        if given.call:
            whole = Record(self._list_id_of_tool[given.call.name], self._field_count)
        sub_agent_words = (
            set(words(" ".join(given.sub_agent_said))) if given.sub_agent_said else set()
        )
        for field in fields(given.trace_text.text, self._list_ids, whole):
            texts = _texts_of(field.value, given.sub_agent_said if sub_agent_words else ())
            if sub_agent_words:  # the tool may have parsed or trimmed what the sub-agent said
                texts = [text for text in texts if not sub_agent_words.issuperset(words(text))]
            if not texts:
                continue
            self._field_count += 1
            if field.key:
                texts[0] = f"{key_words(field.key)}: {texts[0]}"
            statement = None
            for text in filter(None, texts):
                statement = Statement(text, field, given, previous=statement)
                self.statements.append(statement)
                self.words.update(statement.words)
                for stem in statement.stems:
                    self.with_stem[stem].append(statement)

    def gathered(self, extract: Callable[[Statement], Iterable[_Item]]) -> set[_Item]:
        """Return the set of all that ``extract`` finds in the statements read so far.

        The set is kept, and later only new statements are read. So ``extract`` must be the same
        function each time, and no lambda.
        """
        found, done = self._gathered.get(extract) or (set(), 0)
        if done < len(self.statements):
            found.update(*map(extract, self.statements[done:]))
            self._gathered[extract] = (found, len(self.statements))
        return found

    @property
    def source_stems(self) -> set[str]:
        """The stems of all the statements that did not come from the user."""
        return self.gathered(_source_stems)

    def holders(self, stem: str) -> list[Statement]:
        """Return statements with this stem that did not come from the user."""
        return [
            statement
            for statement in first_and_last(self.with_stem.get(stem, []))
            if statement.is_from_source
        ]

    def nearest(self, sentence: str, *, numeric: bool = False) -> Statement | None:
        """Return the statement most like a sentence. If ``numeric``, prefer one with a number."""
        # Each shared stem is a vote, and a rare one counts up to double.
        votes: Counter[Statement] = Counter()
        for stem in sorted(stems(sense_words(sentence))):
            holders = first_and_last(self.with_stem.get(stem, []))
            for statement in holders:
                votes[statement] += MOST_CANDIDATES + MOST_CANDIDATES // len(holders)

        def closeness(statement: Statement) -> tuple[bool, bool, int]:
            has_number = numeric and any(map(str.isdigit, statement.words[:MOST_CANDIDATES]))
            return statement.is_from_source, has_number, votes[statement]

        return max(votes, key=closeness, default=None)


def first_and_last(items: list[_Item]) -> list[_Item]:
    """Cut a long list to its two ends, where the prompt and the latest results are."""
    half = MOST_CANDIDATES // 2
    return items if len(items) <= MOST_CANDIDATES else items[:half] + items[-half:]


def structure(text: str) -> Any:
    """Return what the text holds if it is JSON or a printed Python dict, and else the text."""
    value = parse_json(text)
    if value is text and text.startswith(("{'", "[{'")):
        try:
            return ast.literal_eval(text)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return text
    return value


def fields(text: str, list_ids: Iterator[int], whole: Record | None = None) -> Iterator[Field]:
    """Yield every field of a text in reading order.

    ``list_ids`` numbers the lists. A keyed field that is in none belongs to the record ``whole``.
    """
    stack = [Field("", text, None)]
    while stack:
        key, value, record, parent = stack.pop()
        if isinstance(value, str):
            value = structure(value)
        yield Field(key, value, whole if key and record is None else record, parent)
        if isinstance(value, dict):
            stack += [Field(str(name), item, record, key) for name, item in reversed(value.items())]
        elif isinstance(value, list):
            list_id = next(list_ids)
            for position, item in reversed(list(enumerate(value))):
                is_record = record is None and len(value) > 1 and isinstance(item, dict)
                own = Record(list_id, position) if is_record else record
                stack.append(Field(key, item, own, parent))


def _texts_of(value: Any, sub_agent_said: tuple[str, ...]) -> list[str]:
    """Return a value's sentences without what a sub-agent said, or one text that stands for it."""
    if isinstance(value, str):
        return split_sentences(canonical(_without_sub_agents_words(value, sub_agent_said))) or [""]
    if isinstance(value, list):
        return ["[...]" if value else "[]"]
    return ["" if isinstance(value, dict) else as_text(value)]


def _without_sub_agents_words(text: str, sub_agent_said: tuple[str, ...]) -> str:
    for said in map(str.strip, first_and_last(list(sub_agent_said))):
        if said and said in text:
            text = re.sub(rf"(?<!\w){re.escape(said)}(?!\w)", "\n", text)
    return text


def _source_stems(statement: Statement) -> Iterable[str]:
    return statement.stems if statement.is_from_source else ()
