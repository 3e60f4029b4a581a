"""The records that could not be read, and which runs may have lost a step with them.

A run that has lost a record must not pass for whole. But one bad line should not cast doubt on a
whole file either, so what is left of each bad record is searched for the id of its run.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from heeler._errors import HeelerError, ProblemsError, describe
from heeler._reading.documents import TOO_DEEP
from heeler._registry import warn
from heeler._secrets import masked_text
from heeler._text import counted

_WORDS = re.compile(r"[\w-]{1,128}")
_WHOLE_FIELD = re.compile(r'"(\w{1,40})"\s*:\s*"[^"]{1,200}"')
# An id of this length, with a digit in it, does not turn up in another run's record by chance.
_DISTINCTIVE_ID = re.compile(r"\d[\w-]{12}")
_MOST_SHOWN = 20


class BadRecord(NamedTuple):
    """A record, or a whole file, that could not be read."""

    where: str
    why: str

    def __str__(self) -> str:
        return f"{self.where}: {masked_text(self.why)}"


class Losses:
    """One reading's bad records, each once, and what their remains say of their runs."""

    def __init__(self) -> None:
        self._by_place: dict[str, BadRecord] = {}
        self._by_word: dict[str, BadRecord] = {}
        self._by_file: dict[str, list[BadRecord]] = {}
        self._whole_fields: dict[BadRecord, frozenset[str]] = {}

    @property
    def records(self) -> list[BadRecord]:
        return list(self._by_place.values())

    def __len__(self) -> int:
        return len(self._by_place)

    def add(self, record: BadRecord, file: str | None = None, remains: str = "") -> None:
        record = self._by_place.setdefault(record.where, record)
        self._by_word.update(dict.fromkeys(_WORDS.findall(remains.lower()), record))
        if file is not None:
            if record not in self._whole_fields:
                self._by_file.setdefault(file, []).append(record)
            self._whole_fields[record] = frozenset(_WHOLE_FIELD.findall(remains))

    def of_file(self, name: str) -> list[BadRecord]:
        return self._by_file.get(name, [])

    def replace(self, records: list[BadRecord], summary: BadRecord) -> None:
        for record in records:
            del self._by_place[record.where]
        self.add(summary)

    def latest(self) -> BadRecord:
        return next(reversed(self._by_place.values()))

    def mentioning(self, run_id: str) -> BadRecord | None:
        """Return a bad record in whose remains a run's id can still be seen."""
        longest = max(_WORDS.findall(run_id.lower()), key=len, default="")
        return self._by_word.get(longest) or self._by_word.get(f"0x{longest}")

    def unattributed(self, run_ids: Iterable[str], id_field: str | None) -> dict[str, BadRecord]:
        """Return, by file, a bad record that names no run, and so may belong to any in that file.

        A record names a run if it shows one of the ids, or if its field for the id is whole.
        """
        if not self._by_file:
            return {}
        named = {self.mentioning(run_id) for run_id in run_ids if _DISTINCTIVE_ID.search(run_id)}
        return {
            file: record
            for file, records in self._by_file.items()
            for record in records
            if record not in named and id_field not in self._whole_fields[record]
        }


def field_holding(run_id: str, text: str) -> str | None:
    """Return the name under which a record's JSON has its run's id."""
    found = re.search(rf'"(\w+)"\s*:\s*"(?:0x)?{re.escape(run_id)}"', text, re.IGNORECASE)
    return found[1] if found else None


def why_unreadable(error: BaseException, where: str) -> str:
    if isinstance(error, HeelerError):
        return str(error).removeprefix(f"{where}: ")
    return TOO_DEEP if isinstance(error, RecursionError) else f"cannot be read: {describe(error)}"


def may_lack_steps(record: BadRecord) -> str:
    return f"a record that may belong to this run could not be read: {record}"


def describe_bad_records(records: list[BadRecord]) -> list[str]:
    """Name the first few, a line each."""
    lines = [str(record) for record in records[:_MOST_SHOWN]]
    if more := len(records) - len(lines):
        lines.append(f"and {counted(more, 'more bad record')}")
    return lines


def raise_for_bad_records(bad: list[BadRecord], *, skip_bad: bool, any_read: bool) -> None:
    """Raise if there are any. They may be skipped, with a warning, if anything else was read."""
    if bad and not (skip_bad and any_read):
        raise ProblemsError(*describe_bad_records(bad))
    for line in describe_bad_records(bad):
        warn(f"skipped {line}")
