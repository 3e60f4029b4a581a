"""The converter that a mapping makes."""

from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path
from typing import Any

from heeler._errors import HeelerError
from heeler._json import dumps
from heeler._reading.losses import may_lack_steps
from heeler._reading.mapping import values
from heeler._reading.mapping.facts import Application, Findings, read
from heeler._reading.mapping.language import Mapping
from heeler._reading.mapping.runs import make_run
from heeler._reading.mapping.sections import SECTIONS
from heeler._reading.paths import StrPath
from heeler._reading.sources import File, Record, Sample, Source, is_log_message, why_unreadable
from heeler._registry import warn
from heeler._schema.spans import Run
from heeler._schema.stored import is_stored

_FIELDS_IN_COMMON = 2


class MappedConverter:
    """A SplittingConverter. Without ``group_by``, each run has one part."""

    def __init__(self, path: StrPath) -> None:
        self._mapping = Mapping(Path(path))
        self._warned: set[str] = set()

    def detect(self, sample: Sample) -> float:
        """Say whether a file that was found in a folder is one of the logs."""
        if not sample.values:  # a sample leaves out a logger's plain lines, and they may be events
            return float(self._mapping.grouped and b'{"' in sample.head)
        records = [v for v in sample.values if isinstance(v, dict | list) and not is_stored(v)]
        return float(any(map(self._is_like_the_log, records)))

    def split(self, source: Source) -> Iterator[tuple[str, Findings]]:
        for file in source.files:
            for record in self._records(file):
                yield from self._part(record)
            if self._mapping.by_file and file._damaged:
                yield (
                    _run_of(file),
                    Findings(gaps={"steps": may_lack_steps(source._losses.latest())}),
                )

    def join(self, key: str, parts: list[Findings]) -> Iterator[Run]:
        yield make_run(key.partition("\0")[0], parts, self._mapping.kinds)

    def _is_like_the_log(self, record: Any) -> bool:
        mapping = self._mapping
        named = mapping.names.fields
        if telling := mapping.records or mapping.group_by:
            try:
                if telling.search(record).value is not None:
                    return True
            except HeelerError:
                return True  # reading it will say what is wrong
        keys = named.intersection(record) if isinstance(record, dict) else ()
        return len(keys) >= min(_FIELDS_IN_COMMON, len(named)) or isinstance(record, list)

    def _records(self, file: File) -> Iterator[Record]:
        mapping = self._mapping
        list_is_run = mapping.block.events and mapping.block.events.text == "@"
        for record in file.records():
            if mapping.records:
                try:
                    record.value, missed = read(mapping.records, record.value, values.listed)
                    if missed:
                        raise HeelerError(missed)
                except HeelerError as error:
                    file.lose(record.place, str(error))
                    continue
                yield from record.items() if record.value else ()
            elif list_is_run and record._whole:
                yield record
            else:
                yield from record.items()

    def _part(self, record: Record) -> Iterator[tuple[str, Findings]]:
        """This uses no guard, which would pass over an event that looks like a logger's line."""
        record.file._source._latest = record
        try:
            applied = Application(self._mapping, record.value)
            if applied.ignored:
                return
            findings, problems = applied.findings, applied.problems
        except (HeelerError, RecursionError) as error:
            problems = [why_unreadable(error)]
            findings = Findings(gaps={"steps": f"{record.where} could not be read: {problems[0]}"})
        if self._mapping.grouped and not (findings.facts or findings.gaps):
            return
        try:
            key = self._key(record, findings, readable=not problems)
        except HeelerError as error:
            key, problems = None, problems or [str(error)]
        if problems:
            record.file.lose(record.place, problems[0], record._json() if key else "")
        if key is not None:
            self._warn_of_labels(findings)
            if findings.time:
                findings.fingerprint = blake2b(dumps(record.value), digest_size=16).digest()
            if not self._mapping.grouped:
                whole: dict[int, Any] = record.file._source._self_contained
                whole[id(findings)] = findings
            yield key, findings

    def _key(self, record: Record, findings: Findings, *, readable: bool) -> str | None:
        mapping = self._mapping
        if mapping.by_file:
            return _run_of(record.file)
        if mapping.group_by:
            key, missed = read(mapping.group_by, record.value, values.label)
            if key is None:
                why = missed or f"{mapping.group_by.where}: {mapping.group_by.text!r} is empty"
                raise HeelerError(f"{why}, so the event belongs to no run")
            return str(key)
        found = [v for fact in findings.facts for v in fact.values.values() if v is not None]
        if is_log_message(record.value) and len(found) < _FIELDS_IN_COMMON and readable:
            return None
        if found:
            return f"{record.id}\0{record.file.name}"  # two copies of a file are not one run
        if readable:
            raise HeelerError(f"nothing in it fits {mapping.path}")
        return None

    def _warn_of_labels(self, findings: Findings) -> None:
        """A missing name or session has no gap to show for it."""
        for fact in findings.facts:
            for name, missed in fact.missed.items():
                if SECTIONS[fact.kind][name].gap is None and missed not in self._warned:
                    self._warned.add(missed)
                    warn(f"{missed} in some records, which are left with no {name}")


def _run_of(file: File) -> str:
    return f"{file.path.stem}\0{file.name}"
