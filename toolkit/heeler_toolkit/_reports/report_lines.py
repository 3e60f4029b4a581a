"""A suite's result as lines of styled text.

This is what the terminal shows. Assertion messages, and the details in the JUnit and Markdown
reports, are the same lines without their styles. Unless ``verbose``, only a few failing runs of
each case are shown, and only their checks that did not pass.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from heeler._models import JudgeCost
from heeler._text import counted, listing
from heeler_toolkit._reports.cases import CaseResult, critical_checks_hold, notes_on
from heeler_toolkit._reports.failure_kinds import FailureKind
from heeler_toolkit._reports.figures import FIGURE_TITLES, show_figure, show_threshold
from heeler_toolkit._reports.gate import Change, Gate
from heeler_toolkit._reports.results import STOPPED, CheckResult, RunResult, cause_text
from heeler_toolkit._reports.suite_result import SuiteResult, notes_on_stand_ins
from heeler_toolkit._reports.terminal import Line, WholeLine

STATUS_WORDS = {
    "pass": "passed",
    "fail": "failed",
    "inconclusive": "inconclusive",
    "error": "errored",
}
_STYLES = {"pass": "green", "fail": "red", "inconclusive": "yellow", "error": "magenta"}
_DIFF_STYLES = {"  - ": "red", "  + ": "green"}
_MOST_RUNS = 3
_MOST_KINDS = 5
_MOST_EVIDENCE = 5
_MOST_CASES_NAMED = 3  # more cases than this that share a note are only counted


def report_lines(report: SuiteResult, *, verbose: bool) -> Iterator[Line]:
    for case in report.cases:
        yield from case_lines(case, verbose=verbose)
    yield []
    yield from _total_lines(report)
    yield from _caveat_lines(report)
    if report.gate:
        yield []
        yield from _gate_lines(report.gate)
    yield _verdict_line(report)


def case_lines(case: CaseResult, *, verbose: bool, notes: bool = True) -> Iterator[Line]:
    status = case.status
    yield [
        (status.upper(), f"bold {_STYLES[status]}"),
        (f" {case.name}", "bold"),
        (_pass_count(case), "dim"),
    ]
    if case.problem:
        yield [(f"  {case.problem}", "")]
    if notes:
        for note in notes_on(case):
            yield [("  note ", "cyan"), (note, "")]
    kinds = case.failure_kinds
    if case.label in ("flaky", "mixed") or len(kinds) > 1:
        yield from _kind_lines(kinds)
    if verbose:
        for index in range(case.runs):
            yield from _numbered_run_lines(case, index, verbose=True)
    elif status != "pass":
        yield from _failing_run_lines(case, kinds)


def _pass_count(case: CaseResult) -> str:
    if not case.runs:
        return ""
    text = f"  {case.passing_runs:,} of {counted(case.runs, 'run')} passed"
    if case.runs > 1 and case.interval:
        lowest, highest = case.interval
        label = f"{case.label}; " if case.repeats else ""
        text += f" ({label}95% interval {lowest:.0%} to {highest:.0%})"
    if case.pass_threshold < 1:
        text += f", {show_threshold(case.pass_threshold)} needed"
        if not critical_checks_hold(case):
            text += ", and a critical check must hold on all"
    return text


def _kind_lines(kinds: list[FailureKind]) -> Iterator[Line]:
    for kind in kinds[:_MOST_KINDS]:
        causes = ", ".join(map(cause_text, kind.causes))
        yield [(f"  {counted(kind.runs, 'run')}: ", ""), (causes, "bold")]
        if kind.parting:
            yield [(f"    {kind.parting}", "")]
    if rarer := kinds[_MOST_KINDS:]:
        yield [(f"  and {counted(len(rarer), 'rarer kind')} of failure", "dim")]


def _failing_run_lines(case: CaseResult, kinds: list[FailureKind]) -> Iterator[Line]:
    """Show a few runs: errors, then critical failures, and one of each kind before a second."""
    verdicts = case.results.verdicts
    first_of_a_kind = {kind.first for kind in kinds}
    failing = [index for index, verdict in enumerate(verdicts) if verdict.status != "pass"]
    failing.sort(
        key=lambda index: (
            verdicts[index].status != "error",
            verdicts[index].critical_status == "pass",
            index not in first_of_a_kind,
        )
    )
    for index in failing[:_MOST_RUNS]:
        yield from _numbered_run_lines(case, index, verbose=False)
    if hidden := failing[_MOST_RUNS:]:
        counts = Counter(cause for index in hidden for cause in verdicts[index].causes)
        causes = ", ".join(f"{cause_text(cause)} in {n:,}" for cause, n in counts.most_common())
        yield [(f"  and {counted(len(hidden), 'more run')}: {causes} (-v shows all)", "dim")]


def _numbered_run_lines(case: CaseResult, index: int, *, verbose: bool) -> Iterator[Line]:
    run = case.results[index]
    trace = f"  trace {run.trace_id}" if run.trace_id else ""
    ending = "" if run.run_status == "ok" or run.problem else f"  status {run.run_status}"
    if trace or ending or case.runs > 1:
        yield [(f"  run {index + 1}", ""), (trace, "dim"), (ending, "yellow")]
    yield from run_lines(run, verbose=verbose)
    if marked := _marked_steps(run):
        yield [(f"    {marked}", "dim")]
    if suspect := case.results.suspect(index):
        yield [
            (f"    {suspect.role}: ", "cyan"),
            (f"{suspect.rule_id} at {suspect.step}", "bold"),
            (f": {suspect.observed}", ""),
        ]


def _marked_steps(run: RunResult) -> str:
    """Name what did not really happen, as in "replayed: gpt-4o, search; mocked: refund"."""
    names: dict[str, dict[str, None]] = {}
    for step in run.steps:
        if step.stand_in:
            names.setdefault(step.stand_in, {})[step.name] = None
    return "; ".join(f"{mark}: {listing(steps)}" for mark, steps in names.items())


def run_lines(run: RunResult, *, verbose: bool) -> Iterator[Line]:
    if run.problem:
        yield from _problem(run)
    nothing_checked = bool(run.checks) and all(check.excused for check in run.checks)
    for check in run.checks:
        says_nothing = check.result.passed or check.excused or check.result.reason == STOPPED
        if verbose or nothing_checked or not says_nothing:
            yield from _check_lines(check, verbose=verbose)
    if nothing_checked:
        yield [("    every check is optional and inconclusive, so nothing was checked", "")]


def problem_lines(run: RunResult) -> list[str]:
    """Split a problem that Heeler laid out, such as a miss. An agent's error stays on one line."""
    problem = run.problem or ""
    return [problem] if run.problem_status == "fail" else problem.split("\n")


