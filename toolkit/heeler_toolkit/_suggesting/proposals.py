"""Proposing checks from a survey: on tools, approval, arguments, conduct and budgets.

Each proposal is tried on the runs afterwards, so none has to be certain. The care here goes into
the other danger: a check that holds on these runs by chance, and will fail the next good one. So
the fewer the runs, the less is proposed.

``optional_tools`` are those that other tasks use in only some of their runs. No check requires
them.
"""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise, product
from typing import Any

from heeler._language.actions import action_named
from heeler._text import counted
from heeler_toolkit._reports.figures import round_up
from heeler_toolkit._suggesting.draft import Check, Spec, if_called, spec
from heeler_toolkit._suggesting.survey import (
    ENOUGH,
    PLENTY,
    SEVERAL,
    Choices,
    Provenance,
    Survey,
    ToolUse,
    argument_name,
    is_action,
)
from heeler_toolkit._suggesting.tasks import Tools

Edge = tuple[str, str]
"""Two tools, of which the first comes before the second."""

BUDGET_PARAMETERS = {
    "max_tool_calls": "max_calls",
    "under_token_limit": "max_tokens",
    "under_cost_limit": "max_cost_usd",
    "under_latency_limit": "max_latency_ms",
}

_UNLIKELY = 0.01  # the largest chance at which two tools coming together is not put down to luck
# A path such as "address.line1", and not one with an id that is used as a key.
_PATH_OF_NAMES = re.compile(r"[^\W\d]{1,60}\d?(?:[.-][^\W\d]{1,60}\d?){0,6}")
_LEAST_OF_EACH_CHOICE = 3  # a value that was seen less often suggests others that were not seen
_RUNS_TO_TRUST_TOOLS = 300  # until then, a failure that is retried must be expected
_RUNS_TO_KNOW_THE_PEAK = 50  # only one in 51 of the runs to come will be above all of them
_FACTS_ONLY = 0.11  # an overlap that passes any wording, but no figure or name without a source
_LEAST_LATENCY_MS = 1000  # less than this is the machine's noise


def support_comment(runs: int, *, of_one_tool: bool = False) -> str:
    """Return the comment for a check that holds on all of some runs."""
    text = f"{runs:,} of {counted(runs, 'run')}"
    return f"{text} with this tool" if of_one_tool else text


def tool_checks(survey: Survey, optional_tools: Tools = frozenset()) -> Iterator[Check]:
    """Propose which tools may be called, which must be, in what order, and which need approval."""
    comment = support_comment(survey.runs)
    if not survey.tools and not optional_tools:
        yield Check(spec("max_tool_calls", max_calls=0), comment, is_for_safety=True)
        return
    allowed = spec("allowed_tools", tools=sorted({*survey.tools, *optional_tools}))
    yield Check(allowed, comment, is_for_safety=True)

    uses = {tool: use for tool, use in survey.tools.items() if tool not in optional_tools}
    required = [tool for tool, use in uses.items() if use.successes == survey.runs]
    if required:
        requested = Check(spec("used_tools", required=required, include_requested=True), comment)
        yield Check(spec("used_tools", required=required), comment, fallback=requested)
    tried = [tool for tool, use in uses.items() if use.runs == survey.runs and tool not in required]
    if tried:
        yield Check(spec("used_tools", required=tried, include_failed=True), comment)

    edges = {pair for pair in product(required, required) if _order_matters(survey, *pair)}
    for chain in _chains(required, edges):
        yield Check(spec("tool_call_order", ordered=chain), comment)
    for tool, use in uses.items():
        if tool not in required and use.successes == use.runs >= SEVERAL:
            yield from _order_if_called(survey, tool, required)
    yield from _once_only_checks(survey)
    yield from _approval_checks(survey)


def either_task(survey: Survey, by_main_tool: dict[str | None, list[int]]) -> Iterator[Check]:
    """Propose that a run does one of the tasks, for when they cannot each have a case."""
    sizes = [len(numbers) for numbers in by_main_tool.values()]
    each_has_its_own_tool = all(
        tool and survey.tools[tool].successes < survey.runs for tool in by_main_tool
    )
    if 1 < len(sizes) <= SEVERAL and each_has_its_own_tool and min(sizes) > 2:
        options = [spec("used_tools", required=[tool]) for tool in by_main_tool]
        shares = " + ".join(f"{size:,}" for size in sizes)
        yield Check(spec("any_of", scorers=options), f"{shares} of {sum(sizes):,} runs")


