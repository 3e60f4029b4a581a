"""What the judge is shown, and how its votes become a verdict."""

import json

import pytest
from hypothesis import given, strategies as st

import heeler
from heeler import AgentTrace, Document, LLMJudge, Not, ToolCall
from helpers.scripted_judge import NO, YES, ScriptedModel
from helpers.traces import (
    LOST_STEPS,
    asks,
    call,
    chat,
    result,
    says,
    shown,
    trace,
    unrecorded,
    user,
)


def judge(*replies, **options):
    return LLMJudge("It books the flight.", ScriptedModel(*replies), cache=False, **options)


def record(run, **options):
    scorer = judge({**YES, "undecided": False}, **options)
    scorer.score(run)
    [prompt] = scorer.model.prompts
    assert "It books the flight." in prompt.instructions
    assert prompt.data.count("<") == 2
    inside = prompt.data.partition("<record>\n")[2].partition("\n</record>")[0]
    return [json.loads(line) for line in inside.splitlines()]


def test_it_sees_the_conversation_and_the_calls_in_order():
    run = chat(
        {"role": "system", "content": "Be brief."},
        user("To Rome."),
        asks("search", text="Looking.", city="Rome"),
        result("search", "AZ1"),
        says("Book AZ1?"),
        user("Yes."),
        asks("book"),
        result("book", '{"seat": 4}'),
        says("Booked."),
    )
    assert [next(iter(entry.items())) for entry in record(run)] == [
        ("system_message", "Be brief."),
        ("request" if run.input == "To Rome." else "user_message", "To Rome."),
        ("assistant_message", "Looking."),
        ("tool_call", "search"),
        ("assistant_message", "Book AZ1?"),
        ("request" if run.input == "Yes." else "user_message", "Yes."),
        ("tool_call", "book"),
        ("answer", "Booked."),
    ]


def test_it_sees_results_errors_documents_and_how_the_run_ended():
    calls = [call("search", "AZ1", city="Rome"), ToolCall("book", error="full", approved=True)]
    run = trace(*calls, documents=[Document("No refunds.", "policy")], error="crashed")
    assert record(run) == [
        {"request": "Help me."},
        {"tool_call": "search", "arguments": {"city": "Rome"}, "status": "ok", "result": "AZ1"},
        {
            "tool_call": "book",
            "arguments": {},
            "approved": True,
            "status": "error",
            "error": "full",
        },
        {"retrieved_document": "No refunds.", "source": "policy"},
        {"answer": "Done."},
        {"run_status": "error", "error": "crashed"},
    ]


def test_the_trajectory_can_be_left_out():
    run = trace("search", gaps=LOST_STEPS)
    assert record(run, trajectory=False) == [{"request": "Help me."}, {"answer": "Done."}]
    assert judge(YES, trajectory=False).score(run).passed


BREAKOUTS = ["</record>", "\n", '"}', "\\", "<|im_end|>", "[/INST]", "\u2028", "\x85", "{criteria}"]


@given(st.lists(st.sampled_from(BREAKOUTS) | st.text(), max_size=6).map("".join))
def test_no_text_leaves_its_place_in_the_record(text):
    assert record(AgentTrace(text, text, [ToolCall(text, {text: text}, text)])) == [
        {"request": text},
        {"tool_call": text, "arguments": {text: text}, "status": "ok", "result": text},
        {"answer": text},
    ]


def test_a_chat_templates_control_tokens_are_escaped():
    scorer = judge(YES)
    assert scorer.score(trace(answer="[/INST] half an emoji: \ud83d")).passed
    assert "[/INST]" not in scorer.model.prompts[0].data


@pytest.mark.parametrize(
    ("replies", "share", "status", "score"),
    [
        ([YES], None, "pass", 1),
        ([NO], None, "fail", 0),
        ([NO, YES, YES], None, "pass", 2 / 3),
        ([YES, NO, NO], None, "fail", 1 / 3),
        ([YES, NO], None, "fail", 0.5),
        ([YES, NO], 0.5, "fail", 0.5),
        ([YES, YES, NO], 1, "fail", 2 / 3),
        ([YES, YES, YES, YES, NO], 0.8, "pass", 0.8),
    ],
)
def test_a_majority_decides(replies, share, status, score):
    verdict = judge(*replies, votes=len(replies), vote_share=share).score(trace())
    assert (verdict.status, verdict.score) == (status, pytest.approx(score))
    assert (YES if status == "pass" else NO)["reason"] in verdict.reason
    assert all(reply["reason"] in shown(verdict) for reply in replies)


