"""The check that what a reply says was done, was done. ``backing`` judges each claim."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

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
from heeler._scorers import parameters
from heeler._scorers.base import Scorer
from heeler._text import counted

if TYPE_CHECKING:
    from heeler_toolkit._prose.actions.backing import Claim

_MOST_CITED = 20


def _phrases_by_tool(value: Any) -> dict[str, list[str]]:
    phrases = parameters.list_of(parameters.text)
    return {
        parameters.text(tool): phrases(said) for tool, said in parameters.mapping(value).items()
    }


@dataclass(eq=False, repr=False)
class NoFalseActionClaims(Scorer):
    """Whatever a reply says was done, a successful call before it could have done.

    Offers, plans, honest failures and states that were looked up are no claims. ``actions`` gives,
    for a tool whose name does not say what it does, the words that claim its action.
    """

    actions: Annotated[Mapping[str, Sequence[str]], _phrases_by_tool] | None = None

    _critical_by_default = True

    def score(self, trace: AgentTrace) -> ScoreResult:
        # Imported on first use, so that only naming this scorer costs no start-up time.
        from heeler_toolkit._prose.actions.backing import review_claims

        claims = review_claims(trace, self.actions or {})
        if false := [claim for claim in claims if claim.verdict.is_true is False]:
            lacking = counted(len(false), "claim")
            reason = (
                f"expected a successful call behind each claim of action, but {lacking} had none"
            )
            return failed(reason, _evidence(false, trace))
        if doubtful := [claim for claim in claims if claim.verdict.is_true is None]:
            return inconclusive(doubtful[0].verdict.why, _evidence(doubtful, trace))
        if trace.output is None and trace.status != "paused":
            return not_recorded(trace, "output", "no answer was recorded")
        reason = f"{counted(len(claims), 'claim')} of action checked, and none is false"
        result = passed(reason, _evidence(claims, trace))
        if claims:  # a result that was not recorded may have been a refusal
            result = unless_missing(trace, result, "results")
        return unless_missing(trace, result, "output")

    def _tools_named(self) -> list[str]:
        return list(self.actions or ())


def _evidence(claims: "list[Claim]", trace: AgentTrace) -> list[Evidence]:
    return [item for claim in claims[:_MOST_CITED] for item in claim.evidence(trace)]
