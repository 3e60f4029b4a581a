"""Checking one trace inside a test.

``assert_evaluates`` works in any test runner. A runner's plugin can follow those assertions with
``watch_assertions``, as the pytest plugin does.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.report import Report
from heeler_toolkit._reports.run_text import format_run, format_trace
from heeler_toolkit._runner.run import run
from heeler_toolkit._suites.case import EvalRun, TestCase

# Not a context variable: an async test may run in a task that is older than the watch.
_watches: dict[int, list[tuple[EvalRun, Report]]] = {}


def assert_evaluates(
    trace: AgentTrace,
    scorers: Sequence[Scorer],
    *,
    name: str = "agent evaluation",
    allow_inconclusive: bool = False,
) -> CaseResult:
    """Raise AssertionError, with the evidence and the run's steps, unless the trace passes."""
    __tracebackhide__ = True
    asked = EvalRun(TestCase(name, scorers), trace)
    report = run([asked], allow_inconclusive=allow_inconclusive)
    for seen in list(_watches.values()):
        seen.append((asked, report))
    [case] = report.cases
    if not report.passed:
        steps = format_trace(trace, masked_by=asked.case.scorers)
        raise AssertionError(f"{name}: {case.status}\n{format_run(case.results[0])}\n\n{steps}")
    return case


@contextmanager
def watch_assertions() -> Iterator[list[tuple[EvalRun, Report]]]:
    """For a test runner's plugin: list each ``assert_evaluates`` that is made, on any thread."""
    seen: list[tuple[EvalRun, Report]] = []
    _watches[id(seen)] = seen
    try:
        yield seen
    finally:
        del _watches[id(seen)]
