"""A case's runs, each kept as its line of the JSON report, so that any number of them fit.

The lines move to disk once they are many, and a ``RunResult`` is made again from its line when it
is asked for. The figures that need every run are added up as the runs arrive. The private structs
here are the format of that line, so a change to them is a change to the JSON report.
"""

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
from heeler_toolkit._reports.results import CheckResult, RunResult, Verdict
from heeler_toolkit._reports.stand_ins import StandIn
from heeler_toolkit._reports.steps import Step
from heeler_toolkit._reports.suspects import PassingSample, SampledRun, Suspect, top_suspect

_FIGURES = attrgetter(*FIGURES)
# The fields that a row and a RunResult both have, in the order in which both have them.
_DETAILS = attrgetter("run_status", "input", "output", *FIGURES, "steps")


class _LocationRow(Struct, gc=False, omit_defaults=True):
    part: Part
    position: int | None = None
    argument: str | None = None


class _EvidenceRow(Struct, gc=False, omit_defaults=True):
    where: str
    text: str
    span_id: str | None
    location: _LocationRow | None = None

    def restored(self) -> Evidence:
        location = None if self.location is None else Location(*astuple(self.location))
        return Evidence(self.where, self.text, self.span_id, location)


class _CheckRow(Struct, gc=False, omit_defaults=True):
    kind: str
    critical: bool
    optional: bool
    status: Status
    passed: bool
    score: float | None
    evaluated: bool
    reason: str
    evidence: list[_EvidenceRow]
    id: str
    turn: int | None = None
    number: int | None = None
    judging: JudgeCost | None = None


class _RunRow(Struct, gc=False):
    trace_id: str | None
    status: Status
    passed: bool
    score: float | None
    problem: str | None
    problem_status: Status | None
    checks: list[_CheckRow]
    run_status: str
    input: str | None
    output: str | None
    tokens: int | None
    cost_usd: float | None
    latency_ms: float | None
    steps: list[Step]
    stand_ins: tuple[StandIn, ...] = ()


class Entry(Struct, gc=False):
    """A run's result, ready to be logged or to be sent to another process."""

    line: bytes
    verdict: Verdict
    score: float | None
    figures: tuple[float | None, ...]
    run_status: str
    judging: JudgeCost | None
    models: ModelUse | None
    stand_ins: tuple[StandIn, ...]


def entry_of(run: RunResult, verdict: Verdict, models: ModelUse | None) -> Entry:
    checks = [_check_row(check) for check in run.checks]
    score = run.score
    row = _RunRow(
        None if run.trace_id is None else str(run.trace_id),
        verdict.status,
        verdict.status == "pass",
        score,
        run.problem,
        verdict.problem,
        checks,
        *_DETAILS(run),
    )
    row.stand_ins = run.stand_ins
    costs = [check.judging for check in checks if check.judging]
    judging = total_cost(costs) if costs else None
    figures = _FIGURES(run)
    return Entry(
        dumps(row), verdict, score, figures, run.run_status, judging, models, row.stand_ins
    )


def _check_row(check: CheckResult) -> _CheckRow:
    result = check.result
    evidence = []
    for where, text, span_id, location in result.evidence:
        location_row = None if location is None else _LocationRow(*location)
        evidence.append(_EvidenceRow(where, text, span_id, location_row))
    return _CheckRow(
        check.kind,
        check.critical,
        check.optional,
        result.status,
        result.status == "pass",
        result.score,
        result.evaluated,
        result.reason,
        evidence,
        check.id,
        check.turn,
        check.number,
        result.judging,
    )


