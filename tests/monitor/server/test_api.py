import json
from urllib.parse import quote

import jsonschema
import pytest

import heeler
from heeler import HeelerError, ToolCall
from heeler._schema.stored import to_line
from heeler._stores import StoreBusyError, connect
from heeler_monitor import flush
from helpers.serving import serving
from helpers.stored_runs import OTLP, ago, recorded, run
from helpers.traces import says, user

LINES = {"Content-Type": "application/jsonl"}


def test_any_format_is_ingested_once(client):
    first, again = (client.post("/api/traces", json=[user("Hi"), says("Hello")]) for _ in "12")
    assert (first.json()["added"], again.json()["unchanged"]) == (1, 1)
    assert client.get(f"/api/traces/{first.json()['ids'][0]}").json()["output"] == "Hello"


def test_a_bad_line_costs_only_itself(client):
    body = to_line(run("one")) + b'{"schema_version": 1, "inp\n' + to_line(run("two"))
    answer = client.post("/api/traces", content=body, headers=LINES).json()
    assert (answer["ids"], answer["problems"][0][:10]) == (["one", "two"], "the body:2")


@pytest.mark.parametrize(
    ("status", "body"),
    [(400, b""), (400, b"{}"), (400, b"nonsense"), (409, to_line(run("one", answer="Other.")))],
    ids=["empty", "no run", "no JSON", "another run with the id"],
)
def test_a_body_of_which_nothing_is_stored_is_refused(client, store, status, body):
    store.save(run("one"))
    answer = client.post("/api/traces", content=body, headers=LINES)
    assert (answer.status_code, bool(answer.json()["message"])) == (status, True)


def test_the_list_is_filtered_and_paged(client, store):
    store.save([run(f"run-{n}", minutes_ago=n) for n in range(5)] + [run("other", "billing")])
    query = {"name": "support", "since": "1h", "limit": 2}
    pages = []
    while query.get("before", True):
        page = client.get("/api/traces", params=query).json()
        pages.append([summary["id"][-1] for summary in page["traces"]])
        query["before"] = page["next"]
    assert pages == [["0", "1"], ["2", "3"], ["4"]]


@pytest.mark.parametrize("query", ["status=fine", "nmae=x", "limit=0", "since=soon", "finding=x"])
def test_a_bad_filter_is_refused(client, query):
    answer = client.get(f"/api/traces?{query}")
    assert answer.status_code == 400
    assert any(word in answer.json()["message"] for word in query.split("="))


@pytest.mark.parametrize("id_", ["logs/day 1#2", "100%", "é?"])
def test_any_id_can_be_fetched(client, store, id_):
    store.save(run(id_))
    assert client.get(f"/api/traces/{quote(id_, safe='')}").json()["id"] == id_
    assert client.get("/api/traces/absent").status_code == 404


def test_a_run_is_analysed_against_the_last_good_one(client, store):
    failing = run("bad", "support", ToolCall("search", error="timed out"))
    store.save([run("good", minutes_ago=9), run("older", minutes_ago=20), failing])
    found = client.get("/api/traces/bad/analysis").json()
    assert found["against"] == "good"
    assert "tool_failure" in [cause["rule_id"] for cause in found["causes"]]
    assert client.get("/api/traces/bad/analysis?against=older").json()["against"] == "older"


def test_a_replay_changes_a_copy(client, store):
    (trace,) = heeler.load(OTLP / "langchain_standard.json.gz")
    store.save(trace)
    path = f"/api/traces/{trace.id}/replay"
    call = trace.tool_calls[-1]
    wanted = {"overrides": {f"{call.span_id}.error": "boom"}}
    assert client.post(path, json=wanted).status_code == 400
    assert "overrides" in client.post(path, json={}).json()["message"]
    done = client.post(path, json=wanted | {"allow_unsafe": True}).json()
    assert done["trace"]["tool_calls"][-1]["error"] == "boom"
    assert call.span_id in [finding["span_id"] for finding in done["appeared"]]
    assert store.get_trace(trace.id) == trace


def test_answers_fit_the_openapi_description(client):
    described = client.get("/openapi.json").json()
    posted = client.post("/api/traces", json=recorded("langchain_standard"))
    for method, answer in (("post", posted), ("get", client.get("/api/traces"))):
        response = described["paths"]["/api/traces"][method]["responses"]["200"]
        schema = response["content"]["application/json"]["schema"]
        jsonschema.validate(answer.json(), schema | {"components": described["components"]})
        assert "$ref" in schema


def test_a_server_is_a_store(existing_db, cli, monkeypatch, port):
    monkeypatch.setattr("heeler_monitor._remote._PAGE_SIZE", 2)
    monkeypatch.setenv("HEELER_TOKEN", "a-long-enough-test-token")
    with serving(existing_db, "--port", str(port)) as server:
        remote = connect(server.url)
        remote.save(runs := [run(f"run/{n}", minutes_ago=n + 1) for n in range(5)])
        assert list(remote.list_traces(since=ago(hours=1))) == runs
        assert list(remote.list_traces(limit=3)) == runs[:3]
        analysis = json.loads(cli("analyze", "run/1", "--db", server.url, "--json").stdout)
        assert analysis["against"] == "run/2"

        with heeler.capture("remote", store=server.url) as captured, heeler.span("find", "tool"):
            pass
        flush()
        assert remote.get_trace(captured.trace.id) == captured.trace

        monkeypatch.delenv("HEELER_TOKEN")
        with pytest.raises(HeelerError, match="needs its token"):
            remote.get_trace("run/1")
    with pytest.raises(StoreBusyError, match="cannot be reached"):
        remote.save(runs)


def test_another_programs_answer_is_not_taken_for_a_stores(monkeypatch):
    monkeypatch.setattr("heeler_monitor._remote.RemoteStore._exchange", lambda *_: (200, b"{}"))
    remote = connect("http://127.0.0.1:8787")
    for use in (remote.list_traces, lambda: remote.save([run("1")]), lambda: remote.get_trace("1")):
        with pytest.raises(HeelerError, match="is it `heeler serve`"):
            use()
