"""Scorers as one assertion.

pydantic-evals gates on booleans alone: a number is only reported, and an evaluator that raises
drops out of the pass rate. So whatever happens here ends as True or False, with its reason.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import dedent
from typing import Any

from anyio import to_thread
from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext

import heeler
from heeler.plugin import masked_text
from heeler_pydantic_ai._evals.traces import trace_of

_NO_TRACE = (
    "inconclusive: nothing that the task did was recorded; evaluate "
    "heeler_pydantic_ai.capturing(task), or have the task return an AgentTrace"
)


@dataclass(repr=False)
class HeelerEvaluator(Evaluator[Any, Any, Any]):
    """One assertion, true if the task's run passes the scorers as it would in ``heeler run``."""

    scorers: heeler.Scorer | Sequence[heeler.Scorer]
    name: str | None = None

    def __post_init__(self) -> None:
        given = [self.scorers] if isinstance(self.scorers, heeler.Scorer) else self.scorers
        self._case = heeler.TestCase("evaluation", given)

    def get_default_evaluation_name(self) -> str:
        scorers = self._case.scorers
        return self.name or (scorers[0].kind if len(scorers) == 1 else "heeler")

    def build_serialization_arguments(self) -> dict[str, Any]:
        """Reports and spans keep these. A scorer's parameters stay out, as they may be secrets."""
        return {"scorers": [scorer.kind for scorer in self._case.scorers]}

    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluationReason:
        # A scorer may wait for a judge, and the other cases are running on this loop.
        return await to_thread.run_sync(self._judge, ctx)

    def _judge(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluationReason:
        try:
            if (trace := trace_of(ctx)) is None:
                return EvaluationReason(False, _NO_TRACE)
            report = heeler.run([heeler.EvalRun(self._case, trace)])
        except Exception as error:
            why = masked_text(repr(error))
            return EvaluationReason(False, f"error: the run could not be checked: {why}")
        reason = dedent(heeler.format_run(report.cases[0].results[0]))
        return EvaluationReason(report.passed, reason)
