"""Leaving out each check, or part of one, that follows from others."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from heeler_toolkit._suggesting.checks import Check, Spec
from heeler_toolkit._suggesting.of_runs import BUDGETS
from heeler_toolkit._suggesting.of_tools import implied

_LISTS = {
    "used_tools": "required",
    "argument_provenance": "arguments",
    "no_risky_action_taken": "risky_tools",
}


def pruned(checks: Sequence[Check], inherited: Sequence[Check] = ()) -> list[Check]:
    """The ``inherited`` checks apply to the same runs, and stay as they are."""
    given = [check.spec for check in inherited if "optional" not in check.spec]
    orders = (c.spec for c in checks if c.kind == "tool_call_order" and "optional" not in c.spec)
    beside = [*given, *orders]
    rests = ((check, _rest(check.spec, given, beside)) for check in checks)
    known = [check.spec for check in inherited]
    return [replace(check, spec=rest) for check, rest in rests if rest and rest not in known]


def _rest(spec: Spec, given: list[Spec], beside: list[Spec]) -> Spec | None:
    kind = spec["kind"]
    alike = [other for other in given if other["kind"] == kind]
    if spec in alike:
        return None
    if kind == "tool_call_order":
        known = implied(other["ordered"] for other in alike)
        return None if known.issuperset(pairwise(spec["ordered"])) else spec
    if kind in BUDGETS:  # a task has its own only if that is much tighter
        limit = BUDGETS[kind]
        return None if any(2 * spec[limit] > other[limit] for other in alike) else spec
    if kind not in _LISTS:
        return spec
    key = _LISTS[kind]
    # An inherited check with fewer allowances, such as include_failed, says at least as much.
    as_strict = (o for o in alike if o.get("tool") == spec.get("tool") and _allows_no_more(o, spec))
    done = {name for other in as_strict for name in other[key]}
    if kind == "used_tools":
        done |= {tool for other in beside for tool in other.get("ordered", ())}
    rest = [name for name in spec[key] if name not in done]
    return spec | {key: rest} if rest else None


def _allows_no_more(one: Spec, other: Spec) -> bool:
    allowances = all(name in other for name in one if name.startswith("include_"))
    demands = all(name in one for name in other if name.startswith("require_"))
    return allowances and (demands or "require_recorded" in one)
