"""From good runs to a suite: group them, propose checks, keep those that hold, and prove it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from heeler._errors import HeelerError, ProblemsError
from heeler._files import write_whole
from heeler._language.words import words
from heeler._schema.trace import AgentTrace
from heeler._text import counted, listing
from heeler_toolkit._runner.run import run_suite
from heeler_toolkit._suggesting.checks import Case, Check
from heeler_toolkit._suggesting.discretion import without_secrets
from heeler_toolkit._suggesting.of_approval import joined
from heeler_toolkit._suggesting.of_arguments import argument_checks
from heeler_toolkit._suggesting.of_runs import budget_checks, conduct_checks
from heeler_toolkit._suggesting.of_tools import either_task, tool_checks
from heeler_toolkit._suggesting.pruning import pruned
from heeler_toolkit._suggesting.runs import ENOUGH, SEVERAL, Runs
from heeler_toolkit._suggesting.survey import Survey
from heeler_toolkit._suggesting.tasks import INPUT, Grouping, Tasks, choice_of, value_of
from heeler_toolkit._suggesting.trial import Trial
from heeler_toolkit._suggesting.writing import as_yaml
from heeler_toolkit._suites.catalogue import Catalogue
from heeler_toolkit._suites.data_suite import DataSuite

_EVERY_RUN = "every-run"
_WORDS_IN_AN_ID = 6


class Suggestion(NamedTuple):
    yaml: str
    runs: int
    cases: int
    checks: int
    warnings: list[str]


def suggest(traces: Iterable[AgentTrace]) -> Suggestion:
    """Write a suite that passes on the traces. One of its cases takes every run."""
    runs = Runs(traces)
    tasks, trial = Tasks(runs), Trial(runs, runs.numbers)
    grouping, survey = tasks.grouping(), Survey(runs.each(runs.numbers))
    proposed = [
        *tool_checks(survey, frozenset()),
        *(() if grouping else either_task(survey, tasks.kinds)),
        *argument_checks(survey, frozenset()),
        *conduct_checks(survey),
        *budget_checks(survey),
    ]
    held = joined(trial.holding(proposed), survey.runs, trial.holds)
    general = Case(_EVERY_RUN, {"select": {}}, pruned(held))
    warnings = [*runs.warnings, *(f"left out {name}: {why}" for name, why in trial.dropped.items())]
    warnings += (f"made {name} optional: {why}" for name, why in trial.excused.items())
    if not general.checks:
        raise ProblemsError(
            "no check holds on all these runs, so there is no suite", *warnings[:SEVERAL]
        )
    warnings += _shortfalls(survey, untold=grouping is None and tasks.are_several)

    if grouping is None and tasks.share_one_input and survey.runs > 1:
        grouping = Grouping(INPUT, [list(runs.numbers)], frozenset(), frozenset())
    own = _task_cases(runs, grouping, general.checks, trial.dropped) if grouping else []
    if len(own) > 1:
        _widen_safety_checks(own, general, trial, survey.runs)
        own = [case for case in own if case.checks]
    # A case that is run alone, or with --agent, meets no other case's checks.
    shared = [check for check in general.checks if own and check.is_for_safety]
    if own and "input" in own[0].choice:  # with --agent, every case needs an input
        general.choice = {**own[0].choice, "select": {}}
        if not tasks.share_one_input:
            shared = general.checks
    elif tasks.share_one_input and all(without_secrets([runs[0].input], [runs[0]])):
        general.choice = {"input": runs[0].input, "select": {}}
    general.checks = [check for check in general.checks if check not in shared]

    cases = [general, *own]
    text = as_yaml(cases, shared, survey.runs)
    _prove(text, runs)
    checks = len(shared) + sum(len(case.checks) for case in cases)
    return Suggestion(text, survey.runs, len(cases), checks, warnings)


def _shortfalls(survey: Survey, *, untold: bool) -> Iterator[str]:
    if "total_tokens" not in survey.peaks:
        yield "no token budget: no run records its usage"
    if survey.runs < ENOUGH:
        yield (
            f"too few runs to generalise from ({survey.runs}, where {ENOUGH} would do): "
            "some checks may be too strict, and there is no latency budget"
        )
    if untold:
        yield (
            "the runs seem to be of different tasks, but no input, name or metadata that recurs "
            "tells which; give each a `task` in its metadata to get a case for each"
        )


def _task_cases(
    runs: Runs, grouping: Grouping, general: Sequence[Check], dropped: Collection[str]
) -> list[Case]:
    """Give each task what holds for it beyond the ``general`` checks, or was ``dropped`` there."""
    cases, taken = [], {_EVERY_RUN}
    for numbers in grouping.groups:
        first = runs[numbers[0]]
        choice = choice_of(grouping.label, first)
        if not all(without_secrets([choice], [first])):
            continue
        survey = Survey(runs.each(numbers), one_input=grouping.label == INPUT)
        is_small = survey.runs < ENOUGH
        unsettled = grouping.unsettled & {*survey.tools, *grouping.incidental}
        unsettled = unsettled if is_small else frozenset()
        retried = (c for c in conduct_checks(survey) if c.is_for_safety or not is_small)
        proposed = [
            *tool_checks(survey, unsettled),
            *argument_checks(survey, unsettled),
            *(check for check in retried if check.title in dropped),
            *budget_checks(survey),
        ]
        trial = Trial(runs, numbers)
        if checks := pruned(joined(trial.holding(proposed), survey.runs, trial.holds), general):
            value = str(value_of(grouping.label, first))
            name = value if words(value)[0][0].isalpha() else f"task {value}"
            cases.append(Case(_new_id(name, taken), choice, checks))
    return cases


def _widen_safety_checks(cases: list[Case], general: Case, trial: Trial, runs: int) -> None:
    """Give the ``general`` case each safety check of a task that holds on all the runs.

    Among all the runs a task's own may be too few to suggest it, and yet a run of another task, or
    of a new one, must not be free to do what it forbids.
    """
    for check in (check for case in cases for check in case.checks if check.is_for_safety):
        for rest in pruned([check], general.checks):
            if trial.holds(rest):
                shown = f"fails none of {counted(runs, 'run')}"
                general.checks.append(replace(rest, support=shown))
    for case in cases:
        case.checks = pruned(case.checks, general.checks)


def _new_id(name: str, taken: set[str]) -> str:
    case_id = stem = "-".join(words(name)[:_WORDS_IN_AN_ID])
    number = 1
    while case_id in taken:
        number += 1
        case_id = f"{stem}-{number}"
    taken.add(case_id)
    return case_id


def _prove(text: str, runs: Runs) -> None:
    """Run the very text that will be written, as ``heeler run`` would."""
    with TemporaryDirectory(prefix="heeler-") as folder:
        write_whole(path := Path(folder, "suggested.yaml"), [text.encode()])
        cases = DataSuite(path, Catalogue([], {})).cases([])
    report = run_suite(cases, traces=runs.each(runs.numbers))
    if not report.passed or report.unchecked_traces:
        failing = listing(case.name for case in report.cases if not case.passed)
        problem = f"the suggested suite does not pass on its own runs ({failing})"
        raise HeelerError(f"{problem}; this is a fault in Heeler")