class RunLog(Sequence[RunResult]):
    """Runs in the order in which they came, with the totals that a report needs."""

    def __init__(self, buffer: SpillBuffer) -> None:
        self.verdicts: list[Verdict] = []
        self.tally: Counter[Verdict] = Counter()
        self._distinct_verdicts: dict[Verdict, Verdict] = {}
        self._buffer = buffer
        self._numbers = array("q")
        """The number in the buffer of each run's line."""
        self._scored = 0
        self._total_score = 0.0
        self.figures = {name: array("d") for name in FIGURES}
        """Tokens, cost and latency. Runs that ended in an error stopped early, so are left out."""
        self._finished = 0
        self._with_models = 0
        self._models: dict[str, Tokens] = {}
        self._sampled_failures: dict[int, int] = {}
        """By a failing run's index, the number of its pickled trace in the buffer."""
        self.passing_sample = PassingSample(buffer)
        self.unfinished: Counter[str] = Counter()
        """Counts of the "paused" and "incomplete" runs whose ending was not held against them."""
        self.judging: JudgeCost | None = None
        self.stand_ins: Counter[StandIn] = Counter()

    def append(self, entry: Entry, sampled: SampledRun | None = None) -> None:
        if sampled and entry.verdict.status == "pass":
            self.passing_sample.add(len(self), sampled)
        elif sampled:
            self._sampled_failures[len(self)] = self._buffer.put(sampled.pickled)
        self._numbers.append(self._buffer.put(entry.line))
        self.verdicts.append(self._distinct_verdicts.setdefault(entry.verdict, entry.verdict))
        self.tally[entry.verdict] += 1
        for stand_in in entry.stand_ins:
            self.stand_ins[stand_in] += 1
        if entry.run_status in ("paused", "incomplete") and not entry.verdict.problem:
            self.unfinished[entry.run_status] += 1
        if entry.run_status != "error":
            self._finished += 1
            for values, value in zip(self.figures.values(), entry.figures, strict=True):
                if value is not None:
                    values.append(value)
            if entry.models is not None:
                self._with_models += 1
                for model, tokens in entry.models.items():
                    self._models[model] = self._models.get(model, NO_TOKENS) + tokens
        if entry.judging is not None:
            self.judging = total_cost([self.judging, entry.judging])
        if entry.score is not None:
            self._scored += 1
            self._total_score += entry.score

    @property
    def score(self) -> float | None:
        return self._total_score / self._scored if self._scored else None

    def mean_figure(self, name: str) -> float | None:
        """Return a figure's mean, unless a run that finished lacks it."""
        values = self.figures[name]
        if not values or len(values) != self._finished:
            return None
        return sum(values) / len(values)

    def mean_model_use(self) -> ModelUse | None:
        """Return each model's mean tokens, rounded up, unless a run that finished lacks them."""
        runs = self._finished
        if runs == 0 or self._with_models != runs:
            return None
        totals = sorted(self._models.items())
        return {
            name: Tokens(ceil(total.input / runs), ceil(total.output / runs))
            for name, total in totals
        }

    def suspect(self, index: int) -> Suspect | None:
        """Return the top suspect in a run, if the run is in the sample and has one."""
        if index not in self._sampled_failures:
            return self.passing_sample.suspects.get(index)
        return top_suspect(self[index].checks, self._buffer.get(self._sampled_failures[index]))

    def lines(self) -> Iterator[bytes]:
        return map(self._buffer.get, self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> RunResult: ...
    @overload
    def __getitem__(self, index: slice) -> list[RunResult]: ...
    def __getitem__(self, index: int | slice) -> RunResult | list[RunResult]:
        if isinstance(index, slice):
            return [_restore(self._buffer.get(number)) for number in self._numbers[index]]
        return _restore(self._buffer.get(self._numbers[index]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self)) if len(self) < 10 else f"<{len(self):,} runs>"


def _restore(line: bytes) -> RunResult:
    run = msgspec.json.decode(line, type=_RunRow)
    checks = []
    for check in run.checks:
        evidence = [item.restored() for item in check.evidence]
        result = ScoreResult(None, reason=check.reason, evidence=evidence)
        result.status = check.status
        result.score = check.score
        result.evaluated = check.evaluated
        result.judging = check.judging
        settings = check.critical, check.optional, check.turn, check.id, check.number
        checks.append(CheckResult(check.kind, result, *settings))
    restored = RunResult(run.trace_id, checks, run.problem, *_DETAILS(run))
    restored.problem_status = run.problem_status or "fail"
    return restored
