"""What a comparison with a baseline found."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from heeler_toolkit._reports.figures import ModelUse

Kind = Literal[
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
    """One case in a baseline, or now. Tokens, cost and latency are means per run."""

    runs: int
    passing_runs: int
    tokens: float | None = None
    cost_usd: float | None = None
    latency_ms: float | None = None
    failing_critical: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    inconclusive_runs: int = 0
    models: ModelUse | None = None
    checks: dict[str, CheckCounts] | None = None
    """By each check's id. None in a baseline of version 1, which did not keep them."""

    @property
    def pass_rate(self) -> float:
        return self.passing_runs / self.runs


class Change(NamedTuple):
    """Something that is not as in the baseline. ``fails`` says whether it closes the gate."""

    kind: Kind
    fails: bool
    text: str


@dataclass
class CaseChange:
    """``p_value`` is the chance of a drop this large, had the agent not changed."""

    name: str
    before: Figures | None
    now: Figures | None
    p_value: float | None = None
    changes: list[Change] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not any(change.fails for change in self.changes)


@dataclass
class Gate:
    """``changes`` and ``p_value`` are about the cases taken together."""

    baseline: str
    cases: list[CaseChange]
    changes: list[Change]
    p_value: float | None
    tolerance: float
    alpha: float | None

    @property
    def passed(self) -> bool:
        return all(case.passed for case in self.cases) and not any(c.fails for c in self.changes)
