"""The ways in: a list of runs, a suite, or one assertion."""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing

from heeler._errors import HeelerError, unknown
from heeler._reading.paths import StrPath
from heeler._reading.reader import Options, settle
from heeler._reports.cases import CaseResult
from heeler._reports.lines import plain, run_lines
from heeler._reports.progress import terminal_progress
from heeler._reports.report import Report
from heeler._reports.results import Verdict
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
    mapping: StrPath | None = None,
    skip_bad: bool = False,
    tags: Sequence[str] = (),
    fail_fast: bool = False,
    allow_inconclusive: bool = False,
    workers: int = 1,
    scheduler: str | None = None,
    progress: bool = False,
) -> Report:
    """Do what ``heeler run`` does. ``suite`` is a path, or what ``load_suite`` returns.

    ``traces`` are paths or traces, and take the place of those that the cases name. With ``tags``,
    only cases that have one of them run. Files are converted and checked in ``workers`` processes,
    or on the Dask cluster at ``scheduler``. ``progress`` shows a bar, on a terminal.
    """
    items = _tagged(_items(suite), tags)
    board, complete = Scoreboard(items), True
    with terminal_progress(wanted=progress) as tick:
        options = Options(format, mapping, workers, scheduler, tick)
        dealer = Dealer(items, traces, options)
        with closing(dealer.deal()) as runs:
            for checked in runs:
                board.record(checked)
                if fail_fast and _dooms(
                    board.cases[checked.case], checked.entry.verdict, allow_inconclusive
                ):
                    complete = False
                    break
    if skip_bad:
        settle(dealer.bad_records(), skip_bad=True, any_read=True)
    return Report(
        cases=board.results(complete=complete),
        unchecked_traces=dealer.unchecked(),
        complete=complete,
        allow_inconclusive=allow_inconclusive,
        bad_records=dealer.bad_records(),
        skip_bad=skip_bad,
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


def _dooms(case: TestCase, result: Verdict, allow_inconclusive: bool) -> bool:
    """Say whether this one run means that the suite cannot pass."""
    strict = case.pass_threshold == 1 or result.status == "error"
    status = result.status if strict else result.critical_status
    return status != "pass" and not (allow_inconclusive and status == "inconclusive")
