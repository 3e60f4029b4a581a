"""The top suspect in a run that failed, and the likely causes in a sample of those that passed.

Analysis takes far longer than checking, so a run is kept, and analysed only if a report shows it.
"""

import pickle
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from heeler._results.result import ScoreResult
from heeler._schema.trace import AgentTrace
from heeler._secrets.masking import Masker
from heeler._spill_buffer import SpillBuffer
from heeler_toolkit._reports.results import CheckResult

CallSequence = tuple[tuple[str, str], ...]
"""The name and status of each of a run's tool calls."""

_FIRST_RUNS, _FIRST_COURSES, _FIRST_GROUPS = 20, 30, 500


class Suspect(NamedTuple):
    rule_id: str
    step: str
    observed: str
    likely: bool
    span_id: str | None

    @property
    def role(self) -> str:
        return "likely cause" if self.likely else "weak suspect"


class PassingRunSampler:
    """Chooses a case's passing runs to keep: the first few, and the first to take each course.

    Whatever it chooses of all the runs, it would also choose of any part of them. So each worker
    can have one, to send back few traces, and the report does not depend on the workers.
    """

    def __init__(self) -> None:
        self._runs: dict[str | None, int] = {}
        self._courses: dict[str | None, set[CallSequence]] = {}

    def wants(self, group: str | None, course: CallSequence) -> bool:
        if group not in self._runs and len(self._runs) >= _FIRST_GROUPS:
            return False
        self._runs[group] = runs = self._runs.get(group, 0) + 1
        courses = self._courses.setdefault(group, set())
        if len(courses) < _FIRST_COURSES and course not in courses:
            courses.add(course)
            return True
        return runs <= _FIRST_RUNS


class PassingSample:
    """Some passing runs of a case. Up to ``most`` are analysed, one of each course first."""

    def __init__(self, shelf: SpillBuffer) -> None:
        self.most = 0
        self._shelf = shelf
        self._firsts: dict[CallSequence, tuple[int, int]] = {}
        self._others: list[tuple[int, int]] = []

    def add(self, index: int, course: CallSequence, kept: bytes) -> None:
        place = index, self._shelf.put(kept)
        if self._firsts.setdefault(course, place) != place:
            self._others.append(place)

    @cached_property
    def suspects(self) -> dict[int, Suspect]:
        """The likely cause in each run that has one, by the run's index."""
        chosen = sorted([*self._firsts.values(), *self._others][: self.most])
        found = ((index, top_suspect((), self._shelf.get(number))) for index, number in chosen)
        return {index: suspect for index, suspect in found if suspect and suspect.likely}


def pickle_run(trace: AgentTrace, masker: Masker) -> bytes | None:
    try:
        return pickle.dumps((trace, masker), pickle.HIGHEST_PROTOCOL)
    except Exception:  # a trace written by hand may hold any object
        return None


def top_suspect(checks: Sequence[CheckResult], kept: bytes) -> Suspect | None:
    from heeler_toolkit._diagnosis.analysis import analyze_failures

    trace, masker = pickle.loads(kept)
    failed: dict[str, list[ScoreResult]] = {}
    for check in checks:
        if check.result.status == "fail":
            # A turn's evidence counts its calls from that turn, and not from the run's start.
            result = check.result if check.turn is None else ScoreResult(False)
            failed.setdefault(check.kind, []).append(result)
    for cause in analyze_failures(trace, failed).causes:
        if not cause.finding.recovered:
            step, observed = map(
                masker.text, (cause.finding.node.label, cause.finding.observed.text)
            )
            return Suspect(cause.rule_id, step, observed, cause.likely, cause.span_id)
    return None
