"""A check's verdict, and the evidence for it.

A user's scorer builds a ``ScoreResult``, whose arguments are checked. Built-in scorers call
``passed``, ``failed``, ``inconclusive`` and ``broken``, which skip those checks to save time.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from heeler._errors import BadArgumentError
from heeler._models import JudgeCost
from heeler._schema.spans import Gap
from heeler._schema.trace import AgentTrace

Status = Literal["pass", "fail", "inconclusive", "error"]
Part = Literal["answer", "message", "call", "result"]

_WORST_FIRST: tuple[Status, ...] = ("error", "fail", "inconclusive", "pass")


class Location(NamedTuple):
    """A part of a trace, for programs to find.

    ``position`` counts from 0 in the trace's ``messages`` for a message, and in its ``tool_calls``
    for a call or a call's result. ``argument`` narrows a call to one of its arguments.
    """

    part: Part
    position: int | None = None
    argument: str | None = None


class Evidence(NamedTuple):
    """A place in a trace, and what stands there.

    ``where`` is for people, and is never parsed. Programs use ``location`` and ``span_id``.
    """

    where: str
    text: str
    span_id: str | None = None
    location: Location | None = None


@dataclass(init=False)
class ScoreResult:
    """What one check found.

    Build one from True, False, or None for inconclusive. ``score`` runs from 0 to 1, higher is
    better, and is None unless the check passed or failed. ``evaluated`` is false for a verdict
    that did not come from evidence. ``judging`` is what it cost, if a model judged.
    """

    status: Status
    score: float | None
    reason: str
    evidence: tuple[Evidence, ...]
    evaluated: bool
    judging: JudgeCost | None = None

    def __init__(
        self,
        passed: bool | None,
        score: float | None = None,
        reason: str = "",
        *,
        evidence: Sequence[Evidence] = (),
    ) -> None:
        if passed is not None and not isinstance(passed, bool):
            raise BadArgumentError(f"ScoreResult: passed must be True, False or None: {passed!r}")
        if score is not None and not (isinstance(score, int | float) and 0 <= score <= 1):
            raise BadArgumentError(f"ScoreResult: score must be from 0 to 1, not {score!r}")
        if not all(isinstance(item, Evidence) for item in evidence):
            raise BadArgumentError("ScoreResult: evidence must be a list of Evidence")
        if not all(isinstance(item.location, Location | None) for item in evidence):
            raise BadArgumentError("ScoreResult: the location of evidence must be a Location")
        if passed is None:
            self.status = "inconclusive"
            self.score = None
        else:
            self.status = "pass" if passed else "fail"
            self.score = float(passed if score is None else score)
        self.reason = str(reason)
        self.evidence = tuple(
            Evidence(str(where), str(text), None if span is None else str(span), location)
            for where, text, span, location in evidence
        )
        self.evaluated = passed is not None

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    def __bool__(self) -> bool:
        return self.passed


def passed(reason: str, evidence: Iterable[Evidence] = (), score: float = 1.0) -> ScoreResult:
    return _result("pass", score, reason, evidence)


def failed(reason: str, evidence: Iterable[Evidence] = (), score: float = 0.0) -> ScoreResult:
    return _result("fail", score, reason, evidence)


def inconclusive(reason: str, evidence: Iterable[Evidence] = ()) -> ScoreResult:
    return _result("inconclusive", None, reason, evidence)


def broken(reason: str) -> ScoreResult:
    """Return the status ``error``, for a check that could not do its work."""
    return _result("error", None, reason, ())


def _result(
    status: Status, score: float | None, reason: str, evidence: Iterable[Evidence]
) -> ScoreResult:
    result = object.__new__(ScoreResult)
    result.status = status
    result.reason = reason
    result.evidence = tuple(evidence)
    result.evaluated = score is not None
    result.score = None if score is None else float(score)
    return result


def not_recorded(trace: AgentTrace, gap: Gap, otherwise: str) -> ScoreResult:
    """Return inconclusive, with the trace's reason for the gap, or else with ``otherwise``."""
    return inconclusive(trace.gaps.get(gap, otherwise))


def unless_missing(trace: AgentTrace, result: ScoreResult, *gaps: Gap) -> ScoreResult:
    """Make a verdict inconclusive if the trace has one of the gaps, which could overturn it."""
    for gap in gaps:
        if gap in trace.gaps:
            seen = f"in what was recorded, {result.reason}"
            return inconclusive(f"{seen}; but {trace.gaps[gap]}", result.evidence)
    return result


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=_WORST_FIRST.index, default="inconclusive")
