"""The good runs, and counts of what they do.

The runs are read once and kept out of memory, since each step of suggesting goes through them
again. A survey takes them one at a time, and keeps almost none of their text.
"""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from heeler._assembly.cut_offs import cut_off_in
from heeler._errors import HeelerError
from heeler._json import as_text
from heeler._language.actions import action_named
from heeler._language.words import name_words, stem, words
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.tools.trajectory import Precedence
from heeler._spill_buffer import SpillBuffer
from heeler._text import counted, listing, quote
from heeler_toolkit._diagnosis.values import ids_in
from heeler_toolkit._prose.actions.approval import NoRiskyActionTaken
from heeler_toolkit._prose.provenance.origins import Origins, arguments_of
from heeler_toolkit._reports.stand_ins import recording_of
from heeler_toolkit._runner.stopped import was_stopped
from heeler_toolkit._suggesting.privacy import may_pin

SEVERAL = 5
"""With fewer runs than this, what they have in common is as likely to be chance."""
ENOUGH = 10
"""With fewer runs than this, a suite cannot be expected to generalise."""
PLENTY = 2 * ENOUGH
"""From this many runs on, even a habit that a model could easily drop is taken for a rule."""

_MOST_VALUES = 5  # of one argument; with more, it is not a setting
_MOST_ARGUMENTS = 100  # of one tool; with more, its keys are data
_FIGURES = ("total_tokens", "total_cost_usd", "total_latency_ms")
_NAMES_OF_TEXT = ("q", "query", "question", "text", "message", "body", "content", "prompt")
_MOST_WORDS_IN_A_NAME = 6


class Runs:
    """The good runs, each known by its number. One that had an error or was cut off is left out.

    Of the replays of one recording, only the first is kept, since they are all one run.
    """

    def __init__(self, traces: Iterable[AgentTrace]) -> None:
        self._traces = SpillBuffer()
        count = 0
        left_out: dict[str, list[str]] = defaultdict(list)
        first_sessions: dict[str, object] = {}
        for trace in traces:
            if was_stopped(trace):
                left_out["that a cassette stopped"].append(name_of(trace))
            elif trace.status == "error":
                left_out["with the status error"].append(name_of(trace))
            elif cut_off_in(trace):
                left_out["whose end was cut off"].append(name_of(trace))
            elif _is_first_replay(trace, first_sessions):
                self._traces.put(pickle.dumps(trace))
                count += 1
        self.numbers = range(count)
        self.warnings = [
            f"left out {counted(len(names), 'run')} {why}, which is not known-good and fails any "
            f"suite: {listing(dict.fromkeys(names))}"
            for why, names in left_out.items()
        ]
        if not count:
            raise HeelerError(": ".join(["there is no good run to learn from", *self.warnings]))

    def __getitem__(self, number: int) -> AgentTrace:
        trace: AgentTrace = pickle.loads(self._traces.get(number))
        return trace

    def __iter__(self) -> Iterator[AgentTrace]:
        return self.each(self.numbers)

    def each(self, numbers: Iterable[int]) -> Iterator[AgentTrace]:
        return (self[number] for number in numbers)


def _is_first_replay(trace: AgentTrace, first_sessions: dict[str, object]) -> bool:
    """Say whether a run is no repeat of another. The turns of one replay share their session."""
    recording = recording_of(trace)
    session = trace.session_id or object()
    return recording is None or first_sessions.setdefault(recording, session) == session


def name_of(trace: AgentTrace) -> str:
    return quote(trace.id or "with no id", 60)