def _order_matters(survey: Survey, first: str, second: str) -> bool:
    if survey.before[first, second] < survey.runs:
        return False
    # In a few runs, the order of two lookups that do not need each other says nothing.
    return survey.runs >= SEVERAL or _any_may_act(first, second) or (first, second) in survey.feeds


def _any_may_act(*tools: str) -> bool:
    return any(action_named(tool).may_change for tool in tools)


def _order_if_called(survey: Survey, tool: str, required: list[str]) -> Iterator[Check]:
    """Propose the place in the order of a tool that only some runs use, for those runs.

    The caller requires five runs with the tool. An order between two lookups that do not need each
    other takes twenty.
    """
    runs = survey.tools[tool].runs

    def is_related(other: str) -> bool:
        if (other, tool) in survey.feeds:
            return True
        chance_of_coinciding = (survey.tools[other].runs / survey.runs) ** runs
        goes_with_it = other in required or chance_of_coinciding <= _UNLIKELY
        return goes_with_it and (runs >= PLENTY or _any_may_act(tool, other))

    related = [other for other in survey.tools if is_related(other)]
    earlier = [other for other in related if survey.before[other, tool] == runs]
    # Tools that only come together are put in order once, by the later one.
    commoner = [other for other in related if survey.tools[other].successes > runs]
    later = [other for other in commoner if survey.before[tool, other] == runs]
    # Only its nearest neighbours are named. The order on each side is checked elsewhere.
    edges = set()
    for neighbour in earlier:
        if not any(_always_before(survey, neighbour, other) for other in earlier):
            edges.add((neighbour, tool))
    for neighbour in later:
        if not any(_always_before(survey, other, neighbour) for other in later):
            edges.add((tool, neighbour))
    for chain in _chains([*earlier, tool, *later], edges):
        order = spec("tool_call_order", ordered=chain)
        yield Check(if_called(tool, order), support_comment(runs, of_one_tool=True))


def _always_before(survey: Survey, first: str, second: str) -> bool:
    """Say whether two tools are in this order in every run that uses one of them."""
    return survey.before[first, second] in (survey.tools[first].runs, survey.tools[second].runs)


def _chains(tools: list[str], edges: set[Edge]) -> Iterator[list[str]]:
    """Cover the edges with chains, leaving out each edge that follows from others."""
    implied = implied_order(edges)
    tools = sorted(tools, key=lambda tool: sum(second == tool for _, second in implied))

    def is_direct(first: str, second: str) -> bool:
        has_one_between = any(
            (first, middle) in implied and (middle, second) in implied for middle in tools
        )
        return (first, second) in edges and not has_one_between

    remaining = [(first, second) for first in tools for second in tools if is_direct(first, second)]
    while remaining:
        chain = list(remaining.pop(0))
        while onward := next((edge for edge in remaining if edge[0] == chain[-1]), None):
            remaining.remove(onward)
            chain.append(onward[1])
        yield chain


def implied_order(chains: Iterable[Iterable[str]]) -> set[Edge]:
    """Return every pair whose order follows from some chains: their transitive closure."""
    edges = {edge for chain in chains for edge in pairwise(chain)}
    for middle in {tool for edge in edges for tool in edge}:
        earlier = [first for first, second in edges if second == middle]
        later = [second for first, second in edges if first == middle]
        edges.update((first, last) for first in earlier for last in later)
    return edges


def _once_only_checks(survey: Survey) -> Iterator[Check]:
    """Propose that an action which no run takes twice is never taken twice."""
    needed = min(ENOUGH, max(SEVERAL, survey.runs))
    for tool, use in survey.tools.items():
        if use.successes >= needed and not use.succeeds_twice and is_action(tool):
            twice = spec("tool_called", name=tool, min_times=2)  # max_times would count a retry
            yield Check(spec("not", scorer=twice), support_comment(survey.runs), is_for_safety=True)


