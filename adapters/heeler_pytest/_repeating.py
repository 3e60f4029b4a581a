"""``@pytest.mark.heeler(runs=5)``: running one test many times, and reporting it once.

Each run has its own setup and teardown. The verdict is reported as one of the runs, so xfail,
tracebacks and output work as for any test. The threshold excuses ordinary failures, but never a
critical check that did not hold or was not reached, nor a check that broke.
"""

from collections import Counter
from collections.abc import Iterator
from functools import reduce
from operator import and_
from typing import Literal, NamedTuple
from unittest import SkipTest

import pytest

from heeler import Report, RunResult, watch_assertions
from heeler_pytest._cassettes import holds_one_run
from heeler_pytest._reporting import add_section

_SKIP_EXCEPTIONS = (pytest.skip.Exception, pytest.xfail.Exception, SkipTest)
_LONGEST_REASON = 160
_ROUNDING_ERROR = 1e-9  # 0.28 * 25 is a little over 7, yet 7 runs of 25 meet that threshold


class _Plan(NamedTuple):
    """The marker's arguments."""

    runs: int
    pass_threshold: float


class _Phase(NamedTuple):
    info: pytest.CallInfo[None]
    report: pytest.TestReport


class _Run(NamedTuple):
    """One run of the test. It has no call if its setup did not pass."""

    number: int
    setup: _Phase
    call: _Phase | None
    assertions: list[Report]
    recordings: list[object]
    """For each trace that was checked, the id of the recording that it replayed, or None."""

    @property
    def last(self) -> _Phase:
        return self.call or self.setup

    @property
    def outcome(self) -> Literal["passed", "failed", "skipped", "error"]:
        """What happened, before an xfail marker reinterprets it."""
        info, report = self.last
        if info.excinfo and info.excinfo.errisinstance(_SKIP_EXCEPTIONS):
            return "skipped"
        if self.call is None:
            return "error"
        passed = report.passed or _is_strict_xpass(report)
        return "passed" if passed and not info.excinfo and not self.fatal_faults else "failed"

    @property
    def ends_the_test(self) -> bool:
        """Whether to stop repeating: a fixture is broken, or the first run was skipped in setup."""
        return self.outcome == "error" or (self.number == 1 and self.call is None)

    @property
    def failures(self) -> list[RunResult]:
        return [report.cases[0].results[0] for report in self.assertions if not report.passed]

    @property
    def fatal_faults(self) -> list[str]:
        """What no threshold excuses, even if the test caught its AssertionError."""
        faults = []
        for result in self.failures:
            for check in result.checks:
                if check.result.status == "error":
                    faults.append(f"the check {check.kind} broke")
                elif check.critical and not (check.result.passed or check.excused):
                    faults.append(f"the critical check {check.kind} did not hold")
        return faults

    @property
    def critical_checks(self) -> Counter[str]:
        results = (report.cases[0].results[0] for report in self.assertions)
        return Counter(c.kind for result in results for c in result.checks if c.critical)


def read_marker(marker: pytest.Mark, item: pytest.Item) -> _Plan:
    """Return the marker's arguments, or raise ValueError if any is unclear.

    Nothing is guessed, since a wrong guess could run the test once, or never fail it.
    """
    if not isinstance(item, pytest.Function):
        raise ValueError("only a test function can be repeated")
    if marker.args:
        raise ValueError("give its arguments by name, as in heeler(runs=5, pass_threshold=0.8)")
    for name in marker.kwargs:
        if name not in _Plan._fields:
            raise ValueError(f"unknown argument {name!r}; it takes runs and pass_threshold")
    if "runs" not in marker.kwargs:
        raise ValueError("it needs the number of runs, as in heeler(runs=5)")
    runs = marker.kwargs["runs"]
    threshold = marker.kwargs.get("pass_threshold", 1)
    if not (_is_number(runs) and isinstance(runs, int) and runs >= 1):
        raise ValueError(f"runs must be a whole number, 1 or more, not {runs!r}")
    if not (_is_number(threshold) and 0 < threshold <= 1):
        raise ValueError(f"pass_threshold must be above 0 and at most 1, not {threshold!r}")
    return _Plan(1 if holds_one_run(item) else runs, threshold)


