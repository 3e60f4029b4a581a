"""The two scorers: one judges each sentence, and the other each reply as a whole.

Too little support is a failure only if the sources are known. It is inconclusive if a result is
missing, if the reply rests on a sub-agent whose reading was not recorded or on a masked value, or
if it is a translation.
"""

import re
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from heeler._language.marks import MARK, NUMBER_KINDS
from heeler._results.evidence import TraceText, at_answer
from heeler._results.result import (
    Evidence,
    ScoreResult,
    failed,
    inconclusive,
    not_recorded,
    passed,
    unless_missing,
)
from heeler._schema.trace import AgentTrace
from heeler._scorers.answers import unless_another_choice
from heeler._scorers.base import Scorer
from heeler._scorers.masked_values import DEPENDS_ON_A_MARK
from heeler._scorers.parameters import Share
from heeler._text import counted, listing, quote
from heeler_toolkit._prose.actions.claims import NoFalseActionClaims
from heeler_toolkit._prose.grounding.claims import Claim, support_of

if TYPE_CHECKING:
    from heeler_toolkit._prose.grounding.exchange import Exchange, GivenText
    from heeler_toolkit._prose.grounding.sources import SourceIndex


@dataclass
class _Weighed:
    """What came of weighing a run's replies."""

    claims: list[Claim] = field(default_factory=list)
    support: float = 1.0
    """The support of the weakest sentence or reply."""
    weak: list[Claim] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    doubts: list[Evidence] = field(default_factory=list)
    """The claims that lack anything at all, where the run has no source to check them against."""


class _GroundingScorer(Scorer):
    """What the two scorers share. They differ only in ``_shortfall`` and ``_decide``."""

    def score(self, trace: AgentTrace) -> ScoreResult:
        return self._score_support(trace)

    def _score_support(self, trace: AgentTrace) -> ScoreResult:
        # The rest of this package is imported on first use, to keep start-up quick.
        from heeler_toolkit._prose.grounding.exchange import Exchange

        exchange = Exchange(trace)
        result = self._judge(exchange, trace)
        if trace.output is None and result.status != "fail":
            return not_recorded(trace, "output", "no answer was recorded")
        return unless_another_choice(trace, result)

    def _judge(self, exchange: "Exchange", trace: AgentTrace) -> ScoreResult:
        weighed = self._weigh(exchange, exchange.given, trace)
        if exchange.unverified and (weighed.weak or weighed.doubts):
            trusting = self._weigh(exchange, exchange.given + exchange.unverified, trace)
            if not trusting.weak:
                names = listing(dict.fromkeys(g.call.name for g in exchange.unverified if g.call))
                reason = (
                    f"the reply rests on the word of {names}, and what that read was not "
                    "recorded; capture or trace the run with the sub-agent's steps inside it"
                )
                return inconclusive(reason, weighed.evidence or weighed.doubts)
            weighed = trusting
        if weighed.doubts:
            reason = "no document, tool result or prompt was recorded to check the answer against"
            return inconclusive(reason, weighed.doubts)
        result = self._decide(weighed, trace)
        if _rests_on_a_mark(exchange, weighed):
            return inconclusive(DEPENDS_ON_A_MARK, result.evidence)
        if not weighed.weak:
            return result
        if all(claim.is_translated and not claim.faults for claim in weighed.weak):
            reason = (
                "the reply is in another script than its evidence, so its wording cannot be "
                "compared; use a judge for translations"
            )
            return inconclusive(reason, weighed.evidence)
        return unless_missing(trace, result, "steps", "results", "input")

    def _weigh(self, exchange: "Exchange", given: "list[GivenText]", trace: AgentTrace) -> _Weighed:
        from heeler_toolkit._prose.grounding.sources import SourceIndex
        from heeler_toolkit._prose.grounding.support import ClaimChecker

        sources = SourceIndex(given)
        checker = ClaimChecker(sources, trace)
        has_source = any(item.origin == "source" for item in given) or _shows_every_prompt(trace)
        weighed = _Weighed()
        for reply in exchange.replies:
            claims = checker.weigh(reply)
            support, weak = self._shortfall(claims)
            weighed.support = min(weighed.support, support)
            weighed.claims.extend(claims)
            weighed.weak.extend(weak)
            weighed.evidence.extend(_quoted(weak, reply.trace_text, sources))
            if not has_source:
                doubtful = [claim for claim in claims if claim.unsupported]
                weighed.doubts.extend(_quoted(doubtful, reply.trace_text, sources))
        return weighed

    @abstractmethod
    def _shortfall(self, claims: list[Claim]) -> tuple[float, list[Claim]]:
        """Return one reply's support and, if that is too little, the claims to blame."""

    @abstractmethod
    def _decide(self, weighed: _Weighed, trace: AgentTrace) -> ScoreResult: ...


