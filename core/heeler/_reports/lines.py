"""A report as lines of styled text, for the terminal and for assertion messages."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from heeler._reports.cases import CaseResult
from heeler._reports.results import CheckResult, RunResult
from heeler._text import counted, printable

if TYPE_CHECKING:
    from heeler._reports.report import Report

Line = list[tuple[str, str]]
"""Pieces of text, each with its style. The text is raw: pass it through ``printable``."""

_STYLES = {"pass": "green", "fail": "red", "inconclusive": "yellow", "error": "magenta"}
_MOST_RUNS, _MOST_EVIDENCE = 3, 5


def plain(lines: Iterator[Line]) -> str:
    return "\n".join("".join(printable(text) for text, _ in line) for line in lines)


def case_lines(case: CaseResult, *, verbose: bool) -> Iterator[Line]:
    status = case.status
    tally = f"  {case.passing_runs:,} of {counted(case.runs, 'run')} passed" if case.runs else ""
    if case.runs and case.pass_threshold < 1:
        tally += f", {case.pass_threshold:.0%} needed"
        if any(verdict.critical_status != "pass" for verdict in case.results.tally):
            tally += ", and a critical check must hold on all"
    yield [(status.upper(), f"bold {_STYLES[status]}"), (f" {case.name}", "bold"), (tally, "dim")]
    if case.problem:
        yield [(f"  {case.problem}", "")]
    if status == "pass" and not verbose:
        return
    verdicts = case.results.verdicts
    indexes = [i for i, verdict in enumerate(verdicts) if verbose or verdict.status != "pass"]
    if not verbose:
        indexes.sort(
            key=lambda i: (verdicts[i].status != "error", verdicts[i].critical_status == "pass")
        )
    for index in indexes if verbose else indexes[:_MOST_RUNS]:
        run = case.results[index]
        trace = f"  trace {run.trace_id}" if run.trace_id else ""
        if trace or case.runs > 1:
            yield [(f"  run {index + 1}", ""), (trace, "dim")]
        yield from run_lines(run, verbose=verbose)
    if not verbose and (hidden := indexes[_MOST_RUNS:]):
        kinds = Counter(kind for index in hidden for kind in verdicts[index].causes)
        causes = ", ".join(f"{kind} in {count:,}" for kind, count in kinds.most_common())
        yield [(f"  and {counted(len(hidden), 'more run')}: {causes} (-v shows all)", "dim")]


def run_lines(run: RunResult, *, verbose: bool) -> Iterator[Line]:
    if run.problem:
        yield [("    fail ", _STYLES["fail"]), (run.problem, "")]
    nothing_checked = all(check.excused for check in run.checks)
    for check in run.checks:
        if verbose or nothing_checked or not (check.result.passed or check.excused):
            yield from _check_lines(check, verbose=verbose)
    if nothing_checked:
        yield [("    every check is optional and inconclusive, so nothing was checked", "")]


def summary_lines(report: "Report") -> Iterator[Line]:
    cases, checks = report.cases, report.checks
    statuses: Counter[str] = Counter(case.status for case in cases)
    runs, passing = sum(case.runs for case in cases), sum(case.passing_runs for case in cases)
    yield [("Cases   ", "bold"), (_breakdown(statuses), "")]
    yield [("Runs    ", "bold"), (f"{passing:,} of {runs:,} passed", "")]
    evaluated = f"{checks['evaluated']:,} of {checks['total']:,} evaluated"
    yield [("Checks  ", "bold"), (": ".join(filter(None, (evaluated, _breakdown(checks)))), "")]
    if len(pass_k := report.pass_k) > 1:
        figures = "  ".join(f"k={k} {chance:.3f}" for k, chance in pass_k.items())
        yield [("pass^k  ", "bold"), (figures, "")]
    if report.unchecked_traces:
        yield [(f"{counted(report.unchecked_traces, 'trace')} matched no case.", "yellow")]
    if report.bad_records:
        outcome = "skipped" if report.skip_bad else "not checked, so the suite cannot pass"
        bad = counted(len(report.bad_records), "bad record")
        yield [(f"{bad}: {outcome}.", "yellow" if report.skip_bad else "red")]
    if not report.complete:
        yield [("Stopped at the first failure; the rest was not checked.", "yellow")]
    if report.allow_inconclusive and not checks["evaluated"]:
        yield [("Inconclusive checks are allowed, but not one check was evaluated.", "yellow")]
    allowed = report.passed and statuses["inconclusive"]
    verdict = ("PASSED", "bold green") if report.passed else ("FAILED", "bold red")
    yield [verdict, (" (inconclusive cases were allowed)" if allowed else "", "yellow")]


def _check_lines(check: CheckResult, *, verbose: bool) -> Iterator[Line]:
    result = check.result
    label = f"{check.kind} (optional)" if check.excused else check.kind
    yield [
        (f"    {result.status} ", _STYLES[result.status]),
        (label, "bold"),
        (f": {result.reason}", ""),
    ]
    shown = result.evidence if verbose else result.evidence[:_MOST_EVIDENCE]
    for where, text, span_id in shown:
        yield [
            (f"      {where}: ", "cyan"),
            (text, ""),
            (f"  [span {span_id}]" if span_id else "", "dim"),
        ]
    if hidden := len(result.evidence) - len(shown):
        yield [(f"      and {hidden:,} more", "dim")]


def _breakdown(counts: "Counter[str] | dict[str, int]") -> str:
    words = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive", "error": "errored"}
    return ", ".join(
        f"{counts[status]:,} {word}" for status, word in words.items() if counts[status]
    )
