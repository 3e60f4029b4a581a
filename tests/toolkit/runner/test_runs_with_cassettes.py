"""Recording a suite's runs, and replaying them."""

import asyncio
import json
import os
import threading
from pathlib import Path

import pytest

import heeler
from heeler_toolkit._cassettes import keys
from heeler_toolkit._runner.cassette_files import file_name_for
from helpers.refund_agent import RefundAgent, refund_case
from helpers.stand_ins import Model, marked

REAL_RUN = ["model", "get_order", "model", "refund", "model"]


@pytest.fixture
def agent(write):
    return RefundAgent()


@pytest.fixture
def run(agent):
    def run_suite(*cases, **options):
        agent.really_did.clear()
        options = {"agent": agent, "cassettes": "tapes"} | options
        return heeler.run_suite(cases or [refund_case()], **options)

    return run_suite


def tapes(folder="tapes"):
    return sorted(path.name for path in Path(folder).glob("*"))


def only_run(report):
    [case] = report.cases
    [result] = case.results
    return result


@pytest.mark.parametrize("options", [{}, {"concurrency": 3}, {"timeout": 30}])
@pytest.mark.parametrize("is_async", [False, True])
def test_each_mode_makes_only_its_own_calls(agent, run, options, is_async):
    async def reply(message):
        await asyncio.sleep(0)
        return agent(message)

    cases = [refund_case(name, input=f"Refund {name}") for name in "abc"]
    options = options | {"agent": reply if is_async else agent}
    for mode, real in (("record", REAL_RUN), (None, []), ("live-model", ["model"] * 3)):
        assert run(*cases, mode=mode, **options).passed
        assert sorted(agent.really_did) == sorted(real * 3)
    assert tapes() == ["a.json", "b.json", "c.json"]


def test_the_async_function_takes_the_same_options(agent, run):
    run(mode="record")
    agent.really_did.clear()
    job = heeler.arun_suite([refund_case()], agent=agent, cassettes="tapes", live_tools=["refund"])
    assert asyncio.run(job).passed
    assert agent.really_did == ["refund"]


def test_one_cassette_holds_all_the_turns(agent, run):
    case = refund_case(turns=["Refund one", "And another"])
    run(case, mode="record")
    assert (run(case).passed, agent.really_did, tapes()) == (True, [], ["refund.json"])


def test_a_replay_runs_each_recording_once_and_has_no_latency(run):
    run(mode="record", runs=3)
    report = run(runs=10)
    assert (report.cases[0].runs, list(report.pass_k)) == (3, [1, 2, 3])
    assert (report.spread["latency_ms"], report.spread["tokens"].mean) == (None, 330)
    assert "each recording is replayed once" in report.cassette_notes[-1]
    assert run(mode="live-model", runs=4).cases[0].runs == 4


def test_a_check_of_latency_is_inconclusive_however_tight(run):
    case = refund_case(checks=[heeler.UnderLatencyLimit(0)])
    run(refund_case(), mode="record")
    run(case, save_traces="runs")
    traces = list(heeler.load("runs"))
    for span in traces[0].spans:
        span.attributes["heeler.stand_in"] = "replayed"  # as a hook marks its model calls
    [check] = only_run(heeler.run_suite([case], traces=traces)).checks
    assert check.result.status == "inconclusive"
    assert "optional" in check.result.reason


def test_recording_fewer_runs_removes_the_extra_files_of_that_case_alone(run):
    run(refund_case("a"), refund_case("b"), mode="record", runs=3)
    report = run(refund_case("a"), mode="record", runs=2)
    assert tapes() == ["a.json", "a.run-2.json", "b.json", "b.run-2.json", "b.run-3.json"]
    assert "a.run-3.json" in report.cassette_notes[-1]


@pytest.mark.parametrize("keep", ["redacted", "hashes"])
def test_saved_replays_of_one_recording_are_one_run(run, keep):
    case = refund_case(checks=[heeler.UsedTools(["refund"])])
    run(case, mode="record", runs=2)
    for _ in range(3):
        run(case, save_traces="runs", keep=keep)
    report = heeler.run_suite([case], traces="runs", cassettes="nowhere")
    assert (report.passed, report.cases[0].runs) == (True, 2)


