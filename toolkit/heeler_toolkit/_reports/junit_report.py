"""The report as JUnit XML.

A test is a case, not a run, since a case may pass though some of its runs fail. What fails the
suite without failing any case, such as an unreadable record, becomes a test of its own.
"""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from heeler._text import printable, shorten
from heeler_toolkit._reports.report_lines import case_lines
from heeler_toolkit._reports.suite_result import SuiteResult
from heeler_toolkit._reports.summary import CaseSummary, SuiteSummary, git_commit, versions
from heeler_toolkit._reports.terminal import plain

_LONGEST_LINE = 2000
# XML forbids these two. `printable` escapes the other characters that it forbids.
_NOT_IN_XML = {0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"}
_TAGS_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def junit_report(report: SuiteResult) -> Iterator[bytes]:
    summary = SuiteSummary(report)
    tests = [_test(case, suite_passed=summary.passed) for case in summary.cases]
    if summary.failures:
        whole = Element("testcase", classname="heeler.suite", name="the suite as a whole")
        whole.append(_problem("failure", "suite", summary.failures, summary.failures))
        tests.insert(0, whole)
    totals = _totals(tests)
    root = Element("testsuites", {key: n for key, n in totals.items() if key != "skipped"})
    suite = SubElement(root, "testsuite", totals)
    suite.extend([_properties(report), *tests])
    SubElement(suite, "system-out").text = _text([summary.headline, *summary.notes])
    indent(root)
    yield tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def _test(summary: CaseSummary, *, suite_passed: bool) -> Element:
    test = Element("testcase", classname="heeler", name=_line(summary.name))
    details = []
    if summary.change:
        details += [f"against the baseline: {change.text}" for change in summary.change.changes]
    if summary.case is not None:
        details += plain(case_lines(summary.case, verbose=False)).split("\n")
        if latencies := summary.case.results.figures["latency_ms"]:
            test.set("time", f"{sum(latencies) / 1000:.3f}")
    if summary.fails_the_suite:
        tag = "error" if summary.outcome == "error" else "failure"
        test.append(_problem(tag, summary.outcome, summary.reasons, details))
    elif summary.outcome == "allowed":
        # CI shows a skipped test as harmless, which is true only if the suite passed.
        tag = "skipped" if suite_passed else "failure"
        reasons = ["inconclusive, and allowed", *summary.reasons]
        test.append(_problem(tag, "inconclusive", reasons, details))
    else:
        SubElement(test, "system-out").text = _text(details)
    return test


def _problem(tag: str, kind: str, reasons: list[str], details: list[str]) -> Element:
    element = Element(tag, type=kind, message=_line("; ".join(reasons)))
    element.text = _text(details)
    return element


def _totals(tests: list[Element]) -> dict[str, str]:
    totals = {"name": "heeler", "tests": str(len(tests))}
    for attribute, tag in _TAGS_COUNTED.items():
        totals[attribute] = str(sum(test.find(tag) is not None for test in tests))
    if times := [float(test.attrib["time"]) for test in tests if "time" in test.attrib]:
        totals["time"] = f"{sum(times):.3f}"
    return totals


def _properties(report: SuiteResult) -> Element:
    properties = Element("properties")
    for name, value in {**versions(), "commit": git_commit(), "suite": report.suite_hash}.items():
        if value:
            SubElement(properties, "property", name=name, value=_line(value))
    return properties


def _text(lines: list[str]) -> str:
    return "\n".join(map(_line, lines))


def _line(text: str) -> str:
    return printable(shorten(text, _LONGEST_LINE)).translate(_NOT_IN_XML)
