"""Checking one run against one case.

A run passes if its checks do and it ended well: one that raised or was cut off cannot pass,
whatever its checks say. The result is masked, and packed as its line of the JSON report, so that a
worker sends back little and any number of results fit in memory.
"""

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
    Verdict,
    number_repeated_checks,
    verdict_of,
)
from heeler_toolkit._reports.run_log import Entry, entry_of
from heeler_toolkit._reports.stand_ins import recording_of
from heeler_toolkit._reports.steps import brief_text, timeline_of, tool_steps_of
from heeler_toolkit._reports.suspects import RunSampler, SampledRun, sampled_run
from heeler_toolkit._runner.origin import INPUT_KEY, TIMED_OUT_KEY, UNMOCKED_KEY
from heeler_toolkit._runner.stopped import (
    only_if_a_violation,
    until_stopped,
    was_stopped,
    why_stopped,
)
from heeler_toolkit._runner.user_endings import problem_with_user
from heeler_toolkit._suites.case import TestCase, group_of, turns_of
from heeler_toolkit._suites.fingerprint import identities_of


class CheckedRun(Struct, gc=False):
    """One run of one case. It is cheap to send between processes."""

    case: str
    group: str | None
    entry: Entry
    ungrouped: str | None
    """Why the run is in no group, if its case has groups."""
    sampled: SampledRun | None
    """The trace, if a report may name a suspect in it."""
    task: str | None
    """What the run was asked to do, if that is known."""
    tools_offered: list[str] | None
    tools_called: list[str]
    recording: str | None
    """The recording that the run is a replay of, if it is one."""
    was_stopped: bool


OnChecked = Callable[["Checker", CheckedRun, Sequence[AgentTrace]], None]
"""Is called with each verdict, and the run or the runs that it is about."""


class _Check(NamedTuple):
    """A scorer, with what ``CheckResult`` says of it, worked out once for all runs."""

    scorer: Scorer
    kind: str
    critical: bool
    optional: bool
    turn: int | None
    id: str
    number: int | None


def checks_with_secrets(cases: Iterable[TestCase]) -> list[Scorer]:
    """Return one check for each distinct set of secrets that the cases name.

    Every case is masked with all of them, since its runs may quote another case's secret.
    """
    found: dict[tuple[object, ...], Scorer] = {}
    for case in cases:
        for scorer, _ in _scorers_with_turns(case):
            if named_sets := scorer._secret_patterns():
                patterns = tuple(pattern for named in named_sets for pattern in named.values())
                found.setdefault(patterns, scorer)
    return list(found.values())


def tools_named_in(case: TestCase) -> list[str]:
    return [name for scorer, _ in _scorers_with_turns(case) for name in scorer._tools_named()]


def _scorers_with_turns(case: TestCase) -> list[tuple[Scorer, int | None]]:
    """Pair each scorer with the turn that it checks, from 1, or None for the whole run."""
    numbered = enumerate(turns_of(case), 1)
    in_turns = [(scorer, number) for number, turn in numbered for scorer in turn.scorers]
    return [*in_turns, *((scorer, None) for scorer in case.scorers)]


