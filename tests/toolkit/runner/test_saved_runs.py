"""A saved run is judged as it was when it ran."""

import asyncio

import pytest

import heeler as h

DONE = [h.ContainsAnswer(["done"])]

pytestmark = pytest.mark.usefixtures("write")


def counts(suite, **options):
    return [(case.passing_runs, case.runs) for case in h.run_suite(suite, **options).cases]


def test_a_timeout_is_still_no_expected_error():
    case = h.TestCase("c", [h.scorer(lambda trace: True)], input="Go", expect_error=True)
    live = counts([case], agent=lambda m: asyncio.sleep(600), timeout=0.05, save_traces="kept")
    assert live == counts([case], traces="kept") == [(0, 1)]


def test_a_conversation_that_was_interrupted_does_not_pass():
    def agent(message, session):
        if message == "Now":
            raise KeyboardInterrupt
        return "done"

    case = h.TestCase("c", DONE, turns=["Go", "Now"])
    with pytest.raises(KeyboardInterrupt):
        h.run_suite([case], agent=agent, save_traces="kept")
    [[run]] = (case.results for case in h.run_suite([case], traces="kept").cases)
    assert (run.status, run.checks[0].result.reason) == (
        "inconclusive",
        "the recording ends before the last turn",
    )


def test_a_transcript_of_every_turn_passes():
    said = [("user", "Go"), ("assistant", "When?"), ("user", "Now"), ("assistant", "done")]
    traces = h.convert([{"role": role, "content": content} for role, content in said])
    assert counts([h.TestCase("c", DONE, turns=["Go", "Now"])], traces=traces) == [(1, 1)]


def test_a_trace_with_its_own_input_and_id_goes_back_to_its_case():
    inputs = iter(["Go", "Rewritten: Go"])

    def agent(message):
        given = next(inputs)
        return h.AgentTrace(given, "done" if given == message else "no", id="always")

    case = h.TestCase("c", DONE, input="Go")
    live = counts([case], agent=agent, runs=2, save_traces="kept")
    assert live == counts([case], traces="kept") == [(1, 2)]


def test_cases_that_share_a_message_do_not_share_runs():
    def case(name, tier, message="Go"):
        return h.TestCase(name, DONE, input={"user_message": message, "tier": tier})

    suite = [case("gold", "gold"), case("free", "free")]
    h.run_suite(suite, agent=lambda m, tier: "done" if tier == "gold" else "no", save_traces="kept")
    assert counts(suite[1:], traces="kept") == [(0, 1)]
    assert counts([case("renamed", "gold", "go.")], traces="kept") == [(1, 1)]
    assert counts([case("gold", "gold", "Stop")], traces="kept") == [(0, 0)]
