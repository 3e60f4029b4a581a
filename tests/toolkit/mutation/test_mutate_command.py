import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from heeler._schema.stored import to_line
from helpers.booking_runs import by_hand, with_spans
from helpers.traces import ROOT, call, trace

WEAK = "id: weak\nasserts: [{kind: answer_not_empty}]\n"
PICKY = """
    import heeler

    @heeler.scorer
    def picky(trace):
        return trace.tool_calls[0].iteration == 7
"""


@pytest.fixture
def weak(cli, write, save):
    write("weak.yaml", WEAK)
    save([by_hand()])
    return lambda *options: cli("mutate", "weak.yaml", "--traces", "runs.jsonl", *options)


def test_min_score_gates(weak):
    assert weak().exit_code == 0
    assert weak("--min-score", "0.05").exit_code == 0
    assert weak("--min-score", "0.7").exit_code == 1
    assert "Score 0.05, below 0.7" in weak("--min-score", "0.7").stdout


@pytest.mark.parametrize("score", ["70", "-1", "nan"])
def test_min_score_is_a_share(weak, score):
    done = weak("--min-score", score)
    assert (done.exit_code, "must be from 0 to 1" in done.stderr) == (2, True)


def test_the_worst_case_fits_one_screen(weak):
    lines = weak().stdout.splitlines()
    assert len(lines) <= 34
    assert max(map(len, lines)) <= 100


def test_every_line_counts_what_was_caught(mutate):
    done = mutate([{"kind": "used_tools", "required": ["book"]}], [by_hand()])
    shown = re.findall(r"(?m)^(CAUGHT|MISSED) .* caught (\d+) of (\d+) ", done.screen)
    tallies = [
        (sum(map(bool, done.catches(fault))), len(mutants))
        for fault, mutants in done.report["faults"].items()
        if mutants
    ]
    assert {(0, 1), (1, 2), (2, 2)} <= set(tallies)
    assert shown == [("CAUGHT" if n == of else "MISSED", str(n), str(of)) for n, of in tallies]


def test_advice_that_would_fill_the_screen_is_left_to_the_json(mutate):
    runs = [trace(call(f"get_{n}", key=f"K{n}"), ask=f"K{n}", id=str(n)) for n in range(30)]
    done = mutate([{"kind": "answer_not_empty"}], runs)
    assert len(done.report["remedies"]) > 30
    assert len(done.screen.splitlines()) <= 39
    assert re.search(r"--json-out has \d+ more checks", done.screen)


def test_a_suggested_suite_catches_every_fault(cli, save):
    assert cli("suggest", save([with_spans()]), "-o", "suite.yaml").exit_code == 0
    done = cli("mutate", "suite.yaml", "--traces", "runs.jsonl", "--min-score", "1")
    assert (done.exit_code, done.stdout.count("CAUGHT")) == (0, 13)


def test_a_fault_with_no_place_is_named_and_counts_neither_way(mutate):
    done = mutate([{"kind": "exact_answer", "expected": "Hello."}], [trace(answer="Hello.")])
    assert re.search("fail a tool +not planted +needs a call that succeeded", done.screen)
    assert (done.report["caught"], done.report["planted"]) == (2, 3)


def test_no_mutant_is_no_score(cli, write, save):
    write("picky.py", PICKY)
    write("picky.yaml", "id: x\nasserts: [{kind: picky}]")
    done = cli(
        "mutate",
        "picky.yaml",
        "--traces",
        save([trace(call("a", iteration=7))]),
        "--plugin",
        "picky",
    )
    assert (done.exit_code, done.stdout) == (2, "")
    assert "no fault could be planted" in done.stderr
    assert "cannot be rewritten faithfully" in done.stderr


def test_a_suite_that_fails_already_is_refused(weak, save):
    save([by_hand(), trace(answer="")])
    done = weak()
    assert (done.exit_code, done.stdout) == (2, "")
    assert "does not pass on these runs as they are" in done.stderr
    assert "weak: answer_not_empty (fail)" in done.stderr


def test_an_unreadable_trace_is_refused_unless_skipped(weak, write):
    write("runs.jsonl", to_line(by_hand()) * 2 + b"{broken\n")
    done = weak()
    assert (done.exit_code, done.stdout, "runs.jsonl" in done.stderr) == (2, "", True)
    assert weak("--skip-bad").exit_code == 0


