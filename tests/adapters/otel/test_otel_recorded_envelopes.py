"""Real SDKs and back ends wrote the same spans in many envelopes. Each gives the same traces."""

import json
import random

import pytest

import heeler
from helpers.otel_envelopes import (
    ANSWER,
    ENVELOPES,
    STANDARD_CALLS,
    assert_same,
    calls,
    content,
    documents,
)

COPIES = [
    path
    for folder in ("sdk", "backends", "javascript")
    for path in sorted((ENVELOPES / folder).iterdir())
    if path.name != "reference.json.gz"
]


@pytest.mark.parametrize("folder", ["sdk", "backends"])
def test_what_the_three_runs_did(folder):
    traces = heeler.load(ENVELOPES / folder / "reference.json.gz")
    standard, crashed, retrieving = sorted(traces, key=lambda trace: trace.started_at)
    for trace in standard, retrieving:
        assert (trace.output, trace.input_tokens, trace.output_tokens) == (ANSWER, 1354, 154)
        assert sorted(calls(trace), key=str) == sorted(STANDARD_CALLS, key=str)
        assert "steps" not in trace.gaps
    assert (crashed.status, calls(crashed)) == ("error", STANDARD_CALLS[:1])
    assert retrieving.retrieved_context[0] == "A cabin bag may weigh up to 8 kg."


def test_what_the_javascript_run_did():
    [trace] = heeler.load(ENVELOPES / "javascript" / "readable_spans.json.gz")
    assert (trace.output, trace.total_tokens) == ("The fare service is down.", 223)
    assert [call.error for call in trace.tool_calls] == ["TimeoutError: the fare service timed out"]
    assert trace.metadata["service.name"] == "trip-planner"


@pytest.mark.parametrize("path", COPIES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_each_envelope_gives_the_same_traces(path):
    traces = list(heeler.load(path))
    assert_same(traces, path.parent.name)
    assert all(span.started_at.tzinfo for trace in traces for span in trace.spans)


@pytest.mark.parametrize("folder", ["sdk", "backends", "javascript"])
def test_spans_sent_twice_in_different_envelopes_count_once(folder):
    paths = sorted((ENVELOPES / folder).iterdir())
    forwards, backwards = ({t.id: t for t in heeler.load(*p)} for p in (paths, paths[::-1]))
    assert_same(forwards.values(), folder)
    assert forwards == backwards


@pytest.mark.parametrize("seed", range(8))
def test_a_trace_shuffled_over_envelopes_is_one_trace(seed, tmp_path):
    [request] = documents("backends/reference.json.gz")
    scopes = request["resourceSpans"][0]["scopeSpans"]
    [jaeger], [phoenix] = map(
        documents, ("backends/jaeger.json.gz", "backends/phoenix_spans.json.gz")
    )
    forms = {span["context"]["span_id"]: [span] for span in phoenix}
    for span in (span for scope in scopes for span in scope["spans"]):
        forms[span["spanId"]].append({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    for trace in jaeger["data"]:
        for span in trace["spans"]:
            forms[span["spanID"].zfill(16)].append(trace | {"spans": [span]})
    chance = random.Random(seed)
    lines = []
    for copies in forms.values():
        lines += chance.choices(copies, k=chance.randint(1, 3))
    chance.shuffle(lines)
    for line in lines:
        with (tmp_path / f"{chance.randrange(3)}.jsonl").open("a") as file:
            print(json.dumps(line), file=file)
    assert_same(heeler.load(tmp_path), "backends")


def as_tempo(groups):
    return [
        {"resource": group["resource"], "instrumentationLibrarySpans": group["scopeSpans"]}
        for group in groups
    ]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda groups: {"batches": as_tempo(groups)},
        lambda groups: {"trace": {"resourceSpans": groups}, "metrics": {"inspectedBytes": "9"}},
        lambda groups: {"result": {"resourceSpans": groups}},
        lambda groups: [{"resourceSpans": groups}, {}, {"resourceMetrics": []}],
        lambda groups: groups,
        lambda groups: [s for g in groups for scope in g["scopeSpans"] for s in scope["spans"]],
    ],
    ids=["tempo", "tempo v2", "jaeger v3", "requests", "groups", "bare spans"],
)
def test_otlp_inside_other_answers(wrap):
    [request] = documents("sdk/reference.json.gz")
    assert_same(heeler.convert(wrap(request["resourceSpans"])))


def test_the_texts_that_to_json_returns():
    assert_same(heeler.convert([json.dumps(span) for span in documents("sdk/console.txt.gz")]))


def test_console_output_among_what_the_program_prints(tmp_path):
    noisy = content("sdk/console.txt.gz").replace(b"\n}\n", b"\n}\nINFO asking the model\n")
    (tmp_path / "out.log").write_bytes(noisy)
    assert_same(heeler.load(tmp_path / "out.log"))


class TestJaeger:
    def test_bare_traces_and_bare_spans(self):
        [answer] = documents("backends/jaeger.json.gz")
        first, *others = answer["data"]
        assert_same(heeler.convert([*others, *first["spans"]]), "backends")

    def test_the_process_is_metadata_and_the_paging_is_not(self):
        trace = next(heeler.load(ENVELOPES / "backends" / "jaeger.json.gz"))
        assert trace.metadata["service.name"] == "trip-planner"
        assert trace.metadata.keys().isdisjoint({"total", "limit", "span.kind"})

    def test_an_error_tag_short_ids_and_a_link_to_another_trace(self):
        tags = [{"key": "gen_ai.tool.name", "value": "pay"}, {"key": "error", "value": True}]
        link = {"refType": "FOLLOWS_FROM", "traceID": "fe", "spanID": "9"}
        span = {"traceID": "ab", "spanID": "1", "operationName": "pay", "tags": tags}
        [trace] = heeler.convert({"spans": [span | {"references": [link]}]})
        assert (trace.id, calls(trace)) == ("ab".zfill(32), [("pay", None, "error")])
        assert trace.spans[0].parent_id is None


class TestLogfireUnderTest:
    def test_pending_spans_are_no_steps_and_small_times_are_nanoseconds(self):
        [trace] = heeler.load(ENVELOPES / "logfire_as_dict.json.gz")
        assert sorted(calls(trace), key=str) == sorted(STANDARD_CALLS, key=str)
        assert (len(trace.spans), trace.input_tokens, trace.total_latency_ms) == (9, 1354, 18_000)

    def test_a_span_that_only_opened_is_unfinished(self):
        [spans] = documents("logfire_as_dict.json.gz")
        opened = [span for span in spans if span["attributes"]["logfire.span_type"] != "span"]
        [trace] = heeler.convert(spans[:-1] + opened)
        assert (trace.name, trace.status, len(trace.spans)) == ("planner", "incomplete", 9)

    def test_two_runs_that_reuse_their_ids_are_not_passed_off_as_one(self):
        text = content("logfire_as_dict.json.gz")
        other = text.replace(b"search_flights", b"wipe_the_disks")
        [trace] = heeler.convert(json.loads(text) + json.loads(other))
        assert "two different spans have the id" in trace.gaps["steps"]
