import json
from contextlib import suppress
from dataclasses import replace
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import pytest

import heeler as h
from heeler._assembly.assemble import assemble
from heeler._spill_buffer import SpillBuffer
from heeler.plugin import STAND_IN, Run, Span
from heeler_toolkit._reports.results import verdict_of
from heeler_toolkit._reports.run_log import RunLog, entry_of
from helpers.sample_reports import GOOD, HOSTILE, RUDE, report_of, written

pytestmark = pytest.mark.usefixtures("write")

FORMATS = ("junit", "markdown", "html")
REPLAY = "replayed from a cassette, so the model was not called"
MISS = [
    "tapes/a.json: model call 2 is not in the cassette, and was not made.",
    "  at messages[0].content:",
    *(f"  {sign} line {n} " + "word " * 70 + "end" for sign in "-+" for n in range(12)),
    "If the change is meant, record again: heeler run a.yaml --mode record",
]


def run_with(model=None, search=None, book=None, recording=None, answer="Booked."):
    def span(id, kind, mark, **fields):
        attributes = {STAND_IN: mark} if mark else {}
        return Span(id=id, kind=kind, name=id, parent_id="a", attributes=attributes, **fields)

    spans = [
        Span(id="a", kind="agent", name="a", input="Book it.", output=answer),
        span("gpt", "llm", model),
        span("search", "tool", search, input={"to": "Rome"}, output="AZ1"),
        span("book", "tool", book, input={}, output="ok"),
    ]
    metadata = {"heeler.recording": recording} if recording else {}
    return assemble(Run(id="r", spans=spans, metadata=metadata))


def with_problem(lines):
    report = report_of({"a": [GOOD]})
    run = report.cases[0].results[0]
    run.problem = "\n".join(lines)
    run.problem_status = "inconclusive"
    log = RunLog(SpillBuffer())
    log.append(entry_of(run, verdict_of(run), None))
    return replace(report, cases=[replace(report.cases[0], results=log)])


@pytest.mark.parametrize("answer", ["Booked.", "No."])
def test_every_format_says_that_a_run_was_a_replay(answer, capsys):
    replay = run_with("replayed", "replayed", "mocked", recording="ab12", answer=answer)
    report = report_of({"a": [replay], "b": [GOOD]})
    report.print()
    for text in (capsys.readouterr().out, *(written(report, format) for format in FORMATS)):
        assert f"1 of 2 runs was {REPLAY}" in text
        assert "1 of 2 runs was given mocked results" in text
    data = report.to_dict()
    assert data["stand_ins"] == {"replay": 1, "replayed_tools": 0, "mocks": 1}
    [run] = data["cases"][0]["results"]
    assert run["stand_ins"] == ["replay", "mocks"]
    marks = [(step["name"], step["stand_in"], step.get("recording")) for step in run["steps"]]
    assert marks == [
        ("gpt", "replayed", "ab12"),
        ("search", "replayed", "ab12"),
        ("book", "mocked", None),
    ]


def test_a_failed_run_names_the_steps_that_did_not_happen():
    report = report_of({"a": [run_with(search="replayed", book="mocked", answer="No.")]})
    for format in ("junit", "markdown"):
        assert "replayed: search; mocked: book" in written(report, format)
    page = written(report, "html")
    assert "search</code> <em>replayed</em>" in page
    assert "the run was given tool results from a cassette" in page
    assert REPLAY not in page


def test_real_runs_have_no_marks():
    report = report_of({"a": [run_with(), RUDE]})
    assert not any(report.stand_ins.values())
    assert 'stand_in"' not in json.dumps(report.to_dict())
    assert "cassette" not in written(report, "markdown")


def test_a_mock_late_in_a_long_run_is_still_told_of():
    spans = [Span(id=str(n), kind="tool", name="step", input={"n": n}) for n in range(300)]
    spans[-1].attributes[STAND_IN] = "mocked"
    report = report_of({"a": [assemble(Run(id="r", spans=spans))]})
    assert report.stand_ins["mocks"] == 1


def test_a_trace_marks_its_steps():
    lines = h.format_trace(run_with("replayed", book="mocked", recording="ab12")).split("\n")
    assert f"Note    the run was {REPLAY}" in lines
    assert [line.split()[-2] for line in lines if "─" in line] == ["replayed", '"AZ1"', "mocked"]


def test_a_miss_is_whole_in_every_format(capsys):
    report = with_problem(MISS)
    report.print()
    failure = ElementTree.fromstring(written(report, "junit")).find(".//failure")
    assert "is not in the cassette" in failure.get("message")
    for text in (capsys.readouterr().out, failure.text, written(report, "markdown")):
        lines = [line.strip().removeprefix("inconclusive ") for line in text.split("\n")]
        start = lines.index(MISS[0])
        assert lines[start : start + len(MISS)] == [line.strip() for line in MISS]
    page = unescape(written(report, "html"))
    assert all(f">{line}</samp>" in page for line in MISS[1:])


def test_the_text_of_a_miss_stays_text(capsys):
    report = with_problem(["a miss", HOSTILE.replace("\ud800", ""), "::error ::forged"])
    report.print()
    shown = capsys.readouterr().out
    assert "\x1b" not in shown
    assert "::error" not in shown
    assert "<script>alert" not in written(report, "html")
    assert "````text" in written(report, "markdown")
    ElementTree.fromstring(written(report, "junit"))


def test_analysis_does_not_blame_the_agent_for_a_miss():
    @h.span("look_up", kind="tool")
    def look_up(order):
        raise TimeoutError("no reply")

    @h.span("refund", kind="tool")
    def refund(order):
        return "ok"

    def agent(order):
        with h.span("agent", kind="agent") as run:
            for tool, number in ((look_up, 1), *[(refund, order)] * 3):
                with suppress(Exception):
                    tool(number)
            run.output = ""

    with h.cassette(Path("a.json"), mode="record"):
        agent(1)
    with pytest.raises(h.HeelerError), h.cassette("a.json"), h.capture() as captured:
        agent(2)
    findings = h.analyze(captured.trace).findings
    assert [(found.rule_id, found.node.name) for found in findings] == [("tool_failure", "look_up")]
    assert h.NoFinding("retry_storm").score(captured.trace).status == "inconclusive"
