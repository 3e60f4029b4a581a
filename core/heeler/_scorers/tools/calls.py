"""Finding a run's calls, and comparing their arguments with what was expected."""

from collections.abc import Callable, Collection, Container, Iterable
from typing import Any

from msgspec.structs import replace

from heeler._schema.calls import arguments_recorded
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.evidence import at_call, at_calls
from heeler._scorers.matchers import differences, equals
from heeler._scorers.result import (
    Evidence,
    ScoreResult,
    inconclusive,
)
from heeler._scorers.tools.names import may_be
from heeler._text import quote


def calls_to(trace: AgentTrace, *names: str) -> list[ToolCall]:
    return [call for call in trace.tool_calls if is_to(call, names)]


def is_to(call: ToolCall, names: Container[str]) -> bool:
    """Say whether a call is to one of the tools, each named with or without its namespace."""
    return call.name in names or call.names[-1] in names


def unless_renamed(
    trace: AgentTrace, result: ScoreResult, *names: str, among: Iterable[ToolCall] | None = None
) -> ScoreResult:
    """Doubt a pass that rests on no call having the names, if one may be such a tool renamed.

    ``among`` holds the calls that would matter if they were, and is every call by default.
    """
    if not result.passed:
        return result
    found = _renamed(trace, names, trace.tool_calls if among is None else among)
    return _doubt_about(trace, found) if found else result


def under_any_name(
    trace: AgentTrace, judge: Callable[[AgentTrace], ScoreResult], *names: str
) -> ScoreResult:
    """Judge a trace, and doubt a pass that would not stand if like names meant these tools."""
    result = judge(trace)
    found = _renamed(trace, names, trace.tool_calls) if result.passed else []
    if not found:
        return result
    meant = {id(call): replace(call, name=name, namespace=None) for call, name in found}
    calls = [meant.get(id(call), call) for call in trace.tool_calls]
    return result if judge(replace(trace, tool_calls=calls)).passed else _doubt_about(trace, found)


def _renamed(
    trace: AgentTrace, names: Collection[str], calls: Iterable[ToolCall]
) -> list[tuple[ToolCall, str]]:
    """Return each call that has none of the names, with the one that it may stand for."""
    found = []
    for call in calls:
        if not is_to(call, names):
            found += [(call, name) for name in names if may_be(trace, call, name)][:1]
    return found


def _doubt_about(trace: AgentTrace, found: list[tuple[ToolCall, str]]) -> ScoreResult:
    pairs = dict.fromkeys((call.names[-1], name) for call, name in found)
    doubts = "; ".join(f"{called} was called, and may be {name}" for called, name in pairs)
    remedy = "if it is, write the name as it is called"
    if trace.tools_offered is None:
        remedy += ", and if not, a record of the tools offered would show that"
    return inconclusive(f"{doubts}: {remedy}", at_calls(trace, (call for call, _ in found)))


def has_arguments(call: ToolCall, expected: Any, *, subset: bool = True) -> bool | None:
    """Say whether a call's arguments match, or None if they were not recorded."""
    if expected is None:
        return True
    if not arguments_recorded(call):
        return None
    return call.arguments is not None and equals(expected, call.arguments, subset=subset)


def argument_diff(
    trace: AgentTrace, call: ToolCall, expected: Any, *, subset: bool = True
) -> list[Evidence]:
    if call.arguments is None:
        problem = f"the arguments are not a JSON object: {quote(call.raw_arguments)}"
        return [at_call(trace, call, problem if arguments_recorded(call) else None)]
    lines = differences(expected, call.arguments, subset=subset) if expected is not None else ()
    return [at_call(trace, call, line) for line in lines] or [at_call(trace, call)]
