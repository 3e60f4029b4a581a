"""Checking one run against one case."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from heeler._assembly.cut_offs import cut_off_in, cut_off_turn
from heeler._assembly.join import join
from heeler._errors import unknown
from heeler._results.result import ScoreResult, Status, inconclusive
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer, score_safely
from heeler._secrets.masking import Masker
from heeler._text import quote
from heeler_toolkit._reports.figures import model_use
from heeler_toolkit._reports.results import (
    CheckResult,
    RunResult,
    number_repeated_checks,
    verdict_of,
)
from heeler_toolkit._reports.run_log import Entry, entry_of
from heeler_toolkit._reports.steps import brief_text, timeline_of, tool_steps_of
from heeler_toolkit._reports.suspects import CallSequence, PassingRunSampler, pickle_run
from heeler_toolkit._runner.origin import INPUT_KEY, TIMED_OUT_KEY
from heeler_toolkit._suites.case import TestCase, group_of, turns_of
from heeler_toolkit._suites.fingerprint import identities_of


class CheckedRun(Struct, gc=False):
    """One run of one case. It is cheap to send between processes."""

    case: str
    group: str | None
    entry: Entry
    ungrouped: str | None
    """Why the run is in no group, if its case has groups."""
    kept: bytes | None
    """The trace, if the run failed or is in a sample, for a report to name a suspect in."""
    course: CallSequence | None
    """What a passing run did, if it is in the sample."""
    task: str | None
    """What the run was asked to do, if that is known."""
    tools_offered: list[str] | None
    tools_called: list[str]


OnChecked = Callable[["Checker", CheckedRun, Sequence[AgentTrace]], None]
"""Is shown each verdict, with the run or the runs that it is about."""


class _Check(NamedTuple):
    scorer: Scorer
    kind: str
    critical: bool
    optional: bool
    turn: int | None
    id: str
    number: int | None


def checks_with_secrets(cases: Iterable[TestCase]) -> list[Scorer]:
    """Return a check for each distinct set of secrets. Any case may quote another's."""
    found: dict[tuple[object, ...], Scorer] = {}
    for case in cases:
        for scorer, _ in _placed(case):
            if sets := scorer._secret_patterns():
                found.setdefault(tuple(p for patterns in sets for p in patterns.values()), scorer)
    return list(found.values())


def tools_named_in(case: TestCase) -> list[str]:
    return [name for scorer, _ in _placed(case) for name in scorer._tools_named()]


def _placed(case: TestCase) -> list[tuple[Scorer, int | None]]:
    in_turns = [(s, number) for number, turn in enumerate(turns_of(case), 1) for s in turn.scorers]
    return [*in_turns, *((scorer, None) for scorer in case.scorers)]


