"""A case's runs, each kept as its line of the JSON report, so that any number of them fit."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil
from operator import attrgetter
from typing import overload

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from heeler._json import dumps
from heeler._models import JudgeCost, total_cost
from heeler._results.result import Evidence, Location, Part, ScoreResult, Status
from heeler._spill_buffer import SpillBuffer
from heeler_toolkit._reports.figures import FIGURES, NO_TOKENS, ModelUse, Tokens
from heeler_toolkit._reports.results import CheckResult, RunResult, Verdict, verdict_of
from heeler_toolkit._reports.steps import Step
from heeler_toolkit._reports.suspects import PassingSample, Suspect, top_suspect

_MOST_KEPT = 50
_FIGURES = attrgetter(*FIGURES)
_JUDGING = attrgetter("judging")
_SETTINGS = attrgetter("critical", "optional", "turn", "id", "number")
_DETAILS = attrgetter("run_status", "input", "output", *FIGURES, "steps")


class _Location(Struct, gc=False, omit_defaults=True):
    part: Part
    position: int | None = None
    argument: str | None = None


class _Evidence(Struct, gc=False, omit_defaults=True):
    where: str
    text: str
    span_id: str | None
    location: _Location | None = None

    @classmethod
    def of(cls, item: Evidence) -> "_Evidence":
        location = None if item.location is None else _Location(*item.location)
        return cls(item.where, item.text, item.span_id, location)

    def restored(self) -> Evidence:
        location = None if self.location is None else Location(*astuple(self.location))
        return Evidence(self.where, self.text, self.span_id, location)


class _Check(Struct, gc=False, omit_defaults=True):
    kind: str
    critical: bool
    optional: bool
    status: Status
    passed: bool
    score: float | None
    evaluated: bool
    reason: str
    evidence: list[_Evidence]
    id: str
    turn: int | None = None
    number: int | None = None
    judging: JudgeCost | None = None


class _Run(Struct, gc=False):
    trace_id: str | None
    status: Status
    passed: bool
    score: float | None
    problem: str | None
    problem_status: Status | None
    checks: list[_Check]
    run_status: str
    input: str | None
    output: str | None
    tokens: int | None
    cost_usd: float | None
    latency_ms: float | None
    steps: list[Step]


class Entry(Struct, gc=False):
    """A run's result, ready to be logged or to be sent to another process."""

    line: bytes
    verdict: Verdict
    score: float | None
    figures: tuple[float | None, ...]
    run_status: str
    judging: JudgeCost | None
    models: ModelUse | None


def entry_of(run: RunResult, models: ModelUse | None) -> Entry:
    verdict, score = verdict_of(run), run.score
    checks = [
        _Check(
            check.kind,
            check.critical,
            check.optional,
            (result := check.result).status,
            result.status == "pass",
            result.score,
            result.evaluated,
            result.reason,
            [_Evidence.of(item) for item in result.evidence],
            check.id,
            check.turn,
            check.number,
            result.judging,
        )
        for check in run.checks
    ]
    trace_id = None if run.trace_id is None else str(run.trace_id)
    status = verdict.status
    problem = run.problem, verdict.problem
    row = _Run(trace_id, status, status == "pass", score, *problem, checks, *_DETAILS(run))
    judging = total_cost(map(_JUDGING, checks)) if any(map(_JUDGING, checks)) else None
    return Entry(dumps(row), verdict, score, _FIGURES(run), run.run_status, judging, models)


class RunLog(Sequence[RunResult]):
    """Runs in the order in which they came, with the totals that a report needs."""

    def __init__(self, shelf: SpillBuffer) -> None:
        self.verdicts: list[Verdict] = []
        self.tally: Counter[Verdict] = Counter()
        self._shared: dict[Verdict, Verdict] = {}
        self._shelf, self._numbers = shelf, array("q")
        self._scored, self._total_score = 0, 0.0
        self.figures = {name: array("d") for name in FIGURES}
        """What the runs recorded, but for those that ended in an error, and so stopped early."""
        self._finished = self._with_models = 0
        self._models: dict[str, Tokens] = {}
        self._kept: dict[int, int] = {}
        self.passing_sample = PassingSample(shelf)
        self.unfinished: Counter[str] = Counter()
        """The statuses of the runs that did not finish, and that only their checks judged."""
        self.judging: JudgeCost | None = None

    def append(self, entry: Entry, kept: bytes | None = None) -> None:
        """``kept`` is a failed run's trace. The first few are stored, and one of each kind."""
        if kept and (len(self._kept) < _MOST_KEPT or entry.verdict not in self.tally):
            self._kept[len(self)] = self._shelf.put(kept)
        self._numbers.append(self._shelf.put(entry.line))
        self.verdicts.append(self._shared.setdefault(entry.verdict, entry.verdict))
        self.tally[entry.verdict] += 1
        if entry.run_status in ("paused", "incomplete") and not entry.verdict.problem:
            self.unfinished[entry.run_status] += 1
        if entry.run_status != "error":
            self._finished += 1
            for values, value in zip(self.figures.values(), entry.figures, strict=True):
                if value is not None:
                    values.append(value)
            self._with_models += entry.models is not None
            for model, tokens in (entry.models or {}).items():
                self._models[model] = self._models.get(model, NO_TOKENS) + tokens
        if entry.judging is not None:
            self.judging = total_cost([self.judging, entry.judging])
        if entry.score is not None:
            self._scored += 1
            self._total_score += entry.score

    @property
    def score(self) -> float | None:
        return self._total_score / self._scored if self._scored else None

    def typical(self, name: str) -> float | None:
        """Return a figure's mean, unless a run that finished lacks it."""
        values = self.figures[name]
        return sum(values) / len(values) if len(values) == self._finished > 0 else None

    def typical_models(self) -> ModelUse | None:
        """The same for each model's tokens, rounded up."""
        if not self._with_models == (runs := self._finished) > 0:
            return None
        totals = sorted(self._models.items())
        return {name: Tokens(ceil(t.input / runs), ceil(t.output / runs)) for name, t in totals}

    def suspect(self, index: int) -> Suspect | None:
        if index not in self._kept:
            return self.passing_sample.suspects.get(index)
        return top_suspect(self[index].checks, self._shelf.get(self._kept[index]))

    def lines(self) -> Iterator[bytes]:
        return map(self._shelf.get, self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> RunResult: ...
    @overload
    def __getitem__(self, index: slice) -> list[RunResult]: ...
    def __getitem__(self, index: int | slice) -> RunResult | list[RunResult]:
        if isinstance(index, slice):
            return [_restore(self._shelf.get(number)) for number in self._numbers[index]]
        return _restore(self._shelf.get(self._numbers[index]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self)) if len(self) < 10 else f"<{len(self):,} runs>"


def _restore(line: bytes) -> RunResult:
    run = msgspec.json.decode(line, type=_Run)
    checks = []
    for check in run.checks:
        evidence = [item.restored() for item in check.evidence]
        result = ScoreResult(None, reason=check.reason, evidence=evidence)
        result.status, result.score, result.evaluated = check.status, check.score, check.evaluated
        result.judging = check.judging
        checks.append(CheckResult(check.kind, result, *_SETTINGS(check)))
    restored = RunResult(run.trace_id, checks, run.problem, *_DETAILS(run))
    restored.problem_status = run.problem_status or "fail"
    return restored
