"""Taking one test through setup, call and teardown many times, and reporting it once."""

from typing import Literal

import pytest

from heeler import watch_assertions
from heeler_pytest._marker import Plan
from heeler_pytest._verdict import Phase, Run, decide


def run_repeatedly(item: pytest.Item, nextitem: pytest.Item | None, plan: Plan) -> None:
    log = item.ihook.pytest_runtest_logreport
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    properties = list(item.user_properties)
    runs: list[Run] = []
    teardowns: list[pytest.TestReport] = []
    try:
        while True:
            _renew(item, properties)
            runs.append(run := _set_up_and_call(item, len(runs) + 1))
            if len(runs) == plan.runs or run.ends_the_test:
                break
            # With its parent as what comes next, only the test's own fixtures are torn down.
            teardowns.append(_phase(item, "teardown", nextitem=item.parent).report)

        shown = decide(runs, plan)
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

        stopping = item.session.shouldfail or item.session.shouldstop
        teardowns.append(_phase(item, "teardown", nextitem=None if stopping else nextitem).report)
        teardown = next((report for report in teardowns if report.failed), teardowns[-1])
        teardown.user_properties = teardowns[-1].user_properties
        log(report=teardown)
    finally:
        _release(item)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _set_up_and_call(item: pytest.Item, number: int) -> Run:
    with watch_assertions() as assertions:
        setup = _phase(item, "setup")
        call = _phase(item, "call") if setup.report.passed else None
    return Run(number, setup, call, [outcome for _, outcome in assertions])


def _phase(
    item: pytest.Item, when: Literal["setup", "call", "teardown"], **arguments: object
) -> Phase:
    hook = getattr(item.ihook, f"pytest_runtest_{when}")
    info = pytest.CallInfo.from_call(
        lambda: hook(item=item, **arguments),
        when=when,
        reraise=(pytest.exit.Exception, KeyboardInterrupt),
    )
    return Phase(info, item.ihook.pytest_runtest_makereport(item=item, call=info))


# pytest has no public way to run an item again, so these two know its private fields.


def _renew(item: pytest.Item, properties: list[tuple[str, object]]) -> None:
    """Forget the run before: its fixtures, its output, and its instance of the test's class."""
    assert isinstance(item, pytest.Function)
    item._initrequest()
    item._report_sections.clear()
    item.user_properties[:] = properties
    if item.cls is not None:
        item._obj = None
        vars(item).pop("_instance", None)


def _release(item: pytest.Item) -> None:
    """Let go of the fixtures' values, as pytest does after any test."""
    vars(item).update(_request=False, funcargs=None)
