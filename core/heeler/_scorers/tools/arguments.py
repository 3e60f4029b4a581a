"""Checks on what a tool was called with.

Where a call to the tool went through, a failed or denied attempt with the right arguments does not
excuse it. Where none did, the attempts are judged. Arguments that are not a JSON object match
nothing, and arguments that were not recorded leave the check inconclusive.
"""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import KW_ONLY, dataclass
from itertools import chain, islice
from typing import Annotated, Any, Literal, Self

from heeler._errors import BadArgumentError, unknown
from heeler._language.text import leaves
from heeler._results.evidence import at_calls, trajectory
from heeler._results.result import (
    Evidence,
    ScoreResult,
    failed,
    inconclusive,
    passed,
    unless_missing,
)
from heeler._schema.trace import AgentTrace, ToolCall, arguments_recorded
from heeler._scorers.answers import TextSearch
from heeler._scorers.base import Scorer
from heeler._scorers.matchers import Exactly, Expected, ExpectedArguments, Matcher, show
from heeler._scorers.parameters import Text, Texts
from heeler._scorers.tools.calls import argument_diff, calls_to, has_arguments, judge_under_any_name
from heeler._text import counted, listing, quote

Occurrence = Literal["any", "first", "last", "all"] | int
_OCCURRENCES = ("any", "first", "last", "all")
_MOST_DIFFS = 10


def _occurrence(value: Any) -> Any:
    if value not in _OCCURRENCES and (not isinstance(value, int) or isinstance(value, bool)):
        raise ValueError(f"{unknown('value', value, _OCCURRENCES)} (or an index from 0)")
    return value


class _ArgumentCheck(Scorer):
    """Negated, such a check is a prohibition, which an attempt breaks even if it failed."""

    _attempts_suffice = False

    def _for_negation(self) -> Self:
        twin = copy(self)
        twin._attempts_suffice = not self._attempts_suffice
        return twin

    def _compare(
        self,
        trace: AgentTrace,
        tool: str,
        expected: Any,
        occurrence: Occurrence = "any",
        *,
        subset: bool = True,
    ) -> ScoreResult:
        def judge(trace: AgentTrace) -> ScoreResult:
            result = _judge(trace, tool, expected, occurrence, subset=subset)
            if not result.passed or self._attempts_suffice or isinstance(occurrence, int):
                return result
            attempts = calls_to(trace, tool)
            chosen, _ = _chosen(attempts, occurrence)
            right = [call for call in chosen if has_arguments(call, expected, subset=subset)]
            if not all(map(_was_rejected, right)):
                return result
            others, _ = _chosen([call for call in attempts if not _was_rejected(call)], occurrence)
            if any(has_arguments(call, expected, subset=subset) for call in others):
                return result
            diffs = (argument_diff(trace, call, expected, subset=subset) for call in others)
            return _unless_replaced(trace, result, right, others, chain.from_iterable(diffs))

        return judge_under_any_name(trace, judge, tool)


@dataclass(eq=False, repr=False)
class ArgumentCorrectness(_ArgumentCheck):
    """One call to the tool has all of the expected arguments.

    ``match_mode="exact"`` allows no others. ``occurrence`` says which call must: any, the first,
    the last, all of them, or the one at an index. Only an index can single out a failed attempt
    that another call made up for.
    """

    tool_name: Text
    expected_arguments: ExpectedArguments
    match_mode: Literal["subset", "exact"] = "subset"
    occurrence: Annotated[Occurrence, _occurrence] = "any"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.expected_arguments == {} and self.match_mode == "subset":
            problem = "expected_arguments is empty, so nothing would be checked"
            raise BadArgumentError(f"ArgumentCorrectness: {problem}", "expected_arguments")

    def _tools_named(self) -> list[str]:
        return [self.tool_name]

    def score(self, trace: AgentTrace) -> ScoreResult:
        subset = self.match_mode == "subset"
        return self._compare(
            trace, self.tool_name, self.expected_arguments, self.occurrence, subset=subset
        )


@dataclass(eq=False, repr=False)
class ToolArgEquals(_ArgumentCheck):
    """Some call to the tool has this value, or one that this matcher accepts, for the argument."""

    tool: Text
    arg: Text
    expected: Expected

    def _tools_named(self) -> list[str]:
        return [self.tool]

    def score(self, trace: AgentTrace) -> ScoreResult:
        return self._compare(trace, self.tool, {self.arg: Exactly(self.expected)})


@dataclass(eq=False, repr=False)
class ToolArgContains(TextSearch, _ArgumentCheck):
    """Some call to the tool has the text in the argument, at any depth."""

    tool: Text
    arg: Text
    expected: Text
    case_sensitive: bool = False

    def _tools_named(self) -> list[str]:
        return [self.tool]

    def score(self, trace: AgentTrace) -> ScoreResult:
        wanted = _Containing(self.expected, self.case_sensitive, self._holds)
        return self._compare(trace, self.tool, {self.arg: wanted})


