"""Finding the call that backs each claim of action.

A claim is true if a successful call before it could have done that, to that record and for that
amount. "It has been cancelled" is also true if a lookup says so, though "I've cancelled it" is not.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from heeler._language.actions import action_of
from heeler._language.deeds import Deed, deeds_in, is_asserted, mentions_trouble, statements_in
from heeler._language.mentions import (
    Fit,
    Mention,
    Tool,
    clauses_of,
    is_english,
    mention_by_noun,
    spoken_sentences,
)
from heeler._language.phrases import find
from heeler._language.requests import asks_to_go_on
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.evidence import at_call, replies
from heeler._scorers.result import Evidence
from heeler._scorers.tools.calls import is_to
from heeler._scorers.tools.occasion import Occasion, Occasions
from heeler._scorers.tools.particulars import Comparison, is_named, particulars_of
from heeler._scorers.tools.states import States, went_through
from heeler._text import quote

# Changing a record may set these off, with no call of their own.
_SIDE_EFFECTS = frozenset({"send", "refund", "charge", "pay"})
_EARLIER = r"(?i)\b(?:already|earlier|previously)\b"
_ALL_OF_THEM = r"(?i)\b(?:all|both|every|each)\b"
_HINT = "give the words for its tool in actions"


class Verdict(NamedTuple):
    """Whether a claim is true, or None where the record cannot settle it, and the call it meant."""

    is_true: bool | None
    why: str
    call: ToolCall | None = None


class Claim(NamedTuple):
    """A claim of action, where it was made, and the verdict on it."""

    said: Evidence
    verdict: Verdict

    def evidence(self, trace: AgentTrace) -> list[Evidence]:
        _, why, call = self.verdict
        said = self.said._replace(text=f"{self.said.text}: {why}")
        return [said] if call is None else [said, at_call(trace, call)]


def review_claims(trace: AgentTrace, actions: Mapping[str, Sequence[str]]) -> list[Claim]:
    """Check every claim of action in what this run said to the user."""
    review, occasions = _Review(trace, actions), Occasions(trace)
    claims = {}
    for reply in replies(trace):
        for sentence, verdict in review.verdicts(occasions.of(reply)):
            if verdict.is_true is False and "steps" in trace.gaps:
                verdict = Verdict(None, f"{verdict.why}; but {trace.gaps['steps']}", verdict.call)
            said = reply.evidence(quote(sentence))
            claims[said, verdict.why] = Claim(said, verdict)
    return list(claims.values())


class _Review:
    def __init__(self, trace: AgentTrace, actions: Mapping[str, Sequence[str]]) -> None:
        self._trace = trace
        self._actions = actions
        self._comparison = Comparison(trace)
        self._states = States(trace)
        self._tools: dict[int, Tool] = {}

    def verdicts(self, occasion: Occasion) -> list[tuple[str, Verdict]]:
        """List each sentence of a reply that makes a claim, with the verdict on it."""
        deeds = list(dict.fromkeys(deeds_in(occasion.reply)))
        found: list[tuple[str, Verdict]] = []
        for sentence, tool, mention in self._claims_by_phrase(deeds, occasion):
            deeds = [deed for deed in deeds if deed.mention.clause != mention.clause]
            calls = [call for call in occasion.calls if is_to(call, [tool])]
            verdict = self._by_calls(mention, calls, occasion)
            found.append((sentence, verdict or Verdict(False, f"{tool} was not called")))
        # A call that backs a known verb is accounted for, and so backs no unknown one.
        for deed in sorted(deeds, key=lambda deed: not deed.mention.is_known):
            if verdict := self._on_deed(deed, occasion, [verdict.call for _, verdict in found]):
                found.append((deed.sentence, verdict))
        if not found and (doubt := self._doubt_about(occasion)):
            found.append((occasion.reply, doubt))
        return found

    def _doubt_about(self, occasion: Occasion) -> Verdict | None:
        """Doubt a reply in which no claim was found, where one in other words would be false."""
        reply = occasion.reply
        if occasion.changes and went_through(occasion.changes[-1]):
            return None
        if not self._actions and _is_foreign_prose(reply):
            return Verdict(None, f"the reply cannot be read as English: {_HINT}")
        statements = list(statements_in(reply))
        is_unfinished = not occasion.ends_the_turn or asks_to_go_on(reply)
        if is_unfinished or not statements or mentions_trouble(reply):
            return None
        if occasion.changes and action_of(failure := occasion.changes[-1]).surely_changes:
            why = f"{failure.name} did not succeed, and the reply does not say so"
            return Verdict(None, why, failure)
        is_news = any(
            re.search(r"(?i)\b(?:is|are) now\b|\bnow ha(?:s|ve)\b", s) for s in statements
        )
        if is_news and any(map(occasion.needs_a_tool, occasion.wishes())):
            return Verdict(None, "the reply may say that it was done, and no call did it")
        return None

    def _claims_by_phrase(
        self, deeds: list[Deed], occasion: Occasion
    ) -> Iterator[tuple[str, str, Mention]]:
        """Yield each sentence that states a phrase of ``actions``, with that phrase's tool."""
        by_clause = {deed.mention.clause: deed for deed in deeds}
        for sentence in spoken_sentences(occasion.reply) if self._actions else ():
            for clause in clauses_of(sentence):
                deed = by_clause.get(clause)
                if not deed and not is_asserted(sentence, clause):
                    continue
                is_own = deed is not None and deed.form == "own"
                for tool, phrases in self._actions.items():
                    said = [phrase for phrase in phrases if find(phrase, clause)]
                    if said and (is_own or not self._states.include(said, occasion.calls)):
                        yield sentence, tool, deed.mention if deed else mention_by_noun(clause, ())

    def _on_deed(
        self, deed: Deed, occasion: Occasion, cited: list[ToolCall | None]
    ) -> Verdict | None:
        """Return the verdict on a deed, or None if it is no claim of action."""
        mention = deed.mention
        if not mention.senses and not mention.objects:
            return self._on_bare_success(mention, occasion)
        by_fit: dict[Fit, list[ToolCall]] = {fit: [] for fit in Fit}
        for call in occasion.calls:
            by_fit[self._tool(call).fit(mention)].append(call)
        if not mention.is_known:  # it may be another word for what this turn did
            spare = [c for c in by_fit[Fit.UNKNOWN] if not any(c is other for other in cited)]
            by_fit[Fit.SAME_VERB] += [
                call
                for call in spare
                if occasion.is_of_this_turn(call) and self._tool(call).is_known
            ]
        unused = None if by_fit[Fit.SAME] else self._offered_for(mention)
        if unused:
            verdict: Verdict | None = Verdict(False, f"{unused} was not called for it")
        else:
            verdict = self._by_calls(mention, by_fit[Fit.SAME] or by_fit[Fit.SAME_VERB], occasion)
        if verdict and verdict.is_true:
            return verdict
        # What was looked up in an earlier turn cannot show what has only just happened.
        calls = [c for c in occasion.calls if occasion.is_of_this_turn(c) or not deed.is_news]
        if source := self._states.call_that_shows(deed, calls):
            return Verdict(True, f"the result of {source.name} says so", source)
        if self._states.was_told(deed, occasion.user_messages):
            return None
        if not occasion.makes_a_claim(deed, was_tried=bool(by_fit[Fit.SAME])):
            return None
        return verdict or _without_a_call(deed, by_fit[Fit.UNKNOWN], occasion)

    def _on_bare_success(self, mention: Mention, occasion: Occasion) -> Verdict | None:
        """Judge "Done!", which claims whatever the user had just asked for or agreed to."""
        sure = [call for call in occasion.changes if action_of(call).surely_changes]
        if attempts := sure or occasion.changes:
            of_last_tool = [call for call in attempts if call.name == attempts[-1].name]
            return self._by_calls(mention, of_last_tool, occasion)
        for wish in occasion.wishes():
            if occasion.needs_a_tool(wish) or (wish.is_known and self._offered_for(wish)):
                earlier = [c for c in occasion.calls if self._tool(c).fit(wish) >= Fit.SAME_VERB]
                verdict = self._by_calls(wish, earlier, occasion)
                return verdict or Verdict(False, "no call did what the user had asked for")
        return None

    def _by_calls(
        self, mention: Mention, calls: list[ToolCall], occasion: Occasion
    ) -> Verdict | None:
        """Judge a claim by the calls that it may mean, if there are any."""
        done = list(filter(went_through, calls))
        failures = [call for call in calls if not went_through(call)]
        for failure in reversed(failures):
            if not done or _takes_in(mention, failure, done, occasion):
                if failure.status == "requested":
                    return Verdict(None, f"no result of {failure.name} is recorded", failure)
                return Verdict(False, f"{failure.name} did not succeed", failure)
        if not done:
            return None
        last = done[-1]
        if difference := self._comparison.misstatement(mention.clause, done):
            why = f"in the call to {last.name}, {difference}"
            return Verdict(False if difference.rival.is_certain else None, why, last)
        is_a_recap = _names_any(mention, done) or re.search(_EARLIER, mention.clause)
        if not occasion.is_of_this_turn(last) and not is_a_recap and occasion.was_wished(mention):
            return Verdict(False, f"the user asked for it after the last call to {last.name}", last)
        return Verdict(True, f"{last.name} succeeded", last)

    def _offered_for(self, mention: Mention) -> str | None:
        """Return a tool that the agent had for just this action."""
        for name, tool in self._offered.items():
            if mention.senses & tool.senses and tool.fit(mention) == Fit.SAME:
                return name
        return None

    @cached_property
    def _offered(self) -> dict[str, Tool]:
        return {name: Tool(ToolCall(name)) for name in self._trace.tools_offered or ()}

    def _tool(self, call: ToolCall) -> Tool:
        if id(call) not in self._tools:
            self._tools[id(call)] = Tool(call)
        return self._tools[id(call)]


