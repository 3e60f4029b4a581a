"""From good runs to a suite: group them, propose checks, keep those that hold, and run the result.

One general case takes every run, so that a run of a new task is still checked. If the runs are of
tasks that a suite can tell apart, each also gets a case with what holds for it alone.
"""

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
from heeler_toolkit._suggesting.draft import Case, Check, suite_yaml
from heeler_toolkit._suggesting.privacy import is_free_of_secrets
from heeler_toolkit._suggesting.proposals import (
    argument_checks,
    budget_checks,
    conduct_checks,
    either_task,
    tool_checks,
)
from heeler_toolkit._suggesting.pruning import pruned
from heeler_toolkit._suggesting.survey import ENOUGH, Runs, Survey
from heeler_toolkit._suggesting.tasks import INPUT, Grouping, Tasks, Tools
from heeler_toolkit._suggesting.trial import Trial
from heeler_toolkit._suites.catalogue import Catalogue
from heeler_toolkit._suites.data_suite import DataSuite

_GENERAL_CASE = "every-run"
_WORDS_IN_AN_ID = 6
_MOST_REASONS = 5


class Suggestion(NamedTuple):
    yaml: str
    runs: int
    cases: int
    checks: int
    warnings: list[str]


def suggest(traces: Iterable[AgentTrace]) -> Suggestion:
    """Write a suite that passes on the traces."""
    runs = Runs(traces)
    survey = Survey(runs)
    tasks = Tasks(runs)
    grouping = tasks.grouping()

    proposed = list(tool_checks(survey))
    if grouping is None:
        proposed += either_task(survey, tasks.by_main_tool)
    proposed += [*argument_checks(survey), *conduct_checks(survey), *budget_checks(survey)]
    trial = Trial(runs, runs.numbers)
    general = Case(_GENERAL_CASE, {"select": {}}, pruned(trial.holding_checks(proposed)))
    warnings = [*runs.warnings, *_trial_warnings(trial)]
    if not general.checks:
        raise ProblemsError(
            "no check holds on all these runs, so there is no suite", *warnings[:_MOST_REASONS]
        )
    warnings += _survey_warnings(survey, tasks, grouping)

    if grouping is None and tasks.share_one_input and survey.runs > 1:
        grouping = Grouping(INPUT, [list(runs.numbers)])
    task_cases = _task_cases(runs, grouping, general.checks, trial.dropped) if grouping else []
    if len(task_cases) > 1:
        _widen_safety_checks(task_cases, general, trial, survey.runs)
        task_cases = [case for case in task_cases if case.checks]
    _give_an_input(general, task_cases, tasks, runs)
    shared = _shared_checks(general, task_cases, tasks)
    general.checks = [check for check in general.checks if check not in shared]

    cases = [general, *task_cases]
    text = suite_yaml(cases, shared, survey.runs)
    _require_a_pass(text, runs)
    checks = len(shared) + sum(len(case.checks) for case in cases)
    return Suggestion(text, survey.runs, len(cases), checks, warnings)


def _trial_warnings(trial: Trial) -> Iterator[str]:
    for title, why in trial.dropped.items():
        yield f"left out {title}: {why}"
    for title, why in trial.made_optional.items():
        yield f"made {title} optional: {why}"


def _survey_warnings(survey: Survey, tasks: Tasks, grouping: Grouping | None) -> Iterator[str]:
    if "total_tokens" not in survey.peaks:
        yield "no token budget: no run records its usage"
    if survey.runs < ENOUGH:
        yield (
            f"too few runs to generalise from ({survey.runs}, where {ENOUGH} would do): "
            "some checks may be too strict, and there is no latency budget"
        )
    if tasks.are_several and grouping is None:
        yield (
            "the runs seem to be of different tasks, but no input, name or metadata that recurs "
            "tells which; give each a `task` in its metadata to get a case for each"
        )


