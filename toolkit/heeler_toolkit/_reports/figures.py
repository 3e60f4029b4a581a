"""WRITE THIS DOCSTRING."""

from collections.abc import Mapping, Sequence
from math import ceil, comb, fsum, sqrt
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from heeler._schema.trace import AgentTrace

# FORMER MODULE figures: The statistics of repeated runs.

FIGURES = ("tokens", "cost_usd", "latency_ms")
_Z = 1.959964  # for 95%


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
    ranked, count = sorted(values), len(values)
    median = (ranked[(count - 1) // 2] + ranked[count // 2]) / 2
    p95 = ranked[ceil(0.95 * count) - 1]
    return Spread(count, ranked[0], median, p95, ranked[-1], fsum(ranked) / count)


def wilson_interval(passing: int, runs: int) -> tuple[float, float]:
    """Return the 95% interval of a pass rate. It holds for few runs, and at 0 and 1."""
    centre = (passing + _Z**2 / 2) / (runs + _Z**2)
    margin = _Z * sqrt(passing * (runs - passing) / runs + _Z**2 / 4) / (runs + _Z**2)
    return centre - margin if passing else 0.0, centre + margin if passing < runs else 1.0


def chance_that_all_are(marked: int, runs: int, k: int) -> float:
    """Estimate, without bias, the chance that ``k`` fresh runs would all be like those marked."""
    return comb(marked, k) / comb(runs, k)


def show_figure(name: str, value: float) -> str:
    if name == "cost_usd":
        return (
            f"${value:,.2f}" if value >= 1 else f"${value:.3g}" if value >= 1e-4 else f"${value:f}"
        )
    if name == "latency_ms":
        return f"{value / 1000:,.1f} s" if value >= 1000 else f"{value:.0f} ms"
    return f"{value:,.0f}"


def show_threshold(share: float) -> str:
    """Keep the decimals: 2 runs of 3 do not meet 66.7%, and 99.9% is not all."""
    return f"{share * 100:.4g}%"


# FORMER MODULE model_use: Which models a run used, and how much.


class Tokens(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    input: Annotated[int, Meta(ge=0)]
    output: Annotated[int, Meta(ge=0)]

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(self.input + other.input, self.output + other.output)


ModelUse = Mapping[str, Tokens]
NO_TOKENS = Tokens(0, 0)


def model_use(trace: AgentTrace) -> ModelUse | None:
    """Return None unless calls to named models account for all of the run's tokens."""
    used: dict[str, Tokens] = {}
    for span in trace.spans:
        if span.kind == "llm" and span.model and (usage := span.usage):
            tokens = Tokens(usage.input_tokens or 0, usage.output_tokens or 0)
            used[span.model] = used.get(span.model, NO_TOKENS) + tokens
    whole = sum(used.values(), NO_TOKENS)
    accounted = (whole.input, whole.output) == (trace.input_tokens, trace.output_tokens)
    return used if used and accounted else None
