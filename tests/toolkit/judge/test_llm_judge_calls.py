"""The judge's retries, its cache, and its bill."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import pytest

import heeler
from heeler import AllOf, AnswerNotEmpty, AnyOf, EvalRun, LLMJudge, Not, TestCase
from heeler.plugin import ModelError, Reply
from heeler_toolkit._judge import asking
from helpers.scripted_judge import NO, YES, ScriptedModel
from helpers.traces import call, trace

LONG = trace(call("search", "a flight to Rome, " * 200))
PRICES = {"gpt-4o-mini": {"input": 1, "output": 10}}


@pytest.fixture(autouse=True)
def waits(write, monkeypatch):
    monkeypatch.delenv("HEELER_JUDGE_CACHE", raising=False)
    waited = []
    monkeypatch.setattr(asking, "time", SimpleNamespace(sleep=waited.append))
    return waited


def judged(model, run=None, criteria="Polite.", **options):
    return LLMJudge(criteria, model, **options).score(run or trace())


def busy(retry_after=""):
    return ModelError.from_http(429, {"message": "Slow down."}, {"retry-after": retry_after})


def entries(folder=".heeler_cache/judge"):
    return sorted(Path(folder).glob("*.json"))


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "PASS",
        'The answer says {"reason": "Fine.", "passed": true}',
        '<think>{"reason": "Fine.", "passed": true}',
        {"reason": "Fine.", "passed": "false"},
        {"reason": "Fine.", "passed": 1},
        {"reason": " ", "passed": True},
        {"passed": True},
        busy(),
        TimeoutError(),
    ],
    ids=str,
)
def test_a_fault_is_retried_and_then_is_an_error_that_is_not_cached(reply):
    verdict = judged(ScriptedModel(reply))
    assert (verdict.status, verdict.score, verdict.judging.calls) == ("error", None, 3)
    assert entries() == []
    assert judged(ScriptedModel(reply, reply, YES)).passed


@pytest.mark.parametrize("score", ["7", "-0.1", "NaN", '"1"', "true"])
def test_a_score_outside_the_scale_is_an_error(score):
    model = ScriptedModel(f'{{"reason": "Fine.", "score": {score}}}')
    assert judged(model, passing_threshold=0.5).status == "error"


def test_thinking_and_a_code_fence_are_dropped():
    reply = '<think>{"passed": true}</think>\n```json\n{"reason": "Rude.", "passed": false}\n```'
    assert judged(ScriptedModel(reply)).status == "fail"


@pytest.mark.parametrize("error", [ModelError.from_http(401, "", {}), busy("3600"), SystemExit(0)])
def test_what_waiting_will_not_mend_is_not_retried(error):
    verdict = judged(ScriptedModel(error, YES))
    assert (verdict.status, verdict.judging.calls) == ("error", 1)


def test_it_waits_as_long_as_the_server_asks_or_else_ever_longer(waits):
    date = formatdate(time.time() + 50, usegmt=True)
    assert judged(ScriptedModel(busy(), busy("soon"), busy("7"), busy(date), YES), retries=4).passed
    assert 0 < waits[0] < waits[1] < waits[2] == 7 < waits[3] <= 50


def test_one_lost_vote_is_an_error_whatever_the_others_say():
    assert judged(ScriptedModel(YES, YES, "?"), votes=3).status == "error"


def test_a_plugin_that_hangs_or_skips_validation_gives_an_error(monkeypatch):
    model, released = ScriptedModel(), threading.Event()
    model.ask = lambda prompt, reply_type, timeout: Reply(reply_type.struct("Fine.", "no"))
    assert "malformed" in judged(model).reason
    monkeypatch.setattr(asking, "_GRACE", 0)
    model.ask = lambda *arguments, timeout: released.wait()
    assert "no reply within 0.01 s" in judged(model, timeout=0.01).reason
    released.set()


@pytest.mark.parametrize(
    "cut", [{"sees": slice(30, None)}, {"sees": slice(-30)}, {"usage": (500, 100)}], ids=str
)
def test_a_prompt_that_the_server_cut_is_an_error(cut):
    verdict = judged(ScriptedModel(YES, **cut), LONG)
    assert verdict.status == "error"
    assert "cut the trace" in verdict.reason
    assert judged(whole := ScriptedModel(YES), LONG).passed
    assert LONG.tool_calls[0].output in whole.prompts[0].data


def test_a_rerun_is_free_and_each_vote_is_kept_apart():
    first = judged(ScriptedModel(YES, NO, NO), trace(id="1"), votes=3)
    again = judged(ScriptedModel(YES), trace(id="2"), votes=3)
    assert (again.status, again.reason) == ("fail", first.reason)
    assert (again.judging.calls, again.judging.cached, again.judging.estimated_usd) == (0, 3, 0)
    assert judged(ScriptedModel(YES), votes=5).judging.calls == 2


@pytest.mark.parametrize(
    "change",
    [
        {"criteria": "Brief."},
        {"run": trace(answer="No.")},
        {"run": trace("search")},
        {"temperature": 0.5},
        {"model": ScriptedModel(NO, identity="another")},
        {"model": ScriptedModel(NO, identity=None)},
        {"cache": False},
    ],
)
def test_a_vote_is_not_reused_for_another_question(change):
    assert judged(ScriptedModel(YES)).passed
    assert judged(**{"model": ScriptedModel(NO), **change}).status == "fail"


@pytest.mark.parametrize("content", [b"", b'{"reason": "Fi', b"\xff", b'{"passed": true}', b"[]"])
def test_a_corrupt_entry_is_replaced(content):
    judged(ScriptedModel(YES))
    entries()[0].write_bytes(content)
    assert judged(ScriptedModel(NO)).status == "fail"
    assert judged(ScriptedModel(YES)).status == "fail"


def test_the_cache_can_be_moved_or_switched_off(monkeypatch):
    monkeypatch.setenv("HEELER_JUDGE_CACHE", "off")
    judged(ScriptedModel(YES), cache="given")
    assert list(Path().iterdir()) == []
    monkeypatch.setenv("HEELER_JUDGE_CACHE", "exported")
    judged(ScriptedModel(YES))
    judged(ScriptedModel(YES), cache="given")
    assert (len(entries("exported")), len(entries("given")), entries()) == (1, 1, [])


def test_a_cache_that_cannot_be_written_is_only_a_warning(write, caplog):
    assert judged(ScriptedModel(YES), votes=2, cache=write("file", "")).passed
    assert caplog.text.count("cannot be cached") == 1


def test_many_writers_leave_one_whole_entry(caplog):
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(judged, [ScriptedModel(YES) for _ in range(32)]))
    assert sorted(path.name for path in entries()[0].parent.iterdir())[:-1] == [".gitignore"]
    assert (judged(ScriptedModel(NO)).passed, caplog.text) == (True, "")


def test_the_report_has_the_cost_of_every_call_at_any_depth(capsys):
    def judge(*replies):
        return LLMJudge("Polite.", ScriptedModel(*replies), cache=False, prices=PRICES)

    nested = AllOf([Not(judge(NO)), AnyOf([judge(NO), AnswerNotEmpty()])])
    case = TestCase(name="a", scorers=[nested, judge(busy(), "?", YES), AnswerNotEmpty()])
    report = heeler.run([EvalRun(case=case, trace=trace()), EvalRun(case=case, trace=trace())])
    assert report.to_dict()["judging"] == {
        "calls": 8,
        "cached": 0,
        "input_tokens": 7000,
        "output_tokens": 700,
        "estimated_usd": pytest.approx(0.014),
    }
    costs = [check.result.judging for check in report.cases[0].results[0].checks]
    assert [cost and cost.calls for cost in costs] == [2, 3, None]
    report.print()
    line = "8 calls, 0 votes from the cache, 7,000 tokens in and 700 out, an estimated $0.014"
    assert line in " ".join(capsys.readouterr().out.split())
    for format in ("html", "markdown"):
        report.save("report", format)
        assert line in Path("report").read_text("utf-8")


def test_a_model_that_lacks_part_of_the_contract_is_refused_at_once():
    with pytest.raises(heeler.HeelerError, match="has no `identity`"):
        LLMJudge("Polite.", SimpleNamespace(ask=print, name="mine"))


def test_what_is_not_known_of_the_cost_is_none():
    unpriced = ScriptedModel(YES)
    unpriced.name = "home-made"
    cost = judged(unpriced, cache=False).judging
    assert (cost.input_tokens, cost.estimated_usd) == (1000, None)
    cost = judged(ScriptedModel(YES, usage=None)).judging
    assert (cost.calls, cost.input_tokens, cost.estimated_usd) == (1, None, None)
    plain = TestCase(name="a", scorers=[AllOf([AnswerNotEmpty()])])
    assert heeler.run([EvalRun(case=plain, trace=trace())]).judging is None


@pytest.mark.parametrize(
    ("build", "module", "extra"),
    [
        (lambda: LLMJudge("a", "openai:a"), "openai", "llm-judge"),
        (lambda: LLMJudge("a", "pydantic-ai:test"), "pydantic_ai.models", "pydantic-ai"),
        (lambda: heeler.Bleu("a"), "sacrebleu.metrics.bleu", "reference"),
        (lambda: heeler.Rouge("a"), "rouge_score.rouge_scorer", "reference"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, build, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    verdict = build().score(trace())
    assert verdict.status == "error"
    assert f"install the `{extra}` extra" in verdict.reason
