"""An analysis, a model's explanation of it, or a replay, as lines of styled text.

The lines quote the trace as it is, so whoever shows them must mask its secrets.
"""

from collections.abc import Iterator

from heeler._results.result import Evidence
from heeler._text import counted, listing
from heeler_toolkit._diagnosis.analysis import Analysis
from heeler_toolkit._diagnosis.causes import Cause
from heeler_toolkit._diagnosis.explain import Explanation
from heeler_toolkit._diagnosis.findings import Finding
from heeler_toolkit._diagnosis.refusals import WHY_LEFT_OUT, refused_at
from heeler_toolkit._diagnosis.replay import Replay
from heeler_toolkit._reports.stand_ins import notes_on_trace
from heeler_toolkit._reports.terminal import Line

_MOST_IN_FULL = 3
_MOST_LISTED = 12
_STATEMENT_TITLES = {
    "observed": "Observed",
    "anomalous": "Anomaly",
    "inferred": "Inferred",
    "advice": "To do",
}
# What a rule may need, and so may miss a fault without.
_LIMITING_GAPS = ("steps", "input", "output", "arguments", "results", "tool_errors", "model_calls")


def analysis_lines(analysis: Analysis, *, verbose: bool) -> Iterator[Line]:
    trace = analysis.graph.trace
    findings = counted(len(analysis.causes), "finding")
    yield [(f"Trace {trace.id or ''}", "bold"), (f"  {trace.status}, {findings}", "")]
    for note in notes_on_trace(trace):
        yield [("  note ", "cyan"), (note, "")]
    if refused_at(trace):
        yield [("  note ", "cyan"), (WHY_LEFT_OUT, "")]
    for kind, results in analysis.failed_checks.items():
        for result in results:
            yield [("  fail ", "red"), (kind, "bold"), (f": {result.reason}", "")]
    yield from _cause_lines(analysis.causes, verbose=verbose)
    yield from _difference_lines(analysis)
    if gaps := [gap for gap in _LIMITING_GAPS if gap in trace.gaps]:
        yield []
        yield [(f"Not recorded, so rules may have missed something: {listing(gaps)}", "dim")]


def _cause_lines(causes: list[Cause], *, verbose: bool) -> Iterator[Line]:
    """Show the first causes in full, and then the headings of some more."""
    if not any(cause.likely for cause in causes):
        why = "the evidence is weak" if causes else "no rule found anything"
        yield [(f"No likely cause: {why}.", "")]
    in_full = causes if verbose else causes[:_MOST_IN_FULL]
    for number, cause in enumerate(in_full, 1):
        yield []
        yield _heading(number, cause)
        yield from _details(cause)
    if listed := causes[len(in_full) : _MOST_LISTED]:
        yield []
        for number, cause in enumerate(listed, len(in_full) + 1):
            yield _heading(number, cause)
    if hidden := len(causes) - len(in_full) - len(listed):
        yield [(f"and {hidden:,} more (-v shows all)", "dim")]


def _heading(number: int, cause: Cause) -> Line:
    if cause.likely:
        role = "likely cause"
    elif cause.finding.recovered:
        role = "recovered from"
    else:
        role = "contributing factor"
    return [
        (f"{number}. {cause.rule_id}", "bold red" if cause.likely else "bold"),
        (f" at {cause.finding.node.label}", ""),
        (f"  {role}, confidence {cause.confidence:.2f}", "dim"),
    ]


def _details(cause: Cause) -> Iterator[Line]:
    evidence = cause.finding.evidence
    for name, statement in cause.finding.statements.items():
        title = _STATEMENT_TITLES[name]
        cited = ",".join(str(evidence.index(item) + 1) for item in statement.evidence)
        yield [(f"   {title:10}", "cyan"), (statement.text, ""), (f" [{cited}]", "dim")]
    for number, item in enumerate(evidence, 1):
        yield _evidence_line(f"[{number}]", item)
    if len(cause.chain) > 1:
        yield [("   Chain     ", "cyan"), (" → ".join(cause.chain), "")]
    weights = []
    for name, value in cause.components._asdict().items():
        weight = "unknown" if value is None else f"{value:.2f}"
        weights.append(f"{name.replace('_', ' ')} {weight}")
    yield [("   Weighed   ", "cyan"), (", ".join(weights), "dim")]


def _evidence_line(label: str, evidence: Evidence) -> Line:
    span = f"  [span {evidence.span_id}]" if evidence.span_id else ""
    return [(f"   {label:10}", "dim"), (f"{evidence.where}: {evidence.text}", ""), (span, "dim")]


def _difference_lines(analysis: Analysis) -> Iterator[Line]:
    if analysis.differences is None:
        return
    title = "Against the good run"
    if analysis.against and analysis.against.id:
        title += f" {analysis.against.id}"
    yield []
    yield [(title, "bold"), (" (changes, not causes)", "dim")]
    for what, good, now in analysis.differences:
        yield [(f"  {what:10}", "cyan"), (good, ""), ("  →  ", "dim"), (now, "")]
    if not analysis.differences:
        yield [("  Nothing that both recorded differs.", "")]


def explanation_lines(explanation: Explanation) -> Iterator[Line]:
    yield []
    yield [("Explanation", "bold"), (" (a model's words, which may be wrong)", "dim")]
    yield [(f"   {explanation.text}", "")]
    for name, evidence in explanation.evidence.items():
        yield _evidence_line(f"[{name}]", evidence)


def replay_lines(replay: Replay) -> Iterator[Line]:
    yield [("Findings", "bold")]
    for finding in replay.cleared:
        yield _finding_line("cleared ", "green", finding)
    for finding in replay.appeared:
        yield _finding_line("appeared", "red", finding)
    if not (replay.cleared or replay.appeared):
        yield [("  None cleared, and none appeared.", "")]
    if replay.checks:
        yield [("Checks", "bold")]
    for kind, before, after in replay.checks:
        if before.status == after.status:
            yield [(f"  {kind}: {after.status}, as before", "dim")]
        else:
            yield [
                (f"  {kind}: ", "bold"),
                (f"{before.status} → {after.status}", "green" if after.passed else "red"),
                (f"  {after.reason}", ""),
            ]
    yield [("Nothing was run: later steps are as they were recorded.", "dim")]


def _finding_line(word: str, style: str, finding: Finding) -> Line:
    return [(f"  {word} ", style), (finding.rule_id, "bold"), (f": {finding.observed.text}", "")]