def run_repeatedly(item: pytest.Item, nextitem: pytest.Item | None, plan: _Plan) -> None:
    """Take the place of pytest's own protocol for one test, and log one report for each phase."""
    log = item.ihook.pytest_runtest_logreport
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    properties = list(item.user_properties)
    runs: list[_Run] = []
    teardowns: list[pytest.TestReport] = []
    try:
        while True:
            _reset_item(item, properties)
            run = _set_up_and_call(item, len(runs) + 1)
            runs.append(run)
            if len(runs) == plan.runs or run.ends_the_test or _replays_an_earlier_run(runs):
                break
            # With its parent as what comes next, only the test's own fixtures are torn down.
            teardowns.append(_run_phase(item, "teardown", nextitem=item.parent).report)

        if _replays_an_earlier_run(runs):
            runs.pop()
        shown = _decide(item, runs, plan)
        if shown.call:
            passing = sum(run.outcome == "passed" for run in runs)
            figures = [("heeler_runs", len(runs)), ("heeler_passing_runs", passing)]
            item.user_properties += figures
            shown.call.report.user_properties += figures
            shown.call.report.duration = sum(run.last.report.duration for run in runs)
        for info, report in filter(None, (shown.setup, shown.call)):
            log(report=report)
            if report.failed and info.excinfo:  # such as for --pdb
                item.ihook.pytest_exception_interact(node=item, call=info, report=report)

        # Tear down after logging. A failure may stop the session, and then every fixture must go.
        stopping = item.session.shouldfail or item.session.shouldstop
        teardowns.append(
            _run_phase(item, "teardown", nextitem=None if stopping else nextitem).report
        )
        teardown = next((report for report in teardowns if report.failed), teardowns[-1])
        teardown.user_properties = teardowns[-1].user_properties
        log(report=teardown)
    finally:
        _release_fixtures(item)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _replays_an_earlier_run(runs: list[_Run]) -> bool:
    """Say whether the last run only replayed what the first did, in a `with` block of its own."""
    first = runs[0]
    last = runs[-1]
    is_a_replay = bool(last.recordings) and None not in last.recordings
    is_the_same = (last.recordings, last.outcome) == (first.recordings, first.outcome)
    return last is not first and is_a_replay and is_the_same and not last.fatal_faults


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _set_up_and_call(item: pytest.Item, number: int) -> _Run:
    with watch_assertions() as assertions:
        setup = _run_phase(item, "setup")
        call = _run_phase(item, "call") if setup.report.passed else None
    recordings = [asked.trace.metadata.get("heeler.recording") for asked, _ in assertions]
    return _Run(number, setup, call, [outcome for _, outcome in assertions], recordings)


def _run_phase(
    item: pytest.Item, when: Literal["setup", "call", "teardown"], **arguments: object
) -> _Phase:
    hook = getattr(item.ihook, f"pytest_runtest_{when}")
    info = pytest.CallInfo.from_call(
        lambda: hook(item=item, **arguments),
        when=when,
        reraise=(pytest.exit.Exception, KeyboardInterrupt),
    )
    return _Phase(info, item.ihook.pytest_runtest_makereport(item=item, call=info))


def _reset_item(item: pytest.Item, properties: list[tuple[str, object]]) -> None:
    """Forget the run before: its fixtures, its output, and its instance of the test's class.

    pytest has no public way to run an item again, so this uses its private fields.
    """
    assert isinstance(item, pytest.Function)
    item._initrequest()
    item._report_sections.clear()
    item.user_properties[:] = properties
    if item.cls is not None:
        item._obj = None
        vars(item).pop("_instance", None)


