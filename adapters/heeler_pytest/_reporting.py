"""Showing what the agent did in a failed test's report."""

from collections.abc import Sequence
from typing import Any

import pytest

import heeler


class Captures:
    """The captures that one test makes through its fixture."""

    def __init__(
        self, test_name: str, assertions: Sequence[tuple[heeler.EvalRun, heeler.Report]]
    ) -> None:
        self._test_name = test_name
        self._assertions = assertions
        self._made: list[heeler.Capture] = []

    def new(self, name: str | None = None, **options: Any) -> heeler.Capture:
        captured = heeler.capture(self._test_name if name is None else name, **options)
        self._made.append(captured)
        return captured

    def show_in(self, report: pytest.TestReport) -> None:
        """Add each trace that the failure does not show already."""
        scorers = [scorer for run, _ in self._assertions for scorer in run.case.scorers]
        shown = {
            run.trace.id
            for run, outcome in self._assertions
            if not outcome.passed and f"Trace {run.trace.id}" in report.longreprtext
        }
        for captured in self._made:
            try:
                trace = captured.trace
            except heeler.HeelerError:  # its block never began, or has not ended
                continue
            if trace.id not in shown:
                steps = heeler.format_trace(trace, masked_by=scorers)
                add_section(report, "heeler: what the agent did", steps)


def add_section(report: pytest.TestReport, title: str, text: str) -> None:
    """Write into the failure itself, since JUnit XML leaves a report's other sections out."""
    if add := getattr(report.longrepr, "addsection", None):
        add(title, text)
    else:
        report.longrepr = f"{report.longrepr}\n\n{title}\n{text}"
