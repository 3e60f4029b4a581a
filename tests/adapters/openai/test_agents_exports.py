"""Exports of the Agents SDK, recorded by fixtures/recorder/openai_agents_runs.py."""

import gzip
import json
import random

import pytest

import heeler as h
from helpers.traces import ROOT, asks, completion, says, user

EXPORTS = ROOT / "fixtures/openai/agents"
each_api = pytest.mark.parametrize("api", ["chat", "responses"])
STANDARD = [
    ("get_time", "ok", 0),
    ("search_flights", "ok", 1),
    ("search_flights", "error", 1),
    ("search_flights", "ok", 2),
]


def exports(name):
    [path] = EXPORTS.glob(f"{name}.*")
    records = list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))
    return records[0].get("data", records)


def recorded(name):
    [trace] = h.load(*EXPORTS.glob(f"{name}.*"))
    return trace


def calls(trace):
    return [(call.name, call.status, call.iteration) for call in trace.tool_calls]


def of_type(items, kind):
    return [item for item in items if item.get("span_data", {}).get("type") == kind]


def span(number, parent=None, error=None, **data):
    times = dict.fromkeys(("started_at", "ended_at"), f"2026-03-14T09:00:{number:02}Z")
    ids = {"id": f"span_{number}", "trace_id": "trace_1", "parent_id": parent and f"span_{parent}"}
    return {"object": "trace.span", **ids, **times, "span_data": data, "error": error}


@each_api
@pytest.mark.parametrize("form", ["standard", "streamed", "ingest", "no_content"])
def test_turn_and_task_totals_do_not_triple_the_usage(api, form):
    trace = recorded(f"{api}_{form}")
    assert (trace.status, calls(trace), trace.num_retries) == ("ok", STANDARD, 1)
    assert (trace.input_tokens, trace.output_tokens) == (1354, 154)
    assert sum(s.usage.cache_read_tokens for s in trace.spans if s.kind == "llm") == 768
    assert trace.total_latency_ms > 0
    assert "steps" not in trace.gaps


def test_generation_spans_give_the_whole_run():
    trace = recorded("chat_standard")
    assert (trace.name, trace.session_id, trace.metadata) == ("trip", "chat-7", {"env": "ci"})
    assert trace.input.startswith("What is the cheapest flight")
    assert trace.output == "The cheapest is TP761 to Lisbon, at 129 euros."
    search = trace.tool_calls[1]
    assert (search.arguments, search.output) == ({"to": "LIS"}, "TP761, 129 euros")
    assert trace.gaps.keys() == {"cost"}


def test_response_spans_hold_only_an_id():
    trace = recorded("responses_standard")
    assert (trace.input, trace.output, trace.gaps.keys()) == (
        None,
        None,
        {"input", "output", "cost"},
    )
    assert "heeler.capture()" in trace.gaps["output"]


def test_a_hosted_tool_that_an_export_hides_cannot_be_cleared():
    trace = recorded("responses_hosted")
    assert h.AvoidedTools(["web_search"]).score(trace).status == "inconclusive"


@pytest.mark.parametrize(("tools", "verdict"), [(["pay"], "pass"), (None, "inconclusive")])
def test_an_agent_that_ends_on_an_unrecorded_reply_called_nothing(tools, verdict):
    agent = span(1, type="agent", name="a", tools=tools)
    [trace] = h.convert([agent, span(2, 1, type="response", response_id="resp_1")])
    assert h.AvoidedTools(["pay"]).score(trace).status == verdict


@each_api
def test_content_not_recorded(api):
    trace = recorded(f"{api}_no_content")
    assert trace.gaps.keys() == {"input", "output", "arguments", "results", "cost"}


