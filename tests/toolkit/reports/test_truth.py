"""`assert result` must not pass on a result that did not."""

import pytest

import heeler
from helpers.traces import LOST_STEPS, trace


@pytest.mark.parametrize(
    ("run", "passes"), [(trace(), True), (trace("pay"), False), (trace(gaps=LOST_STEPS), False)]
)
def test_every_level_of_a_report_is_true_only_if_it_passed(run, passes):
    case = heeler.TestCase("no payment", [heeler.AvoidedTools(["pay"])])
    report = heeler.run([heeler.EvalRun(case, run)])
    result = report.cases[0].results[0]
    levels = report, report.cases[0], result, result.checks[0], result.checks[0].result
    assert {bool(level) for level in levels} == {passes}
