"""What the findings and checks would be, had a step given something else. Nothing is run."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from heeler._assembly.assemble import assemble
from heeler._errors import HeelerError
from heeler._json import loads
from heeler._schema.spans import Run, Span
from heeler._schema.stored import to_line
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer, score_safely
from heeler._scorers.result import ScoreResult
from heeler._scorers.secrets.masking import Masker
from heeler._scorers.secrets.redaction import Redactor
from heeler_toolkit._diagnosis.analysis import apply_rules, valid_checks
from heeler_toolkit._diagnosis.findings import Finding
from heeler_toolkit._diagnosis.graph import ExecutionGraph
from heeler_toolkit._diagnosis.overrides import override, resolve
from heeler_toolkit._diagnosis.safety import safety_of


class CheckChange(NamedTuple):
    kind: str
    before: ScoreResult
    after: ScoreResult


@dataclass(eq=False)
class Replay:
    """The changed copy, the findings that ``cleared`` or ``appeared``, and every check."""

    trace: AgentTrace
    cleared: list[Finding]
    appeared: list[Finding]
    checks: list[CheckChange]
    errors: dict[str, str]
    _original: AgentTrace | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return it as JSON data, with secrets masked."""
        changes = {
            "cleared": list(map(_finding, self.cleared)),
            "appeared": list(map(_finding, self.appeared)),
            "checks": [
                {"kind": kind, "before": before.status, "after": after.status}
                for kind, before, after in self.checks
            ],
            "errors": self.errors,
        }
        masked = Masker((), *filter(None, [self.trace, self._original])).shown(changes)
        return {**masked, "trace": loads(to_line(Redactor().redact(self.trace)))}


def replay(
    trace: AgentTrace,
    overrides: Mapping[str, Any],
    *,
    checks: Sequence[Scorer] = (),
    allow_unsafe: bool = False,
) -> Replay:
    """Override ``"SPAN.KEY"`` in a copy of the trace, and assemble that again.

    SPAN is an id, a name or a kind. Later steps stay as they were recorded, so this shows what a
    finding rests on, and not what the agent would have done.
    """
    graph, checks = ExecutionGraph(trace), valid_checks(checks)
    if not trace.spans:
        raise HeelerError("the trace has no spans to override, as it was written by hand")
    if not overrides:
        raise HeelerError("there is nothing to override")
    spans = {span.id: span for span in deepcopy(trace.spans)}
    for target, value in overrides.items():
        node, key = resolve(graph, target)
        if (safety := safety_of(node)) != "READ_ONLY" and not allow_unsafe:
            raise HeelerError(
                f"{node.label} is {safety}, so the world may have changed with it, which a replay "
                "cannot show; to override it all the same, pass --allow-unsafe"
            )
        override(spans, node, key, deepcopy(value))
    copy = _reassembled(trace, list(spans.values()))
    (before, errors), (after, new_errors) = apply_rules(graph), apply_rules(ExecutionGraph(copy))
    changes = [CheckChange(s.kind, score_safely(s, trace), score_safely(s, copy)) for s in checks]
    cleared, appeared = _only_in(before, after), _only_in(after, before)
    return Replay(copy, cleared, appeared, changes, errors | new_errors, trace)


def _reassembled(trace: AgentTrace, spans: list[Span]) -> AgentTrace:
    """Assemble the spans, with what the source had stated and the old spans do not show."""

    def run_of(spans: list[Span], **stated: Any) -> Run:
        return Run(
            id=trace.id or "",
            spans=spans,
            name=trace.name,
            session_id=trace.session_id,
            metadata=deepcopy(trace.metadata),
            latency_ms=trace.total_latency_ms,
            lists_all_calls="steps" not in trace.gaps,
            **stated,
        )

    derived = assemble(run_of(deepcopy(trace.spans)))
    gaps = {gap: why for gap, why in trace.gaps.items() if derived.gaps.get(gap) != why}
    retries = trace.num_retries if trace.num_retries > derived.num_retries else 0
    return assemble(run_of(spans, gaps=gaps, retries=retries))


def _finding(finding: Finding) -> dict[str, Any]:
    observed = finding.statements["observed"].text
    return {"rule_id": finding.rule_id, "span_id": finding.span_id, "observed": observed}


def _only_in(findings: list[Finding], others: list[Finding]) -> list[Finding]:
    def key(finding: Finding) -> tuple[str, str | None, str]:
        return finding.rule_id, finding.span_id, finding.node.name

    shared = set(map(key, others))
    return [finding for finding in findings if key(finding) not in shared]
