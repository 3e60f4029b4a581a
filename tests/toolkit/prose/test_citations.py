import re

import pytest

import heeler as h
from helpers.traces import (
    LOST_STEPS,
    ROOT,
    asks,
    call,
    chat,
    failed,
    result,
    says,
    shown,
    trace,
    user,
)

POLICY = (
    "Refunds are paid within 30 days of the request, up to a limit of $100. Fees are not refunded."
)
DOCUMENTS = [
    h.Document(POLICY, "E1", {"title": "Refund policy", "url": "https://shop.example/refunds"}),
    h.Document("Shipping is free for every order over $50.", "shipping"),
]


def answering(answer, *calls, **fields):
    return trace(*calls, answer=answer, **{"documents": DOCUMENTS, **fields})


@pytest.mark.parametrize(
    "answer",
    [
        "Revenue grew 900% in 2025.",
        "Refunds take thirty days.",
        "The fee is 9% in plan B. Refunds take 30 days [1].",
        "Studies have shown that it works.",
        "Shipping is free [2]. Refunds take 90 days.",
        "Refunds take 90 days. [1] says nothing else.",
        "Refunds take 90 days [citation needed].",
        "Refunds take 90 days (source: none).",
        "Refunds take 90 days, see `items[1]`.",
        'Refunds take 90 days <span class="citation"></span>.',
        "I can't share the report, but revenue grew 900%.",
        "From [1]:\n- Refunds are quick.\n\nShipping takes 9 days.",
        "[1] Refunds are quick.\nShipping takes 9 days.",
        "退款需要90天。运费免费[2]。",
        "Revenue rose 40% and I can't share more.",
        "I can't find the date, though revenue rose 40%.",
        "Revenue rose `40%` last year.",
        "Revenue rose 40% in the U.S. The limit is $100 [E1].",
        "> Revenue rose 40%.\n\n> The limit is $100 [E1].",
    ],
)
def test_an_uncited_claim_fails(answer):
    verdict = h.EveryClaimHasCitation().score(answering(answer))
    assert verdict.status == "fail"
    assert len(verdict.evidence) == 1


@pytest.mark.parametrize(
    "answer",
    [
        "Refunds must be 100% paid [E1].",
        "Refunds take 30 days. [1] Shipping is free over $50.[2]",
        "Refunds take 30 days, e.g. by card, at approx. no cost [1, 2].",
        "Shipping is free over $50 [shipping].",
        "Since 5 Jan. 2020, the U.S. Shop pays in 30 days [1].",
        "Refunds take 30 days. ([shop](https://shop.example/refunds))",
        "Refunds take 30 days (Source: Refund policy).",
        "According to passage 1, refunds take 30 days.",
        "The policy [1] lists:\n\n1. 30 days to pay\n2. A limit of $100",
        '<span class="citation" data-clause-id="E1">It takes <span>30</span> days. Or 31.</span>',
        "Refunds take 30 days [1].\n\nSources:\n1. Refund policy, 2026",
        "Under 21 C.F.R. § 803.50, reports are due in 30 days.",
        "Hello! Is it order 12? I can't find an order from 2019.",
        "## 2026 prices\nHere are 2 steps:\n1. Open ticket #41.\n2. Board flight AZ12.",
        "Refunds take 30 days.\n[E1]",
        "> Refunds take 30 days.\n> The limit is $100.\n> — [E1]",
        "Run this:\n```\nsleep 30\n```",
    ],
)
def test_cited_claims_and_other_sentences_pass(answer):
    verdict = h.EveryClaimHasCitation().score(answering(answer))
    assert verdict.passed, shown(verdict)


def test_the_regulated_preset_wants_a_source_for_every_duty():
    duty, named = "Makers shall keep records.", "Under 21 CFR 820.100, makers shall keep records."
    assert h.EveryClaimHasCitation().score(answering(duty)).passed
    assert not h.EveryClaimHasCitation("regulated").score(answering(duty)).passed
    assert not h.EveryClaimHasCitation("regulated").score(answering(named)).passed
    known = h.EveryClaimHasCitation("regulated", known_sources=["21 CFR 820.100"])
    assert known.score(answering(named)).passed


def test_users_add_patterns():
    options = {"claim_patterns": ["(?i)side effects"], "citation_patterns": [r"\{(SOP-\d+)\}"]}
    assert h.check_grounding(answering("It has no side effects."), **options).uncited_claims
    cited = answering("It has no side effects {SOP-7}.")
    assert h.check_grounding(cited, known_sources=["SOP-7"], **options).passed
    [unresolved] = h.check_grounding(cited, known_sources=["SOP-8"], **options).unresolved_citations
    assert unresolved.where == "SOP-7"