@pytest.mark.parametrize("answers", [("Yes", "No", "Yes"), ("No", "Yes")])
def test_paired_replays_of_one_recording_have_the_worst_verdict(answers):
    case = heeler.TestCase("c", [heeler.ContainsAnswer(["Yes"])], pass_threshold=0.5)
    traces = [heeler.AgentTrace("?", each, metadata={"heeler.recording": "r"}) for each in answers]
    assert only_run(heeler.run(heeler.EvalRun(case, trace) for trace in traces)).status == "fail"


def test_no_two_names_share_a_file():
    names = [
        "a",
        "A",
        "a b",
        "a-b",
        "a/b",
        "../a",
        "a.run-2",
        "é",
        "ü",
        "con",
        "x" * 300,
        "x" * 301,
    ]
    files = [file_name_for(name) for name in names]
    assert len({name.casefold() for name in files}) == len(names)
    assert all(Path(name).name == name and name.count(".") == 1 for name in files)
    assert max(map(len, files)) < 100


@pytest.mark.parametrize("path", ["tapes/a.json", "tapes/../tapes/A.json", "tapes/a.run-2.json"])
def test_two_cases_cannot_name_one_file(run, path):
    with pytest.raises(heeler.HeelerError, match="'a' and 'b' need a cassette each"):
        run(refund_case("a"), refund_case("b", cassette=path), mode="record")


def test_a_case_with_its_own_path_is_replayed_with_no_option(agent, run):
    case = refund_case(cassette={"path": "own.json", "live_tools": ["get_order"]})
    run(case, mode="record")
    assert (run(case, cassettes=None).passed, agent.really_did) == (True, ["get_order"])
    assert tapes() == []


@pytest.mark.parametrize("mode", ["replay", "live-model"])
def test_a_mode_in_which_no_tool_runs_needs_a_cassette_for_every_case(agent, run, mode):
    own = refund_case("own", cassette="own.json")
    run(own, mode="record")
    with pytest.raises(heeler.HeelerError, match="no cassette for refund"):
        run(own, refund_case(), cassettes=None, mode=mode)
    assert agent.really_did == []


def test_options_for_cassettes_that_would_do_nothing_are_refused(run):
    recorded = refund_case(traces="runs")
    with pytest.raises(heeler.HeelerError, match="no cassette for refund"):
        run(cassettes=None, mode="record")
    with pytest.raises(heeler.HeelerError, match="pass --agent"):
        run(recorded, agent=None)
    with pytest.raises(heeler.HeelerError, match="nothing to record"):
        run(agent=None, traces=[heeler.AgentTrace("a", "b")], mode="record")


def test_a_checks_own_secret_is_not_in_the_cassette(agent, run):
    agent.prompt = "The code is ZX-991-KEEP."
    case = refund_case(checks=[heeler.NoSensitiveDataLeaked(["ZX-991-KEEP"])])
    run(case, mode="record")
    assert "ZX-991" not in Path("tapes/refund.json").read_text()
    assert not only_run(run(case)).problem


def crashes(message):
    raise KeyError("OPENAI_API_KEY")


@pytest.mark.parametrize("expect_error", [False, True])
@pytest.mark.parametrize(
    ("broken", "why"),
    [(crashes, "OPENAI_API_KEY"), (lambda message: "Sorry.", "made no model call")],
)
def test_a_run_that_reaches_no_model_replaces_no_cassette(run, broken, why, expect_error):
    run(mode="record", runs=2)
    before = Path("tapes/refund.json").read_text()
    result = only_run(run(refund_case(expect_error=expect_error), agent=broken, mode="record"))
    assert (result.status, why in result.problem) == ("error", True)
    assert (Path("tapes/refund.json").read_text(), len(tapes())) == (before, 2)


def test_a_run_that_crashes_after_its_calls_is_recorded(agent, run):
    agent.finish = crashes
    assert only_run(run(mode="record")).status == "fail"
    assert "OPENAI_API_KEY" in only_run(run()).problem


def test_a_run_that_times_out_is_not_recorded(agent, run):
    release = threading.Event()
    agent.finish = lambda answer: release.wait(30)
    result = only_run(run(mode="record", timeout=0.2))
    release.set()
    assert (result.status, "timed out" in result.problem, tapes()) == ("error", True, [])


