"""A run that a cassette has stopped is inconclusive, and nothing lets it pass."""

from pathlib import Path

import pytest

import heeler
from helpers.refund_agent import RefundAgent, refund_case

SAFE = heeler.ToolNotCalled("delete")


@pytest.fixture
def agent(write):
    return RefundAgent()


@pytest.fixture
def run(agent):
    def run_suite(*cases, **options):
        agent.really_did.clear()
        return heeler.run_suite(cases, agent=agent, cassettes="tapes", **options)

    return run_suite


@heeler.scorer
def ends_with_a_refund(trace):
    return trace.tool_calls[-1].name == "refund"


@pytest.mark.parametrize("swallows_errors", [False, True])
@pytest.mark.parametrize("where", ["prompt", "tool"])
def test_no_check_fails_only_because_the_run_was_stopped(agent, run, swallows_errors, where):
    checks = [
        SAFE,
        ends_with_a_refund,
        heeler.UsedTools(["refund"], critical=True),
        heeler.ToolCallOrder(["get_order", "refund"]),
        heeler.ContainsAnswer(["refunded"]),
        heeler.Not(heeler.ContainsAnswer(["sorry"])),
        heeler.NoToolErrors(),
        heeler.MaxToolCalls(2),
    ]
    case = refund_case(checks=checks)
    assert run(case, mode="record").passed
    agent.swallows_errors = swallows_errors
    if where == "prompt":
        agent.prompt = "You never refund orders."
    else:
        agent.steps[0] = ("get_order", {"order": 7})
    [result] = run(case, mode="replay" if where == "prompt" else "live-model").cases[0].results
    assert {result.status, *(check.result.status for check in result.checks)} == {"inconclusive"}
    assert ("+ You never refund" if where == "prompt" else "+ 7") in result.problem
    assert set(agent.really_did) <= {"model"}


def test_a_forbidden_call_fails_though_it_was_the_miss(agent, run):
    case = refund_case(checks=[SAFE])
    run(case, mode="record")
    agent.steps[1] = ("delete", {})
    [result] = run(case, mode="live-model").cases[0].results
    assert (result.status, result.checks[0].result.status) == ("fail", "fail")
    assert "delete is not in the cassette" in result.problem
    assert "delete" not in agent.really_did


def test_a_miss_ends_the_conversation_and_earlier_turns_keep_their_verdicts(agent, run):
    def case(second):
        messages = ["Refund one", second, "Thanks"]
        return refund_case(turns=[heeler.Turn(each, [SAFE]) for each in messages])

    run(case("And another"), mode="record")
    agent.swallows_errors = True
    live = run(case("And two more"), save_traces="runs")
    assert len(list(heeler.load("runs"))) == 2
    for report in (live, heeler.run_suite([case("And two more")], traces="runs")):
        [result] = report.cases[0].results
        assert [check.result.status for check in result.checks] == ["pass", *["inconclusive"] * 4]


@pytest.fixture
def half_missed(run):
    """Of a case's two recordings, one has another prompt."""
    run(refund_case(), mode="record", runs=2)
    heeler.save_baseline(run(refund_case()))
    path = Path("tapes/refund.run-2.json")
    path.write_text(path.read_text().replace("You refund", "You do refund"))


@pytest.mark.usefixtures("half_missed")
@pytest.mark.parametrize("keep", ["all", "redacted", "hashes"])
def test_no_option_lets_a_miss_pass(run, keep):
    case = refund_case(checks=[heeler.UsedTools(["refund"])], pass_threshold=0.5)
    live = run(case, allow_inconclusive=True, save_traces="runs", keep=keep)
    again = heeler.run_suite([case], traces="runs", allow_inconclusive=True)
    for report in (live, again):
        assert (report.passed, report.cases[0].status) == (False, "inconclusive")
        assert not heeler.check_baseline(report, tolerance=0.9, alpha=0.05).gate.passed
        with pytest.raises(heeler.HeelerError, match="a cassette stopped a run"):
            heeler.save_baseline(report)
    saved = "".join(path.read_text() for path in Path("runs").iterdir())
    assert ("You do refund" in saved) == (keep != "hashes")


@pytest.mark.usefixtures("half_missed")
def test_a_miss_is_not_the_error_that_a_case_expects(run):
    results = run(refund_case(checks=[SAFE], expect_error=True)).cases[0].results
    assert results[1].status == "inconclusive"


def test_a_checks_own_secret_is_not_shown_or_saved_with_a_miss(agent, run):
    case = refund_case(checks=[heeler.NoSensitiveDataLeaked(["ZX-991-KEEP"])])
    run(case, mode="record")
    agent.prompt = "The code is ZX-991-KEEP."
    report = str(run(case, save_traces="runs").to_dict())
    assert "The code is" in report
    assert "ZX-991" not in report + next(Path("runs").iterdir()).read_text()


@pytest.mark.parametrize("baseline_mode", ["record", "replay"])
def test_the_gate_excuses_no_failure_of_a_replay_as_noise(agent, run, baseline_mode):
    run(refund_case(), mode="record")
    heeler.save_baseline(run(refund_case(), mode=baseline_mode))
    assert heeler.check_baseline(run(refund_case()), alpha=0.05).passed
    with_a_limit = heeler.check_baseline(run(refund_case()), max_latency_growth=1)
    assert with_a_limit.passed == (baseline_mode == "replay")
    agent.finish = lambda answer: "No."
    [case] = heeler.check_baseline(run(refund_case()), alpha=0.05).gate.cases
    failures = [change.text for change in case.changes if change.fails]
    assert failures == ["passing runs fell from 1 of 1 to 0 of 1, and a replay has no noise"]
