"""``NoFinding``, which makes a check of a diagnosis rule.

A rule that finds nothing has not shown that nothing is wrong. So the check passes only if the trace
records all that the rule needs, and the rule has no doubt of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from heeler._errors import unknown
from heeler._registry import entry_points, working_plugins
from heeler._results.result import ScoreResult, broken, failed, inconclusive, passed
from heeler._schema.spans import Gap
from heeler._schema.trace import AgentTrace, arguments_recorded
from heeler._scorers import parameters
from heeler._scorers.base import Scorer
from heeler._text import counted
from heeler_toolkit._diagnosis.analysis import apply_rules, load_rule
from heeler_toolkit._diagnosis.findings import BuiltInRule
from heeler_toolkit._diagnosis.graph import ExecutionGraph
from heeler_toolkit._diagnosis.refusals import WHY_LEFT_OUT, refused_at


def _rules_named(name: str) -> list[str]:
    """Return the id of one rule, or the ids of all in a category."""
    if name in entry_points("rules"):
        return [name]
    categories: dict[str, list[str]] = {}
    for rule_id, rule in working_plugins("rules").items():
        categories.setdefault(getattr(rule, "category", ""), []).append(rule_id)
    categories.pop("", None)
    if name not in categories:
        raise ValueError(unknown("rule", name, [*entry_points("rules"), *categories]))
    return categories[name]


def _known_rule(value: Any) -> str:
    name = parameters.text(value)
    _rules_named(name)  # which raises if there is none
    return name


@dataclass(eq=False, repr=False)
class NoFinding(Scorer):
    """A rule of ``heeler analyze``, or a category of them, finds nothing.

    What the run recovered from counts too, unless ``ignore_recovered``.
    """

    rule_id: Annotated[str, _known_rule]
    ignore_recovered: bool = False

    def score(self, trace: AgentTrace) -> ScoreResult:
        names = _rules_named(self.rule_id)
        graph = ExecutionGraph(trace)
        findings, errors = apply_rules(graph, names)
        if found := [f for f in findings if not (f.recovered and self.ignore_recovered)]:
            reason = f"expected no {self.rule_id}, but {counted(len(found), 'finding')}"
            evidence = [item for finding in found[:10] for item in finding.observed.evidence]
            return failed(f"{reason}: {found[0].observed.text}", evidence)
        if errors:
            name, why = next(iter(errors.items()))
            return broken(f"the rule {name} broke: {why}")
        if doubt := _first_doubt(graph, [load_rule(name) for name in names]):
            return inconclusive(f"no {self.rule_id} was found, but {doubt}")
        return passed(f"there is no {self.rule_id}")


def _first_doubt(graph: ExecutionGraph, rules: list[Any]) -> str | None:
    """Say why these rules may have missed a fault in the run, if they may have."""
    if refused_at(graph.trace):
        return WHY_LEFT_OUT
    gaps = dict(_unstated_gaps(graph.trace)) | graph.trace.gaps
    needs: list[Gap] = ["steps", *(gap for rule in rules for gap in getattr(rule, "needs", ()))]
    for gap in needs:
        if gaps.get(gap):
            return gaps[gap]
    for rule in rules:
        if isinstance(rule, BuiltInRule) and rule.doubt and (doubt := rule.doubt(graph)):
            return doubt
    return None


def _unstated_gaps(trace: AgentTrace) -> Iterator[tuple[Gap, str]]:
    """Yield the gaps that a trace has but may not list, as when it was written by hand."""
    if trace.input is None:
        yield "input", "no input was recorded"
    if trace.output is None:
        yield "output", "no answer was recorded"
    if not all(map(arguments_recorded, trace.tool_calls)):
        yield "arguments", "some tool arguments were not recorded"
    if any(call.status == "requested" for call in trace.tool_calls):
        yield "results", "the outcome of a call was not recorded"
    if not trace.spans:
        yield "model_calls", "no model call was recorded"
