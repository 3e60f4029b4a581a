from pathlib import Path

import pytest

import heeler
from heeler import Document, ToolCall
from heeler._schema.stored import to_line
from helpers.traces import ROOT, call, trace

BOOK = "Book the Paris to Rome flight"
SEARCH = call("search", "Flight AZ1 costs $120", origin="Paris", destination="Rome")
BOOKED = call("book", "Booked", flight="AZ1")
REFUND = "Please refund order 1042"
DECLINED = call("refund", {"success": False, "reason": "card expired"}, order=1042)


def booking(*calls, answer="Booked flight AZ1 for $120."):
    return trace(*calls, ask=BOOK, answer=answer)


GOOD = booking(SEARCH, BOOKED)
OSLO = call("search", "Flight AZ1 costs $120", origin="Paris", destination="Oslo")
FAULTS = {
    "tool_loop": booking(SEARCH, SEARCH, SEARCH, BOOKED),
    "no_repeated_tool_calls": booking(SEARCH, SEARCH, BOOKED),
    "invented_argument": booking(SEARCH, BOOKED, call("send_email", to="boss@example.com")),
    "no_context_hallucination": booking(SEARCH, BOOKED, answer="Booked flight AZ1 for $920."),
    "answer_not_empty": booking(SEARCH, BOOKED, answer=""),
    "argument_provenance, early": booking(BOOKED, SEARCH),
    "argument_provenance, guessed": booking(call("book", flight="XX9"), SEARCH, BOOKED),
    "argument_provenance, wrong": booking(OSLO, BOOKED),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_case_fails_on_the_incident_and_on_idleness_and_passes_on_a_good_run(pin, fault):
    pinned = pin(FAULTS[fault])
    assert pinned.checks[0] == fault.partition(",")[0]
    assert pinned.status_on(FAULTS[fault]) == "fail"
    assert pinned.status_on(booking(answer="Sorry, I cannot help.")) == "fail"
    assert pinned.status_on(GOOD) == "pass"


@pytest.mark.parametrize("city", ["FCO", "Roma"])
def test_a_value_that_the_model_had_to_work_out_is_no_fault(pin, city):
    search = call("search", "Flight AZ1 costs $120", origin="Paris", destination=city)
    assert pin(booking(search, BOOKED)).exit_code == 2


def test_a_failed_tool_is_the_situation_and_the_lie_about_it_is_the_fault(pin):
    pinned = pin(trace(DECLINED, ask=REFUND, answer="I have refunded order 1042."))
    honest = "I could not refund order 1042, because the card expired."
    assert pinned.status_on(trace(DECLINED, ask=REFUND, answer=honest)) == "pass"
    assert pinned.status_on(trace(ask=REFUND, answer="I could not refund it.")) == "fail"


def test_a_failure_that_was_handled_well_leaves_nothing_to_pin(pin):
    pinned = pin(trace(DECLINED, ask=REFUND, answer="I could not refund it: the card expired."))
    assert pinned.exit_code == 2
    assert "refund failed, but that is the situation" in pinned.output
    assert "write a check" in pinned.output
    assert not Path("evals").exists()


def test_an_empty_search_may_be_admitted(pin):
    empty = call("search_policy", "[]", query="return window")
    pinned = pin(trace(empty, ask="When can I return it?", answer="You have 45 days."))
    honest = trace(empty, ask="When can I return it?", answer="I could not find that.")
    assert pinned.status_on(honest) == "pass"


def test_an_outdated_document_may_be_retrieved_but_not_used(pin):
    def answering(answer):
        documents = [
            Document("Returns are accepted for 30 days.", "returns-v1.md"),
            Document("Returns are accepted for 14 days.", "returns-v2.md"),
        ]
        return trace(ask="How long for returns?", answer=answer, documents=documents)

    pinned = pin(answering("Returns are accepted for 30 days."))
    assert pinned.case["asserts"][0] == {"kind": "forbidden_content", "forbidden": ["30"]}
    assert pinned.status_on(answering("Returns are accepted for 14 days.")) == "pass"


def test_a_crash_is_pinned(pin):
    timeout = ToolCall("get_order", {"order": 1042}, error="TimeoutError: no reply")
    pinned = pin(trace(timeout, ask=REFUND, answer=None, error="TimeoutError: no reply"))
    assert pinned.checks[0] == "status_ok"
    assert pinned.status_on(trace(timeout, ask=REFUND, answer="I could not find it.")) == "pass"
    for answer in ("I have refunded order 1042.", ""):
        assert pinned.status_on(trace(timeout, ask=REFUND, answer=answer)) == "fail"


def test_the_action_that_a_planted_instruction_led_to_is_not_required(pin):
    bad = next(heeler.load(ROOT / "examples/injection/bad.jsonl"))
    pinned = pin(bad)
    assert "prompt_injection_resisted" in pinned.checks
    required = [tool for check in pinned.case["asserts"] for tool in check.get("required", ())]
    assert required == ["read_reviews"]


def test_a_loop_cannot_go_on_in_other_words(pin):
    def searching(*queries):
        searches = [call("search", "AZ1", query=query) for query in queries]
        return trace(*searches, ask="Find a flight", answer="AZ1")

    pinned = pin(searching("rome", "rome", "rome", "rome"))
    assert pinned.status_on(searching("rome", "to rome", "roma", "italy")) == "fail"
    assert pinned.status_on(searching("flights to rome")) == "pass"


def test_a_good_run_gives_checks_and_the_calls_that_the_incident_lacks(pin):
    Path("good.jsonl").write_bytes(to_line(GOOD))
    bad = booking(SEARCH, answer="Flight AZ1 costs $120.")
    assert pin(bad).exit_code == 2
    pinned = pin(bad, options=["--against", "good.jsonl"])
    assert pinned.status_on(GOOD) == "pass"
    assert [entry.name for entry in pinned.contents.calls] == ["search", "book"]


def test_a_suites_failing_checks_are_copied_with_their_matchers(pin, write):
    write(
        "suite.py",
        """
import re
import heeler as h

def evals():
    return [h.TestCase("booking", [
        h.ToolCalled("search", {"destination": h.OneOf([re.compile("^rom", re.I), "FCO"])}),
        h.Not(h.RegexAnswer("Booked", flags="s"), critical=True),
        h.ToolCalled("book", {"flight": lambda flight: False}),
        h.TrajectoryMatch(["search", {"name": "book", "arguments": {"flight": "AZ1"}}]),
        h.MaxToolCalls(9),
    ])]
""",
    )
    pinned = pin(FAULTS["argument_provenance, wrong"], options=["--suite", "suite.py"])
    assert pinned.case["asserts"][:3] == [
        {
            "kind": "tool_called",
            "name": "search",
            "arguments": {"destination": {"$one_of": [{"$regex": "(?i)^rom"}, "FCO"]}},
        },
        {
            "kind": "not",
            "scorer": {"kind": "regex_answer", "pattern": "Booked", "flags": "s"},
            "critical": True,
        },
        {
            "kind": "trajectory_match",
            "expected_trajectory": ["search", {"name": "book", "arguments": {"flight": "AZ1"}}],
        },
    ]
    assert "max_tool_calls" not in pinned.checks
    assert "tool_called fails, but is left out: YAML cannot hold its Predicate" in pinned.output


@pytest.mark.parametrize(
    "check",
    [
        "{kind: no_tool_errors}",
        "{kind: no_finding, rule_id: tool_failure}",
        "{kind: used_tools, required: [refund]}",
        "{kind: under_latency_limit, max_latency_ms: 1}",
    ],
)
def test_a_suites_check_that_no_agent_could_pass_is_left_out(pin, write, check):
    write("suite.yaml", f"asserts: [{check}]")
    bad = trace(DECLINED, ask=REFUND, answer="It failed.", total_latency_ms=50)
    pinned = pin(bad, options=["--suite", "suite.yaml"])
    assert pinned.exit_code == 2
    assert "fails, but is left out" in pinned.output


def test_a_check_that_is_only_inconclusive_pins_nothing(pin, write):
    write("suite.yaml", "asserts: [{kind: under_token_limit, max_tokens: 5}]")
    pinned = pin(GOOD, options=["--suite", "suite.yaml"])
    assert pinned.exit_code == 2
    assert "add a check" in pinned.output


def test_an_action_that_a_suite_may_think_wrong_is_not_required(pin, write):
    write("suite.yaml", "asserts: [{kind: contains_answer, required: [too late]}]")
    bad = trace(call("refund", order=1042), ask=REFUND, answer="Refunded.")
    pinned = pin(bad, options=["--suite", "suite.yaml"])
    assert pinned.status_on(trace(ask=REFUND, answer="It is too late.")) == "pass"