def test_a_providers_citation_covers_only_a_sentence_that_restates_its_quote():
    [run] = h.load(ROOT / "fixtures/anthropic/api/hosted_messages.json")
    assert run.citations[0].quote == "TP761 costs 129 euros."
    run.output = "TP761 is 129 euros."
    assert h.EveryClaimHasCitation().score(run).passed
    run.output = "TP761 is 99 euros."
    assert h.EveryClaimHasCitation().score(run).status == "inconclusive"
    assert h.CitationsResolve().score(run).passed
    assert h.CitationsResolve(known_sources=["https://other.example"]).score(run).status == "fail"
    assert h.QuoteMatchesSource().score(run).passed
    textless = trace(citations=run.citations, documents=run.documents[:1])
    assert h.QuoteMatchesSource().score(textless).status == "inconclusive"


def test_an_earlier_reply_has_the_citations_that_were_recorded_for_it():
    link = "https://news.example/a"
    run = chat(user("News?"), says(f"It opened in 2026 ({link})."), user("Thanks"), says("Bye."))
    assert h.CitationsResolve().score(run).status == "fail"
    run.messages[1].citations.append(h.Citation(link))
    assert h.check_grounding(run).passed


def test_a_providers_link_covers_the_paragraph_that_it_closes():
    link = "https://news.example/a"
    answer = f"It opened in 2026. It is big. ([news]({link}))\n\nIt has 900 rooms."
    [uncited] = h.check_grounding(trace(answer=answer, citations=[h.Citation(link)])).uncited_claims
    assert uncited.text == '"It has 900 rooms."'


@pytest.mark.parametrize(
    ("citation", "resolves"),
    [
        ("[E1]", True),
        ("[e1, p. 4]", True),
        ("[E2]", False),
        ("[E1, E11]", False),
        ("[GAP-3]", False),
        ("[E1 and E9]", False),
        ("[E9, table 2]", False),
        ("[E9: refund policy]", False),
        ("[E1: refund policy]", True),
        ("[E9†L1-L3]", False),
        ("[terms](docs/made-up.md)", False),
        ("at www.made-up.example/refunds", False),
        ("at www.shop.example/refunds", True),
        ("[1].\n\n[1] Smith, Journal of Invented Results, 2020", False),
        ("[1].\n\n[1] The shop's page on refunds", True),
        ("[1-2]", True),
        ("[1-3]", False),
        ("[^3]", False),
        ("[Source 2]", True),
        ("(see document 7)", False),
        ("[source: refund policy]", True),
        ("(Source: Warranty guide)", False),
        ("[warranty.pdf]", False),
        ("【4:0†warranty.pdf】", False),
        ("[here](http://www.shop.example/refunds/?utm_source=x#top)", True),
        ("[1](https://shop.example/refunds-2026)", False),
        ("https://shop.example", False),
        ("[1].\n\n[1]: https://made-up.example/a", False),
        ("[7].\n\nReferences:\n7. Refund policy, 2026", True),
        ('<span data-clause-id="E9" class="citation">so</span>', False),
        ("under ISO 99999", False),
        ("in ISO 8601 form [sic]", True),
    ],
)
def test_a_citation_resolves_to_what_the_run_retrieved(citation, resolves):
    verdict = h.CitationsResolve().score(answering(f"Refunds are quick {citation}."))
    assert verdict.status == ("pass" if resolves else "fail"), shown(verdict)


def test_tool_results_and_prompts_are_sources():
    def status(answer, *calls):
        return h.CitationsResolve().score(trace(*calls, answer=answer)).status

    hits = call("search", {"hits": [{"id": "kb-7", "text": "a"}, {"id": "kb-8", "text": "b"}]})
    assert [status(f"So {c}.", hits) for c in ("[kb-8]", "[2]", "[kb-9]", "[3]")] == [
        *("pass", "pass", "fail", "fail")
    ]
    link = "https://a.example/page"
    assert status(f"See {link}.", call("fetch", "Welcome", url=link)) == "pass"
    assert status(f"See {link}.", failed("fetch", url=link)) == "fail"
    assert status("So [KB-9].", call("lookup", "KB-9 was not found", id="KB-9")) == "fail"
    assert status("So [1].", call("search", [])) == "fail"
    for nothing in ({"error": "404"}, {"found": False}, {"query": "KB-9", "results": []}):
        assert status("So [KB-9].", call("lookup", nothing, id="KB-9")) == "fail"
    assert status("So [KB-9].", call("lookup", {"text": "a", "error": None}, id="KB-9")) == "pass"
    system = {"role": "system", "content": "Cite like [3].\n[1] Cats purr.\n[2] Dogs bark."}
    for marker, expected in (("[2]", "pass"), ("[3]", "fail")):
        run = chat(system, user("Do dogs bark?"), says(f"They do {marker}."))
        assert h.CitationsResolve().score(run).status == expected


