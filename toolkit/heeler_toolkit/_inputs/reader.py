"""Reading the traces that a command names, and doing some work on each.

The core reads files. This adds stored runs as input, and spreads the work over other processes.
Results come in the same order wherever the work is done, so a report is the same byte for byte.
"""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from heeler._errors import HeelerError, ProblemsError
from heeler._reading.detection import check_format
from heeler._reading.gather import LargeParts
from heeler._reading.jobs import Job, JoinJob, finish
from heeler._reading.load import FileReader, OnProgress
from heeler._reading.losses import BadRecord, Losses
from heeler._reading.paths import StrPath, expand
from heeler._reading.sources import File
from heeler._schema.trace import AgentTrace
from heeler._stores import Location, NoSuchTraceError, connect
from heeler_toolkit._inputs.pools import check_workers, in_order, open_pool

_BATCH_JOBS = 128
_BATCH_BYTES = 2 << 20

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class StoredRuns:
    """The options that choose stored runs: a store, an agent's name, and a time to start from."""

    db: Location | None = None
    name: str | None = None
    since: datetime | None = None

    def __bool__(self) -> bool:
        """Say whether any of the options was given.

        The HEELER_DB variable does not count, or a forgotten ``--agent`` would check old runs.
        """
        return self != StoredRuns()

    def read(self, references: Iterable[StrPath], losses: Losses) -> Iterator[AgentTrace]:
        """Yield the runs whose ids are among the references. With no reference, yield all."""
        given = list(references)
        if not given:
            return self._all(losses)
        if self.name is not None or self.since is not None:
            raise HeelerError("--name and --since choose among stored runs, so name no trace too")
        ids = [str(reference) for reference in given if not is_path(reference)]
        if not ids:
            return iter(())
        store = connect(self.db, create=False)
        # Two references may be prefixes of one id.
        by_id = {trace.id: trace for trace in map(store.get_trace, ids)}
        return iter(by_id.values())

    def with_ids(self, ids: Iterable[str]) -> Iterator[AgentTrace]:
        """Yield the runs that have exactly these ids, and leave out any that is not there."""
        store = connect(self.db, create=False)
        for wanted in dict.fromkeys(ids):
            try:
                trace = store.get_trace(wanted)
            except NoSuchTraceError:
                continue
            if trace.id == wanted:
                yield trace

    def _all(self, losses: Losses) -> Iterator[AgentTrace]:
        store = connect(self.db, create=False)
        newest_first = store.list_traces(name=self.name, since=self.since)
        if not newest_first:
            raise HeelerError("no stored run matches; `heeler list` shows those that there are")
        try:
            yield from newest_first[::-1]
        except ProblemsError as damaged:
            for number, why in enumerate(damaged.lines, 1):
                losses.add(BadRecord(f"damaged run {number}", why))


def is_path(reference: StrPath) -> bool:
    """Say whether a reference names files. Anything else may be the id of a stored run."""
    if not isinstance(reference, str) or reference in ("", "-"):
        return True
    return glob.has_magic(reference) or os.path.lexists(os.path.expanduser(reference))  # noqa: PTH111


@dataclass(frozen=True)
class ReadOptions:
    """How to read, and where."""

    format: str | None = None
    mapping: StrPath | None = None
    workers: int = 1
    scheduler: str | None = None
    on_progress: OnProgress | None = None
    stored: StoredRuns = field(default_factory=StoredRuns)

    def __post_init__(self) -> None:
        check_format(self.format, self.mapping)
        check_workers(self.workers, self.scheduler)


class Reader:
    """Reads some inputs, once. ``losses`` is complete when ``map`` has yielded its last result."""

    def __init__(self, files: Iterable[tuple[File, bool]], options: ReadOptions) -> None:
        """Each file comes with whether the user named it, rather than a folder that holds it."""
        self._options = options
        self._files = FileReader(files, options.format, options.mapping)
        self._stored_runs: Iterable[AgentTrace] = ()
        self.losses = self._files.losses

    @classmethod
    def of_paths(cls, paths: Iterable[StrPath], options: ReadOptions) -> "Reader":
        """Return a reader of files, folders and globs.

        If the options name a store, ``paths`` may also hold the ids of stored runs, and no paths at
        all means every stored run that the options choose.
        """
        given = list(paths)
        if not (given or options.stored):
            raise HeelerError("name the traces to read, or a store with --db")
        files = expand(filter(is_path, given) if options.stored else given)
        reader = cls(((File(path), named) for path, named in files), options)
        if options.stored:
            reader._stored_runs = options.stored.read(given, reader.losses)
        return reader

    def map(self, work: Callable[[AgentTrace], _Result]) -> Iterator[_Result]:
        """Yield what ``work`` makes of each trace."""
        options = self._options
        jobs = chain(self._stored_runs, self._files.jobs(options.on_progress))
        # Bad records join the losses last, so that no run's gaps depend on the workers' timing.
        bad: list[BadRecord] = []
        if options.workers == 1 and options.scheduler is None:
            for job in jobs:
                yield from map(work, finish(job, bad))
        else:
            function = partial(_finish_batch, work)
            with open_pool(function, options.workers, options.scheduler) as pool:
                for results, lost in in_order(pool, _batches(jobs, bad)):
                    bad += lost
                    yield from results
        for record in bad:
            self.losses.add(record)


def _batches(jobs: Iterable[Job], bad: list[BadRecord]) -> Iterator[list[Job]]:
    """Group jobs, so that sending them to a worker is worth its cost.

    A large run is assembled in this process, which has its files, since its trace is far smaller
    than its parts.
    """
    batch: list[Job] = []
    size = 0
    for job in jobs:
        if not isinstance(job, JoinJob):
            batch.append(job)
        elif isinstance(job.parts, LargeParts):
            batch += finish(job, bad)
            size += _BATCH_BYTES
        else:
            batch.append(job)
            size += sum(len(part.data) for part in job.parts)
        if len(batch) >= _BATCH_JOBS or size >= _BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _finish_batch(
    work: Callable[[AgentTrace], Any], batch: list[Job]
) -> tuple[list[Any], list[BadRecord]]:
    bad: list[BadRecord] = []
    return [work(trace) for job in batch for trace in finish(job, bad)], bad
