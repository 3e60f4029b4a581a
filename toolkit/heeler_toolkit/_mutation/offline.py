"""Taking the judges out of a suite, so that mutating it calls no model.

A judge is replaced and not removed, so that its case still takes the same runs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from heeler._results.result import ScoreResult, passed
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler._scorers.combinations import AllOf
from heeler_toolkit._judge.scorer import LLMJudge
from heeler_toolkit._suites.case import EvalRun, TestCase, case_of, turns_of


def without_judges(
    suite: Sequence[TestCase | EvalRun],
) -> tuple[list[TestCase | EvalRun], list[str]]:
    """Return the suite, and the names of the cases that had a judge."""
    # Several EvalRuns may share one case object, and must then share its replacement.
    cases = {id(case): case for case in map(case_of, suite)}
    judged = {key: case for key, case in cases.items() if any(map(_has_a_judge, checks_of(case)))}
    cases |= {key: _offline_case(case) for key, case in judged.items()}
    items = [
        EvalRun(cases[id(item.case)], item.trace) if isinstance(item, EvalRun) else cases[id(item)]
        for item in suite
    ]
    return items, list(dict.fromkeys(case.name for case in judged.values()))


def checks_of(case: TestCase) -> list[Scorer]:
    """Return a case's own checks, and those of its turns."""
    return [*case.scorers, *(scorer for turn in turns_of(case) for scorer in turn.scorers)]


def _offline_case(case: TestCase) -> TestCase:
    turns = [replace(turn, scorers=list(map(_offline, turn.scorers))) for turn in turns_of(case)]
    return replace(case, scorers=list(map(_offline, case.scorers)), turns=turns or None)


def _offline(scorer: Scorer) -> Scorer:
    if not _has_a_judge(scorer):
        return scorer
    # The other parts of an AllOf can fail it alone. Any other check depends on its judge.
    if type(scorer) is AllOf:
        return replace(scorer, scorers=list(map(_offline, scorer.scorers)))
    return _LeftOut()


class _LeftOut(Scorer):
    """Stands in for a judge, and lets every fault through."""

    def score(self, trace: AgentTrace) -> ScoreResult:
        return passed("it calls a model, and is left out")


def _has_a_judge(scorer: Scorer) -> bool:
    return isinstance(scorer, LLMJudge) or any(map(_has_a_judge, _inner_scorers(scorer)))


def _inner_scorers(scorer: Scorer) -> Iterator[Scorer]:
    """Yield the scorers in a scorer's attributes, where a user's own class may keep them too."""
    for value in vars(scorer).values():
        if isinstance(value, dict):
            items = list(value.values())
        elif isinstance(value, list | tuple):
            items = list(value)
        else:
            items = [value]
        yield from (item for item in items if isinstance(item, Scorer) and item is not scorer)