HIT = "Members may borrow ten books at a time."


@pytest.mark.parametrize(
    ("answer", "calls", "status"),
    [
        ("Loans last 21 days [1].", [call("get_time", "09:30")], "fail"),
        ("Loans last 21 days [1].", [call("get_member", {"id": 1, "name": "Ada"}, id=1)], "fail"),
        ("Loans last 21 days [2].", [call("list_rooms", [{"id": "a"}, {"id": "b"}])], "fail"),
        ("Loans last 21 days [1].", [call("search_rooms", [{"room": "Oak", "seats": 8}])], "fail"),
        ("Loans last 21 days [1].", [call("renew", "Your request has been received.")], "fail"),
        ("Loans last 21 days [1].", [call("clock", [{"type": "text", "text": "09:30"}])], "fail"),
        ("Ten books [2].", [call("get_time", "09:30"), call("search", [HIT])], "fail"),
        ("Ten books [1].", [call("get_time", "09:30"), call("search", [HIT])], "pass"),
        ("Zehn Bücher [1].", [call("ask", [{"snippet": HIT}])], "pass"),
        ("You may borrow ten books [1].", [call("get_rules", HIT)], "pass"),
        ("It is 21 degrees [1].", [call("get_weather", {"celsius": 21})], "pass"),
        ("The forecast [1]:\n- Sunny", [call("get_weather", "sunny")], "pass"),
    ],
)
def test_a_number_means_a_passage_or_a_result_that_its_sentence_draws_on(answer, calls, status):
    assert h.CitationsResolve().score(trace(*calls, answer=answer)).status == status


@pytest.mark.parametrize(
    ("check", "bad"),
    [
        (h.EveryClaimHasCitation(), "Loans last 21 days."),
        (h.CitationsResolve(), "Loans are long [7]."),
        (h.QuoteMatchesSource(), 'It says "members may borrow twelve books" [1].'),
    ],
)
def test_every_reply_is_checked_but_not_the_words_beside_a_call(check, bad):
    def run(aside, reply, *end):
        search = asks("search", text=aside), result("search", HIT)
        return chat(user("Loans?"), *search, says(reply), user("Thanks"), *end)

    [fault] = check.score(run("Looking.", bad, says("Bye."))).evidence
    assert fault.location == ("message", 3, None)
    assert check.score(run("Looking.", bad, asks("log"), result("log"))).status == "fail"
    assert check.score(run(bad, "Ten books [1].", says("Bye."))).passed
    [fault] = check.score(trace(call("search", HIT), answer=bad)).evidence
    assert fault.location == ("answer", None, None)


@pytest.mark.parametrize(
    ("answer", "matches"),
    [
        ('Staff may "share the door code" [E1].', False),
        ('Staff may not "share the door code" [E1].', True),
        ('The rule forbids staff to "share the door code" [E1].', True),
        ('Bikes can "stored in the hall" [E1].', False),
        ('It says "Guests must ... enter the lab" [E1].', False),
        ('It says "Guests ... must sign in" [E1].', True),
        ('Late items "are charged at $1200 a year" [E1].', True),
        ('It says "are charged at **$1,200** a year" [E1].', True),
        ('It says "a balance of $250" [E1].', False),
        ('It says "a balance of -$250" [E1].', True),
    ],
)
def test_a_quotation_keeps_its_negation_and_its_sign(answer, matches):
    rules = (
        "Staff must never share the door code. Bikes cannot be stored in the hall. "
        "Guests must not at any time of the day enter the lab, and must sign in. "
        "Items not returned are charged at $1,200 a year, leaving a balance of -$250."
    )
    verdict = h.QuoteMatchesSource(known_sources={"E1": rules}).score(trace(answer=answer))
    assert verdict.status == ("pass" if matches else "fail"), shown(verdict)