@dataclass
class Provenance:
    """Where the values at one path in a tool's arguments came from."""

    runs: int = 0
    sources: set[str] = field(default_factory=lambda: {"any", "user", "result"})
    """Each ``source`` of ArgumentProvenance that all the values would pass."""
    some_from_user: bool = False
    all_are_ids: bool = True
    may_match_by_chance: bool = False
    """Some value is a count or prose, which is often in a source without having been copied."""

    def add(self, path: str, value: str, found_in: set[str]) -> None:
        """Count a value that was found in the words of the "user", in a "result", or in neither."""
        self.sources &= {"any", *found_in} if found_in else set()
        self.some_from_user |= "user" in found_in
        self.all_are_ids &= any(ids_in({path.rpartition(".")[2]: value}))
        if is_a_count(value) or is_prose(path, value):
            self.may_match_by_chance = True


@dataclass
class Choices:
    """The values of one argument, each under its JSON text."""

    values: dict[str, Any] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    is_open_ended: bool = False
    """There are too many values, or one may not be written down. They are no longer counted."""

    def add(self, name: str, value: Any, *, quoted: bool) -> None:
        if self.is_open_ended:
            return
        text = as_text([value])  # in a list, so that 1 and "1" differ
        is_new = text not in self.values
        if is_new and (len(self.values) == _MOST_VALUES or not may_pin(name, value, quoted=quoted)):
            self.is_open_ended = True
        else:
            self.values[text] = value
            self.counts[text] += 1


@dataclass
class ToolUse:
    """How the runs use one tool."""

    runs: int = 0
    """Runs that attempt it."""
    successes: int = 0
    """Runs in which it succeeds, or may have."""
    succeeds_twice: bool = False
    """It succeeds more than once in some run."""
    calls: int = 0
    calls_that_ran: int = 0
    """Calls that were not denied, and are not pending."""
    approvals: int = 0
    """Calls that ran with a recorded approval."""
    confirmed: int = 0
    """Runs in which the agent took this action only after proposing it, and hearing a yes."""
    consented: int = 0
    """Runs in which the user either confirmed the action, or had asked for it."""
    provenance: dict[str, Provenance] = field(default_factory=dict)
    """By the path of each value in the arguments, such as ``address.city``."""
    choices: dict[str, Choices] = field(default_factory=dict)
    """By the name of each argument."""


class Survey:
    """What some runs do.

    With ``one_input``, their case will hold their input, so its checks may repeat values from it.
    """

    def __init__(self, traces: Iterable[AgentTrace], *, one_input: bool = False) -> None:
        self.one_input = one_input
        self.runs = 0
        self.most_calls = 0
        self.failed_calls = 0
        self.has_sources = False
        """Some run was given a result or a document."""
        self.tools: dict[str, ToolUse] = defaultdict(ToolUse)
        self.before: Counter[tuple[str, str]] = Counter()
        """For tools (a, b), the runs in which a had succeeded before b was first asked for."""
        self.feeds: set[tuple[str, str]] = set()
        """The pairs of tools (a, b) where a result of a has supplied an argument of b."""
        self.peaks: dict[str, float] = {}
        """The most tokens, cost and latency of any run, by the trace's field."""
        for trace in traces:
            self._add_totals(trace)
            self._add_tools(trace)
            self._add_provenance(trace)
            self._add_choices(trace)

    def _add_totals(self, trace: AgentTrace) -> None:
        self.runs += 1
        self.most_calls = max(self.most_calls, len(trace.tool_calls))
        self.failed_calls += sum(call.status == "error" for call in trace.tool_calls)
        if trace.tool_calls or trace.documents or trace.retrieved_context:
            self.has_sources = True
        for name in _FIGURES:
            if (figure := getattr(trace, name)) is not None:
                self.peaks[name] = max(figure, self.peaks.get(name, 0))

    def _add_tools(self, trace: AgentTrace) -> None:
        calls_of: dict[str, list[ToolCall]] = defaultdict(list)
        for call in trace.tool_calls:
            calls_of[call.name].append(call)
        precedes = Precedence(trace)
        for tool, calls in calls_of.items():
            use = self.tools[tool]
            use.runs += 1
            use.calls += len(calls)
            ran = [call for call in calls if call.status not in ("denied", "pending")]
            use.calls_that_ran += len(ran)
            use.approvals += sum(call.approved is True for call in ran)
            if ran and _was_confirmed(trace, ran[0]):
                use.confirmed += 1
            if ran and is_action(tool) and NoRiskyActionTaken([tool]).score(trace).passed:
                use.consented += 1
            if succeeded := [call for call in calls if may_have_succeeded(call)]:
                use.successes += 1
                use.succeeds_twice |= len(succeeded) > 1
                for other, other_calls in calls_of.items():
                    if all(precedes(succeeded[0], call) for call in other_calls):
                        self.before[tool, other] += 1

    def _add_provenance(self, trace: AgentTrace) -> None:
        origins = Origins(trace)
        in_this_run = set()
        for argument in arguments_of(trace):
            tool = argument.call.name
            sources = list(origins.seen(argument))
            found_in = {"user" if source.trusted else "result" for source in sources}
            if "user" not in found_in:
                self.feeds.update((source.call.name, tool) for source in sources if source.call)
            paths = self.tools[tool].provenance
            if argument.path in paths or len(paths) < _MOST_ARGUMENTS:
                provenance = paths.setdefault(argument.path, Provenance())
                provenance.add(argument.path, argument.value, found_in)
                in_this_run.add((tool, argument.path))
        for tool, path in in_this_run:
            self.tools[tool].provenance[path].runs += 1

    def _add_choices(self, trace: AgentTrace) -> None:
        not_in_input = _arguments_not_in_input(trace) if self.one_input else set()
        for position, call in enumerate(trace.tool_calls):
            choices = self.tools[call.name].choices
            for name, value in (call.arguments or {}).items():
                if name in choices or len(choices) < _MOST_ARGUMENTS:
                    quoted = self.one_input and (position, name) not in not_in_input
                    choices.setdefault(name, Choices()).add(str(name), value, quoted=quoted)


