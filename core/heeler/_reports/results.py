"""How checks add up to a run's verdict."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct

from heeler._reports.steps import Step
from heeler._scorers.result import ScoreResult, Status, worst


class CheckResult(Struct):
    """One check on one run."""

    kind: str
    result: ScoreResult
    critical: bool
    optional: bool
    turn: int | None = None
    """The turn of a conversation that was checked, from 1; None for the whole run."""
    id: str = ""
    """Tells the check from others of its kind."""

    def __bool__(self) -> bool:
        return self.result.passed

    @property
    def label(self) -> str:
        return _label(self.kind, self.turn)

    @property
    def excused(self) -> bool:
        return self.optional and self.result.status == "inconclusive"


class Verdict(NamedTuple):
    """All that a case's figures need to know of a run, but its score. Many runs share one."""

    status: Status
    critical_status: Status
    statuses: tuple[Status, ...]
    evaluated: int
    causes: tuple[str, ...]
    """The kinds of the checks that did not pass, or "status" if the run has a problem."""
    failing_critical: tuple[str, ...]
    problem: bool


class RunResult(Struct):
    """One trace against one case. It passes if every check does, and it checked something."""

    trace_id: str | None
    checks: list[CheckResult]
    problem: str | None = None
    """Why the run fails whatever its checks say: it ended in an error, or was expected to."""
    run_status: str = "ok"
    input: str | None = None
    output: str | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    latency_ms: float | None = None
    steps: list[Step] = []
    """The tool calls. A run that did not pass also has their results, and its model calls."""

    def __bool__(self) -> bool:
        return self.passed

    @property
    def status(self) -> Status:
        return verdict_of(self).status

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    @property
    def score(self) -> float | None:
        return mean([check.result.score for check in self.checks])

    @property
    def critical_status(self) -> Status:
        return verdict_of(self).critical_status


_FACTS = attrgetter(
    "kind", "turn", "id", "critical", "optional", "result.status", "result.evaluated"
)


class _Facts(NamedTuple):
    kind: str
    turn: int | None
    id: str
    critical: bool
    optional: bool
    status: Status
    evaluated: bool


def verdict_of(run: RunResult) -> Verdict:
    return _verdict(tuple(map(_FACTS, run.checks)), bool(run.problem))


@lru_cache(maxsize=1024)
def _verdict(facts: tuple[tuple[Any, ...], ...], problem: bool) -> Verdict:
    checks = [_Facts(*check) for check in facts]
    binding = [c for c in checks if not (c.optional and c.status == "inconclusive")]
    overall = worst(check.status for check in binding)
    unmet = [check for check in binding or checks if check.status != "pass"]
    causes = [_label(check.kind, check.turn) for check in unmet]
    critical = [check for check in binding if check.critical and check.status != "pass"]
    return Verdict(
        status=worst([overall, "fail"]) if problem else overall,
        critical_status=worst(["pass", *(check.status for check in critical)]),
        statuses=tuple(check.status for check in checks),
        evaluated=sum(check.evaluated for check in checks),
        # Once a run has crashed, whatever else it failed follows from that.
        causes=("status",) if problem else tuple(dict.fromkeys(causes)),
        failing_critical=tuple(f"{check.id}:{check.status}" for check in critical),
        problem=problem,
    )


def _label(kind: str, turn: int | None) -> str:
    return kind if turn is None else f"{kind} (turn {turn})"


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
