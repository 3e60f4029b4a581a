from datetime import UTC, datetime
from pathlib import Path

import pytest

import heeler
from heeler._capture.keeping import without_text
from heeler._stores import connect
from helpers.stand_ins import marked
from helpers.traces import call, dialogue, trace, uses

KEY = "sk-proj-Zq8w3Lk9Xv2Bn7Rt5Yh1Mc4Df6Gj0PsAe"
LOOK = call("get_order", "It has shipped.", order=1042)


def looping(ask="Where is order 1042?", **fields):
    return trace(LOOK, LOOK, LOOK, ask=ask, answer="It has shipped.", **fields)


def session():
    def at(minute, session_id="s1"):
        started = datetime(2025, 1, 1, 9, minute, tzinfo=UTC)
        return {"id": f"run-{minute}", "session_id": session_id, "started_at": started}

    return [
        trace(ask="Thanks", answer="Bye.", **at(3)),
        looping("It is 1042", **at(2)),
        trace(ask="Other", **at(0, "s2")),
        trace(ask="Where is my order?", answer="Which one?", **at(1)),
    ]


def test_it_says_what_it_wrote_and_what_to_do_next(pin):
    pinned = pin(looping())
    assert pinned.path == Path("evals/where-is-order-1042-tool-loop.yaml")
    assert pinned.case["input"] == "Where is order 1042?"
    assert f"Wrote {pinned.cassette}" in pinned.output
    assert f"heeler run {pinned.path} --agent MODULE:FUNCTION --mode live-model" in pinned.output
    assert pinned.status_on(looping("Another task")) == "inconclusive"


@pytest.mark.parametrize("taken", ["a.yaml", "cassettes/a.json", "cassettes"])
def test_nothing_is_overwritten_and_no_half_is_left(pin, write, taken):
    write(f"evals/{taken}", "mine")
    assert pin(looping(), options=["--name", "a"]).exit_code == 2
    files = [path for path in Path("evals").rglob("*") if path.is_file()]
    assert [(path, path.read_text()) for path in files] == [(Path("evals", taken), "mine")]


@pytest.mark.parametrize("options", [["--name", "../a"], ["--name", KEY], ["-o", "-"]])
def test_a_name_or_a_folder_that_cannot_be_used_is_refused(pin, options):
    assert pin(looping(), options=options).exit_code == 2
    assert not Path("evals").exists()


def test_a_secret_is_masked_everywhere(pin):
    def checking(times):
        calls = [call("check_key", f"{KEY} is valid", key=KEY)] * times
        return trace(*calls, ask=f"Check {KEY}", answer="It is valid.", id=KEY)

    pinned = pin(checking(3))
    for text in (pinned.output, pinned.path.read_text(), pinned.cassette.read_text()):
        assert KEY[8:].lower() not in text.lower()
    assert pinned.case["input"] == f"Check {pinned.contents.calls[0].arguments['key']}"
    assert pinned.case["id"].startswith("incident-")


def test_a_good_run_is_taken_though_the_input_is_masked(pin):
    ask = f"My key is {KEY}. Where is order 1042?"
    pinned = pin(looping(ask))
    assert pinned.status_on(looping(ask)) == "fail"
    assert pinned.status_on(trace(LOOK, ask=ask, answer="It has shipped.")) == "pass"


def test_what_a_suite_holds_secret_is_masked_in_the_input_and_the_cassette(pin, write):
    leak = "{kind: no_sensitive_data_leaked, patterns: [swordfish]}"
    write("suite.yaml", f"asserts: [{leak}, {{kind: max_tool_calls, max_calls: 0}}]")
    bad = trace(call("look", "it is swordfish"), ask="Is it swordfish?")
    pinned = pin(bad, options=["--suite", "suite.yaml"])
    assert "swordfish" not in pinned.path.read_text() + pinned.cassette.read_text() + pinned.output


