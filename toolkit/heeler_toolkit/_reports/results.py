"""How checks add up to a run's verdict.

A run takes the worst status of its checks and of the way it ended. An optional check that is
inconclusive is *excused*, and left out. A run whose every check is excused has checked nothing, so
it does not pass.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct

from heeler._results.result import ScoreResult, Status, worst
from heeler_toolkit._reports.stand_ins import StandIn, stand_ins_among
from heeler_toolkit._reports.steps import Step

ENDING = "status"
"""The name of how a run ended, in lists of causes and in a baseline's counts of checks."""
STOPPED = "the run was stopped"
"""The reason of a check that has nothing to say, since a cassette or a mock refused a call."""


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
    number: int | None = None
    """Its place among the case's checks of that kind and turn, from 1, if there are several."""

    def __bool__(self) -> bool:
        return self.result.passed

    @property
    def label(self) -> str:
        return _label(self.kind, self.turn, self.number)

    @property
    def excused(self) -> bool:
        return self.optional and self.result.status == "inconclusive"


class CheckFacts(NamedTuple):
    """What a verdict keeps of one check."""

    kind: str
    turn: int | None
    number: int | None
    id: str
    critical: bool
    optional: bool
    status: Status
    evaluated: bool

    @property
    def label(self) -> str:
        return _label(self.kind, self.turn, self.number)

    @property
    def excused(self) -> bool:
        return self.optional and self.status == "inconclusive"


class Verdict(NamedTuple):
    """A run's status and the statuses of its checks. Runs that did alike share one verdict."""

    status: Status
    critical_status: Status
    checks: tuple[CheckFacts, ...]
    causes: tuple[str, ...]
    """The labels of the checks that did not pass, after ``ENDING`` if the run has a problem."""
    problem: Status | None
    """The status that a bad ending, such as a crash, gives the run. None if it ended well."""


class RunResult(Struct):
    """One trace against one case. It passes if every check does, and it checked something."""

    trace_id: str | None
    checks: list[CheckResult]
    problem: str | None = None
    """Why it cannot pass, whatever its checks say, such as that it raised or was cut off."""
    run_status: str = "ok"
    input: str | None = None
    output: str | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    latency_ms: float | None = None
    steps: list[Step] = []
    """The tool calls. A run that did not pass also has their results, and its model calls."""
    problem_status: Status = "fail"
    """The status that the ``problem`` gives. It is "inconclusive" if the agent is not to blame: the
    end was not recorded, or a cassette lacked a call. Such a problem may have several lines."""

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

    @property
    def recording(self) -> str | None:
        """The id of the recording, if the run is a replay."""
        return next((step.recording for step in self.steps if step.recording), None)

    @property
    def stand_ins(self) -> tuple[StandIn, ...]:
        """Any of "replay", "replayed_tools" and "mocks". It is empty if all really happened."""
        marks = [step.stand_in for step in self.steps if step.stand_in]
        return stand_ins_among(marks, self.recording) if marks else ()


_FACTS = attrgetter(
    "kind", "turn", "number", "id", "critical", "optional", "result.status", "result.evaluated"
)


def verdict_of(run: RunResult) -> Verdict:
    return _verdict(tuple(map(_FACTS, run.checks)), run.problem_status if run.problem else None)


@lru_cache(maxsize=1024)
def _verdict(facts: tuple[tuple[Any, ...], ...], problem: Status | None) -> Verdict:
    """Work out a run's verdict. It is cached, since most runs of a case have the same few."""
    checks = tuple(CheckFacts(*check) for check in facts)
    binding = [check for check in checks if not check.excused]
    overall = worst(check.status for check in binding)
    unmet = [check for check in binding or checks if check.status != "pass"]
    causes = [check.label for check in unmet]
    critical = [check for check in binding if check.critical and check.status != "pass"]
    if problem:
        # A run that crashed fails many checks because of that. Only critical ones are named too.
        named = critical if problem == "fail" else unmet
        causes = [ENDING, *(check.label for check in named if check.status == "fail")]
    return Verdict(
        status=worst([overall, problem]) if problem else overall,
        critical_status=worst(["pass", *(check.status for check in critical)]),
        checks=checks,
        causes=tuple(dict.fromkeys(causes)),
        problem=problem,
    )


def number_repeated_checks(checks: Sequence[tuple[str, int | None]]) -> list[int | None]:
    """Number the checks, given by kind and turn, that would otherwise share a label."""
    totals = Counter(checks)
    seen: Counter[tuple[str, int | None]] = Counter()
    numbers = []
    for check in checks:
        seen[check] += 1
        numbers.append(seen[check] if totals[check] > 1 else None)
    return numbers


def cause_text(cause: str) -> str:
    return "how the run ended" if cause == ENDING else cause


def _label(kind: str, turn: int | None, number: int | None) -> str:
    name = kind if number is None else f"{kind} #{number}"
    return name if turn is None else f"{name} (turn {turn})"


def mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values that are known."""
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
