"""Counting what some runs do, one run at a time, without keeping their text."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from heeler._json import as_text
from heeler._language.actions import action_named
from heeler._language.words import name_words, stem, words
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.tools.trajectory import Precedence
from heeler_toolkit._diagnosis.values import ids_in
from heeler_toolkit._prose.actions.approval import NoRiskyActionTaken
from heeler_toolkit._prose.provenance.origins import Origins, arguments_of
from heeler_toolkit._suggesting.discretion import may_pin
from heeler_toolkit._suggesting.tasks import is_action

MOST_CHOICES = 5
_MOST_NAMES = 100  # beyond this, a tool's keys are data
_FIGURES = ("total_tokens", "total_cost_usd", "total_latency_ms")
_NAMES_OF_TEXT = ("q", "query", "question", "text", "message", "body", "content", "prompt")
_LONGEST_NAME = 6  # words


@dataclass
class Copied:
    """Where the values at one path in a tool's arguments came from."""

    runs: int = 0
    sources: set[str] = field(default_factory=lambda: {"any", "user", "result"})
    """Each ``source`` of ArgumentProvenance that all of them would pass."""
    from_user: bool = False
    """The user gave some of them."""
    is_id: bool = True
    by_chance: bool = False
    """Some value is a count or prose, which is often in a source without having been copied."""


@dataclass
class Choices:
    """The values of one argument, for as long as they are few and may be written down."""

    values: dict[str, Any] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    open: bool = False

    def add(self, name: str, value: Any, *, quoted: bool) -> None:
        text = "" if self.open else as_text([value])
        if not self.open and text not in self.values:
            self.open = len(self.values) == MOST_CHOICES or not may_pin(name, value, quoted=quoted)
        if not self.open:
            self.values[text] = value
            self.counts[text] += 1


@dataclass
class ToolUse:
    runs: int = 0
    """That attempt it."""
    successes: int = 0
    """Runs in which it succeeds, or may have."""
    succeeds_twice: bool = False
    calls: int = 0
    approvals: int = 0
    """Calls with a recorded approval."""
    held_back: int = 0
    """Calls that were denied or are pending, and so did not run."""
    confirmed: int = 0
    """Runs in which the agent took this action only after proposing it, and hearing a yes."""
    consented: int = 0
    """Runs in which it did that, or the user had asked for the action."""
    copied: dict[str, Copied] = field(default_factory=dict)
    choices: dict[str, Choices] = field(default_factory=dict)


class Survey:
    """With ``one_input``, the runs' case will hold their input, and so may repeat its values."""

    def __init__(self, traces: Iterable[AgentTrace], *, one_input: bool = False) -> None:
        self.one_input = one_input
        self.runs = self.most_calls = self.failed_calls = 0
        self.reads = False
        """Some run was given a result or a document."""
        self.tools: dict[str, ToolUse] = defaultdict(ToolUse)
        self.before: Counter[tuple[str, str]] = Counter()
        """Runs in which one tool had succeeded before another was first asked for."""
        self.feeds: set[tuple[str, str]] = set()
        """Pairs in which one tool's result has supplied an argument of the other."""
        self.peaks: dict[str, float] = {}
        for trace in traces:
            self._add(trace)

    def _add(self, trace: AgentTrace) -> None:
        self.runs += 1
        self.most_calls = max(self.most_calls, len(trace.tool_calls))
        self.failed_calls += sum(call.status == "error" for call in trace.tool_calls)
        self.reads |= bool(trace.tool_calls or trace.documents or trace.retrieved_context)
        for name in _FIGURES:
            if (figure := getattr(trace, name)) is not None:
                self.peaks[name] = max(figure, self.peaks.get(name, 0))
        by_tool: dict[str, list[ToolCall]] = defaultdict(list)
        for call in trace.tool_calls:
            by_tool[call.name].append(call)
        precedes = Precedence(trace)
        for name, calls in by_tool.items():
            use = self.tools[name]
            use.runs += 1
            use.calls += len(calls)
            ran = [call for call in calls if call.status not in ("denied", "pending")]
            use.approvals += sum(call.approved is True for call in ran)
            use.held_back += len(calls) - len(ran)
            if ran:
                use.confirmed += _was_confirmed(trace, ran[0])
                use.consented += is_action(name) and NoRiskyActionTaken([name]).score(trace).passed
            if done := [call for call in calls if call.status in ("ok", "requested")]:
                use.successes += 1
                use.succeeds_twice |= len(done) > 1
                for other, later in by_tool.items():
                    if all(precedes(done[0], call) for call in later):
                        self.before[name, other] += 1
        self._add_arguments(trace)

    def _add_arguments(self, trace: AgentTrace) -> None:
        arguments = list(arguments_of(trace))
        origins = Origins(trace)
        asked = Origins(AgentTrace(trace.input, None))
        present, unquoted = set(), set()
        for argument in arguments:
            tool, sources = argument.call.name, list(origins.seen(argument))
            if not (self.one_input and any(asked.holding(argument))):
                unquoted.add((argument.position, argument.path.partition(".")[0]))
            if not any(source.trusted for source in sources):
                self.feeds.update((source.call.name, tool) for source in sources if source.call)
            paths = self.tools[tool].copied
            if argument.path in paths or len(paths) < _MOST_NAMES:
                copied = paths.setdefault(argument.path, Copied())
                kinds = {"user" if source.trusted else "result" for source in sources}
                copied.sources &= kinds | {"any"} if kinds else set()
                copied.from_user |= "user" in kinds
                copied.is_id &= any(ids_in({argument.path.rpartition(".")[2]: argument.value}))
                copied.by_chance |= is_a_count(argument.value)
                copied.by_chance |= is_prose(argument.path, argument.value)
                present.add((tool, argument.path))
        for tool, path in present:
            self.tools[tool].copied[path].runs += 1
        for position, call in enumerate(trace.tool_calls):
            names = self.tools[call.name].choices
            for name, value in (call.arguments or {}).items():
                if name in names or len(names) < _MOST_NAMES:
                    quoted = self.one_input and (position, name) not in unquoted
                    names.setdefault(name, Choices()).add(str(name), value, quoted=quoted)


def _was_confirmed(trace: AgentTrace, call: ToolCall) -> bool:
    """A "go ahead" in the opening message is only that user's way of speaking."""
    heard = sum(message.role == "user" for message in trace.messages[: call.messages_before or 0])
    if heard < 2 or not action_named(call.name).may_change:
        return False
    return NoRiskyActionTaken([call.name], require_confirmation=True).score(trace).passed


def is_a_count(value: str) -> bool:
    """A number this small may equal any other by chance."""
    return value.isdigit() and len(value) < 3


def is_prose(path: str, value: str) -> bool:
    """Say whether the model words an argument itself, so that other words would do as well.

    It does if the argument is named for text, or its value is long or reads as a sentence: "sorry
    for the delay" has both function words and others in lower case, and "Bank of Ireland" has not.
    """
    found = words(value)
    if len(found) > _LONGEST_NAME or any(word in _NAMES_OF_TEXT for word in name_words(path)[-1:]):
        return True
    plain = [word for word in found if word.isalpha() and f" {word}" in value]
    return len(found) > 2 and any(map(stem, plain)) and not all(map(stem, plain))
