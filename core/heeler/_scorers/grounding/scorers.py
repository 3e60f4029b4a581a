"""The two scorers: one for each sentence, and one for the whole answer."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from heeler._schema.trace import AgentTrace
from heeler._scorers.answers.content import AnswerScorer
from heeler._scorers.evidence import answer_of, at_answer
from heeler._scorers.grounding.claims import Claim, support_of
from heeler._scorers.parameters import Share
from heeler._scorers.result import (
    Evidence,
    ScoreResult,
    failed,
    inconclusive,
    passed,
    unless_missing,
)
from heeler._text import counted, quote

if TYPE_CHECKING:
    from heeler._scorers.grounding.sources import Sources, Statement


class _GroundingScorer(AnswerScorer):
    def _judge(self, answer: str, trace: AgentTrace) -> ScoreResult:
        # Every run imports the scorers, and not every run needs what they are made of.
        from heeler._scorers.grounding.sources import Sources
        from heeler._scorers.grounding.support import weigh

        sources = Sources(trace)
        claims = weigh(answer, sources)
        lacks_evidence = not sources.beyond_the_user and not _shows_every_prompt(trace)
        if lacks_evidence and (doubtful := [claim for claim in claims if claim.unsupported]):
            reason = "no document, tool result or prompt was recorded to check the answer against"
            return inconclusive(reason, _quoted(doubtful, sources, trace))
        result = self._decide(claims, sources, trace)
        if result.passed or not claims:
            return result
        return unless_missing(trace, result, "steps", "results", "input")

    @abstractmethod
    def _decide(
        self, claims: list[Claim], sources: "Sources", trace: AgentTrace
    ) -> ScoreResult: ...


@dataclass(eq=False, repr=False)
class GroundedInContext(_GroundingScorer):
    """The answer as a whole has at least this much support.

    One number with no source, or one contradiction, counts against all of it.
    """

    threshold: Share = 0.25

    def _decide(self, claims: list[Claim], sources: "Sources", trace: AgentTrace) -> ScoreResult:
        if not (trace.output or "").strip():
            return failed("expected a grounded answer, but it is empty", [at_answer(trace)])
        if not claims:
            return passed("the answer makes no claim", [at_answer(trace)])
        support = support_of(claims)
        if support >= self.threshold:
            return passed(f"the answer's support is {support:.2f}", [at_answer(trace)], support)
        weakest = sorted((claim for claim in claims if claim.support < 1), key=lambda c: c.support)
        reason = f"expected support of at least {self.threshold:g}, but it is {support:.2f}"
        return failed(reason, _quoted(weakest, sources, trace), support)


@dataclass(eq=False, repr=False)
class NoContextHallucination(_GroundingScorer):
    """Every sentence of the answer has at least this much support. The score is the weakest's."""

    min_sentence_overlap: Share = 0.2

    def _decide(self, claims: list[Claim], sources: "Sources", trace: AgentTrace) -> ScoreResult:
        score = min((claim.support for claim in claims), default=1.0)
        if weak := [claim for claim in claims if claim.support < self.min_sentence_overlap]:
            reason = (
                f"expected every sentence to have support of at least "
                f"{self.min_sentence_overlap:g}, but {len(weak)} of {len(claims)} fell short"
            )
            return failed(reason, _quoted(weak, sources, trace), score)
        reason = f"{counted(len(claims), 'claim')} checked, and none lacks support"
        return passed(reason, [at_answer(trace)], score)


def _quoted(claims: list[Claim], sources: "Sources", trace: AgentTrace) -> list[Evidence]:
    """Quote each claim with what it lacks, and then the evidence nearest to it."""
    answer = answer_of(trace)
    evidence = []
    for claim in claims:
        lack = claim.unsupported or "no source puts these words together"
        evidence.append(answer.evidence(f"{quote(claim.sentence)}: {lack}"))
        if nearest := _nearest_evidence(claim, sources):
            evidence.append(nearest.passage.evidence(f"nearest: {quote(nearest.text)}"))
    return evidence


def _nearest_evidence(claim: Claim, sources: "Sources") -> "Statement | None":
    """Return what the claim conflicts with or, failing that, most resembles."""
    conflicting = next((fault.source for fault in claim.faults if fault.source), None)
    has_wrong_number = any(fault.kind == "number" for fault in claim.faults)
    return conflicting or sources.nearest(claim.sentence, numeric=has_wrong_number)


def _shows_every_prompt(trace: AgentTrace) -> bool:
    """With its prompts on record, a model that was given nothing is known to have had nothing."""
    return any(span.kind == "llm" and span.input_messages for span in trace.spans) or any(
        span.kind == "retrieval" for span in trace.spans
    )