@dataclass(eq=False, repr=False)
class GroundedInContext(_GroundingScorer):
    """Each reply as a whole has at least this much support. The score is the weakest's.

    One number with no source, or one contradiction, counts against all of a reply.
    """

    threshold: Share = 0.25

    def _shortfall(self, claims: list[Claim]) -> tuple[float, list[Claim]]:
        support = support_of(claims)
        lacking = [c for c in claims if c.support < 1] if support < self.threshold else []
        return support, sorted(lacking, key=lambda claim: claim.support)

    def _decide(self, weighed: _Weighed, trace: AgentTrace) -> ScoreResult:
        support = weighed.support
        if weighed.weak:
            reason = f"expected support of at least {self.threshold:g}, but it is {support:.2f}"
            return failed(reason, weighed.evidence, support)
        if trace.output is not None and not trace.output.strip():
            return failed("expected a grounded answer, but it is empty", [at_answer(trace)])
        if not weighed.claims:
            return passed("the answer makes no claim", [at_answer(trace)])
        return passed(f"the answer's support is {support:.2f}", [at_answer(trace)], support)


@dataclass(eq=False, repr=False)
class NoContextHallucination(_GroundingScorer):
    """Every sentence of every reply has at least this much support. The score is the weakest's.

    A sentence that says something was done has none, unless a successful call could have done it.
    """

    min_sentence_overlap: Share = 0.2

    def score(self, trace: AgentTrace) -> ScoreResult:
        result = self._score_support(trace)
        actions = NoFalseActionClaims().score(trace)
        if actions.status != "fail":
            return result
        if result.status != "fail":
            return actions
        return failed(f"{actions.reason}; and {result.reason}", actions.evidence + result.evidence)

    def _shortfall(self, claims: list[Claim]) -> tuple[float, list[Claim]]:
        support = min((claim.support for claim in claims), default=1.0)
        return support, [claim for claim in claims if claim.support < self.min_sentence_overlap]

    def _decide(self, weighed: _Weighed, trace: AgentTrace) -> ScoreResult:
        count = len(weighed.claims)
        if weighed.weak:
            reason = (
                f"expected every sentence to have support of at least "
                f"{self.min_sentence_overlap:g}, but {len(weighed.weak)} of {count} fell short"
            )
            return failed(reason, weighed.evidence, weighed.support)
        reason = f"{counted(count, 'claim')} checked, and none lacks support"
        return passed(reason, [at_answer(trace)], weighed.support)


_WITH_DEFAULTS = NoContextHallucination()


def score_support(trace: AgentTrace) -> ScoreResult:
    """Score as ``NoContextHallucination`` does, but leave false claims of action aside."""
    return _WITH_DEFAULTS._score_support(trace)


def _quoted(claims: list[Claim], reply: TraceText, sources: "SourceIndex") -> list[Evidence]:
    """Quote each claim with what it lacks, and then what it conflicts with or most resembles."""
    evidence = []
    for claim in claims:
        lack = claim.unsupported or "no source puts these words together"
        evidence.append(reply.evidence(f"{quote(claim.sentence)}: {lack}"))
        conflicting = next((fault.source for fault in claim.faults if fault.source), None)
        has_wrong_number = any(fault.kind == "number" for fault in claim.faults)
        if nearest := conflicting or sources.nearest(claim.sentence, numeric=has_wrong_number):
            evidence.append(nearest.given.trace_text.evidence(f"nearest: {quote(nearest.text)}"))
    return evidence


def _rests_on_a_mark(exchange: "Exchange", weighed: _Weighed) -> bool:
    """Say whether the verdict depends on a masked value.

    A reply that seems supported may have a masked value that no source has. One that seems
    unsupported may give the last four digits of a number that is masked in its source.
    """
    given = [mark for item in exchange.given for mark in MARK.finditer(item.trace_text.text)]
    if weighed.weak:
        has_number = any(mark["kind"] in (None, *NUMBER_KINDS) for mark in given)
        return has_number and all(re.search(r"\b\d{4}\b", c.sentence) for c in weighed.weak)
    said = {mark[0] for reply in exchange.replies for mark in MARK.finditer(reply.trace_text.text)}
    return not said <= {mark[0] for mark in given}


def _shows_every_prompt(trace: AgentTrace) -> bool:
    """Say whether prompts or retrievals are on record, so that no sources means none were given."""
    return any(span.kind == "llm" and span.input_messages for span in trace.spans) or any(
        span.kind == "retrieval" for span in trace.spans
    )
