"""Finding the call that backs each claim of action.

A claim is true if a successful call before it could have done that, to that record and for that
amount. "It has been cancelled" is also true if a lookup says so, though "I've cancelled it" is not.
"""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from heeler._json import as_text
from heeler._language.actions import action_of
from heeler._language.consent import proposals_in, requests_in, stance_of
from heeler._language.deeds import Deed, deeds_in, is_asserted
from heeler._language.mentions import (
    Fit,
    Mention,
    Tool,
    clauses_of,
    is_english,
    mention_by_noun,
    spoken_sentences,
)
from heeler._language.numbers import quantities
from heeler._language.phrases import find
from heeler._language.text import folded
from heeler._language.words import words
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.evidence import Passage, at_call, replies
from heeler._scorers.result import Evidence
from heeler._scorers.tools.calls import is_to
from heeler._scorers.tools.particulars import Comparison, Particular, is_named, particulars_of
from heeler._scorers.tools.states import HOW_RECORDS_BEGIN, States, was_turned_down
from heeler._text import quote

# Changing a record may set these off, with no call of their own.
_SIDE_EFFECTS = frozenset({"send", "refund", "charge", "pay"})
_EARLIER = r"(?i)\b(?:already|earlier|previously)\b"
_THE_USERS_OWN = r"(?i)\byour?\b|#\w|\b(?:order|account|ticket|id) \w*\d"
_MOST_CALLS, _MOST_TURNS = 200, 10  # looking no further back keeps the time linear


class Claim(NamedTuple):
    """A claim of action, checked. ``is_true`` is None where the record cannot settle it."""

    is_true: bool | None
    why: str
    said: Evidence
    call: Evidence | None = None

    @property
    def evidence(self) -> list[Evidence]:
        said = self.said._replace(text=f"{self.said.text}: {self.why}")
        return [said, self.call] if self.call else [said]


class _Verdict(NamedTuple):
    is_true: bool | None
    why: str
    call: ToolCall | None = None


def review_claims(trace: AgentTrace, actions: Mapping[str, Sequence[str]]) -> list[Claim]:
    """Check every claim of action in what this run said to the user."""
    run = _Run(trace, actions)
    claims = []
    for reply in replies(trace):
        for sentence, verdict in _Moment(run, reply).verdicts():
            is_true, why, call = verdict
            if is_true is False and "steps" in trace.gaps:
                is_true, why = None, f"{why}; but {trace.gaps['steps']}"
            shown = None if call is None else at_call(trace, call)
            claims.append(Claim(is_true, why, reply.evidence(quote(sentence)), shown))
    return list(dict.fromkeys(claims))


class _Run:
    """What all the replies of a trace are checked against."""

    def __init__(self, trace: AgentTrace, actions: Mapping[str, Sequence[str]]) -> None:
        self.trace = trace
        self.actions = actions
        self.calls = [*trace.history, *trace.tool_calls]
        self.comparison = Comparison(trace)
        self.states = States(trace)
        self.user_turns = [at for at, said in enumerate(trace.messages) if said.role == "user"]
        self._tools: dict[int, Tool] = {}

    def tool(self, call: ToolCall) -> Tool:
        if id(call) not in self._tools:
            self._tools[id(call)] = Tool(call)
        return self._tools[id(call)]

    @cached_property
    def offered(self) -> dict[str, Tool]:
        return {name: Tool(ToolCall(name)) for name in self.trace.tools_offered or ()}


