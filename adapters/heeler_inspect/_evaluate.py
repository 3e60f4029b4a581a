"""Evaluating recorded runs in Inspect."""

from collections.abc import Iterable, Sequence
from typing import Any

import inspect_ai
from inspect_ai.log import EvalLog
from inspect_ai.scorer import Scorer
from inspect_ai.solver import Solver

import heeler
from heeler_inspect._replay import replay
from heeler_inspect._samples import TargetOf, traces_to_dataset
from heeler_inspect._scorer import heeler_scorer


def evaluate_with_inspect(
    traces: Iterable[heeler.AgentTrace],
    scorers: Sequence[heeler.Scorer | Scorer],
    *,
    target: TargetOf | None = None,
    solver: Solver | list[Solver] | None = None,
    name: str = "heeler",
    **options: Any,
) -> EvalLog:
    """Score traces with Heeler's scorers, Inspect's, or both, and return Inspect's log.

    The runs are scored as they were recorded, and no model is called, unless a ``solver`` is given
    to answer their inputs afresh. ``options``, such as ``model``, go to ``inspect_ai.eval``.
    """
    task = inspect_ai.Task(
        dataset=traces_to_dataset(traces, target=target, name=name),
        solver=replay() if solver is None else solver,
        scorer=_for_inspect(scorers),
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


def _for_inspect(scorers: Sequence[heeler.Scorer | Scorer]) -> list[Scorer]:
    if not isinstance(scorers, list | tuple) or not scorers:
        raise heeler.HeelerError("scorers must be a list with at least one scorer")
    ours = [scorer for scorer in scorers if isinstance(scorer, heeler.Scorer)]
    theirs = [scorer for scorer in scorers if not isinstance(scorer, heeler.Scorer)]
    for scorer in theirs:
        if isinstance(scorer, type) or not callable(scorer):
            raise heeler.HeelerError(f"{scorer!r} is not a scorer of Heeler's or of Inspect's")
    return [heeler_scorer(ours), *theirs] if ours else theirs
