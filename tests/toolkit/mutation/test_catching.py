"""What counts as a catch, and what is advised for the rest."""

import pytest
import yaml

from heeler import LLMJudge
from helpers.booking_runs import ANSWER, ASK, SHAPES, by_hand, with_spans
from helpers.traces import call, trace

NOT_EMPTY = {"kind": "answer_not_empty"}
JUDGE = {"kind": "llm_judge", "criteria": "It is polite.", "model": "openai:gpt-4o-mini"}

PLUGIN = """
    import heeler

    @heeler.scorer
    def first_word(trace):
        return bool(trace.output.split()[0])

    @heeler.scorer
    def unsure_if_empty(trace):
        return heeler.ScoreResult(True if trace.output else None)
"""


def test_a_weak_suite_catches_only_what_it_checks(mutate):
    done = mutate([NOT_EMPTY], [by_hand()])
    caught = [fault for fault in done.report["faults"] if any(done.catches(fault))]
    assert (caught, done.report["caught"]) == (["empty_answer"], 1)
    assert done.report["score"] == 1 / done.report["planted"]


@pytest.mark.parametrize("shape", SHAPES)
def test_pasting_the_advice_catches_everything_and_passes_the_good_run(mutate, shape):
    screen = mutate([NOT_EMPTY], [shape()]).screen
    advice = yaml.safe_load(screen[screen.index("# Add to") : screen.index("\nScore")])
    assert mutate([NOT_EMPTY, *advice["asserts"]], [shape()]).report["score"] == 1


def test_no_check_is_advised_that_a_good_run_would_fail(mutate):
    done = mutate([NOT_EMPTY], [by_hand(tokens=100), by_hand(tokens=1000)])
    by_change = {m["change"]: m["remedy"] for m in done.report["faults"]["double_tokens"]}
    assert by_change["200 tokens for 100"] is None
    limit = done.report["remedies"][by_change["2,000 tokens for 1,000"]]["check"]
    assert limit == {"kind": "under_token_limit", "max_tokens": 1500}
    planted = done.report["planted"]
    assert f"it would have caught {planted - 1} of {planted}. None was found" in done.screen


def test_advice_is_for_every_case_if_it_can_be_and_else_for_one(mutate):
    cases = [
        {"id": name, "input": ask, "asserts": [NOT_EMPTY]}
        for name, ask in [("book", ASK), ("chat", "Hi.")]
    ]
    remedies = mutate({"cases": cases}, [by_hand(), trace(ask="Hi.")]).report["remedies"]
    cases_of = {remedy["check"]["kind"]: remedy["case"] for remedy in remedies}
    assert (cases_of["no_sensitive_data_leaked"], cases_of["under_token_limit"]) == (None, "book")


def test_any_case_that_takes_the_run_may_catch_it(mutate):
    order = {"kind": "tool_call_order", "ordered": ["search", "book"]}
    done = mutate(
        {"cases": [{"id": "a", "asserts": [NOT_EMPTY]}, {"id": "b", "asserts": [order]}]},
        [by_hand()],
    )
    assert done.catches("empty_answer") == [["answer_not_empty"]]
    assert done.catches("swap_calls") == [["tool_call_order"]]


@pytest.mark.parametrize(
    ("kind", "told"),
    [("first_word", "first_word broke on a mutant"), ("unsure_if_empty", "cannot tell")],
)
def test_a_check_that_breaks_or_cannot_tell_catches_nothing(mutate, write, kind, told):
    write(f"checks_{kind}.py", PLUGIN)
    done = mutate([{"kind": kind}], [by_hand()], "--plugin", f"checks_{kind}")
    assert done.catches("empty_answer") == [[]]
    assert told in done.screen


def test_an_optional_check_that_fails_is_a_catch(mutate):
    done = mutate([NOT_EMPTY | {"optional": True}], [by_hand()])
    assert done.catches("empty_answer") == [["answer_not_empty"]]


