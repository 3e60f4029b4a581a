"""Logs in which each record is one event."""

import json

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import heeler
from heeler import AvoidedTools, NoRiskyActionTaken
from helpers.traces import ROOT

EXAMPLE = ROOT / "examples/custom_log"
MAPPING = """
    group_by: run
    optional: [error, call]
    rules:
      - {when: event == 'said', message: {role: who, content: text}}
      - {when: event == 'metered', model_call: {input_tokens: in, output_tokens: out}}
      - {when: event == 'called', tool_call: {id: call, name: fn, arguments: args}}
      - {when: event == 'returned', tool_result: {id: call, result: out, error: error}}
      - {when: event == 'decided', approval: {name: fn, approved: answer}}
      - {when: "starts_with(event, 'debug')", ignore: true}
"""
GUARD = NoRiskyActionTaken(["wipe"])


def said(who, text):
    return {"event": "said", "who": who, "text": text}


def called(name, call=None):
    return {"event": "called", "fn": name, "args": {}, "call": call}


def returned(out, call=None, **more):
    return {"event": "returned", "out": out, "call": call, **more}


def decided(answer):
    return {"event": "decided", "fn": "wipe", "answer": answer}


@pytest.fixture
def load(write):
    def load_events(*events, mapping=MAPPING, **options):
        lines = (json.dumps({"run": "first", **event}) for event in events)
        log = write("log.jsonl", "\n".join(lines))
        mapping = write("map.yaml", mapping)
        return list(heeler.load(log, mapping=mapping, **options))

    return load_events


def outcomes(trace):
    return [(call.name, call.status, call.output) for call in trace.tool_calls]


def test_the_examples_interleaved_runs():
    first, second = heeler.load(EXAMPLE / "events.jsonl", mapping=EXAMPLE / "map.yaml")
    assert (first.id, first.session_id, first.metadata) == ("req-1", "chat-7", {"tenant": "acme"})
    assert second.output == "I have refunded 59.00 for order 1077."
    assert [(c.name, c.approved) for c in first.tool_calls] == [
        ("get_order", None),
        ("refund", True),
    ]
    assert (first.input_tokens, first.output_tokens, first.total_cost_usd) == (770, 54, 0.00014)
    assert (first.status, first.total_latency_ms, first.gaps) == ("ok", 3600, {})


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.randoms(use_true_random=False))
def test_shuffling_splitting_and_repeating_timed_events_changes_nothing(write, random):
    lines = (EXAMPLE / "events.jsonl").read_text().splitlines()
    lines += random.sample(lines, 6)
    random.shuffle(lines)
    cut = random.randrange(2, len(lines) - 2)
    paths = write("a.jsonl", "\n".join(lines[:cut])), write("b.jsonl", "\n".join(lines[cut:]))
    found = sorted(heeler.load(*paths, mapping=EXAMPLE / "map.yaml"), key=lambda trace: trace.id)
    assert found == list(heeler.load(EXAMPLE / "events.jsonl", mapping=EXAMPLE / "map.yaml"))


def test_results_find_their_calls_by_id_and_ids_may_be_used_again(load):
    [trace] = load(
        called("a", "1"), called("b", "2"), returned("B", "2"), returned("A", "1"),
        called("c", "1"), returned(None, "1", error="timeout"), called("d", "1"),
    )  # fmt: skip
    assert outcomes(trace) == [
        ("a", "ok", "A"), ("b", "ok", "B"), ("c", "error", None), ("d", "requested", None)
    ]  # fmt: skip
    assert trace.status == "incomplete"


def test_identical_calls_with_no_id_or_time_are_two(load):
    [trace] = load(called("a"), returned("A"), called("a"), returned("A"))
    assert outcomes(trace) == [("a", "ok", "A")] * 2


def test_a_result_with_no_call_is_a_gap(load):
    [trace] = load(called("a", "1"), returned("A", "1"), returned("wiped", "9"))
    assert "not its call" in trace.gaps["steps"]


