"""Applying every rule to a run, and ranking what they find.

Rules are plugins, so any of them may break. One that does is named in ``Analysis.errors``, and the
others still run.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from heeler._errors import HeelerError, describe
from heeler._registry import entry_points, load_plugin
from heeler._results.evidence import evidence_as_json
from heeler._results.result import ScoreResult
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer, score_safely
from heeler._scorers.combinations import a_scorer
from heeler._scorers.parameters import list_of
from heeler._secrets.masking import Masker
from heeler_toolkit._diagnosis.causes import Cause, Signature, rank, signature_of
from heeler_toolkit._diagnosis.differences import Difference, differences
from heeler_toolkit._diagnosis.findings import Finding
from heeler_toolkit._diagnosis.graph import ExecutionGraph
from heeler_toolkit._diagnosis.refusals import refused_at, was_over_before

SCHEMA_VERSION = 1

_loaded_rules: dict[str, Any] = {}  # loading an entry point takes longer than most rules do


@dataclass(eq=False)
class Analysis:
    """What the rules found in a run, and how suspect each finding is.

    ``findings`` are in the run's order, and ``causes`` ranks them, most suspect first. If a good
    run was given as ``against``, ``differences`` compares the two. ``errors`` maps each rule that
    broke to the reason.
    """

    graph: ExecutionGraph
    findings: list[Finding]
    causes: list[Cause]
    failed_checks: dict[str, list[ScoreResult]]
    against: AgentTrace | None
    differences: list[Difference] | None
    errors: dict[str, str]

    def to_dict(self, *, masked_by: Sequence[Scorer] = ()) -> dict[str, Any]:
        """Return the analysis as JSON data. Secrets are masked, with those of ``masked_by``."""
        trace = self.graph.trace
        whole: dict[str, Any] = {
            "schema_version": SCHEMA_VERSION,
            "trace_id": trace.id,
            "status": trace.status,
            "gaps": dict(trace.gaps),
            "failed_checks": {
                kind: [result.reason for result in results]
                for kind, results in self.failed_checks.items()
            },
            "causes": [_cause_as_json(cause) for cause in self.causes],
            "against": self.against and self.against.id,
            "differences": self.differences and [found._asdict() for found in self.differences],
            "errors": self.errors,
        }
        return dict(masker_of(self, masked_by).shown(whole))


def analyze(
    trace: AgentTrace,
    *,
    checks: Sequence[Scorer] = (),
    against: AgentTrace | None = None,
    history: Iterable[AgentTrace] = (),
) -> Analysis:
    """Find what is odd in a run, and rank it. No model is called.

    Findings rank higher the better they explain those of ``checks`` that fail. ``against`` is a
    good run of the same task, and ``history`` has earlier runs: a finding that they share is less
    suspect. There may be no likely cause.
    """
    return analyze_failures(trace, _failed_checks(checks, trace), against, history)


def analyze_failures(
    trace: AgentTrace,
    failed: dict[str, list[ScoreResult]],
    against: AgentTrace | None = None,
    history: Iterable[AgentTrace] = (),
) -> Analysis:
    """Analyse a run that has been scored already. ``failed`` has the failed results, by kind."""
    graph = ExecutionGraph(trace)
    findings, errors = apply_rules(graph)
    in_good_run = None if against is None else _signatures(against)
    causes = rank(graph, findings, failed, in_good_run, [_signatures(run) for run in history])
    changed = None if against is None else list(differences(trace, against))
    return Analysis(graph, findings, causes, failed, against, changed, errors)


def apply_rules(
    graph: ExecutionGraph, names: Iterable[str] | None = None
) -> tuple[list[Finding], dict[str, str]]:
    """Apply the named rules, or all. Return their findings, and why each rule that broke did."""
    findings: list[Finding] = []
    errors: dict[str, str] = {}
    for name in entry_points("rules") if names is None else names:
        try:
            found = list(load_rule(name).check(graph))
            for finding in found:
                if not isinstance(finding, Finding):
                    raise TypeError(f"it gave {type(finding).__name__}, not a Finding")
                graph.node(finding.node.id)  # which raises for a node that is not in the graph
                finding.rule_id = name
        except (Exception, SystemExit) as error:
            errors[name] = str(error) if isinstance(error, HeelerError) else describe(error)
        else:
            findings += found
    if refusal := refused_at(graph.trace):
        findings = [finding for finding in findings if _came_before(finding, refusal)]
    return sorted(findings, key=lambda finding: finding.node.position), errors


def _came_before(finding: Finding, refusal: datetime) -> bool:
    return all(was_over_before(node, refusal) for node in (finding.node, *finding.related))


def load_rule(name: str) -> Any:
    """Return a rule. A class is instantiated each time, so it keeps no state between runs."""
    if name not in _loaded_rules:
        _loaded_rules[name] = load_plugin("rules", name)
    rule = _loaded_rules[name]
    return load_plugin("rules", name, instantiate=True) if isinstance(rule, type) else rule


def valid_checks(checks: Sequence[Scorer]) -> list[Scorer]:
    """Return the checks as a list, or raise a HeelerError that says what is wrong with them."""
    try:
        return list(list_of(a_scorer, may_be_empty=True)(checks))
    except ValueError as error:
        raise HeelerError(f"checks: {error}") from None


def masker_of(analysis: Analysis, checks: Sequence[Scorer]) -> Masker:
    """Return a masker for the secrets of both runs, since an analysis quotes the good run too."""
    return Masker(checks, *filter(None, [analysis.graph.trace, analysis.against]))


def _failed_checks(checks: Sequence[Scorer], trace: AgentTrace) -> dict[str, list[ScoreResult]]:
    failed: dict[str, list[ScoreResult]] = {}
    for scorer in valid_checks(checks):
        if (result := score_safely(scorer, trace)).status == "fail":
            failed.setdefault(scorer.kind, []).append(result)
    return failed


def _signatures(trace: AgentTrace) -> set[Signature]:
    findings, _ = apply_rules(ExecutionGraph(trace))
    return set(map(signature_of, findings))


def _cause_as_json(cause: Cause) -> dict[str, Any]:
    """Write a cause's evidence once, and have each statement refer to it by index."""
    finding = cause.finding
    places = {item: index for index, item in enumerate(finding.evidence)}
    statements = {
        name: {"text": text, "evidence": [places[item] for item in evidence]}
        for name, (text, evidence) in finding.statements.items()
    }
    return {
        "rule_id": cause.rule_id,
        "node_id": finding.node.id,
        "span_id": cause.span_id,
        "likely": cause.likely,
        "recovered": finding.recovered,
        "confidence": cause.confidence,
        "components": cause.components._asdict(),
        "chain": cause.chain,
        **statements,
        "evidence": [evidence_as_json(item) for item in places],
    }
