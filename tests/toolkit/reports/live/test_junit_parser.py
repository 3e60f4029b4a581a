"""The JUnit report as a parser that CI tools use reads it."""

import pytest
from junitparser import JUnitXml

from helpers.sample_reports import FAILING, PASSING, hostile

REPORTS = {**PASSING, **FAILING, "hostile": hostile}


@pytest.mark.parametrize("name", REPORTS)
def test_the_parser_reaches_the_reports_verdict(write, name):
    (report := REPORTS[name]()).save("junit.xml", "junit")
    tests = [test for suite in JUnitXml.fromfile("junit.xml") for test in suite]
    assert tests
    assert all(test.is_passed or test.is_skipped for test in tests) == report.passed