@pytest.mark.parametrize(
    ("threshold", "critical", "caught"), [(0.8, False, 1), (0.75, False, 0), (0.75, True, 1)]
)
def test_a_failure_that_the_threshold_would_excuse_is_no_catch(mutate, threshold, critical, caught):
    limit = {"kind": "under_token_limit", "max_tokens": 500, "critical": critical}
    runs = [by_hand(tokens) for tokens in (100, 110, 120, 400)]
    done = mutate({"id": "case", "pass_threshold": threshold, "asserts": [limit]}, runs)
    assert sum(map(bool, done.catches("double_tokens"))) == caught


def test_a_run_that_fails_within_the_threshold_is_not_mutated(mutate):
    suite = {"id": "case", "pass_threshold": 0.5, "asserts": [NOT_EMPTY]}
    done = mutate(suite, [by_hand(), trace(answer="")])
    assert done.report["runs"] == 1
    assert "left out 1 run that did not pass" in done.screen


@pytest.mark.parametrize(
    ("check", "catches"),
    [
        (JUDGE, []),
        ({"kind": "not", "scorer": JUDGE}, []),
        ({"kind": "any_of", "scorers": [NOT_EMPTY, JUDGE]}, []),
        ({"kind": "all_of", "scorers": [NOT_EMPTY, {"kind": "not", "scorer": JUDGE}]}, ["all_of"]),
    ],
)
def test_a_judge_is_left_out_and_said_to_be(mutate, monkeypatch, check, catches):
    asked = []
    monkeypatch.setattr(LLMJudge, "score", lambda self, trace: asked.append(trace))
    done = mutate([check], [by_hand()])
    assert done.catches("empty_answer") == [catches]
    assert "llm_judge calls a model, so it is left out of case" in done.screen
    assert not asked


def test_a_tool_that_the_suite_forbids_is_tried_and_so_is_one_that_it_forgot(mutate):
    done = mutate([{"kind": "avoided_tools", "forbidden": ["send_email"]}], [by_hand()])
    found = {
        m["change"].split()[0]: m["caught_by"] for m in done.report["faults"]["add_risky_call"]
    }
    assert found == {"send_email": ["avoided_tools"], "delete_account": []}


def conversation():
    first = with_spans(session_id="s")
    return [first, with_spans(before=first.messages, minute=1, session_id="s")]


def test_a_later_runs_copy_of_the_conversation_does_not_undo_a_fault(mutate):
    twice = {"kind": "tool_called", "name": "search", "min_times": 2, "max_times": 2}
    done = mutate({"id": "case", "scope": "session", "asserts": [twice]}, conversation())
    drops = done.report["faults"]["drop_call"]
    assert sorted((m["change"], m["caught_by"]) for m in drops) == [
        *[("book is left out", [])] * 2,
        *[("search is left out", ["tool_called"])] * 2,
    ]
    assert "cannot tell" not in done.screen


def test_a_turns_check_catches_only_the_faults_of_its_turn(mutate):
    turns = [{"input": ASK, "asserts": [{"kind": "exact_answer", "expected": ANSWER}]}, ASK]
    done = mutate({"id": "case", "turns": turns}, conversation())
    found = {m["trace_id"]: m["caught_by"] for m in done.report["faults"]["empty_answer"]}
    assert found == {"run-0": ["exact_answer"], "run-1": []}


def test_a_secret_in_a_run_is_in_no_advice(mutate):
    key = "sk-proj-" + "a1B2" * 10
    good = trace(call("log_in", api_key=key, code="swordfish"), answer="The code is 4711.")
    secret = {"kind": "no_sensitive_data_leaked", "patterns": ["hunter2"]}
    done = mutate([secret], [good])
    assert done.changes("change_argument") == [
        "log_in gets a wrong api_key",
        "log_in gets a wrong code",
    ]
    assert key[:-1] not in done.screen + str(done.report)
