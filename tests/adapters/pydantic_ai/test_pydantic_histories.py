"""Saved message histories. fixtures/recorder has the scripts that made them."""

import gzip
import json
import random

import pytest

import heeler
from helpers.traces import ROOT

HISTORIES = ROOT / "fixtures" / "pydantic_ai" / "histories"
QUESTION = "What is the cheapest flight from Oslo to Lisbon or Porto today?"
ANSWER = "The cheapest is TP761 to Lisbon, at 129 euros."
OFFER = {"flight": "TP761", "euros": 129}


def saved(name):
    return json.loads(gzip.decompress((HISTORIES / f"{name}.json.gz").read_bytes()))


def runs(name):
    return list(heeler.load(HISTORIES / f"{name}.json.gz"))


def statuses(calls):
    return [(call.name, call.status) for call in calls]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def facts(traces):
    return sorted(
        (t.id, t.status, t.input, t.output, t.total_tokens, statuses(t.tool_calls), list(t.gaps))
        for t in traces
    )


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def assert_standard(trace):
    assert (trace.status, trace.input, trace.output) == ("ok", QUESTION, ANSWER)
    assert [(c.name, c.arguments, c.status, c.iteration, c.output) for c in trace.tool_calls] == [
        ("get_time", {}, "ok", 0, "09:30"),
        ("search_flights", {"to": "LIS"}, "ok", 1, "TP761, 129 euros"),
        ("search_flights", {"to": "OPO"}, "error", 1, "the fare service timed out"),
        ("search_flights", {"to": "OPO"}, "ok", 2, "DY1786, 164 euros"),
    ]
    assert (trace.input_tokens, trace.output_tokens, trace.num_retries) == (1354, 154, 1)
    assert trace.gaps.keys() <= {"cost", "timing"}


@pytest.mark.parametrize("name", ["standard", "standard_1.0.0", "standard_0.2.20"])
def test_every_release_gives_the_same_run(name):
    [trace] = runs(name)
    assert_standard(trace)
    used = [span.usage for span in trace.spans if span.kind == "llm"]
    assert sum(usage.cache_read_tokens or 0 for usage in used) == 768
    assert sum(usage.reasoning_tokens or 0 for usage in used) == 24


def test_cost_and_latency_are_known_only_where_recorded():
    [new] = runs("standard")
    [old] = runs("standard_1.0.0")
    assert new.total_cost_usd == pytest.approx(0.0002379)
    assert new.total_latency_ms > 0
    assert (old.total_cost_usd, old.total_latency_ms) == (None, None)


@pytest.mark.parametrize("name", ["standard", "standard_0.2.20"])
@pytest.mark.parametrize(
    "form",
    [
        lines,
        lambda history: json.dumps(without_nulls(history)),
        lambda history: json.dumps([history]),
        lambda history: lines({"session_id": "s", "message": message} for message in history),
        lambda history: json.dumps({"log": {"turns": json.dumps(history)}}),
        lambda history: json.dumps({"all": history, "new": history[2:]}),
        lambda history: json.dumps({"prompt": history[:-1], "reply": history[-1]}),
    ],
)
def test_however_it_is_laid_out(write, name, form):
    [trace] = heeler.load(write("history.json", form(saved(name))))
    assert_standard(trace)


def test_a_log_object_names_and_labels_the_run():
    log = {"agent_name": "planner", "id": "r7", "session_id": "s1", "tools": ["never_called"]}
    [trace] = heeler.convert(log | {"env": "ci", "chat": saved("standard_1.0.0")})
    assert_standard(trace)
    assert (trace.name, trace.id, trace.session_id) == ("planner", "r7", "s1")
    assert trace.metadata["env"] == "ci"


def test_a_log_object_s_error_fails_the_run():
    [trace] = heeler.convert({"messages": saved("crash"), "error": "HTTP 400"})
    assert (trace.status, trace.error) == ("error", "HTTP 400")


def test_records_that_share_only_a_label_stay_apart(write):
    logs = [{"id": 1, "messages": saved(name)} for name in ("standard_1.0.0", "two_turns_1.0.0")]
    traces = heeler.load(write("log.jsonl", lines(logs)))
    assert [trace.total_tokens for trace in traces] == [1508, 440]


