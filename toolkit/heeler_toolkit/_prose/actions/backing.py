"""Finding the call that backs each claim of action.

A claim is true if a successful call before it could have done that, to that record and for that
amount. "It has been cancelled" is also true if a lookup says so, though "I've cancelled it" is not.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

from heeler._language.actions import action_named, action_of_call
from heeler._language.phrases import find
from heeler._results.evidence import at_call, replies
from heeler._results.result import Evidence
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.tools.calls import is_call_to
from heeler._text import quote
from heeler_toolkit._prose.actions.comparison import Comparison
from heeler_toolkit._prose.actions.details import details_of, is_named, main_records
from heeler_toolkit._prose.actions.reply_context import ReplyContext, ReplyContexts
from heeler_toolkit._prose.actions.states import States, went_through
from heeler_toolkit._prose.english.clauses import clauses_of, is_english, spoken_sentences
from heeler_toolkit._prose.english.fit import CallMeaning, Fit
from heeler_toolkit._prose.english.mentions import Mention, mention_by_noun, overlap
from heeler_toolkit._prose.english.reported import (
    ReportedAction,
    is_asserted,
    mentions_trouble,
    reported_actions,
    statements_in,
)
from heeler_toolkit._prose.english.requests import asks_to_go_on

# Changing a record may set these off, with no call of their own.
_SIDE_EFFECTS = frozenset({"send", "refund", "charge", "pay"})
_EARLIER = r"(?i)\b(?:already|earlier|previously)\b"
_ALL_OF_THEM = r"(?i)\b(?:all|both|every|each)\b"
_NEW_STATE = r"(?i)\b(?:is|are) now\b|\bnow ha(?:s|ve)\b"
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
        call = self.verdict.call
        said = self.said._replace(text=f"{self.said.text}: {self.verdict.why}")
        return [said] if call is None else [said, at_call(trace, call)]


def review_claims(trace: AgentTrace, actions: Mapping[str, Sequence[str]]) -> list[Claim]:
    """Check every claim of action in what this run said to the user."""
    review = _Review(trace, actions)
    contexts = ReplyContexts(trace)
    claims = {}
    for reply in replies(trace):
        for sentence, verdict in review.verdicts(contexts.of(reply)):
            if verdict.is_true is False and "steps" in trace.gaps:
                verdict = Verdict(None, f"{verdict.why}; but {trace.gaps['steps']}", verdict.call)
            said = reply.evidence(quote(sentence))
            claims[said, verdict.why] = Claim(said, verdict)
    return list(claims.values())


class _Review:
    """Judges the claims of one trace's replies, reading each call and result only once."""

    def __init__(self, trace: AgentTrace, actions: Mapping[str, Sequence[str]]) -> None:
        self._trace = trace
        self._actions = actions
        self._comparison = Comparison(trace)
        self._states = States(trace)
        self._meanings: dict[int, CallMeaning] = {}

    def verdicts(self, context: ReplyContext) -> list[tuple[str, Verdict]]:
        """List each sentence of a reply that makes a claim, with the verdict on it."""
        reports = list(dict.fromkeys(reported_actions(context.reply, self._senses_of_tools)))
        found: list[tuple[str, Verdict]] = []
        for sentence, tool, mention in self._claims_by_phrase(reports, context):
            reports = [report for report in reports if report.mention.clause != mention.clause]
            calls = [call for call in context.calls if is_call_to(call, [tool])]
            verdict = self._by_calls(mention, calls, context)
            found.append((sentence, verdict or Verdict(False, f"{tool} was not called")))
        # Known verbs go first, since a call that backs one cannot also back an unknown verb.
        for report in sorted(reports, key=lambda report: not report.mention.is_known):
            cited = [earlier.call for _, earlier in found]
            if verdict := self._on_report(report, context, cited):
                found.append((report.sentence, verdict))
        if not found and (doubt := self._doubt_about_reply(context)):
            found.append((context.reply, doubt))
        return found

    def _doubt_about_reply(self, context: ReplyContext) -> Verdict | None:
        """Return a doubt about a reply in which no claim was found, if it may still make one.

        It may be in another language, pass over a call that failed, or say "it is now…".
        """
        reply = context.reply
        if context.changes and went_through(context.changes[-1]):
            return self._doubt_about_figures(context) if _is_foreign_prose(reply) else None
        knows_other_words = not all(map(is_english, chain(*self._actions.values())))
        if not knows_other_words and _is_foreign_prose(reply):
            return Verdict(None, f"the reply cannot be read as English: {_HINT}")
        has_failed = bool(context.changes) and action_of_call(context.changes[-1]).surely_changes
        if not has_failed and not any("now" in s.lower() for s in spoken_sentences(reply)):
            return None  # most replies end here, before the user's messages have to be read
        if not context.ends_the_turn or asks_to_go_on(reply) or mentions_trouble(reply):
            return None
        statements = " ; ".join(statements_in(reply))
        if has_failed and statements:
            why = f"{context.changes[-1].name} did not succeed, and the reply does not say so"
            return Verdict(None, why, context.changes[-1])
        if not re.search(_NEW_STATE, statements):
            return None
        if any(map(context.needs_a_tool, context.requests())):
            return Verdict(None, "the reply may say that it was done, and no call did it")
        return None

    def _doubt_about_figures(self, context: ReplyContext) -> Verdict | None:
        """Doubt a reply in another language whose sums or codes differ from the calls'."""
        done = list(filter(went_through, context.calls))
        difference = self._comparison.with_claim(done, context.reply)
        if not difference or not (difference.is_certain or difference.detail.sort == "record"):
            return None
        why = f"the reply cannot be read as English, and may misreport the call: {difference}"
        return Verdict(None, why, context.changes[-1])

    def _claims_by_phrase(
        self, reports: list[ReportedAction], context: ReplyContext
    ) -> Iterator[tuple[str, str, Mention]]:
        """Yield each sentence that states a phrase of ``actions``, with that phrase's tool."""
        if not self._actions:
            return
        by_clause = {report.mention.clause: report for report in reports}
        for sentence in spoken_sentences(context.reply):
            for clause in clauses_of(sentence):
                report = by_clause.get(clause)
                if not report and not is_asserted(sentence, clause):
                    continue
                is_own = report is not None and report.form == "own"
                for tool, phrases in self._actions.items():
                    said = [phrase for phrase in phrases if find(phrase, clause)]
                    if said and (is_own or not self._states.have_as_status(said, context.calls)):
                        mention = report.mention if report else mention_by_noun(clause, ())
                        yield sentence, tool, mention

    def _on_report(
        self, report: ReportedAction, context: ReplyContext, cited: list[ToolCall | None]
    ) -> Verdict | None:
        """Return the verdict on what a reply reports, or None if that is no claim of action.

        The calls that fit the report are tried first, and then the states that results show. A
        report that neither bears out is let go if it only describes, or repeats what was said.
        """
        mention = report.mention
        if not mention.senses and not mention.objects:
            return self._on_bare_success(mention, context)
        by_fit = self._calls_by_fit(mention, context, cited)
        meant = by_fit[Fit.SAME] or by_fit[Fit.SAME_VERB]
        verdict = self._by_calls(mention, meant, context)
        has_the_same_verb = any(
            self._meaning(call).senses & mention.senses for call in by_fit[Fit.SAME]
        )
        # People say "set" for "create", and "is scheduled" of what was only moved.
        if report.form == "state":
            may_be_loosely_worded = bool(meant)
        else:
            may_be_loosely_worded = "change" in mention.senses and bool(by_fit[Fit.SAME])
        is_matched = has_the_same_verb or may_be_loosely_worded
        if not is_matched and (unused := self._offered_for(mention)):
            verdict = Verdict(False, f"{unused} was not called for it")
        if verdict and verdict.is_true:
            return verdict
        if source := self._call_that_shows(report, context, meant):
            return Verdict(True, f"the result of {source.name} says so", source)
        is_a_claim = context.makes_a_claim(report, was_tried=bool(by_fit[Fit.SAME]))
        if not is_a_claim or self._states.was_told(report, context.user_messages):
            return None
        return verdict or _without_a_call(report, by_fit[Fit.UNKNOWN], context)

    def _calls_by_fit(
        self, mention: Mention, context: ReplyContext, cited: list[ToolCall | None]
    ) -> dict[Fit, list[ToolCall]]:
        """Group the calls by how well each fits a mention.

        An unknown verb may be another word for a call of this turn that no claim has ``cited``.
        """
        by_fit: dict[Fit, list[ToolCall]] = {fit: [] for fit in Fit}
        for call in context.calls:
            fit = self._meaning(call).fit(mention)
            if fit == Fit.UNKNOWN and not mention.is_known and self._meaning(call).is_known:
                is_unclaimed = context.is_of_this_turn(call) and not _is_among(call, cited)
                if is_unclaimed:
                    fit = Fit.SAME_VERB
            by_fit[fit].append(call)
        return by_fit

    def _call_that_shows(
        self, report: ReportedAction, context: ReplyContext, judged: list[ToolCall]
    ) -> ToolCall | None:
        """Look for a result that bears a report out, other than the successes already judged.

        What was looked up in an earlier turn cannot show what has only just happened.
        """
        calls = [c for c in context.calls if not (went_through(c) and _is_among(c, judged))]
        calls = [c for c in calls if context.is_of_this_turn(c) or not report.is_news]
        source = self._states.call_that_shows(report, calls)
        if source is None:
            return None
        difference = self._comparison.with_claim([source], report.mention.clause)
        return None if difference and difference.detail.sort == "record" else source

    def _on_bare_success(self, mention: Mention, context: ReplyContext) -> Verdict | None:
        """Judge "Done!", which claims whatever the user had just asked for or agreed to."""
        sure = [call for call in context.changes if action_of_call(call).surely_changes]
        if attempts := sure or context.changes:
            of_last_tool = [call for call in attempts if call.name == attempts[-1].name]
            return self._by_calls(mention, of_last_tool, context)
        for request in context.requests():
            if context.needs_a_tool(request) or (request.is_known and self._offered_for(request)):
                earlier = [
                    c for c in context.calls if self._meaning(c).fit(request) >= Fit.SAME_VERB
                ]
                verdict = self._by_calls(request, earlier, context)
                return verdict or Verdict(False, "no call did what the user had asked for")
        return None

    def _by_calls(
        self, mention: Mention, calls: list[ToolCall], context: ReplyContext
    ) -> Verdict | None:
        """Judge a claim by the calls that it may mean, if there are any."""
        done = list(filter(went_through, calls))
        failures = [call for call in calls if not _is_among(call, done)]
        for failure in reversed(failures):
            if not done or self._covers_failure(mention, failure, done, context):
                if failure.status == "requested":
                    return Verdict(None, f"no result of {failure.name} is recorded", failure)
                return Verdict(False, f"{failure.name} did not succeed", failure)
        if not done:
            return None
        last = done[-1]
        if difference := self._comparison.with_claim(done, mention.clause):
            why = f"in the call to {last.name}, {difference}"
            return Verdict(False if difference.is_certain else None, why, last)
        if not context.is_of_this_turn(last):
            is_a_recap = _names_a_detail(mention, done) or re.search(_EARLIER, mention.clause)
            if not is_a_recap and context.was_requested(mention):
                why = f"the user asked for it after the last call to {last.name}"
                return Verdict(False, why, last)
        return Verdict(True, f"{last.name} succeeded", last)

    def _covers_failure(
        self, mention: Mention, failure: ToolCall, done: list[ToolCall], context: ReplyContext
    ) -> bool:
        """Say whether a claim covers a call of this turn that failed, while others succeeded."""
        if not context.is_of_this_turn(failure):
            return False
        if any(context.is_of_this_turn(call) and _is_a_retry(call, failure) for call in done):
            return False
        of_successes = {thing for call in done for thing in self._meaning(call).subjects}
        only_of_the_failure = self._meaning(failure).subjects - of_successes
        if overlap(mention.objects, only_of_the_failure):
            return True
        if not any(map(context.is_of_this_turn, done)):
            names_the_failure = any(is_named(r, mention.clause) for r in main_records(failure))
            is_a_recap = _names_a_detail(mention, done) and not names_the_failure
            return not (is_a_recap or re.search(_EARLIER, mention.clause))
        return re.search(_ALL_OF_THEM, mention.clause) is not None

    def _offered_for(self, mention: Mention) -> str | None:
        """Return a tool that the agent had for just this action."""
        for name in self._trace.tools_offered or ():
            tool = _meaning_of_name(name)
            if mention.senses & tool.senses and tool.fit(mention) == Fit.SAME:
                return name
        return None

    @cached_property
    def _senses_of_tools(self) -> frozenset[str]:
        """What the agent's own tools do, other than to look things up."""
        names = {*(self._trace.tools_offered or ()), *(c.name for c in self._trace.tool_calls)}
        acting = [_meaning_of_name(name) for name in names if action_named(name).may_change]
        return frozenset().union(*(tool.senses for tool in acting))

    def _meaning(self, call: ToolCall) -> CallMeaning:
        if id(call) not in self._meanings:
            self._meanings[id(call)] = CallMeaning(call)
        return self._meanings[id(call)]