@each_api
@pytest.mark.parametrize(
    ("name", "status", "call"),
    [
        ("pending", "paused", ("pending", None)),
        ("granted", "ok", ("ok", True)),
        ("denied", "ok", ("denied", False)),
    ],
)
def test_a_pause_is_no_failure_and_no_run_of_the_tool(api, name, status, call):
    trace = recorded(f"{api}_approval_{name}")
    assert (trace.status, [(c.status, c.approved) for c in trace.tool_calls]) == (status, [call])


def test_a_tool_that_returned_nothing_ran():
    items = exports("responses_standard")
    of_type(items, "function")[0]["span_data"]["output"] = None
    [trace] = h.convert(items)
    assert (trace.status, calls(trace)) == ("ok", STANDARD)


def test_a_last_tool_that_may_have_run_and_returned_nothing_passes_no_safety_check():
    trace = recorded("responses_approval_pending")
    assert h.NoRiskyActionTaken(["book_flight"]).score(trace).status == "inconclusive"


def test_a_pause_is_not_guessed_when_content_was_withheld():
    items = exports("responses_approval_denied")
    of_type(items, "function")[0]["span_data"]["input"] = None
    assert calls(*h.convert(items)) == [("book_flight", "requested", 0)]


@each_api
def test_a_handoff_is_a_call(api):
    trace = recorded(f"{api}_handoff")
    assert calls(trace) == [("transfer_to_fare_scout", "ok", 0), ("search_flights", "ok", 1)]


def test_a_handoff_keeps_the_name_that_the_model_called():
    text = json.dumps(exports("chat_handoff")).replace("transfer_to_fare_scout", "escalate")
    assert [name for name, *_ in calls(*h.convert(json.loads(text)))] == [
        "escalate",
        "search_flights",
    ]


@each_api
def test_a_sub_agent_is_counted_once(api):
    trace = recorded(f"{api}_sub_agent")
    assert calls(trace) == [("ask_scout", "ok", 0), ("search_flights", "ok", 1)]
    assert trace.total_tokens == 440


def test_a_turn_spans_usage_that_may_include_a_sub_agents_is_unknown():
    assert recorded("responses_sub_agent_ingest").total_tokens is None


@each_api
@pytest.mark.parametrize(("name", "cause"), [("crash", "scripted"), ("guardrail", "tripwire")])
def test_a_run_that_raised_failed(api, name, cause):
    trace = recorded(f"{api}_{name}")
    assert (trace.status, cause in trace.error) == ("error", True)


@each_api
def test_a_call_to_an_unknown_tool_failed(api):
    trace = recorded(f"{api}_unknown_tool")
    assert (trace.status, calls(trace)) == ("ok", [("cancel_flight", "error", 0)])


def test_spans_of_other_writers():
    output = [{"type": "message", "role": "assistant", "content": "Paid."}]
    [trace] = h.convert(
        [
            span(1, type="agent", name="a"),
            span(2, 1, type="mcp_tools", server="bank", result=["pay"]),
            span(3, 1, type="generation", input=[user("Pay")], output=[completion(asks("pay"))]),
            span(
                4, 1, type="function", name="pay", input="{}", output="ok", mcp_data={"server": "b"}
            ),
            span(5, 1, type="response", response={"output": output}, input=[]),
        ]
    )
    assert (trace.input, trace.output, calls(trace)) == ("Pay", "Paid.", [("pay", "ok", 0)])
    assert [s.kind for s in trace.spans] == ["agent", "api", "llm", "mcp", "llm"]


@pytest.mark.parametrize(
    "odd",
    [
        {"type": "teleport"},
        {"type": "generation", "output": [says([{"type": "tool-wish", "name": "pay"}])]},
    ],
)
def test_what_is_not_understood_is_a_gap(odd):
    items = exports("chat_standard")
    [trace] = h.convert([*items, span(1, **odd) | {"trace_id": items[0]["id"]}])
    assert "may be a tool call" in trace.gaps["steps"]


