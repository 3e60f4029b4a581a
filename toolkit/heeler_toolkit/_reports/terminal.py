"""Writing to a terminal: lines of styled text, and a progress bar.

Text from a trace is never parsed as markup, and its control characters are shown, not sent. Rich
takes long to import, so it is left alone where the output is a file or a pipe, as it is in CI.
"""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING, TextIO

from heeler._reading.load import OnProgress
from heeler._text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

Line = list[tuple[str, str]]
"""Pieces of text, each with its Rich style. The text is raw, and is made safe when it is shown."""


class WholeLine(Line):
    """A line that a format must not shorten or leave out, such as one of a diff or a command."""


_LINES_AT_ONCE = 1000
_SECONDS_BEFORE_PROGRESS = 0.5
_SECONDS_BETWEEN_UPDATES = 0.1


def plain(lines: Iterable[Line]) -> str:
    """Return lines as one text that is safe to print, without their styles."""
    return "\n".join("".join(printable(text) for text, _ in line) for line in lines)


def print_lines(lines: Iterable[Line], *, stderr: bool = False) -> None:
    """Print lines. If the reader leaves, as ``head`` does, the rest is dropped without an error."""
    stream = sys.stderr if stderr else sys.stdout
    if stream is None:  # a program with no console, where `print` does nothing too
        return
    print_page = _print_styled if _may_show_styles(stream) else _print_plain
    remaining = iter(lines)
    while page := list(islice(remaining, _LINES_AT_ONCE)):
        print_page(page, stream)


def _may_show_styles(stream: TextIO) -> bool:
    """Say whether Rich could use colour here. If so, whether it does is left to Rich."""
    is_forced = "FORCE_COLOR" in os.environ or "TTY_COMPATIBLE" in os.environ
    may_be_a_notebook = "IPython" in sys.modules
    return is_forced or may_be_a_notebook or (hasattr(stream, "isatty") and stream.isatty())


def _print_plain(lines: list[Line], stream: TextIO) -> None:
    try:
        stream.write(_encodable(plain(lines), stream) + "\n")
        stream.flush()
    except BrokenPipeError:
        # Otherwise Python's own flush at exit would fail too, and change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _print_styled(lines: list[Line], stream: TextIO) -> None:
    from rich.console import Console
    from rich.text import Text

    texts = [
        Text.assemble(*((_encodable(printable(text), stream), style) for text, style in line))
        for line in lines
    ]
    # Rich exits with 1 if the reader has left, but the exit status must stay the verdict's.
    with suppress(BrokenPipeError, SystemExit):
        Console(file=stream, soft_wrap=True).print(Text("\n").join(texts))


def _encodable(text: str, stream: TextIO) -> str:
    """Write each character that the stream cannot encode as its escape."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


@contextmanager
def terminal_progress(*, wanted: bool = True, slow: bool = False) -> Iterator[OnProgress | None]:
    """Give a function to report progress to, or None if nobody would see it.

    The bar appears only once the job has taken a while. If each step is ``slow``, it appears at
    once and shows every step.
    """
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    if slow:
        bar = _ProgressBar(delay=0, interval=0)
    else:
        bar = _ProgressBar(delay=_SECONDS_BEFORE_PROGRESS, interval=_SECONDS_BETWEEN_UPDATES)
    try:
        yield bar.update
    finally:
        bar.close()


class _ProgressBar:
    """A bar that is first drawn after ``delay`` seconds, and then at most every ``interval``."""

    def __init__(self, delay: float, interval: float) -> None:
        self._progress: Progress | None = None
        self._next_update = time.monotonic() + delay
        self._interval = interval
        self._unit = ""

    def update(self, unit: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        if now < self._next_update:
            return
        self._next_update = now + self._interval
        if self._progress is None:
            self._progress = _start_progress()
        progress = self._progress
        if unit != self._unit:  # a new stage, whose remaining time must be estimated afresh
            self._unit = unit
            for task in progress.task_ids:
                progress.remove_task(task)
            progress.add_task("", total=total, completed=done)
        count = f"{done:,}" if total is None else f"{done:,} of {total:,}"
        [task] = progress.task_ids
        progress.update(task, description=f"{count} {unit}", completed=done, refresh=True)

    def close(self) -> None:
        if self._progress is not None:
            self._progress.stop()


def _start_progress() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    progress = Progress(
        BarColumn(),
        TextColumn("{task.description}"),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,  # a thread would make it unsafe to fork workers
        transient=True,
        redirect_stdout=False,
    )
    progress.start()
    return progress
