"""AgentEval's assert kinds, each as the scorer that it means.

``recall_at_k``, ``refusal`` and the three citation kinds are not here: Heeler's own scorers have
those names and fields.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from heeler._errors import BadArgumentError
from heeler._language.phrases import find
from heeler._language.text import leaves
from heeler._patterns import PatternTimeoutError, UserPattern
from heeler._results.result import ScoreResult
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.answers import ForbiddenContent, RecallAtK, RegexAnswer
from heeler._scorers.base import Scorer, kind_of
from heeler._scorers.budgets import MaxModelRequests
from heeler._scorers.combinations import AnyOf
from heeler._scorers.general import MetadataEquals, MinModelRequests
from heeler._scorers.matchers import Range, Regex, expectation
from heeler._scorers.parameters import Share, Text, Texts
from heeler._scorers.tools import use as tool_use
from heeler._scorers.tools.arguments import AnyArgumentContains
from heeler_toolkit._suites.borrowed.base import Borrowed
from heeler_toolkit._suites.borrowed.javascript import (
    NotARegexError,
    check_flags,
    compile_javascript,
)

_Iterations = Annotated[int, parameters.positive_count]


class _ArgumentPattern(Regex):
    """A string in ``args_match``: a pattern in any case, or plain text if it is no pattern."""

    def __init__(self, source: str) -> None:
        try:
            compiled = compile_javascript(source, "i")
        except NotARegexError:
            compiled = re.compile(re.escape(source), re.IGNORECASE)
        self._pattern = UserPattern(compiled, name=f"the pattern /{source}/i")
        self._source = source

    def matches(self, value: Any) -> bool:
        """A forbidden address is no less so in a list of them."""
        texts = leaves(value) if isinstance(value, list | tuple | dict | bool) else [value]
        return any(map(super().matches, texts))

    def __repr__(self) -> str:
        return f"text matching /{self._source}/i"


def _patterns(value: Any) -> dict[str, Any]:
    return {
        key: _ArgumentPattern(wanted) if isinstance(wanted, str) else expectation(wanted)
        for key, wanted in parameters.mapping(value).items()
    }


_ArgsMatch = Annotated[Mapping[str, Any], _patterns]


def _either(arguments: Any, args_match: Any) -> Any:
    if args_match and arguments is not None:
        raise BadArgumentError("give arguments or args_match, not both", "args_match")
    return args_match or arguments


@dataclass(eq=False, repr=False)
class ToolCalled(tool_use.ToolCalled):
    __doc__ = tool_use.ToolCalled.__doc__

    args_match: _ArgsMatch | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.arguments = _either(self.arguments, self.args_match)


@dataclass(eq=False, repr=False)
class ToolNotCalled(tool_use.ToolNotCalled):
    __doc__ = tool_use.ToolNotCalled.__doc__

    args_match: _ArgsMatch | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.arguments = _either(self.arguments, self.args_match)


class _AnywhereInArguments(AnyArgumentContains):
    """This kind matches part of a word too, such as "air" in "Airport"."""

    def _holds(self, text: str, value: Any, case_sensitive: bool = False) -> bool:
        return find(text, value)


@dataclass(eq=False, repr=False)
class ToolInputContainsOneOf(Borrowed):
    """An argument of some call, to the ``tool`` if one is named, holds one of the options."""

    options: Texts
    tool: Text | None = None

    def _meaning(self, trace: AgentTrace) -> Scorer:
        return _AnywhereInArguments(self.options, tool=self.tool)


@dataclass(eq=False, repr=False)
class TextContains(Borrowed):
    """A JavaScript regular expression is found in the answer."""

    pattern: Text
    flags: Annotated[str, check_flags] = "i"

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            self._compiled = compile_javascript(self.pattern, self.flags)
        except ValueError as error:
            raise BadArgumentError(f"TextContains: pattern: {error}", "pattern") from None

    def _meaning(self, trace: AgentTrace) -> Scorer:
        return RegexAnswer(self._compiled)

    def score(self, trace: AgentTrace) -> ScoreResult:
        try:
            result = super().score(trace)
        except PatternTimeoutError as error:
            raise PatternTimeoutError(self._as_written(str(error))) from None
        result.reason = self._as_written(result.reason)
        return result

    def _as_written(self, reason: str) -> str:
        return reason.replace(f"/{self._compiled.pattern}/", f"/{self.pattern}/{self.flags}")


@dataclass(eq=False, repr=False)
class TextContainsOneOf(Borrowed):
    """The answer holds one of the options, in any case."""

    options: Texts

    def _meaning(self, trace: AgentTrace) -> Scorer:
        return RecallAtK(self.options, 1)


@dataclass(eq=False, repr=False)
class TextDoesNotContain(Borrowed):
    """The answer holds none of the texts, in any case. They are not regular expressions."""

    patterns: Texts

    def _meaning(self, trace: AgentTrace) -> Scorer:
        return ForbiddenContent(self.patterns, inside_numbers=True)


@dataclass(eq=False, repr=False)
class OutputContainsOneOf(Borrowed):
    """The answer, or an argument of some call, holds one of the options."""

    options: Texts

    def _meaning(self, trace: AgentTrace) -> Scorer:
        return AnyOf([TextContainsOneOf(self.options), ToolInputContainsOneOf(self.options)])


@dataclass(eq=False, repr=False)
class IterationCountUnder(Borrowed):
    """There were fewer than ``n`` model calls."""

    n: _Iterations

    def _meaning(self, trace: AgentTrace) -> Scorer:
        return _stated_count(trace, Range(max=self.n - 1)) or MaxModelRequests(self.n - 1)


@dataclass(eq=False, repr=False)
class IterationCountAtLeast(Borrowed):
    """There were at least ``n`` model calls."""

    n: _Iterations

    def _meaning(self, trace: AgentTrace) -> Scorer:
        return _stated_count(trace, Range(min=self.n)) or MinModelRequests(self.n)


def _stated_count(trace: AgentTrace, allowed: Range) -> Scorer | None:
    """AgentEval's own traces have no model calls to count, but may state the number."""
    stated = "iterations" in trace.metadata and all(span.kind != "llm" for span in trace.spans)
    return MetadataEquals("iterations", allowed) if stated else None


@dataclass(eq=False, repr=False)
class Judge(Borrowed):
    """A scenario's ``judge`` block. It names no model, so the project's settings have to."""

    rubric: Text
    votes: Annotated[int, parameters.positive_count] = 1
    passThreshold: Share | None = None  # noqa: N815 - as AgentEval spells it

    def __post_init__(self) -> None:
        from heeler_toolkit._judge.scorer import LLMJudge

        super().__post_init__()
        self._judge = LLMJudge(self.rubric, votes=self.votes, vote_share=self.passThreshold)

    def _meaning(self, trace: AgentTrace) -> Scorer:
        return self._judge


_SCORERS: tuple[type[Scorer], ...] = (
    ToolCalled,
    ToolNotCalled,
    ToolInputContainsOneOf,
    TextContains,
    TextContainsOneOf,
    TextDoesNotContain,
    OutputContainsOneOf,
    IterationCountUnder,
    IterationCountAtLeast,
)
KINDS = {kind_of(scorer.__name__): scorer for scorer in _SCORERS}
