import json
import subprocess
import sys

import pytest

import heeler
from heeler import ToolCall
from heeler_toolkit._periods import moment, period
from helpers.stored_runs import OTLP, ago, recorded, run
from helpers.traces import LOST_STEPS, failed

STANDARD = OTLP / "openai_standard.json.gz"
KEY = "sk-proj-" + "a1B2" * 12


def stored_form(id, answer="Done."):
    return json.dumps({"schema_version": 1, "id": id, "input": "Hi", "output": answer}) + "\n"


def test_importing_again_changes_nothing(cli, db):
    assert "1 new, 0 updated, 0 already there" in cli("import", STANDARD).stderr
    first = cli("export").stdout
    assert "0 new, 0 updated, 1 already there" in cli("import", STANDARD, "--db", db).stderr
    assert cli("export").stdout == first == cli("convert", STANDARD).stdout


def test_a_bad_record_costs_only_itself(cli, write, store):
    file = write("runs.jsonl", stored_form("a") + '{"cut off\n' + stored_form("b"))
    done = cli("import", file)
    assert (done.exit_code, len(store.list_traces())) == (2, 2)
    assert "runs.jsonl:2" in done.stderr
    assert cli("import", file, "--skip-bad").exit_code == 0


def test_a_file_with_no_run_is_an_error(cli, write, db):
    assert cli("import", write("notes.json", {"to do": []}), "--skip-bad").exit_code == 2


def test_another_run_with_a_stored_id_needs_replace(cli, write, store):
    cli("import", write("monday.jsonl", stored_form("1")))
    done = cli("import", tuesday := write("tuesday.jsonl", stored_form("1", "Failed.")))
    assert (done.exit_code, store.get_trace("1").output) == (2, "Done.")
    assert "--replace" in done.stderr
    assert "1 updated" in cli("import", tuesday, "--replace").stderr
    assert store.get_trace("1").output == "Failed."


def test_secrets_can_be_masked_on_the_way_in_or_out(cli, write, store):
    cli("import", write("a.jsonl", stored_form("a", KEY)), "--redact")
    assert KEY not in cli("export").stdout
    store.save(run("b", answer=KEY))
    assert KEY in cli("export").stdout
    assert KEY not in cli("export", "--redact").stdout


def test_list_shows_the_newest_and_says_that_there_are_more(cli, store):
    store.save([run("a", minutes_ago=9), run("b", "bi\x1b[2Jll", failed("pay"), error="Boom")])
    done = cli("list", "--limit", "1")
    _, row = done.stdout.splitlines()
    assert row.split()[3:] == ["bi\\x1b[2Jll", "error", "-", "-", "1", "Help", "me."]
    assert "There are more" in done.stderr
    assert json.loads(cli("list", "--json", "--until", "5m").stdout)["id"] == "a"
    assert json.loads(cli("list", "--json", "--finding", "tool_failure").stdout)["id"] == "b"


def test_an_export_of_nothing_leaves_the_file(cli, write, store):
    store.save(run("a"))
    kept = write("kept.jsonl", "earlier")
    assert cli("export", "--status", "error", "-o", kept).exit_code == 2
    assert kept.read_text() == "earlier"


def test_an_export_has_every_run_that_can_be_read(cli, store, sql):
    store.save([run("a", minutes_ago=3), run("b", minutes_ago=2), run("c")])
    sql("UPDATE traces SET body = substr(body, 1, 20) WHERE trace_id = 'b'")
    assert cli("export", "-o", "all.jsonl").exit_code == 2
    assert [trace.id for trace in heeler.load("all.jsonl")] == ["a", "c"]


def test_an_export_does_not_overwrite_the_store(cli):
    cli("import", STANDARD, "--db", "own.db")
    assert cli("export", "--db", "own.db", "-o", "own.db").exit_code == 2
    assert cli("list", "--db", "own.db").exit_code == 0


def test_prune(cli, store):
    store.save([run("old", minutes_ago=3000), run("new")])
    assert "Would remove 1 run" in cli("prune", "--older-than", "2d", "--dry-run").stderr
    assert "Removed 1 run" in cli("prune", "--older-than", "2d").stderr
    assert [trace.id for trace in store.list_traces()] == ["new"]
    assert "30d" in cli("prune", "--older-than", "30").stderr


def test_stats_cover_the_last_day_and_name_a_silent_agent(cli, store):
    store.save(
        [
            run("1", "mail", ToolCall("send"), total_latency_ms=100, total_tokens=40),
            run("2", "mail", failed("send"), total_latency_ms=3000, error="Boom"),
            run("3", "mail", failed("send"), total_tokens=999, minutes_ago=1500),
            run("4", "nightly", minutes_ago=1500),
        ]
    )
    _, mail, nightly = (" ".join(line.split()[:-2]) for line in cli("stats").stdout.splitlines())
    assert mail == "mail 2 1 (50%) 1 1.6 s 3.0 s 40+ -"
    assert nightly == "nightly 0 - 0 - - - -"
    mail = json.loads(cli("stats", "--json", "--since", "2d").stdout.splitlines()[0])
    assert (mail["runs"], mail["tokens"], mail["cost_usd"]) == (3, 1039, None)


def test_runs_that_never_ended_do_not_read_as_free_of_errors_or_calls(cli, store):
    store.save(run(id, "mail", status="incomplete", gaps=LOST_STEPS) for id in "12")
    assert "0 (0%), 2 incomplete" in cli("stats").stdout
    assert json.loads(cli("list", "--json").stdout.splitlines()[0])["tool_calls"] is None


@pytest.mark.parametrize("command", ["list", "export", "stats", "prune --older-than 1d"])
def test_a_mistyped_store_is_an_error(cli, tmp_path, command):
    done = cli(*command.split(), "--db", "typo.db")
    assert (done.exit_code, (tmp_path / "typo.db").exists()) == (2, False)
    assert "there is no store at typo.db" in done.stderr


@pytest.mark.parametrize("command", ["list", "export", "stats", "serve", "watch", "import -"])
def test_without_the_extra_a_command_names_it(command):
    absent = "sys.modules.update(dict.fromkeys(['sqlalchemy', 'fastapi', 'uvicorn']))"
    code = f"import sys; {absent}; from heeler_toolkit._cli.main import main; main()"
    arguments = [sys.executable, "-c", code, *command.split()]
    done = subprocess.run(arguments, input="{}", capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "install the `monitor` extra" in done.stderr


def test_periods_and_moments():
    assert period("1.5h").total_seconds() == 5400
    assert abs(moment("2d") - ago(days=2)) < period("1m")
    assert moment("2026-03-14T09:00+09:00") == moment("2026-03-14")
    for wrong in ("", "-1d", "1y", "999999999w", "0001-01-01T00:00+09:00"):
        with pytest.raises(heeler.HeelerError):
            moment(wrong)


def test_a_bad_span_in_a_file_costs_only_itself(cli, write, store):
    request = recorded("openai_standard")
    spans = request["resourceSpans"][0]["scopeSpans"][0]["spans"]
    spans[0]["attributes"] = 3
    done = cli("import", write("export.json", request))
    assert (done.exit_code, "export.json:1: not valid OTLP" in done.stderr) == (2, True)
    (trace,) = store.list_traces()
    assert (len(trace.spans), "could not be read" in trace.gaps["steps"]) == (4, True)
