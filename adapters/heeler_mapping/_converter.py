"""The converter that a mapping makes.

It is a splitting converter, whose parts are the facts of one record. With ``group_by`` a run has a
part for each of its events, and otherwise only one.
"""

import logging
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path
from typing import Any

from heeler import HeelerError
from heeler.plugin import File, Record, Run, Sample, Source, as_text, masked_text
from heeler_mapping import _values
from heeler_mapping._facts import MappedRecord, RecordFacts, evaluate
from heeler_mapping._language import SECTIONS, Mapping
from heeler_mapping._runs import make_run

# A record with fewer of the mapping's fields than this is not taken for one of the log's.
_FIELDS_IN_COMMON = 2
# A key is a run's id, this separator and the file's name, so two copies of a file are two runs.
_KEY_SEPARATOR = "\0"


class MappedConverter:
    """Reads the logs that the mapping at ``path`` describes."""

    def __init__(self, path: Path) -> None:
        self._mapping = Mapping(path)
        self._warned: set[str] = set()

    def detect(self, sample: Sample) -> float:
        """Say whether a file that was found in a folder is one of the logs."""
        if not sample.values:  # a sample leaves out a logger's plain lines, and they may be events
            return float(self._mapping.is_grouped and b'{"' in sample.head)
        records = [value for value in sample.values if isinstance(value, dict | list)]
        return float(any(map(self._is_like_the_log, records)))

    def split(self, source: Source) -> Iterator[tuple[str, RecordFacts]]:
        for file in source.files:
            for record in self._records(file):
                yield from self._part(record)
            if self._mapping.by_file and file.damage:
                yield _key_of_file(file), RecordFacts(gaps={"steps": file.damage})

    def join(self, key: str, parts: list[RecordFacts]) -> Iterator[Run]:
        yield make_run(key.partition(_KEY_SEPARATOR)[0], parts, self._mapping.kinds)

    def _is_like_the_log(self, record: dict[str, Any] | list[Any]) -> bool:
        mapping = self._mapping
        if expression := mapping.records or mapping.group_by:
            try:
                if expression.search(record).value is not None:
                    return True
            except HeelerError:
                return True  # reading it will say what is wrong
        if isinstance(record, list):
            return True
        named = mapping.names.fields
        return len(named & record.keys()) >= min(_FIELDS_IN_COMMON, len(named))

    def _records(self, file: File) -> Iterator[Record]:
        """Yield what the mapping takes for a record, which is usually each item of an array."""
        mapping = self._mapping
        array_is_a_run = mapping.block.events and mapping.block.events.text == "@"
        for record in file.records():
            if mapping.records:
                try:
                    items, missing = evaluate(mapping.records, record.value, _values.listed)
                    if missing:
                        raise HeelerError(missing)
                except HeelerError as error:
                    file.lose(record.place, str(error))
                    continue
                record.value = items or []
                yield from record.items()
            elif array_is_a_run and record.is_whole:
                yield record
            else:
                yield from record.items()

    def _part(self, record: Record) -> Iterator[tuple[str, RecordFacts]]:
        """Yield the key of a record's run with the record's facts, and report what is unreadable.

        The record is read outside ``record.guard()``, which would skip a bad event that looks like
        a logger's line. Here the guard only tells Heeler which record the part comes from.
        """
        try:
            mapped = MappedRecord(self._mapping, record.value)
            if mapped.is_ignored:
                return
            found = mapped.found
            problems = mapped.problems
        except (HeelerError, RecursionError) as error:
            problems = [str(error) if isinstance(error, HeelerError) else "it is nested too deeply"]
            found = RecordFacts(gaps={"steps": f"{record.where} could not be read: {problems[0]}"})
        if self._mapping.is_grouped and not (found.facts or found.gaps):
            return
        key = self._key_or_loss(record, found, problems)
        if key is None:
            return
        self._warn_of_missing_labels(found)
        if found.time:
            found.fingerprint = blake2b(as_text(record.value).encode(), digest_size=16).digest()
        if not self._mapping.is_grouped:
            record.runs(lambda _: [found])  # marks the run as whole, whatever else the file loses
        with record.guard():
            yield key, found

    def _key_or_loss(self, record: Record, found: RecordFacts, problems: list[str]) -> str | None:
        """Return the key of a record's run, if it has one, and report its first problem."""
        try:
            key = self._key(record, found, is_readable=not problems)
        except HeelerError as error:
            key = None
            problems = [*problems, str(error)]
        if problems:
            remains = record.text.decode(errors="replace") or as_text(record.value)
            record.file.lose(record.place, problems[0], remains if key else "")
        return key

    def _key(self, record: Record, found: RecordFacts, *, is_readable: bool) -> str | None:
        mapping = self._mapping
        if mapping.by_file:
            return _key_of_file(record.file)
        if mapping.group_by:
            key, missing = evaluate(mapping.group_by, record.value, _values.label)
            if key is None:
                why = missing or f"{mapping.group_by.where}: {mapping.group_by.text!r} is empty"
                raise HeelerError(f"{why}, so the event belongs to no run")
            return str(key)
        values = [v for fact in found.facts for v in fact.values.values() if v is not None]
        if record.is_log_message and len(values) < _FIELDS_IN_COMMON and is_readable:
            return None
        if values:
            return f"{record.id}{_KEY_SEPARATOR}{record.file.name}"
        if is_readable:
            raise HeelerError(f"nothing in it fits {mapping.path}")
        return None

    def _warn_of_missing_labels(self, found: RecordFacts) -> None:
        """Warn once of each missing field that gives no gap, such as a name or a session."""
        for fact in found.facts:
            for name, missing in fact.missing.items():
                if SECTIONS[fact.kind][name].gap is None and missing not in self._warned:
                    self._warned.add(missing)
                    warning = f"{missing} in some records, which are left with no {name}"
                    logging.getLogger("heeler").warning("%s", masked_text(warning))


def _key_of_file(file: File) -> str:
    return f"{file.path.stem}{_KEY_SEPARATOR}{file.name}"
