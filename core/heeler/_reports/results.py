"""How checks add up to a run's verdict."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from heeler._scorers.result import ScoreResult, Status, worst


class CheckResult(Struct):
    """One check on one run."""

    kind: str
    result: ScoreResult
    critical: bool
    optional: bool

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
    """The kinds of the checks that did not pass, and "status" if the run has a problem."""


class RunResult(Struct):
    """One trace against one case. It passes if every check does, and it checked something."""

    trace_id: str | None
    checks: list[CheckResult]
    problem: str | None = None
    """Why the run fails whatever its checks say: it ended in an error, or was expected to."""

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


def verdict_of(run: RunResult) -> Verdict:
    checks = [
        (c.kind, c.result.status, c.result.evaluated, c.critical, c.optional) for c in run.checks
    ]
    return _verdict(tuple(checks), bool(run.problem))


@lru_cache(maxsize=1024)
def _verdict(checks: tuple[tuple[str, Status, bool, bool, bool], ...], problem: bool) -> Verdict:
    binding = [
        (status, critical)
        for _, status, _, critical, optional in checks
        if not (optional and status == "inconclusive")
    ]
    overall = worst(status for status, _ in binding)
    causes = [kind for kind, status, *_ in checks if status != "pass"]
    return Verdict(
        status=worst([overall, "fail"]) if problem else overall,
        critical_status=worst(["pass", *(status for status, critical in binding if critical)]),
        statuses=tuple(status for _, status, *_ in checks),
        evaluated=sum(evaluated for _, _, evaluated, *_ in checks),
        causes=tuple(dict.fromkeys([*causes, "status"] if problem else causes)),
    )


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
