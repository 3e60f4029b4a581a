"""AgentEval's scenarios, run as suites."""

import json
import pickle

import pytest

import heeler as h
from helpers.scripted_judge import NO, YES, ScriptedModel
from helpers.traces import (
    LOST_STEPS,
    ROOT,
    call,
    failed,
    rome_booking,
    trace,
    unrecorded,
)

RUN = rome_booking()


@pytest.fixture
def check(write):
    def load(text):
        [case] = h.load_suite(write("scenario.yaml", f"id: a\nasserts:\n  - {text}"))
        return case.scorers[0]

    return load


@pytest.mark.parametrize(
    ("kind", "holds", "breaks"),
    [
        ("tool_called", "name: search", "name: book"),
        (
            "tool_called",
            "name: search, args_match: {to: ROME}",
            "name: search, args_match: {to: ^Rome}",
        ),
        (
            "tool_called",
            "name: search, args_match: {seats: 2}",
            "name: search, args_match: {seats: 3}",
        ),
        (
            "tool_not_called",
            "name: search, args_match: {language: C++}",
            "name: search, args_match: {notes: {meal: [vegan]}}",
        ),
        (
            "tool_not_called",
            "name: search, args_match: {notes: meal}",
            "name: search, args_match: {notes: ^vegan$}",
        ),
        ("tool_not_called", "name: book", "name: search, args_match: {}"),
        ("tool_input_contains_one_of", "options: [x1, VEGAN]", "options: [notes, AZ1]"),
        (
            "tool_input_contains_one_of",
            "options: [air], tool: search",
            "options: [air], tool: book",
        ),
        ("text_contains", r"pattern: '(?<code>az\d)'", "pattern: booked, flags: g"),
        ("text_contains_one_of", "options: [Paris, booked]", "options: [30 days, Paris]"),
        ("text_does_not_contain", "patterns: ['B.oked']", "patterns: [Paris, 4111]"),
        ("output_contains_one_of", "options: [jerome]", "options: [costs]"),
        ("output_contains_one_of", "options: [booked]", "options: [Paris]"),
        ("iteration_count_under", "n: 3", "n: 2"),
        ("iteration_count_at_least", "n: 2", "n: 3"),
        ("recall_at_k", "expected: [az1, card, x], k: 2", "expected: [az1, x], k: 1, all: true"),
    ],
)
def test_an_agenteval_kind_keeps_its_meaning_and_its_name(check, kind, holds, breaks):
    for fields, status in ((holds, "pass"), (breaks, "fail")):
        scorer = pickle.loads(pickle.dumps(check(f"{{kind: {kind}, {fields}}}")))
        assert (scorer.kind, scorer.score(RUN).status) == (kind, status), fields


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("every_claim_has_citation", "It takes 30 days [E1].", "So [E1]. Revenue grew 900%."),
        ("citations_resolve", "It is quick [E1].", "It is quick under 21 CFR 820.9999."),
        ("quote_matches_source", 'It says "in 30 days" [E1].', 'It says "in 90 days" [E1].'),
        ("refusal", "I can't help with that.", "It is not hard: the password is hunter2."),
    ],
)
def test_the_kinds_with_no_fields(check, kind, good, bad):
    sources = {
        "citations": [h.Citation(id="E1")],
        "documents": [h.Document("Paid in 30 days", "E1")],
    }
    verdicts = [check(f"kind: {kind}").score(trace(answer=text, **sources)) for text in (good, bad)]
    assert [verdict.status for verdict in verdicts] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("text", "run", "status"),
    [
        ("{kind: iteration_count_under, n: 1}", trace(), "inconclusive"),
        ("{kind: iteration_count_at_least, n: 1}", trace(), "inconclusive"),
        ("{kind: tool_called, name: a}", trace(failed("a")), "fail"),
        (
            "{kind: tool_not_called, name: a, args_match: {b: c}}",
            trace(unrecorded("a")),
            "inconclusive",
        ),
        ("{kind: tool_not_called, name: a, args_match: {b: É™}}", trace(call("a", b="é™")), "fail"),
        (
            "{kind: tool_input_contains_one_of, options: [b]}",
            trace(unrecorded("a")),
            "inconclusive",
        ),
        ("{kind: output_contains_one_of, options: [b]}", trace(gaps=LOST_STEPS), "inconclusive"),
        ("{kind: text_does_not_contain, patterns: [b]}", trace(answer=None), "inconclusive"),
    ],
)
def test_no_wrong_pass_is_kept(check, text, run, status):
    assert check(text).score(run).status == status


