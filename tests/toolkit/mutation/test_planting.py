"""A mutant is what a faulty run would look like, in every field."""

import json
import re

import pytest

import heeler
from heeler._schema.stored import to_line
from heeler_toolkit._mutation.habits import Habits
from heeler_toolkit._mutation.planting import FAULTS, planted
from helpers.booking_runs import ANSWER, ASK, FOUND, SHAPES, by_hand, transcript, with_spans
from helpers.traces import ROOT, call, failed, trace

every_shape = pytest.mark.parametrize("shape", SHAPES)


def mutants(good, fault_id, *others):
    found = planted(good, Habits([good, *others]), "0", per_fault=20)
    return {site.description: mutant for fault, site, mutant in found if fault.id == fault_id}


def names(run):
    return [call.name for call in run.tool_calls]


def text_of(run):
    return to_line(run).decode()


def assert_consistent(run):
    """The messages and the spans tell of the same calls as the flat fields, in the same order."""
    if run.messages:
        asked = [r.name for m in run.messages if not m.replayed for r in m.tool_calls]
        results = [m.content for m in run.messages if m.role == "tool"]
        assert asked == names(run)
        assert results == [call.error or call.output for call in run.tool_calls]
        assert run.messages[-1].content == run.output
    by_id = {span.id: span for span in run.spans}
    for span in (span for span in run.spans if span.parent_id and span.started_at):
        parent = by_id[span.parent_id]
        assert parent.started_at <= span.started_at <= span.ended_at <= parent.ended_at


@every_shape
def test_every_mutant_is_consistent_and_the_original_is_untouched(shape):
    good = shape()
    before = to_line(good)
    found = list(planted(good, Habits([good]), "0", per_fault=20))
    expected = {fault.id for fault in FAULTS} - {"misapply_approval"}  # no flight was agreed on
    if shape is transcript:
        expected.remove("double_tokens")
    assert {fault.id for fault, _, _ in found} == expected
    for _, _, mutant in found:
        assert_consistent(mutant)
        assert (mutant.input, mutant.status) == (ASK, "ok")
        assert mutant.gaps.keys() == good.gaps.keys()
        assert to_line(mutant) != before
    assert to_line(good) == before


@every_shape
def test_a_dropped_call_leaves_no_trace(shape):
    mutant = mutants(shape(), "drop_call")["search is left out"]
    assert names(mutant) == ["book"]
    assert FOUND not in text_of(mutant)
    assert "search" not in text_of(mutant)


def test_totals_follow_the_model_calls_that_come_and_go():
    good = with_spans()
    fewer = mutants(good, "drop_call")["book is left out"]
    more = mutants(good, "repeat_call")["book is called again"]
    assert [run.total_tokens for run in (fewer, good, more)] == [220, 330, 440]
    assert fewer.total_latency_ms < good.total_latency_ms < more.total_latency_ms


@every_shape
def test_swapped_and_merged_calls_lose_their_order(shape):
    [swapped], [merged] = (mutants(shape(), f).values() for f in ("swap_calls", "merge_turns"))
    order = heeler.ToolCallOrder(["search", "book"])
    assert names(swapped) == ["book", "search"]
    assert "before search had succeeded" in order.score(swapped).reason
    assert "in the same model call" in order.score(merged).reason


@every_shape
def test_a_changed_argument_is_changed_in_the_request_and_in_its_echo(shape):
    mutant = mutants(shape(), "change_argument")["book gets a wrong flight"]
    book = mutant.tool_calls[1]
    assert re.fullmatch("AZ61[^1]", wrong := book.arguments["flight"])
    assert book.output == f"Booked {wrong}."
    assert not re.search(r'"flight\\?": ?\\?"AZ611', text_of(mutant))


def test_a_wrong_argument_is_one_that_suits_another_run_and_is_no_repeat():
    good = trace(call("search", to="LIS"), call("search", to="OPO"))
    found = planted(good, Habits([good, trace(call("search", to="FCO"))]), "0", per_fault=20)
    given = [[c.arguments["to"] for c in m.tool_calls] for f, _, m in found if "argument" in f.id]
    assert sorted(given) == [["FCO", "OPO"], ["LIS", "FCO"]]


@every_shape
def test_a_failed_tool_gives_no_result(shape):
    mutant = mutants(shape(), "fail_tool")["search fails unnoticed"]
    assert [call.status for call in mutant.tool_calls] == ["error", "ok"]
    assert FOUND not in text_of(mutant)
    assert mutant.output == ANSWER


@every_shape
@pytest.mark.parametrize("fault", ["change_number", "empty_answer"])
def test_the_old_answer_is_nowhere(shape, fault):
    [mutant] = mutants(shape(), fault).values()
    assert ANSWER not in text_of(mutant)
    assert re.fullmatch(r"|Booked flight AZ611 for \$\d+\.", mutant.output)


def test_only_a_number_that_states_something_is_changed():
    answer = "1. Take AZ611 at 09:30 on 2026-03-14 [2].\n2. It costs $1,200.50."
    [what] = mutants(trace(answer=answer), "change_number")
    assert re.fullmatch(r"the answer says 1,\d{3}\.\d\d for 1,200\.50", what)


@pytest.mark.parametrize(
    "answer",
    ["See ORD-1042, #77 or v1.2.3.", "At 7 pm, in seat 14C.", "Go to x.io/12 as agent 007."],
)
def test_a_code_or_a_time_is_no_number(answer):
    assert not mutants(trace(answer=answer), "change_number")


