"""WRITE THIS DOCSTRING."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from heeler._models import JudgeCost
from heeler._text import counted, printable
from heeler_toolkit._inputs.reader import OnProgress
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.figures import show_figure, show_threshold
from heeler_toolkit._reports.flakiness import FailureKind
from heeler_toolkit._reports.gate import Change, Gate
from heeler_toolkit._reports.results import CheckResult, RunResult, cause_text
from heeler_toolkit._reports.suite_result import notes_on

# FORMER MODULE lines: A report as lines of styled text, for the terminal and for assertion messages.

if TYPE_CHECKING:
    from heeler_toolkit._reports.report import Report

Line = list[tuple[str, str]]
"""Pieces of text, each with its style. The text is raw: pass it through ``printable``."""

_STYLES = {"pass": "green", "fail": "red", "inconclusive": "yellow", "error": "magenta"}
_MOST_RUNS, _MOST_KINDS, _MOST_EVIDENCE = 3, 5, 5
_TITLES = {"tokens": "Tokens  ", "cost_usd": "Cost    ", "latency_ms": "Latency "}


def plain(lines: Iterator[Line]) -> str:
    return "\n".join("".join(printable(text) for text, _ in line) for line in lines)


def case_lines(case: CaseResult, *, verbose: bool, notes: bool = True) -> Iterator[Line]:
    status = case.status
    yield [
        (status.upper(), f"bold {_STYLES[status]}"),
        (f" {case.name}", "bold"),
        (_tally(case), "dim"),
    ]
    if case.problem:
        yield [(f"  {case.problem}", "")]
    if notes:
        yield from ([("  note ", "cyan"), (note, "")] for note in notes_on(case))
    kinds = case.failure_kinds
    if case.label in ("flaky", "mixed") or len(kinds) > 1:
        yield from _kind_lines(kinds)
    if status == "pass" and not verbose:
        return
    verdicts = case.results.verdicts
    indexes = [i for i, verdict in enumerate(verdicts) if verbose or verdict.status != "pass"]
    if not verbose:  # the gravest first, and one of each kind before a second of any
        firsts = {kind.first for kind in kinds}
        indexes.sort(
            key=lambda i: (
                verdicts[i].status != "error",
                verdicts[i].critical_status == "pass",
                i not in firsts,
            )
        )
    for index in indexes if verbose else indexes[:_MOST_RUNS]:
        run = case.results[index]
        trace = f"  trace {run.trace_id}" if run.trace_id else ""
        ending = "" if run.run_status == "ok" or run.problem else f"  status {run.run_status}"
        if trace or ending or case.runs > 1:
            yield [(f"  run {index + 1}", ""), (trace, "dim"), (ending, "yellow")]
        yield from run_lines(run, verbose=verbose)
        if suspect := case.results.suspect(index):
            named = f"{suspect.rule_id} at {suspect.step}"
            yield [
                (f"    {suspect.role}: ", "cyan"),
                (named, "bold"),
                (f": {suspect.observed}", ""),
            ]
    if not verbose and (hidden := indexes[_MOST_RUNS:]):
        counts = Counter(cause for index in hidden for cause in verdicts[index].causes)
        causes = ", ".join(
            f"{cause_text(cause)} in {count:,}" for cause, count in counts.most_common()
        )
        yield [(f"  and {counted(len(hidden), 'more run')}: {causes} (-v shows all)", "dim")]


def _kind_lines(kinds: list[FailureKind]) -> Iterator[Line]:
    for kind in kinds[:_MOST_KINDS]:
        causes = ", ".join(map(cause_text, kind.causes))
        yield [(f"  {counted(kind.runs, 'run')}: ", ""), (causes, "bold")]
        if kind.parting:
            yield [(f"    {kind.parting}", "")]
    if rarer := kinds[_MOST_KINDS:]:
        yield [(f"  and {counted(len(rarer), 'rarer kind')} of failure", "dim")]


def _tally(case: CaseResult) -> str:
    if not case.runs:
        return ""
    tally = f"  {case.passing_runs:,} of {counted(case.runs, 'run')} passed"
    if case.runs > 1 and (interval := case.interval):
        label = f"{case.label}; " if case.repeats else ""
        tally += f" ({label}95% interval {interval[0]:.0%} to {interval[1]:.0%})"
    if case.pass_threshold < 1:
        tally += f", {show_threshold(case.pass_threshold)} needed"
        if any(verdict.critical_status != "pass" for verdict in case.results.tally):
            tally += ", and a critical check must hold on all"
    return tally


def gate_lines(gate: Gate) -> Iterator[Line]:
    yield [(f"Against {gate.baseline}", "bold")]
    named = [(f"{case.name}: ", change) for case in gate.cases for change in case.changes]
    alike: dict[Change, list[str]] = {}
    for name, change in [*named, *(("", change) for change in gate.changes)]:
        alike.setdefault(change, []).append(name)
    for change, names in sorted(alike.items(), key=lambda item: not item[0].fails):
        summarised = len(names) > _MOST_RUNS and not change.fails
        for name in [f"{len(names):,} cases: "] if summarised else names:
            mark = ("  fail ", "red") if change.fails else ("  note ", "dim")
            yield [mark, (name, "bold"), (change.text, "")]
    if gate.passed:
        yield [("  Nothing is worse beyond its limit.", "")]


def run_lines(run: RunResult, *, verbose: bool) -> Iterator[Line]:
    if run.problem:
        yield [(f"    {run.problem_status} ", _STYLES[run.problem_status]), (run.problem, "")]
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
    yield from _figure_lines(report, runs)
    if judging := report.judging:
        yield [("Judging ", "bold"), (spending(judging), "")]
    if report.unchecked_traces:
        yield [(f"{counted(report.unchecked_traces, 'trace')} matched no case.", "yellow")]
    for tool in report.unoffered_tools:
        yield [("Note    ", "bold yellow"), (str(tool), "")]
    if report.bad_records:
        outcome = "skipped" if report.skip_bad else "not checked, so the suite cannot pass"
        bad = counted(len(report.bad_records), "bad record")
        yield [(f"{bad}: {outcome}.", "yellow" if report.skip_bad else "red")]
    if not report.complete:
        why = "Interrupted" if report.interrupted else "Stopped at the first failure"
        yield [(f"{why}; the rest was not checked.", "yellow")]
    if (report.allow_inconclusive or report.gate) and not checks["evaluated"]:
        yield [("Not one check was evaluated.", "yellow")]
    allowed = not report.gate and report.passed and statuses["inconclusive"]
    verdict = ("PASSED", "bold green") if report.passed else ("FAILED", "bold red")
    if report.gate:
        yield from [[], *gate_lines(report.gate)]
    yield [verdict, (" (inconclusive cases were allowed)" if allowed else "", "yellow")]


def _figure_lines(report: "Report", runs: int) -> Iterator[Line]:
    for title, chances in (("pass^k  ", report.pass_k), ("pass@k  ", report.pass_at_k)):
        if len(chances) > 1:
            shown = "  ".join(f"k={k} {chance:.3f}" for k, chance in chances.items())
            yield [(title, "bold"), (shown, "")]
    for name, spread in report.spread.items():
        if spread and runs > 1:
            least, median, p95, most = (show_figure(name, value) for value in spread[1:5])
            known = f" (in {spread.runs:,} of {runs:,} runs)" if spread.runs < runs else ""
            shown = f"median {median}, p95 {p95}, from {least} to {most}"
            yield [
                (_TITLES[name], "bold"),
                (median if least == most else shown, ""),
                (known, "dim"),
            ]


def spending(cost: JudgeCost) -> str:
    parts = [counted(cost.calls, "call"), f"{counted(cost.cached, 'vote')} from the cache"]
    if cost.input_tokens is None or cost.output_tokens is None:
        parts.append("tokens unknown")
    elif cost.input_tokens or cost.output_tokens:
        parts.append(f"{cost.input_tokens:,} tokens in and {cost.output_tokens:,} out")
    if cost.estimated_usd is None:
        parts.append("price unknown")
    elif cost.estimated_usd:
        parts.append(f"an estimated {show_figure('cost_usd', cost.estimated_usd)}")
    return ", ".join(parts)


def _check_lines(check: CheckResult, *, verbose: bool) -> Iterator[Line]:
    result = check.result
    label = f"{check.label} (optional)" if check.excused else check.label
    yield [
        (f"    {result.status} ", _STYLES[result.status]),
        (label, "bold"),
        (f": {result.reason}", ""),
    ]
    shown = result.evidence if verbose else result.evidence[:_MOST_EVIDENCE]
    for where, text, span_id, _ in shown:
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


# FORMER MODULE terminal: Printing. Text is never parsed as markup, and its control characters are shown, not sent.

if TYPE_CHECKING:
    from heeler_toolkit._reports.report import Report

_LINES_AT_ONCE = 1000


def print_report(report: "Report", *, verbose: bool) -> None:
    for case in report.cases:
        print_lines(case_lines(case, verbose=verbose))
    print_lines([[], *summary_lines(report)])


def print_lines(lines: Iterable[Line], *, stderr: bool = False) -> None:
    console = Console(stderr=stderr, soft_wrap=True)
    encoding = getattr(sys.stderr if stderr else sys.stdout, "encoding", None) or "utf-8"

    def safe(text: str) -> str:
        return printable(text).encode(encoding, "backslashreplace").decode(encoding)

    texts = (Text.assemble(*((safe(text), style) for text, style in line)) for line in lines)
    while page := list(islice(texts, _LINES_AT_ONCE)):
        # Rich exits with 1 if the reader has left, as `head` does, but the verdict must stand.
        with suppress(BrokenPipeError, SystemExit):
            console.print(Text("\n").join(page))


# FORMER MODULE progress: Progress on a terminal, for a job that turns out to take a while.

if TYPE_CHECKING:
    from rich.progress import Progress

_FIRST_AFTER, _THEN_EVERY = 0.5, 0.1


@contextmanager
def terminal_progress(*, wanted: bool = True, slow: bool = False) -> Iterator[OnProgress | None]:
    """Give a function to report progress to, or None if nobody would see it.

    If each step is ``slow``, every one is shown, from the start.
    """
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    display = _Display(0 if slow else _FIRST_AFTER, 0 if slow else _THEN_EVERY)
    try:
        yield display.tick
    finally:
        if display.bar:
            display.bar.stop()


class _Display:
    def __init__(self, first_after: float, then_every: float) -> None:
        self.bar: Progress | None = None
        self._due = time.monotonic() + first_after
        self._every = then_every
        self._what = ""

    def tick(self, what: str, done: int, total: int | None) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + self._every
        bar = self.bar = self.bar or _start()
        if what != self._what:
            self._what = what
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task("", total=total, completed=done)
        count = f"{done:,}" if total is None else f"{done:,} of {total:,}"
        bar.update(bar.task_ids[0], description=f"{count} {what}", completed=done, refresh=True)


def _start() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    bar = Progress(
        BarColumn(),
        TextColumn("{task.description}"),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,  # a thread would make it unsafe to fork workers
        transient=True,
        redirect_stdout=False,
    )
    bar.start()
    return bar