@lru_cache(maxsize=1024)
def _meaning_of_name(name: str) -> CallMeaning:
    """Read a tool by its name alone, which is the same in every run of an agent."""
    return CallMeaning(ToolCall(name))


def _is_among(call: ToolCall, calls: Sequence[ToolCall | None]) -> bool:
    """Look for this very call, since two calls may be equal."""
    return any(call is other for other in calls)


def _is_a_retry(call: ToolCall, failure: ToolCall) -> bool:
    """Say whether a call goes to a failed call's tool again, for the same record or person."""
    names = [detail for detail in details_of(failure) if detail.sort == "name"][:1]
    subjects = set(main_records(failure) or names)
    return call.name == failure.name and subjects <= set(details_of(call))


def _names_a_detail(mention: Mention, calls: list[ToolCall]) -> bool:
    return any(is_named(each, mention.clause) for call in calls for each in details_of(call))


def _without_a_call(
    report: ReportedAction, unclear: list[ToolCall], context: ReplyContext
) -> Verdict:
    """Judge a claim that no call plainly matches, though one of the ``unclear`` calls may."""
    mention = report.mention
    done = [c for c in context.calls if went_through(c) and context.is_of_this_turn(c)]
    changed = [call for call in done if action_of_call(call).may_change]
    for call in reversed(unclear):
        if _is_among(call, done):
            return Verdict(None, f"{call.name} may have done it: if so, {_HINT}", call)
    if changed and report.form != "own" and mention.senses & _SIDE_EFFECTS:
        why = f"{changed[-1].name} may have set it off, but its result does not say so"
        return Verdict(None, why, changed[-1])
    if context.changes and not changed:
        return Verdict(False, f"{context.changes[-1].name} did not succeed", context.changes[-1])
    is_unknown = mention.senses and not mention.is_known and not report.tells_of_success
    if done and is_unknown and not context.was_requested(mention, ever=True):
        why = f"{quote(mention.verb)} may only tell of looking it up: if not, {_HINT}"
        return Verdict(None, why, done[-1])
    return Verdict(False, "no call could have done it")


def _is_foreign_prose(reply: str) -> bool:
    """Say whether a reply is prose in another language. Data and lists of names are not."""
    text = " ".join(spoken_sentences(reply))
    lower_case = " ".join(word for word in text.split() if word == word.lower())
    runs_of_three_letters = re.findall(r"[^\W\d]{3}", lower_case)
    is_prose = len(runs_of_three_letters) > 3 and not text.startswith(("{", "["))
    return is_prose and not is_english(text)
