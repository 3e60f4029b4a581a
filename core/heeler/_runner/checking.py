"""Checking one run against one case."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from heeler._assembly.join import join
from heeler._errors import unknown
from heeler._reports.model_use import model_use
from heeler._reports.results import CheckResult, RunResult, numbers_of, verdict_of
from heeler._reports.run_log import Entry, entry_of
from heeler._reports.steps import brief, outline_of, timeline_of
from heeler._reports.suspects import keep
from heeler._runner.origin import TIMED_OUT_KEY
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer, score_safely
from heeler._scorers.result import ScoreResult, inconclusive
from heeler._scorers.secrets.masking import Masker
from heeler._suites.case import TestCase, turns_of
from heeler._suites.fingerprint import identities_of
from heeler._suites.selection import group_of
from heeler._text import quote


class Checked(Struct, gc=False):
    """One run of one case. It is cheap to send between processes."""

    case: str
    group: str | None
    entry: Entry
    ungrouped: str | None
    """Why the run is in no group, if its case has groups."""
    kept: bytes | None
    """The trace of a run that failed, for a report to name a suspect in."""


Witness = Callable[["Checker", Checked, Sequence[AgentTrace]], None]
"""Is shown each verdict, with the run or the runs that it is about."""


class _Check(NamedTuple):
    scorer: Scorer
    kind: str
    critical: bool
    optional: bool
    turn: int | None
    id: str
    number: int | None


def secretive_checks(cases: Iterable[TestCase]) -> list[Scorer]:
    """Return a check for each distinct set of secrets. Any case may quote another's."""
    found: dict[tuple[object, ...], Scorer] = {}
    for case in cases:
        for scorer, _ in _placed(case):
            if sets := scorer._secret_patterns():
                found.setdefault(tuple(p for patterns in sets for p in patterns.values()), scorer)
    return list(found.values())


def _placed(case: TestCase) -> list[tuple[Scorer, int | None]]:
    in_turns = [(s, number) for number, turn in enumerate(turns_of(case), 1) for s in turn.scorers]
    return [*in_turns, *((scorer, None) for scorer in case.scorers)]


class Checker:
    """What the ``secretive`` checks look for is masked in the results."""

    def __init__(
        self, case: TestCase, secretive: Sequence[Scorer], witness: Witness | None = None
    ) -> None:
        self.case, self._witness = case, witness
        self._turns = turns_of(case)
        placed = _placed(case)
        numbers = numbers_of([(scorer.kind, turn) for scorer, turn in placed])
        self._checks = [
            _Check(s, s.kind, bool(s.critical), s.optional, turn, id, number)
            for (s, turn), id, number in zip(placed, identities_of(placed), numbers, strict=True)
        ]
        self._secretive = secretive

    def check_turns(self, turns: Sequence[AgentTrace]) -> Checked:
        """Check a conversation, given a trace for each of its turns."""
        return self.check(join(turns), turns)

    def results(self, trace: AgentTrace, turns: Sequence[AgentTrace]) -> list[CheckResult]:
        """Return what each check finds, with nothing masked."""
        checks = [
            CheckResult(
                kind,
                score_safely(scorer, trace) if turn is None else self._in_turn(scorer, turn, turns),
                critical,
                optional,
                turn,
                identity,
                number,
            )
            for scorer, kind, critical, optional, turn, identity, number in self._checks
        ]
        if len(turns) < len(self._turns) and _stops_early(trace, len(self._turns)):
            for check in checks:
                if check.result.passed:
                    check.result = inconclusive("the recording ends before the last turn")
        return checks

    def check(self, trace: AgentTrace, turns: Sequence[AgentTrace] = ()) -> Checked:
        case, ungrouped = self.case, None
        run = RunResult(trace.id, self.results(trace, turns), _problem(case, trace))
        _describe(run, trace)
        if self._secretive:
            _mask(run, Masker(self._secretive, trace))
        if case.group_by and group_of(case, trace) is None:
            absent = unknown("metadata key", case.group_by, map(str, trace.metadata))
            ungrouped = f"these traces cannot be grouped: {absent}"
        entry = entry_of(run, None if run.tokens is None else model_use(trace))
        failed = entry.verdict.status == "fail"
        kept = keep(trace, Masker(self._secretive, trace)) if failed else None
        checked = Checked(case.name, group_of(case, trace), entry, ungrouped, kept)
        if self._witness:
            self._witness(self, checked, turns or [trace])
        return checked

    def _in_turn(self, scorer: Scorer, turn: int, traces: Sequence[AgentTrace]) -> ScoreResult:
        cut_short = 0 < len(traces) < len(self._turns) and traces[-1].status == "error"
        if len(traces) != len(self._turns) and not cut_short:
            return inconclusive("the recording does not have one run for each turn")
        if turn > len(traces):
            return inconclusive("the conversation ended before this turn")
        return score_safely(scorer, traces[turn - 1])


def _stops_early(trace: AgentTrace, turns: int) -> bool:
    """A transcript holds all its turns in one trace, and an error is judged for what it is."""
    return trace.status != "error" and sum(m.role == "user" for m in trace.messages) < turns


def _problem(case: TestCase, trace: AgentTrace) -> str | None:
    if trace.status == "error" and trace.metadata.get(TIMED_OUT_KEY):
        return f"the run {trace.error}"
    if trace.status == "error" and not case.expect_error:
        return f"the run ended in an error: {quote(trace.error or 'no message')}"
    if trace.status != "error" and case.expect_error:
        return f"expected the run to end in an error, but its status is {trace.status}"
    return None


def _describe(run: RunResult, trace: AgentTrace) -> None:
    run.run_status, run.input, run.output = trace.status, brief(trace.input), brief(trace.output)
    run.latency_ms = trace.total_latency_ms
    if "steps" not in trace.gaps and "usage" not in trace.gaps:  # or else they are lower bounds
        run.tokens = trace.total_tokens
    if "steps" not in trace.gaps and "cost" not in trace.gaps:
        run.cost_usd = trace.total_cost_usd
    if verdict_of(run).status == "pass":
        run.steps = outline_of(trace)
    else:
        shown = (check.result.evidence for check in run.checks if not check.result.passed)
        run.steps = timeline_of(trace, {item.span_id for evidence in shown for item in evidence})


def _mask(run: RunResult, masker: Masker) -> None:
    def masked(text: str | None) -> str | None:
        return text and masker.text(text)

    run.problem, run.input, run.output = masked(run.problem), masked(run.input), masked(run.output)
    for check in run.checks:
        check.result = masker.result(check.result)
    for step in run.steps:
        step.input, step.output = masked(step.input), masked(step.output)
