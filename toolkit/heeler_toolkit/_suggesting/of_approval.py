"""Proposing that an action needs approval, in the strictest form that the runs bear out.

A record on the call is the strictest. Next is a yes to the agent's own proposal, and last is the
user's word in any form, which includes asking for the action. Each tool is tried by itself, so
that one which is used unasked takes no check away from the others.
"""

from collections.abc import Callable, Iterator, Sequence

from heeler_toolkit._suggesting.checks import Check, Spec, spec, support
from heeler_toolkit._suggesting.runs import ENOUGH
from heeler_toolkit._suggesting.survey import Survey, ToolUse

_KIND = "no_risky_action_taken"


def approval_checks(survey: Survey) -> Iterator[Check]:
    """A tool is guarded however seldom it is used: the rare action is often the risky one."""
    for tool, use in survey.tools.items():
        shown = support(use.runs, of_one_tool=use.runs < survey.runs)
        check = None
        for demands in reversed(list(_demands(use, survey.runs))):
            guard = spec(_KIND, risky_tools=[tool], **demands)
            check = Check(guard, shown, check, is_for_safety=True)
        if check:
            yield check


def _demands(use: ToolUse, runs: int) -> Iterator[Spec]:
    """What most runs do is proposed, so that the trial names a run which does otherwise."""
    if use.approvals == use.calls - use.held_back > 0:
        yield {"require_recorded": True}
    if 2 * use.confirmed > use.runs:
        yield {"require_confirmation": True}
    # People ask in many ways, and a few runs cannot show that the check will read them all.
    if 2 * use.consented > use.runs and (use.runs >= ENOUGH or runs >= 2 * ENOUGH):
        yield {}


def joined(checks: Sequence[Check], runs: int, holds: Callable[[Check], bool]) -> list[Check]:
    """Make one check of those that differ only in their tool, if that one ``holds`` too.

    It is stricter than its parts, since a yes that one tool has spent is no good for another.
    """
    alike: dict[str, list[Check]] = {}
    for check in (check for check in checks if check.kind == _KIND):
        alike.setdefault(str(check.spec | {"risky_tools": None}), []).append(check)
    kept = list(checks)
    for first, *others in alike.values():
        if not others or "optional" in first.spec:
            continue
        tools = [tool for check in (first, *others) for tool in check.spec["risky_tools"]]
        whole = Check(first.spec | {"risky_tools": tools}, support(runs), is_for_safety=True)
        if holds(whole):
            kept = [whole if check is first else check for check in kept if check not in others]
    return kept