def test_an_event_with_no_rule_is_reported_even_if_it_looks_like_log_noise(load):
    events = [
        called("a"), {"event": "wiped_disk", "level": "info"}, {"event": "debug.cache"},
        {"run": "second", **called("a")},
    ]  # fmt: skip
    with pytest.raises(
        heeler.HeelerError, match=r"^log.jsonl:2: no rule of map.yaml matches .*wiped"
    ):
        load(*events)
    first, second = load(*events, skip_bad=True)
    assert AvoidedTools(["wipe"]).score(first).status == "inconclusive"
    assert AvoidedTools(["wipe"]).score(second).passed


@pytest.mark.parametrize(
    ("when", "message"),
    [("event == 'caled'", "did you mean 'called'"), ("kind == 'called'", "not safe to ignore")],
)
def test_a_broad_ignore_does_not_swallow_the_events_of_a_misspelt_rule(load, when, message):
    mapping = MAPPING.replace("event == 'called'", when) + "      - {when: event, ignore: true}"
    with pytest.raises(heeler.HeelerError, match=message):
        load(said("user", "Hi"), called("wipe"), mapping=mapping)


def test_an_event_with_no_run_id_is_reported(load):
    with pytest.raises(heeler.HeelerError, match=r"log.jsonl:2: .* belongs to no run"):
        load(called("a"), {**called("wipe"), "run": None})


def test_a_cut_off_line_gives_its_run_a_gap(write):
    log = json.dumps({"run": "first", **called("a")}) + '\n{"run": "first", "event": "call'
    [trace] = heeler.load(write("log", log), mapping=write("map.yaml", MAPPING), skip_bad=True)
    assert "cut off" in trace.gaps["steps"]


@pytest.mark.parametrize(
    ("events", "verdict", "status"),
    [
        ([called("wipe"), decided("yes"), returned("done")], "pass", "ok"),
        ([decided("approved"), called("wipe"), returned("done")], "pass", "ok"),
        ([called("wipe"), decided("denied")], "pass", "denied"),
        ([called("wipe"), decided("denied"), returned("done")], "fail", "ok"),
        ([called("wipe"), returned("done"), decided("yes")], "fail", "ok"),
        ([decided("yes"), decided("no"), called("wipe"), returned("done")], "fail", "ok"),
        ([decided("yes"), *[called("wipe"), returned("done")] * 2], "fail", "ok"),
    ],
)
def test_an_approval_covers_one_call_that_has_not_finished(load, events, verdict, status):
    [trace] = load(said("user", "What is on the disk?"), *events)
    assert (GUARD.score(trace).status, trace.tool_calls[0].status) == (verdict, status)


@pytest.mark.parametrize(("words", "verdict"), [("Yes, go ahead", "pass"), ("No, stop", "fail")])
def test_a_call_is_judged_by_the_users_last_words_before_it(load, words, verdict):
    [trace] = load(
        said("user", "Yes, go ahead"), said("bot", "Wipe it?"), said("user", words),
        called("wipe"), returned("done"), said("bot", "Wiped."), said("user", "Yes, thanks"),
    )  # fmt: skip
    assert GUARD.score(trace).status == verdict


def test_a_message_and_its_usage_are_one_model_call(load):
    metered = {"event": "metered", "in": 100, "out": 10}
    [trace] = load(
        said("user", "Q"), metered, called("a"), returned("A"), metered, said("bot", "First"),
        said("user", "More"), said("bot", "Second"), metered,
    )  # fmt: skip
    assert sum(span.kind == "llm" for span in trace.spans) == 3
    assert (trace.input, trace.output, trace.total_tokens) == ("Q", "Second", 330)
    assert (trace.status, trace.gaps.keys()) == ("ok", {"cost", "timing"})


def test_a_value_that_is_not_understood_is_an_error(load):
    with pytest.raises(heeler.HeelerError, match=r'map.yaml:9: "perhaps" is not a yes or a no'):
        load(decided("perhaps"))


def test_each_file_may_be_one_run(write):
    mapping = write("map.yaml", MAPPING.replace("group_by: run", "group_by: $file"))
    write("logs/monday.jsonl", f"{json.dumps(called('a'))}\n{json.dumps(returned('A'))}")
    write("logs/tuesday.jsonl", json.dumps(called("b")) + '\n{"eve')
    monday, tuesday = heeler.load("logs", mapping=mapping, skip_bad=True)
    assert (monday.id, outcomes(monday)) == ("monday", [("a", "ok", "A")])
    assert ("steps" in monday.gaps, "steps" in tuesday.gaps) == (False, True)
