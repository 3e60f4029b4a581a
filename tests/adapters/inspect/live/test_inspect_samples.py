"""Recorded runs in Inspect."""

import shutil
from functools import partial

import inspect_ai
import pytest
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import includes, match
from inspect_ai.solver import solver

import heeler
from heeler import AgentTrace, AvoidedTools, HeelerError, NoSensitiveDataLeaked, UsedTools
from heeler_inspect import evaluate_with_inspect, heeler_scorer, trace_to_sample, traces_to_dataset
from helpers.doc_blocks import block
from helpers.traces import LOST_STEPS, ROOT, call, failed, trace, unrecorded


def scores(log, name="heeler"):
    return {sample.id: sample.scores[name] for sample in log.samples}


def test_a_sample_has_the_input_and_no_target():
    sample = trace_to_sample(trace(id="a", metadata={"user": 7}))
    assert (sample.id, sample.input, sample.metadata["user"]) == ("a", "Help me.", 7)
    assert not sample.target
    assert trace_to_sample(trace(), target="Rome").target == "Rome"


def test_a_later_turn_keeps_the_conversation_before_it():
    said = [("user", "I like windows"), ("assistant", "Noted"), ("user", "Book Rome")]
    request = {"model": "m", "messages": [{"role": r, "content": text} for r, text in said]}
    choice = {"message": {"role": "assistant", "content": "Booked"}, "finish_reason": "stop"}
    response = {"object": "chat.completion", "choices": [choice]}
    [turn] = heeler.convert({"request": request, "response": response})
    assert [(m.role, m.text) for m in trace_to_sample(turn).input] == said


def test_traces_with_one_id_or_none_are_all_kept():
    dataset = traces_to_dataset(trace(id=name) for name in ("a", "a", None, "3"))
    assert [sample.id for sample in dataset] == ["a", "a#2", "3", "3#4"]


def test_with_no_target_no_answer_is_correct(quietly):
    traces = [trace(id="a", answer="Rome"), trace(id="b", answer="Rome")]
    log = evaluate_with_inspect(
        traces, [includes(), match()], target=lambda t: {"a": "Rome"}.get(t.id), **quietly
    )
    for name in ("includes", "match"):
        assert {k: score.value for k, score in scores(log, name).items()} == {"a": "C", "b": "I"}


class BreaksOnOops(heeler.Scorer):
    def score(self, trace):
        return heeler.ScoreResult({"Done.": True}[trace.output])


def test_only_a_run_that_passes_counts_towards_accuracy(quietly):
    traces = [
        trace("search", id="pass"),
        trace("search", "pay", id="fail"),
        trace("search", id="inconclusive", gaps=LOST_STEPS),
        trace("search", id="error", answer="Oops"),
    ]
    checks = [UsedTools(["search"]), AvoidedTools(["pay"]), BreaksOnOops()]
    log = evaluate_with_inspect(traces, checks, **quietly)
    assert log.results.scores[0].metrics["accuracy"].value == 0.25
    found = scores(log)
    assert all(score.metadata["status"] == name for name, score in found.items())
    assert "call 2: pay(" in found["fail"].explanation
    assert "spans were dropped" in found["inconclusive"].explanation
    assert not log.stats.model_usage


def test_recordings_get_the_verdicts_that_heeler_gives(quietly):
    folder = ROOT / "examples/approval"
    [case] = heeler.load_suite(folder)
    traces = list(heeler.load(*folder.glob("*.jsonl")))
    expected = [heeler.run([heeler.EvalRun(case, one)]).passed for one in traces]
    assert set(expected) == {True, False}
    found = scores(evaluate_with_inspect(traces, case.scorers, **quietly))
    assert [found[sample.id].value == "C" for sample in traces_to_dataset(traces)] == expected


