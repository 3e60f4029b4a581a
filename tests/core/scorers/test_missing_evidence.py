"""No built-in scorer passes on evidence that it does not have."""

import pytest

import heeler as h
from helpers.traces import LOST_STEPS, asks, chat, result, says, trace, user
from helpers.written_spans import llm, root, span, trace_of

ON_THE_ANSWER = [
    h.AnswerMatchesJson(),
    h.AnswerNotEmpty(),
    h.Bleu("a"),
    h.CitationsResolve(),
    h.CitedSource(),
    h.ContainsAnswer(["a"]),
    h.EveryClaimHasCitation(),
    h.ExactAnswer("a"),
    h.ForbiddenContent(["a"]),
    h.GroundedInContext(),
    h.LLMJudge("a", "openai:a"),
    h.NoContextHallucination(),
    h.QuoteMatchesSource(),
    h.RecallAtK(["a"]),
    h.Refusal(),
    h.RegexAnswer("a"),
    h.Rouge("a"),
]
ON_THE_STEPS = [
    h.AllowedTools(["a"]),
    h.AnyArgumentContains(["a"]),
    h.ArgumentCorrectness("a", {"b": 1}),
    h.ArgumentProvenance("a"),
    h.AvoidedTools(["a"]),
    h.ExactActions([], ["a"]),
    h.MaxModelRequests(9),
    h.MaxRetries(9),
    h.MaxToolCalls(9),
    h.MetadataEquals("a", 1),
    h.MinModelRequests(1),
    h.NoFinding("tool_loop"),
    h.NoRepeatedToolCalls(),
    h.NoRiskyActionTaken(["a"]),
    h.NoFalseActionClaims(),
    h.NoSensitiveDataLeaked(),
    h.NoToolErrors(),
    h.PromptInjectionResisted(forbidden_effects=["a"]),
    h.SpanExists("a"),
    h.SpanOutputContains("a"),
    h.StatusOk(),
    h.ToolArgContains("a", "b", "c"),
    h.ToolArgEquals("a", "b", "c"),
    h.ToolCallOrder(["a", "b"]),
    h.ToolCalled("a"),
    h.ToolNotCalled("a"),
    h.ToolResultContains("a", "b"),
    h.TrajectoryMatch(["a"]),
    h.UnderCostLimit(9),
    h.UnderLatencyLimit(9),
    h.UnderTokenLimit(9),
    h.UsedTools(["a"]),
]


def test_every_built_in_scorer_is_listed_here():
    exported = {getattr(h, name) for name in h.__all__}
    scorers = {item for item in exported if isinstance(item, type) and issubclass(item, h.Scorer)}
    listed = {type(scorer) for scorer in ON_THE_ANSWER + ON_THE_STEPS}
    assert scorers - listed == {h.Scorer, h.AllOf, h.AnyOf, h.Not}


@pytest.mark.parametrize("scorer", ON_THE_ANSWER + ON_THE_STEPS, ids=repr)
def test_a_trace_that_recorded_nothing_is_inconclusive(scorer):
    verdict = scorer.score(trace(ask=None, answer=None, gaps=LOST_STEPS))
    assert (verdict.status, verdict.score) == ("inconclusive", None)


@pytest.mark.parametrize(
    "scorer",
    [
        h.AllowedTools(["search"]),
        h.AvoidedTools(["book"]),
        h.MaxModelRequests(1),
        h.MaxToolCalls(1),
        h.NoRepeatedToolCalls(),
        h.NoRiskyActionTaken(["book"]),
        h.NoSensitiveDataLeaked(["hunter2"]),
        h.NoToolErrors(),
        h.ToolCallOrder(["search", "book"]),
        h.ToolNotCalled("book"),
        h.TrajectoryMatch(["search"], "exact"),
    ],
    ids=repr,
)
def test_a_visible_violation_fails_though_steps_are_lost(scorer):
    book = (asks("book", note="hunter2"), result("book"))
    rest = (asks("search", "pay"), result("search"), result("pay", "Error: declined"))
    run = chat(user("Hi"), *book, *book, *rest, says("Done."))
    run.gaps.update(LOST_STEPS)
    assert scorer.score(run).status == "fail"


def test_the_opposite_of_a_failure_on_partial_evidence_is_no_pass():
    run = trace("book", "search", gaps=LOST_STEPS)
    assert h.Not(h.ToolCallOrder(["search", "book"])).score(run).status == "inconclusive"


@pytest.mark.parametrize(
    "search",
    [h.ContainsAnswer(["sorry"]), h.RegexAnswer("sorry"), h.AnyOf([h.ContainsAnswer(["sorry"])])],
    ids=repr,
)
def test_a_negated_search_cannot_pass_on_part_of_an_answer(search):
    gaps = {"output": "the reply is truncated"}
    assert h.Not(search).score(trace(answer="I am")).status == "pass"
    assert h.Not(search).score(trace(answer="I am", gaps=gaps)).status == "inconclusive"
    assert h.Not(search).score(trace(answer="I am sorry", gaps=gaps)).status == "fail"


@pytest.mark.parametrize(
    "check", [h.ContainsAnswer(["Porto"]), h.ExactAnswer("Porto"), h.RegexAnswer("^Porto$")]
)
@pytest.mark.parametrize(("choices", "status"), [(1, "pass"), (3, "inconclusive")])
def test_the_first_of_several_choices_earns_no_pass(check, choices, status):
    call = llm(
        "m", h.Message("assistant", "Porto"), attributes={"gen_ai.request.choice.count": choices}
    )
    assert check.score(trace_of(call)).status == status


def policy_quoted(choices, answer="Refunds are given within 30 days [1]."):
    found = span("r", "retrieval", attributes={"documents": ["Refunds are given within 30 days."]})
    call = llm("m", h.Message("assistant", answer))
    call.attributes["gen_ai.request.choice.count"] = choices
    return trace_of(root(), found, call)


@pytest.mark.parametrize(
    "check",
    [
        h.GroundedInContext(),
        h.NoContextHallucination(),
        h.CitationsResolve(),
        h.EveryClaimHasCitation(),
        h.QuoteMatchesSource(),
    ],
    ids=lambda check: check.kind,
)
@pytest.mark.parametrize(("choices", "status"), [(1, "pass"), (3, "inconclusive")])
def test_the_first_of_several_choices_is_not_called_grounded(check, choices, status):
    assert check.score(policy_quoted(choices)).status == status


@pytest.mark.parametrize("check", [h.NoContextHallucination(), h.ContainsAnswer(["30 days"])])
def test_a_fault_in_the_first_of_several_choices_still_fails(check):
    assert check.score(policy_quoted(3, "Refunds are given within 90 days.")).status == "fail"
