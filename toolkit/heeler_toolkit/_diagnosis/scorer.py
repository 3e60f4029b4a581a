"""A rule as a check."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any

from heeler._errors import unknown
from heeler._registry import entry_points, load_plugin, working_plugins
from heeler._results.result import ScoreResult, broken, failed, inconclusive, passed
from heeler._schema.spans import Gap
from heeler._schema.trace import AgentTrace, arguments_recorded
from heeler._scorers import parameters
from heeler._scorers.base import Scorer
from heeler._text import counted
from heeler_toolkit._diagnosis.analysis import apply_rules
from heeler_toolkit._diagnosis.findings import BuiltIn
from heeler_toolkit._diagnosis.graph import ExecutionGraph


def _rules_named(name: str) -> list[str]:
    if name in entry_points("rules"):
        return [name]
    categories: dict[str, list[str]] = {}
    for rule_id, rule in working_plugins("rules").items():
        categories.setdefault(getattr(rule, "category", ""), []).append(rule_id)
    categories.pop("", None)
    if name not in categories:
        raise ValueError(unknown("rule", name, [*entry_points("rules"), *categories]))
    return categories[name]


def known_rule(value: Any) -> str:
    _rules_named(name := parameters.text(value))
    return name


@dataclass(eq=False, repr=False)
class NoFinding(Scorer):
    """A rule of ``heeler analyze``, or a category of them, finds nothing.

    What the run recovered from counts too, unless ``ignore_recovered``.
    """

    rule_id: Annotated[str, known_rule]
    ignore_recovered: bool = False

    def score(self, trace: AgentTrace) -> ScoreResult:
        names = _rules_named(self.rule_id)
        findings, errors = apply_rules(graph := ExecutionGraph(trace), names)
        if found := [f for f in findings if not (f.recovered and self.ignore_recovered)]:
            reason = f"expected no {self.rule_id}, but {counted(len(found), 'finding')}"
            evidence = [item for finding in found[:10] for item in finding.observed.evidence]
            return failed(f"{reason}: {found[0].observed.text}", evidence)
        for name, why in errors.items():
            return broken(f"the rule {name} broke: {why}")
        rules = [load_plugin("rules", name, instantiate=True) for name in names]
        needs: list[Gap] = ["steps", *(gap for rule in rules for gap in getattr(rule, "needs", ()))]
        gaps = dict(_unstated_gaps(trace)) | trace.gaps
        doubts = chain(
            (gaps.get(gap) for gap in needs),
            (rule.doubt(graph) for rule in rules if isinstance(rule, BuiltIn) and rule.doubt),
        )
        if doubt := next(filter(None, doubts), None):
            return inconclusive(f"no {self.rule_id} was found, but {doubt}")
        return passed(f"there is no {self.rule_id}")


def _unstated_gaps(trace: AgentTrace) -> Iterator[tuple[Gap, str]]:
    """A trace that was written by hand need not say what it lacks."""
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