class Checker:
    """Checks runs against a case.

    Results are masked for the usual secrets, and for those that the ``masked_by`` checks name.
    """

    def __init__(
        self, case: TestCase, masked_by: Sequence[Scorer], on_checked: OnChecked | None = None
    ) -> None:
        self.case = case
        self._masked_by = masked_by
        self._on_checked = on_checked
        self._turns = turns_of(case)
        self._sampler = RunSampler()
        scorers = _scorers_with_turns(case)
        ids = identities_of(scorers)
        numbers = number_repeated_checks([(scorer.kind, turn) for scorer, turn in scorers])
        self._checks = [
            _Check(scorer, scorer.kind, bool(scorer.critical), scorer.optional, turn, id, number)
            for (scorer, turn), id, number in zip(scorers, ids, numbers, strict=True)
        ]

    def check_turns(self, turns: Sequence[AgentTrace], error: str | None = None) -> CheckedRun:
        """Check a conversation, given a trace for each of its turns."""
        return self.check(join(turns), turns, error)

    def check(
        self, trace: AgentTrace, turns: Sequence[AgentTrace] = (), error: str | None = None
    ) -> CheckedRun:
        """Check a run. ``turns`` are the traces that it was joined from, if it was.

        ``error`` says why Heeler could not make the run as it was asked to.
        """
        case = self.case
        if was_stopped(trace):
            trace = until_stopped(trace)
            turns = list(map(until_stopped, turns))
        group = group_of(case, trace)
        run = RunResult(trace.id, self.results(trace, turns))
        if error:
            run.problem_status = "error"
            run.problem = error
        elif problem := (
            _problem_with_ending(case, trace, turns)
            or problem_with_user(trace)
            or _problem_with_mocks(trace)
        ):
            run.problem_status, run.problem = problem
        verdict = verdict_of(run)
        _describe(run, verdict, trace)
        masker = Masker(self._masked_by, trace)
        if not masker.has_nothing_to_mask([group, *_texts_in(run)]):
            _describe(run, verdict, masker.data(trace))
            _mask(run, masker)
            group = group and masker.name(group)
        ungrouped = None
        if case.group_by and group is None:
            absent = unknown("metadata key", case.group_by, map(str, trace.metadata))
            ungrouped = f"these traces cannot be grouped: {absent}"
        checked = CheckedRun(
            case.name,
            group,
            entry_of(run, verdict, None if run.tokens is None else model_use(trace)),
            ungrouped,
            self._sampled(trace, group, verdict),
            task=_task_of(trace),
            tools_offered=None if was_stopped(trace) else trace.tools_offered,
            tools_called=[name for call in trace.tool_calls for name in call.names],
            recording=recording_of(trace),
            was_stopped=was_stopped(trace),
        )
        if self._on_checked:
            self._on_checked(self, checked, turns or [trace])
        return checked

    def results(self, trace: AgentTrace, turns: Sequence[AgentTrace]) -> list[CheckResult]:
        """Return what each check finds, with nothing masked."""
        checks = []
        for scorer, kind, critical, optional, turn, id, number in self._checks:
            result = _score(scorer, trace) if turn is None else self._in_turn(scorer, turn, turns)
            checks.append(CheckResult(kind, result, critical, optional, turn, id, number))
        if len(turns) < len(self._turns) and _stops_early(trace, len(self._turns)):
            for check in checks:
                if check.result.passed:
                    check.result = inconclusive("the recording ends before the last turn")
        return checks

    def _sampled(self, trace: AgentTrace, group: str | None, verdict: Verdict) -> SampledRun | None:
        """Keep the trace if a report may analyse it. An expected error needs no explanation."""
        if verdict.status == "pass" and self.case.expect_error:
            return None
        calls = tuple([(call.name, call.status) for call in trace.tool_calls])
        if not self._sampler.wants(group, verdict, calls):
            return None
        return sampled_run(trace, calls, Masker(self._masked_by, trace))

    def _in_turn(self, scorer: Scorer, turn: int, traces: Sequence[AgentTrace]) -> ScoreResult:
        """Score one turn of a conversation, counted from 1."""
        cut_short = 0 < len(traces) < len(self._turns) and _ends_the_conversation(traces[-1])
        goes_on = self.case.user is not None and len(traces) > len(self._turns)
        if len(traces) != len(self._turns) and not (cut_short or goes_on):
            return inconclusive("the recording does not have one run for each turn")
        if turn > len(traces):
            return inconclusive("the conversation ended before this turn")
        return _score(scorer, traces[turn - 1])


def _score(scorer: Scorer, trace: AgentTrace) -> ScoreResult:
    result = score_safely(scorer, trace)
    return only_if_a_violation(result) if was_stopped(trace) else result


def _ends_the_conversation(turn: AgentTrace) -> bool:
    return turn.status == "error" or was_stopped(turn)


def _task_of(trace: AgentTrace) -> str | None:
    """Return what a run was asked to do, in a form to compare with other runs.

    A live run has a hash of its input, which covers its keywords and later turns too. For any other
    run, this is its input.
    """
    given = trace.metadata.get(INPUT_KEY)
    return trace.input if given is None else str(given)


def _stops_early(trace: AgentTrace, turns: int) -> bool:
    """Say whether a run has fewer turns than its case, and no error to explain that.

    The user's messages are counted, since a transcript holds all its turns in one trace.
    """
    asked = sum(message.role == "user" for message in trace.messages)
    return not _ends_the_conversation(trace) and asked < turns


def _problem_with_ending(
    case: TestCase, trace: AgentTrace, turns: Sequence[AgentTrace]
) -> tuple[Status, str] | None:
    """If the run ended badly, return the status that this gives it, and the reason."""
    if was_stopped(trace):
        return "inconclusive", why_stopped(trace)
    if trace.status == "error":
        if trace.metadata.get(TIMED_OUT_KEY):
            return "fail", f"the run {trace.error}"
        if case.expect_error:
            return None
        return "fail", f"the run ended in an error: {quote(trace.error or 'no message')}"
    cut = cut_off_turn(turns) or cut_off_in(trace)
    if case.expect_error:
        if cut and cut.by == "filter":  # a provider may report a block as an error, or not
            return None
        return "fail", f"expected the run to end in an error, but its status is {trace.status}"
    if cut is None:
        return None
    if cut.by == "record":
        return "inconclusive", f"the run's end was not recorded: {cut.why}"
    return "fail", f"the run was cut off: {cut.why}"


def _problem_with_mocks(trace: AgentTrace) -> tuple[Status, str] | None:
    """A run that slipped past its mocks was never in the situation that its case asks about."""
    if tools := trace.metadata.get(UNMOCKED_KEY):
        return "inconclusive", f"no mock was used, since no call to {tools} matched its `when`"
    return None


def _describe(run: RunResult, verdict: Verdict, trace: AgentTrace) -> None:
    """Fill in what a report shows of a run. One that did not pass is shown in more detail."""
    run.run_status = trace.status
    run.input = brief_text(trace.input)
    run.output = brief_text(trace.output)
    run.latency_ms = trace.total_latency_ms
    if "steps" not in trace.gaps and "usage" not in trace.gaps:  # or else they are lower bounds
        run.tokens = trace.total_tokens
    if "steps" not in trace.gaps and "cost" not in trace.gaps:
        run.cost_usd = trace.total_cost_usd
    if verdict.status == "pass":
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