def _problem(run: RunResult) -> Iterator[Line]:
    first, *rest = problem_lines(run)
    heading = [(f"    {run.problem_status} ", _STYLES[run.problem_status]), (first, "")]
    yield WholeLine(heading) if rest else heading
    for line in rest:
        yield WholeLine([(f"      {line}", _DIFF_STYLES.get(line[:4], ""))])


def _check_lines(check: CheckResult, *, verbose: bool) -> Iterator[Line]:
    result = check.result
    label = f"{check.label} (optional)" if check.excused else check.label
    yield [
        (f"    {result.status} ", _STYLES[result.status]),
        (label, "bold"),
        (f": {result.reason}", ""),
    ]
    shown = result.evidence if verbose else result.evidence[:_MOST_EVIDENCE]
    for evidence in shown:
        span = f"  [span {evidence.span_id}]" if evidence.span_id else ""
        yield [(f"      {evidence.where}: ", "cyan"), (evidence.text, ""), (span, "dim")]
    if hidden := len(result.evidence) - len(shown):
        yield [(f"      and {hidden:,} more", "dim")]


def _total_lines(report: SuiteResult) -> Iterator[Line]:
    runs = sum(case.runs for case in report.cases)
    passing = sum(case.passing_runs for case in report.cases)
    yield _total("Cases", _by_status(Counter(case.status for case in report.cases)))
    yield _total("Runs", f"{passing:,} of {runs:,} passed")
    checks = report.checks
    evaluated = f"{checks['evaluated']:,} of {checks['total']:,} evaluated"
    yield _total("Checks", f"{evaluated}: {_by_status(checks)}" if checks["total"] else evaluated)
    for title, chances in (("pass^k", report.pass_k), ("pass@k", report.pass_at_k)):
        if len(chances) > 1:
            yield _total(title, "  ".join(f"k={k} {chance:.3f}" for k, chance in chances.items()))
    if runs > 1:
        yield from _spread_lines(report, runs)
    if judging := report.judging:
        yield _total("Judging", describe_judge_cost(judging))