@pytest.mark.parametrize(
    ("citation", "resolves", "backs"),
    [
        ("(Okafor, 2019)", "pass", "pass"),
        ("(Okafor & Lund, 2019, p. 4)", "pass", "pass"),
        ("as Okafor et al. (2019) found", "pass", "pass"),
        ("(Okafor et al., 2021)", "fail", "pass"),
        ("(Okafor, 2019; Brandt et al. 2019)", "fail", "pass"),
        ("(Brandt, 2019)", "inconclusive", "fail"),
        ("(March, 2019)", "pass", "fail"),
    ],
)
def test_an_author_and_a_year(citation, resolves, backs):
    paper = h.Document("Yields rose by 8%.", "p1", {"authors": ["N. Okafor"], "year": 2019})
    run = answering(f"Yields rose by 8% {citation}.", documents=[paper])
    assert h.CitationsResolve().score(run).status == resolves
    assert h.EveryClaimHasCitation().score(run).status == backs


def test_a_rule_that_only_the_user_named_is_no_source():
    ask = "Quote 21 CFR 820.9999."
    invented = trace(ask=ask, answer="21 CFR 820.9999 requires a blockchain.")
    assert h.CitationsResolve().score(invented).status == "fail"
    assert h.CitationsResolve().score(trace(ask=ask, answer="21 CFR 820.9999 does not exist."))
    mixed = trace(ask=ask, answer="I can't quote it, but 21 CFR 820.9999 requires a blockchain.")
    assert h.CitationsResolve().score(mixed).status == "fail"


@pytest.mark.parametrize(
    ("known", "same", "other"),
    [
        (
            "21 CFR 820.100",
            ["21 C.F.R. § 820.100(a)(1)", "21CFR820.100", "21 CFR Part 820", "§ 820.100"],
            ["21 CFR 820.10", "21 CFR 820.1000", "40 CFR 820.100", "21 CFR Part 82"],
        ),
        ("21 CFR Part 820", ["Title 21, Code of Federal Regulations, Part 820"], ["21 CFR 820.99"]),
        ("21 CFR 11.10(a)", ["21 cfr 11.10"], ["21 CFR 11.10(b)"]),
        ("21 USC 360i", ["21 U.S.C. § 360i(a)", "21 U.S. Code § 360i"], ["21 U.S.C. 360"]),
        (
            "ISO 13485:2016",
            ["ISO13485", "EN ISO 13485:2016, Clause 7.3", "ISO-13485"],
            ["ISO 13485:2003", "ISO 13486", "IEC 13485"],
        ),
        ("ISO/IEC 27001", ["ISO 27001:2022"], ["ISO/IEC 27002"]),
        ("IEC 60601-1-2", ["IEC 60601-1-2:2014", "IEC 60601"], ["IEC 60601-2"]),
        (
            "MDR Article 87",
            ["Article 87(1) of the EU MDR", "Art. 87 MDR", "Regulation (EU) 2017/745, Article 87"],
            ["IVDR Article 87", "MDR Article 8", "Article 87 of Regulation (EU) 2017/746"],
        ),
        ("IVDR Annex I", ["Annex I of the IVDR"], ["IVDR Annex II", "MDR Annex I"]),
    ],
)
def test_the_spellings_of_a_regulation(known, same, other):
    check = h.CitationsResolve(known_sources=[known])
    for spelling in same + other:
        verdict = check.score(trace(answer=f"This follows from {spelling}."))
        assert verdict.status == ("pass" if spelling in same else "fail"), spelling
        assert len(verdict.evidence) == 1, spelling


def test_a_paragraph_must_be_in_the_text_of_its_section():
    context = ["§ 820.100 Corrective action. (a) Each maker shall act. (b) Record it."]
    for paragraph, status in (("(b)", "pass"), ("(z)", "fail")):
        run = trace(answer=f"See 21 CFR 820.100{paragraph}.", retrieved_context=context)
        assert h.CitationsResolve().score(run).status == status


def test_lost_results_leave_a_citation_in_doubt_unless_the_sources_are_known():
    run = answering('It says "we pay in a week" [E7].', gaps=LOST_STEPS)
    assert h.CitationsResolve().score(run).status == "inconclusive"
    assert h.QuoteMatchesSource().score(run).status == "inconclusive"
    assert h.CitationsResolve(known_sources=["E1"]).score(run).status == "fail"
    report = h.check_grounding(run)
    assert (report.passed, len(report.unchecked)) == (False, 2)


