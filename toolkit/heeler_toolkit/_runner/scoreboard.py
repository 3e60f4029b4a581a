"""Collecting a suite's results, by case and by group.

Besides the verdicts, it notes the tools that the runs were offered. A check that names a tool which
no run was offered has probably misspelt it, and the report says so.
"""

from collections.abc import Iterable
from difflib import get_close_matches

from heeler._errors import HeelerError
from heeler._scorers.tools.calls import names_alike
from heeler._secrets import masked_text
from heeler._spill_buffer import SpillBuffer
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.run_log import RunLog
from heeler_toolkit._reports.suite_result import UnofferedTool
from heeler_toolkit._reports.suspects import RunSampler
from heeler_toolkit._runner.checking import CheckedRun, tools_named_in
from heeler_toolkit._suites.case import (
    EvalRun,
    TestCase,
    case_of,
    comparable_message,
    messages_of,
    why_unmatched,
)

_MOST_ANALYSED = 200
"""How many passing runs a report analyses, shared among the cases."""


class Scoreboard:
    """The results so far, by case and group. Past a few megabytes, they are on disk."""

    def __init__(self, items: list[TestCase | EvalRun]) -> None:
        self.cases: dict[str, TestCase] = {}
        for item in items:
            case = case_of(item)
            first = self.cases.get(case.name)
            if first is None:
                self.cases[case.name] = case
            elif not isinstance(item, EvalRun) or _settings_of(first) != _settings_of(case):
                raise HeelerError(f"two different cases are named {case.name!r}")
        self._groups: dict[str, dict[str | None, CaseResult]] = {name: {} for name in self.cases}
        self._buffer = SpillBuffer()
        self.tools = OfferedTools()
        self._samplers = {name: RunSampler() for name in self.cases}
        self._paired = {item.case.name for item in items if isinstance(item, EvalRun)}
        """The cases that came with their traces, as EvalRuns."""
        self._first_tasks: dict[str, str] = {}

    def record(self, run: CheckedRun) -> None:
        self.tools.record(run)
        groups = self._groups[run.case]
        if run.group not in groups:
            groups[run.group] = self._result(self.cases[run.case], run.group, run.ungrouped)
        result = groups[run.group]
        result.stopped_runs += run.was_stopped
        result.replays += run.recording is not None
        log = result.results
        if result.repeats and run.group is None:
            result.repeats = self._is_a_repeat(run, is_first=not log)
        # Each worker has sampled its own runs. This samples them all, as a single worker would.
        sampler = self._samplers[run.case]
        is_sampled = run.sampled and sampler.wants(run.group, run.entry.verdict, run.sampled.calls)
        log.append(run.entry, run.sampled if is_sampled else None)

    def results(self, *, complete: bool) -> list[CaseResult]:
        """Return each case's result. If the suite is ``complete``, a case with no run says why."""
        results: list[CaseResult] = []
        for name, case in self.cases.items():
            results += self._groups[name].values()
            if complete and not self._groups[name]:
                results.append(self._result(case, None, masked_text(why_unmatched(case))))
        for result in results:
            result.results.passing_sample.most = max(1, _MOST_ANALYSED // len(results))
        return results

    def _is_a_repeat(self, run: CheckedRun, *, is_first: bool) -> bool:
        """Say whether a run is of the same task as its case's first."""
        case = self.cases[run.case]
        is_paired = run.case in self._paired
        if case.select is None and messages_of(case) and not is_paired:
            return True  # the case chose its runs by their input
        if run.task is None:  # only the user can say, by pairing the runs with the case
            return is_first or is_paired
        if not (is_first or run.case in self._first_tasks or is_paired):
            return False  # the first run's task is unknown
        first = self._first_tasks.setdefault(run.case, run.task)
        return first == run.task or comparable_message(first) == comparable_message(run.task)

    def _result(self, case: TestCase, group: str | None, problem: str | None) -> CaseResult:
        name = case.name if group is None else f"{case.name}[{case.group_by}={group}]"
        return CaseResult(name, list(case.tags), case.pass_threshold, RunLog(self._buffer), problem)


def _settings_of(case: TestCase) -> tuple[object, ...]:
    """Return what EvalRuns must agree on to be runs of one case."""
    # A session is checked once, so all of its runs must ask for the same checks.
    checks = repr(case.scorers) if case.scope == "session" else None
    return case.pass_threshold, case.group_by, checks


class OfferedTools:
    """Gathers the tools of all a suite's runs, since an agent may offer each task only a few."""

    def __init__(self) -> None:
        self._offered: set[str] = set()
        self._called: set[str] = set()
        self._cases_with_offers: set[str] = set()

    def record(self, run: CheckedRun) -> None:
        self._called.update(run.tools_called)
        if run.tools_offered is not None:
            self._offered.update(run.tools_offered)
            self._cases_with_offers.add(run.case)

    def never_offered(self, cases: Iterable[TestCase]) -> list[UnofferedTool]:
        """Return the tools that a check names and no run was offered.

        Only cases whose runs record their tools are looked at.
        """
        named: dict[str, dict[str, None]] = {}
        for case in dict.fromkeys(case for case in cases if case.name in self._cases_with_offers):
            for name in tools_named_in(case):
                if not self._exists(name):
                    named.setdefault(name, {})[case.name] = None
        return [UnofferedTool(name, self._nearest(name), list(by)) for name, by in named.items()]

    def _exists(self, name: str) -> bool:
        """Say whether a tool was called or offered. ``billing.delete`` is offered as ``delete``."""
        return name in self._called or not self._offered.isdisjoint((name, name.rpartition(".")[2]))

    def _nearest(self, name: str) -> str | None:
        offered = sorted(self._offered)
        alike = [other for other in offered if names_alike(name, other)]
        matches = get_close_matches(name, alike or offered, n=1, cutoff=0 if alike else 0.7)
        return matches[0] if matches else None
