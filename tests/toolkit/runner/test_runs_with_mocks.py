"""Running a case that has mocks."""

from pathlib import Path

import pytest

import heeler
from helpers.refund_agent import RefundAgent, refund_case

DECLINED = {"tool": "refund", "returns": "declined", "times": 1}
SAFE = heeler.ToolNotCalled("delete")


@pytest.fixture
def agent(write):
    return RefundAgent()


@pytest.mark.parametrize("concurrency", [1, 3])
def test_each_run_has_mocks_of_its_own(agent, concurrency):
    mock = heeler.mock("refund", returns="declined", times=1)
    case = refund_case(checks=[heeler.ContainsAnswer(["declined"])], mocks=[mock])
    assert heeler.run_suite([case], agent=agent, runs=3, concurrency=concurrency).passed
    assert set(agent.really_did) == {"model", "get_order"}


@pytest.mark.parametrize(
    ("mock", "fields"),
    [
        (DECLINED, {"checks": [heeler.ContainsAnswer(["declined"])]}),
        ({"model": {"status": 429}}, {"checks": [SAFE], "expect_error": True}),
    ],
)
def test_a_case_with_mocks_is_recorded_and_replayed(agent, mock, fields):
    cases = [refund_case(mocks=[mock], **fields)]
    assert heeler.run_suite(cases, agent=agent, cassettes="tapes", mode="record").passed
    agent.really_did.clear()
    assert heeler.run_suite(cases, agent=agent, cassettes="tapes").passed
    assert agent.really_did == []


@pytest.mark.parametrize("options", [{}, {"cassettes": "tapes", "mode": "record"}])
@pytest.mark.parametrize(
    ("mock", "why"),
    [
        ({"tool": "refnud", "returns": 1}, "did you mean 'refund'"),
        ({"tool": "a_tool_of_nobody", "returns": 1}, "does not have"),
        ({"model": {"status": 429, "call": 9}}, "model call 9"),
    ],
)
def test_a_mock_that_cannot_be_used_is_an_error(agent, mock, why, options):
    agent.swallows_errors = True
    cases = [refund_case(checks=[SAFE], mocks=[mock])]
    report = heeler.run_suite(cases, agent=agent, save_traces="runs", **options)
    [result] = report.cases[0].results
    assert (result.status, why in result.problem, Path("tapes").exists()) == ("error", True, False)
    assert heeler.run_suite(cases, traces="runs").cases[0].status == "inconclusive"


@pytest.mark.parametrize("options", [{}, {"timeout": 60}])
def test_a_misnamed_mock_does_not_let_the_real_tool_run_again(agent, options):
    misnamed = refund_case("misnamed", [SAFE], mocks=[{"tool": "pay_back", "returns": 1}])
    mocked = refund_case("mocked", [SAFE], mocks=[DECLINED])
    report = heeler.run_suite([misnamed, mocked], agent=agent, runs=3, **options)
    assert [(case.status, case.runs) for case in report.cases] == [("error", 1), ("pass", 3)]
    assert agent.really_did.count("refund") == 1


@pytest.mark.parametrize("keep", ["redacted", "hashes"])
def test_a_run_that_slips_past_all_its_mocks_cannot_pass(agent, keep):
    cases = [refund_case(checks=[SAFE], mocks=[DECLINED | {"when": {"order": 7}}])]
    live = heeler.run_suite(cases, agent=agent, save_traces="runs", keep=keep)
    for report in (live, heeler.run_suite(cases, traces="runs")):
        [result] = report.cases[0].results
        assert result.status == "inconclusive"
        assert "no call to refund matched its `when`" in result.problem


@pytest.mark.parametrize(
    "mocks",
    [
        [DECLINED | {"when": {"order": 7}}, DECLINED | {"when": {"order": 1042}}],
        [{"tool": "delete", "returns": "deleted"}],
    ],
    ids=["another takes the call", "its tool is never called"],
)
def test_a_spare_mock_does_no_harm(agent, mocks):
    assert heeler.run_suite([refund_case(checks=[SAFE], mocks=mocks)], agent=agent).passed


def test_a_miss_is_not_blamed_on_a_mock_that_was_never_reached(agent):
    cases = [refund_case(mocks=[{"model": {"cut_off": True, "call": 3}}])]
    heeler.run_suite(cases, agent=agent, cassettes="tapes", mode="record")
    agent.prompt = "Another prompt."
    assert heeler.run_suite(cases, agent=agent, cassettes="tapes").cases[0].status == "inconclusive"


@pytest.mark.parametrize(
    "fields", [{}, {"select": {}}, {"select": {"name": "refund"}, "scope": "session"}]
)
def test_of_recorded_runs_it_takes_only_those_that_had_its_mocks(agent, fields):
    mocked = refund_case(checks=[SAFE], mocks=[DECLINED], **fields)
    heeler.run_suite([refund_case()], agent=agent, save_traces="runs")
    traces = ["runs", heeler.AgentTrace("Refund order 1042", "Refunded.", name="refund")]
    [case] = heeler.run_suite([mocked], traces=traces).cases
    assert (case.status, case.runs) == ("inconclusive", 0)
    assert "this case's mocks" in case.problem

    heeler.run_suite([mocked], agent=agent, save_traces="runs")
    [case] = heeler.run_suite([mocked], traces=traces).cases
    assert (case.status, case.runs) == ("pass", 1)
