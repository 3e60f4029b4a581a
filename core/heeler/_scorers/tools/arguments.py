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
_OCCURRENCES: dict[Occurrence, str] = {
    "any": "a call",
    "first": "the first call",
    "last": "the last call",
    "all": "every call",
}
_MOST_DIFFS = 10


def _occurrence(value: Any) -> Any:
    names = list(map(str, _OCCURRENCES))
    if value not in names and (not isinstance(value, int) or isinstance(value, bool)):
        raise ValueError(f"{unknown('value', value, names)} (or an index from 0)")
    return value


@dataclass(slots=True)
class _Wanted:
    """The arguments that a check expects, and which of a tool's calls must have them."""

    tool: str
    arguments: Any
    occurrence: Occurrence = "any"
    subset: bool = True

    def choose(self, calls: list[ToolCall]) -> list[ToolCall]:
        if self.occurrence in ("any", "all"):
            return calls
        index = self.occurrence
        if isinstance(index, str):
            index = 0 if index == "first" else -1
        return [calls[index]] if -len(calls) <= index < len(calls) else []

    def is_met_by(self, call: ToolCall) -> bool | None:
        return has_arguments(call, self.arguments, subset=self.subset)

    def diff(self, trace: AgentTrace, call: ToolCall) -> list[Evidence]:
        return argument_diff(trace, call, self.arguments, subset=self.subset)


class _ArgumentCheck(Scorer):
    """Negated, such a check is a prohibition, which an attempt breaks even if it failed."""

    _attempts_suffice = False

    def _for_negation(self) -> Self:
        negated = copy(self)
        negated._attempts_suffice = not self._attempts_suffice
        return negated

    def _compare(self, trace: AgentTrace, wanted: _Wanted) -> ScoreResult:
        return judge_under_any_name(trace, lambda t: self._judge(t, wanted), wanted.tool)

    def _judge(self, trace: AgentTrace, wanted: _Wanted) -> ScoreResult:
        """Judge every attempt, and then doubt a pass that rests on rejected attempts alone."""
        attempts = calls_to(trace, wanted.tool)
        result = _judge_attempts(trace, attempts, wanted)
        if not result.passed or self._attempts_suffice or isinstance(wanted.occurrence, int):
            return result
        accepted = [call for call in attempts if not _was_rejected(call)]
        if len(accepted) == len(attempts):
            return result
        right = list(filter(wanted.is_met_by, wanted.choose(attempts)))
        others = wanted.choose(accepted)
        if not all(map(_was_rejected, right)) or any(map(wanted.is_met_by, others)):
            return result
        diffs = chain.from_iterable(wanted.diff(trace, call) for call in others)
        return _unless_replaced(trace, result, right, others, diffs)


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
        wanted = _Wanted(self.tool_name, self.expected_arguments, self.occurrence, subset)
        return self._compare(trace, wanted)


@dataclass(eq=False, repr=False)
class ToolArgEquals(_ArgumentCheck):
    """Some call to the tool has this value, or one that this matcher accepts, for the argument."""

    tool: Text
    arg: Text
    expected: Expected

    def _tools_named(self) -> list[str]:
        return [self.tool]

    def score(self, trace: AgentTrace) -> ScoreResult:
        return self._compare(trace, _Wanted(self.tool, {self.arg: Exactly(self.expected)}))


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
        matcher = _Containing(self.expected, self.case_sensitive, self._holds)
        return self._compare(trace, _Wanted(self.tool, {self.arg: matcher}))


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
        for option in self.options:
            if any(self._holds(option, value) for value in values):
                return option
        return None


@dataclass(eq=False, repr=False)
class _Containing(Matcher):
    text: str
    case_sensitive: bool
    holds: Callable[..., bool]

    def matches(self, value: Any) -> bool:
        return self.holds(self.text, value, self.case_sensitive)

    def __repr__(self) -> str:
        return f"text containing {quote(self.text)}"


def _judge_attempts(trace: AgentTrace, attempts: list[ToolCall], wanted: _Wanted) -> ScoreResult:
    """Judge a tool's calls by their arguments, whatever became of them."""
    calls = wanted.choose(attempts)
    which = _OCCURRENCES.get(wanted.occurrence) or f"the call at index {wanted.occurrence}"
    shown = show(wanted.arguments)
    any_will_do = wanted.occurrence == "any"
    right = list(filter(wanted.is_met_by, calls))
    if right and (any_will_do or len(right) == len(calls)):
        result = passed(f"{which} to {wanted.tool} has {shown}", at_calls(trace, right))
        return result if any_will_do else unless_missing(trace, result, "steps")

    exactly = "" if wanted.subset else "exactly "
    reason = f"expected {which} to {wanted.tool} to have {exactly}{shown}"
    if not calls:
        what = f"it has {counted(len(attempts), 'call')}" if attempts else trajectory(trace)
        return unless_missing(trace, failed(f"{reason}, but {what}"), "steps")
    unrecorded = [call for call in calls if not arguments_recorded(call)]
    not_wrong = {id(call) for call in (*right, *unrecorded)}
    wrong = [call for call in calls if id(call) not in not_wrong]
    if unrecorded and (any_will_do or not wrong):
        why = trace.gaps.get("arguments", "its arguments were not recorded")
        return inconclusive(f"{reason}, but {why}", at_calls(trace, unrecorded))
    diffs = [wanted.diff(trace, call) for call in wrong[:_MOST_DIFFS]]
    nearest_first = [line for diff in sorted(diffs, key=len) for line in diff]
    result = failed(reason, nearest_first, len(right) / len(calls))
    return unless_missing(trace, result, "steps") if any_will_do else result


def _was_rejected(call: ToolCall) -> bool:
    return call.status in ("error", "denied")


def _unless_replaced(
    trace: AgentTrace,
    result: ScoreResult,
    rejected: list[ToolCall],
    others: list[ToolCall],
    differences: Iterable[Evidence],
) -> ScoreResult:
    """Doubt or fail a pass that rests on rejected attempts, if other calls took their place."""
    if not others:
        return unless_missing(trace, result, "steps")
    evidence = [*islice(differences, _MOST_DIFFS), *at_calls(trace, rejected[:_MOST_DIFFS])]
    reason = f"{result.reason}, but only in an attempt that did not go through"
    if not all(map(arguments_recorded, others)):
        return inconclusive(f"{reason}, and another call's arguments were not recorded", evidence)
    if any(call.status == "ok" for call in others):
        result = failed(f"{reason}; the call that did differs", evidence)
        return unless_missing(trace, result, "steps")
    return inconclusive(f"{reason}, and a call that differs may have", evidence)
