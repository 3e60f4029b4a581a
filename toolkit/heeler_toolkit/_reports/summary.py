"""What the JUnit, Markdown and HTML reports all say, worded once.

That is what each case means for the verdict and why, what is wrong with the suite as a whole, and
what the report was made with. A case's outcome is not always its status: a baseline may tolerate
a case that misses its threshold, and fail one that meets it.
"""

import platform
import re
import subprocess
from collections import Counter
from contextlib import suppress
from importlib import metadata
from typing import Literal, NamedTuple, get_args

from heeler._text import counted, listing
from heeler_toolkit._reports.cases import CaseResult, critical_checks_hold, notes_on
from heeler_toolkit._reports.figures import show_threshold
from heeler_toolkit._reports.gate import CaseChange, Change, Gate
from heeler_toolkit._reports.report_lines import STATUS_WORDS, problem_lines
from heeler_toolkit._reports.results import cause_text
from heeler_toolkit._reports.suite_result import SuiteResult, notes_on_stand_ins

Outcome = Literal["error", "fail", "inconclusive", "allowed", "tolerated", "pass"]
"""The worst first. An inconclusive case is "allowed" if the user said so. A case that misses its
own threshold, but is no worse than its baseline, is "tolerated"."""

_MOST_BAD_RECORDS = 5
_MOST_NOTES = 10
_FRAMEWORKS = (
    "anthropic", "langchain", "langchain-core", "langgraph", "langsmith", "llama-index-core",
    "openai", "openai-agents", "opentelemetry-sdk", "pydantic-ai-slim",
)  # fmt: skip
_GIT_STATUS = "git --no-optional-locks status --porcelain=v2 --branch --untracked-files=no"
_GIT_SECONDS = 10


class CaseSummary(NamedTuple):
    name: str
    outcome: Outcome
    reasons: list[str]
    case: CaseResult | None
    """None if the case is only in the baseline."""
    change: CaseChange | None
    """None if there is no baseline."""

    @property
    def fails_the_suite(self) -> bool:
        return self.outcome in ("error", "fail", "inconclusive")

    @property
    def is_clean(self) -> bool:
        """The case passed in every run, so there is nothing to look into."""
        return self.outcome == "pass" and self.case is not None and self.case.label == "passing"


class SuiteSummary:
    """Why a suite passed or failed.

    If it did not pass, either one of its ``cases`` fails it, or there are ``failures`` of the suite
    as a whole. So no report can say "failed" and show no reason.
    """

    def __init__(self, report: SuiteResult) -> None:
        self.passed = report.passed
        self.cases = _summarise_cases(report)
        self.failures = _suite_failures(report)
        is_explained = self.failures or any(case.fails_the_suite for case in self.cases)
        if not (self.passed or is_explained):
            self.failures.append("the suite did not pass")
        self.notes = _suite_notes(report)
        self.headline = _headline(report, self.cases)

    def worst_first(self) -> list[CaseSummary]:
        return sorted(self.cases, key=_severity)

    def notes_on_cases(self) -> list[str]:
        """Return the first notes of all the cases, those on a likely cause before the others."""
        cases = [summary.case for summary in self.cases if summary.case is not None]
        cases.sort(key=lambda case: not case.results.passing_sample.suspects)
        notes = [f"{case.name}: {note}" for case in cases for note in notes_on(case)]
        return _first_of(notes, _MOST_NOTES, "more note")


def _summarise_cases(report: SuiteResult) -> list[CaseSummary]:
    changes = {change.name: change for change in report.gate.cases} if report.gate else {}
    summaries = [_summarise(case, changes.pop(case.name, None), report) for case in report.cases]
    for name, vanished in changes.items():
        summaries.append(CaseSummary(name, "fail", _failing(vanished.changes), None, vanished))
    return summaries


def _summarise(case: CaseResult, change: CaseChange | None, report: SuiteResult) -> CaseSummary:
    status = case.status
    outcome: Outcome = status
    reasons = [] if status == "pass" else _why_not_passed(case)
    if change and not change.passed:
        outcome = "error" if status == "error" else "fail"
        reasons = _failing(change.changes)
    elif change and change.before and status != "pass":
        outcome = "tolerated"
    elif status == "inconclusive" and report.allow_inconclusive and not case.stopped_runs:
        outcome = "allowed"
    return CaseSummary(case.name, outcome, reasons, case, change)


