"""``LLMJudge``: its parameters, and how votes become a verdict.

Votes against a run fail it even if some of it was not recorded. Votes in its favour then only make
it inconclusive, since the judge did not see everything.
"""

import os
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

from heeler._errors import BadArgumentError, unknown
from heeler._models import Model, ModelError
from heeler._results.evidence import at_answer
from heeler._results.result import (
    Evidence,
    ScoreResult,
    broken,
    failed,
    inconclusive,
    not_recorded,
    passed,
)
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.base import Scorer
from heeler._scorers.parameters import Amount, Count, Share, Text, Texts
from heeler._secrets.redaction import redacted_for
from heeler._text import shorten
from heeler_toolkit._judge.asking import Asker, choose_cache, choose_model
from heeler_toolkit._judge.question import Label, PassOrFail, Question, Scale, Score
from heeler_toolkit._judge.record import missing_from, record_of
from heeler_toolkit._prices import PriceTable, price_table

_LONGEST_REASON = 600
_DEPENDS_ON_A_MARK = (
    'the verdict depends on a masked value, which keep="all" would let the judge see'
)


def _seconds(value: Any) -> float:
    if not parameters.is_number(value) or not 0 < value <= 86_400:
        raise parameters.wrong("seconds, above 0 and at most a day", value)
    return float(value)


def _switch_or_folder(value: Any) -> Any:
    if not isinstance(value, bool | str | os.PathLike) or value == "":
        raise parameters.wrong("true, false or a folder", value)
    return value


@dataclass(eq=False, repr=False)
class LLMJudge(Scorer):
    """A language model finds, by a majority of its votes, that the run meets the criteria.

    A vote is pass or fail; or a score, given ``passing_threshold``; or one of the ``labels``.
    The model gets a mark in place of each secret, unless ``keep`` is "all".
    """

    criteria: Text
    model: str | Model | None = None
    votes: Annotated[int, parameters.positive_count] = 1
    _: KW_ONLY
    passing_threshold: Annotated[float, parameters.positive_share] | None = None
    labels: Texts | None = None
    passing_labels: Texts | None = None
    vote_share: Share | None = None
    trajectory: bool = True
    temperature: Amount | None = None
    timeout: Annotated[float, _seconds] = 60.0
    retries: Count = 2
    cache: Annotated[bool | str | os.PathLike[str], _switch_or_folder] = True
    prices: Annotated[PriceTable, price_table] | None = None
    keep: Literal["all", "redacted"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._scale = self._choose_scale()
        try:
            self._model = choose_model(self.model)
        except ValueError as error:
            raise _bad_argument("model", str(error)) from None
        self._cache = choose_cache(self.cache)

    def score(self, trace: AgentTrace) -> ScoreResult:
        if trace.output is None:
            return not_recorded(trace, "output", "no answer was recorded")
        missing = missing_from(trace, trajectory=self.trajectory)
        shown = trace if self.keep == "all" else redacted_for(self.criteria, trace)
        asker = Asker(
            question=Question(
                self.criteria,
                record_of(shown, trajectory=self.trajectory),
                self._scale.field,
                has_gaps=bool(missing),
                temperature=self.temperature,
            ),
            model=self._model,
            cache=self._cache,
            timeout=self.timeout,
            retries=self.retries,
            prices=self.prices or {},
        )
        try:
            replies = [asker.vote(number) for number in range(self.votes)]
        except ModelError as error:
            result = broken(f"the judge gave no verdict: {error}")
        else:
            result = self._count_votes(replies, trace, missing)
        result.judging = asker.cost
        return result

    def _count_votes(
        self, replies: list[Any], trace: AgentTrace, missing: list[str]
    ) -> ScoreResult:
        scale = self._scale
        verdicts = [getattr(reply, scale.field.name) for reply in replies]
        in_favour = [scale.passes(verdict) for verdict in verdicts]
        reasons = [shorten(reply.reason.strip(), _LONGEST_REASON) for reply in replies]
        votes = [f"{scale.show(v)}: {reason}" for v, reason in zip(verdicts, reasons, strict=True)]
        is_passed = self._is_enough(sum(in_favour))
        reason = f"the judge says {votes[in_favour.index(is_passed)]}"
        evidence = [at_answer(trace)]
        if self.votes > 1:
            needed = next(count for count in range(self.votes + 1) if self._is_enough(count))
            reason = f"{sum(in_favour)} of {self.votes} votes pass ({needed} needed); {reason}"
            each_vote = [Evidence(f"vote {number}", text) for number, text in enumerate(votes, 1)]
            evidence = [*each_vote, *evidence]
        decided = [
            yes
            for yes, reply in zip(in_favour, replies, strict=True)
            if not getattr(reply, "undecided", False)
        ]
        # Enough firm votes against fail the run, whatever the judge could not see.
        could_pass = self._is_enough(self.votes - decided.count(False))
        if could_pass:
            if missing:
                return inconclusive(f"{missing[0]}; on what was recorded, {reason}", evidence)
            if not self._is_enough(decided.count(True)):
                return inconclusive(f"{_DEPENDS_ON_A_MARK}; as it is, {reason}", evidence)
        score = scale.score(verdicts)
        return passed(reason, evidence, score) if is_passed else failed(reason, evidence, score)

    def _is_enough(self, in_favour: int) -> bool:
        share = in_favour / self.votes
        return share > 0.5 and share >= (self.vote_share or 0)

    def _choose_scale(self) -> Scale:
        labels = self.labels
        passing = self.passing_labels
        if labels is None and passing is None:
            return PassOrFail() if self.passing_threshold is None else Score(self.passing_threshold)
        if self.passing_threshold is not None:
            raise _bad_argument(
                "passing_threshold", "it asks for a score, so it cannot go with labels"
            )
        if labels is None or passing is None:
            raise _bad_argument("labels", "give both labels and passing_labels")
        for label in passing:
            if label not in labels:
                raise _bad_argument("passing_labels", unknown("label", label, labels))
        if set(passing) == set(labels):
            raise _bad_argument("passing_labels", "every label passes, so nothing would be checked")
        return Label(labels, passing)


def _bad_argument(argument: str, problem: str) -> BadArgumentError:
    return BadArgumentError(f"LLMJudge: {argument}: {problem}", argument)
