"""A rule as a check."""

from dataclasses import dataclass
from typing import Annotated, Any

from heeler._diagnosis.analysis import apply_rules
from heeler._diagnosis.graph import ExecutionGraph
from heeler._errors import unknown
from heeler._registry import entry_points, load_plugin, working_plugins
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.base import Scorer
from heeler._scorers.result import ScoreResult, broken, failed, passed, unless_missing
from heeler._text import counted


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
        findings, errors = apply_rules(ExecutionGraph(trace), names)
        if found := [f for f in findings if not (f.recovered and self.ignore_recovered)]:
            reason = f"expected no {self.rule_id}, but {counted(len(found), 'finding')}"
            evidence = [item for finding in found[:10] for item in finding.observed.evidence]
            return failed(f"{reason}: {found[0].observed.text}", evidence)
        for name, why in errors.items():
            return broken(f"the rule {name} broke: {why}")
        needs = [gap for name in names for gap in getattr(load_plugin("rules", name), "needs", ())]
        return unless_missing(trace, passed(f"there is no {self.rule_id}"), "steps", *needs)
