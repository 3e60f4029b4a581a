"""A check that keeps another tool's name and fields, and leaves the judging to one of ours."""

from abc import abstractmethod

from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler._scorers.result import ScoreResult


class Borrowed(Scorer):
    """Errors and reports then use the words that the check's author wrote."""

    def score(self, trace: AgentTrace) -> ScoreResult:
        return self._meaning(trace).score(trace)

    @abstractmethod
    def _meaning(self, trace: AgentTrace) -> Scorer: ...