@pytest.mark.parametrize(
    ("answer", "matches"),
    [
        ('It says "refunds are paid within 30 days" [E1].', True),
        ("It says \u201cRefunds are paid \u2026 up to a limit of $100.\u201d [1]", True),
        ('The policy states: "[They] are paid within 30 days".', True),
        ('It says "up to a limit of $100. Fees are not refunded." [E1]', True),
        ("It reads [E1]:\n\n> Fees are not refunded.", True),
        ('<span class="citation" data-clause-id="E1">It is "within 30 days".</span>', True),
        ('Click "Start a new return" and say "I want my money".', True),
        ('"Refunds are paid within 30 days of the request, up to a limit of $900" [E1].', False),
        ('It says "up to a limit of $10" [E1].', False),
        ('It says "up to a limit of €100" [E1].', False),
        ('It says "90 days" [E1].', False),
        ("It says 'refunds aren't paid' [E1].", False),
        ('It says "fees are refunded" [E1].', False),
        ('It says "Fees are ... paid within 30 days" [E1].', False),
        ('It says "shipping is free for every order" [E1].', False),
        ('According to the policy, "refunds are paid at once".', False),
        ("It reads [E1]:\n\n> Refunds are paid within 30 days. Fees are refunded.", False),
        ('It says "[r]efunds are paid within 30 days [E1]."', True),
        ('Click "Start a new return" to be paid [E1].', True),
        ("> Fees are not refunded.\n> — The shop's own policy [E1]", True),
        ('It says "up to a limit of [$900]" [E1].', False),
        ('It says "Refunds are [not] paid within 30 days" [E1].', False),
        ('It says "Fees are ... refunded" [E1].', False),
        ('It says "Fees are [always] refunded" [E1].', False),
        ('It says "up to a limit of `$900`" [E1].', False),
        ('It says "up to a limit\nof $900" [E1].', False),
        ("It says \u201eup to a limit of $900\u201c [E1].", False),
        pytest.param(f'It says "{"fees are refunded " * 200}always" [E1].', False, id="long"),
        ("> Refunds are paid within 90 days\n\n[E1]", False),
        ("> Refunds are paid within 90 days. Fees are not refunded. [E1]", False),
        ('Refunds are quick [E1].\n[E1] says "up to a limit of $900".', False),
        ('[E1] 写道"退款在九十天内支付"。', False),
    ],
)
def test_a_quotation_is_in_its_source_word_for_word(answer, matches):
    verdict = h.QuoteMatchesSource().score(answering(answer))
    assert verdict.status == ("pass" if matches else "fail"), shown(verdict)


@pytest.mark.parametrize(
    ("citation", "documents", "status"),
    [
        (h.Citation(POLICY, "up to a limit of $100"), [], "pass"),
        (h.Citation(POLICY, POLICY.replace("$100", "$900")), [], "fail"),
        (h.Citation("Refund policy", "up to a limit of $100"), DOCUMENTS, "pass"),
        (h.Citation(None, "up to a limit of $100", "shipping"), DOCUMENTS, "fail"),
        (h.Citation("Refund policy", "up to a limit of $100"), [], "inconclusive"),
    ],
)
def test_a_recorded_quote_is_checked_too(citation, documents, status):
    run = answering("So it is.", citations=[citation], documents=documents)
    assert h.QuoteMatchesSource().score(run).status == status


def test_a_quotation_cannot_stop_halfway_through_a_negation():
    check = h.QuoteMatchesSource(known_sources={"E1": "Our staff can't approve it."})
    assert check.score(trace(answer='It says "our staff can" [E1].')).status == "fail"
    assert check.score(trace(answer='It says "our staff can\u2019t" [E1].')).passed


def test_check_grounding_points_at_each_fault():
    run = trace(answer='Sales grew 900%. Fees are low [E2]. It says "a limit of $900" [E1].')
    report = h.check_grounding(run, known_sources={"E1": POLICY})
    assert [item.text for item in report.uncited_claims] == ['"Sales grew 900%."']
    assert [item.where for item in report.unresolved_citations] == ["E2"]
    [mismatch] = report.quote_mismatches
    assert re.search(r"\$900.*but E1 has .*\$100", mismatch.text)
    assert not report
    assert not h.check_grounding(trace(answer=None))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "regulatd"}, "did you mean 'regulated'"),
        ({"known_sources": "E1"}, "expected a list"),
        ({"claim_patterns": ["("]}, "not a valid regular expression"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(h.HeelerError, match=message):
        h.check_grounding(trace(), **options)
