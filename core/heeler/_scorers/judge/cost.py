"""What judging cost."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct

_Amount = TypeVar("_Amount", int, float)


class JudgeCost(Struct, frozen=True, kw_only=True, gc=False):
    """A figure is None if it is unknown for any call that the model answered."""

    calls: int = 0
    """Requests made, with those that failed or were repeated."""
    cached: int = 0
    """Votes that were read from the cache, and cost nothing."""
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    estimated_usd: float | None = 0.0

    def __add__(self, other: "JudgeCost") -> "JudgeCost":
        return JudgeCost(
            calls=self.calls + other.calls,
            cached=self.cached + other.cached,
            input_tokens=_sum(self.input_tokens, other.input_tokens),
            output_tokens=_sum(self.output_tokens, other.output_tokens),
            estimated_usd=_sum(self.estimated_usd, other.estimated_usd),
        )


def total(costs: Iterable[JudgeCost | None]) -> JudgeCost | None:
    """Add costs up. The total is None if no judge took part."""
    known = [cost for cost in costs if cost is not None]
    return sum(known, JudgeCost()) if known else None


def _sum(first: _Amount | None, second: _Amount | None) -> _Amount | None:
    return None if first is None or second is None else first + second
