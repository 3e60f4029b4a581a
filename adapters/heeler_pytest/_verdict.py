"""How a test's runs add up to one verdict.

The verdict is reported as one of the runs, so xfail, tracebacks and output work as for any test.
"""

from collections import Counter
from collections.abc import Iterator
from functools import reduce
from operator import and_
from typing import Literal, NamedTuple
from unittest import SkipTest

import pytest

from heeler import Report, RunResult
from heeler_pytest._marker import Plan
from heeler_pytest._sections import add_section

_EXCUSES = (pytest.skip.Exception, pytest.xfail.Exception, SkipTest)
_LONGEST_REASON = 160


class Phase(NamedTuple):
    info: pytest.CallInfo[None]
    report: pytest.TestReport


class Run(NamedTuple):
    number: int
    setup: Phase
    call: Phase | None
    assertions: list[Report]

    @property
    def last(self) -> Phase:
        return self.call or self.setup

    @property
    def outcome(self) -> Literal["passed", "failed", "skipped", "error"]:
        """What happened, before an xfail marker reinterprets it."""
        info, report = self.last
        if info.excinfo and info.excinfo.errisinstance(_EXCUSES):
            return "skipped"
        if self.call is None:
            return "error"
        as_hoped = report.passed or _is_strict_xpass(report)
        return "passed" if as_hoped and not info.excinfo and not self.grave_faults else "failed"

    @property
    def ends_the_test(self) -> bool:
        """A fixture is broken, or the test was skipped before it ever began."""
        return self.outcome == "error" or (self.number == 1 and self.call is None)

    @property
    def failures(self) -> list[RunResult]:
        return [report.cases[0].results[0] for report in self.assertions if not report.passed]

    @property
    def grave_faults(self) -> list[str]:
        """What no threshold excuses, even if the test caught its AssertionError."""
        return [
            f"the check {check.kind} broke"
            if check.result.status == "error"
            else f"the critical check {check.kind} did not hold"
            for result in self.failures
            for check in result.checks
            if check.result.status == "error"
            or (check.critical and not (check.result.passed or check.excused))
        ]

    @property
    def critical_checks(self) -> Counter[str]:
        results = (report.cases[0].results[0] for report in self.assertions)
        return Counter(c.kind for result in results for c in result.checks if c.critical)


def decide(runs: list[Run], plan: Plan) -> Run:
    """Return the run that stands for the test, with the verdict written on its report."""
    passing = [run for run in runs if run.outcome == "passed"]
    grave = list(_grave_faults(runs, passing))
    if runs[-1].outcome == "error":
        if runs[-1].setup.report.failed and len(runs) > 1:
            add_section(runs[-1].setup.report, "heeler: the runs", _listing(runs))
        return runs[-1]
    if not grave and all(run.outcome == "skipped" for run in runs):
        return runs[0]

    rate = f"{len(passing)} of {len(runs)} runs passed, {plan.pass_threshold * 100:.4g}% needed"
    if grave:
        shown, fault = grave[0]
        rate += f", but in run {shown.number} {fault}"
        _fail(shown, runs, rate)
    elif not passing or len(passing) < plan.pass_threshold * len(runs) - 1e-9:
        shown = min(runs, key=_gravest_first)
        _fail(shown, runs, rate)
    else:
        shown = passing[0]
    vars(shown.last.report)["heeler_rate"] = rate
    return shown


def _gravest_first(run: Run) -> tuple[bool, ...]:
    """A failure that ``xfail(raises=...)`` does not expect must not hide behind one it does."""
    return run.outcome != "failed", run.outcome == "passed", not run.last.report.failed


def _grave_faults(runs: list[Run], passing: list[Run]) -> Iterator[tuple[Run, str]]:
    for run in runs:
        yield from ((run, fault) for fault in run.grave_faults)
    # An earlier assertion, or a crash, must not hide a violation behind the threshold.
    usual = reduce(and_, (run.critical_checks for run in passing)) if passing else Counter()
    for run in runs:
        if run.call:
            for kind in usual - run.critical_checks:
                yield run, f"the critical check {kind} was never reached"


def _fail(shown: Run, runs: list[Run], rate: str) -> None:
    report = shown.last.report
    if shown.outcome == "skipped" or report.passed or _is_strict_xpass(report):
        report.outcome, report.longrepr = "failed", rate
        vars(report).pop("wasxfail", None)
    elif crash := getattr(report.longrepr, "reprcrash", None):
        crash.message = f"{rate}\n{crash.message}"
    add_section(report, f"heeler: run {shown.number} is shown", f"{rate}\n{_listing(runs)}")


def _is_strict_xpass(report: pytest.TestReport) -> bool:
    return isinstance(report.longrepr, str) and report.longrepr.startswith("[XPASS(strict)]")


def _listing(runs: list[Run]) -> str:
    """One line for each way that runs ended."""
    alike: dict[str, list[str]] = {}
    for run in runs:
        alike.setdefault(run.outcome + _reason(run), []).append(str(run.number))
    return "\n".join(
        f"run{'s' * (len(numbers) > 1)} {', '.join(numbers)}: {ending}"
        for ending, numbers in alike.items()
    )


def _reason(run: Run) -> str:
    unmet = [c.kind for result in run.failures for c in result.checks if not c.result.passed]
    if unmet and run.outcome != "passed":
        return f": {', '.join(dict.fromkeys(unmet))}"
    if raised := run.last.info.excinfo:
        first_line = raised.exconly(tryshort=True).partition("\n")[0][:_LONGEST_REASON]
        return ": " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in first_line)
    return ""
