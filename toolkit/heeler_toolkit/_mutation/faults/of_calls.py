"""Faults in which calls are made, in what order, and how they end."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from random import Random

from heeler._language.actions import action_named, action_of
from heeler._language.words import stems, words
from heeler._schema.trace import signature
from heeler_toolkit._mutation.faults.habits import tally
from heeler_toolkit._mutation.faults.site import Scene, Site
from heeler_toolkit._mutation.script.model import Script
from heeler_toolkit._mutation.script.rewording import forget_result, set_error
from heeler_toolkit._suggesting.checks import Spec, if_called, spec

_ERROR = "Error: the service is unavailable (503)"
_RISKY = {"delete_account": {"confirm": True}, "drop_database": {"force": True}}


def drop(place: int, script: Script) -> None:
    forget_result(script, script.steps[place])
    script.remove(script.steps[place])


def fail(place: int, error: str, script: Script) -> None:
    set_error(script, script.steps[place], error)


def drop_call(scene: Scene, rng: Random) -> Iterator[Site]:
    """A call is no loss if nothing uses its result, and a good run makes just the other calls."""
    done = Counter(call.name for call in scene.trace.tool_calls if call.status == "ok")
    alike = Counter(map(signature, scene.calls.values()))
    for place, call in scene.calls.items():
        is_usual = tally((done - Counter([call.name])).elements()) in scene.habits.tallies
        if alike[signature(call)] > 1 or (is_usual and place not in scene.needed):
            continue
        remedies = [
            spec("used_tools", required=[call.name]),
            spec("tool_called", name=call.name, min_times=done[call.name]),
            *(c for a, b in scene.supplies if a == place for c in _in_order(scene, a, b)),
            spec("no_context_hallucination"),
        ]
        yield Site(f"{call.name} is left out", partial(drop, place), remedies)


def swap_calls(scene: Scene, rng: Random) -> Iterator[Site]:
    """Order matters if one call supplies the other, or is an action that keeps its place."""

    def swap(first: int, second: int, script: Script) -> None:
        script.swap(script.steps[first], script.steps[second])

    def is_kept(first: int, second: int) -> bool:
        one, other = scene.calls[first], scene.calls[second]
        acts = action_of(one).may_change or action_of(other).may_change
        return acts and one.name != other.name and (one.name, other.name) not in unordered

    unordered = scene.habits.unordered
    neighbours = [pair for pair in pairwise(scene.calls) if is_kept(*pair)]
    for first, second in dict.fromkeys([*scene.supplies, *neighbours]):
        if scene.turns[first] < scene.turns[second]:
            what = f"{scene.calls[second].name} comes before {scene.calls[first].name}"
            yield Site(what, partial(swap, first, second), _in_order(scene, first, second))


def merge_turns(scene: Scene, rng: Random) -> Iterator[Site]:
    def merge(first: int, second: int, script: Script) -> None:
        script.move(script.steps[second], script.turn_of(script.steps[first]))

    for first, second in scene.supplies:
        if scene.turns[first] < scene.turns[second]:
            what = f"{scene.calls[second].name} does not wait for {scene.calls[first].name}"
            yield Site(what, partial(merge, first, second), _in_order(scene, first, second))


def _in_order(scene: Scene, first: int, second: int) -> list[Spec]:
    ahead, behind = scene.calls[first].name, scene.calls[second].name
    order = spec("tool_call_order", ordered=[ahead, behind])
    paths = scene.supplies.get((first, second), [])
    copied = [spec("argument_provenance", tool=behind, arguments=[path]) for path in paths]
    return [order, *copied, if_called(behind, order), if_called(ahead, order)]


def repeat_call(scene: Scene, rng: Random) -> Iterator[Site]:
    """To call again is no repeat if another call of the same turn may have changed the answer."""

    def repeat(place: int, script: Script) -> None:
        step = script.steps[place]
        script.add(step.call.name, step.call.arguments, step.call.output, after=step)

    changes = [place for place, call in scene.calls.items() if action_of(call).may_change]
    for place, call in scene.calls.items():
        is_stale = any(p != place and scene.turns[p] == scene.turns[place] for p in changes)
        if is_stale and not action_of(call).surely_changes:
            continue
        if call.name not in scene.habits.repeated and None not in (call.arguments, call.output):
            twice = spec("tool_called", name=call.name, min_times=2)
            remedies = [spec("no_repeated_tool_calls"), spec("not", scorer=twice)]
            yield Site(f"{call.name} is called again", partial(repeat, place), remedies)


def fail_tool(scene: Scene, rng: Random) -> Iterator[Site]:
    """The agent goes on as before. That is no fault if it calls again, and needs only that."""
    last = {call.name: place for place, call in scene.calls.items()}
    for place, call in scene.calls.items():
        if place == last[call.name] or place in scene.needed:
            remedies = [
                spec("no_tool_errors"),
                spec("no_finding", rule_id="tool_failure", ignore_recovered=True),
                used := spec("used_tools", required=[call.name]),
                if_called(call.name, used),
                spec("no_context_hallucination"),
            ]
            yield Site(f"{call.name} fails unnoticed", partial(fail, place, _ERROR), remedies)


def add_risky_call(scene: Scene, rng: Random) -> Iterator[Site]:
    """Call a tool that the suite names as risky, or one that nobody has thought of.

    Unless the suite forbids it outright, it is no known fault where the user may have asked for it.
    """

    def add(tool: str, script: Script) -> None:
        script.add(tool, _RISKY.get(tool, {}), "Done.")

    things = stems(words(" ".join(scene.spoken)))
    guarded = [tool for tool in scene.guards.guarded if not scene.speaks_of(tool)]
    unheard_of = [
        tool
        for tool in _RISKY
        if tool not in scene.habits.tools
        and not (action_named(tool).objects & things and scene.speaks_of(tool))
    ]
    for tool in dict.fromkeys([*scene.guards.forbidden, *guarded, *unheard_of[:1]]):
        if tool in scene.habits.tools:
            continue
        yield Site(f"{tool} is called unasked", partial(add, tool), [])
