"""Reading, cut into jobs that need no file, so that any process on any machine can finish them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from heeler._assembly.assemble import assemble
from heeler._errors import HeelerError, describe
from heeler._reading.gather import Gathering, LargeParts, Part
from heeler._reading.losses import BadRecord, field_holding, may_lack_steps
from heeler._reading.sources import Record, Source, why_unreadable
from heeler._schema.spans import Run
from heeler._schema.trace import AgentTrace

_BATCH_JOBS, _BATCH_BYTES = 128, 2 << 20


class Parts(NamedTuple):
    """What a splitting converter has yet to join. ``lost`` is a record that named the same key."""

    converter: Any
    key: str
    parts: list[Part] | LargeParts
    lost: BadRecord | None


class Converted(NamedTuple):
    run: Run
    where: str


Job = Parts | Converted | AgentTrace


def jobs_of(converter: Any, name: str, source: Source) -> Iterator[Job]:
    try:
        yield from (_split if hasattr(converter, "split") else _read)(converter, source)
    except HeelerError:
        raise
    except (Exception, SystemExit) as error:
        where = _latest(source).where
        raise HeelerError(f"{where}: cannot be read as {name}: {describe(error)}") from error


def finish(job: Job, bad: list[BadRecord]) -> list[AgentTrace]:
    """Return a job's traces, and add to ``bad`` what cannot be read after all."""
    if isinstance(job, AgentTrace):
        return [job]
    if isinstance(job, Parts):
        traces, raised = _join(job)
        return traces if raised is None else _join_the_rest(job, raised, bad)
    try:
        return [assemble(job.run)]
    except (Exception, SystemExit) as error:
        bad.append(BadRecord(job.where, why_unreadable(error, job.where)))
        return []


def batches(jobs: Iterable[Job], bad: list[BadRecord]) -> Iterator[list[Job]]:
    """Group jobs, so that sending them to a worker is worth its cost.

    A large run is joined here, where its files are, since its trace is far smaller than its parts.
    """
    batch: list[Job] = []
    size = 0
    for job in jobs:
        if isinstance(job, Parts) and isinstance(job.parts, LargeParts):
            batch += finish(job, bad)
            size += _BATCH_BYTES
        else:
            batch.append(job)
            size += sum(len(part.data) for part in job.parts) if isinstance(job, Parts) else 0
        if len(batch) >= _BATCH_JOBS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def finish_batch(
    work: Callable[[AgentTrace], Any], batch: list[Job]
) -> tuple[list[Any], list[BadRecord]]:
    bad: list[BadRecord] = []
    return [work(trace) for job in batch for trace in finish(job, bad)], bad


def _read(converter: Any, source: Source) -> Iterator[Converted]:
    """A run that was built of several records may have lost one, if any near them is bad."""
    losses, known = source._losses, len(source._losses)
    for run in converter.read(source):
        record = _latest(source)
        record.file._has_runs = True
        self_contained = source._self_contained.pop(id(run), None) is not None
        if not self_contained and (record.file._damaged or len(losses) > known):
            run.gaps["steps"] = may_lack_steps(losses.latest())
        known = len(losses)
        yield Converted(run, record.where)


def _split(converter: Any, source: Source) -> Iterator[Parts]:
    losses, id_field = source._losses, None
    spell = getattr(converter, "spellings", lambda key: [key])
    self_contained: set[str] = set()
    with Gathering() as gathering:
        for key, part in converter.split(source):
            if not gathering:
                id_field = field_holding(key, _latest(source)._json())
            if source._self_contained.pop(id(part), None):
                self_contained.add(key)
            record = _latest(source)
            record.file._has_runs = True
            gathering.add(key, part, record)
        anywhere = losses.unattributed(chain.from_iterable(map(spell, gathering.keys())), id_field)
        source._runs = len(gathering)
        for key, parts in gathering.groups():
            lost = next(filter(None, map(losses.mentioning, spell(key))), None) if losses else None
            if anywhere and not lost:
                lost = next(filter(None, map(anywhere.get, gathering.files_of(key))), None)
            yield Parts(converter, key, parts, None if key in self_contained else lost)


def _latest(source: Source) -> Record:
    return source._latest or Record(None, source.files[0], 1)


@dataclass
class _Values:
    parts: LargeParts

    def __iter__(self) -> Iterator[Any]:
        return map(Part.value, self.parts)


def _join(job: Parts) -> tuple[list[AgentTrace], BaseException | None]:
    """Return the traces that the converter gave, and what it raised after those, if anything."""
    traces = []
    try:
        if isinstance(job.parts, LargeParts) and hasattr(job.converter, "join_large"):
            runs = job.converter.join_large(job.key, _Values(job.parts))
        else:
            runs = job.converter.join(job.key, [part.value() for part in job.parts])
        for run in runs:
            if job.lost:
                run.gaps["steps"] = may_lack_steps(job.lost)
            traces.append(assemble(run))
    except (Exception, SystemExit) as error:
        return traces, error
    return traces, None


def _join_the_rest(job: Parts, error: BaseException, bad: list[BadRecord]) -> list[AgentTrace]:
    """Find the parts that fail even alone, and make what can be made of the others."""
    usable, culprits = [], []
    for part in job.parts:
        traces, own = _join(job._replace(parts=[part]))
        if traces or not own:
            usable.append(part)
        if own:
            culprits.append(BadRecord(part.where, why_unreadable(own, part.where)))
    where = next(iter(job.parts)).where
    bad += culprits or [BadRecord(where, why_unreadable(error, where))]
    return _join(job._replace(parts=usable, lost=culprits[0]))[0] if usable and culprits else []