def test_the_log_tells_the_run_and_can_be_scored_again(quietly):
    odd = trace(call("search", "half \ud83d", city="Rome"), failed("pay"), unrecorded("log"))
    log = read_eval_log(evaluate_with_inspect([odd], [UsedTools(["pay"])], **quietly).location)
    _, asked, answered, _, refused, unknown, answer = log.samples[0].messages
    assert asked.tool_calls[0].arguments == {"city": "Rome"}
    assert (answered.text[:4], refused.error.message, answer.text) == ("half", "timeout", "Done.")
    assert "not recorded" in unknown.tool_calls[0].parse_error
    for tool, value in (("pay", "I"), ("refund", "C")):
        scorer = heeler_scorer(AvoidedTools([tool]))
        again = inspect_ai.score(log, scorer, action="overwrite", display="none")
        assert again.samples[0].scores["heeler"].value == value


def test_a_scorers_secret_is_not_written_to_the_log(quietly):
    log = evaluate_with_inspect([trace()], [NoSensitiveDataLeaked(["tango-7731"])], **quietly)
    assert scores(log)["1"].value == "C"
    assert "tango-7731" not in log.model_dump_json()


@pytest.mark.parametrize(
    ("traces", "scorers", "said"),
    [
        ([], [includes()], "no traces"),
        ("runs.jsonl", [includes()], "heeler.load"),
        ([{"input": "Hi"}], [includes()], "not dict"),
        ([AgentTrace(None, "Done", id="a")], [includes()], "'a' cannot be a sample"),
        ([trace()], [], "at least one scorer"),
        ([trace()], [UsedTools], "is not a scorer"),
    ],
)
def test_bad_input_names_its_cause(quietly, traces, scorers, said):
    with pytest.raises(HeelerError, match=said):
        evaluate_with_inspect(traces, scorers, **quietly)


def test_the_example_in_the_docs_finds_the_bad_runs(quietly, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setattr(inspect_ai, "eval", partial(inspect_ai.eval, **quietly))
    exec(block("docs/integrations.md", "heeler_inspect"), names := {})
    assert "fail" in {score.metadata["status"] for score in scores(names["log"]).values()}


KEY = "sk-" + "proj-a1B2c3D4e5F6g7H8i9J0k1L2"


def test_a_sample_has_no_secret_unless_it_is_asked_to():
    run = trace(call("send", key=KEY), ask=f"Use {KEY}", metadata={"password": "marmalade"})
    written = trace_to_sample(run, target=KEY).model_dump_json()
    assert KEY not in written
    assert "marmalade" not in written
    assert traces_to_dataset([run], keep="all")[0].input == f"Use {KEY}"


def test_the_log_has_no_secret_and_the_verdicts_are_those_of_the_real_runs(quietly):
    traces = [
        trace(call("read", "tango-7731"), id="read", answer=f"Use {KEY}"),
        trace(id="said", answer=f"Use {KEY} for tango-7731"),
    ]
    checks = [heeler.ContainsAnswer([KEY]), NoSensitiveDataLeaked(["tango-7731"]), includes()]
    log = evaluate_with_inspect(traces, checks, target=lambda _: KEY, **quietly)
    assert [scores(log)[name].metadata["status"] for name in ("read", "said")] == ["pass", "fail"]
    assert {score.value for score in scores(log, "includes").values()} == {"C"}
    written = read_eval_log(log.location).model_dump_json()
    assert KEY not in written
    assert "tango-7731" not in written


def test_a_solver_is_asked_what_the_run_was_asked(quietly):
    @solver
    def repeat():
        async def solve(state, generate):
            state.output = ModelOutput.from_content("parrot", state.input_text)
            return state

        return solve

    run = trace(call("read", KEY), ask="Keep tango-7731 to yourself.")
    check = NoSensitiveDataLeaked(["tango-7731"])
    log = evaluate_with_inspect([run], [check], solver=repeat(), model="mockllm/model", **quietly)
    assert log.samples[0].output.completion == run.input
    assert KEY not in log.model_dump_json()
