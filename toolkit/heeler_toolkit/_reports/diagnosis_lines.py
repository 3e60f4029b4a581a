"""An analysis or a replay as lines of styled text."""

from collections.abc import Iterator

from heeler._text import counted, listing
from heeler_toolkit._diagnosis.analysis import Analysis
from heeler_toolkit._diagnosis.causes import Cause
from heeler_toolkit._diagnosis.findings import Finding
from heeler_toolkit._diagnosis.replay import Replay
from heeler_toolkit._reports.terminal import Line

_MOST_IN_FULL, _MOST_LISTED = 3, 12
_TITLES = {
    "observed": "Observed",
    "anomalous": "Anomaly",
    "inferred": "Inferred",
    "advice": "To do",
}
_LIMITING_GAPS = ("steps", "input", "output", "arguments", "results", "tool_errors", "model_calls")


def analysis_lines(analysis: Analysis, *, verbose: bool) -> Iterator[Line]:
    trace, causes = analysis.graph.trace, analysis.causes
    yield [
        (f"Trace {trace.id or ''}", "bold"),
        (f"  {trace.status}, {counted(len(causes), 'finding')}", ""),
    ]
    for kind, results in analysis.failed_checks.items():
        yield from ([("  fail ", "red"), (kind, "bold"), (f": {r.reason}", "")] for r in results)
    if not any(cause.likely for cause in causes):
        yield [
            (
                "No likely cause: "
                + ("the evidence is weak." if causes else "no rule found anything."),
                "",
            )
        ]
    for number, cause in enumerate(causes if verbose else causes[:_MOST_LISTED], 1):
        in_full = verbose or number <= _MOST_IN_FULL
        yield from [[]] * (in_full or number == _MOST_IN_FULL + 1)
        yield _heading(number, cause)
        if in_full:
            yield from _details(cause)
    if not verbose and (hidden := causes[_MOST_LISTED:]):
        yield [(f"and {len(hidden):,} more (-v shows all)", "dim")]
    if analysis.differences is not None:
        title = f"Against the good run {(analysis.against and analysis.against.id) or ''}".strip()
        yield from ([], [(title, "bold"), (" (changes, not causes)", "dim")])
        for what, good, now in analysis.differences:
            yield [(f"  {what:10}", "cyan"), (good, ""), ("  →  ", "dim"), (now, "")]
        if not analysis.differences:
            yield [("  Nothing that both recorded differs.", "")]
    if gaps := [gap for gap in _LIMITING_GAPS if gap in trace.gaps]:
        yield from (
            [],
            [(f"Not recorded, so rules may have missed something: {listing(gaps)}", "dim")],
        )


def _heading(number: int, cause: Cause) -> Line:
    finding = cause.finding
    role = "recovered from" if finding.recovered else "contributing factor"
    return [
        (f"{number}. {cause.rule_id}", "bold red" if cause.likely else "bold"),
        (f" at {finding.node.label}", ""),
        (f"  {'likely cause' if cause.likely else role}, confidence {cause.confidence:.2f}", "dim"),
    ]


def _details(cause: Cause) -> Iterator[Line]:
    evidence = cause.finding.evidence
    for name, (text, cited) in cause.finding.statements.items():
        marks = ",".join(str(evidence.index(item) + 1) for item in cited)
        yield [(f"   {_TITLES[name]:10}", "cyan"), (text, ""), (f" [{marks}]", "dim")]
    for number, (where, text, span_id, _) in enumerate(evidence, 1):
        span = f"  [span {span_id}]" if span_id else ""
        yield [(f"   {f'[{number}]':10}", "dim"), (f"{where}: {text}", ""), (span, "dim")]
    if len(cause.chain) > 1:
        yield [("   Chain     ", "cyan"), (" → ".join(cause.chain), "")]
    parts = (
        f"{name.replace('_', ' ')} {'unknown' if value is None else f'{value:.2f}'}"
        for name, value in cause.components._asdict().items()
    )
    yield [("   Weighed   ", "cyan"), (", ".join(parts), "dim")]


def replay_lines(replay: Replay) -> Iterator[Line]:
    yield [("Findings", "bold")]
    yield from (_changed("cleared ", "green", finding) for finding in replay.cleared)
    yield from (_changed("appeared", "red", finding) for finding in replay.appeared)
    if not (replay.cleared or replay.appeared):
        yield [("  None cleared, and none appeared.", "")]
    if replay.checks:
        yield [("Checks", "bold")]
    for kind, before, after in replay.checks:
        if before.status == after.status:
            yield [(f"  {kind}: {after.status}, as before", "dim")]
        else:
            change = f"{before.status} → {after.status}"
            yield [
                (f"  {kind}: ", "bold"),
                (change, "green" if after else "red"),
                (f"  {after.reason}", ""),
            ]
    yield [("Nothing was run: later steps are as they were recorded.", "dim")]


def _changed(word: str, style: str, finding: Finding) -> Line:
    return [(f"  {word} ", style), (finding.rule_id, "bold"), (f": {finding.observed.text}", "")]
