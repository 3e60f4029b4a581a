"""What each case means for the verdict, and why. JUnit, Markdown and HTML all say it this way."""

from collections import Counter
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from heeler._text import counted, listing
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.figures import show_threshold
from heeler_toolkit._reports.gate import CaseChange, Change, Gate
from heeler_toolkit._reports.results import cause_text
from heeler_toolkit._reports.suite_result import notes_on

if TYPE_CHECKING:
    from heeler_toolkit._reports.report import Report

Outcome = Literal["error", "fail", "inconclusive", "allowed", "tolerated", "pass"]
"""Gravest first. An inconclusive case may be ``allowed``; one that the gate lets by, though it
misses its own threshold, is ``tolerated``."""

FIGURE_TITLES = {"tokens": "Tokens", "cost_usd": "Cost", "latency_ms": "Latency"}
_WORDS = {"error": "errored", "fail": "failed", "pass": "passed"}
_MOST_BAD_RECORDS = 5
_MOST_NOTES = 10


class Standing(NamedTuple):
    """``case`` is None if it is only in the baseline, and ``change`` if there is no baseline."""

    name: str
    outcome: Outcome
    reasons: list[str]
    case: CaseResult | None
    change: CaseChange | None

    @property
    def blocks(self) -> bool:
        return self.outcome in ("error", "fail", "inconclusive")

    @property
    def clean(self) -> bool:
        """There is nothing to look into."""
        return self.outcome == "pass" and self.case is not None and self.case.label == "passing"


class Standings:
    """A report that did not pass has a case that ``blocks``, or ``failures`` of the whole suite."""

    def __init__(self, report: "Report") -> None:
        self.passed = report.passed
        changes = {change.name: change for change in report.gate.cases} if report.gate else {}
        self.cases = [_standing(c, changes.pop(c.name, None), report) for c in report.cases]
        self.cases += [
            Standing(n, "fail", _failing(c.changes), None, c) for n, c in changes.items()
        ]
        self.failures = _suite_failures(report)
        if not (self.passed or self.failures or any(case.blocks for case in self.cases)):
            self.failures.append("the suite did not pass")
        self.notes = _notes(report)
        runs = sum(case.runs for case in report.cases)
        passing = sum(case.passing_runs for case in report.cases)
        self.summary = f"{self._breakdown()}. {passing:,} of {counted(runs, 'run')} passed."

    def gravest_first(self) -> list[Standing]:
        return sorted(self.cases, key=_gravity)

    def notes_on_cases(self) -> list[str]:
        """For a format that does not list every case with its own notes."""
        cases = [standing.case for standing in self.cases if standing.case is not None]
        cases.sort(key=lambda case: not case.results.passing_sample.suspects)
        notes = [f"{case.name}: {note}" for case in cases for note in notes_on(case)]
        return _first_of(notes, "more note")

    def _breakdown(self) -> str:
        counts = Counter(case.outcome for case in self.cases)
        parts = [f"{counts[o]:,} {_WORDS.get(o, o)}" for o in get_args(Outcome) if counts[o]]
        return ": ".join(filter(None, [counted(len(self.cases), "case"), ", ".join(parts)]))


def changes_of(gate: Gate) -> list[tuple[Change, list[str]]]:
    """Return each distinct change and its cases; those that fail first, and the suite's first."""
    named: dict[Change, list[str]] = {change: [] for change in gate.changes}
    for case in gate.cases:
        for change in case.changes:
            named.setdefault(change, []).append(case.name)
    return sorted(named.items(), key=lambda item: not item[0].fails)


def _gravity(standing: Standing) -> tuple[int, bool, float]:
    rank, case = get_args(Outcome).index(standing.outcome), standing.case
    if case is None:
        return rank, True, 0
    held = all(verdict.critical_status == "pass" for verdict in case.results.tally)
    return rank, held, case.pass_rate or 0


def _standing(case: CaseResult, change: CaseChange | None, report: "Report") -> Standing:
    status = case.status
    outcome: Outcome = status
    reasons = [] if status == "pass" else _shortfalls(case)
    if change and not change.passed:
        outcome, reasons = "error" if status == "error" else "fail", _failing(change.changes)
    elif change and change.before and status != "pass":
        outcome = "tolerated"
    elif status == "inconclusive" and report.allow_inconclusive:
        outcome = "allowed"
    return Standing(case.name, outcome, reasons, case, change)


def _shortfalls(case: CaseResult) -> list[str]:
    reasons = [case.problem] if case.problem else []
    if not case.runs:
        return reasons or ["it has no runs"]
    tally = case.results.tally
    if causes := Counter(cause for verdict in tally.elements() for cause in verdict.causes):
        threshold = case.pass_threshold
        needed = f", {show_threshold(threshold)} needed" if threshold < 1 else ""
        unmet = listing(cause_text(cause) for cause, _ in causes.most_common())
        reasons.append(
            f"{case.passing_runs:,} of {counted(case.runs, 'run')} passed{needed} ({unmet})"
        )
    if case.pass_threshold < 1 and any(verdict.critical_status != "pass" for verdict in tally):
        reasons.append("a critical check must hold on every run")
    return reasons


def _failing(changes: list[Change]) -> list[str]:
    return [change.text for change in changes if change.fails]


def _suite_failures(report: "Report") -> list[str]:
    failures = []
    if not report.complete:
        why = "the suite was interrupted" if report.interrupted else "it stopped at a failure"
        failures.append(f"{why}, so the rest was not checked")
    if not report.skip_bad:
        failures += _bad_records(report, "could not be read")
    if not report.passed and not report.checks["evaluated"]:
        failures.append("not one check was evaluated")
    return failures + _failing(report.gate.changes if report.gate else [])


def _notes(report: "Report") -> list[str]:
    notes = _bad_records(report, "was skipped") if report.skip_bad else []
    if report.unchecked_traces:
        notes.append(f"{counted(report.unchecked_traces, 'trace')} matched no case")
    if report.tags:
        notes.append(f"only the cases tagged {listing(report.tags)} ran")
    return notes + _first_of(list(map(str, report.unoffered_tools)), "more such tool")


def _first_of(notes: list[str], noun: str) -> list[str]:
    hidden = notes[_MOST_NOTES:]
    return [*notes[:_MOST_NOTES], f"and {counted(len(hidden), noun)}"] if hidden else notes


def _bad_records(report: "Report", fate: str) -> list[str]:
    shown = report.bad_records[:_MOST_BAD_RECORDS]
    texts = [f"a bad record {fate}: {record.where}: {record.why}" for record in shown]
    if more := len(report.bad_records) - len(shown):
        texts.append(f"and {counted(more, 'more bad record')}")
    return texts
