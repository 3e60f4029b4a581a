"""What an agent may say of its own calls, on the strength of having made them.

Arguments are no evidence of how the world is. They do show what the agent did, so "I've booked
3 May" is supported by a successful ``book(date="2026-05-03")`` even if that returned only "ok".

A failed lookup's error no longer contradicts a reply once the same tool has worked, except about
what only the failed call asked for.
"""

import json
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from heeler._json import as_text
from heeler._language.actions import action_of_call
from heeler._language.verbs import senses_of
from heeler._language.words import NEGATIONS, name_words, stem, stems
from heeler._results.evidence import TraceText
from heeler._schema.trace import AgentTrace, ToolCall
from heeler_toolkit._prose.english.lexicon import is_participle
from heeler_toolkit._prose.english.reported import reported_actions
from heeler_toolkit._prose.grounding.claims import Fault
from heeler_toolkit._prose.grounding.exchange import GivenText
from heeler_toolkit._prose.grounding.facts import FactChecker
from heeler_toolkit._prose.grounding.sources import SourceIndex, structure

_RECENT = 10  # calls of each sort; looking no further back keeps the time linear
_LOOKING = stems(["search", "look", "check", "query", "try"])
_FIRST_PERSON = frozenset(["i", "me", "we", "let"])
_WITHOUT_A_SOURCE = ("number", "name")  # the kinds of fault that an argument can account for


class _Sentence(NamedTuple):
    text: str
    words: list[str]
    time: int
    """The position of its reply among the messages."""
    is_plan: bool