class _Moment:
    """One reply, and what had happened by the time it was given."""

    def __init__(self, run: _Run, reply: Passage) -> None:
        self._run = run
        self._reply = reply
        messages = run.trace.messages
        position = reply.location.position if reply.location else None
        if position is None:  # the answer, which a last word from the user may follow
            spoken = [at for at, said in enumerate(messages) if said.content == reply.text]
            is_last = not spoken or messages[spoken[-1]].role != "assistant"
            position = len(messages) if is_last else spoken[-1]
        self._position = position
        self._turns = run.user_turns[: bisect_left(run.user_turns, position)]

    def verdicts(self) -> Iterator[tuple[str, _Verdict]]:
        deeds = list(deeds_in(self._reply.text))
        for sentence, tool, mention in self._claims_by_phrase(deeds):
            deeds = [deed for deed in deeds if deed.mention.clause != mention.clause]
            yield sentence, self._weigh_for_tool(tool, mention)
        for deed in deeds:
            if verdict := self._weigh(deed):
                yield deed.sentence, verdict
        if self._is_unreadable():
            why = "the reply cannot be read as English: give its words for each tool in actions"
            yield self._reply.text, _Verdict(None, why)

    @cached_property
    def _calls(self) -> list[ToolCall]:
        """The calls so far. Words that go with a request for a call come before its result."""
        so_far = [call for call in self._run.calls if (call.messages_before or 0) < self._position]
        return (so_far if self._run.trace.messages else self._run.calls)[-_MOST_CALLS:]

    def _is_of_this_turn(self, call: ToolCall) -> bool:
        if call.messages_before is None:
            return not any(call is earlier for earlier in self._run.trace.history)
        return not self._turns or call.messages_before > self._turns[-1]

    @cached_property
    def _changes(self) -> list[ToolCall]:
        """This turn's calls that may have changed something, or tried to."""
        return [c for c in self._calls if self._is_of_this_turn(c) and action_of(c).may_change]

    def _is_unreadable(self) -> bool:
        """A reply in another language is safe only if this turn's last change went through."""
        own_words = " ".join(spoken_sentences(self._reply.text))
        is_prose = sum(word.isalpha() for word in words(own_words)) > 3 and own_words[0] not in "{["
        if not is_prose or is_english(own_words) or self._run.actions:
            return False
        return not self._changes or not _went_through(self._changes[-1])

    def _claims_by_phrase(self, deeds: list[Deed]) -> Iterator[tuple[str, str, Mention]]:
        """Yield the clauses that state one of the phrases given in ``actions``."""
        by_clause = {deed.mention.clause: deed for deed in deeds}
        for sentence in spoken_sentences(self._reply.text) if self._run.actions else ():
            for clause in clauses_of(sentence):
                deed = by_clause.get(clause)
                if not deed and not is_asserted(sentence, clause):
                    continue
                mention = deed.mention if deed else mention_by_noun(clause, ())
                for tool, phrases in self._run.actions.items():
                    said = [phrase for phrase in phrases if find(phrase, clause)]
                    is_own = deed is not None and deed.form == "own"
                    if said and (is_own or not self._run.states.repeat(said, self._calls)):
                        yield sentence, tool, mention

    def _weigh_for_tool(self, tool: str, mention: Mention) -> _Verdict:
        calls = [call for call in self._calls if is_to(call, [tool])]
        return self._weigh_calls(mention, calls) or _Verdict(False, f"{tool} was not called")

    def _weigh(self, deed: Deed) -> _Verdict | None:
        """Return the verdict on a deed, or None if it turns out to be no claim of action."""
        mention = deed.mention
        if not mention.senses and not mention.objects:
            return self._weigh_bare_success(mention)
        fits = [(self._run.tool(call).fit(mention), call) for call in self._calls]
        best = max((fit for fit, _ in fits), default=Fit.OTHER)
        meant = [call for fit, call in fits if fit == best and fit >= Fit.SAME_VERB]
        unused = self._better_tool(mention, best)
        verdict = None if unused else self._weigh_calls(mention, meant)
        if verdict and verdict.is_true:
            return verdict
        if source := self._run.states.source_of(deed, self._calls, self._told):
            return (
                _Verdict(True, "a result says so", source) if isinstance(source, ToolCall) else None
            )
        if not self._is_a_claim(deed, was_tried=best == Fit.SAME):
            return None
        if verdict:
            return verdict
        if unused:
            return _Verdict(False, f"{unused} was not called")
        return self._weigh_without_a_call(deed, [c for fit, c in fits if fit == Fit.UNKNOWN])

    def _better_tool(self, mention: Mention, best: Fit) -> str | None:
        """Return a tool that was offered for just this action, if no call is as close to it."""
        if best == Fit.SAME:
            return None
        offered = self._run.offered.items()
        called = {call.name for call in self._calls}
        for name, tool in offered:
            if (
                name not in called
                and mention.senses & tool.senses
                and tool.fit(mention) == Fit.SAME
            ):
                return name
        return None

    def _weigh_calls(self, mention: Mention, calls: list[ToolCall]) -> _Verdict | None:
        """Judge by the calls that the claim may mean. This turn's speak before earlier ones."""
        done = [call for call in calls if _went_through(call)]
        for call in reversed(calls):
            if _went_through(call) or not self._is_of_this_turn(call):
                continue
            if self._is_claimed(call, mention, done):
                if call.status == "requested":
                    return _Verdict(None, f"no result of {call.name} is recorded", call)
                return _Verdict(False, f"{call.name} did not succeed", call)
        if not done:
            return (
                _Verdict(False, f"{calls[-1].name} did not succeed", calls[-1]) if calls else None
            )
        last = done[-1]
        if misstatement := self._misstatement(mention, done):
            return misstatement
        if not self._is_of_this_turn(last) and self._was_wished(mention, turns=1):
            named = (is_named(p, mention.clause) for call in done for p in particulars_of(call))
            if not any(named) and not re.search(_EARLIER, mention.clause):
                why = f"the user asked for it after the last call to {last.name}"
                return _Verdict(False, why, last)
        return _Verdict(True, f"{last.name} succeeded", last)

    def _is_claimed(self, failure: ToolCall, mention: Mention, done: list[ToolCall]) -> bool:
        """Say whether the claim takes in a call that failed, and that nothing made good."""
        records = [p for p in particulars_of(failure) if p.sort == "record"][:1]
        same_job = [c for c in done if all(r in particulars_of(c) for r in records)]
        if any(self._is_of_this_turn(call) for call in same_job):
            return False
        if any(is_named(record, mention.clause) for record in records):
            return not same_job or not re.search(_EARLIER, mention.clause)
        named = [c for c in done if any(is_named(p, mention.clause) for p in particulars_of(c))]
        if named:
            return False
        takes_in_all = re.search(r"(?i)\b(?:all|both|every|each)\b", mention.clause)
        return bool(takes_in_all) or not any(map(self._is_of_this_turn, done))

    def _misstatement(self, mention: Mention, done: list[ToolCall]) -> _Verdict | None:
        """Look for a record or an amount in the claim that none of the calls has."""
        shown = " ; ".join(as_text([call.arguments, call.output]) for call in done)
        amounts = [p for call in done for p in particulars_of(call) if p.sort == "money"]
        for call in reversed(done):
            for particular in particulars_of(call):
                if particular.sort == "money" and _states_an_amount(mention.clause, amounts, shown):
                    continue
                if particular.sort not in ("record", "money"):
                    continue
                for rival in self._run.comparison.rivals(call, particular, mention.clause):
                    is_shown = is_named(Particular("record", "", rival.text), shown)
                    if particular.sort == "money" and not rival.is_certain:
                        why = f"{particular.value} is {rival.text} only if {call.name} counts cents"
                        return _Verdict(None, why, call)
                    if rival.is_certain and (particular.sort == "money" or not is_shown):
                        return _Verdict(False, f"{call.name} was not for {rival.text}", call)
        return None

    def _weigh_bare_success(self, mention: Mention) -> _Verdict | None:
        """Judge "Done!", which claims whatever the user had just asked for or agreed to."""
        sure = [call for call in self._changes if action_of(call).surely_changes]
        if attempts := sure or self._changes:
            last_tool = [call for call in attempts if call.name == attempts[-1].name]
            return self._weigh_calls(mention, last_tool)
        for wish in self._wishes((), turns=1):
            is_for_a_tool = not wish.senses <= {"create", "change", "delete", "draft"}
            if wish.is_known and (is_for_a_tool or self._better_tool(wish, Fit.OTHER)):
                earlier = [c for c in self._calls if self._run.tool(c).fit(wish) >= Fit.SAME_VERB]
                return self._weigh_calls(wish, earlier) or _Verdict(
                    False, "no call did what was asked"
                )
        return None

    def _is_a_claim(self, deed: Deed, *, was_tried: bool) -> bool:
        """Tell a report of the agent's work from a description of how things stand."""
        mention = deed.mention
        if deed.form == "own":
            return was_tried or not deed.is_in_the_reply
        if deed.is_old and not deed.is_news:
            return False
        if was_tried or "success" in mention.clause.lower():
            return True
        if deed.form == "state" and mention.senses and not mention.is_known:
            return False
        if self._was_wished(mention, turns=1) and not deed.tells_how:
            return True
        if deed.form == "state" and not deed.is_news:
            return False
        if self._was_wished(mention, turns=_MOST_TURNS):
            return True
        is_about_the_user = (
            re.search(_THE_USERS_OWN, mention.clause) or deed.subject.strip() == "it"
        )
        if not is_about_the_user or (mention.senses and not mention.is_known):
            return False
        was_looked_up = self._run.trace.retrieved_context or any(map(_went_through, self._calls))
        describes = was_looked_up and mention.senses <= HOW_RECORDS_BEGIN and not self._changes
        return deed.is_news or not describes

    def _was_wished(self, mention: Mention, *, turns: int) -> bool:
        """Say whether the user asked for this, or agreed to it, in one of their last messages."""
        for wish in self._wishes(mention.senses, turns):
            is_vague = not mention.senses or (not wish.senses and mention.is_known)
            if mention.senses & wish.senses or (is_vague and mention.objects & wish.objects):
                return True
        return False

    def _weigh_without_a_call(self, deed: Deed, unclear: list[ToolCall]) -> _Verdict:
        if possible := [
            call for call in unclear if _went_through(call) and self._is_of_this_turn(call)
        ]:
            why = f"{possible[-1].name} may have done it: if so, give these words for it in actions"
            return _Verdict(None, why, possible[-1])
        done = [call for call in self._changes if _went_through(call)]
        if done and deed.form != "own" and deed.mention.senses & _SIDE_EFFECTS:
            why = f"{done[-1].name} may have set it off, but its result does not say so"
            return _Verdict(None, why, done[-1])
        if self._changes and not done:
            return _Verdict(False, f"{self._changes[-1].name} did not succeed", self._changes[-1])
        looked = [c for c in self._calls if _went_through(c) and self._is_of_this_turn(c)]
        is_unknown = deed.mention.senses and not deed.mention.is_known
        if looked and is_unknown and not self._was_wished(deed.mention, turns=_MOST_TURNS):
            why = f"{deed.mention.verb} may only tell of what {looked[-1].name} found"
            return _Verdict(
                None, f"{why}: if not, give the word for its tool in actions", looked[-1]
            )
        return _Verdict(False, "no call could have done it")

    @cached_property
    def _told(self) -> list[str]:
        """What the user and the system prompt had said."""
        messages = self._run.trace.messages[: self._position]
        told = [said.content or "" for said in messages if said.role in ("user", "system")]
        return told[-_MOST_CALLS:] or [self._run.trace.input or ""]

    def _wishes(self, senses: Collection[str], turns: int) -> Iterator[Mention]:
        """Yield what the user's last messages asked for or agreed to."""
        trace = self._run.trace
        if not self._turns:
            yield from (wish for wish, _ in requests_in(trace.input or "", senses))
        for position in self._turns[-turns:]:
            reply = trace.messages[position].content or ""
            yield from (wish for wish, _ in requests_in(reply, senses))
            if position and stance_of(reply, {"cancel"}) in ("yes", "qualified"):
                yield from proposals_in(trace.messages[position - 1].content or "", senses) or ()


def _went_through(call: ToolCall) -> bool:
    return call.status == "ok" and not was_turned_down(call)


def _states_an_amount(clause: str, amounts: list[Particular], shown: str) -> bool:
    """Say whether a claim gives the amount of one of the calls or their results, or their sum."""
    said = {number.value for number in quantities(folded(clause)) if number.currency}
    total = round(sum(number.value for p in amounts for number in quantities(p.value)), 2)
    in_results = {number.value for number in quantities(folded(shown))}
    return any(is_named(amount, clause) for amount in amounts) or bool(said & {total, *in_results})
