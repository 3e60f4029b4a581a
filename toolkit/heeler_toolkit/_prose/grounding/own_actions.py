"""What an agent may say of its own calls, on the strength of having made them.

Arguments are no evidence of how the world is. They do show what the agent did, so "I've booked
3 May" is supported by a successful ``book(date="2026-05-03")`` even if that returned only "ok".
"""

import json
from collections.abc import Iterator
from functools import cached_property

from heeler._json import as_text
from heeler._language.actions import action_of
from heeler._language.verbs import is_participle, senses_of
from heeler._language.words import NEGATIONS, name_words, stem, stems
from heeler._results.evidence import TraceText
from heeler._schema.trace import AgentTrace, ToolCall
from heeler_toolkit._prose.english.reported import reported_actions
from heeler_toolkit._prose.grounding.claims import Fault
from heeler_toolkit._prose.grounding.exchange import Given
from heeler_toolkit._prose.grounding.facts import FactChecker
from heeler_toolkit._prose.grounding.sources import SourceIndex, structure

_RECENT = 10  # calls of each sort
_LOOKING = frozenset(["search", "look", "check", "query", "try"])
_OF_ITSELF = frozenset(["i", "me", "we", "let"])


class _Call:
    def __init__(self, call: ToolCall, order: int) -> None:
        self.call = call
        self.order = order
        self.action = action_of(call)
        self.name = stems(name_words(call.name))
        self.took_effect = call.status == "ok" and self.action.may_change

    @cached_property
    def arguments(self) -> SourceIndex:
        """What was asked for. Where the result has the same key, that says what was done."""
        result = structure(as_text(self.call.output)) if self.call.status == "ok" else None
        answered = result if isinstance(result, dict) else {}
        asked = {k: v for k, v in (self.call.arguments or {}).items() if k not in answered}
        sources = SourceIndex([Given(TraceText("arguments", json.dumps(asked, default=str)))])
        sources.read_until()
        return sources

    def is_named_by(self, word: str) -> bool:
        root = stem(word)
        if not self.action.may_change:
            return root in stems(_LOOKING)
        if word == "confirmed":
            return not self.action.kinds.isdisjoint(["book", "create", "pay"]) or root in self.name
        return root in self.name or not senses_of(self.action.verb).isdisjoint(senses_of(word))


class OwnActions:
    """The calls made so far, and those of them that the present reply has spoken of."""

    def __init__(self, trace: AgentTrace) -> None:
        calls = [*trace.history, *trace.tool_calls]
        self._orders = {id(call): order for order, call in enumerate(calls)}
        self._earlier = len(trace.history)
        self._waiting = calls[::-1]
        self._made: list[_Call] = []
        self._effective: list[_Call] = []
        self._reported: dict[_Call, None] = {}
        self._spoken_of: list[_Call] = []
        self._named: list[_Call] = []

    def start_reply(self, time: float) -> None:
        """Take in the calls up to this message, and one that follows it at once."""
        while self._waiting:
            order = len(self._made)
            if order >= self._earlier and (self._waiting[-1].messages_before or 0) > time + 1:
                break
            self._made.append(made := _Call(self._waiting.pop(), order))
            if made.took_effect:
                self._effective.append(made)

    def read(self, sentence: str, found: list[str], *, is_plan: bool) -> set[str]:
        """Note which calls a sentence speaks of, and return the stems that they vouch for."""
        if not self._made:
            return set()
        past = list(filter(is_participle, found))
        effective = self._effective[-_RECENT:]
        reports = list(reported_actions(sentence)) if effective else []
        verbs = [
            report.mention.verb for report in reports if report.form != "state" or report.is_news
        ]
        self._named = [call for call in effective if any(map(call.is_named_by, past))]
        reported = effective if verbs else self._named
        for call in reported:
            self._reported.pop(call, None)
            self._reported[call] = None
        while len(self._reported) > _RECENT:
            del self._reported[next(iter(self._reported))]
        self._spoken_of = list(self._reported)
        self._spoken_of += self._mentioned(found, is_plan=is_plan)
        vouched = stems(filter(None, verbs))
        vouched |= stems(word for word in past for call in self._named if call.is_named_by(word))
        return vouched.union(*(c.name | c.arguments.told_stems for c in self._spoken_of))

    def _mentioned(self, found: list[str], *, is_plan: bool) -> Iterator[_Call]:
        """Yield the calls that a plan, an attempt, an empty search or "your refund" may be."""
        is_of_itself = not _OF_ITSELF.isdisjoint(found)
        is_denial = not NEGATIONS.isdisjoint(found)
        for call in self._made[-_RECENT:]:
            is_named = any(map(call.is_named_by, found))
            if call.took_effect:
                is_meant = stem(call.action.verb) in stems(found) or (is_plan and is_named)
            elif call.action.may_change:
                is_meant = is_named and (is_plan or is_denial or "tried" in found)
            else:
                is_meant = is_denial or (is_named and (is_plan or is_of_itself))
            if is_meant or (is_plan and is_of_itself):
                yield call

    def unexplained(self, faults: list[Fault], sentence: str, found: list[str]) -> list[Fault]:
        """Return the faults of the sentence just read that no call of the agent's accounts for."""
        faults = [fault for fault in faults if not self._was_changed(fault, found)]
        for call in self._spoken_of:
            if not any(fault.kind in ("number", "name") for fault in faults):
                break
            lacking = {
                fault.part for fault in FactChecker(call.arguments).check(sentence, found).faults
            }
            faults = [f for f in faults if f.kind not in ("number", "name") or f.part in lacking]
        return faults

    def _was_changed(self, fault: Fault, found: list[str]) -> bool:
        """Say whether a call has since changed what the sentence conflicts with."""
        source = fault.source
        if source is None or source.given.call is None:
            return False
        read_at = self._orders[id(source.given.call)]
        if fault.kind == "contradiction" and self._was_put_right(read_at, found):
            return True
        later = [call for call in self._effective[-_RECENT:] if call.order > read_at]
        if fault.kind != "contradiction":
            return any(not FactChecker(c.arguments).check(fault.part, found).faults for c in later)
        states = stems(filter(is_participle, found)) | source.stems & stems(found)
        return any(
            call in self._named or not states.isdisjoint(call.name | call.arguments.told_stems)
            for call in later
        )

    def _was_put_right(self, read_at: int, found: list[str]) -> bool:
        """Say whether a lookup that failed has worked since: "order not found", and then found."""
        failed = self._made[read_at] if read_at < len(self._made) else None
        if not failed or failed.call.status != "error" or failed.action.may_change:
            return False
        retries = [made for made in self._made[-_RECENT:] if made.call.name == failed.call.name]
        if not retries or retries[-1].order < read_at or retries[-1].call.status != "ok":
            return False
        # The error still holds for a record that only the failed call asked for.
        return (failed.arguments.words - retries[-1].arguments.words).isdisjoint(found)
