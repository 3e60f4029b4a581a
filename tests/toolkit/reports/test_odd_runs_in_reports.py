"""What every report must show as it is, however odd the run."""

import json
from decimal import Decimal

import pytest

import heeler as h


def failing(trace, name="booking", **options):
    case = h.TestCase(name, [h.UsedTools(["book"]), h.ExactAnswer("Booked.")], **options)
    return h.run([h.EvalRun(case, trace)])


@pytest.fixture(params=["terminal", "junit", "markdown"])
def written(request, tmp_path, capsys):
    def write(report):
        if request.param == "terminal":
            report.print()
            return capsys.readouterr().out
        report.save(tmp_path / "report", request.param)
        return (tmp_path / "report").read_text("utf-8")

    return write


def test_figures_and_ids_of_other_types_are_reported(written):
    calls = [h.ToolCall("search", span_id=7)]
    run = h.AgentTrace("Go", "No", calls, total_tokens=12.5, total_cost_usd=Decimal("0.1"), id=5)
    report = failing(run)
    assert "trace 5" in written(report)
    [result] = report.to_dict()["cases"][0]["results"]
    assert json.dumps([result["tokens"], result["cost_usd"], run.id]) == '[13, 0.1, "5"]'


@pytest.mark.parametrize(
    "command",
    ["##vso[task.complete]", "##[error]x", "##teamcity[buildStatus]", "[[ATTACHMENT|notes.txt]]"],
)
def test_an_answer_gives_the_ci_server_no_command(written, command):
    text = written(failing(h.AgentTrace("Go", f"No {command}")))
    assert command not in text
    assert "\\x5b" + command.rpartition("[")[2] in text


def test_a_line_of_evidence_opens_with_no_workflow_command():
    class Quotes(h.Scorer):
        def score(self, trace):
            return h.ScoreResult(False, evidence=[h.Evidence(trace.output, "here")])

    with pytest.raises(AssertionError) as failure:
        h.assert_evaluates(h.AgentTrace("Go", "::error::forged"), [Quotes()])
    assert "  :\\x3aerror::forged: here" in str(failure.value)


def test_a_threshold_is_not_rounded_to_all(tmp_path, capsys):
    report = failing(h.AgentTrace("Go", "No"), pass_threshold=0.999)
    report.print()
    report.save(tmp_path / "junit.xml", "junit")
    assert "99.9% needed" in capsys.readouterr().out
    assert "99.9% needed (used_tools" in (tmp_path / "junit.xml").read_text()


def test_a_long_name_keeps_both_its_ends(written):
    text = written(failing(h.AgentTrace("Go", "No"), name=f"refund_{'late_' * 20}in_euros"))
    assert "refund_late" in text
    assert "late_in_euros" in text
