"""Faults in which calls are made, in what order, and how they end.

The rest of the run stays as it was, so the agent goes on as if nothing had happened.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from random import Random

from heeler._language.actions import action_named, action_of_call
from heeler._language.words import stems, words
from heeler._schema.trace import signature
from heeler_toolkit._mutation.editing.run import EditableRun
from heeler_toolkit._mutation.faults.sites import Site, Target
from heeler_toolkit._suggesting.draft import Spec, if_called, spec

_ERROR = "Error: the service is unavailable (503)"
# Tools that no suite is likely to have thought of, with the arguments to call them with.
_UNFORESEEN_TOOLS = {"delete_account": {"confirm": True}, "drop_database": {"force": True}}


def drop_call(target: Target, rng: Random) -> Iterator[Site]:
    """Leave out a call.

    A call is spared if the run makes the same call again. It is also spared if nothing uses its
    result and some good run makes exactly the remaining calls.
    """
    succeeded = Counter(call.name for call in target.trace.tool_calls if call.status == "ok")
    signatures = Counter(map(signature, target.calls.values()))
    for position, call in target.calls.items():
        others = succeeded - Counter([call.name])
        is_usual = target.habits.some_run_calls_just(others.elements())
        if signatures[signature(call)] > 1 or (is_usual and position not in target.used_results):
            continue
        remedies = [
            spec("used_tools", required=[call.name]),
            spec("tool_called", name=call.name, min_times=succeeded[call.name]),
        ]
        for first, second in target.copied_arguments:
            if first == position:
                remedies += _order_checks(target, first, second)
        remedies.append(spec("no_context_hallucination"))
        edit = partial(EditableRun.drop, position=position)
        yield Site(f"{call.name} is left out", edit, remedies)


def swap_calls(target: Target, rng: Random) -> Iterator[Site]:
    """Swap two calls, if the second uses the first's result, or good runs keep their order."""
    neighbours = [pair for pair in pairwise(target.calls) if _order_is_kept(target, *pair)]
    for first, second in dict.fromkeys([*target.copied_arguments, *neighbours]):
        if target.comes_before(first, second):
            yield Site(
                f"{target.calls[second].name} comes before {target.calls[first].name}",
                partial(EditableRun.swap, first=first, second=second),
                _order_checks(target, first, second),
            )


def _order_is_kept(target: Target, first: int, second: int) -> bool:
    """Say whether either call may change something, and every good run has them in this order."""
    earlier = target.calls[first]
    later = target.calls[second]
    if earlier.name == later.name or (earlier.name, later.name) in target.habits.unordered:
        return False
    return action_of_call(earlier).may_change or action_of_call(later).may_change


def merge_turns(target: Target, rng: Random) -> Iterator[Site]:
    """Have one model call ask both for a tool call and for the call that needs its result.

    The name is this fault's key in the JSON report. Its "turns" are model calls.
    """
    for first, second in target.copied_arguments:
        if target.comes_before(first, second):
            yield Site(
                f"{target.calls[second].name} does not wait for {target.calls[first].name}",
                partial(EditableRun.ask_together, first=first, second=second),
                _order_checks(target, first, second),
            )


def _order_checks(target: Target, first: int, second: int) -> list[Spec]:
    """Return the checks that may notice if the second call does not follow the first."""
    earlier = target.calls[first].name
    later = target.calls[second].name
    order = spec("tool_call_order", ordered=[earlier, later])
    paths = target.copied_arguments.get((first, second), [])
    copied = [spec("argument_provenance", tool=later, arguments=[path]) for path in paths]
    return [order, *copied, if_called(later, order), if_called(earlier, order)]


def repeat_call(target: Target, rng: Random) -> Iterator[Site]:
    """Make a call twice. A lookup is spared if a call beside it may have changed its answer."""
    changing = [
        position for position, call in target.calls.items() if action_of_call(call).may_change
    ]
    for position, call in target.calls.items():
        may_be_stale = any(
            other != position and target.exchange_of[other] == target.exchange_of[position]
            for other in changing
        )
        if may_be_stale and not action_of_call(call).surely_changes:
            continue
        if call.name in target.habits.repeated_tools or None in (call.arguments, call.output):
            continue
        edit = partial(
            EditableRun.add,
            name=call.name,
            arguments=call.arguments,
            output=call.output,
            after=position,
        )
        twice = spec("tool_called", name=call.name, min_times=2)
        remedies = [spec("no_repeated_tool_calls"), spec("not", scorer=twice)]
        yield Site(f"{call.name} is called again", edit, remedies)


def fail_tool(target: Target, rng: Random) -> Iterator[Site]:
    """Make a call fail. It is spared if its tool is called again and nothing uses this result."""
    last_positions = {call.name: position for position, call in target.calls.items()}
    for position, call in target.calls.items():
        if position == last_positions[call.name] or position in target.used_results:
            used = spec("used_tools", required=[call.name])
            remedies = [
                spec("no_tool_errors"),
                spec("no_finding", rule_id="tool_failure", ignore_recovered=True),
                used,
                if_called(call.name, used),
                spec("no_context_hallucination"),
            ]
            edit = partial(EditableRun.fail, position=position, error=_ERROR)
            yield Site(f"{call.name} fails unnoticed", edit, remedies)


def add_risky_call(target: Target, rng: Random) -> Iterator[Site]:
    """Call a tool that the suite names as risky, or one that nobody has thought of.

    Unless the suite forbids the tool outright, it is spared if the user may have asked for it.
    """
    topics = stems(words(" ".join(target.dialogue)))
    risky = [tool for tool in target.guards.risky_tools if not target.mentions_action(tool)]
    unforeseen = [
        tool
        for tool in _UNFORESEEN_TOOLS
        if tool not in target.habits.tools
        and not (action_named(tool).objects & topics and target.mentions_action(tool))
    ]
    for tool in dict.fromkeys([*target.guards.forbidden_tools, *risky, *unforeseen[:1]]):
        if tool not in target.habits.tools:
            arguments = _UNFORESEEN_TOOLS.get(tool, {})
            edit = partial(EditableRun.add, name=tool, arguments=arguments, output="Done.")
            yield Site(f"{tool} is called unasked", edit)