class Checker:
    """Secrets are masked in the results, and so is what the ``secretive`` checks look for."""

    def __init__(
        self, case: TestCase, secretive: Sequence[Scorer], witness: OnChecked | None = None
    ) -> None:
        self.case, self._witness = case, witness
        self._turns = turns_of(case)
        placed = _placed(case)
        numbers = number_repeated_checks([(scorer.kind, turn) for scorer, turn in placed])
        self._checks = [
            _Check(s, s.kind, bool(s.critical), s.optional, turn, id, number)
            for (s, turn), id, number in zip(placed, identities_of(placed), numbers, strict=True)
        ]
        self._secretive = secretive
        self._sampler = PassingRunSampler()

    def check_turns(self, turns: Sequence[AgentTrace]) -> CheckedRun:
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

    def check(self, trace: AgentTrace, turns: Sequence[AgentTrace] = ()) -> CheckedRun:
        case, ungrouped = self.case, None
        group = group_of(case, trace)
        run = RunResult(trace.id, self.results(trace, turns))
        if problem := _problem(case, trace, turns):
            run.problem_status, run.problem = problem
        _describe(run, trace)
        masker = Masker(self._secretive, trace)
        if not masker.has_nothing_to_mask([group, *_texts_in(run)]):
            _describe(run, masker.data(trace))
            _mask(run, masker)
            group = group and masker.name(group)
        if case.group_by and group is None:
            absent = unknown("metadata key", case.group_by, map(str, trace.metadata))
            ungrouped = f"these traces cannot be grouped: {absent}"
        entry = entry_of(run, None if run.tokens is None else model_use(trace))
        course = self._sampled(group, trace) if entry.verdict.status == "pass" else None
        is_kept = entry.verdict.status == "fail" or course is not None
        checked = CheckedRun(
            case.name,
            group,
            entry,
            ungrouped,
            pickle_run(trace, Masker(self._secretive, trace)) if is_kept else None,
            course,
            task=_task_of(trace),
            tools_offered=trace.tools_offered,
            tools_called=[name for call in trace.tool_calls for name in call.names],
        )
        if self._witness:
            self._witness(self, checked, turns or [trace])
        return checked

    def _sampled(self, group: str | None, trace: AgentTrace) -> CallSequence | None:
        """Return a passing run's course if it is to be analysed. An expected error is not."""
        course = tuple((call.name, call.status) for call in trace.tool_calls)
        return course if not self.case.expect_error and self._sampler.wants(group, course) else None

    def _in_turn(self, scorer: Scorer, turn: int, traces: Sequence[AgentTrace]) -> ScoreResult:
        cut_short = 0 < len(traces) < len(self._turns) and traces[-1].status == "error"
        if len(traces) != len(self._turns) and not cut_short:
            return inconclusive("the recording does not have one run for each turn")
        if turn > len(traces):
            return inconclusive("the conversation ended before this turn")
        return score_safely(scorer, traces[turn - 1])


def _task_of(trace: AgentTrace) -> str | None:
    """A live run's metadata also stands for the keywords and the later turns that it was given."""
    given = trace.metadata.get(INPUT_KEY)
    return trace.input if given is None else str(given)


def _stops_early(trace: AgentTrace, turns: int) -> bool:
    """A transcript holds all its turns in one trace, and an error is judged for what it is."""
    return trace.status != "error" and sum(m.role == "user" for m in trace.messages) < turns


def _problem(
    case: TestCase, trace: AgentTrace, turns: Sequence[AgentTrace]
) -> tuple[Status, str] | None:
    """Say what is wrong with how the run ended, if anything is, and what that makes of it."""
    if trace.status == "error":
        if trace.metadata.get(TIMED_OUT_KEY):
            return "fail", f"the run {trace.error}"
        if case.expect_error:
            return None
        return "fail", f"the run ended in an error: {quote(trace.error or 'no message')}"
    cut = cut_off_turn(turns) or cut_off_in(trace)
    if case.expect_error:
        if cut and cut.by == "filter":  # providers report one block either way
            return None
        return "fail", f"expected the run to end in an error, but its status is {trace.status}"
    if cut is None:
        return None
    if cut.by == "record":
        return "inconclusive", f"the run's end was not recorded: {cut.why}"
    return "fail", f"the run was cut off: {cut.why}"


def _describe(run: RunResult, trace: AgentTrace) -> None:
    run.run_status, run.input, run.output = (
        trace.status,
        brief_text(trace.input),
        brief_text(trace.output),
    )
    run.latency_ms = trace.total_latency_ms
    if "steps" not in trace.gaps and "usage" not in trace.gaps:  # or else they are lower bounds
        run.tokens = trace.total_tokens
    if "steps" not in trace.gaps and "cost" not in trace.gaps:
        run.cost_usd = trace.total_cost_usd
    if verdict_of(run).status == "pass":
        run.steps = tool_steps_of(trace)
    else:
        shown = (check.result.evidence for check in run.checks if not check.result.passed)
        run.steps = timeline_of(trace, {item.span_id for evidence in shown for item in evidence})


def _texts_in(run: RunResult) -> list[str | None]:
    texts = [run.problem, run.input, run.output]
    for check in run.checks:
        texts.append(check.result.reason)
        texts += [item.text for item in check.result.evidence]
    for step in run.steps:
        texts += [step.name, step.input, step.output]
    return texts


def _mask(run: RunResult, masker: Masker) -> None:
    run.problem = run.problem and masker.text(run.problem)
    for check in run.checks:
        check.result = masker.result(check.result)