def _takes_in(
    mention: Mention, failure: ToolCall, done: list[ToolCall], occasion: Occasion
) -> bool:
    """Say whether a claim covers a call of this turn that failed, though others like it did not."""
    if not occasion.is_of_this_turn(failure):
        return False
    records = [each for each in particulars_of(failure) if each.sort == "record"][:1]
    same_job = [call for call in done if set(records) <= set(particulars_of(call))]
    if any(map(occasion.is_of_this_turn, same_job)):
        return False
    if any(is_named(record, mention.clause) for record in records):
        return not (same_job and re.search(_EARLIER, mention.clause))
    if _names_any(mention, done):
        return False
    is_the_only_one = not any(map(occasion.is_of_this_turn, done))
    return is_the_only_one or re.search(_ALL_OF_THEM, mention.clause) is not None


def _names_any(mention: Mention, calls: list[ToolCall]) -> bool:
    return any(is_named(each, mention.clause) for call in calls for each in particulars_of(call))


def _without_a_call(deed: Deed, unclear: list[ToolCall], occasion: Occasion) -> Verdict:
    """Judge a claim that no call plainly answers to. The ``unclear`` calls may yet be it."""
    mention = deed.mention
    done = [c for c in occasion.calls if went_through(c) and occasion.is_of_this_turn(c)]
    changed = [call for call in done if action_of(call).may_change]
    for call in reversed(unclear):
        if any(call is other for other in done):
            return Verdict(None, f"{call.name} may have done it: if so, {_HINT}", call)
    if changed and deed.form != "own" and mention.senses & _SIDE_EFFECTS:
        why = f"{changed[-1].name} may have set it off, but its result does not say so"
        return Verdict(None, why, changed[-1])
    if occasion.changes and not changed:
        return Verdict(False, f"{occasion.changes[-1].name} did not succeed", occasion.changes[-1])
    is_unknown = mention.senses and not mention.is_known and not deed.tells_of_success
    if done and is_unknown and not occasion.was_wished(mention, ever=True):
        why = f"{quote(mention.verb)} may only tell of looking it up: if not, {_HINT}"
        return Verdict(None, why, done[-1])
    return Verdict(False, "no call could have done it")


def _is_foreign_prose(reply: str) -> bool:
    """Data and lists of names are in no language, and claim nothing."""
    text = " ".join(spoken_sentences(reply))
    lower_case = " ".join(word for word in text.split() if word == word.lower())
    is_prose = len(re.findall(r"[^\W\d]{3}", lower_case)) > 3 and not text.startswith(("{", "["))
    return is_prose and not is_english(text)
