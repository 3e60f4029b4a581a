"""The toolkit's commands, on runs in the store."""

import json

import pytest

from heeler import AgentTrace, TestCase, ToolCall, UsedTools, load, run_suite
from heeler_toolkit._diagnosis.earlier import earlier_runs
from helpers.stored_runs import run
from helpers.traces import ROOT

SEARCH = ToolCall("search")
FAILED = ToolCall("search", error="timed out")


@pytest.fixture(autouse=True)
def runs(store):
    store.save(
        [
            run("oldest-good", "support", SEARCH, minutes_ago=300),
            run("latest-good", "support", minutes_ago=40),
            run("crashed", "support", FAILED, minutes_ago=30, error="gave up"),
            run("suspect", "support", FAILED, minutes_ago=20, answer="It is booked."),
            run("later", "support", SEARCH, minutes_ago=10),
            run("other", "billing", SEARCH, minutes_ago=25),
        ]
    )


def suite(tmp_path, text=""):
    path = tmp_path / "suite.yaml"
    path.write_text(f"id: searches\n{text}\nasserts: [{{kind: used_tools, required: [search]}}]\n")
    return path


def checked(done):
    return [run["trace_id"] for run in json.loads(done.stdout)["cases"][0]["results"]]


def test_inspect_takes_the_start_of_a_stored_id(cli):
    assert "It is booked." in cli("inspect", "susp").stdout


def test_a_file_comes_before_a_stored_id(cli, tmp_path):
    (tmp_path / "suspect").write_bytes((ROOT / "examples/approval/good.jsonl").read_bytes())
    done = cli("inspect", "suspect")
    assert (done.exit_code, "It is booked." in done.stdout) == (0, False)


@pytest.mark.parametrize(
    ("reference", "said"),
    [("absent", "and no trace in the store"), ("l", "several"), ("a.json", "or folder\n")],
)
def test_an_unknown_reference_is_an_error(cli, reference, said):
    done = cli("analyze", reference)
    assert (done.exit_code, said in done.stderr) == (2, True)


def test_analyze_compares_with_the_latest_earlier_good_run_and_the_history(cli):
    found = json.loads(cli("analyze", "suspect", "--json").stdout)
    failure = next(cause for cause in found["causes"] if cause["rule_id"] == "tool_failure")
    assert found["against"] == "latest-good"
    assert failure["components"]["historical_frequency"] == pytest.approx(1 / 3)
    assert "Against the good run latest-good" in cli("analyze", "suspect").stdout


def test_with_a_suite_the_good_run_must_pass_it(cli, tmp_path):
    done = cli("analyze", "suspect", "--json", "--suite", suite(tmp_path))
    assert json.loads(done.stdout)["against"] == "oldest-good"


def test_against_may_name_a_stored_run(cli):
    done = cli("analyze", "suspect", "--json", "--against", "other")
    assert json.loads(done.stdout)["against"] == "other"


def test_runs_without_times_are_earlier_by_their_arrival(store):
    store.save([AgentTrace("Hi", "Hello", id=id_, name="timeless") for id_ in "bca"])
    assert [t.id for t in earlier_runs(store, store.get_trace("a")).history] == ["c", "b"]


def test_runs_without_names_are_not_compared(store):
    store.save([AgentTrace("Hi", "Hello", id=id_) for id_ in "xy"])
    assert earlier_runs(store, store.get_trace("y")) == (None, [])


def test_replay_takes_a_stored_run(cli, store):
    store.save(trace := next(load(ROOT / "examples/approval/bad.jsonl")))
    done = cli("replay", trace.id, "--set", "get_order.error=boom", "--allow-unsafe", "-o", "-")
    assert json.loads(done.stdout)["tool_calls"][0]["error"] == "boom"


def test_run_checks_the_stored_runs_that_are_chosen(cli, tmp_path, db):
    path = suite(tmp_path)
    assert len(checked(cli("run", path, "--db", db, "--json-out", "-"))) == 6
    recent = cli("run", path, "--name", "support", "--since", "35m", "--json-out", "-")
    assert (recent.exit_code, checked(recent)) == (1, ["crashed", "suspect", "later"])
    named = cli("run", path, "--db", db, "--traces", "later", "--json-out", "-")
    assert (named.exit_code, checked(named)) == (0, ["later"])


def test_heeler_db_alone_does_not_make_run_read_the_store(cli, tmp_path):
    done = cli("run", suite(tmp_path))
    assert (done.exit_code, "--db" in done.stderr) == (2, True)


def test_no_matching_run_is_no_pass(cli, tmp_path):
    done = cli("run", suite(tmp_path), "--name", "suport")
    assert (done.exit_code, "no stored run matches" in done.stderr) == (2, True)


def test_a_damaged_run_is_no_pass(cli, tmp_path, sql):
    sql("UPDATE traces SET body = substr(body, 1, 9) WHERE trace_id = 'suspect'")
    path = suite(tmp_path, "select: {name: billing}")
    assert cli("run", path, "--since", "1d").exit_code == 2
    assert cli("run", path, "--since", "1d", "--skip-bad").exit_code == 0


@pytest.mark.parametrize(
    ("trace_id", "status"),
    [
        ("later", "pass"),
        ("latest-good", "fail"),
        ("absent", "inconclusive"),
        ("oth", "inconclusive"),
    ],
)
def test_a_case_may_name_its_stored_run(cli, tmp_path, trace_id, status):
    done = cli("run", suite(tmp_path, f"trace_id: {trace_id}"), "--json-out", "-")
    assert json.loads(done.stdout)["cases"][0]["status"] == status
    report = run_suite([TestCase("x", [UsedTools(["search"])], trace_id=trace_id)])
    assert report.passed == (status == "pass")


def test_a_pyagenthound_case_finds_its_run_in_the_store(cli, tmp_path, db):
    case = {"name": "x", "trace_id": "crashed", "assertions": [{"type": "STATUS_OK"}]}
    (tmp_path / "case.json").write_text(json.dumps(case))
    done = cli("run", "case.json", "--db", db, "--json-out", "-")
    assert (done.exit_code, checked(done)) == (1, ["crashed"])


def test_convert_writes_stored_runs_beside_files(cli, db):
    done = cli("convert", "later", ROOT / "examples/approval/good.jsonl", "--db", db)
    assert len(done.stdout.splitlines()) == 2
    assert len(cli("convert", "--db", db).stdout.splitlines()) == 6


def test_no_output_overwrites_the_store(cli, tmp_path, db, store):
    if "://" in db:
        pytest.skip("only SQLite has a file")
    assert cli("run", suite(tmp_path), "--db", db, "--html", db).exit_code == 2
    assert cli("convert", "--db", db, "-o", db).exit_code == 2
    assert len(store.list_traces()) == 6
