"""A suite with nothing in it that calls a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from heeler._results.result import ScoreResult, passed
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler._scorers.combinations import AllOf
from heeler_toolkit._judge.scorer import LLMJudge
from heeler_toolkit._suites.case import EvalRun, TestCase, case_of, turns_of


class _LeftOut(Scorer):
    """Stands in for a judge. Its case still takes its runs, whose faults it then lets through."""

    def score(self, trace: AgentTrace) -> ScoreResult:
        return passed("it calls a model, and is left out")


def without_judges(
    suite: Sequence[TestCase | EvalRun],
) -> tuple[list[TestCase | EvalRun], list[str]]:
    """Return the suite, and the names of the cases that had a judge."""
    cases = {id(case): case for case in map(case_of, suite)}
    judged = {key: case for key, case in cases.items() if any(map(_asks_a_model, checks_of(case)))}
    cases |= {key: _offline_case(case) for key, case in judged.items()}
    items = [
        EvalRun(cases[id(item.case)], item.trace) if isinstance(item, EvalRun) else cases[id(item)]
        for item in suite
    ]
    return items, list(dict.fromkeys(case.name for case in judged.values()))


def checks_of(case: TestCase) -> list[Scorer]:
    return [*case.scorers, *(scorer for turn in turns_of(case) for scorer in turn.scorers)]


def _offline_case(case: TestCase) -> TestCase:
    turns = [replace(turn, scorers=list(map(_offline, turn.scorers))) for turn in turns_of(case)]
    return replace(case, scorers=list(map(_offline, case.scorers)), turns=turns or None)


def _offline(scorer: Scorer) -> Scorer:
    """The other parts of an AllOf can fail it alone. In any other check, the judge has a say."""
    if not _asks_a_model(scorer):
        return scorer
    if type(scorer) is AllOf:
        return replace(scorer, scorers=list(map(_offline, scorer.scorers)))
    return _LeftOut()


def _asks_a_model(scorer: Scorer) -> bool:
    return isinstance(scorer, LLMJudge) or any(map(_asks_a_model, _held_by(scorer)))


def _held_by(scorer: Scorer) -> Iterator[Scorer]:
    for value in vars(scorer).values():
        held = value.values() if isinstance(value, dict) else value
        items = held if isinstance(value, dict | list | tuple) else [value]
        yield from (item for item in items if isinstance(item, Scorer) and item is not scorer)