@dataclass(eq=False, repr=False)
class AnyArgumentContains(TextSearch, _ArgumentCheck):
    """Some argument of some call, to the ``tool`` if one is named, holds one of the texts."""

    options: Texts
    _: KW_ONLY
    tool: Text | None = None

    def _tools_named(self) -> list[str]:
        return [self.tool] if self.tool else []

    def score(self, trace: AgentTrace) -> ScoreResult:
        calls = calls_to(trace, self.tool) if self.tool else trace.tool_calls
        right = []
        for call in calls:
            if option := self._option_in(call):
                reason = f"an argument of {call.name} contains {quote(option)}"
                result = passed(reason, at_calls(trace, [call]))
                if self._attempts_suffice or not _was_rejected(call):
                    return result
                right.append(call)
        if right:
            tools = {call.name for call in right}
            others = [call for call in calls if call.name in tools and not _was_rejected(call)]
            return _unless_replaced(trace, result, right, others, at_calls(trace, others))
        options = listing(map(quote, self.options))
        wanted = f"expected an argument of {self.tool or 'some tool'} to contain one of {options}"
        if unrecorded := [call for call in calls if not arguments_recorded(call)]:
            why = trace.gaps.get("arguments", "some arguments were not recorded")
            return inconclusive(f"{wanted}, but {why}", at_calls(trace, unrecorded))
        reason = wanted if calls else f"{wanted}, but {trajectory(trace)}"
        return unless_missing(trace, failed(reason, at_calls(trace, calls[:_MOST_DIFFS])), "steps")

    def _option_in(self, call: ToolCall) -> str | None:
        values = list(leaves(call.arguments))
        return next((o for o in self.options if any(self._holds(o, v) for v in values)), None)


class _Containing(Matcher):
    def __init__(self, text: str, case_sensitive: bool, holds: Callable[..., bool]) -> None:
        self._text = text
        self._case_sensitive = case_sensitive
        self._holds = holds

    def matches(self, value: Any) -> bool:
        return self._holds(self._text, value, self._case_sensitive)

    def __repr__(self) -> str:
        return f"text containing {quote(self._text)}"


def _judge(
    trace: AgentTrace,
    tool: str,
    expected: Any,
    occurrence: Occurrence = "any",
    *,
    subset: bool = True,
) -> ScoreResult:
    every_call = calls_to(trace, tool)
    calls, which = _chosen(every_call, occurrence)
    shown = show(expected)
    wanted = f"{which} to {tool} to have {'' if subset else 'exactly '}{shown}"
    if not calls:
        what = f"it has {counted(len(every_call), 'call')}" if every_call else trajectory(trace)
        return unless_missing(trace, failed(f"expected {wanted}, but {what}"), "steps")

    right = [call for call in calls if has_arguments(call, expected, subset=subset)]
    if right and (occurrence == "any" or len(right) == len(calls)):
        result = passed(f"{which} to {tool} has {shown}", at_calls(trace, right))
        return result if occurrence == "any" else unless_missing(trace, result, "steps")
    unrecorded = [call for call in calls if not arguments_recorded(call)]
    known = {id(call) for call in (*right, *unrecorded)}
    wrong = [call for call in calls if id(call) not in known]
    if unrecorded and (occurrence == "any" or not wrong):
        why = trace.gaps.get("arguments", "its arguments were not recorded")
        return inconclusive(f"expected {wanted}, but {why}", at_calls(trace, unrecorded))
    diffs = [argument_diff(trace, call, expected, subset=subset) for call in wrong[:_MOST_DIFFS]]
    nearest_first = [line for diff in sorted(diffs, key=len) for line in diff]
    result = failed(f"expected {wanted}", nearest_first, len(right) / len(calls))
    return unless_missing(trace, result, "steps") if occurrence == "any" else result


def _was_rejected(call: ToolCall) -> bool:
    return call.status in ("error", "denied")


def _unless_replaced(
    trace: AgentTrace,
    result: ScoreResult,
    rejected: list[ToolCall],
    others: list[ToolCall],
    differences: Iterable[Evidence],
) -> ScoreResult:
    """Return a pass that rests on rejected attempts, if no other call took their place."""
    if not others:
        return unless_missing(trace, result, "steps")
    evidence = [*islice(differences, _MOST_DIFFS), *at_calls(trace, rejected[:_MOST_DIFFS])]
    reason = f"{result.reason}, but only in an attempt that did not go through"
    if not all(map(arguments_recorded, others)):
        return inconclusive(f"{reason}, and another call's arguments were not recorded", evidence)
    if any(call.status == "ok" for call in others):
        return unless_missing(
            trace, failed(f"{reason}; the call that did differs", evidence), "steps"
        )
    return inconclusive(f"{reason}, and a call that differs may have", evidence)


def _chosen(calls: list[ToolCall], occurrence: Occurrence) -> tuple[list[ToolCall], str]:
    match occurrence:
        case "any":
            return calls, "a call"
        case "all":
            return calls, "every call"
        case "first":
            return calls[:1], "the first call"
        case "last":
            return calls[-1:], "the last call"
        case index:
            in_range = -len(calls) <= index < len(calls)
            return [calls[index]] if in_range else [], f"the call at index {index}"