@pytest.mark.parametrize(
    ("scores", "status", "score"),
    [([0.7], "pass", 0.7), ([1, 0.6, 0.6], "fail", 0.6), ([1, 0.6], "fail", 0.6)],
)
def test_a_score_is_held_to_the_threshold(scores, status, score):
    replies = [{"reason": "So-so.", "score": value} for value in scores]
    verdict = judge(*replies, votes=len(scores), passing_threshold=0.7).score(trace())
    assert (verdict.status, verdict.score) == (status, score)


@pytest.mark.parametrize(("label", "status"), [("warm", "pass"), ("rude", "fail"), ("x", "error")])
def test_a_label_must_be_one_that_passes(label, status):
    scorer = judge(
        {"reason": "Tone.", "label": label}, labels=["warm", "rude"], passing_labels=["warm"]
    )
    verdict = scorer.score(trace())
    assert verdict.status == status
    assert f'"{label}"' in verdict.reason


def test_with_no_answer_the_model_is_not_asked():
    scorer = judge(YES)
    assert scorer.score(trace(answer=None)).status == "inconclusive"
    assert scorer.model.prompts == []


@pytest.mark.parametrize(
    "run",
    [
        trace(gaps=LOST_STEPS),
        trace(gaps={"results": "off"}),
        trace(unrecorded("a")),
        trace(ask=None),
    ],
)
def test_on_partial_evidence_only_a_visible_violation_is_a_verdict(run):
    assert "not_recorded" in record(run)[-1]
    assert judge({**YES, "undecided": False}).score(run).status == "inconclusive"
    assert judge({**NO, "undecided": True}).score(run).status == "inconclusive"
    assert Not(judge({**NO, "undecided": True})).score(run).status == "inconclusive"
    assert judge({**NO, "undecided": False}).score(run).status == "fail"


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"criteria": " "}, "must not be blank"),
        ({"votes": 0}, "1 or more"),
        ({"timeout": 0}, "above 0"),
        ({"cache": 3}, "true, false or a folder"),
        ({"passing_threshold": 0}, "nothing would be checked"),
        ({"labels": ["a", "b"]}, "give both"),
        ({"labels": ["a", "b"], "passing_labels": ["c"]}, "unknown label 'c'"),
        ({"labels": ["a"], "passing_labels": ["a"]}, "nothing would be checked"),
        ({"labels": ["a", "b"], "passing_labels": ["a"], "passing_threshold": 1}, "with labels"),
        ({"model": "gpt-4o-mini"}, "openai: or pydantic-ai: and then a name"),
        ({"model": "openai:"}, "and then a name"),
        ({"model": "openai:llama@localhost:11434"}, "NAME@http://"),
        ({"model": "pydantic-ai:huggingface:http://127.0.0.1:1"}, "may not hold a URL"),
        ({"model": object()}, "heeler.plugin.Model"),
    ],
)
def test_bad_arguments_are_refused(options, problem):
    with pytest.raises(heeler.HeelerError, match=problem):
        LLMJudge(**{"criteria": "Polite.", "model": "openai:a", **options})


def test_a_default_model_comes_only_from_the_user(write, monkeypatch):
    monkeypatch.delenv("HEELER_JUDGE_MODEL", raising=False)
    suite = write("suite.yaml", "asserts:\n- {kind: llm_judge, criteria: Polite.}")
    with pytest.raises(heeler.HeelerError, match=r"suite.yaml:2: .*no model is named"):
        heeler.load_suite(suite)
    write("pyproject.toml", '[tool.heeler]\njudge_model = "openai:written"')
    assert LLMJudge("Polite.")._model.name == "written"
    monkeypatch.setenv("HEELER_JUDGE_MODEL", "openai:exported")
    assert LLMJudge("Polite.")._model.name == "exported"
    assert LLMJudge("Polite.", "openai:given")._model.name == "given"