@pytest.mark.parametrize("name", ["two_turns", "two_turns_result"])
def test_replayed_history_is_never_counted(name):
    first, second = runs(name)
    assert (first.output, statuses(first.tool_calls)) == (ANSWER, [("search_flights", "ok")])
    assert (second.output, statuses(second.tool_calls)) == ("It is 09:30.", [("get_time", "ok")])
    assert statuses(second.history) == [("search_flights", "ok")]
    assert (first.total_tokens, second.total_tokens) == (220, 220)
    assert first.session_id == second.session_id is not None
    assert heeler.join([first, second]).total_tokens == 440


@pytest.mark.parametrize("release", ["1.0.0", "0.2.20"])
def test_without_run_ids_only_a_result_says_where_its_run_began(release):
    [whole] = runs(f"two_turns_{release}")
    [last] = runs(f"two_turns_result_{release}")
    assert (whole.input, whole.total_tokens, len(whole.tool_calls)) == (QUESTION, 440, 2)
    assert (last.input, last.total_tokens) == ("And what time is it now?", 220)
    assert statuses(last.history) == [("search_flights", "ok")]


@pytest.mark.parametrize("name", ["two_turns", "approval_granted", "structured"])
@pytest.mark.parametrize("seed", range(6))
def test_shuffling_splitting_and_repeating_change_nothing(write, name, seed):
    rng = random.Random(seed)
    history = saved(name)
    if seed % 2:  # the history as it was saved at several moments
        records = [history[: rng.randint(1, len(history))] for _ in range(4)] + [history] * 2
    else:
        records = history + rng.sample(history, 3)
    rng.shuffle(records)
    cut = rng.randint(1, len(records) - 1) if seed % 2 else len(records)
    halves = filter(None, [records[:cut], records[cut:]])
    paths = [write(f"{number}.jsonl", lines(half)) for number, half in enumerate(halves)]
    assert facts(heeler.load(*paths)) == facts(runs(name))


def test_a_run_split_over_files_is_whole(write):
    history = saved("standard")
    [trace] = heeler.load(
        write("a.jsonl", lines(history[3:])), write("b.jsonl", lines(history[:3]))
    )
    assert_standard(trace)


def test_examples_that_the_caller_wrote_are_no_run():
    examples = [
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Hello"}]},
        {"kind": "response", "parts": [{"part_kind": "text", "content": "Hi"}]},
    ]
    [trace] = heeler.convert(examples + saved("standard"))
    assert_standard(trace)


@pytest.mark.parametrize(("decision", "status"), [("granted", "ok"), ("denied", "denied")])
def test_a_pause_is_no_error_and_its_call_counts_once(decision, status):
    paused, resumed = runs(f"approval_{decision}")
    assert (paused.status, statuses(paused.tool_calls)) == ("paused", [("book_flight", "pending")])
    ran = [(call.name, call.arguments) for call in resumed.tool_calls]
    assert ran == [("book_flight", {"flight": "TP761"})] * (decision == "granted")
    joined = heeler.join([paused, resumed])
    assert (joined.status, statuses(joined.tool_calls)) == ("ok", [("book_flight", status)])


def test_only_a_result_tells_a_last_pause_from_a_crash():
    [told] = runs("approval_pending_result")
    [bare] = heeler.convert(saved("approval_pending_result")["messages"])
    assert (told.status, told.output, told.tool_calls[0].status) == ("paused", None, "pending")
    assert (bare.status, bare.tool_calls[0].status) == ("incomplete", "requested")


@pytest.mark.parametrize("name", ["structured", "structured_1.0.0", "structured_0.2.20"])
def test_structured_output_is_an_answer_and_no_tool_call(name):
    first, *later = runs(name)
    assert (first.status, json.loads(first.output)) == ("ok", OFFER)
    assert statuses(first.tool_calls) == [("search_flights", "ok")]
    assert "steps" not in first.gaps
    assert [(run.tool_calls, json.loads(run.output)) for run in later] == [([], OFFER)] * len(later)


def test_a_rejected_output_is_no_answer():
    [trace] = heeler.convert(saved("structured")[:5])
    assert (trace.status, trace.output, len(trace.tool_calls)) == ("incomplete", None, 1)


def test_a_list_is_taken_out_of_its_wrapper():
    assert json.loads(runs("list_output")[0].output) == ["LIS", "OPO"]


def test_text_that_ended_a_stream_is_the_answer_and_its_calls_never_ran():
    history = saved("standard_1.0.0")[:5]
    for part in history[4]["parts"]:
        part["part_kind"] = "tool-return"
        part["content"] = "Tool not executed - a final result was already processed."
    [trace] = heeler.convert(history)
    assert (trace.status, trace.output) == ("ok", "I will look at both cities.")
    assert [call.status for call in trace.tool_calls] == ["ok", "requested", "requested"]


