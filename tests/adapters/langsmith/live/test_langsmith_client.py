"""Fetching traces with the real client, from the stand-in that they were uploaded to."""

from datetime import UTC, datetime, timedelta

import langsmith
import pytest
from langsmith import traceable, tracing_context

import heeler
from heeler_langsmith import load_traces

CITIES = ["Oslo", "Porto", "Rome"]
USAGE = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}


@traceable(run_type="llm")
def model(messages):
    return {"role": "assistant", "content": "Mild.", "usage_metadata": USAGE}


@traceable(run_type="tool")
def get_weather(city):
    return f"15 degrees in {city}"


@traceable(run_type="tool")
def warn(city):
    raise ConnectionError("no line")


@traceable(metadata={"thread_id": "chat-1"})
def agent(question):
    get_weather(question)
    for _ in range(2 if question == "Porto" else 0):
        with pytest.raises(ConnectionError):
            warn(question)
    return model([{"role": "user", "content": question}])["content"]


@pytest.fixture(params=["0.10.0", "1.0.0"], ids=["older API", "newer API"])
def client(request, stand_in):
    stand_in.version = request.param
    stand_in.page_size = 2
    client = langsmith.Client(api_key="unused")
    with tracing_context(enabled=True, client=client, project_name="weather"):
        for city in CITIES:
            agent(city)
    client.flush()
    stand_in.requests.clear()
    return client


def queries(stand_in):
    return [path for _, path in stand_in.requests if path.endswith("/query")]


def test_whole_traces_come_over_several_pages(client, stand_in):
    traces = list(load_traces(client, "weather"))
    assert [trace.input for trace in traces] == CITIES[::-1]
    porto = traces[1]
    assert [(call.name, call.arguments, call.status) for call in porto.tool_calls] == [
        ("get_weather", {"city": "Porto"}, "ok"),
        *[("warn", {"city": "Porto"}, "error")] * 2,
    ]
    assert (porto.output, porto.session_id, porto.gaps) == ("Mild.", "chat-1", {})
    assert (porto.total_tokens, porto.total_cost_usd) == (12, 0.000012)
    is_newer = stand_in.version == "1.0.0" and hasattr(type(client), "runs")
    assert set(queries(stand_in)) == {"/api/v2/runs/query" if is_newer else "/runs/query"}


def test_a_filter_on_any_run_gives_its_trace_once(client):
    [trace] = load_traces(client, "weather", filter='eq(name, "warn")')
    assert (trace.input, len(trace.tool_calls)) == ("Porto", 3)


def test_nothing_is_fetched_until_it_is_needed(client, stand_in):
    traces = load_traces(client, "weather", limit=1)
    assert queries(stand_in) == []
    assert [trace.input for trace in traces] == ["Rome"]
    assert len(queries(stand_in)) == 3  # a page of roots, and two of that trace's runs


def test_since_leaves_out_older_traces_only_when_given(client, stand_in):
    now = datetime.now(UTC)
    oslo = next(run for run in stand_in.runs.values() if run["inputs"] == {"question": "Oslo"})
    oslo["start_time"] = (now - timedelta(days=30)).isoformat()
    assert len(list(load_traces(client, "weather"))) == 3
    since = now.replace(tzinfo=None) - timedelta(days=2)
    assert [trace.input for trace in load_traces(client, "weather", since=since)] == CITIES[:0:-1]


@pytest.mark.parametrize(("days", "traces"), [(None, 3), (100_000, 3), (600, 2), (398, 1)])
def test_since_reaches_past_the_longest_window_of_a_query(client, stand_in, days, traces):
    now = datetime.now(UTC)
    ages = {"Oslo": 900, "Porto": 399.5, "Rome": 0}
    roots = {r["id"]: r["inputs"].get("question") for r in stand_in.runs.values()}
    for run in stand_in.runs.values():
        age = timedelta(days=ages[roots[run["trace_id"]]])
        for key in ("start_time", "end_time"):
            run[key] = (datetime.fromisoformat(run[key]) - age).isoformat()
    found = list(load_traces(client, "weather", since=days and now - timedelta(days=days)))
    assert [(t.input, t.gaps) for t in found] == [(city, {}) for city in CITIES[::-1][:traces]]


@pytest.mark.parametrize(
    ("project", "options", "why"),
    [
        ("absent", {}, "'absent'.*not found"),
        ("weather", {"filter": "what?"}, "Unable to parse filter"),
        ("weather", {"limit": 0}, "limit must be"),
        ("weather", {"since": "yesterday"}, "since must be"),
    ],
)
def test_a_mistake_is_named(client, project, options, why):
    with pytest.raises(heeler.HeelerError, match=why):
        list(load_traces(client, project, **options))


def test_only_a_client_will_do():
    with pytest.raises(heeler.HeelerError, match="Client, not str"):
        load_traces("weather", "weather")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_clients_own_runs_convert(client):
    traces = heeler.convert(list(client.list_runs(project_name="weather")))
    assert [(len(trace.tool_calls), trace.gaps) for trace in traces] == [(1, {}), (3, {}), (1, {})]
    roots = heeler.convert(list(client.list_runs(project_name="weather", is_root=True)))
    assert ["without its children" in trace.gaps["steps"] for trace in roots] == [True] * 3
