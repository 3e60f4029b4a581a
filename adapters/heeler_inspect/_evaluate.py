"""Evaluating recorded runs in Inspect."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import inspect_ai
from inspect_ai.log import EvalLog
from inspect_ai.scorer import Scorer
from inspect_ai.solver import Solver

import heeler
from heeler_inspect._samples import Keep, TargetOf, recorded_trace, replay, traces_to_dataset
from heeler_inspect._scorer import scorer_of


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
    ours, theirs = _sorted_out(scorers)
    traces = list(traces) if isinstance(traces, Iterator) else traces
    dataset = traces_to_dataset(traces, target=target, name=name, keep=keep, masked_by=ours)
    unmasked: dict[object, heeler.AgentTrace] = {}
    for sample, real in zip(
        dataset, traces_to_dataset(traces, target=target, keep="all"), strict=True
    ):
        if solver is None:
            unmasked[sample.id] = recorded_trace(real.metadata or {})
        else:
            sample.input, sample.target = real.input, real.target
    task = inspect_ai.Task(
        dataset=dataset,
        solver=replay() if solver is None else solver,
        scorer=[scorer_of(ours, unmasked), *theirs] if ours else theirs,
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


def _sorted_out(
    scorers: Sequence[heeler.Scorer | Scorer],
) -> tuple[list[heeler.Scorer], list[Scorer]]:
    """Return Heeler's scorers, and then Inspect's."""
    if not isinstance(scorers, list | tuple) or not scorers:
        raise heeler.HeelerError("scorers must be a list with at least one scorer")
    ours = [scorer for scorer in scorers if isinstance(scorer, heeler.Scorer)]
    theirs = [scorer for scorer in scorers if not isinstance(scorer, heeler.Scorer)]
    for scorer in theirs:
        if isinstance(scorer, type) or not callable(scorer):
            raise heeler.HeelerError(f"{scorer!r} is not a scorer of Heeler's or of Inspect's")
    return ours, theirs