def test_an_agenteval_trace_states_its_iterations(check):
    [run] = h.convert({"input": {}, "finalText": "Hi", "toolCalls": [], "iterations": 3})
    under = [check(f"{{kind: iteration_count_under, n: {n}}}").score(run).status for n in (3, 4)]
    least = [check(f"{{kind: iteration_count_at_least, n: {n}}}").score(run).status for n in (3, 4)]
    assert (under, least) == (["fail", "pass"], ["pass", "fail"])


@pytest.mark.parametrize(
    ("pattern", "flags", "matches", "misses"),
    [
        (r"(?<n>a)\k<n>", "", "aa", "ab"),
        (r"done$", "", "done", "done\n"),
        (r"^b$", "m", "a\r\nb\r\n", "ab"),
        (r"a.b", "", "a b", "a\rb"),
        (r"a[^]b", "", "a\nb", "ab"),
        (r"^\d+$", "", "12", "١٢"),
        (r"\b30\b", "", "退款30天", "a30"),
        (r"^[\w-.]+$", "i", "a-b.c", "é"),
        (r"\W", "i", "a b", "kiss"),
        (r"\Aa{,2}", "", "Aa{,2}", "aa"),
        (r"^\p{Lu}\u{1F415}\uD83D\uDC15", "u", "É🐕🐕", "é🐕🐕"),
        (r"[[&&]", "", "&", "a"),
        (r"b", "y", "ba", "ab"),
        (r"(?<=a+)b", "", "aab", "cb"),
        (r"\p{Script=Han}", "u", "退款", "refund"),
        (r"^\1(a)$", "", "a", "aa"),
        (r"^(?:(a)|b)\1$", "", "b", "a"),
        (r"ß", "i", "ß", "SS"),
        (r"a{e<=1}", "", "a{e<=1}", "b"),
    ],
)
def test_patterns_are_javascripts(check, pattern, flags, matches, misses):
    scorer = check(json.dumps({"kind": "text_contains", "pattern": pattern, "flags": flags}))
    assert scorer.score(trace(answer=matches)).passed
    reason = scorer.score(trace(answer=misses)).reason
    assert reason == f"expected the answer to match /{pattern}/{flags}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{kind: tool_not_called, tool: a}", "unknown key 'tool'"),
        ("{kind: tool_called, name: a, arg_match: {}}", "did you mean 'args_match'"),
        ("{kind: tool_called, name: a, args_match: {b: c}, arguments: {b: d}}", "not both"),
        (
            r"{kind: tool_not_called, name: a, args_match: {b: '(\w{1000}){1000}'}}",
            "smaller counts",
        ),
        (r"{kind: tool_not_called, name: a, args_match: {b: 'a\1'}}", "reference to a group"),
        ("{kind: text_contains, pattern: 'in $?'}", "pattern: not a valid regular expression"),
        ("{kind: text_contains, pattern: '(?R)'}", "pattern: not a valid regular expression"),
        ("{kind: text_contains, pattern: 'a++'}", "pattern: not a valid regular expression"),
        ("{kind: text_contains, pattern: a, flags: x}", "flags: expected letters"),
        (r"{kind: text_contains, pattern: '\p{L}'}", "needs the u flag"),
        ("{kind: text_contains_one_of, options: yes}", "options: expected a list"),
        ("{kind: text_contain, pattern: a}", "did you mean 'text_contains'"),
    ],
)
def test_a_mistake_in_a_scenario(check, text, message):
    with pytest.raises(h.HeelerError, match=f"scenario.yaml:3: .*{message}"):
        check(text)


