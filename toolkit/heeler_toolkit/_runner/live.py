"""Running the agent on the cases, and saving and checking each run as it ends.

A plain agent with no concurrency and no timeout runs in the caller's own thread. Any other needs
an event loop. ``scheduling`` has both ways.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from heeler._capture.keeping import kept, readable_line
from heeler._capture.recording import new_id
from heeler._files import write_whole
from heeler._reading.load import OnProgress
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler._secrets.masking import secret_patterns_of
from heeler_toolkit._runner import scheduling
from heeler_toolkit._runner.agents import Agent, Invoke
from heeler_toolkit._runner.cassettes import Cassettes, RunCassette
from heeler_toolkit._runner.checking import CheckedRun, Checker
from heeler_toolkit._runner.origin import with_origin_of
from heeler_toolkit._runner.settings import Settings
from heeler_toolkit._runner.standing_in import RunWithStandIns
from heeler_toolkit._runner.user import check_has_a_model
from heeler_toolkit._suites.case import TestCase


class _CheckQueue:
    """Lets one run be checked at a time and, if asked, only while no agent is running.

    A replay puts dummy keys into the environment, where a judge would find and use them.
    """

    def __init__(self, *, apart_from_runs: bool) -> None:
        self._apart_from_runs = apart_from_runs
        self._lock = asyncio.Lock()
        self._running = 0
        self._none_is_running = asyncio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        if not self._apart_from_runs:
            yield
            return
        async with self._lock:
            self._running += 1
            self._none_is_running.clear()
        try:
            yield
        finally:
            self._running -= 1
            if not self._running:
                self._none_is_running.set()

    @asynccontextmanager
    async def checking(self) -> AsyncIterator[None]:
        async with self._lock:
            if self._running:
                await self._none_is_running.wait()
            yield


@dataclass
class LiveRuns:
    """The runs to be made. ``should_stop`` says whether a result makes the rest pointless."""

    agent: Agent
    cases: list[TestCase]
    cassettes: Cassettes
    settings: Settings
    masked_by: list[Scorer]
    should_stop: Callable[[CheckedRun], bool]

    def __post_init__(self) -> None:
        for case in self.cases:
            self.agent.check_fits(case)
            cassettes = self.cassettes.runs_of(case)
            if not all(each and each.options.mode == "replay" for each in cassettes):
                check_has_a_model(case)
        self.stopped = False
        self._done: dict[int, CheckedRun] = {}
        self._given_up: set[str] = set()
        """The cases whose mocks may not work, so that each further run could call a real tool."""
        self._queue = _CheckQueue(apart_from_runs=self.cassettes.have_dummy_keys())
        self._plan: list[tuple[Checker, RunCassette | None]] = []
        """The checker and the cassette of each run, in the order in which the runs begin."""
        for case in self.cases:
            checker = Checker(case, self.masked_by)
            self._plan += [(checker, cassette) for cassette in self.cassettes.runs_of(case)]

    def finished(self) -> list[CheckedRun]:
        """Return the runs that have ended, in the order in which they began."""
        return [self._done[number] for number in sorted(self._done)]

    def run(self, on_progress: OnProgress | None) -> None:
        if self.agent.is_async or self.settings.concurrency > 1 or self.settings.timeout:
            scheduling.run_to_end(self.arun(on_progress))
        else:
            scheduling.run_here(self._attempts(on_progress, has_loop=False))

    async def arun(self, on_progress: OnProgress | None) -> None:
        await scheduling.run_together(
            self._attempts(on_progress, has_loop=True),
            concurrency=min(self.settings.concurrency, len(self._plan)),
            timeout=self.settings.timeout,
            is_async=self.agent.is_async,
        )

    def _attempts(
        self, on_progress: OnProgress | None, *, has_loop: bool
    ) -> Iterator[scheduling.Attempt]:
        async def attempt(number: int, invoke: Invoke) -> None:
            checker, cassette = self._plan[number]
            case = checker.case
            save = partial(self._save, case, f"{number + 1}-{new_id(8)}")
            run = RunWithStandIns(case, cassette, save)
            async with self._queue.running():
                converse = partial(self.agent.converse, case, invoke, masked_by=self.masked_by)
                outcome = await run.run(converse)
            if outcome.error and case.mocks:
                self._given_up.add(case.name)
            self.cassettes.remove_stale_recordings(case)
            check = partial(checker.check_turns, outcome.turns, outcome.error)
            if has_loop:  # a slow check, such as a judge, must not use up other runs' time
                async with self._queue.checking():
                    self._done[number] = await asyncio.wrap_future(scheduling.in_thread(check))
            else:
                self._done[number] = check()
            self.stopped = self.stopped or self.should_stop(self._done[number])
            if on_progress:
                on_progress("runs", len(self._done), len(self._plan))

        if on_progress:
            on_progress("runs", 0, len(self._plan))
        for number, (checker, _) in enumerate(self._plan):
            if not (self.stopped or checker.case.name in self._given_up):
                yield partial(attempt, number)

    def _save(self, case: TestCase, suffix: str, traces: list[AgentTrace]) -> None:
        """Write a run's turns to one file in the ``save_traces`` folder, if there is one."""
        if (folder := self.settings.save_traces) is not None:
            stem = re.sub(r"[^\w-]+", "-", case.name).strip("-")[:40] or "case"
            turns = kept(traces, self.settings.keep, secret_patterns_of(self.masked_by))
            lines = map(readable_line, map(with_origin_of, traces, turns))
            write_whole(Path(folder, f"{stem}-{suffix}.jsonl"), lines)