def test_a_case_with_no_runs_is_told_where_to_get_them(weak, cli):
    done = cli("mutate", "weak.yaml")
    assert (done.exit_code, "pass --traces" in done.stderr) == (2, True)


def test_a_file_is_replaced_only_if_asked_and_an_input_never(weak, write):
    write("out.json", "mine")
    assert weak("--json-out", "out.json").exit_code == 2
    assert Path("out.json").read_text() == "mine"
    assert weak("--json-out", "out.json", "--force").exit_code == 0
    assert json.loads(Path("out.json").read_text())["schema_version"] == 1
    for name in ("weak.yaml", "runs.jsonl"):
        assert "also an input" in weak("--json-out", name, "--force").stderr
    assert Path("weak.yaml").read_text() == WEAK


@pytest.mark.parametrize(
    "suite",
    ["approval/suite.yaml", "injection/suite.py", "rag/suite.yaml"],
)
def test_a_suite_may_bring_its_own_runs(cli, suite):
    done = cli("mutate", ROOT / "examples" / suite, "--json-out", "-")
    assert done.exit_code == 0, done.stderr
    assert 0 < json.loads(done.stdout)["score"] < 1


def test_a_trace_written_in_python_may_hold_any_object(cli, write):
    suite = """
        from heeler import AgentTrace, AnswerNotEmpty, EvalRun, TestCase, ToolCall

        def evals():
            call = ToolCall("add", {"a": float("nan"), "b": 1e300, "c": 10**400}, lambda: 1)
            return [EvalRun(TestCase("sum", [AnswerNotEmpty()]), AgentTrace("Add.", "3", [call]))]
    """
    done = cli("mutate", write("odd_objects.py", suite))
    assert re.search("CAUGHT +empty the answer", done.stdout), done.stderr


def test_a_log_of_ones_own_is_read_by_its_mapping(cli):
    folder = ROOT / "examples/custom_log"
    reading = "--traces", folder / "events.jsonl", "--map", folder / "map.yaml"
    done = cli("mutate", folder / "suite.yaml", *reading)
    assert re.search("CAUGHT +swap two calls", done.stdout), done.stderr


def test_runs_may_come_from_the_store(weak, cli):
    pytest.importorskip("sqlalchemy")
    assert cli("import", "runs.jsonl", "--db", "runs.db").exit_code == 0
    assert cli("mutate", "weak.yaml", "--db", "runs.db").stdout == weak().stdout
    assert cli("suggest", "--db", "runs.db").stdout == cli("suggest", "runs.jsonl").stdout


def test_only_the_seed_changes_the_outcome_between_processes(write, save):
    write("weak.yaml", WEAK)
    save([with_spans(), by_hand(), trace(call("pay", to="Bo", euros=30), "log", answer="Paid 30.")])

    def run(seed, hash_seed):
        command = [sys.executable, "-m", "heeler", "mutate", "weak.yaml", "--traces", "runs.jsonl"]
        env = os.environ | {"PYTHONHASHSEED": hash_seed}
        options = ["--json-out", "-", "--seed", seed]
        done = subprocess.run([*command, *options], capture_output=True, check=True, env=env)
        return json.loads(done.stdout) | {"seed": None}

    assert run("1", "1") == run("1", "2") != run("2", "1")


def test_a_traces_text_stays_text_on_the_screen(mutate):
    screen = mutate([{"kind": "answer_not_empty"}], [trace("[red]a\x1b[2J\n- {kind: x}")]).screen
    assert "\x1b" not in screen
    assert "[red]a\\x1b[2J\\n- {kind: x} is left out" in screen


def test_no_advice_pins_an_id_or_a_time(mutate):
    logged = call("log", level="info", request_id="a1b2", at="2026-05-03T10:00", since=1777777777)
    advice = mutate([{"kind": "answer_not_empty"}], [trace(logged)]).report["remedies"]
    pinned = [remedy["check"].get("expected_arguments") for remedy in advice]
    assert list(filter(None, pinned)) == [{"level": "info"}]
