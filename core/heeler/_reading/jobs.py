"""Driving a converter, in two halves.

``jobs_of`` does all that needs the files, and yields a job for each run. ``finish`` makes traces of
a job, and needs no file, so any process on any machine can do it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from heeler._assembly.assemble import assemble
from heeler._errors import HeelerError, describe
from heeler._reading.gather import LargeParts, Part, PartStore
from heeler._reading.losses import BadRecord, field_holding, may_lack_steps, why_unreadable
from heeler._reading.sources import Record, Source, Tracker, json_of
from heeler._schema.spans import Run
from heeler._schema.trace import AgentTrace


class JoinJob(NamedTuple):
    """What a splitting converter has yet to join. ``lost`` is a bad record that may be a part."""

    converter: Any
    key: str
    parts: list[Part] | LargeParts
    lost: BadRecord | None


class AssembleJob(NamedTuple):
    run: Run
    where: str


Job = JoinJob | AssembleJob | AgentTrace


def jobs_of(converter: Any, name: str, source: Source, tracker: Tracker) -> Iterator[Job]:
    """Yield a job for each run. An error outside a record's guard ends the reading."""
    tracker.current = Record(None, source.files[0], 1)
    try:
        if hasattr(converter, "split"):
            yield from _join_jobs(converter, source, tracker)
        else:
            yield from _assemble_jobs(converter, source, tracker)
    except HeelerError:
        raise
    except (Exception, SystemExit) as error:
        where = tracker.current.where
        raise HeelerError(f"{where}: cannot be read as {name}: {describe(error)}") from error


def finish(job: Job, bad: list[BadRecord]) -> list[AgentTrace]:
    """Return a job's traces, and add to ``bad`` what cannot be read after all."""
    if isinstance(job, AgentTrace):
        return [job]
    if isinstance(job, JoinJob):
        traces, raised = _join(job)
        return traces if raised is None else _join_usable_parts(job, raised, bad)
    try:
        return [assemble(job.run)]
    except (Exception, SystemExit) as error:
        bad.append(BadRecord(job.where, why_unreadable(error, job.where)))
        return []


def _assemble_jobs(converter: Any, source: Source, tracker: Tracker) -> Iterator[AssembleJob]:
    """Yield a job for each run. One made of several records gets a gap if any near it is bad."""
    losses = tracker.losses
    lost_before = len(losses)
    for run in converter.read(source):
        record = tracker.current
        tracker.files_with_runs.add(record.file)
        is_self_contained = tracker.self_contained.pop(id(run), None) is not None
        is_near_damage = len(losses) > lost_before or losses.of_file(record.file.name)
        if is_near_damage and not is_self_contained:
            run.gaps["steps"] = may_lack_steps(losses.latest())
        lost_before = len(losses)
        yield AssembleJob(run, record.where)


def _join_jobs(converter: Any, source: Source, tracker: Tracker) -> Iterator[JoinJob]:
    """Gather every part, and then yield a job for each run, with any bad record it may own."""
    losses = tracker.losses
    spellings = getattr(converter, "spellings", lambda key: [key])
    id_field = None
    self_contained: set[str] = set()
    with PartStore() as store:
        for key, part in converter.split(source):
            record = tracker.current
            if not store:
                id_field = field_holding(key, json_of(record))
            if tracker.self_contained.pop(id(part), None):
                self_contained.add(key)
            tracker.files_with_runs.add(record.file)
            store.add(key, part, record)
        tracker.run_count = len(store)
        run_ids = chain.from_iterable(map(spellings, store.keys()))
        unattributed = losses.unattributed(run_ids, id_field)
        for key, parts in store.groups():
            lost = None
            if losses and key not in self_contained:
                naming_the_run = map(losses.mentioning, spellings(key))
                in_its_files = map(unattributed.get, store.files_of(key))
                lost = next(filter(None, chain(naming_the_run, in_its_files)), None)
            yield JoinJob(converter, key, parts, lost)


@dataclass
class _PartValues:
    """The values of a large run's parts, which are read again at each iteration."""

    parts: LargeParts

    def __iter__(self) -> Iterator[Any]:
        return map(Part.value, self.parts)


def _join(job: JoinJob) -> tuple[list[AgentTrace], BaseException | None]:
    """Return the traces that the converter gave, and what it raised after those, if anything."""
    traces = []
    try:
        if isinstance(job.parts, LargeParts) and hasattr(job.converter, "join_large"):
            runs = job.converter.join_large(job.key, _PartValues(job.parts))
        else:
            runs = job.converter.join(job.key, [part.value() for part in job.parts])
        for run in runs:
            if job.lost:
                run.gaps["steps"] = may_lack_steps(job.lost)
            traces.append(assemble(run))
    except (Exception, SystemExit) as error:
        return traces, error
    return traces, None


def _join_usable_parts(
    job: JoinJob, error: BaseException, bad: list[BadRecord]
) -> list[AgentTrace]:
    """Report the parts that fail even alone, and make what can be made of the others."""
    usable = []
    failing = []
    for part in job.parts:
        traces, own_error = _join(job._replace(parts=[part]))
        if traces or not own_error:
            usable.append(part)
        if own_error:
            failing.append(BadRecord(part.where, why_unreadable(own_error, part.where)))
    if not failing:  # the parts fail only together, so none can be trusted
        where = next(iter(job.parts)).where
        bad.append(BadRecord(where, why_unreadable(error, where)))
        return []
    bad.extend(failing)
    if not usable:
        return []
    traces, _ = _join(job._replace(parts=usable, lost=failing[0]))
    return traces
