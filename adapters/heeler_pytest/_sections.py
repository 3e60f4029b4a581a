"""Adding to a failure's report."""

import pytest


def add_section(report: pytest.TestReport, title: str, text: str) -> None:
    """Write into the failure itself, since JUnit XML leaves a report's other sections out."""
    if add := getattr(report.longrepr, "addsection", None):
        add(title, text)
    else:
        report.longrepr = f"{report.longrepr}\n\n{title}\n{text}"
