"""The captures that one test makes through its fixture."""

from collections.abc import Sequence
from typing import Any

import pytest

import heeler
from heeler_pytest._sections import add_section


class Captures:
    def __init__(
        self, test_name: str, assertions: Sequence[tuple[heeler.EvalRun, heeler.Report]]
    ) -> None:
        self._test_name, self._assertions = test_name, assertions
        self._made: list[heeler.Capture] = []

    def new(self, name: str | None = None, **options: Any) -> heeler.Capture:
        captured = heeler.capture(self._test_name if name is None else name, **options)
        self._made.append(captured)
        return captured

    def show_in(self, report: pytest.TestReport) -> None:
        """Add each trace that the failure does not show already."""
        scorers = [scorer for asked, _ in self._assertions for scorer in asked.case.scorers]
        shown = {
            asked.trace.id
            for asked, outcome in self._assertions
            if not outcome.passed and f"Trace {asked.trace.id}" in report.longreprtext
        }
        for captured in self._made:
            try:
                trace = captured.trace
            except heeler.HeelerError:  # its block never began, or has not ended
                continue
            if trace.id not in shown:
                steps = heeler.format_trace(trace, masked_by=scorers)
                add_section(report, "heeler: what the agent did", steps)
