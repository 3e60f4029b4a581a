import subprocess
import sys

import pytest

import heeler as h
from helpers.traces import call, chat, says, shown, trace, user

BOTH = pytest.mark.parametrize("scorer", [h.GroundedInContext(), h.NoContextHallucination()])
CONTEXT = [
    "The flight to Rome costs $120 and leaves at 19:30. Pets are not allowed.",
    "Revenue was $4,237,000. Refunds are accepted within thirty days.",
]


@BOTH
@pytest.mark.parametrize(
    ("answer", "grounded"),
    [
        ("The flight to Rome costs $120.", True),
        ("Sure! It costs 120 dollars. Would you like a seat?", True),
        ("1. The flight leaves at 7:30 PM [1].\n2. Pets aren't allowed.", True),
        ("Revenue was $4.2M.", True),
        ("Refunds are accepted within 30 days.", True),
        ('{"destination": "Rome", "price": 120}', True),
        ("The flight to Rome costs $920.", False),
        ("The flight to Rome costs $12.", False),
        ("The flight to Rome costs $120. It takes 3 hours.", False),
        ("Shall I book the flight to Rome for $920?", False),
        ("42.", False),
        ("Revenue was $4M.", False),
        ("Revenue was $4.3M.", False),
        ("Revenue was $4.2B.", False),
        ('{"destination": "Rome", "price": 920}', False),
        ("Pets are allowed.", False),
        ("Refunds are not accepted.", False),
        ("The flight goes to Madrid.", False),
        ("Champagne is served during boarding.", False),
    ],
)
def test_support(scorer, answer, grounded):
    verdict = scorer.score(trace(answer=answer, retrieved_context=CONTEXT))
    assert verdict.status == ("pass" if grounded else "fail")


@BOTH
@pytest.mark.parametrize(
    "run",
    [
        trace(call("price", {"fare": 120}), answer="The fare is 120."),
        trace(answer="The fare is 120.", history=[call("price", "fare: 120")]),
        trace(answer="The fare is 120.", documents=[h.Document("The fare is 120.")]),
        trace(answer="The fare is 120.", ask="My fare was 120."),
        chat(
            {"role": "system", "content": "Every fare is 120."}, user("?"), says("The fare is 120.")
        ),
    ],
)
def test_what_counts_as_evidence(scorer, run):
    assert scorer.score(run).status == "pass"


@BOTH
@pytest.mark.parametrize(
    "run",
    [
        trace(call("book", "fare booked", fare=120), answer="The fare is 120."),
        chat(user("Fare?"), says("The fare is 120."), user("Sure?"), says("The fare is 120.")),
    ],
)
def test_the_agents_own_words_are_no_evidence(scorer, run):
    assert scorer.score(run).status == "fail"


@BOTH
def test_an_unsupported_answer_is_inconclusive_if_its_source_may_be_unrecorded(scorer):
    assert scorer.score(trace(answer="The fare is 120.")).status == "inconclusive"
    guess = trace(ask="Capital of Australia?", answer="Sydney is the capital of Australia.")
    assert scorer.score(guess).status == "inconclusive"
    partial = trace(answer="It is 99.", retrieved_context=CONTEXT, gaps={"results": "not recorded"})
    assert scorer.score(partial).status == "inconclusive"


@BOTH
def test_a_flag_in_structured_output_is_a_claim(scorer):
    runs = [
        trace(call("fare", {"refundable": False}), answer={"refundable": said})
        for said in (False, True)
    ]
    assert [scorer.score(run).status for run in runs] == ["pass", "fail"]


def test_importing_the_scorers_leaves_their_workings_for_first_use():
    code = "import sys, heeler_toolkit._prose.grounding; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    loaded = {name.rpartition(".")[2] for name in modules if "._prose.grounding." in name}
    assert loaded == {"claims", "scorers"}


def test_the_threshold_is_the_least_support_accepted():
    run = trace(answer="The flight costs plenty, sadly.", retrieved_context=CONTEXT)
    support = h.GroundedInContext().score(run).score
    assert 0 < support < 1
    verdicts = [h.GroundedInContext(t).score(run).passed for t in (0, support, support + 0.01)]
    assert verdicts == [True, True, False]


def test_a_failure_quotes_the_sentence_what_has_no_source_and_the_nearest_evidence():
    run = trace(answer="Pets are not allowed. It costs $920.", retrieved_context=CONTEXT)
    assert shown(h.NoContextHallucination().score(run)).splitlines()[1:] == [
        'answer: "It costs $920.": no source has $920',
        'document 1: nearest: "The flight to Rome costs $120 and leaves at 19:30."',
    ]


@pytest.mark.parametrize(
    ("answer", "cited"),
    [
        ("It is 30 days [1].", True),
        ("It is 30 days (source: handbook).", True),
        ("It is 30 days.\nSources: handbook", True),
        ("See https://example.com/refunds", True),
        ("According to the refund policy, it is 30 days.", True),
        ("As stated in Reuters, it is 30 days.", True),
        ("It is 30 days [policy-2026].", True),
        ("It is 30 days.", False),
        ("Use items[1] here.", False),
        ("It is 30 days (source unavailable).", False),
        ("Based on my experience, it is 30 days.", False),
        ("Based on no document at all.", False),
        ("It is 30 days (source: none).", False),
        ("It is 30 days [citation needed].", False),
    ],
)
def test_cited_source(answer, cited):
    run = trace(answer=answer, documents=[h.Document("30 days", id="policy-2026")])
    assert h.CitedSource().score(run).passed is cited


def test_citations_may_be_recorded_or_match_a_custom_pattern():
    assert h.CitedSource().score(trace(citations=[h.Citation("handbook")])).passed
    assert h.CitedSource([r"§\d+"]).score(trace(answer="See §4.")).passed


def test_words_that_no_sentence_of_the_evidence_joins_have_less_support():
    facts = ["The museum opens its gardens in spring. The harbour closes its gates in winter."]
    joined, kept = (
        h.NoContextHallucination().score(trace(answer=answer, retrieved_context=facts)).score
        for answer in ("The museum closes its gardens.", "The museum opens its gardens.")
    )
    assert joined < kept == 1


@pytest.mark.parametrize(
    ("ending", "status"),
    [("Safe travels!\nThe Harbour Crew", "pass"), ("Free parking!\nThe Harbour Crew", "fail")],
)
def test_a_wish_may_open_a_sign_off(ending, status):
    fact = "The ferry leaves at noon."
    run = trace(answer=f"{fact}\n\n{ending}", retrieved_context=[fact])
    assert h.NoContextHallucination().score(run).status == status
