"""A check that keeps another tool's name and fields, and leaves the judging to one of ours."""

from abc import abstractmethod
from copy import copy
from typing import Self

from heeler._results.result import ScoreResult
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer


class Borrowed(Scorer):
    """Errors and reports then use the words that the check's author wrote."""

    _is_negated = False

    def _for_negation(self) -> Self:
        twin = copy(self)
        twin._is_negated = not self._is_negated
        return twin

    def score(self, trace: AgentTrace) -> ScoreResult:
        meaning = self._meaning(trace)
        return (meaning._for_negation() if self._is_negated else meaning).score(trace)

    @abstractmethod
    def _meaning(self, trace: AgentTrace) -> Scorer: ...
