"""What a test runner's plugin needs in order to give each test a cassette.

A plugin does not decide where a test's code runs. It may be in a task that is older than the test,
or on the thread of a server that a fixture has started. A ``with heeler.cassette()`` block would
miss both, so a test's cassette takes the calls of the whole process.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from re import Pattern
from typing import Any, Self

from heeler._capture import missed_steps
from heeler._capture.capture import Capture
from heeler._capture.recording import Place, process_wide_places
from heeler._errors import HeelerError
from heeler._files import read_text
from heeler._reading.paths import StrPath
from heeler_toolkit._cassettes import file, keys, replaying
from heeler_toolkit._cassettes.blocks import Block
from heeler_toolkit._cassettes.fresh_ids import watch_uuids
from heeler_toolkit._cassettes.options import Mode, Options
from heeler_toolkit._cassettes.recording import Recorder
from heeler_toolkit._cassettes.volatile import Clock


class ProcessCassette:
    """For a test runner's plugin: ``heeler.cassette`` for every thread and task of the process.

    The file is read at once, so a bad one raises before the block. ``how_to_record`` is the command
    that errors give. ``is_optional`` is for code that seldom makes a call: no file is written if it
    makes none, and an absent file is an empty cassette.
    """

    def __init__(
        self,
        path: StrPath,
        mode: Mode = "replay",
        *,
        how_to_record: str,
        is_optional: bool = False,
        live_tools: Sequence[str] = (),
        match: Mapping[str, Sequence[str]] | None = None,
        ignore: Sequence[str | Pattern[str]] = (),
    ) -> None:
        options = Options(
            path=Path(path),
            mode=mode,
            live_tools=live_tools,
            match={} if match is None else match,
            ignore=ignore,
            how_to_record=how_to_record,
        )
        self._block: Block
        if mode == "record":
            _check_replaceable(options.path)
            self._block = _OptionalRecorder(options) if is_optional else Recorder(options)
        elif is_optional and not options.path.exists():
            empty = file.Contents(clock=Clock.start(), calls=[])
            self._block = replaying.Player(options, file.Loaded(empty, ""))
        else:
            self._block = replaying.Player(options, replaying.load(options))

    @property
    def problem(self) -> HeelerError | None:
        """The miss or the refusal that the block will raise when it ends, if there has been one."""
        return self._block.problem

    def __enter__(self) -> Self:
        recording = self._block.__enter__().recording
        recording.is_process_wide = True
        missed_steps.closed(recording)  # no thread's steps can escape it
        self._place = Place(recording, None)
        process_wide_places.append(self._place)
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._place in process_wide_places:  # a forked child has none
            process_wide_places.remove(self._place)
        self._block.__exit__(*exception)


def _check_replaceable(path: Path) -> None:
    """One option records every test, and must not destroy a file that no recording can restore."""
    text = read_text(path) if path.is_file() else ""
    if text.strip() and "heeler_cassette" not in text:
        raise HeelerError(f"{path}: it is not a cassette, so a recording will not replace it")
    is_pinned = False
    with suppress(HeelerError):  # an absent or a damaged one is to be recorded
        is_pinned = file.read(path).contents.from_trace
    if is_pinned:
        raise HeelerError(f"{path}: it was made from a trace, so a recording will not replace it")


class _OptionalRecorder(Recorder):
    def finish(self, captured: Capture) -> None:
        if self.calls or self._unanswered or self._options.path.exists():
            super().finish(captured)


@contextmanager
def dummy_keys(cassettes: Iterable[StrPath]) -> Iterator[None]:
    """For a test runner's plugin: let an agent that these cassettes will replay be imported.

    Inside the block, the keys that their models' clients need are set, unless they are set already.
    UUIDs are watched from here on, so that one which is made at import counts as fresh.
    """
    watch_uuids()
    supplied = keys.supply_all(_needed_by(Path(path)) for path in cassettes)
    try:
        yield
    finally:
        keys.withdraw(supplied)


@cache
def _needed_by(path: Path) -> dict[str, str]:
    try:
        return keys.needed_by(file.read(path).contents)
    except HeelerError:  # the test that uses the file will say what is wrong with it
        return {}
