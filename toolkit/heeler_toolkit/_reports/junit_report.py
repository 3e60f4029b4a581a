"""JUnit XML. A test is a case, not a run, since a case may pass though some of its runs fail."""

from collections.abc import Iterator
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from heeler._text import printable, shorten
from heeler_toolkit._reports.provenance import git_commit, versions
from heeler_toolkit._reports.standings import Standing, Standings
from heeler_toolkit._reports.terminal import case_lines, plain

if TYPE_CHECKING:
    from heeler_toolkit._reports.report import Report

_LONGEST_LINE = 2000
_NOT_IN_XML = {0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"}  # printable() sees to the others
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def chunks(report: "Report") -> Iterator[bytes]:
    standings = Standings(report)
    tests = [_test(case, standings.passed) for case in standings.cases]
    if standings.failures:
        whole = Element("testcase", classname="heeler.suite", name="the suite as a whole")
        _mark(whole, "failure", "suite", standings.failures, standings.failures)
        tests.insert(0, whole)
    totals = {"name": "heeler", "tests": str(len(tests))}
    for total, tag in _COUNTED.items():
        totals[total] = str(sum(test.find(tag) is not None for test in tests))
    if times := [float(time) for test in tests if (time := test.get("time"))]:
        totals["time"] = f"{sum(times):.3f}"
    root = Element("testsuites", {key: n for key, n in totals.items() if key != "skipped"})
    suite = SubElement(root, "testsuite", totals)
    suite.extend([_properties(report), *tests])
    SubElement(suite, "system-out").text = _text([standings.summary, *standings.notes])
    indent(root)
    yield tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def _test(standing: Standing, report_passed: bool) -> Element:
    case, outcome = standing.case, standing.outcome
    test = Element("testcase", classname="heeler", name=_line(standing.name))
    if case is not None and (latencies := case.results.figures["latency_ms"]):
        test.set("time", f"{sum(latencies) / 1000:.3f}")
    changes = standing.change.changes if standing.change else []
    details = [f"against the baseline: {change.text}" for change in changes]
    details += plain(case_lines(case, verbose=False)).split("\n") if case is not None else []
    if standing.blocks:
        _mark(
            test, "error" if outcome == "error" else "failure", outcome, standing.reasons, details
        )
    elif outcome == "allowed":  # CI shows a skip as harmless, which only a passing report may say
        tag = "skipped" if report_passed else "failure"
        _mark(test, tag, "inconclusive", ["inconclusive, and allowed", *standing.reasons], details)
    else:
        SubElement(test, "system-out").text = _text(details)
    return test


def _mark(test: Element, tag: str, kind: str, reasons: list[str], details: list[str]) -> None:
    SubElement(test, tag, type=kind, message=_line("; ".join(reasons))).text = _text(details)


def _properties(report: "Report") -> Element:
    properties = Element("properties")
    for name, value in {**versions(), "commit": git_commit(), "suite": report.suite_hash}.items():
        if value:
            SubElement(properties, "property", name=name, value=_line(value))
    return properties


def _text(lines: list[str]) -> str:
    return "\n".join(map(_line, lines))


def _line(text: str) -> str:
    return printable(shorten(text, _LONGEST_LINE)).translate(_NOT_IN_XML)
