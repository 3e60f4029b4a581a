"""Reading traces in any format that a converter knows.

``load`` and ``convert`` are the public entries. ``FileReader`` decides which converter gets which
file. A file that the user named must be read, but one that merely lies in a named folder may be
skipped, unless it looks as if it holds runs.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any

from heeler._errors import HeelerError
from heeler._reading import detection
from heeler._reading.detection import FOREIGN, STORED
from heeler._reading.jobs import Job, finish, jobs_of
from heeler._reading.losses import BadRecord, Losses, raise_for_bad_records, why_unreadable
from heeler._reading.paths import StrPath, expand
from heeler._reading.sources import File, ObjectInMemory, Sample, Source, Tracker
from heeler._registry import load_plugin, warn
from heeler._schema.stored import from_stored
from heeler._schema.trace import AgentTrace
from heeler._text import listing

_MAPPED = "the mapping"

OnProgress = Callable[[str, int, int | None], None]
"""A callback that takes what is being counted, how many are done, and the total if known."""


def load(
    *paths: StrPath,
    format: str | None = None,
    mapping: StrPath | None = None,
    skip_bad: bool = False,
) -> Iterator[AgentTrace]:
    """Lazily read the traces in files, folders or globs; ``-`` is standard input.

    Each file's format is detected from its content, unless ``format`` names one, or ``mapping``
    names a YAML file that describes it. A path that does not exist is an error at once. A bad
    record costs only itself: every other trace is yielded, and then a HeelerError says where the
    bad ones are. With ``skip_bad``, that is only a warning.
    """
    if not paths:
        raise HeelerError("load() needs a file, a folder or a glob")
    detection.check_format(format, mapping)
    files = [(File(path), named) for path, named in expand(paths)]
    return _traces(FileReader(files, format, mapping), skip_bad=skip_bad)


def convert(
    value: Any, *, format: str | None = None, mapping: StrPath | None = None
) -> list[AgentTrace]:
    """Return the traces in an object: whatever ``load`` reads from JSON, already decoded."""
    if isinstance(value, AgentTrace):
        return [value]
    if isinstance(value, str | bytes):
        raise HeelerError("convert() takes a decoded object; use load() to read a file")
    if isinstance(value, Iterator):
        value = list(value)
    detection.check_format(format, mapping)
    reader = FileReader([(ObjectInMemory(value), True)], format, mapping)
    return list(_traces(reader, skip_bad=False))


def _traces(reader: "FileReader", *, skip_bad: bool) -> Iterator[AgentTrace]:
    any_read = False
    bad: list[BadRecord] = []
    for job in reader.jobs():
        for trace in finish(job, bad):
            any_read = True
            yield trace
    for record in bad:
        reader.losses.add(record)
    raise_for_bad_records(reader.losses.records, skip_bad=skip_bad, any_read=any_read)


class FileReader:
    """Reads some files, once. Each comes with whether the user named it, or only its folder."""

    def __init__(
        self, files: Iterable[tuple[File, bool]], format: str | None, mapping: StrPath | None
    ) -> None:
        self.losses = Losses()
        self._is_named = dict(files)
        self._format = format
        self._mapped: Any = None
        if mapping is not None:
            self._mapped = load_plugin("mappings", "jmespath")(mapping)

    def jobs(self, on_progress: OnProgress | None = None) -> Iterator[Job]:
        """Yield a job for each run, one format after another."""
        by_format = self._by_format()
        without_runs: list[File] = []
        for name, files in by_format.items():
            lost_before = len(self.losses)
            any_run = False
            for job in self._jobs_of(name, files, on_progress):
                any_run = True
                yield job
            if not any_run and len(self.losses) == lost_before:
                without_runs += files
        others_were_read = sum(map(len, by_format.values())) > len(without_runs)
        for file in without_runs:  # such as metrics, which were exported beside the traces
            if others_were_read and not self._is_named[file]:
                warn(f"{file.name}: skipped, as it records no run")
            else:
                self.losses.add(BadRecord(file.name, "no run is recorded"))

    def _jobs_of(
        self, name: str, files: list[File], on_progress: OnProgress | None
    ) -> Iterator[Job]:
        tracker = Tracker(self.losses)
        source = Source(files, tracker)
        jobs: Iterator[Job]
        if name == STORED:
            jobs = _stored_traces(source, tracker)
        elif name == _MAPPED:
            jobs = jobs_of(self._mapped, name, source, tracker)
        else:
            jobs = jobs_of(load_plugin("converters", name, instantiate=True), name, source, tracker)
        yield from _with_progress(jobs, tracker, on_progress) if on_progress else jobs
        for file in files:
            if file.content.problem:  # a converter of a binary format is not told of it
                file.lose(None, file.content.problem)
            if name == self._format and file not in tracker.files_with_runs:
                self._sum_up_losses(file, name)

    def _sum_up_losses(self, file: File, chosen: str) -> None:
        """Give one message, and not one for each record, to a file that is in some other format."""
        lost = self.losses.of_file(file.name)
        if len(lost) > 1 and (summary := detection.why_not_in(chosen, file, lost[0])):
            self.losses.replace(lost, summary)

    def _by_format(self) -> dict[str, list[File]]:
        by_format: dict[str, list[File]] = {}
        for file in self._is_named:
            if name := self._format_of(file):
                by_format.setdefault(name, []).append(file)
        if self._is_named and not by_format and not self.losses:
            raise HeelerError(f"no trace file is among {listing(f.name for f in self._is_named)}")
        return by_format

    def _format_of(self, file: File) -> str | None:
        """Return the format to read a file in, or report why it is not read."""
        try:
            sample = Sample(file)
        except HeelerError as error:
            self.losses.add(BadRecord(file.name, why_unreadable(error, file.name)))
            return None
        if detection.is_heelers_cassette(sample) and not self._is_named[file]:
            return None
        name = self._recognise(file, sample)
        if name in FOREIGN:
            self.losses.add(detection.why_foreign(file, name))
        elif name is not None:
            return name
        elif self._is_named[file] or detection.may_hold_runs(file, sample):
            self.losses.add(detection.why_unknown(file, sample))
        else:
            warn(f"{file.name}: skipped, as it is no trace file")
        return None

    def _recognise(self, file: File, sample: Sample) -> str | None:
        """Return the format to read a file in, or the name of a foreign one, or None."""
        chosen = _MAPPED if self._mapped else self._format
        is_named = self._is_named[file]
        is_forced = is_named and chosen is not None and not detection.is_yaml(file, sample)
        if detection.is_written_by_hand(file, sample) and not is_forced:
            sample.values = []  # a converter may still know the file by its first bytes
        elif self._mapped and (is_named or self._fits_the_mapping(sample)):
            return _MAPPED
        elif chosen and is_named and not detection.is_foreign(sample):
            return chosen
        try:
            name = detection.detect(sample)
        except HeelerError as error:
            if chosen is None:
                raise HeelerError(f"{file.name}: {error}; choose one with --from") from None
            return chosen
        if name not in FOREIGN and (name or sample.values):
            return self._format or name
        return name

    def _fits_the_mapping(self, sample: Sample) -> bool:
        return not detection.is_heelers_own(sample) and bool(self._mapped.detect(sample))


def _stored_traces(source: Source, tracker: Tracker) -> Iterator[AgentTrace]:
    """Read Heeler's own format, whose traces need no converter and no assembly."""
    for record in source.records():
        for item in record.items():
            with item.guard():
                trace = from_stored(item.value)
                trace.id = trace.id or item.id
                tracker.files_with_runs.add(item.file)
                yield trace


def _with_progress(jobs: Iterator[Job], tracker: Tracker, report: OnProgress) -> Iterator[Job]:
    """Count records until the first run is ready, and runs from then on."""
    records = count(1)
    tracker.on_record = lambda: report("records read", next(records), None)
    for number, job in enumerate(jobs, 1):
        tracker.on_record = None
        report("runs", number, tracker.run_count)
        yield job