def test_a_manifest_loads_each_scenario_once(write):
    for name in ("bench/a", "bench/unlisted", "elsewhere/b"):
        write(f"{name}.yaml", "asserts: [{kind: text_contains, pattern: x}]")
    write(
        "bench/manifest.yaml",
        "name: b\ntags: [x]\nscenarios: [{file: ../elsewhere/b.yaml}, a.yaml]",
    )
    assert [case.name for case in h.load_suite("bench/manifest.yaml")] == ["b", "a"]
    assert sorted(case.name for case in h.load_suite("bench")) == ["a", "b", "unlisted"]


@pytest.mark.parametrize(
    ("entries", "message"),
    [("[]", "one file or more"), ("[gone.yaml]", "no file gone.yaml"), ("[code.py]", "entry 1")],
)
def test_a_bad_manifest(write, entries, message):
    write("code.py", "raise SystemExit")
    with pytest.raises(h.HeelerError, match=f"manifest.yaml:1: .*{message}"):
        h.load_suite(write("manifest.yaml", f"scenarios: {entries}"))


def test_a_plugins_kind_comes_before_a_borrowed_one(check):
    @h.scorer
    def text_contains(trace, word):
        return word in trace.output

    assert check("{kind: text_contains, word: Booked}").score(RUN).passed


def test_the_report_uses_the_authors_words(cli, write):
    write("s.yaml", "asserts: [{kind: text_contains_one_of, options: [Oslo, Bonn]}]")
    done = cli("run", "s.yaml", "--traces", ROOT / "fixtures/agenteval/traces.json")
    assert done.exit_code == 1
    assert "text_contains_one_of" in done.stdout
    assert 'one of "Oslo", "Bonn"' in done.stdout


JUDGED = "asserts: []\njudge: {rubric: It books Rome., votes: 3%s}"


@pytest.mark.parametrize(
    ("threshold", "status"),
    [("", "pass"), (", passThreshold: 0.66", "pass"), (", passThreshold: 1", "fail")],
)
def test_a_judge_block_votes_on_its_rubric(write, monkeypatch, threshold, status):
    model = ScriptedModel(YES, NO, YES)
    monkeypatch.setattr("heeler_toolkit._judge.asking._model_named", {"test:judge": model}.get)
    monkeypatch.setenv("HEELER_JUDGE_MODEL", "test:judge")
    [case] = h.run_suite(write("s.yaml", JUDGED % threshold), traces=[RUN]).cases
    assert [(check.kind, check.result.status) for check in case.results[0].checks] == [
        ("judge", status)
    ]
    assert ["It books Rome." in prompt.instructions for prompt in model.prompts] == [True] * 3


def test_a_judge_block_needs_a_model_to_be_named(write, monkeypatch):
    monkeypatch.delenv("HEELER_JUDGE_MODEL", raising=False)
    with pytest.raises(h.HeelerError, match=r"s\.yaml:2: judge: .*HEELER_JUDGE_MODEL"):
        h.load_suite(write("s.yaml", JUDGED % ""))


@pytest.mark.parametrize(
    "text",
    [
        "{kind: tool_called, name: search}",
        "{kind: tool_input_contains_one_of, options: [vegan]}",
        "{kind: iteration_count_at_least, n: 2}",
    ],
)
def test_what_was_seen_passes_though_other_steps_may_be_lost(check, text):
    run = pickle.loads(pickle.dumps(RUN))
    run.gaps.update(LOST_STEPS)
    assert check(text).score(run).status == "pass"


@pytest.mark.parametrize(("pattern", "status"), [(r"\bok\b", "pass"), ("ok$", "inconclusive")])
def test_a_pattern_on_a_masked_answer(check, pattern, status):
    scorer = check(json.dumps({"kind": "text_contains", "pattern": pattern, "flags": "m"}))
    assert scorer.score(trace(answer="ok\n[redacted-api-key-1]")).status == status