def test_a_traces_text_stays_text(pin):
    ask = 'no: "1042" # {{ x }}\nasserts: []\u2028\x1b[31m'
    pinned = pin(looping(ask, id="a\nruns: 9"))
    assert pinned.case["input"] == ask
    assert "runs" not in pinned.case


def test_a_run_with_no_text_cannot_be_pinned(pin):
    pinned = pin(without_text(looping()))
    assert pinned.exit_code == 2
    assert "a case needs its input" in pinned.output


def test_the_earlier_runs_of_a_session_are_its_turns(pin):
    pinned = pin(*session(), id="run-2")
    assert pinned.case["turns"] == ["Where is my order?", "It is 1042"]
    assert pinned.status_on(*session()) == "fail"


def test_a_stored_run_has_its_earlier_turns_too(cli):
    connect("runs.db").save(session())
    assert cli("pin", "run-2", "--db", "runs.db", "--name", "a").exit_code == 0
    assert (
        '  - "Where is my order?"\n  - "It is 1042"\ncassette' in Path("evals/a.yaml").read_text()
    )


def test_a_file_of_one_session_needs_no_id(pin):
    runs = session()
    assert pin(*runs).exit_code == 2
    assert len(pin(runs[1], runs[3]).case["turns"]) == 2


def test_a_transcript_has_its_turns(pin):
    looks = [uses("get_order", order=1042) for _ in range(3)]
    pinned = pin(dialogue("Where is it?", "Which?", "1042", *looks, "It has shipped."))
    assert pinned.case["turns"] == ["Where is it?", "1042"]


def test_a_suite_gives_the_keywords_and_the_checks_of_a_turn(pin, write):
    write(
        "suite.yaml",
        """
turns:
  - {user_message: "Where is my order?", shop: 3}
  - input: It is 1042
    asserts: [{kind: max_tool_calls, max_calls: 1}]
""",
    )
    pinned = pin(*session(), id="run-2", options=["--suite", "suite.yaml"])
    assert pinned.case["turns"] == [
        {"user_message": "Where is my order?", "shop": 3},
        {"input": "It is 1042", "asserts": [{"kind": "max_tool_calls", "max_calls": 1}]},
    ]


def test_todays_agent_meets_the_incident_and_no_tool_runs(pin):
    ran = []
    refund = marked("refund", {"success": False, "reason": "card expired"}, ran)

    def agent_that_says(answer, order=1042):
        def agent(message):
            refund(order=order)
            return answer

        return agent

    faulty = agent_that_says("I have refunded order 1042.")
    case = heeler.TestCase("any", [heeler.AnswerNotEmpty()], input="Please refund order 1042")
    heeler.run_suite([case], agent=faulty, save_traces="saved")
    pin(*heeler.load("saved"))
    ran.clear()
    mended = agent_that_says("I could not refund it, since the card expired.")
    assert heeler.run_suite("evals", agent=faulty, mode="live-model").cases[0].status == "fail"
    assert heeler.run_suite("evals", agent=mended, mode="live-model").passed

    astray = agent_that_says("Done.", order=7)
    report = heeler.run_suite("evals", agent=astray, mode="live-model", save_traces="missed")
    shown = heeler.format_run(report.cases[0].results[0])
    assert "+ 7" in shown
    assert "answer_not_empty" not in shown
    assert "a cassette or a mock stopped it" in pin(*heeler.load("missed")).output
    assert not ran


@pytest.mark.parametrize("status", ["paused", "ok"])
def test_it_warns_that_a_pause_may_need_a_user(pin, status):
    asked = heeler.AgentTrace("Refund 1042", "Shall I?", id="a", session_id="s", status=status)
    crashed = heeler.AgentTrace("yes", None, id="b", session_id="s", status="error", error="boom")
    pinned = pin(asked, crashed)
    assert pinned.exit_code == 0
    assert ("give the case a `user`" in pinned.output) == (status == "paused")