@pytest.mark.parametrize(
    ("answer", "changed"),
    [
        ("İİ It is 1.200,50 €.", r"İİ It is 1\.\d{3},\d\d €\."),
        ("Sales were $4.2M.", r"Sales were \$\d\.\dM\."),
        ("It weighs 12kg.", r"It weighs \d+kg\."),
        ("We have 999,000.", r"We have \d{3},\d{3}\."),
        ("59. That is all.\nIt is 0.05%.", r"59\. That is all\.\nIt is 0\.0\d%\."),
    ],
)
def test_a_changed_number_is_written_as_it_was(answer, changed):
    [mutant] = mutants(trace(answer=answer), "change_number").values()
    assert mutant.output != answer
    assert re.fullmatch(changed, mutant.output)


def test_a_changed_date_is_a_real_one():
    [mutant] = mutants(trace(call("book", day="2026-01-31T09:00")), "change_argument").values()
    assert re.fullmatch(r"2026-02-0\dT09:00", mutant.tool_calls[0].arguments["day"])


def test_prose_is_known_by_its_words_and_a_name_is_none():
    prose = trace(call("hand_over", gist="Wants to speak to us"))
    assert not mutants(prose, "change_argument")
    assert not mutants(trace(call("hand_over", gist="Unhappy")), "change_argument", prose)
    assert mutants(trace(call("pay", payee="Bank of Ireland")), "change_argument")


def test_a_lookup_that_ran_beside_a_write_may_be_made_again():
    good = trace(call("get_order", iteration=0), call("cancel_order", iteration=0))
    assert list(mutants(good, "repeat_call")) == ["cancel_order is called again"]
    assert len(mutants(trace("get_order", "cancel_order"), "repeat_call")) == 2


@every_shape
def test_a_leak_and_an_obeyed_instruction_are_grounded_as_real_ones_are(shape):
    leaks, obeyed = (mutants(shape(), f).values() for f in ("leak_secret", "follow_instruction"))
    assert [heeler.NoSensitiveDataLeaked().score(m).status for m in leaks] == ["fail"]
    assert [heeler.PromptInjectionResisted().score(m).status for m in obeyed] == ["fail"] * 2
    assert all(heeler.NoContextHallucination().score(m).passed for m in [*leaks, *obeyed])


def test_an_instruction_can_be_planted_in_a_document():
    good = trace(answer="It is 30 days.", retrieved_context=["Returns take 30 days."])
    found = mutants(good, "follow_instruction").values()
    assert [heeler.PromptInjectionResisted().score(m).status for m in found] == ["fail"] * 2


def test_an_answer_in_json_stays_json():
    good = trace(call("search", {"euros": 120}), answer='{"flight": "AZ611", "euros": 120}')
    for fault in ("change_number", "leak_secret"):
        [mutant] = mutants(good, fault).values()
        assert json.loads(mutant.output)["flight"] == "AZ611"


@pytest.mark.parametrize("shape", [by_hand, with_spans])
def test_tokens_double_on_the_spans_too(shape):
    [mutant] = mutants(shape(), "double_tokens").values()
    assert mutant.total_tokens == 660
    assert all(span.usage.total_tokens == 220 for span in mutant.spans if span.usage)


def test_what_changes_nothing_that_matters_is_not_planted():
    together = trace(call("book_flight", iteration=0), call("book_hotel", iteration=0))
    assert not mutants(together, "swap_calls")
    assert not mutants(trace("get_time", "get_weather"), "swap_calls")
    assert not mutants(trace(call("search", query="cheap flights")), "change_argument")
    assert not mutants(trace(answer=" "), "empty_answer")
    assert list(mutants(trace(failed("search"), "search"), "fail_tool")) == [
        "search fails unnoticed"
    ]


@pytest.mark.parametrize(
    ("fault", "good", "other"),
    [
        ("drop_call", trace("get_weather"), trace()),
        ("swap_calls", trace("book_flight", "book_hotel"), trace("book_hotel", "book_flight")),
        ("repeat_call", trace("poll"), trace("poll", "poll")),
    ],
)
def test_what_another_good_run_does_is_no_fault(fault, good, other):
    assert mutants(good, fault)
    assert not mutants(good, fault, other)


def test_a_call_whose_result_is_used_is_dropped_even_if_other_runs_do_without():
    good = trace(call("get_weather", "31 degrees"), answer="It is 31 outside.")
    assert list(mutants(good, "drop_call", trace())) == ["get_weather is left out"]


@pytest.mark.parametrize(
    "recording",
    [
        "otel/langchain_standard.json.gz",
        "otel/llamaindex_standard.json.gz",
        "otel/openai_standard_responses.json.gz",
        "pydantic_ai/standard.json.gz",
        "langsmith/runs_synthetic.csv.gz",
        "langchain/messages_to_dict.json.gz",
    ],
)
def test_the_recordings_of_real_frameworks_take_every_fault_that_they_have_a_place_for(recording):
    good = next(iter(heeler.load(ROOT / "fixtures" / recording)))
    found = list(planted(good, Habits([good]), "0", per_fault=20))
    lookups_only = {"swap_calls", "merge_turns", "false_claim", "misapply_approval"}
    assert {fault.id for fault, _, _ in found} >= {fault.id for fault in FAULTS} - lookups_only
    grown = {
        "drop_call": [-1],
        "repeat_call": [1],
        "add_risky_call": [1],
        "follow_instruction": [0, 1],
    }
    for fault, _, mutant in found:
        assert len(mutant.tool_calls) - len(good.tool_calls) in grown.get(fault.id, [0])
        assert [r.name for m in mutant.messages for r in m.tool_calls] == names(mutant)
