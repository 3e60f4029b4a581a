"""Which of a run's equal calls are repeats, for the scorer and for the diagnosis rule.

A second read is justified once something may have changed, or once the user has spoken. A second
write is a repeat whatever came between, unless the user asked for it again or the first never ran.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise, takewhile
from typing import NamedTuple

from heeler._json import as_text
from heeler._language.actions import KINDS_BY_VERB, Purpose, action_named, action_of_call
from heeler._language.words import negates, words
from heeler._results.evidence import at_calls, times
from heeler._results.result import ScoreResult, failed, inconclusive, passed, unless_missing
from heeler._schema.trace import (
    AgentTrace,
    ToolCall,
    arguments_recorded,
    finished_before,
    is_retry,
    signature,
)
from heeler._scorers.base import Scorer
from heeler._text import listing
from heeler_toolkit._prose.sentences import split_sentences

_ONCE_MORE = frozenset({"again", "another", "more", "twice"})


@dataclass(eq=False, repr=False)
class NoRepeatedToolCalls(Scorer):
    """No tool was called twice with the same arguments, without a reason.

    A retry after a failure is no repeat, nor is reading again after a write or after the user has
    spoken. Writing again is one, unless the user asked for it again.
    """

    def score(self, trace: AgentTrace) -> ScoreResult:
        calls = trace.tool_calls
        found = repetition_in(trace)
        repeats = [pair for pair in _repeats(calls, found) if arguments_recorded(calls[pair[0]])]
        if repeated := _calls_in(calls, repeats):
            names = listing(dict.fromkeys(call.name for call in repeated))
            reason = f"expected no repeats, but {names} was repeated {times(len(repeats))}"
            return failed(reason, at_calls(trace, repeated), 1 - len(repeats) / len(calls))
        if doubtful := list(filter(arguments_recorded, _calls_in(calls, found.doubtful))):
            reason = (
                f"{doubtful[0].name} was called again after a write or a user's message, and its "
                "name does not say whether it only reads; limit it with ToolCalled instead"
            )
            return inconclusive(reason, at_calls(trace, doubtful))
        if unread := {call.name for call in calls if not arguments_recorded(call)}:
            # Where a tool's arguments are missing, any two calls to it may be equal.
            found = repetition_in(trace, lambda c: c.name if c.name in unread else signature(c))
            if possible := _calls_in(calls, [*_repeats(calls, found), *found.doubtful]):
                reason = f"{possible[0].name} was called again, with arguments not recorded"
                return inconclusive(reason, at_calls(trace, possible))
        return unless_missing(trace, passed("no call is repeated"), "steps")


class Repetition(NamedTuple):
    """A run's equal calls, given by their positions in the trace's ``tool_calls``."""

    series: list[list[int]]
    """Each list holds equal calls, two or more, with no good reason between them."""
    doubtful: list[tuple[int, int]]
    """Pairs that are a doubled write or a fresh read, where the tool's name does not say which."""


def repetition_in(trace: AgentTrace, key: Callable[[ToolCall], Hashable] = signature) -> Repetition:
    """Group the calls that are equal by ``key``. A series includes retries after a failure."""
    keys = list(map(key, trace.tool_calls))
    if len(set(keys)) == len(keys):
        return Repetition([], [])
    reasons = _ReasonsToRepeat(trace)
    current: dict[Hashable, list[int]] = {}
    series = []
    doubtful = []
    for position, call_key in enumerate(keys):
        if call_key not in current:
            justified: bool | None = True
            may_change_things = True
        else:
            previous = current[call_key][-1]
            justified = reasons.justifies(previous, position)
            took_effect = trace.tool_calls[previous].status in ("ok", "requested")
            if justified is None and took_effect:
                doubtful.append((previous, position))
            # Doing the same again changes nothing, or two calls could excuse each other for ever.
            is_command = _purpose(trace.tool_calls[position]) == "command"
            may_change_things = not took_effect or (justified is not False and not is_command)
        if justified is False:
            current[call_key].append(position)
        else:
            current[call_key] = [position]
            series.append(current[call_key])
        if may_change_things:
            reasons.note_if_write(position)
    return Repetition([positions for positions in series if len(positions) > 1], doubtful)


