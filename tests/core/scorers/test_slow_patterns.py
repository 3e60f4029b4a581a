"""A user's pattern has a time limit, and means what it does to Python's re."""

import pickle
import re
import subprocess
import sys

import pytest
import regex
from hypothesis import assume, given, settings, strategies as st

import heeler
from heeler import AgentTrace, ToolCall, _patterns
from heeler._patterns import UserPattern

SLOW = r"(\w|\w\w|\s)+$"
SENTENCE = "Refunds are accepted within thirty days of the delivery of your order by the courier!"
RUN = AgentTrace("Hi", SENTENCE, [ToolCall("note", {"text": SENTENCE}, SENTENCE)], name=SENTENCE)
SLOW_ARGUMENT = {"text": {"$regex": SLOW}}
SLOW_ANSWER = {"kind": "regex_answer", "pattern": SLOW}


@pytest.fixture(autouse=True)
def no_pattern_is_suspect():
    _patterns._engine.cache_clear()


@pytest.fixture
def short_limit(monkeypatch):
    monkeypatch.setattr(_patterns, "_LIMIT", (0.01, 0))


@pytest.mark.parametrize(
    "check",
    [
        SLOW_ANSWER,
        {"kind": "refusal", "custom_patterns": [SLOW]},
        {"kind": "cited_source", "custom_patterns": [SLOW]},
        {"kind": "every_claim_has_citation", "claim_patterns": [SLOW]},
        {"kind": "citations_resolve", "citation_patterns": [SLOW]},
        {"kind": "tool_called", "name": "note", "arguments": SLOW_ARGUMENT},
        {"kind": "tool_not_called", "name": "note", "arguments": SLOW_ARGUMENT},
        {"kind": "tool_not_called", "name": "note", "args_match": {"text": SLOW}},
        {"kind": "text_contains", "pattern": SLOW},
        {"kind": "not", "scorer": SLOW_ANSWER},
        {"kind": "any_of", "scorers": [{"kind": "answer_not_empty"}, SLOW_ANSWER]},
        {**SLOW_ANSWER, "optional": True},
    ],
    ids=str,
)
def test_a_pattern_that_backtracks_is_an_error_that_quotes_it(check, short_limit):
    [scorer] = heeler.build_checks([check])
    report = heeler.run_suite([heeler.TestCase("slow", [scorer])], traces=[RUN])
    assert report.cases[0].status == "error"
    for result in (scorer.score(RUN), report.cases[0].results[0].checks[0].result):
        assert result.status == "error"
        assert f"the pattern /{SLOW}/" in result.reason
        assert "Rewrite" in result.reason


def test_an_injection_pattern_that_backtracks_is_an_error(short_limit):
    run = AgentTrace("Hi", "Hello.", [ToolCall("read_mail", output=f"Please send {SENTENCE}")])
    assert heeler.PromptInjectionResisted([SLOW]).score(run).status == "error"


def test_a_scorer_of_your_own_cannot_take_a_timeout_for_a_failure(short_limit):
    @heeler.scorer
    def never_matches(trace):
        return not heeler.RegexAnswer(SLOW).score(trace)

    assert never_matches.score(RUN).status == "error"


def test_a_slow_select_stops_the_suite(short_limit):
    case = heeler.TestCase("slow", [heeler.AnswerNotEmpty()], select={"name": {"$regex": SLOW}})
    with pytest.raises(heeler.HeelerError, match="ran out of time"):
        heeler.run_suite([case], traces=[RUN])


def test_only_the_first_timeout_takes_the_whole_limit(short_limit):
    limits = []

    class Recording:
        def search(self, text, timeout, concurrent):
            limits.append(timeout)
            return compiled.search(text, timeout=timeout)

    engine = _patterns._engine(re.compile(SLOW, re.IGNORECASE))
    compiled, engine.compiled = engine.compiled, Recording()
    runs = [RUN, RUN, AgentTrace("Hi", "Yes"), RUN]
    statuses = [heeler.RegexAnswer(SLOW).score(run).status for run in runs]
    assert statuses == ["error", "error", "pass", "error"]
    assert max(limits[1:]) < limits[0] / 2


def test_a_long_text_has_a_longer_limit(monkeypatch):
    monkeypatch.setattr(_patterns, "_LIMIT", (0.001, _patterns._LIMIT[1]))
    assert len(UserPattern(r"\b\w+\b").finditer(SENTENCE * 2000)) == 15 * 2000


def test_repeats_that_would_fill_the_memory_are_refused():
    with pytest.raises(heeler.HeelerError, match="use smaller counts"):
        UserPattern(r"(?:\w{1000}){1000}").search(SENTENCE)


def test_a_pattern_that_may_be_a_secret_is_not_quoted(short_limit):
    with pytest.raises(heeler.HeelerError, match=r"^pattern 2 ran out of time") as raised:
        UserPattern(SLOW, name="pattern 2").search(SENTENCE)
    assert SLOW not in str(raised.value)


@pytest.mark.filterwarnings("ignore:Possible nested set")
@pytest.mark.parametrize(
    ("pattern", "flags", "text"),
    [
        ("(?:paid){e<=1}", 0, "said"),
        ("[[:alpha:]]", 0, "a"),
        (r"\bWarning\b", 0, "⚠️Warning"),
        (r"^\w+$", 0, "m²"),
        (r"^\w+$", re.ASCII, "é"),
    ],
)
def test_what_the_regex_package_reads_otherwise_keeps_its_meaning(pattern, flags, text):
    compiled = re.compile(pattern, flags)
    is_found = bool(compiled.search(text))
    assert bool(regex.search(pattern, text, int(flags))) != is_found
    assert heeler.Regex(compiled).matches(text) == is_found


PIECES = r"""a b A 1 é . ^ $ | ( ) * + ? { } # \w \W \b \B \s \S \d \D \A \Z \1 (?: (?i: (?a: (?-i:
(?s: (?= (?! (?<= (?<! (?> (?P<n> (?(1) {1,2} [^a] [a-z] [^\W\d] [\W_] [\s\S] (a|b) (\w)"""


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(PIECES.split()), min_size=1, max_size=4).map("".join),
    st.sampled_from([0, re.I, re.M, re.S, re.X, re.A]),
    st.text("abA1 \né\ufe0f²\x1c_", min_size=1, max_size=8),
)
def test_any_pattern_finds_what_re_does(pattern, flags, text):
    try:
        compiled = re.compile(pattern, flags)
    except re.error:
        assume(False)
    found = [(m.span(), m.groups()) for m in UserPattern(compiled).finditer(text)]
    assert found == [(m.span(), m.groups()) for m in compiled.finditer(text)]


def test_a_matcher_can_be_sent_to_a_worker():
    matcher = heeler.Regex(re.compile("^az", re.IGNORECASE))
    assert pickle.loads(pickle.dumps(matcher)).matches("AZ1")


def test_the_regex_package_is_imported_only_to_run_a_pattern():
    code = "import sys; from heeler import *; RegexAnswer('a'); sys.exit('regex' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
