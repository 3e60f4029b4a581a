"""The arguments of ``@pytest.mark.heeler``."""

from typing import NamedTuple

import pytest


class Plan(NamedTuple):
    runs: int
    pass_threshold: float


def read_marker(marker: pytest.Mark, item: pytest.Item) -> Plan:
    """Raise ValueError for anything unclear: a guess could run the test once, or never fail it."""
    if not isinstance(item, pytest.Function):
        raise ValueError("only a test function can be repeated")
    if marker.args:
        raise ValueError("give its arguments by name, as in heeler(runs=5, pass_threshold=0.8)")
    for name in marker.kwargs:
        if name not in Plan._fields:
            raise ValueError(f"unknown argument {name!r}; it takes runs and pass_threshold")
    if "runs" not in marker.kwargs:
        raise ValueError("it needs the number of runs, as in heeler(runs=5)")
    runs, threshold = marker.kwargs["runs"], marker.kwargs.get("pass_threshold", 1)
    if not (_is_number(runs) and isinstance(runs, int) and runs >= 1):
        raise ValueError(f"runs must be a whole number, 1 or more, not {runs!r}")
    if not (_is_number(threshold) and 0 < threshold <= 1):
        raise ValueError(f"pass_threshold must be above 0 and at most 1, not {threshold!r}")
    return Plan(runs, threshold)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
