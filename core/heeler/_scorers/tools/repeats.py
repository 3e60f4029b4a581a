"""Which of a run's equal calls are repeats, for the scorer and for the diagnosis rule.

Reading again is no repeat once something may have changed, or once the user has spoken. Writing
again is one whatever came between, unless the user asked for it again or the first never ran.
"""

from collections.abc import Callable, Hashable, Iterator
from itertools import accumulate, takewhile
from typing import NamedTuple

from heeler._json import as_text
from heeler._language.actions import VERBS, Purpose, action_named, action_of
from heeler._language.sentences import split_sentences
from heeler._language.words import negates, words
from heeler._schema.calls import finished_before, signature
from heeler._schema.trace import AgentTrace, ToolCall

_ONCE_MORE = frozenset({"again", "another", "more", "twice"})


class Repetition(NamedTuple):
    """Calls are given by their positions in the trace's ``tool_calls``."""

    series: list[list[int]]
    """Each list holds equal calls, two or more, with no good reason between them."""
    doubtful: list[tuple[int, int]]
    """Pairs that are a doubled write or a fresh read, where the tool's name does not say which."""


def repetition_in(trace: AgentTrace, key: Callable[[ToolCall], Hashable] = signature) -> Repetition:
    """Group the calls that are equal by ``key``. A series includes retries after a failure."""
    keys = list(map(key, trace.tool_calls))
    if len(set(keys)) == len(keys):
        return Repetition([], [])
    timeline = _Timeline(trace)
    current: dict[Hashable, list[int]] = {}
    series, doubtful = [], []
    for position, alike in enumerate(keys):
        if alike not in current:
            justified: bool | None = True
            is_news = True
        else:
            previous = current[alike][-1]
            justified = timeline.justifies(previous, position)
            took_effect = trace.tool_calls[previous].status in ("ok", "requested")
            if justified is None and took_effect:
                doubtful.append((previous, position))
            # Doing the same again changes nothing, or two calls could excuse each other for ever.
            is_command = _purpose(trace.tool_calls[position]) == "command"
            is_news = not took_effect or (justified is not False and not is_command)
        if justified is False:
            current[alike].append(position)
        else:
            current[alike] = [position]
            series.append(current[alike])
        if is_news:
            timeline.note(position)
    return Repetition([positions for positions in series if len(positions) > 1], doubtful)


def _purpose(call: ToolCall) -> Purpose:
    purpose = action_named(call.name).purpose
    return "change" if purpose == "command" and action_of(call).surely_changes else purpose


class _Timeline:
    """What has happened in a run that is a reason to make a call again."""

    def __init__(self, trace: AgentTrace) -> None:
        self._messages = trace.messages
        self._turns = [0, *accumulate(message.role == "user" for message in trace.messages)]
        self._calls = trace.tool_calls
        self._writes: list[int] = []

    def note(self, position: int) -> None:
        """A write that failed counts too, since it may have taken effect in part."""
        call = self._calls[position]
        if call.status not in ("denied", "pending") and _purpose(call) not in ("lookup", "check"):
            self._writes.append(position)

    def justifies(self, first: int, second: int) -> bool | None:
        previous, call = self._calls[first], self._calls[second]
        user_spoke = self._turn_of(call) > self._turn_of(previous)
        if user_spoke and previous.status in ("denied", "pending"):
            return True
        purpose = _purpose(call)
        if purpose in ("change", "unknown"):
            if user_spoke and any(_asks_again(text, call) for text in self._said(previous, call)):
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
        return self._turns[min(call.messages_before or 0, len(self._turns) - 1)]

    def _said(self, previous: ToolCall, call: ToolCall) -> Iterator[str]:
        for message in self._messages[previous.messages_before or 0 : call.messages_before]:
            if message.role == "user" and message.content:
                yield from split_sentences(message.content)

    def _written_between(self, first: int, second: int) -> bool:
        """A write in the same model turn as the first read may have come after it."""
        since = takewhile(lambda write: not self._precedes(write, first), reversed(self._writes))
        return any(write != first and self._precedes(write, second) for write in since)

    def _precedes(self, one: int, other: int) -> bool:
        calls = self._calls
        return one != other and finished_before(calls[one], calls[other], listed_first=one < other)


def _asks_again(sentence: str, call: ToolCall) -> bool:
    """Say whether a sentence asks for this action once more: "Send it again", or "Resend it"."""
    action, said = action_of(call), words(sentence)

    def is_its_verb(word: str) -> bool:
        return word == action.verb or bool(VERBS.get(word, frozenset()) & action.kinds)

    for place, word in enumerate(said):
        again = is_its_verb(word) and not _ONCE_MORE.isdisjoint(said[place + 1 : place + 6])
        if again or (word.startswith("re") and is_its_verb(word[2:])):
            clause = sentence.lower().rpartition(word)[0].rpartition(",")[2]
            return not negates(clause)
    return False
