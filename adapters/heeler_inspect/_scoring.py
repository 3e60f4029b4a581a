"""Heeler's scorers as one of Inspect's, and evaluating recorded runs with both kinds.

Inspect writes every sample to its log, so the samples have their secrets masked. Heeler's scorers
are given the unmasked traces separately, since a check for leaks needs the real values.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from textwrap import dedent
from typing import Any

import inspect_ai
from anyio import to_thread
from inspect_ai.log import EvalLog, transcript
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer, stderr
from inspect_ai.solver import Solver, TaskState

import heeler
from heeler_inspect._events import trace_of_events
from heeler_inspect._samples import (
    Keep,
    TargetOf,
    recorded_trace,
    replay,
    replayed_trace,
    traces_to_dataset,
)


def heeler_scorer(scorers: heeler.Scorer | Sequence[heeler.Scorer]) -> Scorer:
    """Return a scorer, named "heeler", for which a sample is correct if its run passes them all.

    A run that is inconclusive, or breaks a scorer, is incorrect: unscored, it would drop out of
    the accuracy. The score's metadata has the run's ``status`` and each of its ``checks``.
    """
    return _scorer_of([scorers] if isinstance(scorers, heeler.Scorer) else scorers, {})


def evaluate_with_inspect(
    traces: Iterable[heeler.AgentTrace],
    scorers: Sequence[heeler.Scorer | Scorer],
    *,
    target: TargetOf | None = None,
    solver: Solver | list[Solver] | None = None,
    name: str = "heeler",
    keep: Keep = "redacted",
    **options: Any,
) -> EvalLog:
    """Score traces with Heeler's scorers, Inspect's, or both, and return Inspect's log.

    The runs are scored as they were recorded, and no model is called, unless a ``solver`` is given
    to answer their inputs afresh. ``options``, such as ``model``, go to ``inspect_ai.eval``.

    The log has the recorded runs with their secrets masked. Heeler's scorers see the real values,
    and a ``solver`` is given the real input and target, or it would be set another task.
    """
    heeler_scorers, inspect_scorers = _split_by_framework(scorers)
    traces = list(traces) if isinstance(traces, Iterator) else traces
    dataset = traces_to_dataset(
        traces, target=target, name=name, keep=keep, masked_by=heeler_scorers
    )
    unmasked: dict[object, heeler.AgentTrace] = {}
    real_dataset = traces_to_dataset(traces, target=target, keep="all")
    for sample, real in zip(dataset, real_dataset, strict=True):
        if solver is None:
            unmasked[sample.id] = recorded_trace(real.metadata or {})
        else:
            sample.input = real.input
            sample.target = real.target
    task = inspect_ai.Task(
        dataset=dataset,
        solver=replay() if solver is None else solver,
        scorer=[_scorer_of(heeler_scorers, unmasked), *inspect_scorers]
        if heeler_scorers
        else inspect_scorers,
        name=name,
    )
    if isinstance(options.get("model"), list):
        raise heeler.HeelerError("model must be one model, since one log is returned")
    no_model: dict[str, Any] = {"model": None} if solver is None else {}
    [log] = inspect_ai.eval(task, **{**no_model, **options})
    if log.status != "success":
        why = log.error.message if log.error else log.status
        raise heeler.HeelerError(f"Inspect did not finish: {why}; its log is {log.location}")
    return log


def _split_by_framework(
    scorers: Sequence[heeler.Scorer | Scorer],
) -> tuple[list[heeler.Scorer], list[Scorer]]:
    """Return Heeler's scorers, and then Inspect's."""
    if not isinstance(scorers, list | tuple) or not scorers:
        raise heeler.HeelerError("scorers must be a list with at least one scorer")
    heeler_scorers = [scorer for scorer in scorers if isinstance(scorer, heeler.Scorer)]
    inspect_scorers = [scorer for scorer in scorers if not isinstance(scorer, heeler.Scorer)]
    for given in inspect_scorers:
        if isinstance(given, type) or not callable(given):
            raise heeler.HeelerError(f"{given!r} is not a scorer of Heeler's or of Inspect's")
    return heeler_scorers, inspect_scorers


def _scorer_of(
    scorers: Sequence[heeler.Scorer], unmasked: Mapping[object, heeler.AgentTrace]
) -> Scorer:
    """Make one Inspect scorer of Heeler's. ``unmasked`` has the real traces, by sample id."""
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