def _release_fixtures(item: pytest.Item) -> None:
    """Let go of the fixtures' values, as pytest does after any test."""
    vars(item).update(_request=False, funcargs=None)


def _decide(item: pytest.Item, runs: list[_Run], plan: _Plan) -> _Run:
    """Return the run that stands for the test, with the verdict written on its report."""
    passing = [run for run in runs if run.outcome == "passed"]
    fatal = list(_fatal_faults(runs, passing))
    if runs[-1].outcome == "error":
        if runs[-1].setup.report.failed and len(runs) > 1:
            add_section(runs[-1].setup.report, "heeler: the runs", _listing(runs))
        return runs[-1]
    if not fatal and all(run.outcome == "skipped" for run in runs):
        return runs[0]

    rate = f"{len(passing)} of {len(runs)} runs passed, {plan.pass_threshold * 100:.4g}% needed"
    if len(runs) == 1 and (holds_one_run(item) or any(runs[0].recordings)):
        rate += " (a cassette is one run)"
    if fatal:
        shown, fault = fatal[0]
        rate += f", but in run {shown.number} {fault}"
        _mark_failed(shown, runs, rate)
    elif not passing or len(passing) < plan.pass_threshold * len(runs) - _ROUNDING_ERROR:
        shown = min(runs, key=_worst_first)
        _mark_failed(shown, runs, rate)
    else:
        shown = passing[0]
    vars(shown.last.report)["heeler_rate"] = rate
    return shown


def _worst_first(run: _Run) -> tuple[bool, ...]:
    """Sort failures first, and among them those that ``xfail(raises=...)`` does not expect."""
    return run.outcome != "failed", run.outcome == "passed", not run.last.report.failed


def _fatal_faults(runs: list[_Run], passing: list[_Run]) -> Iterator[tuple[_Run, str]]:
    for run in runs:
        yield from ((run, fault) for fault in run.fatal_faults)
    # An earlier assertion, or a crash, must not hide a violation behind the threshold.
    # So every run must reach the critical checks that all the passing runs reached.
    expected = reduce(and_, (run.critical_checks for run in passing)) if passing else Counter()
    for run in runs:
        if run.call:
            for kind in expected - run.critical_checks:
                yield run, f"the critical check {kind} was never reached"


def _mark_failed(shown: _Run, runs: list[_Run], rate: str) -> None:
    report = shown.last.report
    if shown.outcome == "skipped" or report.passed or _is_strict_xpass(report):
        report.outcome = "failed"
        report.longrepr = rate
        vars(report).pop("wasxfail", None)
    elif crash := getattr(report.longrepr, "reprcrash", None):
        crash.message = f"{rate}\n{crash.message}"
    add_section(report, f"heeler: run {shown.number} is shown", f"{rate}\n{_listing(runs)}")


def _is_strict_xpass(report: pytest.TestReport) -> bool:
    return isinstance(report.longrepr, str) and report.longrepr.startswith("[XPASS(strict)]")


def _listing(runs: list[_Run]) -> str:
    """One line for each way that runs ended."""
    numbers_by_ending: dict[str, list[str]] = {}
    for run in runs:
        numbers_by_ending.setdefault(run.outcome + _reason(run), []).append(str(run.number))
    lines = []
    for ending, numbers in numbers_by_ending.items():
        label = "run" if len(numbers) == 1 else "runs"
        lines.append(f"{label} {', '.join(numbers)}: {ending}")
    return "\n".join(lines)


def _reason(run: _Run) -> str:
    unmet = [c.kind for result in run.failures for c in result.checks if not c.result.passed]
    if unmet and run.outcome != "passed":
        return f": {', '.join(dict.fromkeys(unmet))}"
    if raised := run.last.info.excinfo:
        first_line = raised.exconly(tryshort=True).partition("\n")[0][:_LONGEST_REASON]
        # Escape control characters, so that the agent's text cannot drive the terminal.
        return ": " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in first_line)
    return ""
