"""Leaving out each check, or part of one, that follows from others.

A task's runs also meet the checks of the case that takes every run, so its own case need only say
what is stricter. Nothing follows from an optional check, since a run can pass without it.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from heeler_toolkit._suggesting.draft import Check, Spec
from heeler_toolkit._suggesting.proposals import BUDGET_PARAMETERS, implied_order

# The checks that can be pruned in part, and their parameter in which each item must hold.
_LIST_PARAMETERS = {
    "used_tools": "required",
    "argument_provenance": "arguments",
    "no_risky_action_taken": "risky_tools",
}


def pruned(checks: Sequence[Check], inherited: Sequence[Check] = ()) -> list[Check]:
    """Return what some checks add to the ``inherited`` ones, which apply to the same runs."""
    inherited_specs = [check.spec for check in inherited]
    binding = [spec for spec in inherited_specs if "optional" not in spec]
    # An order of calls requires each of its tools, so `used_tools` need not name them too.
    ordered_tools = {
        tool
        for check in (*inherited, *checks)
        if check.kind == "tool_call_order" and "optional" not in check.spec
        for tool in check.spec["ordered"]
    }
    kept = []
    for check in checks:
        remainder = _remainder(check.spec, binding, ordered_tools)
        if remainder and remainder not in inherited_specs:
            kept.append(replace(check, spec=remainder))
    return kept


def _remainder(spec: Spec, inherited: list[Spec], ordered_tools: set[str]) -> Spec | None:
    """Return the part of a check that does not follow from the others, if there is any."""
    kind = spec["kind"]
    same_kind = [other for other in inherited if other["kind"] == kind]
    if spec in same_kind:
        return None
    if kind == "tool_call_order":
        known = implied_order(other["ordered"] for other in same_kind)
        return None if known.issuperset(pairwise(spec["ordered"])) else spec
    if limit := BUDGET_PARAMETERS.get(kind):
        is_much_tighter = all(2 * spec[limit] <= other[limit] for other in same_kind)
        return spec if is_much_tighter else None
    if parameter := _LIST_PARAMETERS.get(kind):
        covered = set(ordered_tools) if kind == "used_tools" else set()
        for other in same_kind:
            if other.get("tool") == spec.get("tool") and _is_as_strict(other, spec):
                covered.update(other[parameter])
        remaining = [name for name in spec[parameter] if name not in covered]
        return spec | {parameter: remaining} if remaining else None
    return spec


def _is_as_strict(spec: Spec, other: Spec) -> bool:
    """Say whether a check is at least as strict as another, judging by their options.

    An ``include_*`` option loosens a check, and a ``require_*`` option tightens it.
    """
    allows_no_more = all(name in other for name in spec if name.startswith("include_"))
    demands_as_much = all(name in spec for name in other if name.startswith("require_"))
    return allows_no_more and (demands_as_much or "require_recorded" in spec)
