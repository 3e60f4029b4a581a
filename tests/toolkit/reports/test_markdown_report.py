import re

import pytest
from markdown_it import MarkdownIt

import heeler as h
from helpers.sample_reports import (
    FAILING,
    GOOD,
    HOSTILE,
    OSLO,
    PASSING,
    gated,
    hostile,
    report_of,
    written,
)

pytestmark = pytest.mark.usefixtures("write")


def rendered(report):
    return MarkdownIt().enable("table").render(written(report, "markdown"))


@pytest.mark.parametrize("name", PASSING)
def test_a_report_that_passed_says_so(name):
    text = written(PASSING[name](), "markdown")
    assert text.startswith("## ✅ Heeler: passed")
    assert "**fail" not in text.lower()


@pytest.mark.parametrize("cause", FAILING)
def test_a_report_that_did_not_pass_says_why(cause):
    text = written(FAILING[cause](), "markdown")
    assert text.startswith("## ❌ Heeler: failed")
    assert cause in text


def test_the_table_has_what_needs_a_look_with_the_gravest_first():
    before = {"fine": [GOOD], "same": [GOOD, OSLO], "worse": [GOOD, GOOD]}
    text = written(gated(before, {**before, "worse": [GOOD, OSLO]}), "markdown")
    assert [line for line in text.splitlines() if line.startswith("|")][2:] == [
        "| **fail**, flaky | `worse` | 1 of 2 | 2 of 2 |",
        "| tolerated, flaky | `same` | 1 of 2 | 1 of 2 |",
    ]


@pytest.mark.parametrize("text", [HOSTILE, *HOSTILE.split(" ")])
def test_outside_text_is_only_ever_code(text):
    def outside_code(report):
        h.save_baseline(report_of({"a": [GOOD]}), "baseline.json")
        pages = rendered(report) + rendered(h.check_baseline(report, "baseline.json"))
        return re.sub(r"<code[^>]*>[^<]*</code>", "", pages)

    assert outside_code(hostile(text)) == outside_code(hostile("harmless"))


@pytest.mark.parametrize("filler", ["word ", "😀", "`", "\x00", "&"])
def test_a_huge_report_fits_in_a_comment(filler):
    def verbose(trace):
        evidence = [h.Evidence(filler * 500, filler * 500)] * 10
        return h.ScoreResult(False, reason=filler * 5000, evidence=evidence)

    cases = {f"{n}{filler * 300}": [GOOD] * 4 for n in range(60)}
    text = written(report_of(cases, checks=[h.scorer(verbose)()]), "markdown")
    assert len(text.encode()) < 65_536
    assert "And 40 more cases, 40 of them failing the suite." in text
    assert text.count("<details>") == text.count("</details>") > 0
