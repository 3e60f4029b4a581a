"""Running a suite, from its cases to its report.

``SuiteRun`` does the work for the Python functions here and for the commands. Recorded runs are
checked before the agent is called, since a mistake there costs nothing to find.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from heeler._errors import HeelerError, unknown
from heeler._files import check_folder
from heeler._reading.load import OnProgress
from heeler._reading.losses import raise_for_bad_records
from heeler._reading.paths import StrPath
from heeler._registry import warn
from heeler._secrets import masked_text
from heeler_toolkit._inputs.reader import ReadOptions
from heeler_toolkit._reports.report import Report
from heeler_toolkit._reports.terminal import terminal_progress
from heeler_toolkit._runner.checking import CheckedRun, Checker, OnChecked, checks_with_secrets
from heeler_toolkit._runner.recorded import RecordedRuns
from heeler_toolkit._runner.scoreboard import Scoreboard
from heeler_toolkit._runner.settings import RunOptions, Settings
from heeler_toolkit._suites.case import EvalRun, TestCase, case_of, has_input
from heeler_toolkit._suites.fingerprint import suite_hash
from heeler_toolkit._suites.load import load_suite, suite_files

if TYPE_CHECKING:
    from heeler_toolkit._runner.live import LiveRuns

Suite = Iterable[TestCase | EvalRun]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with a ``report`` of the runs that had ended."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report


def run(
    eval_runs: Iterable[EvalRun], *, fail_fast: bool = False, allow_inconclusive: bool = False
) -> Report:
    """Check each trace against its case."""
    return run_suite(eval_runs, fail_fast=fail_fast, allow_inconclusive=allow_inconclusive)


def run_suite(suite: StrPath | Suite, **options: Unpack[RunOptions]) -> Report:
    """Do what ``heeler run`` does. ``suite`` is a path, or what ``load_suite`` returns.

    To run an ``agent``, give a callable or "module:callable". Each case has ``runs`` runs, of which
    ``concurrency`` go at once, each within ``timeout`` seconds. ``save_traces`` is a folder for
    the runs, with their secrets masked unless ``keep`` says otherwise, as for ``capture``.

    ``cassettes`` is a folder with a cassette for each case. ``mode``, ``live_tools``, ``match`` and
    ``ignore`` are as for ``cassette``.

    To check recordings, give ``traces``, as paths or traces, in place of those that the cases name.
    ``format``, ``mapping`` and ``skip_bad`` are as for ``load``. They are converted and checked in
    ``workers`` processes, or on the Dask cluster at ``scheduler``.

    With ``tags``, only cases that have one of them run. ``progress`` shows a bar, on a terminal.
    After Ctrl-C, the KeyboardInterrupt has a ``report`` of the runs that had ended.
    """
    return SuiteRun(suite, Settings(**options)).run()


async def arun_suite(suite: StrPath | Suite, **options: Unpack[RunOptions]) -> Report:
    """As ``run_suite``, with an async agent on the running loop, and a plain one in threads."""
    return await SuiteRun(suite, Settings(**options)).arun()


class SuiteRun:
    """One run of a suite. ``on_checked`` is shown each recorded run with its verdict."""

    def __init__(
        self, suite: StrPath | Suite, settings: Settings, on_checked: OnChecked | None = None
    ) -> None:
        self._settings = settings
        self._on_checked = on_checked
        self._suite = _items_of(suite, settings)
        self._items = _named(_tagged(self._suite, settings.tags), settings.names)
        self._scoreboard = Scoreboard(self._items)
        self._masked_by = checks_with_secrets(dict.fromkeys(map(case_of, self._items)))
        self._recorded: RecordedRuns | None = None
        self._stopped = False
        self._live = self._plan_live_runs()
        if self._live is None and settings.mode == "record":
            raise HeelerError("no agent is run, so there is nothing to record")
        if self._live is None and (settings.runs or settings.save_traces):
            warn("no agent is run, so the number of runs and a folder to save them do nothing")

    def run(self) -> Report:
        with self._running() as on_progress:
            self._check_recorded(on_progress)
            if self._live and not self._stopped:
                self._live.run(on_progress)
        return self._report()

    async def arun(self) -> Report:
        import asyncio

        with self._running() as on_progress:
            await asyncio.to_thread(self._check_recorded, on_progress)
            if self._live and not self._stopped:
                await self._live.arun(on_progress)
        return self._report()

    @contextmanager
    def _running(self) -> Iterator[OnProgress | None]:
        """Show progress, and turn Ctrl-C into an ``Interrupted`` that has the report so far."""
        try:
            with terminal_progress(
                wanted=self._settings.progress, slow=bool(self._live)
            ) as on_progress:
                yield on_progress
        except KeyboardInterrupt:
            self._stopped = True
            raise Interrupted(self._report(interrupted=True)) from None

    def _plan_live_runs(self) -> "LiveRuns | None":
        """Return the runs of the agent that are to be made, or None if no agent is to be run."""
        settings = self._settings
        # A case with both an input and recordings runs the agent, since the recordings are of
        # older code.
        cases = [item for item in self._items if isinstance(item, TestCase)]
        cases = [case for case in cases if has_input(case) or not (case.traces or case.trace_id)]
        if settings.agent is None:
            if not (cases and settings.default_agent) or settings.has_recordings:
                return None
        elif not cases:
            raise HeelerError("an agent was given, but no case has an input for it")
        from heeler_toolkit._runner.agents import Agent
        from heeler_toolkit._runner.cassettes import Cassettes
        from heeler_toolkit._runner.live import LiveRuns

        if settings.save_traces is not None:
            check_folder(Path(settings.save_traces), "traces cannot be saved there")
        every_case = [item for item in self._suite if isinstance(item, TestCase)]
        cassettes = Cassettes(cases, every_case, settings)
        with cassettes.importing_the_agent():
            if settings.agent is None and settings.default_agent:
                agent = settings.default_agent()
            else:
                agent = Agent(settings.agent)
        return LiveRuns(agent, cases, cassettes, settings, self._masked_by, self._should_stop)

    def _check_recorded(self, on_progress: OnProgress | None) -> None:
        settings = self._settings
        live = {case.name for case in self._live.cases} if self._live else set()
        recorded = [item for item in self._items if case_of(item).name not in live]
        options = ReadOptions(
            settings.format,
            settings.mapping,
            settings.workers,
            settings.scheduler,
            on_progress,
            settings.stored,
        )
        checker_of = partial(Checker, masked_by=self._masked_by, on_checked=self._on_checked)
        self._recorded = RecordedRuns(recorded, settings.traces, options, checker_of)
        with closing(self._recorded.check_all()) as runs:
            for checked in runs:
                self._scoreboard.record(checked)
                if self._should_stop(checked):
                    self._stopped = True
                    break

    def _should_stop(self, run: CheckedRun) -> bool:
        """Say whether to stop, because this one run means that the suite cannot pass."""
        if not self._settings.fail_fast:
            return False
        if run.was_stopped:
            return True
        verdict = run.entry.verdict
        must_pass = self._scoreboard.cases[run.case].pass_threshold == 1
        is_broken = verdict.status == "error"
        status = verdict.status if must_pass or is_broken else verdict.critical_status
        excused = self._settings.allow_inconclusive and status == "inconclusive"
        return status != "pass" and not excused

    def _report(self, *, interrupted: bool = False) -> Report:
        for checked in self._live.finished() if self._live else ():
            self._scoreboard.record(checked)
        complete = not (self._stopped or (self._live and self._live.stopped))
        bad_records = self._recorded.bad_records() if self._recorded else []
        if self._settings.skip_bad:
            raise_for_bad_records(bad_records, skip_bad=True, any_read=True)
        cases = map(case_of, self._items)
        return Report(
            cases=self._scoreboard.results(complete=complete),
            unchecked_traces=self._recorded.unchecked() if self._recorded else 0,
            complete=complete,
            interrupted=interrupted,
            allow_inconclusive=self._settings.allow_inconclusive,
            bad_records=[bad._replace(why=masked_text(bad.why)) for bad in bad_records],
            skip_bad=self._settings.skip_bad,
            tags=list(self._settings.tags),
            unoffered_tools=self._scoreboard.tools.never_offered(cases) if complete else [],
            cassette_notes=self._live.cassettes.notes() if self._live else [],
            suite_hash=suite_hash(self._scoreboard.cases.values()),
        )


def load_for(
    settings: Settings, paths: Sequence[StrPath], plugins: Sequence[str] = ()
) -> list[TestCase | EvalRun]:
    """Load a suite that is about to be run. If it is Python, it may import the agent."""
    if not settings.may_run_an_agent:
        return load_suite(*paths, plugins=plugins)
    from heeler_toolkit._runner.cassettes import importing_suites

    with importing_suites(suite_files(paths), settings):
        return load_suite(*paths, plugins=plugins)


def _items_of(suite: StrPath | Suite, settings: Settings) -> list[TestCase | EvalRun]:
    if isinstance(suite, str | os.PathLike):
        return load_for(settings, [suite])
    items = list(suite) if isinstance(suite, Iterable) else [suite]
    for item in items:
        if not isinstance(item, TestCase | EvalRun):
            raise HeelerError(f"expected EvalRuns or TestCases, not {type(item).__name__}")
    if not items:
        raise HeelerError("there are no cases, so nothing would be checked")
    return items


def _named(items: list[TestCase | EvalRun], names: Sequence[str]) -> list[TestCase | EvalRun]:
    known = {case_of(item).name for item in items}
    for name in names:
        if name not in known:
            raise HeelerError(unknown("case", name, known))
    return [item for item in items if not names or case_of(item).name in names]


def _tagged(items: list[TestCase | EvalRun], tags: Sequence[str]) -> list[TestCase | EvalRun]:
    known = {tag for item in items for tag in case_of(item).tags}
    for tag in tags:
        if tag not in known:
            raise HeelerError(unknown("tag", tag, known))
    return [item for item in items if not tags or set(tags) & set(case_of(item).tags)]
