"""What an adapter needs to write another tool's checks in terms of Heeler's own.

A check that writes its own ``score`` is treated as a user's check is: once it has read any steps,
it cannot pass on a trace that may lack some. A ``DerivedScorer`` has no ``score`` of its own, so
its verdicts are exactly those of the scorer that it stands for. Adapters import these classes from
``heeler_toolkit.suite_formats``.
"""

from abc import abstractmethod
from copy import copy
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from heeler._language.phrases import find
from heeler._language.text import leaves
from heeler._patterns import TranslatedPattern, UserPattern
from heeler._results.result import ScoreResult
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.answers import RegexAnswer
from heeler._scorers.base import Scorer
from heeler._scorers.matchers import Regex
from heeler._scorers.tools.arguments import AnyArgumentContains

PositiveCount = Annotated[int, parameters.positive_count]


class DerivedScorer(Scorer):
    """A check with a name and fields of its own, which leaves the judging to another scorer."""

    critical_by_default: ClassVar[bool] = False
    _is_negated = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._critical_by_default = cls.critical_by_default

    @abstractmethod
    def meaning(self, trace: AgentTrace) -> Scorer:
        """Return the scorer that judges this trace."""

    def reword(self, result: ScoreResult, trace: AgentTrace) -> None:
        """Change the reason or the evidence of that scorer's result, if they need it."""

    def score(self, trace: AgentTrace) -> ScoreResult:
        scorer = self.meaning(trace)
        if self._is_negated:
            scorer = scorer._for_negation()
        result = scorer.score(trace)
        self.reword(result, trace)
        return result

    def _for_negation(self) -> Self:
        twin = copy(self)
        twin._is_negated = not self._is_negated
        return twin


class TranslatedRegex(Regex):
    """A matcher for a pattern of another language, which is run with the usual time limit.

    Messages show the ``pattern`` and its ``flags``. What is run is the ``translation``, in the
    syntax of the ``regex`` package. In a list or a mapping, any one value may match.
    """

    def __init__(self, pattern: str, flags: str, translation: str) -> None:
        self._translated = TranslatedPattern(translation, shown=f"/{pattern}/{flags}")
        self._pattern = UserPattern(self._translated)

    def matches(self, value: Any) -> bool:
        texts = leaves(value) if isinstance(value, list | tuple | dict | bool) else [value]
        return any(map(super().matches, texts))

    def in_answer(self) -> Scorer:
        """Return a check that the pattern is found in the answer, as ``RegexAnswer`` makes it."""
        return _TranslatedRegexAnswer(self._translated)

    def __repr__(self) -> str:
        return f"text matching {self._translated.shown}"


@dataclass(eq=False, repr=False)
class _TranslatedRegexAnswer(RegexAnswer):
    pattern: Any  # a TranslatedPattern, which is not for ``re`` to check

    def score(self, trace: AgentTrace) -> ScoreResult:
        result = super().score(trace)
        result.reason = result.reason.replace(f"/{self.pattern.pattern}/", self.pattern.shown)
        return result


class AnyArgumentIncludes(AnyArgumentContains):
    """Like ``AnyArgumentContains``, but part of a word matches too, such as "air" in "Airport"."""

    def _holds(self, text: str, value: Any, case_sensitive: bool = False) -> bool:
        return find(text, value)
