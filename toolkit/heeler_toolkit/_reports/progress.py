"""Progress on a terminal, for a job that turns out to take a while."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from heeler._reading.reader import Tick

if TYPE_CHECKING:
    from rich.progress import Progress

_FIRST_AFTER, _THEN_EVERY = 0.5, 0.1


@contextmanager
def terminal_progress(*, wanted: bool = True, slow: bool = False) -> Iterator[Tick | None]:
    """Give a function to report progress to, or None if nobody would see it.

    If each step is ``slow``, every one is shown, from the start.
    """
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    display = _Display(0 if slow else _FIRST_AFTER, 0 if slow else _THEN_EVERY)
    try:
        yield display.tick
    finally:
        if display.bar:
            display.bar.stop()


class _Display:
    def __init__(self, first_after: float, then_every: float) -> None:
        self.bar: Progress | None = None
        self._due = time.monotonic() + first_after
        self._every = then_every
        self._what = ""

    def tick(self, what: str, done: int, total: int | None) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + self._every
        bar = self.bar = self.bar or _start()
        if what != self._what:
            self._what = what
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task("", total=total, completed=done)
        count = f"{done:,}" if total is None else f"{done:,} of {total:,}"
        bar.update(bar.task_ids[0], description=f"{count} {what}", completed=done, refresh=True)


def _start() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    bar = Progress(
        BarColumn(),
        TextColumn("{task.description}"),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,  # a thread would make it unsafe to fork workers
        transient=True,
        redirect_stdout=False,
    )
    bar.start()
    return bar