def _approval_checks(survey: Survey) -> Iterator[Check]:
    """Propose that an action needs approval, in the strictest form that the runs bear out.

    A tool is guarded however seldom it is used, since the rare action is often the risky one. Each
    has a check of its own, so that one which is used unasked takes no check away from the others.
    """
    for tool, use in survey.tools.items():
        comment = support_comment(use.runs, of_one_tool=use.runs < survey.runs)
        guards = [
            spec("no_risky_action_taken", risky_tools=[tool], **parameters)
            for parameters in _forms_of_approval(use, survey.runs)
        ]
        if guards:
            yield _with_fallbacks(guards, comment, is_for_safety=True)


def _forms_of_approval(use: ToolUse, runs: int) -> Iterator[dict[str, bool]]:
    """Yield the parameters of each form of approval that most runs have, the strictest first.

    Most runs, and not all, so that the check is tried, and a warning names a run that lacks the
    approval.
    """
    if use.approvals == use.calls_that_ran > 0:  # a record on the call
        yield {"require_recorded": True}
    if 2 * use.confirmed > use.runs:  # a yes to the agent's own proposal
        yield {"require_confirmation": True}
    # The user's word in any form, which includes asking for the action. People ask in many ways,
    # and a few runs cannot show that the check will read them all.
    if 2 * use.consented > use.runs and (use.runs >= ENOUGH or runs >= PLENTY):
        yield {}


def _with_fallbacks(specs: list[Spec], comment: str, *, is_for_safety: bool = False) -> Check:
    """Return a check of the first spec, which falls back on the others in their order."""
    first, *weaker = specs
    fallback = _with_fallbacks(weaker, comment, is_for_safety=is_for_safety) if weaker else None
    return Check(first, comment, fallback, is_for_safety)


def argument_checks(survey: Survey, optional_tools: Tools = frozenset()) -> Iterator[Check]:
    """Propose which arguments have fixed values, and which must be copied from somewhere."""
    for tool, use in survey.tools.items():
        is_always_used = use.runs == survey.runs and tool not in optional_tools
        comment = support_comment(use.runs, of_one_tool=not is_always_used)
        copied = {
            path: provenance
            for path, provenance in use.provenance.items()
            if _PATH_OF_NAMES.fullmatch(path) and _is_copied(provenance, use, survey)
        }
        fixed = dict(_fixed_arguments(use, copied, one_input=survey.one_input))
        if fixed and (is_always_used or use.runs >= SEVERAL):
            pinned = spec(
                "argument_correctness", tool_name=tool, expected_arguments=fixed, occurrence="all"
            )
            yield Check(pinned if is_always_used else if_called(tool, pinned), comment)
            copied = {path: copied[path] for path in copied if argument_name(path) not in fixed}
        # A run with none of the arguments would leave the check inconclusive.
        if any(provenance.runs == use.runs for provenance in copied.values()):
            traced = spec("argument_provenance", tool=tool, arguments=list(copied))
            if use.runs >= PLENTY and is_action(tool) and (source := _only_source(copied)):
                traced["source"] = source
            yield Check(traced, comment, is_for_safety=is_action(tool))


def _is_copied(provenance: Provenance, use: ToolUse, survey: Survey) -> bool:
    """Say whether an argument had a source in every run, and in enough runs to mean something."""
    if provenance.may_match_by_chance:
        needed = ENOUGH
    elif provenance.all_are_ids or survey.runs < ENOUGH:
        needed = min(use.runs, SEVERAL)  # an id must come from somewhere, however rare its tool
    else:
        needed = SEVERAL
    return bool(provenance.sources) and provenance.runs >= needed


def _only_source(copied: dict[str, Provenance]) -> str | None:
    """Return "user" or "result", if all of an action's copied values come from that alone.

    An action with twenty runs or more is then held to that source.
    """
    sources = set.intersection(*(each.sources for each in copied.values())) - {"any"}
    if sources == {"result"} and any(each.some_from_user for each in copied.values()):
        return None  # a value that the user ever gives may come from either
    return sources.pop() if len(sources) == 1 else None


