"""Runs that came by OTLP, and whose root spans never did."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

import heeler
from heeler import ToolCall
from heeler._stores import ACTION_KEY
from heeler_monitor._store.receiving import receive
from heeler_monitor._watchdog.incidents import accept
from helpers.stored_runs import OTLP, entries, one_request_per_span, together

NO_END = {"status": "incomplete", "size": None, "total_latency_ms": None}
VOCABULARIES = [
    "langchain_standard",
    "llamaindex_standard",
    "vocabularies/adk_standard",
    "vocabularies/agent_framework_standard",
    "vocabularies/openinference_openai_agents_standard",
    "vocabularies/openllmetry_0_62_standard",
    "vocabularies/semantic_kernel_standard",
    "vocabularies/strands_standard",
    "vocabularies/vercel_6_standard",
]
_numbers = count(1)


def span_of(request):
    return request["resourceSpans"][0]["scopeSpans"][0]["spans"][0]


def run(name, *, hung=False, ago=30, **on_root):
    """Return a recorded run under a new id. A hung run has only the first two spans to end."""
    lines = gzip.decompress((OTLP / f"{name}.json.gz").read_bytes()).splitlines()
    exported = together([json.loads(line) for line in lines if b'"resourceSpans"' in line])
    requests = one_request_per_span(exported)
    requests.sort(key=lambda request: int(span_of(request)["endTimeUnixNano"]))
    spans = list(map(span_of, requests))
    start = (datetime.now(UTC) - timedelta(minutes=ago)).timestamp()
    shift = int(start * 1e9) - min(int(span["startTimeUnixNano"]) for span in spans)
    trace_id = f"{next(_numbers):032x}"
    for span in spans:
        span["traceId"] = trace_id
        for key in ("startTimeUnixNano", "endTimeUnixNano"):
            span[key] = str(int(span[key]) + shift)
    stated = [{"key": key, "value": {"stringValue": text}} for key, text in on_root.items()]
    spans[-1].setdefault("attributes", []).extend(stated)
    return together(requests[:2] if hung else requests)


def send(scene, *requests):
    for request in requests:
        receive(scene.database, entries(request))
    scene.wait(minutes=1)


def alerts(scene):
    """Each recording has a tool that fails, and alerts on that are left out."""
    scene.check()
    return [i.agent for i in scene.incidents if not (i.is_tool or i.recovered_at)]


@pytest.mark.parametrize("name", VOCABULARIES)
def test_hung_runs_are_filed_with_their_finished_siblings(scene, sql, cli, name):
    finished = run(name, **{ACTION_KEY: "plan"})
    [sibling] = heeler.convert(finished)
    send(scene, *(run(name, hung=True) for _ in range(8)), finished)
    assert scene.check() == ["error_rate"]
    [incident] = scene.incidents
    assert (incident.agent, incident.action) == (sibling.name, "plan")
    assert incident.message.startswith("8 of 9 recent runs")
    assert set(sql("SELECT agent FROM calls")) == {(sibling.name,)}
    summary = json.loads(cli("stats", "--json").stdout)
    assert (summary["incomplete"], summary["median_ms"]) == (8, sibling.total_latency_ms)


@pytest.mark.parametrize(
    ("name", "agent"),
    [
        ("langchain_standard", "planner"),
        ("vocabularies/adk_standard", "planner"),
        ("vocabularies/openllmetry_0_62_standard", "decorated.<locals>.plan_trip"),
    ],
)
def test_a_run_without_its_root_has_the_name_that_its_spans_carry(name, agent):
    assert [trace.name for trace in heeler.convert(run(name, hung=True))] == [agent]


def test_each_hung_run_goes_to_its_own_agent_among_many(scene, sql):
    names = [name for name in VOCABULARIES if "adk" not in name]  # it gives another agent's name
    send(scene, *map(run, names), *(run(name, hung=True) for name in names))
    assert alerts(scene) == []
    ended, hung = (
        sorted(sql(f"SELECT agent FROM runs WHERE status = '{status}'"))
        for status in ("ok", "incomplete")
    )
    assert hung == ended


@pytest.mark.parametrize("ours", ["trip-planner", "planner"], ids=["service", "agent"])
def test_a_run_is_not_filed_with_another_service_or_agent(scene, sql, ours):
    name = "vocabularies/adk_standard"
    theirs = json.dumps(run(name, hung=True)).replace(f'"{ours}"', '"billing"')
    send(scene, run(name), json.loads(theirs))
    scene.check()
    assert len(set(sql("SELECT agent FROM runs"))) == 2


def test_a_run_that_names_no_agent_is_not_filed_with_a_twin_that_does(scene):
    def unnamed(**how):
        text = json.dumps(run("langchain_standard", **how))
        text = text.replace(r"\"lc_agent_name\": \"planner\", ", "")
        return json.loads(text.replace('"planner"', '"LangGraph"'))

    send(scene, unnamed(), *(unnamed(hung=True) for _ in range(8)))
    send(scene, run("langchain_standard", ago=20))
    assert alerts(scene) == ["LangGraph"]


def test_an_agent_that_has_never_finished_alerts_until_it_does(scene):
    name = "vocabularies/strands_standard"
    send(scene, *(run(name, hung=True, ago=20 + 15 * number) for number in range(6)))
    assert alerts(scene) == ["trip-planner"]  # the service
    scene.wait(hours=3)
    assert alerts(scene) == ["trip-planner"]
    send(scene, *(run(name, ago=-160 - number) for number in range(8)))
    assert alerts(scene) == []


def test_runs_in_progress_raise_no_alarm(scene):
    name = "langchain_standard"
    send(scene, *(run(name, ago=40) for _ in range(10)))
    send(scene, *(run(name, hung=True, ago=5) for _ in range(20)))
    assert alerts(scene) == []


def test_the_first_runs_of_a_slow_agent_raise_no_alarm_while_they_call_tools(scene):
    scene.add(8, ago=40, tool_calls=[ToolCall("edit", started_at=scene.now)], **NO_END)
    assert scene.check() == []
    scene.wait(minutes=20)
    assert scene.check() == ["error_rate"]


def test_a_runaway_counts_though_its_spans_never_pause(scene, sql):
    for _ in range(6):
        receive(scene.database, entries(run("langchain_standard", hung=True)))
    assert scene.check() == []
    sql("UPDATE runs SET revision = 360")  # a batch every five seconds
    assert scene.check() == ["error_rate"]


def test_runs_that_have_always_hung_alert_until_that_is_accepted(scene):
    scene.history(**NO_END)
    scene.add(10, ago=20, **NO_END)
    assert scene.check() == ["error_rate"]
    assert accept(scene.database, scene.incidents[0].id, scene.now)
    scene.wait(hours=1)
    scene.add(10, ago=20, **NO_END)
    assert scene.check() == []
