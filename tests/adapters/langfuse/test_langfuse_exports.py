"""The server's exports. These are synthetic, written after Langfuse's API and export reference."""

import json

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import heeler
from helpers.traces import ROOT

FIXTURES = ROOT / "fixtures/langfuse"
DOWNLOAD = json.loads((FIXTURES / "download_synthetic.json").read_text())
OBSERVATIONS = DOWNLOAD["observations"][::-1]
TRACE = {key: value for key, value in DOWNLOAD["trace"].items() if key != "observations"}


def check(trace):
    assert (trace.id, trace.name, trace.status) == (TRACE["id"], "planner", "ok")
    assert trace.input.startswith("What is the cheapest flight")
    assert trace.output == "The cheapest is TP761 to Lisbon, at 129 euros."
    assert [(c.arguments, c.status, c.error or c.output) for c in trace.tool_calls] == [
        ({"to": "LIS"}, "ok", "TP761, 129 euros"),
        ({"to": "OPO"}, "error", "the fare service timed out"),
    ]
    assert (trace.input_tokens, trace.output_tokens, trace.total_cost_usd) == (494, 60, 0.00009)
    assert (trace.total_latency_ms, trace.gaps) == (2500, {})


def page(items, **meta):
    return {"data": items, "meta": meta}


@pytest.mark.parametrize(
    "name", ["download_synthetic.json", "blob_synthetic", "enriched_synthetic.jsonl"]
)
def test_an_export(name):
    [trace] = heeler.load(FIXTURES / name)
    check(trace)
    assert trace.session_id == "trip-1"
    labels = {"tenant": "acme", "user_id": "u-1", "tags": ["demo"], "environment": "default"}
    assert trace.metadata == labels


@pytest.mark.parametrize(
    "value",
    [
        TRACE | {"observations": OBSERVATIONS},
        OBSERVATIONS,
        [{key: value for key, value in row.items() if value} for row in OBSERVATIONS],
        [OBSERVATIONS[0] | {"children": OBSERVATIONS[1:]}],
        page([TRACE | {"observations": OBSERVATIONS}], page=1, totalPages=9),
        [
            page(OBSERVATIONS[:2], page=1, totalPages=2),
            page(OBSERVATIONS[2:], page=2, totalPages=2),
        ],
        [page(OBSERVATIONS[:2], cursor="next"), page(OBSERVATIONS[2:]), page([])],
        {"id": "trip-1", "projectId": "trips", "traces": [TRACE | {"observations": OBSERVATIONS}]},
        [TRACE | {"observations": [row["id"] for row in OBSERVATIONS]}, *OBSERVATIONS],
        [
            *OBSERVATIONS,
            {"id": "s", "traceId": TRACE["id"], "dataType": "NUMERIC", "source": "API"},
        ],
    ],
)
def test_the_apis_shapes(value):
    [trace] = heeler.convert(value)
    check(trace)


def test_a_users_wrapper_becomes_metadata():
    [trace] = heeler.convert({"case": "refund-7", "result": json.dumps(DOWNLOAD)})
    check(trace)
    assert trace.metadata["case"] == "refund-7"


@pytest.mark.parametrize(
    ("value", "why"),
    [
        (TRACE, "without its observations"),
        (page([TRACE | {"observations": ["a", "b"]}]), "without its observations"),
        ([TRACE | {"observations": ["lost"]}, *OBSERVATIONS], "not in the export"),
        (page(OBSERVATIONS, page=1, totalPages=2), "lacks some pages"),
        (page(OBSERVATIONS, cursor="next"), "lacks some pages"),
        ([row for row in OBSERVATIONS if row["type"] == "GENERATION"], "root span never arrived"),
        ([*OBSERVATIONS, OBSERVATIONS[2] | {"id": "x", "type": "SKILL"}], "unknown type 'SKILL'"),
    ],
)
def test_a_part_of_a_trace_is_not_a_run_that_did_nothing_else(value, why):
    [trace] = heeler.convert(value)
    assert why in trace.gaps["steps"]
    assert heeler.AvoidedTools(["book_flight"]).score(trace).status == "inconclusive"


def test_a_trace_alone_keeps_what_it_states():
    [trace] = heeler.convert(TRACE | {"totalCost": 0.25})
    assert trace.output == "The cheapest is TP761 to Lisbon, at 129 euros."
    assert (trace.total_latency_ms, trace.total_cost_usd, trace.total_tokens) == (2500, 0.25, None)


def test_a_callers_span_is_no_lost_root():
    rows = [OBSERVATIONS[0] | {"type": "SPAN", "parentObservationId": "remote"}, *OBSERVATIONS[1:]]
    [trace] = heeler.convert({"trace": TRACE, "observations": rows})
    check(trace)


def test_an_export_with_no_level_cannot_show_that_no_tool_failed():
    rows = [{k: v for k, v in row.items() if k != "level"} for row in OBSERVATIONS]
    assert "tool_errors" in heeler.convert(rows)[0].gaps


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (OBSERVATIONS[2] | {"id": "x", "startTime": "noon"}, "'noon' is not a time"),
        ({"traceId": TRACE["id"], "what": "else"}, "not a Langfuse trace"),
    ],
)
def test_a_bad_record_costs_only_itself(write, bad, message):
    other = [row | {"traceId": "another-trace"} for row in OBSERVATIONS]
    log = write("log.jsonl", "\n".join(map(json.dumps, [*OBSERVATIONS, bad, *other])))
    with pytest.raises(heeler.HeelerError, match=rf"log.jsonl:6: .*{message}"):
        list(heeler.load(log))
    harmed, unharmed = heeler.load(log, skip_bad=True)
    assert (len(harmed.tool_calls), "steps" in harmed.gaps, unharmed.gaps) == (2, True, {})


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.randoms(use_true_random=False))
def test_shuffling_splitting_and_repeating_rows_changes_nothing(write, random):
    rows = [TRACE, *OBSERVATIONS, *DOWNLOAD["trace"]["observations"]]
    rows += random.sample(rows, 3)
    random.shuffle(rows)
    cut = random.randrange(1, len(rows))
    found = heeler.load(write("a.json", rows[:cut]), write("b.json", rows[cut:]))
    assert list(found) == heeler.convert([TRACE, *OBSERVATIONS])