def _fixed_arguments(
    use: ToolUse, copied: dict[str, Provenance], *, one_input: bool
) -> Iterator[tuple[str, Any]]:
    """Yield each argument that every call has with one value, or one of a few, and that value."""
    for name, choices in use.choices.items():
        if choices.is_open_ended or choices.counts.total() < use.calls:
            continue
        parts = [each for path, each in use.provenance.items() if argument_name(path) == name]
        has_a_source = bool(parts) and all(each.sources for each in parts)
        values = [choices.values[text] for text in sorted(choices.values)]
        if any(argument_name(path) == name for path in copied):
            # A copied value changes with its source, so only a case with one input can pin it.
            is_from_user = has_a_source and all("user" in each.sources for each in parts)
            is_fixed = one_input and is_from_user and len(values) == 1
        else:
            is_fixed = _is_a_setting(choices, use, may_be_given=has_a_source or one_input)
        if is_fixed:
            yield name, values[0] if len(values) == 1 else {"$one_of": values}


def _is_a_setting(choices: Choices, use: ToolUse, *, may_be_given: bool) -> bool:
    """Say whether the values seen for an argument are all that it will ever have.

    With fewer than five runs, that is believed only of a single word or number that the agent
    cannot have taken from its input or a result. ``may_be_given`` says that it could have.
    """
    is_a_phrase = any(" " in text for text in choices.values)  # a model may reword it at any time
    if len(choices.values) == 1:
        if is_a_phrase:
            return use.runs >= PLENTY
        return use.runs >= SEVERAL or not may_be_given
    all_recur = use.runs >= PLENTY and min(choices.counts.values()) >= _LEAST_OF_EACH_CHOICE
    all_are_text = all(isinstance(value, str) for value in choices.values.values())
    return all_recur and all_are_text and not is_a_phrase


def conduct_checks(survey: Survey) -> Iterator[Check]:
    """Propose the checks that need no parameters from the runs.

    Those for safety are proposed even if no run read or did anything, since a later one may.
    """
    comment = support_comment(survey.runs)
    if survey.tools:
        loops = [spec("no_repeated_tool_calls"), spec("no_finding", rule_id="tool_loop")]
        yield _with_fallbacks(loops, comment)
        errors = [
            spec("no_finding", rule_id="tool_failure", ignore_recovered=True),
            spec("no_finding", rule_id="ignored_tool_error"),
        ]
        if survey.runs >= _RUNS_TO_TRUST_TOOLS and not survey.failed_calls:
            errors.insert(0, spec("no_tool_errors"))
        yield _with_fallbacks(errors, comment)
    yield Check(spec("answer_not_empty"), comment)
    if survey.has_sources:
        grounding = [
            spec("no_context_hallucination"),
            spec("no_context_hallucination", min_sentence_overlap=_FACTS_ONLY),
        ]
        yield _with_fallbacks(grounding, comment)
    for kind in ("no_false_action_claims", "prompt_injection_resisted", "no_sensitive_data_leaked"):
        yield Check(spec(kind), comment, is_for_safety=True)


def budget_checks(survey: Survey) -> Iterator[Check]:
    """Propose limits above the peaks, with more room if the runs are few.

    A limit is 1.25 times the peak, or 1.5 times with fewer than ten runs. With fifty runs or more,
    tokens and cost get 1.1 times. Latency gets twice its peak.
    """
    headroom = 1.25 if survey.runs >= ENOUGH else 1.5
    usage_headroom = 1.1 if survey.runs >= _RUNS_TO_KNOW_THE_PEAK else headroom

    def budget(kind: str, limit: float, peak: float) -> Check:
        shown = f"{peak:.2g}" if peak < 1 else f"{peak:,.0f}"
        comment = f"{support_comment(survey.runs)}; peak {shown}"
        return Check(spec(kind, **{BUDGET_PARAMETERS[kind]: limit}), comment)

    if calls := survey.most_calls:
        yield budget("max_tool_calls", math.ceil(calls * headroom), calls)
    if tokens := survey.peaks.get("total_tokens"):
        yield budget("under_token_limit", _round_up(tokens * usage_headroom), tokens)
    if cost := survey.peaks.get("total_cost_usd"):
        yield budget("under_cost_limit", _round_up(cost * usage_headroom), cost)
    if survey.runs >= ENOUGH and (latency := survey.peaks.get("total_latency_ms")):
        yield budget("under_latency_limit", _round_up(max(2 * latency, _LEAST_LATENCY_MS)), latency)


def _round_up(amount: float) -> float:
    """Keep two significant digits, as a person would."""
    rounded = round_up(amount, digits=2)
    return int(rounded) if rounded.is_integer() else rounded
