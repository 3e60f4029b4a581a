"""Running the agent on the cases, and saving and checking each run as it ends.

A plain agent with no concurrency and no timeout runs in the caller's own thread. Any other needs
an event loop. ``scheduling`` has both ways.
"""

import asyncio
import re
from collections.abc import Callable, Iterator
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
from heeler_toolkit._runner.checking import CheckedRun, Checker
from heeler_toolkit._runner.origin import with_origin_of
from heeler_toolkit._runner.settings import Settings
from heeler_toolkit._suites.case import TestCase


@dataclass
class LiveRuns:
    """The runs to be made. ``should_stop`` says whether a result makes the rest pointless."""

    agent: Agent
    cases: list[TestCase]
    settings: Settings
    masked_by: list[Scorer]
    should_stop: Callable[[CheckedRun], bool]

    def __post_init__(self) -> None:
        for case in self.cases:
            self.agent.check_fits(case)
        self.stopped = False
        self._done: dict[int, CheckedRun] = {}
        self._checking = asyncio.Lock()
        self._plan: list[Checker] = []
        """The checker of each run, in the order in which the runs begin."""
        for case in self.cases:
            runs = self.settings.runs or case.runs or self.settings.default_runs
            self._plan += [Checker(case, self.masked_by)] * runs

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
        async def attempt(number: int, checker: Checker, invoke: Invoke) -> None:
            save = partial(self._save, checker.case, f"{number + 1}-{new_id(8)}")
            traces = await self.agent.converse(checker.case, invoke, save)
            check = partial(checker.check_turns, traces)
            if has_loop:  # a slow check, such as a judge, must not use up other runs' time
                async with self._checking:
                    self._done[number] = await asyncio.wrap_future(scheduling.in_thread(check))
            else:
                self._done[number] = check()
            self.stopped = self.stopped or self.should_stop(self._done[number])
            if on_progress:
                on_progress("runs", len(self._done), len(self._plan))

        if on_progress:
            on_progress("runs", 0, len(self._plan))
        for number, checker in enumerate(self._plan):
            if not self.stopped:
                yield partial(attempt, number, checker)

    def _save(self, case: TestCase, suffix: str, traces: list[AgentTrace]) -> None:
        """Write a run's turns to one file in the ``save_traces`` folder, if there is one."""
        if (folder := self.settings.save_traces) is not None:
            stem = re.sub(r"[^\w-]+", "-", case.name).strip("-")[:40] or "case"
            turns = kept(traces, self.settings.keep, secret_patterns_of(self.masked_by))
            lines = map(readable_line, map(with_origin_of, traces, turns))
            write_whole(Path(folder, f"{stem}-{suffix}.jsonl"), lines)