def _why_not_passed(case: CaseResult) -> list[str]:
    if not case.runs:
        return [case.problem or "it has no runs"]
    reasons = [case.problem] if case.problem else []
    causes = Counter(cause for verdict in case.results.tally.elements() for cause in verdict.causes)
    if causes:
        passed = f"{case.passing_runs:,} of {counted(case.runs, 'run')} passed"
        if case.pass_threshold < 1:
            passed += f", {show_threshold(case.pass_threshold)} needed"
        unmet = listing(cause_text(cause) for cause, _ in causes.most_common())
        reasons.append(f"{passed} ({unmet})")
    for index, verdict in enumerate(case.results.verdicts):
        if verdict.problem == "inconclusive":  # such as a miss, which no check's name tells of
            reasons.append(problem_lines(case.results[index])[0].rstrip("."))
            break
    if case.pass_threshold < 1 and not critical_checks_hold(case):
        reasons.append("a critical check must hold on every run")
    return reasons


def _severity(summary: CaseSummary) -> tuple[int, bool, float]:
    """Sort by outcome, then those with a critical failure first, then by the lowest pass rate."""
    rank = get_args(Outcome).index(summary.outcome)
    if summary.case is None:
        return rank, True, 0
    return rank, critical_checks_hold(summary.case), summary.case.pass_rate or 0


def _headline(report: SuiteResult, summaries: list[CaseSummary]) -> str:
    """Return a line such as "3 cases: 1 failed, 2 passed. 28 of 30 runs passed."."""
    cases = counted(len(summaries), "case")
    if counts := Counter(summary.outcome for summary in summaries):
        cases += ": " + ", ".join(
            f"{counts[outcome]:,} {STATUS_WORDS.get(outcome, outcome)}"
            for outcome in get_args(Outcome)
            if counts[outcome]
        )
    runs = sum(case.runs for case in report.cases)
    passing = sum(case.passing_runs for case in report.cases)
    return f"{cases}. {passing:,} of {counted(runs, 'run')} passed."


def _suite_failures(report: SuiteResult) -> list[str]:
    failures = []
    if not report.complete:
        why = "the suite was interrupted" if report.interrupted else "it stopped at a failure"
        failures.append(f"{why}, so the rest was not checked")
    if not report.skip_bad:
        failures += _bad_records(report, "could not be read")
    if not report.passed and not report.checks["evaluated"]:
        failures.append("not one check was evaluated")
    if report.gate:
        failures += _failing(report.gate.changes)
    return failures


def _suite_notes(report: SuiteResult) -> list[str]:
    notes = notes_on_stand_ins(report)
    if report.skip_bad:
        notes += _bad_records(report, "was skipped")
    if report.unchecked_traces:
        notes.append(f"{counted(report.unchecked_traces, 'trace')} matched no case")
    if report.tags:
        notes.append(f"only the cases tagged {listing(report.tags)} ran")
    unoffered = [str(tool) for tool in report.unoffered_tools]
    return notes + _first_of(unoffered, _MOST_NOTES, "more such tool")


def _bad_records(report: SuiteResult, what_happened: str) -> list[str]:
    texts = [f"a bad record {what_happened}: {bad.where}: {bad.why}" for bad in report.bad_records]
    return _first_of(texts, _MOST_BAD_RECORDS, "more bad record")


def _first_of(texts: list[str], most: int, noun: str) -> list[str]:
    """Return the first texts, and a last one that counts the rest."""
    if len(texts) <= most:
        return texts
    return [*texts[:most], f"and {counted(len(texts) - most, noun)}"]


def _failing(changes: list[Change]) -> list[str]:
    return [change.text for change in changes if change.fails]


def changes_of(gate: Gate) -> list[tuple[Change, list[str]]]:
    """Return each distinct change, with the names of the cases that have it.

    A change of the suite as a whole has no names. Failures come before notes, and within each group
    the suite's own changes come first.
    """
    names_of: dict[Change, list[str]] = {change: [] for change in gate.changes}
    for case in gate.cases:
        for change in case.changes:
            names_of.setdefault(change, []).append(case.name)
    return sorted(names_of.items(), key=lambda item: not item[0].fails)


def versions() -> dict[str, str]:
    """Return the versions of Heeler, Python, and the frameworks that are installed."""
    return _installed("heeler") | {"python": platform.python_version()} | _installed(*_FRAMEWORKS)


def _installed(*packages: str) -> dict[str, str]:
    found = {}
    for package in packages:
        with suppress(metadata.PackageNotFoundError):
            if version := metadata.version(package):
                found[package] = version
    return found


def git_commit() -> str | None:
    """Return the working directory's commit, with ``-dirty`` if a tracked file differs from it."""
    try:
        status = subprocess.run(
            _GIT_STATUS.split(), capture_output=True, check=True, timeout=_GIT_SECONDS
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    commit = re.search(rb"(?m)^# branch\.oid ([0-9a-f]+)$", status)
    if commit is None:
        return None
    is_dirty = any(not line.startswith(b"#") for line in status.splitlines())
    return commit[1].decode() + ("-dirty" if is_dirty else "")
