import json
from pathlib import Path

import heeler
from helpers.traces import asks, completion, result, says, user

CHAT = [user("Book it."), asks("book", to="Rome"), result("book", "Error: full"), says("No.")]


def test_init_writes_a_suite_that_passes_and_can_fail(cli):
    assert (cli("init").exit_code, cli("run").exit_code) == (0, 0)
    runs = Path("evals/traces/refund.jsonl")
    runs.write_text(runs.read_text().replace("within 30 days.", "within 90 days."))
    assert cli("run").exit_code == 1


def test_init_overwrites_nothing(cli, write):
    mine = write("evals/refund.yaml", "mine")
    assert (cli("init").exit_code, mine.read_text()) == (2, "mine")


def test_convert_round_trips_exactly(cli, write):
    write("chat.json", CHAT)
    assert cli("convert", "chat.json", "-o", "stored.jsonl").exit_code == 0
    assert list(heeler.load("stored.jsonl")) == list(heeler.load("chat.json"))
    assert cli("convert", "stored.jsonl").stdout == Path("stored.jsonl").read_text()
    assert json.loads(cli("convert", "chat.json").stdout)["schema_version"] == 3


def test_convert_leaves_its_output_alone_when_it_fails(cli, write):
    write("runs.jsonl", "{cut")
    old = write("out.jsonl", "old")
    assert cli("convert", "runs.jsonl", "-o", old).exit_code == 2
    assert (old.read_text(), len(list(Path().iterdir()))) == ("old", 2)


def test_convert_refuses_its_own_input_and_an_unknown_format(cli, write):
    write("chat.json", CHAT)
    assert "also an input" in cli("convert", "chat.json", "-o", "chat.json").stderr
    assert "did you mean 'otel'" in cli("convert", "chat.json", "--from", "otlp").stderr


def test_convert_warns_of_runs_that_may_lack_steps(cli, write):
    assert "1 trace may lack steps" in cli("convert", write("chat.json", [user("Hi")])).stderr


def test_inspect_shows_calls_tokens_errors_and_gaps(cli, write):
    first = {"messages": CHAT[:1], "response": completion(CHAT[1], (1200, 30))}
    write("log.json", [first, {"messages": CHAT[:3], "response": completion(CHAT[3])}])
    output = cli("inspect", "log.json").stdout
    assert "ok, 2 model calls, 1 tool call, 1,300 in + 40 out tokens" in output
    assert '│  └─ tool book({"to":"Rome"})  error: Error: full' in output
    assert "timing: " in output


def test_inspect_lists_several_runs_and_picks_one_by_the_start_of_its_id(cli, write):
    write("runs.json", [{"id": name, "messages": CHAT} for name in ("alpha", "beta")])
    assert [line.split()[0] for line in cli("inspect", "runs.json").stdout.splitlines()] == [
        "alpha",
        "beta",
    ]
    assert cli("inspect", "runs.json#be").stdout.startswith("Trace beta")
    done = cli("inspect", "runs.json#gamma")
    assert (done.exit_code, "alpha, beta" in done.stderr) == (2, True)


def test_adapters_lists_formats_vocabularies_and_extras(cli):
    names = {line.split()[0] for line in cli("adapters").stdout.splitlines()}
    assert {"otel", "openai", "genai", "openinference", "cost"} <= names


def test_a_misspelt_command_offers_the_nearest(cli):
    done = cli("rnu")
    assert (done.exit_code, "did you mean 'run'" in done.stderr) == (2, True)
