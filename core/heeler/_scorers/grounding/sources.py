"""What an agent had to go on: documents, tool results, the system prompt and the user."""

from collections import Counter, defaultdict
from functools import cached_property
from itertools import count

from heeler._json import as_text
from heeler._language.sentences import split_sentences
from heeler._language.text import canonical, leaves
from heeler._language.words import NEGATIONS, key_words, sense_words, stems
from heeler._schema.trace import AgentTrace
from heeler._scorers.evidence import Passage, received
from heeler._scorers.grounding.fields import Field, fields

# Looking no further than this for each word keeps the time linear.
MOST_CANDIDATES = 50


class Statement:
    """A sentence of the evidence, or a key with its value."""

    def __init__(self, text: str, field: Field, passage: Passage, *, is_told: bool) -> None:
        self.text, self.field, self.passage = text, field, passage
        self.is_told = is_told
        """It came from a document, a tool or the system prompt, and not from the user."""
        self.words = sense_words(text)
        self.stems = stems(self.words)
        self.is_negated = not NEGATIONS.isdisjoint(self.words)

    @cached_property
    def vocabulary(self) -> set[str]:
        return set(self.words)


class Sources:
    """The evidence of a trace, statement by statement."""

    def __init__(self, trace: AgentTrace) -> None:
        told = [*received(trace), *_said_by("system", trace)]
        self.beyond_the_user = bool(told)
        self.has_tool_results = bool(trace.tool_calls or trace.history)
        self.statements: list[Statement] = []
        self.fields: list[Field] = []
        self._lists = count()
        for passage in told:
            self._read(passage, is_told=True)
        for passage in (*_said_by("user", trace), *_labels(trace)):
            self._read(passage, is_told=False)
        self.words = set[str]().union(*(statement.words for statement in self.statements))
        self.with_stem: dict[str, list[Statement]] = defaultdict(list)
        for statement in self.statements:
            for stem in statement.stems:
                self.with_stem[stem].append(statement)

    def _read(self, passage: Passage, *, is_told: bool) -> None:
        for field in fields(passage.text, self._lists):
            self.fields.append(field)
            label = f"{key_words(field.key)}: " if field.key else ""
            if isinstance(field.value, str):
                texts = split_sentences(canonical(field.value)) or [""]
            elif isinstance(field.value, list):
                texts = ["[...]" if field.value else "[]"]
            else:
                texts = ["" if isinstance(field.value, dict) else as_text(field.value)]
            texts[0] = label + texts[0]
            for text in filter(None, texts):
                self.statements.append(Statement(text, field, passage, is_told=is_told))

    @cached_property
    def text(self) -> str:
        return "\n".join(statement.text for statement in self.statements)

    def nearest(self, sentence: str, *, numeric: bool = False) -> Statement | None:
        """Return the statement that has most of its stems, and a number if ``numeric``."""
        votes: Counter[Statement] = Counter()
        for stem in sorted(stems(sense_words(sentence))):
            holders = self.with_stem.get(stem, [])[:MOST_CANDIDATES]
            for statement in holders:
                votes[statement] += MOST_CANDIDATES + MOST_CANDIDATES // len(holders)

        def closeness(statement: Statement) -> tuple[bool, bool, int]:
            has_number = numeric and any(map(str.isdigit, statement.words[:MOST_CANDIDATES]))
            return statement.is_told, has_number, votes[statement]

        return max(votes, key=closeness, default=None)


def _said_by(role: str, trace: AgentTrace) -> list[Passage]:
    said = {
        message.content: Passage(f"message {number}", message.content, message.span_id)
        for number, message in enumerate(trace.messages, 1)
        if message.role == role and message.content
    }
    if role == "user" and trace.input:
        said.setdefault(trace.input, Passage("input", trace.input))
    return list(said.values())


def _labels(trace: AgentTrace) -> list[Passage]:
    """An answer may name the tools that worked and the documents that it read."""
    tools = dict.fromkeys(key_words(call.name) for call in trace.tool_calls if call.status == "ok")
    documents = [f"{d.id or ''} {' '.join(leaves(d.metadata))}" for d in trace.documents]
    return [
        *(Passage("tool name", name) for name in tools),
        *(Passage("document label", label) for label in documents),
    ]
