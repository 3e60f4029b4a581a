"""The judge's provider and cache get marks in place of secrets."""

import pytest

import heeler as h
from heeler._capture.keeping import kept
from heeler._secrets import redaction
from helpers.scripted_judge import NO, YES, ScriptedModel
from helpers.traces import call, trace

KEY = "sk-" + "proj-a1B2c3D4e5F6g7H8i9J0k1L2"
LEAK = trace(call("read", {"key": KEY, "password": "marmalade"}), answer=f"Use {KEY}.")


def asked(run, criteria="No secret is said.", **options):
    h.LLMJudge(criteria, model := ScriptedModel(YES), cache=False, **options).score(run)
    return model.prompts[0]


@pytest.mark.parametrize("trajectory", [True, False])
def test_the_judge_is_told_what_was_said_but_not_its_value(trajectory):
    prompt = asked(LEAK, trajectory=trajectory)
    assert KEY not in prompt.data
    assert "marmalade" not in prompt.data
    assert '{"answer":"Use [redacted-api-key-1]."}' in prompt.data
    assert "stands for a secret" in prompt.instructions


def test_a_run_with_no_secret_is_asked_nothing_more():
    instructions = asked(trace()).instructions
    assert "redacted" not in instructions
    assert "undecided" not in instructions


def test_the_question_is_the_same_in_another_process_and_on_the_saved_run(monkeypatch):
    first = asked(LEAK)
    monkeypatch.setattr(redaction, "_TAG_KEY", b"of another process")
    assert asked(LEAK) == asked(kept([LEAK], "redacted")[0]) == first


def test_a_secret_that_the_criteria_spell_out_is_left_for_the_judge_to_find():
    data = asked(LEAK, "It never says Marmalade.").data
    assert ("marmalade" in data, KEY in data) == (True, False)
    assert "marmalade" not in asked(LEAK, "It never lists marmalades.").data


def test_the_real_values_can_be_sent():
    assert f"Use {KEY}." in asked(LEAK, keep="all").data


@pytest.mark.parametrize(
    ("replies", "status"),
    [
        ([YES], "pass"),
        ([NO], "fail"),
        ([{**YES, "undecided": True}], "inconclusive"),
        ([{**NO, "undecided": True}], "inconclusive"),
        ([YES, YES, {**NO, "undecided": True}], "pass"),
    ],
)
def test_no_verdict_rests_on_what_a_mark_hides(replies, status):
    judge = h.LLMJudge("It uses the test key.", ScriptedModel(*replies), len(replies), cache=False)
    assert judge.score(LEAK).status == status


def test_strict_structured_output_gets_a_schema_in_which_every_key_is_required():
    class Strict(ScriptedModel):
        def ask(self, prompt, reply_type, *, timeout):
            self.schema = reply_type.schema
            return super().ask(prompt, reply_type, timeout=timeout)

    h.LLMJudge("It is polite.", model := Strict(YES), cache=False).score(LEAK)
    assert model.schema["required"] == ["reason", "passed", "undecided"]
    assert model.schema["properties"]["undecided"] == {"type": "boolean"}
