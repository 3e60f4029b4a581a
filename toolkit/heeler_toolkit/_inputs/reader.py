"""WRITE THIS DOCSTRING."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import count
from typing import Any, TypeVar

from heeler._errors import HeelerError, ProblemsError
from heeler._reading import detection
from heeler._reading.detection import FOREIGN, STORED
from heeler._reading.jobs import Job, batches, finish, finish_batch, jobs_of
from heeler._reading.losses import BadRecord, Losses, describe_bad_records
from heeler._reading.paths import StrPath, expand
from heeler._reading.sources import File, Sample, Source
from heeler._registry import load_plugin, warn
from heeler._schema.stored import from_stored
from heeler._schema.trace import AgentTrace
from heeler._stores import Location, NoSuchTraceError, connect
from heeler._text import listing
from heeler_toolkit._inputs.pools import check_workers, in_order, open_pool

# FORMER MODULE stored: Stored runs as input, in place of files or beside them.


def is_path(reference: StrPath) -> bool:
    """Anything else may be the id of a stored run."""
    if not isinstance(reference, str) or reference in ("", "-"):
        return True
    return glob.has_magic(reference) or os.path.lexists(os.path.expanduser(reference))  # noqa: PTH111


@dataclass(frozen=True)
class StoredRuns:
    """A store, and which of its runs are meant when none is named."""

    db: Location | None = None
    name: str | None = None
    since: datetime | None = None

    def __bool__(self) -> bool:
        """HEELER_DB alone is not enough, or a forgotten ``--agent`` would check old runs."""
        return self != StoredRuns()

    def read(self, references: Iterable[StrPath], losses: Losses) -> Iterator[AgentTrace]:
        """Yield the runs whose ids are among the references. With no reference, yield all."""
        if not (given := list(references)):
            return self._all(losses)
        if self.name is not None or self.since is not None:
            raise HeelerError("--name and --since choose among stored runs, so name no trace too")
        if not (ids := [str(reference) for reference in given if not is_path(reference)]):
            return iter(())
        store = connect(self.db, create=False)
        return iter({trace.id: trace for trace in map(store.get_trace, ids)}.values())

    def those_of(self, ids: Iterable[str]) -> Iterator[AgentTrace]:
        """Yield the runs that have exactly these ids, and leave out any that is not there."""
        store = connect(self.db, create=False)
        for wanted in dict.fromkeys(ids):
            try:
                if (trace := store.get_trace(wanted)).id == wanted:
                    yield trace
            except NoSuchTraceError:
                continue

    def _all(self, losses: Losses) -> Iterator[AgentTrace]:
        store = connect(self.db, create=False)
        if not (traces := store.list_traces(name=self.name, since=self.since)):
            raise HeelerError("no stored run matches; `heeler list` shows those that there are")
        try:
            yield from traces[::-1]
        except ProblemsError as damaged:
            for number, why in enumerate(damaged.lines, 1):
                losses.add(BadRecord(f"damaged run {number}", why))


# FORMER MODULE reader: One reading of some inputs: which converter gets which file, and what was lost on the way.

_MAPPED = "the mapping"


OnProgress = Callable[[str, int, int | None], None]
"""Is told what is being counted, how many are done, and of how many, if that is known."""
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class ReadOptions:
    """How to read, and where."""

    format: str | None = None
    mapping: StrPath | None = None
    workers: int = 1
    scheduler: str | None = None
    tick: OnProgress | None = None
    stored: StoredRuns = field(default_factory=StoredRuns)

    def __post_init__(self) -> None:
        if self.format and self.mapping:
            raise HeelerError("give a format or a mapping, not both")
        detection.check_format(self.format)
        check_workers(self.workers, self.scheduler)


class Reader:
    """Reads some files, once. ``losses`` is complete when the jobs have all been finished."""

    def __init__(self, files: Iterable[tuple[File, bool]], options: ReadOptions) -> None:
        """Each file comes with whether the user named it, rather than a folder that holds it."""
        self.losses = Losses()
        self._named, self._options = dict(files), options
        self._from_store: Iterable[AgentTrace] = ()
        self._mapped: Any = None
        if options.mapping is not None:
            from heeler._reading.mapping import MappedConverter

            self._mapped = MappedConverter(options.mapping)

    @classmethod
    def of_paths(cls, paths: Iterable[StrPath], options: ReadOptions) -> "Reader":
        """If the options name a store, ids may be among the paths, and none means all its runs."""
        given = list(paths)
        if not (given or options.stored):
            raise HeelerError("name the traces to read, or a store with --db")
        files = expand(filter(is_path, given) if options.stored else given)
        reader = cls(((File(path), named) for path, named in files), options)
        if options.stored:
            reader._from_store = options.stored.read(given, reader.losses)
        return reader

    def map(self, work: Callable[[AgentTrace], _Result]) -> Iterator[_Result]:
        """Yield what ``work`` makes of each trace, in the same order wherever it is done."""
        options = self._options
        # These are noted last, so that no run's gaps depend on how far the workers have got.
        bad: list[BadRecord] = []
        if options.workers == 1 and options.scheduler is None:
            for job in self._jobs():
                yield from map(work, finish(job, bad))
        else:
            function = partial(finish_batch, work)
            with open_pool(function, options.workers, options.scheduler) as pool:
                for results, lost in in_order(pool, batches(self._jobs(), bad)):
                    bad += lost
                    yield from results
        for record in bad:
            self.losses.add(record)

    def _jobs(self) -> Iterator[Job]:
        yield from self._from_store
        without_runs: list[File] = []
        for name, files in (by_format := self._by_format()).items():
            source, known, found = Source(files, self.losses), len(self.losses), 0
            if tick := self._options.tick:
                source._on_record = partial(_count_record, tick, count(1))
            for found, job in enumerate(self._jobs_of(name, source), 1):
                if tick:
                    source._on_record = None
                    tick("runs", found, source._runs)
                yield job
            for file in files:
                if problem := file._problem():
                    file.lose(None, problem)
            if not found and len(self.losses) == known:
                without_runs += files
            if name == self._options.format:
                self._sum_up(name, files)
        others = sum(map(len, by_format.values())) > len(without_runs)
        for file in without_runs:  # such as metrics, which were exported beside the traces
            if others and not self._named[file]:
                warn(f"{file.name}: skipped, as it records no run")
            else:
                self.losses.add(BadRecord(file.name, "no run is recorded"))

    def _by_format(self) -> dict[str, list[File]]:
        by_format: dict[str, list[File]] = {}
        for file, named in self._named.items():
            if name := self._format_of(file, named=named):
                by_format.setdefault(name, []).append(file)
        if self._named and not by_format and not self.losses:
            raise HeelerError(f"no trace file is among {listing(f.name for f in self._named)}")
        return by_format

    def _jobs_of(self, name: str, source: Source) -> Iterator[Job]:
        if name == STORED:
            return _stored(source)
        if name == _MAPPED:
            return jobs_of(self._mapped, name, source)
        return jobs_of(load_plugin("converters", name, instantiate=True), name, source)

    def _format_of(self, file: File, *, named: bool) -> str | None:
        try:
            sample = Sample(file)
        except HeelerError as error:
            self.losses.add(BadRecord(file.name, str(error).removeprefix(f"{file.name}: ")))
            return None
        name = self._recognise(file, sample, named=named)
        if name in FOREIGN:
            self.losses.add(detection.why_foreign(file, name))
        elif name is not None:
            return name
        elif named or detection.may_hold_runs(file, sample):
            self.losses.add(detection.why_unknown(file, sample))
        else:
            warn(f"{file.name}: skipped, as it is no trace file")
        return None

    def _recognise(self, file: File, sample: Sample, *, named: bool) -> str | None:
        """Return the format to read a file in, or the name of a foreign one, or None."""
        chosen = _MAPPED if self._mapped else self._options.format
        is_text = detection.is_written_by_hand(file, sample)
        if is_text and (detection.is_yaml(file, sample) or not (named and chosen)):
            sample.values = []  # a converter may still know the file by its first bytes
        elif self._mapped and (named or self._mapped.detect(sample)):
            return _MAPPED
        elif chosen and named and not detection.is_foreign(sample):
            return chosen
        try:
            name = detection.detect(sample)
        except HeelerError as error:
            if chosen is None:
                raise HeelerError(f"{file.name}: {error}; choose one with --from") from None
            return chosen
        if name not in FOREIGN and (name or sample.values):
            return self._options.format or name
        return name

    def _sum_up(self, chosen: str, files: list[File]) -> None:
        """Give one message, and not one for each record, to a file that is in some other format."""
        for file in files:
            lost = self.losses.of_file(file.name) if file._damaged and not file._has_runs else []
            if len(lost) > 1 and (whole := detection.why_not_in(chosen, file, lost[0])):
                self.losses.replace(lost, whole)


def _count_record(tick: OnProgress, counter: Iterator[int]) -> None:
    tick("records read", next(counter), None)


def raise_for_bad_records(bad: list[BadRecord], *, skip_bad: bool, any_read: bool) -> None:
    """Raise for bad records. They may be skipped, with a warning, if anything else was read."""
    if bad and not (skip_bad and any_read):
        raise ProblemsError(*describe_bad_records(bad))
    for line in describe_bad_records(bad):
        warn(f"skipped {line}")


def _stored(source: Source) -> Iterator[AgentTrace]:
    for record in source.records():
        for item in record.items():
            with item.guard():
                trace = from_stored(item.value)
                trace.id = trace.id or item.id
                item.file._has_runs = True
                yield trace