class OwnActions:
    """Follows which of the agent's calls its replies speak of, sentence by sentence.

    Reading a sentence for that is slow, and most sentences are supported without it. So ``add``
    only queues one, and the queue is read when a question is asked about the latest.
    """

    def __init__(self, trace: AgentTrace) -> None:
        calls = [*trace.history, *trace.tool_calls]
        self._orders = {id(call): order for order, call in enumerate(calls)}
        self._history_length = len(trace.history)
        self._unread: deque[_Sentence] = deque()
        self._not_yet_made = deque(calls)
        self._made: list[_Call] = []
        self._effective: list[_Call] = []
        """The calls made so far that succeeded, and may have changed something."""
        self._reported: dict[_Call, None] = {}
        """The calls that some sentence has reported, the latest last."""
        # These three describe the latest sentence.
        self._spoken_of: list[_Call] = []
        self._named: list[_Call] = []
        self._verb_stems: set[str] = set()

    def add(self, sentence: str, words: list[str], time: int, *, is_plan: bool) -> None:
        """Go on to the next sentence, which is in the message at position ``time``."""
        self._unread.append(_Sentence(sentence, words, time, is_plan))

    def vouched_stems(self) -> set[str]:
        """Return the stems that the calls which the latest sentence speaks of vouch for."""
        self._catch_up()
        of_calls = (call.name_stems | call.arguments.source_stems for call in self._spoken_of)
        return self._verb_stems.union(*of_calls)

    def unexplained(self, faults: list[Fault], sentence: str, words: list[str]) -> list[Fault]:
        """Return the faults of the latest sentence that no call of the agent's accounts for."""
        self._catch_up()
        faults = [fault for fault in faults if not self._was_changed(fault, words)]
        for call in self._spoken_of:
            if not any(fault.kind in _WITHOUT_A_SOURCE for fault in faults):
                break
            checked = FactChecker(call.arguments).check(sentence, words)
            lacking = {fault.part for fault in checked.faults}
            faults = [f for f in faults if f.kind not in _WITHOUT_A_SOURCE or f.part in lacking]
        return faults

    def _catch_up(self) -> None:
        while self._unread:
            sentence = self._unread.popleft()
            self._take_calls_until(sentence.time)
            if self._made:
                self._read(sentence)

    def _take_calls_until(self, time: int) -> None:
        """Take in the calls up to a message, and one that follows it at once."""
        while self._not_yet_made:
            order = len(self._made)
            is_later = (self._not_yet_made[0].messages_before or 0) > time + 1
            if is_later and order >= self._history_length:
                break
            call = _Call(self._not_yet_made.popleft(), order)
            self._made.append(call)
            if call.took_effect:
                self._effective.append(call)

    def _read(self, sentence: _Sentence) -> None:
        """Note which calls a sentence speaks of, and by which verbs."""
        participles = list(filter(is_participle, sentence.words))
        effective = self._effective[-_RECENT:]
        reports = reported_actions(sentence.text) if effective else ()
        verbs = [r.mention.verb for r in reports if r.form != "state" or r.is_news]
        self._named = [call for call in effective if any(map(call.is_named_by, participles))]
        for call in effective if verbs else self._named:
            self._reported.pop(call, None)
            self._reported[call] = None
        while len(self._reported) > _RECENT:
            del self._reported[next(iter(self._reported))]
        self._spoken_of = [*self._reported, *self._mentioned(sentence)]
        verbs += [word for word in participles for call in self._named if call.is_named_by(word)]
        self._verb_stems = stems(filter(None, verbs))

    def _mentioned(self, sentence: _Sentence) -> Iterator["_Call"]:
        """Yield the recent calls that a sentence mentions without reporting them as done.

        It may do so as a plan, an attempt, a search that found nothing, or a noun: "your refund".
        """
        words = set(sentence.words)
        is_plan = sentence.is_plan
        is_first_person = not _FIRST_PERSON.isdisjoint(words)
        is_denial = not NEGATIONS.isdisjoint(words)
        for call in self._made[-_RECENT:]:
            if call.took_effect:
                is_meant = stem(call.action.verb) in stems(words)
                is_meant_if_named = is_plan
            elif call.action.may_change:
                is_meant = False
                is_meant_if_named = is_plan or is_denial or "tried" in words
            else:
                is_meant = is_denial
                is_meant_if_named = is_plan or is_first_person
            is_meant = is_meant or (is_plan and is_first_person)
            if is_meant or (is_meant_if_named and any(map(call.is_named_by, words))):
                yield call

    def _was_changed(self, fault: Fault, words: list[str]) -> bool:
        """Say whether a call has since changed what the sentence conflicts with."""
        source = fault.source
        if source is None or source.given.call is None:
            return False
        read_at = self._orders[id(source.given.call)]
        later = [call for call in self._effective[-_RECENT:] if call.order > read_at]
        if fault.kind != "contradiction":
            return any(not FactChecker(c.arguments).check(fault.part, words).faults for c in later)
        if self._was_retried(read_at, words):
            return True
        states = stems(filter(is_participle, words)) | (source.stems & stems(words))
        return any(
            call in self._named or states & (call.name_stems | call.arguments.source_stems)
            for call in later
        )

    def _was_retried(self, order: int, words: list[str]) -> bool:
        """Say whether a lookup that failed has worked since: "order not found", and then found."""
        failed = self._made[order] if order < len(self._made) else None
        if not failed or failed.call.status != "error" or failed.action.may_change:
            return False
        retries = [made for made in self._made[-_RECENT:] if made.call.name == failed.call.name]
        if not retries or retries[-1].order < order or retries[-1].call.status != "ok":
            return False
        # The error still holds for a record that only the failed call asked for.
        return (failed.arguments.words - retries[-1].arguments.words).isdisjoint(words)


class _Call:
    """A tool call, with its ``order`` among all of the conversation's."""

    def __init__(self, call: ToolCall, order: int) -> None:
        self.call = call
        self.order = order
        self.action = action_of_call(call)
        self.name_stems = stems(name_words(call.name))
        self.took_effect = call.status == "ok" and self.action.may_change

    @cached_property
    def arguments(self) -> SourceIndex:
        """An index of the call's arguments, less any key that the result has too.

        For such a key the result says what was really done.
        """
        result = structure(as_text(self.call.output)) if self.call.status == "ok" else None
        answered = result if isinstance(result, dict) else {}
        asked = {k: v for k, v in (self.call.arguments or {}).items() if k not in answered}
        sources = SourceIndex([GivenText(TraceText("arguments", json.dumps(asked, default=str)))])
        sources.read_until()
        return sources

    def is_named_by(self, word: str) -> bool:
        """Say whether a word is a verb for what the call does, or is in its tool's name."""
        root = stem(word)
        if not self.action.may_change:
            return root in _LOOKING
        if root in self.name_stems:
            return True
        if word == "confirmed":
            return not self.action.kinds.isdisjoint(["book", "create", "pay"])
        return not senses_of(self.action.verb).isdisjoint(senses_of(word))