def _arguments_not_in_input(trace: AgentTrace) -> set[tuple[int, str]]:
    """Return the arguments whose value is not in the input, each as (call's position, name)."""
    input_alone = Origins(AgentTrace(trace.input, None))
    return {
        (argument.position, argument_name(argument.path))
        for argument in arguments_of(trace)
        if not any(input_alone.holding(argument))
    }


def _was_confirmed(trace: AgentTrace, call: ToolCall) -> bool:
    before = trace.messages[: call.messages_before or 0]
    # A "go ahead" in the opening message is only that user's way of speaking.
    has_replied = sum(message.role == "user" for message in before) > 1
    if not (has_replied and action_named(call.name).may_change):
        return False
    return NoRiskyActionTaken([call.name], require_confirmation=True).score(trace).passed


def argument_name(path: str) -> str:
    """Return the argument that a path is in: ``address`` for ``address.city``."""
    return path.partition(".")[0]


def may_have_succeeded(call: ToolCall) -> bool:
    return call.status in ("ok", "requested")


def is_action(tool: str) -> bool:
    """Say whether a tool's name shows that it changes something."""
    return action_named(tool).surely_changes


def is_a_count(value: str) -> bool:
    """Say whether a value is a number so small that it may equal any other by chance."""
    return value.isdigit() and len(value) < 3


def is_prose(path: str, value: str) -> bool:
    """Say whether the model words an argument itself, so that other words would do as well.

    It does if the argument is named for text, or its value is long or reads as a sentence: "sorry
    for the delay" has both function words and others in lower case, and "Bank of Ireland" has not.
    """
    name = name_words(path)
    all_words = words(value)
    if len(all_words) > _MOST_WORDS_IN_A_NAME or (name and name[-1] in _NAMES_OF_TEXT):
        return True
    in_lower_case = [word for word in all_words if word.isalpha() and f" {word}" in value]
    function_words = [word for word in in_lower_case if not stem(word)]
    return len(all_words) > 2 and 0 < len(function_words) < len(in_lower_case)
