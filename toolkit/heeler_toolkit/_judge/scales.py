"""The three kinds of verdict: how each is asked for, and what its answer is worth."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median_low
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import NODEFAULT, Meta

from heeler._json import as_text


class Field(NamedTuple):
    """One key of the reply."""

    name: str
    type: Any
    meaning: str
    default: Any = NODEFAULT


class PassOrFail:
    @property
    def field(self) -> Field:
        return Field("passed", bool, "true if the run meets all the criteria, and false if not")

    def passes(self, verdict: Any) -> bool:
        return verdict is True

    def show(self, verdict: Any) -> str:
        return "pass" if verdict else "fail"

    def score(self, verdicts: Sequence[Any]) -> float:
        return fmean(map(self.passes, verdicts))


@dataclass
class Score:
    threshold: float

    @property
    def field(self) -> Field:
        meaning = "a number from 0 (the criteria are not met at all) to 1 (they are fully met)"
        return Field("score", Annotated[float, Meta(ge=0, le=1)], meaning)

    def passes(self, verdict: Any) -> bool:
        return bool(verdict >= self.threshold)

    def show(self, verdict: Any) -> str:
        return f"{verdict:g} ({self.threshold:g} needed)"

    def score(self, verdicts: Sequence[Any]) -> float:
        """The lower median reaches the threshold just when a majority does."""
        return float(median_low(verdicts))


@dataclass
class Label:
    labels: Sequence[str]
    passing: Sequence[str]

    @property
    def field(self) -> Field:
        meaning = f"the one of {as_text(self.labels)} that fits the run best"
        return Field("label", Literal[tuple(self.labels)], meaning)

    def passes(self, verdict: Any) -> bool:
        return verdict in self.passing

    def show(self, verdict: Any) -> str:
        return f'"{verdict}"'

    def score(self, verdicts: Sequence[Any]) -> float:
        return fmean(map(self.passes, verdicts))


Scale = PassOrFail | Score | Label