def _task_cases(
    runs: Runs, grouping: Grouping, general: Sequence[Check], dropped: Collection[str]
) -> list[Case]:
    """Give a case to each task that has some check beyond the ``general`` ones."""
    cases: list[Case] = []
    for numbers in grouping.groups:
        first = runs[numbers[0]]
        selection = grouping.label.selection(first)
        if not is_free_of_secrets(selection, first):
            continue
        survey = Survey(runs.each(numbers), one_input=grouping.label == INPUT)
        proposed = list(_task_proposals(survey, grouping, dropped))
        if checks := pruned(Trial(runs, numbers).holding_checks(proposed), general):
            taken = {_GENERAL_CASE, *(case.id for case in cases)}
            case_id = _new_id(str(grouping.label.value_in(first)), taken)
            cases.append(Case(case_id, selection, checks))
    return cases


def _task_proposals(
    survey: Survey, grouping: Grouping, dropped: Collection[str]
) -> Iterator[Check]:
    """Propose a task's checks.

    A check on conduct is proposed only if it was ``dropped`` from the general case, since it may
    still hold for this task. A task with fewer than ten runs may also use the grouping's
    ``general_tools``, though its own runs do not.
    """
    has_few_runs = survey.runs < ENOUGH
    optional_tools: Tools = frozenset()
    if has_few_runs:  # too few to show which tools are optional, so other tasks' runs decide
        optional_tools = grouping.optional_tools & {*survey.tools, *grouping.general_tools}
    yield from tool_checks(survey, optional_tools)
    yield from argument_checks(survey, optional_tools)
    for check in conduct_checks(survey):
        if check.title in dropped and (check.is_for_safety or not has_few_runs):
            yield check
    yield from budget_checks(survey)


def _new_id(label: str, taken: set[str]) -> str:
    """Name a case by the first words of its label, with a number if that name is taken."""
    label_words = words(label)
    if not label_words[0][0].isalpha():
        label_words = words(f"task {label}")
    name = "-".join(label_words[:_WORDS_IN_AN_ID])
    case_id = name
    number = 1
    while case_id in taken:
        number += 1
        case_id = f"{name}-{number}"
    return case_id


def _widen_safety_checks(cases: list[Case], general: Case, trial: Trial, runs: int) -> None:
    """Move to the ``general`` case each safety check of a task that holds on all the runs.

    The survey of all the runs may not have proposed the check, if its task is a small part of them.
    Yet a run of another task, or of a new one, must not be free to do what the check forbids.
    """
    comment = f"fails none of {counted(runs, 'run')}"
    for check in [check for case in cases for check in case.checks if check.is_for_safety]:
        for remainder in pruned([check], general.checks):
            if trial.holds(remainder):
                general.checks.append(replace(remainder, comment=comment))
    for case in cases:
        case.checks = pruned(case.checks, general.checks)


def _give_an_input(general: Case, task_cases: list[Case], tasks: Tasks, runs: Runs) -> None:
    """Give the general case an input if there is one to give, since ``--agent`` needs it."""
    if task_cases and "input" in task_cases[0].selection:
        general.selection = task_cases[0].selection | general.selection
    elif tasks.share_one_input and is_free_of_secrets(runs[0].input, runs[0]):
        general.selection = {"input": runs[0].input} | general.selection


def _shared_checks(general: Case, task_cases: list[Case], tasks: Tasks) -> list[Check]:
    """Return the general checks to write above the cases, where they apply to each of them.

    A case that is run alone, or with ``--agent``, meets no other case's checks. So those for safety
    are always shared, and all are if the cases can each run an agent on an input of their own.
    """
    if not task_cases:
        return []
    if "input" in task_cases[0].selection and not tasks.share_one_input:
        return general.checks
    return [check for check in general.checks if check.is_for_safety]


def _require_a_pass(text: str, runs: Runs) -> None:
    """Run the very text that will be written, as ``heeler run`` would."""
    with TemporaryDirectory(prefix="heeler-") as folder:
        path = Path(folder, "suggested.yaml")
        write_whole(path, [text.encode()])
        cases = DataSuite(path, Catalogue([], {})).cases([])
    report = run_suite(cases, traces=iter(runs))
    if not report.passed or report.unchecked_traces:
        failing = listing(case.name for case in report.cases if not case.passed)
        problem = f"the suggested suite does not pass on its own runs ({failing})"
        raise HeelerError(f"{problem}; this is a fault in Heeler")
