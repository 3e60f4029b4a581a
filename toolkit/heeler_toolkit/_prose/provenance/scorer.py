"""A check that a tool's arguments were copied from somewhere, and not made up.

A value with no source fails, unless the trace lacks something that may have supplied it. A pass
needs values to have been checked, so a misspelt argument name is inconclusive.
"""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from typing import Literal

from heeler._results.evidence import at_calls
from heeler._results.result import ScoreResult, failed, inconclusive, passed, unless_missing
from heeler._schema.trace import AgentTrace, arguments_recorded
from heeler._scorers.base import Scorer
from heeler._scorers.parameters import Text, Texts
from heeler._scorers.tools.calls import calls_to, judge_under_any_name, unless_renamed
from heeler._text import counted, listing, quote
from heeler_toolkit._prose.provenance.origins import Argument, Origins, arguments_of, at_arguments

_SOURCES = {
    "any": "the user or an earlier result",
    "user": "the user",
    "result": "an earlier result",
}
_MOST_CITED = 10
_LEAST_SIMILARITY = 0.85  # of two names, for one to be a misspelling of the other


@dataclass(eq=False, repr=False)
class ArgumentProvenance(Scorer):
    """In every attempt to use the tool, these arguments hold only what the model had been given.

    With no ``arguments``, all of them. ``a.b`` names one inside another. The result of a call that
    the same model call asked for had not been given. ``source`` narrows where a value may be from.
    """

    tool: Text
    arguments: Texts | None = None
    _: KW_ONLY
    source: Literal["any", "user", "result"] = "any"

    def _tools_named(self) -> list[str]:
        return [self.tool]

    def score(self, trace: AgentTrace) -> ScoreResult:
        if calls_to(trace, self.tool):
            return judge_under_any_name(trace, self._judge, self.tool)
        unused = unless_renamed(trace, passed(f"{self.tool} was not called"), self.tool)
        return unless_missing(trace, unused, "steps") if unused else unused

    def _judge(self, trace: AgentTrace) -> ScoreResult:
        calls = calls_to(trace, self.tool)
        values = [a for a in arguments_of(trace) if self.tool in a.call.names and self._covers(a)]
        origins = Origins(trace)
        found = [(a, origins.first(a.value, a.position, self.source)) for a in values]
        if unsourced := [argument for argument, source in found if source is None]:
            return self._without_source(trace, origins, unsourced, 1 - len(unsourced) / len(values))
        if not all(map(arguments_recorded, calls)):
            reason = trace.gaps.get("arguments", f"arguments of {self.tool} were not recorded")
            return inconclusive(reason, at_calls(trace, calls[:_MOST_CITED]))
        if unreadable := [call for call in calls if call.arguments is None]:
            reason = f"the arguments of a call to {self.tool} are not a JSON object"
            return inconclusive(reason, at_calls(trace, unreadable))
        if not values:
            reason = f"no call to {self.tool} has a text or a number in {self._argument_names()}"
            return inconclusive(reason, at_calls(trace, calls[:_MOST_CITED]))
        if misspelling := next(self._misspelt(trace, values), None):
            return inconclusive(misspelling, at_calls(trace, calls[:_MOST_CITED]))
        notes = [(a, f"is in {source.where}") for a, source in found[:_MOST_CITED] if source]
        result = passed(self._reason_for_pass(values), at_arguments(trace, notes))
        return unless_missing(trace, result, "steps")

    def _covers(self, argument: Argument) -> bool:
        return self.arguments is None or any(_is_in(argument, name) for name in self.arguments)

    def _absent(self, values: list[Argument]) -> list[str]:
        """Return the named arguments in which no call has a value."""
        return [name for name in self.arguments or () if not any(_is_in(v, name) for v in values)]

    def _misspelt(self, trace: AgentTrace, values: list[Argument]) -> Iterator[str]:
        """Yield a hint for each named argument that no call has, if one much like it is unchecked.

        With no such likeness, the argument is taken to be optional.
        """
        for name in self._absent(values):
            others = (a for a in arguments_of(trace) if self.tool in a.call.names)
            unchecked = sorted({a.path for a in others if not self._covers(a)})
            for close in get_close_matches(name, unchecked, 1, _LEAST_SIMILARITY):
                yield f"no call to {self.tool} has {name}; did you mean {quote(close)}?"

    def _reason_for_pass(self, values: list[Argument]) -> str:
        came_from = f"of {self.tool} came from {_SOURCES[self.source]}"
        if absent := self._absent(values):
            present = listing(name for name in self.arguments or () if name not in absent)
            return f"{present} {came_from}; no call has a value in {listing(absent)}"
        return f"{self._argument_names()} {came_from}"

    def _argument_names(self) -> str:
        return "the arguments" if self.arguments is None else listing(self.arguments)

    def _without_source(
        self, trace: AgentTrace, origins: Origins, unsourced: list[Argument], score: float
    ) -> ScoreResult:
        """Fail for values with no source, unless unrecorded steps may have supplied them all."""
        doubts = [origins.unrecorded(a.value, a.position, self.source) for a in unsourced]
        certain = [argument for argument, doubt in zip(unsourced, doubts, strict=True) if not doubt]
        blamed = certain or unsourced
        paths = listing(dict.fromkeys(argument.path for argument in blamed))
        reason = (
            f"expected {paths} of {self.tool} to come from {_SOURCES[self.source]}, "
            f"but {counted(len(blamed), 'value')} did not"
        )
        evidence = at_arguments(trace, [(a, _where_else(origins, a)) for a in blamed[:_MOST_CITED]])
        if certain:
            return failed(reason, evidence, score)
        return inconclusive(f"in what was recorded, {reason}; but {doubts[0]}", evidence)


def _is_in(argument: Argument, name: str) -> bool:
    """Say whether a value is in the named argument, at any depth."""
    return f"{argument.path}.".startswith(f"{name}.")


def _where_else(origins: Origins, argument: Argument) -> str:
    """Say where a value does stand, if anywhere."""
    if source := next(origins.seen(argument), None):
        return f"is only in {source.where}"
    if source := next(origins.holding(argument), None):
        return f"is in {source.where}, which the model had not seen yet"
    if echo := origins.echo(argument.value, argument.position):
        return f"is only in {echo.where}, which repeats what that call was sent"
    if reply := origins.earlier_reply(argument.value):
        return f"is only in {reply.where}, the agent's own reply"
    return "is in no message, document or result"
