"""Checks made of other checks. What is inconclusive stays so, unless the rest settles it."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Annotated, Any, Self

from heeler._errors import BadArgumentError
from heeler._models import total_cost
from heeler._results.result import ScoreResult, Status, failed, passed, unless_missing, worst
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.answers import AnswerScorer
from heeler._scorers.base import Scorer, score_safely
from heeler._scorers.general import SpanExists
from heeler._scorers.tools.calls import judge_under_any_name, unless_renamed
from heeler._secrets.formats import Patterns
from heeler._secrets.masking import Masker


def a_scorer(value: Any) -> Scorer:
    if isinstance(value, type) and issubclass(value, Scorer):
        raise ValueError(f"expected a scorer, but got its class; write {value.__name__}(...)")
    if not isinstance(value, Scorer):
        raise parameters.wrong("a scorer (a function needs @heeler.scorer)", value)
    return value


Scorers = Annotated[Sequence[Scorer], parameters.list_of(a_scorer)]
_Scored = tuple[Scorer, ScoreResult]


class _Combination(Scorer):
    """Critical by default if any of its parts is."""

    def __post_init__(self) -> None:
        by_default = self.critical is None
        super().__post_init__()
        if any(part.optional for part in self._parts):
            problem = "mark the combination optional, not one of its parts"
            raise BadArgumentError(f"{type(self).__name__}: {problem}")
        if by_default:
            self.critical = any(part.critical for part in self._parts)

    @property
    def _parts(self) -> Sequence[Scorer]:
        raise NotImplementedError

    def score(self, trace: AgentTrace) -> ScoreResult:
        results = [(part, score_safely(part, trace)) for part in self._parts]
        result = self._combine(trace, results)
        result.judging = total_cost(found.judging for _, found in results)
        return result

    @abstractmethod
    def _combine(self, trace: AgentTrace, results: list[_Scored]) -> ScoreResult: ...

    def _secret_patterns(self) -> list[Patterns]:
        return [patterns for part in self._parts for patterns in part._secret_patterns()]

    def _tools_named(self) -> list[str]:
        return list(dict.fromkeys(name for part in self._parts for name in part._tools_named()))

    def _conclude(
        self, trace: AgentTrace, status: Status, score: float | None, deciding: list[_Scored]
    ) -> ScoreResult:
        """Join the deciding parts' results. One part may quote another's secret, so mask them."""
        result = ScoreResult(
            {"pass": True, "fail": False}.get(status),
            score,
            "; ".join(f"{part.kind}: {found.reason}" for part, found in deciding),
            evidence=list(dict.fromkeys(item for _, found in deciding for item in found.evidence)),
        )
        result.status = status
        result.evaluated = all(found.evaluated for _, found in deciding)
        return Masker([self], trace).result(result) if self._secret_patterns() else result


@dataclass(eq=False, repr=False)
class _Several(_Combination):
    scorers: Scorers

    @property
    def _parts(self) -> Sequence[Scorer]:
        return self.scorers

    def _for_negation(self) -> Self:
        negated = copy(self)
        negated.scorers = [part._for_negation() for part in self.scorers]
        return negated


class AllOf(_Several):
    """Every one of the checks passes."""

    def _combine(self, trace: AgentTrace, results: list[_Scored]) -> ScoreResult:
        status = worst(found.status for _, found in results)
        score = min(found.score or 0.0 for _, found in results)
        deciding = [(part, found) for part, found in results if found.status == status]
        return self._conclude(trace, status, score, deciding)


class AnyOf(_Several):
    """At least one of the checks passes. A check that breaks is an error all the same."""

    def _combine(self, trace: AgentTrace, results: list[_Scored]) -> ScoreResult:
        statuses = {found.status for _, found in results}
        order: tuple[Status, ...] = ("error", "pass", "inconclusive", "fail")
        status = next(status for status in order if status in statuses)
        deciding = [(part, found) for part, found in results if found.status == status]
        score = max(found.score or 0.0 for _, found in deciding)
        return self._conclude(trace, status, score, deciding)


@dataclass(eq=False, repr=False)
class Not(_Combination):
    """The check fails."""

    scorer: Annotated[Scorer, a_scorer]

    @property
    def _parts(self) -> Sequence[Scorer]:
        return [self.scorer._for_negation()]

    def _for_negation(self) -> Self:
        negated = copy(self)
        negated.scorer = self.scorer._for_negation()
        return negated

    def score(self, trace: AgentTrace) -> ScoreResult:
        """A check may fail only because its tool goes by another name, and that is no pass."""
        negate = super().score
        costs = []

        def judge(trace: AgentTrace) -> ScoreResult:
            result = negate(trace)
            costs.append(result.judging)
            return result

        result = judge_under_any_name(trace, judge, *self._tools_named())
        if isinstance(self.scorer, SpanExists):  # a tool's span has the tool's name
            result = unless_renamed(trace, result, self.scorer.name)
        result.judging = total_cost(costs)
        return result

    def _combine(self, trace: AgentTrace, results: list[_Scored]) -> ScoreResult:
        [(_, found)] = results
        if not found.evaluated:  # a verdict that `missing` supplied has no opposite
            status: Status = "error" if found.status == "error" else "inconclusive"
            return self._conclude(trace, status, None, [(self.scorer, found)])
        kind = self.scorer.kind
        if found.passed:
            return failed(f"expected {kind} to fail, but {found.reason}", found.evidence)
        result = passed(f"{kind} fails: {found.reason}", found.evidence)
        # A failure that stands on partial evidence is safe. Its opposite is not.
        if "output" in trace.gaps and _reads_the_answer(self.scorer):
            return unless_missing(trace, result, "output")
        if isinstance(self.scorer, AnswerScorer):
            return result
        return unless_missing(trace, result, "steps")


def _reads_the_answer(scorer: Scorer) -> bool:
    if isinstance(scorer, _Combination):
        return any(map(_reads_the_answer, scorer._parts))
    return isinstance(scorer, AnswerScorer)
