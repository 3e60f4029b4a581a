"""Heeler's scorers as one of Inspect's."""

from collections.abc import Mapping, Sequence
from textwrap import dedent

from anyio import to_thread
from inspect_ai.log import transcript
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer, stderr
from inspect_ai.solver import TaskState

import heeler
from heeler_inspect._events import trace_of_events
from heeler_inspect._samples import replayed_trace


def heeler_scorer(scorers: heeler.Scorer | Sequence[heeler.Scorer]) -> Scorer:
    """Return a scorer, named "heeler", for which a sample is correct if its run passes them all.

    A run that is inconclusive, or breaks a scorer, is incorrect: unscored, it would drop out of
    the accuracy. The score's metadata has the run's ``status`` and each of its ``checks``.
    """
    return scorer_of([scorers] if isinstance(scorers, heeler.Scorer) else scorers, {})


def scorer_of(
    scorers: Sequence[heeler.Scorer], unmasked: Mapping[object, heeler.AgentTrace]
) -> Scorer:
    """Where ``unmasked`` has a trace under a sample's id, that is checked in the sample's place."""
    case = heeler.TestCase("sample", scorers)

    # With no parameters, since Inspect would write them to its log, and they may be secrets.
    @scorer(metrics=[accuracy(), stderr()], name="heeler")
    def build() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            trace = (
                unmasked.get(state.sample_id)
                or replayed_trace(state)
                or trace_of_events(state, transcript().events)
            )
            # A scorer may wait for a judge, and the other samples are running on this loop.
            report = await to_thread.run_sync(heeler.run, [heeler.EvalRun(case, trace)])
            return _score(report.cases[0].results[0])

        return score

    return build()


def _score(run: heeler.RunResult) -> Score:
    checks = [
        {"kind": check.kind, "status": check.result.status, "score": check.result.score}
        for check in run.checks
    ]
    return Score(
        value=CORRECT if run.passed else INCORRECT,
        explanation=dedent(heeler.format_run(run)),
        metadata={"status": run.status, "checks": checks},
    )
