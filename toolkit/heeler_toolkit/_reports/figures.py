"""What runs cost and how often they pass: the statistics, and how a figure is written.

A "figure" is one of a run's tokens, cost and latency. A run may lack any of them, so a statistic
always says how many runs it covers.
"""

import math
from collections.abc import Mapping, Sequence
from math import ceil, fsum, sqrt
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from heeler._schema.trace import AgentTrace

FIGURES = ("tokens", "cost_usd", "latency_ms")
FIGURE_TITLES = {"tokens": "Tokens", "cost_usd": "Cost", "latency_ms": "Latency"}

_Z_95 = 1.959964  # 95% of a normal distribution lies within this many standard deviations


class Spread(NamedTuple):
    """How a figure varies over the ``runs`` that recorded it."""

    runs: int
    min: float
    median: float
    p95: float
    max: float
    mean: float


def spread_of(values: Sequence[float]) -> Spread | None:
    if not values:
        return None
    ranked = sorted(values)
    count = len(ranked)
    median = (ranked[(count - 1) // 2] + ranked[count // 2]) / 2
    p95 = ranked[ceil(0.95 * count) - 1]
    return Spread(count, ranked[0], median, p95, ranked[-1], fsum(ranked) / count)


def wilson_interval(passing: int, runs: int) -> tuple[float, float]:
    """Return the 95% interval of a pass rate. It holds for few runs, and at 0 and 1."""
    centre = (passing + _Z_95**2 / 2) / (runs + _Z_95**2)
    margin = _Z_95 * sqrt(passing * (runs - passing) / runs + _Z_95**2 / 4) / (runs + _Z_95**2)
    lowest = centre - margin if passing else 0.0
    highest = centre + margin if passing < runs else 1.0
    return lowest, highest


class Tokens(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """The tokens that one model read and wrote. A baseline file stores them in this form."""

    input: Annotated[int, Meta(ge=0)]
    output: Annotated[int, Meta(ge=0)]

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(self.input + other.input, self.output + other.output)


NO_TOKENS = Tokens(0, 0)
ModelUse = Mapping[str, Tokens]
"""Tokens by the model's name."""


def model_use(trace: AgentTrace) -> ModelUse | None:
    """Return each model's tokens, or None unless named models account for all of the run's."""
    used: dict[str, Tokens] = {}
    for span in trace.spans:
        if span.kind == "llm" and span.model and span.usage:
            tokens = Tokens(span.usage.input_tokens or 0, span.usage.output_tokens or 0)
            used[span.model] = used.get(span.model, NO_TOKENS) + tokens
    total = sum(used.values(), NO_TOKENS)
    is_complete = total.input == trace.input_tokens and total.output == trace.output_tokens
    return used if used and is_complete else None


def show_figure(name: str, value: float) -> str:
    """Write one of ``FIGURES`` with its unit, as in "$0.0123", "1.5 s" or "12,000"."""
    if name == "cost_usd":
        return _show_dollars(value)
    if name == "latency_ms":
        return f"{value / 1000:,.1f} s" if value >= 1000 else f"{value:.0f} ms"
    return f"{value:,.0f}"


def _show_dollars(value: float) -> str:
    if value >= 1:
        return f"${value:,.2f}"
    if value >= 1e-4:
        return f"${value:.3g}"
    return f"${value:f}"  # "g" would write an exponent


def show_threshold(share: float) -> str:
    """Write a pass threshold with its decimals, since 2 of 3 runs do not meet 66.7%."""
    return f"{share * 100:.4g}%"


def round_up(value: float, *, digits: int) -> float:
    """Round up to some significant digits, ignoring the error of floating point."""
    if not value:
        return 0.0
    places = digits - 1 - math.floor(math.log10(value))
    scale = 10.0**places
    return round(math.ceil(round(value * scale, 6)) / scale, places)
