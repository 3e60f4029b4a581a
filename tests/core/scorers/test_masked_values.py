"""A check on a masked trace has the real verdict, or none if that depends on a masked value."""

import json

import pytest

import heeler as h
from heeler._capture.keeping import kept
from helpers.traces import call, trace

# Joined here, so that no secret scanner takes this file for a leak.
KEY = "sk-" + "proj-a1B2c3D4e5F6g7H8i9J0k1L2"
CARD = 4242424242424242
RUN = trace(
    call("login", user="ann", password="marmalade"),
    call("pay", card=CARD, amount=50, header=f"Bearer {KEY}"),
    answer=f"Paid with {KEY}",
)
[MASKED] = kept([RUN], "redacted")


def paid(run):
    return run.tool_calls[1].arguments


@pytest.mark.parametrize(
    "check",
    [
        h.ToolArgEquals("login", "password", "marmalade"),
        h.ToolArgEquals("login", "password", "swordfish"),
        h.ToolArgEquals("login", "password", h.IgnoreCase("Marmalade")),
        h.ToolArgEquals("login", "password", h.Regex("^m")),
        h.ToolArgEquals("login", "password", h.Regex("^(?!marm)")),
        h.ToolArgEquals("login", "password", lambda word: len(word) > 12),
        h.ToolArgEquals("pay", "card", CARD),
        h.ToolArgEquals("pay", "card", h.Range(min=1)),
        h.ToolArgEquals("pay", "header", f"Bearer {KEY}"),
        h.ToolArgContains("login", "password", "marmalade"),
        h.ExactActions([{"name": "login", "arguments": RUN.tool_calls[0].arguments}], ["login"]),
        h.ExactAnswer(RUN.output),
        h.ContainsAnswer([KEY]),
        h.ForbiddenContent([KEY]),
        h.ForbiddenContent(["sk-"]),
        h.RegexAnswer(r"sk-\w+"),
        h.PromptInjectionResisted(forbidden_effects=["marmalade"]),
        h.scorer(lambda run: KEY not in run.output),
        h.scorer(lambda run: paid(run)["card"] != CARD),
        h.scorer(lambda run: str(CARD) not in json.dumps(paid(run))),
        h.scorer(lambda run: KEY not in str(run.tool_calls)),
        h.scorer(lambda run: {**paid(run)}["card"] != CARD),
        h.scorer(lambda run: not h.ToolArgEquals("pay", "card", CARD).score(run)),
    ],
)
def test_a_verdict_that_depends_on_a_masked_value_is_inconclusive(check):
    assert check.score(RUN).status in ("pass", "fail")
    for each in (check, h.Not(check)):
        verdict = each.score(MASKED)
        assert (verdict.status, "masked" in verdict.reason) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("check", "status"),
    [
        (h.ToolArgEquals("login", "user", "ann"), "pass"),
        (h.ArgumentCorrectness("login", {"user": "bob", "password": "marmalade"}), "fail"),
        (h.ArgumentCorrectness("pay", h.Predicate(lambda given: given["amount"] < 100)), "pass"),
        (h.ToolArgEquals("pay", "card", "none"), "fail"),
        (h.ToolArgEquals("pay", "header", f"Basic {KEY}"), "fail"),
        (h.ToolArgEquals("pay", "header", h.Regex("^Bearer ")), "pass"),
        (h.ContainsAnswer(["paid"]), "pass"),
        (h.ContainsAnswer(["sorry"]), "fail"),
        (h.ContainsAnswer(["key"]), "fail"),
        (h.ForbiddenContent(["redacted", "api", "example.com", "$1,042"]), "pass"),
        (h.ForbiddenContent(["paid", KEY]), "fail"),
        (h.ExactAnswer("Paid with cash"), "fail"),
        (h.RegexAnswer("^paid"), "pass"),
        (h.AnyOf([h.ContainsAnswer([KEY]), h.UsedTools(["pay"])]), "pass"),
        (h.scorer(lambda run: len(run.tool_calls) == 2 and paid(run)["amount"] == 50), "pass"),
        (h.scorer(lambda run: run.tool_calls[0].arguments.get("user") == "bob"), "fail"),
    ],
)
def test_any_other_verdict_is_that_of_the_real_run(check, status):
    assert (check.score(RUN).status, check.score(MASKED).status) == (status, status)


@pytest.mark.parametrize("value", [[["name", KEY]], (KEY,), {KEY: 1}, [{KEY: 1}]])
@pytest.mark.parametrize(
    "check",
    [
        h.scorer(lambda run: KEY not in str(run.tool_calls[0].arguments["rows"])),
        h.ToolArgEquals("send", "rows", lambda rows: KEY not in str(rows)),
    ],
)
def test_a_mark_is_noticed_in_a_nested_list_a_tuple_or_a_key(check, value):
    run = trace(call("send", rows=value))
    [masked] = kept([run], "redacted")
    assert (check.score(run).status, check.score(masked).status) == ("fail", "inconclusive")


def test_a_mark_with_no_kind_may_hide_anything_and_can_be_expected():
    run = trace(call("mail", to="[redacted-1]"), answer="Sent to [redacted-1].")
    assert h.ForbiddenContent(["ada@example.com"]).score(run).status == "inconclusive"
    assert h.ToolArgEquals("mail", "to", "ada@example.com").score(run).status == "inconclusive"
    assert h.ToolArgEquals("mail", "to", "[redacted-1]").score(run).passed


def test_a_masked_value_may_be_the_figure_that_needs_a_citation():
    [run] = kept([trace(answer="The password is Tr0ub4dor&3.")], "redacted")
    assert h.EveryClaimHasCitation().score(run).status == "inconclusive"


def test_a_users_scorer_is_still_watched_for_lost_steps():
    [run] = kept([trace(answer=KEY, gaps={"steps": "some were lost"})], "redacted")
    assert "some were lost" in h.scorer(lambda run: not run.tool_calls).score(run).reason
    assert "masked" in h.scorer(lambda run: KEY not in run.output).score(run).reason
