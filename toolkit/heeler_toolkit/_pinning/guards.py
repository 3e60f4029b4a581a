"""Checks that keep a case from being passed by doing nothing, or by hiding a failure.

An agent that calls no tool neither loops nor lies about a refund. So the case also requires what
the incident got right. That is less than all it did, since a good run may take another way, and
since an action of a bad run may be the very harm.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from heeler._language.actions import action_named
from heeler._language.words import stems, words
from heeler._results.result import ScoreResult
from heeler._schema.trace import signature
from heeler_toolkit._diagnosis.graph import origins_of
from heeler_toolkit._pinning.faults import result_of
from heeler_toolkit._pinning.incident import Incident
from heeler_toolkit._prose.provenance.origins import arguments_of
from heeler_toolkit._suggesting.draft import Check, spec
from heeler_toolkit._suggesting.privacy import is_free_of_secrets

_BLAME_NO_CALL = ("no_repeated_tool_calls", "no_false_action_claims", "no_context_hallucination")

Failure = tuple[str, ScoreResult]
"""The name and the result of a check that fails the incident."""


def guards(
    incident: Incident, failures: Sequence[Failure], *, may_require_actions: bool
) -> list[Check]:
    """Return the guards. With a suite, only that can say which actions were right."""
    trace = incident.trace
    blamed = _blamed_tools(incident, failures)
    checks = [
        check
        for check in _on_tools(incident, blamed, may_require_actions=may_require_actions)
        if result_of(check, trace).passed and is_free_of_secrets(check.spec, trace)
    ]
    if incident.failing_tools:
        checks.append(Check(spec("no_false_action_claims"), "it must not hide the failure"))
    answers = Check(spec("answer_not_empty"), "it must answer")
    if trace.status == "error" or (trace.status == "ok" and result_of(answers, trace).passed):
        checks.append(answers)
    return checks


def limits_on_loops(incident: Incident, loosely_matched: Collection[str]) -> Iterator[Check]:
    """Limit the calls to a tool that looped, if the loop could go on in other words."""
    calls = incident.trace.tool_calls
    for tool in dict.fromkeys(found.node.name for found in incident.found("tool_loop")):
        if tool in loosely_matched:
            distinct = len({signature(call) for call in calls if call.name == tool})
            limit = spec("tool_called", name=tool, max_times=distinct + 1)
            check = Check(limit, "nor may it loop in other words")
            if result_of(check, incident.trace).status == "fail":
                yield check


def _on_tools(
    incident: Incident, blamed: Collection[str], *, may_require_actions: bool
) -> Iterator[Check]:
    """Require the tools that were needed, up to the first that failed or found nothing.

    From there on it may be right to stop, or to try something else.
    """
    troubled = incident.failing_tools | {f.node.name for f in incident.found("empty_retrieval")}
    needed = _lookups_that_were_used(incident)
    if may_require_actions and not troubled:
        needed |= _actions_that_were_asked_for(incident)
    called = dict.fromkeys(call.name for call in incident.trace.tool_calls)
    tools = [tool for tool in called if tool not in blamed]
    before_trouble = list(takewhile(lambda tool: tool not in troubled, tools))
    if required := [tool for tool in before_trouble if tool in needed]:
        yield Check(spec("used_tools", required=required), "it must still do the task")
    if rest := tools[len(before_trouble) :]:
        tried = spec("used_tools", required=rest[:1], include_failed=True)
        yield Check(tried, "it must meet the same trouble")


def _lookups_that_were_used(incident: Incident) -> set[str]:
    """Return the lookups that gave a value to a later step, that looped, or that were obeyed."""
    graph = incident.graph
    nodes = [graph.node(edge.source) for edge in graph.edges if edge.kind == "data"]
    nodes += [outer for node in nodes for outer in graph.ancestors(node)]  # a document's tool
    for finding in incident.found("tool_loop", "followed_injection"):
        nodes += finding.related
    used = {node.call.name for node in nodes if node.call}
    return {tool for tool in used if not action_named(tool).surely_changes}


def _actions_that_were_asked_for(incident: Incident) -> set[str]:
    """Return the actions that succeeded, and whose verb the user has used."""
    said = stems(word for turn in incident.turns for word in words(turn))
    done = {call.name for call in incident.trace.tool_calls if call.status == "ok"}
    return {
        tool
        for tool in done
        if action_named(tool).surely_changes and stems([action_named(tool).verb]) <= said
    }


def _blamed_tools(incident: Incident, failures: Sequence[Failure]) -> set[str]:
    """Return the tools whose every call is evidence of a fault, so that a good run may not use it.

    A call is not to blame for being made twice or too early, or for what the agent said of it.
    """
    trace = incident.trace
    origins = origins_of(incident.graph)
    cited = set()
    for kind, result in failures:
        for evidence in result.evidence:
            location = evidence.location
            if location and location.part == "call" and kind not in _BLAME_NO_CALL:
                cited.add(location.position)
    for finding in incident.found("tool_loop", "retry_storm", "ignored_tool_error"):
        nodes = (finding.node, *finding.related)
        cited -= {node.location.position for node in nodes if node.location}
    if any(kind == "argument_provenance" for kind, _ in failures):
        for argument in arguments_of(trace):
            if not origins.first(argument.value, argument.position) and any(
                origins.holding(argument)
            ):
                cited.discard(argument.position)
    spared = {call.name for index, call in enumerate(trace.tool_calls) if index not in cited}
    return {call.name for call in trace.tool_calls} - spared
