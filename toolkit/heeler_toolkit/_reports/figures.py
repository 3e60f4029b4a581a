"""The statistics of repeated runs."""

from collections.abc import Sequence
from math import ceil, comb, fsum, sqrt
from typing import NamedTuple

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