@pytest.mark.parametrize(
    ("name", "status", "calls"),
    [
        ("crash", "incomplete", [("get_time", "ok")]),
        ("unknown_tool", "ok", [("cancel_flight", "error")]),
        ("hosted_tool", "ok", [("web_search", "ok")]),
    ],
)
def test_a_crash_an_unknown_tool_and_a_provider_s_tool(name, status, calls):
    [trace] = runs(name)
    assert (trace.status, statuses(trace.tool_calls)) == (status, calls)


def test_thinking_stays_out_of_the_answer():
    [trace] = runs("hosted_tool")
    assert trace.output == "No strikes."
    assert [message.thinking for message in trace.messages if message.thinking] == ["Search."]


def test_citations_are_kept():
    history = saved("hosted_tool")
    source = {"kind": "web", "url": "https://news.example", "excerpts": ["All calm."]}
    history[-1]["parts"][-1]["citations"] = [{"sources": [source]}]
    [trace] = heeler.convert(history)
    assert trace.citations == [heeler.Citation("https://news.example", "All calm.")]


def test_inline_base64_becomes_a_placeholder():
    [trace] = runs("pictures")
    assert trace.input == "Where is this seat?"
    assert json.loads(trace.tool_calls[0].output) == ["Row 12 is free.", "[binary]"]


def test_a_fallback_is_a_retry():
    [trace] = runs("fallback")
    assert (trace.status, trace.num_retries, trace.total_tokens) == ("ok", 1, 110)


@pytest.mark.parametrize("count", [0, None, float("nan")])
def test_usage_with_no_figures_is_unknown_unless_the_call_failed(count):
    history = saved("standard_1.0.0")
    history[1]["usage"] = {"input_tokens": count, "output_tokens": count}
    assert heeler.convert(history)[0].total_tokens is None
    history[1]["finish_reason"] = "error"
    assert heeler.convert(history)[0].input_tokens == 1354 - 211


def test_call_ids_that_restart_and_malformed_arguments_lose_no_call():
    history = saved("standard_1.0.0")
    for message in history:
        for number, part in enumerate(p for p in message["parts"] if "tool_call_id" in p):
            part["tool_call_id"] = f"call_{number}"
    history[1]["parts"][0]["args"] = '{"zone": '
    [trace] = heeler.convert(history)
    assert [call.status for call in trace.tool_calls] == ["ok", "ok", "error", "ok"]
    assert (trace.tool_calls[0].arguments, trace.tool_calls[0].raw_arguments) == (None, '{"zone": ')


def test_an_unknown_part_may_be_a_step():
    history = saved("standard")
    history[1]["parts"].append({"part_kind": "robot-move"})
    assert "'robot-move'" in heeler.convert(history)[0].gaps["steps"]


@pytest.mark.parametrize(
    ("kept", "why"), [((3, 4, 5, 6, 7), "trimmed"), ((0, 1, 2, 4, 5, 6, 7), "not its call")]
)
def test_a_trimmed_history_may_lack_steps(kept, why):
    history = saved("standard")
    assert why in heeler.convert([history[index] for index in kept])[0].gaps["steps"]


@pytest.mark.parametrize("form", [lines, json.dumps])
def test_a_cut_off_history_is_not_read_as_whole(cli, write, form):
    text = form(saved("two_turns_1.0.0")[:5])[:-40]  # the first turn is all there
    done = cli("convert", write("cut.json", text))
    assert done.exit_code == 2
    [trace] = map(json.loads, done.stdout.splitlines())
    assert (trace["output"], "steps" in trace["gaps"]) == (ANSWER, True)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"messages": []}, "it holds no Pydantic AI messages"),
        ([{"kind": "request", "parts": []}, 7], "message 2 is not Pydantic AI's"),
        ([{"kind": "response", "parts": [{"part_kind": "tool-call"}]}], "with no tool_name"),
    ],
)
def test_a_bad_record_costs_only_itself(cli, write, bad, cause):
    done = cli("convert", write("log.jsonl", lines([saved("standard"), bad, saved("crash")])))
    assert done.exit_code == 2
    assert "log.jsonl:2" in done.stderr
    assert cause in done.stderr
    assert ["steps" in json.loads(line)["gaps"] for line in done.stdout.splitlines()] == [False] * 2