def test_missing_root():
    items = [i for i in exports("chat_standard") if i not in of_type([i], "agent")]
    [trace] = h.convert(items)
    assert (trace.status, calls(trace), "steps" in trace.gaps) == ("incomplete", STANDARD, True)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda items: {"trace": items[0], "spans": items[1:], "task": 7},
        lambda items: items[0] | {"spans": items[1:], "task": 7},
        lambda items: [{"n": n, "task": 7, "item": item} for n, item in enumerate(items)],
    ],
)
def test_exports_may_be_wrapped(wrap):
    [trace] = h.convert(wrap(exports("chat_standard")))
    assert (trace.name, calls(trace)) == ("trip", STANDARD)
    assert trace.metadata == {"task": 7, "env": "ci"}


def test_a_bad_span_costs_only_its_own_run(write):
    damaged = exports("chat_standard")
    sound = exports("chat_handoff")
    of_type(damaged, "function")[0]["started_at"] = "noon"
    path = write("spans.jsonl", "\n".join(map(json.dumps, damaged + sound)))
    with pytest.raises(h.HeelerError, match=r"spans.jsonl:3: started_at is not an ISO"):
        list(h.load(path))
    assert ["steps" in trace.gaps for trace in h.load(path, skip_bad=True)] == [True, False]


@pytest.mark.parametrize("name", sorted(path.name.split(".")[0] for path in EXPORTS.iterdir()))
def test_shuffling_splitting_and_repeating_changes_nothing(name, tmp_path):
    chance = random.Random(name)
    items = exports(name)
    started = [item | {"ended_at": None} for item in chance.choices(items[1:], k=2)]
    items += chance.choices(items, k=4) + started
    chance.shuffle(items)
    while items:
        size = chance.randint(1, 3)
        batch = items[:size]
        items = items[size:]
        with (tmp_path / f"{chance.randrange(3)}.jsonl").open("a") as file:
            print(json.dumps(chance.choice([batch, {"data": batch}])), file=file)
    assert list(h.load(tmp_path)) == [recorded(name)]


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("🚨 Tool call blocked: it names a rival", "error"),
        ("This action is not allowed.", "error"),
        ("Rejected: over the limit", "error"),
        ("Blocked by company policy", "error"),
        ("Safety guardrail triggered", "error"),
        ("rejected", "requested"),
        ("Blocked by ticket 7", "requested"),
        ("Trips over $500 go through the travel desk.", "requested"),
        ("Bookings are paused until Monday.", "requested"),
        ("Lisbon isn't on the list.", "requested"),
        ("Ask Dana.", "requested"),
        ("Nope", "requested"),
        ("Das geht leider nicht.", "requested"),
        ("{'seat': None, 'note': 'no window left'}", "ok"),
        ('["rejected"]', "ok"),
        ("seat='4A' note='no window left'", "ok"),
        ("129.0", "ok"),
        ("TP761, seat 4A", "ok"),
        ("Your flight is booked.", "ok"),
        ("Lisbon is outside your travel zone.", "requested"),
        ("Done", "ok"),
        ("Booked. The earlier request was rejected.", "ok"),
    ],
)
def test_a_result_that_reads_as_a_guardrails_refusal_is_no_success(output, status):
    call = span(1, type="function", name="book", input='{"to": "Lisbon"}', output=output)
    [trace] = h.convert([call])
    assert trace.tool_calls[0].status == status
    assert ("guardrail" in trace.gaps.get("tool_errors", "")) == (status == "requested")


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("It is sunny and warm.", "ok"),
        ("Bags must be under 23 kg, and only one is free.", "ok"),
        ("That topic is off limits.", "requested"),
        ("Remove secrets before calling this tool.", "requested"),
    ],
)
def test_a_lookup_may_return_sentences(output, status):
    [trace] = h.convert([span(1, type="function", name="faqLookup", input="{}", output=output)])
    assert trace.tool_calls[0].status == status


@each_api
def test_the_tools_on_offer(api):
    assert recorded(f"{api}_handoff").tools_offered == [
        "get_time",
        "search_flights",
        "transfer_to_fare_scout",
    ]
