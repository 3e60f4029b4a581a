"""The ways in: a list of runs, a suite, or one assertion."""

import os
from collections.abc import Iterable, Sequence

from heeler._errors import HeelerError, unknown
from heeler._reading.paths import StrPath
from heeler._reports.lines import plain, run_lines
from heeler._reports.report import Report
from heeler._reports.results import CaseResult, RunResult
from heeler._runner.dealing import Dealer, Traces
from heeler._runner.scoring import Scoreboard
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler._suites.case import EvalRun, TestCase, case_of
from heeler._suites.load import load_suite

Suite = Iterable[TestCase | EvalRun]


def run(
    eval_runs: Iterable[EvalRun], *, fail_fast: bool = False, allow_inconclusive: bool = False
) -> Report:
    """Check each trace against its case."""
    return run_suite(eval_runs, fail_fast=fail_fast, allow_inconclusive=allow_inconclusive)


def run_suite(
    suite: StrPath | Suite,
    *,
    traces: Traces | None = None,
    format: str | None = None,
    tags: Sequence[str] = (),
    fail_fast: bool = False,
    allow_inconclusive: bool = False,
) -> Report:
    """Do what ``heeler run`` does. ``suite`` is a path, or what ``load_suite`` returns.

    ``traces`` are paths or traces, and take the place of those that the cases name. With ``tags``,
    only cases that have one of them run.
    """
    items = _tagged(_items(suite), tags)
    board, dealer = Scoreboard(items), Dealer(items, traces, format)
    complete = True
    for case, trace in dealer.deal():
        result = board.record(case, trace)
        if fail_fast and _dooms(case, result, allow_inconclusive=allow_inconclusive):
            complete = False
            break
    return Report(
        cases=board.results(complete=complete),
        unchecked_traces=dealer.unchecked(),
        complete=complete,
        allow_inconclusive=allow_inconclusive,
    )


def assert_evaluates(
    trace: AgentTrace,
    scorers: Sequence[Scorer],
    *,
    name: str = "agent evaluation",
    allow_inconclusive: bool = False,
) -> CaseResult:
    """Raise AssertionError, with each failure and its evidence, unless the trace passes."""
    __tracebackhide__ = True
    report = run([EvalRun(TestCase(name, scorers), trace)], allow_inconclusive=allow_inconclusive)
    [case] = report.cases
    if not report.passed:
        failures = plain(run_lines(case.results[0], verbose=False))
        raise AssertionError(f"{name}: {case.status}\n{failures}")
    return case


def _items(suite: StrPath | Suite) -> list[TestCase | EvalRun]:
    if isinstance(suite, str | os.PathLike):
        return load_suite(suite)
    items = list(suite) if isinstance(suite, Iterable) else [suite]
    for item in items:
        if not isinstance(item, TestCase | EvalRun):
            raise HeelerError(f"expected EvalRuns or TestCases, not {type(item).__name__}")
    if not items:
        raise HeelerError("there are no cases, so nothing would be checked")
    return items


def _tagged(items: list[TestCase | EvalRun], tags: Sequence[str]) -> list[TestCase | EvalRun]:
    if isinstance(tags, str):
        raise HeelerError("tags must be a list, not one string")
    known = {tag for item in items for tag in case_of(item).tags}
    for tag in tags:
        if tag not in known:
            raise HeelerError(unknown("tag", tag, known))
    return [item for item in items if not tags or set(tags) & set(case_of(item).tags)]


def _dooms(case: TestCase, result: RunResult, *, allow_inconclusive: bool) -> bool:
    """Say whether this one run means that the suite cannot pass."""
    strict = case.pass_threshold == 1 or result.status == "error"
    status = result.status if strict else result.critical_status
    return status != "pass" and not (allow_inconclusive and status == "inconclusive")
