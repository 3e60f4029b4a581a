"""What a released version wrote still opens whole, and what programs read is still written."""

import json
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from urllib.request import Request, urlopen
from uuid import uuid4

import pytest

import heeler
from heeler.testing import ScriptedOpenAI
from heeler_monitor import open_store
from helpers.stored_runs import run
from helpers.surface import PINNED

FORMATS = PINNED / "formats"
WRITERS = {
    "report": (
        "check suite-1.yaml --baseline baseline-1.json --traces bad-events-1.jsonl --json-out -"
    ),
    "analysis": "analyze bad-events-1.jsonl --map map-1.yaml --suite suite-1.yaml --json",
    "findings": "analyze traces-1.jsonl#obeys --against traces-1.jsonl#e7aec --json",
    "graph": "analyze traces-1.jsonl#obeys --graph json",
    "mutation": "mutate suite-1.yaml --json-out -",
}


@pytest.fixture(autouse=True)
def _beside_the_files(write):
    shutil.copytree(FORMATS, ".", dirs_exist_ok=True)


def shape(value, path="$"):
    """Return each key's path and type. Values may be corrected, and keys added."""
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in shape(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {found for item in value for found in shape(item, f"{path}[]")}
    return {(path, "float" if type(value) is int else type(value).__name__)}


def holds(now, then):
    if isinstance(then, dict) and isinstance(now, dict):
        return all(
            key in now and holds(now[key], then[key]) for key in then if key != "schema_version"
        )
    if isinstance(then, list) and isinstance(now, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("path", sorted(FORMATS.glob("traces-*.jsonl")), ids=lambda path: path.name)
def test_stored_traces_read_back_whole(cli, path):
    written = list(map(json.loads, cli("convert", path.name).stdout.splitlines()))
    assert holds(written, list(map(json.loads, path.read_text("utf-8").splitlines())))


def test_a_suite_and_its_mapping_give_the_same_verdicts():
    assert heeler.run_suite("suite-1.yaml").passed
    assert not heeler.run_suite("suite-1.yaml", traces="bad-events-1.jsonl").passed


@pytest.mark.parametrize("name", ["baseline-1.json", "baseline-2.json"])
def test_a_baseline_still_gates(cli, name):
    command = "check", "suite-1.yaml", "--baseline", name
    gate = json.loads(cli(*command, "--json-out", "-").stdout)["gate"]
    assert (gate["passed"], gate["changes"], gate["cases"][0]["changes"]) == (True, [], [])
    assert cli(*command, "--traces", "bad-events-1.jsonl").exit_code == 1


def test_a_baseline_still_knows_its_models(cli):
    command = "check", "suite-1.yaml", "--baseline", "baseline-1-models.json"
    assert cli(*command).exit_code == 0
    events = Path("events-1.jsonl")
    events.write_text(events.read_text("utf-8").replace("gpt-4o-mini", "gpt-4o"), "utf-8")
    assert "gpt-4o in place of gpt-4o-mini, grew" in " ".join(cli(*command).stdout.split())


@pytest.mark.parametrize("name", ["baseline-1-failing.json", "baseline-2-failing.json"])
def test_a_baseline_still_knows_a_critical_check_that_was_failing(cli, name):
    known = "--baseline", name, "--traces", "bad-events-1.jsonl"
    assert cli("check", "suite-1.yaml", *known).exit_code == 0


def test_a_baseline_still_knows_each_of_its_checks(cli):
    known = "--baseline", "baseline-2-failing.json", "--traces", "bad-events-1.jsonl"
    [case] = json.loads(cli("check", "suite-1.yaml", *known, "--json-out", "-").stdout)["gate"][
        "cases"
    ]
    assert case["before"]["checks"] == case["now"]["checks"]
    assert sum(check["failed"] for check in case["before"]["checks"].values()) == 1


@pytest.mark.parametrize("name", WRITERS)
def test_json_output_has_all_that_it_had(cli, name):
    pinned = shape(json.loads((FORMATS / f"{name}-1.json").read_text("utf-8")))
    assert pinned - shape(json.loads(cli(*WRITERS[name].split()).stdout)) == set()


def test_an_alert_has_all_that_it_had(cli):
    with open_store() as store:
        store.save(run(f"run-{n}", "mailer", error="no answer") for n in range(6))
    assert cli("watch", "--file", "alerts.jsonl").exit_code == 1
    alert = json.loads(Path("alerts.jsonl").read_text("utf-8").splitlines()[0])
    assert shape(json.loads(Path("alert-1.json").read_text("utf-8"))) - shape(alert) == set()


def shop_agent(url, ran):
    """Made cassette-1.json. It has a typed result, a retrieval, an error and a streamed reply."""

    @heeler.span("policies", kind="retrieval")
    def policies(query):
        return ["Refunds are allowed for 30 days, and never for more than was paid for the order."]

    @heeler.span("get_order", kind="tool")
    def get_order(order):
        ran.append(order)
        if order != 1042:
            raise KeyError(order)
        return {"paid": Decimal(59), "on": date(2026, 1, 5), "terms": policies("refund")}

    def ask(**options):
        body = {"model": "gpt-4o-mini", "messages": messages, **options}
        with urlopen(Request(f"{url}/chat/completions", json.dumps(body).encode())) as response:
            return response.read()

    prompt = f"You run a shop. It is {datetime.now(UTC).isoformat()}. The visit is {uuid4()}."
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": "Order 1042?"}]
    messages.append(reply := json.loads(ask())["choices"][0]["message"])
    for call in reply["tool_calls"]:
        try:
            result = get_order(**json.loads(call["function"]["arguments"]))
        except KeyError as error:
            result = error
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": repr(result)})
    ask(stream=True, stream_options={"include_usage": True})


def test_a_cassette_still_replays():
    ran = []
    with ScriptedOpenAI() as server, heeler.cassette("cassette-1.json"), heeler.capture() as got:
        shop_agent(server.script(), ran)
    assert (ran, server.requests) == ([], [])
    assert got.trace.output == "Order 1042 cost $59, and there is no order 7."
    assert [call.status for call in got.trace.tool_calls] == ["ok", "error"]
    assert len(got.trace.documents) == 1
