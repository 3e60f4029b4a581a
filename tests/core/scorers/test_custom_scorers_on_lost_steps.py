"""A user's scorer cannot pass on steps that may be missing from the record."""

import copy
import pickle
from dataclasses import dataclass

import msgspec
import pytest

import heeler as h
from helpers.traces import LOST_STEPS, chat, says, trace, user


def never_refunds(run):
    return all(call.name != "refund" for call in run.tool_calls)


class Plain(h.Scorer):
    def score(self, trace):
        return h.ScoreResult(never_refunds(trace))


@dataclass
class WithFields(h.Scorer):
    tool: str = "refund"

    def score(self, trace):
        return h.ScoreResult(self.tool not in [call.name for call in trace.tool_calls])


class Mixin:
    def score(self, trace):
        return h.ScoreResult(never_refunds(trace))


class Mixed(Mixin, h.Scorer):
    pass


class Static(h.Scorer):
    @staticmethod
    def score(trace):
        return h.ScoreResult(never_refunds(trace))


class Extended(h.AnswerNotEmpty):
    def score(self, trace):
        return h.ScoreResult(super().score(trace).passed and never_refunds(trace))


READ_STEPS = {
    "function": h.scorer(never_refunds),
    "subclass": Plain(),
    "dataclass": WithFields(),
    "mixin": Mixed(),
    "static": Static(),
    "extended": Extended(),
    "combined": h.AllOf([Plain(), h.AnswerNotEmpty()]),
    "printed": h.scorer(lambda run: "refund" not in str(run)),
    "copied": h.scorer(lambda run: never_refunds(copy.copy(run))),
    "deeply copied": h.scorer(lambda run: never_refunds(copy.deepcopy(run))),
    "replaced": h.scorer(lambda run: never_refunds(msgspec.structs.replace(run, output=""))),
    "pickled": h.scorer(lambda run: never_refunds(pickle.loads(pickle.dumps(run)))),
    "through a built-in": h.scorer(lambda run: not h.UsedTools(["refund"]).score(run)),
    "through its own": h.scorer(lambda run: Plain().score(run).status != "fail"),
}


@pytest.mark.parametrize("check", READ_STEPS.values(), ids=READ_STEPS)
def test_one_that_reads_the_steps_cannot_pass_but_can_fail(check):
    assert check.score(trace("search")).status == "pass"
    verdict = check.score(trace("search", gaps=LOST_STEPS))
    assert verdict.status == "inconclusive"
    assert "spans were dropped" in verdict.reason
    assert check.score(trace("refund", gaps=LOST_STEPS)).status == "fail"


@pytest.mark.parametrize("field", ["spans", "messages", "documents", "retrieved_context"])
def test_every_record_of_the_steps_counts(field):
    check = h.scorer(lambda run: not getattr(run, field))
    assert check.score(trace(gaps=LOST_STEPS)).status == "inconclusive"


@pytest.mark.parametrize(
    "function",
    [
        lambda run: isinstance(run, h.AgentTrace) and run.output == "Done.",
        lambda run: run.input == "Go" and "steps" in run.gaps,
        lambda run: h.ContainsAnswer(["Done"]).score(run),
        lambda run: not h.ContainsAnswer(["sorry"]).score(run),
    ],
)
def test_one_that_reads_only_the_answer_passes(function):
    run = chat(user("Go"), says("Done."))
    run.gaps.update(LOST_STEPS)
    assert h.scorer(function).score(run).status == "pass"


def test_a_run_that_was_not_seen_does_not_pass_a_suite():
    with h.capture() as captured:
        pass
    report = h.run([h.EvalRun(h.TestCase("c", [Plain()]), captured.trace)])
    assert [case.status for case in report.cases] == ["inconclusive"]


def test_a_subclass_without_score_is_still_abstract():
    class Unfinished(h.Scorer):
        pass

    with pytest.raises(TypeError, match="abstract"):
        Unfinished()
