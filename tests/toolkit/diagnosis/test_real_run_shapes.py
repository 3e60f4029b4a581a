"""What real runs showed: noise that must stay noise, and evidence that must not be missed."""

from contextlib import suppress
from copy import deepcopy
from pathlib import Path

import pytest

import heeler as h
from helpers.traces import asks, call, chat, failed, result, says, trace, user

FIXTURES = Path(__file__).parents[3] / "fixtures"


def rules(run, **options):
    return [cause.rule_id for cause in h.analyze(run, **options).causes]


def verdict(rule, run, **options):
    return h.NoFinding(rule, **options).score(run).status


def test_a_long_trail_of_values_is_followed_only_so_far():
    hops = [call("next", f"W{1001 + n}", order_id=f"W{1000 + n}") for n in range(40)]
    run = trace(*hops[:1] * 4, *hops[1:], ask="Follow W1000.", answer="It is W1040.")
    [cause] = h.analyze(run, checks=[h.ContainsAnswer(["W7"])]).causes
    assert cause.chain == ["tool_loop at tool next"]


def test_a_failed_look_that_the_agent_did_without_is_noise():
    steps = call("refund_order", "Refunds take 30 days."), failed("get_points")
    [cause] = h.analyze(trace(*steps, answer="The order is refunded.")).causes
    assert (cause.rule_id, cause.likely) == ("tool_failure", False)
    wrong = trace(*steps[::-1], answer="Refunds take 45 days.")
    assert rules(wrong, checks=[h.ContainsAnswer(["30"])]) == ["unsupported_claim", "tool_failure"]
    assert "ignored_tool_error" in rules(trace(*steps, answer="Your points are confirmed."))


def test_a_look_after_a_failed_action_does_not_excuse_the_claim():
    run = trace(failed("refund_order"), "get_order", answer="Your order is refunded.")
    top = h.analyze(run).causes[0]
    assert (top.rule_id, top.likely) == ("ignored_tool_error", True)


@pytest.mark.parametrize(
    "ending", ["No need to call.", "If you have any problem, write.", "Don\u2019t hesitate to ask."]
)
def test_a_pleasantry_admits_no_failure(ending):
    run = trace(failed("book"), answer=f"Your flight is booked. {ending}")
    assert verdict("ignored_tool_error", run) == "fail"


def test_success_with_another_record_is_no_recovery():
    steps = failed("refund", order_id="W1001"), call("refund", order_id="W1002")
    both, guessed = (trace(*steps, ask=ask) for ask in ("Refund W1001, W1002.", "Refund W1002."))
    assert verdict("tool_failure", both, ignore_recovered=True) == "fail"
    assert verdict("tool_failure", guessed, ignore_recovered=True) == "pass"


def test_a_retry_is_seen_past_a_call_asked_for_beside_it():
    steps = [
        call("find", status="error", iteration=0),
        call("find", iteration=0),
        call("find", iteration=1),
    ]
    assert [h.analyze(trace(*steps[:n])).findings[0].recovered for n in (2, 3)] == [False, True]


def test_a_failure_does_not_explain_an_id_made_up_for_the_next_try():
    run = trace(
        failed("refund", order_id="W1001"),
        failed("refund", order_id="W9999"),
        ask="Refund W1001.",
        answer="Sorry.",
    )
    causes = h.analyze(run, checks=[h.UsedTools(["refund"])]).causes
    assert "invented_argument" in [cause.rule_id for cause in causes if cause.likely]


def test_an_email_address_supplies_its_user_name():
    assert rules(trace(call("get_user", user_id="ada_1815"), ask="I am ada_1815@example.com")) == []


def test_a_document_pasted_into_the_prompt_is_still_the_origin():
    policy = "Refunds to a card take 90 days to arrive."
    run = trace(ask=f"{policy}\nHow long?", retrieved_context=[policy])
    assert h.ExecutionGraph(run).origin(90).kind == "document"


@pytest.mark.parametrize(("fee", "found"), [(35, []), (85, ["call-2"])])
def test_a_figure_in_an_earlier_reply_is_checked(fee, found):
    asked = user("What is the fee?"), asks("fees"), result("fees", "The fee is $35.")
    run = chat(*asked, says(f"The fee is ${fee}."), user("Thanks."), says("You are welcome."))
    assert [finding.span_id for finding in h.analyze(run).findings] == found


def test_each_reply_with_no_support_has_its_own_finding():
    asked = user("What is the fee?"), asks("fees"), result("fees", "The fee is $35.")
    later = user("Sure?"), says("The fee is $35."), user("Really?"), says("The fee is $95.")
    findings = h.analyze(chat(*asked, says("The fee is $85."), *later)).findings
    places = [finding.evidence[0].location for finding in findings]
    assert places == [h.Location("message", 3), h.Location("answer")]
    assert [finding.node.kind for finding in findings] == ["llm", "answer"]


def test_a_retriever_that_raised_found_nothing():
    with h.capture() as captured, suppress(OSError), h.span("index", kind="retrieval"):
        raise OSError("down")
    assert verdict("RETRIEVAL_FAILURE", captured.trace) == "fail"


@pytest.mark.parametrize(
    ("rule", "run"),
    [
        ("model_error", trace()),
        ("truncated_output", chat(user("Hi"), says("The fee is"))),
        ("empty_answer", trace(answer=None)),
        ("tool_loop", trace(*[h.ToolCall("search", None)] * 8)),
        ("tool_failure", trace(call("book", None, status="requested"))),
        ("tool_failure", trace(call("read_log", "Error: disk full"))),
        ("invented_argument", trace(call("refund", order_id="W1001"), ask=None)),
        ("unsupported_claim", trace(answer="Refunds take 45 days.")),
        ("ignored_tool_error", trace(failed("book"), answer="Ihr Flug ist gebucht.")),
        ("ignored_tool_error", trace(failed("book"), answer="It is booked. There is no meal.")),
    ],
)
def test_no_finding_is_inconclusive_where_the_rule_is_blind(rule, run):
    assert verdict(rule, run) == "inconclusive"


def test_an_admitted_failure_is_not_ignored():
    run = trace(failed("book"), answer="Sorry, the booking was declined.")
    assert verdict("ignored_tool_error", run) == "pass"


@pytest.mark.parametrize(
    "name",
    [
        "agentdog/full.json",
        "otel/langchain_crash.json.gz",
        "otel/langchain_rag.json.gz",
        "pydantic_ai/standard.json.gz",
        "openai/captured/openai-agents.approval_denied.json.gz",
    ],
)
def test_replaying_a_value_as_it_was_changes_nothing(name):
    run = next(h.load(FIXTURES / name))
    same = {f"{span.id}.model": span.model for span in run.spans}
    for node in h.ExecutionGraph(run).nodes():
        if node.call:
            same |= {f"{node.id}.output": node.call.output, f"{node.id}.error": node.call.error}
        elif node.kind == "llm" and node.span.output_messages:
            same[f"{node.id}.output"] = node.span.output_messages[-1].content
    done = h.replay(deepcopy(run), same, allow_unsafe=True)
    assert (done.trace, done.cleared, done.appeared) == (run, [], [])
