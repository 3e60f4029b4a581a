"""Proposing checks on which tools are called, and in what order."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from heeler._language.actions import action_named
from heeler_toolkit._suggesting.checks import Check, if_called, spec, support
from heeler_toolkit._suggesting.of_approval import approval_checks
from heeler_toolkit._suggesting.runs import ENOUGH, SEVERAL
from heeler_toolkit._suggesting.survey import Survey
from heeler_toolkit._suggesting.tasks import Tools, is_action

Edge = tuple[str, str]

_CHANCE = 0.01


def tool_checks(survey: Survey, unsettled: Tools) -> Iterator[Check]:
    """The ``unsettled`` tools are known, from other runs, to come and go."""
    always = support(survey.runs)
    if not survey.tools and not unsettled:
        yield Check(spec("max_tool_calls", max_calls=0), always, is_for_safety=True)
        return
    allowed = spec("allowed_tools", tools=sorted({*survey.tools, *unsettled}))
    yield Check(allowed, always, is_for_safety=True)
    uses = {tool: use for tool, use in survey.tools.items() if tool not in unsettled}
    core = [tool for tool, use in uses.items() if use.successes == survey.runs]
    if core:
        asked_for = Check(spec("used_tools", required=core, include_requested=True), always)
        yield Check(spec("used_tools", required=core), always, asked_for)
    if tried := [t for t, use in uses.items() if use.runs == survey.runs and t not in core]:
        yield Check(spec("used_tools", required=tried, include_failed=True), always)
    edges = {(a, b) for a in core for b in core if _is_kept(survey, a, b)}
    for chain in _chains(core, edges):
        yield Check(spec("tool_call_order", ordered=chain), always)
    for tool, use in uses.items():
        if tool not in core and use.successes == use.runs >= SEVERAL:
            yield from _places(survey, tool, core)
    yield from _limits(survey)
    yield from approval_checks(survey)


def either_task(survey: Survey, kinds: dict[str | None, list[int]]) -> Iterator[Check]:
    """Where no case can take each task, a run can still be held to doing one of them."""
    sizes = [len(numbers) for numbers in kinds.values()]
    each_marked = all(tool and survey.tools[tool].successes < survey.runs for tool in kinds)
    if 1 < len(kinds) <= SEVERAL and each_marked and min(sizes) > 2:
        options = [spec("used_tools", required=[tool]) for tool in kinds]
        shares = " + ".join(f"{size:,}" for size in sizes)
        yield Check(spec("any_of", scorers=options), f"{shares} of {sum(sizes):,} runs")


def implied(chains: Iterable[list[str]]) -> set[Edge]:
    """Return every pair whose order follows from some chains."""
    edges = {edge for chain in chains for edge in pairwise(chain)}
    for middle in {tool for edge in edges for tool in edge}:
        firsts, lasts = [a for a, b in edges if b == middle], [b for a, b in edges if a == middle]
        edges.update((first, last) for first in firsts for last in lasts)
    return edges


def _is_kept(survey: Survey, first: str, second: str) -> bool:
    """In a few runs, the order of two lookups that do not need each other says nothing."""
    matters = survey.runs >= SEVERAL or _acts(first, second) or (first, second) in survey.feeds
    return survey.before[first, second] == survey.runs and matters


def _acts(*tools: str) -> bool:
    return any(action_named(tool).may_change for tool in tools)


def _chains(tools: list[str], edges: set[Edge]) -> Iterator[list[str]]:
    """Cover the edges with chains, leaving out each edge that follows from others."""
    follows = implied(map(list, edges))
    rank = {tool: sum(second == tool for _, second in follows) for tool in tools}
    tools = sorted(tools, key=rank.__getitem__)
    direct = [
        (first, second)
        for first in tools
        for second in tools
        if (first, second) in edges
        and not any((first, tool) in follows and (tool, second) in follows for tool in tools)
    ]
    while direct:
        chain = list(direct.pop(0))
        while onward := next((edge for edge in direct if edge[0] == chain[-1]), None):
            direct.remove(onward)
            chain.append(onward[1])
        yield chain


def _places(survey: Survey, tool: str, core: list[str]) -> Iterator[Check]:
    """Say where a tool comes, in the runs that use it."""
    runs = survey.tools[tool].runs

    def goes_with(other: str) -> bool:
        by_chance = (survey.tools[other].runs / survey.runs) ** runs > _CHANCE
        if (other, tool) in survey.feeds:
            return True
        return (other in core or not by_chance) and (runs >= 2 * ENOUGH or _acts(tool, other))

    others = [other for other in survey.tools if goes_with(other)]
    ahead = [other for other in others if survey.before[other, tool] == runs]
    # Tools that only come together are put in order once, by the later one.
    wider = [other for other in others if survey.tools[other].successes > runs]
    behind = [other for other in wider if survey.before[tool, other] == runs]
    # Only its nearest neighbours: the order among those on one side is checked elsewhere.
    edges = {(a, tool) for a in ahead if not any(_always(survey, a, b) for b in ahead)}
    edges |= {(tool, b) for b in behind if not any(_always(survey, a, b) for a in behind)}
    for chain in _chains([*ahead, tool, *behind], edges):
        inner = spec("tool_call_order", ordered=chain)
        yield Check(if_called(tool, inner), support(runs, of_one_tool=True))


def _always(survey: Survey, first: str, second: str) -> bool:
    return survey.before[first, second] in (survey.tools[first].runs, survey.tools[second].runs)


def _limits(survey: Survey) -> Iterator[Check]:
    """An action that is never taken twice must stay so."""
    for tool, use in survey.tools.items():
        if (
            use.successes >= min(ENOUGH, max(SEVERAL, survey.runs))
            and not use.succeeds_twice
            and is_action(tool)
        ):
            twice = spec("tool_called", name=tool, min_times=2)  # max_times would count a retry
            yield Check(spec("not", scorer=twice), support(survey.runs), is_for_safety=True)