def _repeats(calls: list[ToolCall], found: Repetition) -> list[tuple[int, int]]:
    """Pair each call of a series with the one before it, unless it is that one's retry."""
    pairs = chain.from_iterable(map(pairwise, found.series))
    return [(first, second) for first, second in pairs if not is_retry(calls[first], calls[second])]


def _calls_in(calls: list[ToolCall], pairs: list[tuple[int, int]]) -> list[ToolCall]:
    return [calls[position] for position in sorted(set(chain.from_iterable(pairs)))]


def _purpose(call: ToolCall) -> Purpose:
    """Return what a call is for. A shell command that surely writes counts as a change."""
    purpose = action_named(call.name).purpose
    return "change" if purpose == "command" and action_of_call(call).surely_changes else purpose


class _ReasonsToRepeat:
    """What has happened in a run that is a reason to make a call again."""

    def __init__(self, trace: AgentTrace) -> None:
        self._messages = trace.messages
        self._turns_before = [0, *accumulate(message.role == "user" for message in trace.messages)]
        self._calls = trace.tool_calls
        self._writes: list[int] = []

    def note_if_write(self, position: int) -> None:
        """Remember a call that writes. A failed one counts, as it may have worked in part."""
        call = self._calls[position]
        if call.status not in ("denied", "pending") and _purpose(call) not in ("lookup", "check"):
            self._writes.append(position)

    def justifies(self, first: int, second: int) -> bool | None:
        """Say whether there was a reason to make a call again, or None if that is unclear."""
        previous = self._calls[first]
        call = self._calls[second]
        user_spoke = self._turn_of(call) > self._turn_of(previous)
        if user_spoke and previous.status in ("denied", "pending"):
            return True
        purpose = _purpose(call)
        if purpose in ("change", "unknown"):
            if user_spoke and any(
                _asks_again(text, call) for text in self._user_sentences(previous, call)
            ):
                return True
            if purpose == "change":
                return False
        if not (user_spoke or self._written_between(first, second)):
            return False
        if purpose != "unknown":
            return True
        # With the same result, it is a doubled write or a read that the write had no bearing on.
        return None if user_spoke or as_text(call.output) != as_text(previous.output) else False

    def _turn_of(self, call: ToolCall) -> int:
        return self._turns_before[min(call.messages_before or 0, len(self._turns_before) - 1)]

    def _user_sentences(self, previous: ToolCall, call: ToolCall) -> Iterator[str]:
        for message in self._messages[previous.messages_before or 0 : call.messages_before]:
            if message.role == "user" and message.content:
                yield from split_sentences(message.content)

    def _written_between(self, first: int, second: int) -> bool:
        """Say whether a write may have come between two calls. One beside the first counts."""
        since = takewhile(lambda write: not self._precedes(write, first), reversed(self._writes))
        return any(write != first and self._precedes(write, second) for write in since)

    def _precedes(self, one: int, other: int) -> bool:
        calls = self._calls
        return one != other and finished_before(calls[one], calls[other], listed_first=one < other)


def _asks_again(sentence: str, call: ToolCall) -> bool:
    """Say whether a sentence asks for this action once more: "Send it again", or "Resend it"."""
    action = action_of_call(call)
    said = words(sentence)

    def is_its_verb(word: str) -> bool:
        return word == action.verb or bool(KINDS_BY_VERB.get(word, frozenset()) & action.kinds)

    for place, word in enumerate(said):
        again = is_its_verb(word) and not _ONCE_MORE.isdisjoint(said[place + 1 : place + 6])
        if again or (word.startswith("re") and is_its_verb(word[2:])):
            clause = sentence.lower().rpartition(word)[0].rpartition(",")[2]
            return not negates(clause)
    return False
