"""The report that users get: a suite's result, which can also print and save itself.

A format's module is imported only when it is asked for, since the HTML report needs Jinja, and
most commands write one format at most.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args

from heeler._errors import HeelerError, unknown
from heeler._files import write_whole
from heeler._json import loads
from heeler._reading.paths import StrPath
from heeler_toolkit._reports.json_report import json_report
from heeler_toolkit._reports.report_lines import report_lines
from heeler_toolkit._reports.suite_result import SuiteResult
from heeler_toolkit._reports.terminal import print_lines

Format = Literal["json", "html", "junit", "markdown"]


class Report(SuiteResult):
    """Every case's result. It passes only if something was checked and every case passed."""

    def print(self, verbose: bool = False) -> None:
        """Show the failures and a summary on standard output; with ``verbose``, every check."""
        print_lines(report_lines(self, verbose=verbose))

    def save(self, path: StrPath, format: Format = "json") -> None:
        """Write the report as ``json``, ``html``, ``junit`` or ``markdown``."""
        write_whole(Path(path), render(self, format))

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON report."""
        return dict(loads(b"".join(json_report(self))))


def render(report: SuiteResult, format: str) -> Iterable[bytes]:
    """Return a report's file in pieces, so that a large one is never in memory whole."""
    match format:
        case "json":
            return json_report(report)
        case "html":
            from heeler_toolkit._reports.html_report import html_report

            return html_report(report)
        case "junit":
            from heeler_toolkit._reports.junit_report import junit_report

            return junit_report(report)
        case "markdown":
            from heeler_toolkit._reports.markdown_report import markdown_report

            return markdown_report(report)
    raise HeelerError(unknown("report format", format, get_args(Format)))