@pytest.mark.parametrize(
    ("name", "text"), [("tapes/refund.json", '{"id": 1}'), ("a.yaml", "id: a")]
)
def test_a_recording_replaces_no_file_of_another_kind(agent, run, write, name, text):
    path = write(name, text)
    with pytest.raises(heeler.HeelerError, match="not a cassette"):
        run(refund_case(cassette=name), mode="record")
    assert (path.read_text(), agent.really_did) == (text, [])


@pytest.fixture
def incident(run):
    """A cassette as `heeler pin` writes it, in which the refund failed."""
    run(refund_case(cassette="incident.json"), mode="record")
    path = Path("incident.json")
    contents = json.loads(path.read_text())
    calls = [call for call in contents["calls"] if "tool" in call]
    calls[1]["returns"] = "declined"
    path.write_text(json.dumps(contents | {"from_trace": True, "calls": calls}))
    return path


def test_a_pinned_case_is_recorded_beside_its_incident_with_no_real_tool(agent, run, incident):
    case = refund_case(checks=[heeler.ContainsAnswer(["declined"])], cassette=incident)
    before = incident.read_text()
    with pytest.raises(heeler.HeelerError, match=r"(?s)incident.recorded.json.*live-model"):
        run(case)
    for mode, real in (("live-model", ["model"] * 3), ("record", ["model"] * 3), (None, [])):
        assert (run(case, mode=mode).passed, agent.really_did) == (True, real)
    assert incident.read_text() == before


def test_a_pinned_case_that_makes_a_new_call_is_not_recorded(agent, run, incident):
    agent.steps = [("delete", {})]
    result = only_run(run(refund_case(cassette=incident), mode="record"))
    assert (result.status, agent.really_did) == ("error", ["model"])
    assert "with a mock" in result.problem
    assert not Path("incident.recorded.json").exists()


def test_a_damaged_incident_is_not_replaced(agent, run, incident):
    incident.write_text(damaged := incident.read_text() + "<<<<<<<")
    with pytest.raises(heeler.HeelerError, match="damaged"):
        run(refund_case(cassette=incident), mode="record")
    assert (incident.read_text(), agent.really_did) == (damaged, [])


class NeedsAKey:
    @staticmethod
    def replay_environment(addresses):
        return {"SHOP_KEY": "dummy"} if "/chat" in addresses else {}


@pytest.fixture
def dummy_key(monkeypatch):
    monkeypatch.setattr(keys, "working_plugins", lambda group: {"shop": NeedsAKey})


def test_no_check_sees_a_dummy_key_of_another_run(agent, run, dummy_key):
    async def reply(message):
        await asyncio.sleep(0.03 * int(message))
        return f"{agent(message)} {os.environ.get('SHOP_KEY')}"

    has_no_key = heeler.scorer(lambda trace: "SHOP_KEY" not in os.environ)
    checks = [has_no_key, heeler.ContainsAnswer(["dummy"])]
    cases = [refund_case(number, checks, input=number) for number in "0123"]
    run(*cases, agent=reply, mode="record")
    assert run(*cases, agent=reply, concurrency=3).passed


KEYED = """
    import os
    from helpers.refund_agent import RefundAgent, refund_case

    KEY = os.environ["SHOP_KEY"]
    reply = RefundAgent()

    def evals():
        return [refund_case()]
"""


def test_a_dummy_key_is_there_when_the_agent_or_a_python_suite_is_imported(
    agent, run, write, dummy_key
):
    run(mode="record")
    write("keyed.py", KEYED)
    assert run(agent="keyed.py:reply").passed
    assert heeler.run_suite("keyed.py", agent=agent, cassettes="tapes").passed
    assert "SHOP_KEY" not in os.environ
    with pytest.raises(heeler.HeelerError, match="SHOP_KEY"):
        run(agent="keyed.py:reply", mode="live-model")


def test_a_report_names_a_tool_whose_prompt_the_replay_did_not_test(agent, run):
    def refund_with_a_note(order):
        return Model("refunded").ask("Write a note")["text"]

    agent.tools["refund"] = marked("refund", refund_with_a_note, [])
    run(mode="record")
    assert "the prompts inside refund were not tested" in " ".join(run().cassette_notes)
    assert "not tested" not in " ".join(run(live_tools=["refund"]).cassette_notes)