def _total(title: str, text: str) -> Line:
    return [(f"{title:8}", "bold"), (text, "")]


def _by_status(counts: Mapping[str, int]) -> str:
    return ", ".join(
        f"{counts[status]:,} {word}" for status, word in STATUS_WORDS.items() if counts[status]
    )


def _spread_lines(report: SuiteResult, runs: int) -> Iterator[Line]:
    for name, spread in report.spread.items():
        if spread is None:
            continue
        least = show_figure(name, spread.min)
        most = show_figure(name, spread.max)
        text = show_figure(name, spread.median)
        if least != most:
            text = f"median {text}, p95 {show_figure(name, spread.p95)}, from {least} to {most}"
        coverage = f" (in {spread.runs:,} of {runs:,} runs)" if spread.runs < runs else ""
        yield [*_total(FIGURE_TITLES[name], text), (coverage, "dim")]


def describe_judge_cost(cost: JudgeCost) -> str:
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


def _caveat_lines(report: SuiteResult) -> Iterator[Line]:
    """Say what did not really happen, what was not checked, and why."""
    for note in notes_on_stand_ins(report):
        yield [("Note    ", "bold yellow"), (note, "")]
    if report.unchecked_traces:
        yield [(f"{counted(report.unchecked_traces, 'trace')} matched no case.", "yellow")]
    for tool in report.unoffered_tools:
        yield [("Note    ", "bold yellow"), (str(tool), "")]
    if report.bad_records:
        bad = counted(len(report.bad_records), "bad record")
        if report.skip_bad:
            yield [(f"{bad}: skipped.", "yellow")]
        else:
            yield [(f"{bad}: not checked, so the suite cannot pass.", "red")]
    if not report.complete:
        why = "Interrupted" if report.interrupted else "Stopped at the first failure"
        yield [(f"{why}; the rest was not checked.", "yellow")]
    if (report.allow_inconclusive or report.gate) and not report.checks["evaluated"]:
        yield [("Not one check was evaluated.", "yellow")]


def _gate_lines(gate: Gate) -> Iterator[Line]:
    yield [(f"Against {gate.baseline}", "bold")]
    prefixes_of: dict[Change, list[str]] = {}
    for case in gate.cases:
        for change in case.changes:
            prefixes_of.setdefault(change, []).append(f"{case.name}: ")
    for change in gate.changes:
        prefixes_of.setdefault(change, []).append("")
    for change in sorted(prefixes_of, key=lambda change: not change.fails):
        prefixes = prefixes_of[change]
        if len(prefixes) > _MOST_CASES_NAMED and not change.fails:
            prefixes = [f"{len(prefixes):,} cases: "]
        mark = ("  fail ", "red") if change.fails else ("  note ", "dim")
        for prefix in prefixes:
            yield [mark, (prefix, "bold"), (change.text, "")]
    if gate.passed:
        yield [("  Nothing is worse beyond its limit.", "")]


def _verdict_line(report: SuiteResult) -> Line:
    if not report.passed:
        return [("FAILED", "bold red")]
    line = [("PASSED", "bold green")]
    if not report.gate and any(case.status == "inconclusive" for case in report.cases):
        line.append((" (inconclusive cases were allowed)", "yellow"))
    return line
