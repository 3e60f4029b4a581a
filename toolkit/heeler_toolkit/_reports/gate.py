"""What a comparison with a baseline found. The comparing itself is in ``heeler_toolkit._gate``.

The JSON report has these records field for field, so their field names are part of its format.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from heeler_toolkit._reports.figures import ModelUse

ChangeKind = Literal[
    "rate", "check", "critical", "vanished", "new", "error", "tokens", "cost_usd", "latency_ms",
    "power",
]  # fmt: skip


class CheckCounts(NamedTuple):
    """In how many of its ``runs`` a check did not pass. An optional one is never inconclusive."""

    runs: int
    failed: int = 0
    inconclusive: int = 0

    @property
    def unmet(self) -> int:
        return self.failed + self.inconclusive


class Figures(NamedTuple):
    """How one case did, in a baseline or now. Tokens, cost and latency are means per run."""

    runs: int
    passing_runs: int
    tokens: float | None = None
    cost_usd: float | None = None
    latency_ms: float | None = None
    failing_critical: tuple[str, ...] = ()
    """``id:status`` for each way in which a critical check did not hold."""
    tags: tuple[str, ...] = ()
    inconclusive_runs: int = 0
    models: ModelUse | None = None
    checks: dict[str, CheckCounts] | None = None
    """By each check's id. None in a baseline of version 1, which did not keep them."""

    @property
    def pass_rate(self) -> float:
        return self.passing_runs / self.runs


class Change(NamedTuple):
    """Something that is not as in the baseline. Unless it ``fails`` the suite, it is a note."""

    kind: ChangeKind
    fails: bool
    text: str


@dataclass
class CaseChange:
    """One case, then and now. ``before`` is None if it is new, and ``now`` if it has no runs."""

    name: str
    before: Figures | None
    now: Figures | None
    p_value: float | None = None
    """The chance of so large a drop in its pass rate, had the agent not changed."""
    changes: list[Change] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not any(change.fails for change in self.changes)


@dataclass
class Gate:
    """The whole comparison. ``changes`` and ``p_value`` are about the cases taken together."""

    baseline: str
    cases: list[CaseChange]
    changes: list[Change]
    p_value: float | None
    tolerance: float
    alpha: float | None

    @property
    def passed(self) -> bool:
        suite_fails = any(change.fails for change in self.changes)
        return not suite_fails and all(case.passed for case in self.cases)
