from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from helpers.sample_reports import (
    FAILING,
    GOOD,
    OSLO,
    PASSING,
    UNKNOWN,
    gated,
    hostile,
    report_of,
    written,
)

pytestmark = pytest.mark.usefixtures("write")


def junit(report):
    root = ElementTree.fromstring(written(report, "junit").encode())
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for total, tag in tags.items():
        assert int(root[0].get(total)) == len(root.findall(f".//{tag}"))
    return root


def outcomes(report):
    return {test.get("name"): test[0].tag for test in junit(report).iter("testcase")}


@pytest.mark.parametrize("name", PASSING)
def test_a_report_that_passed_has_no_failure(name):
    report = PASSING[name]()
    assert report.passed
    assert set(outcomes(report).values()) <= {"system-out", "skipped"}


@pytest.mark.parametrize("cause", FAILING)
def test_a_report_that_did_not_pass_has_a_failure_that_says_why_and_no_skip(cause):
    report = FAILING[cause]()
    assert not report.passed
    root = junit(report)
    marks = [*root.iter("failure"), *root.iter("error")]
    assert cause in " ".join(f"{mark.get('message')} {mark.text}" for mark in marks)
    assert root.find(".//skipped") is None


def test_an_allowed_case_is_a_skip_only_if_the_report_passed():
    assert outcomes(report_of({"a": [UNKNOWN]}, allow_inconclusive=True)) == {"a": "skipped"}
    failed = report_of({"a": [UNKNOWN], "b": [OSLO]}, allow_inconclusive=True)
    assert outcomes(failed) == {"a": "failure", "b": "failure"}


def test_the_gate_decides_which_cases_fail():
    before = {"same": [GOOD, OSLO], "worse": [GOOD, GOOD], "gone": [GOOD]}
    report = gated(before, {"same": [GOOD, OSLO], "worse": [GOOD, OSLO]})
    assert outcomes(report) == {"same": "system-out", "worse": "failure", "gone": "failure"}


def test_a_broken_check_is_an_error():
    assert outcomes(FAILING["out of order"]()) == {"a": "error"}


def test_a_failure_has_its_evidence():
    assert "Oslo" in junit(report_of({"a": [OSLO]})).find(".//failure").text


def test_trace_text_stays_text():
    root = junit(hostile())
    assert "<script>alert(1)</script>" in root.find(".//failure").text
    assert "\\x00\\x1b[31m\\u202e\\uffff" in root.find(".//testcase").get("name")


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters(categories=["Cc", "Cs", "Cn", "Zl", "Po", "Sm"])))
def test_any_characters_give_valid_xml(text):
    assert list(outcomes(hostile(text)).values()) == ["failure"]
