"""The records that could not be read, and which runs may be the poorer for them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from heeler._text import counted, masked_text

_WORDS = re.compile(r"[\w-]{1,128}")
_WHOLE_FIELD = re.compile(r'"(\w{1,40})"\s*:\s*"[^"]{1,200}"')
_UNMISTAKABLE = re.compile(r"\d[\w-]{12}")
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
        self._records: dict[str, BadRecord] = {}
        self._mentions: dict[str, BadRecord] = {}
        self._fields: dict[BadRecord, tuple[str, frozenset[str]]] = {}

    @property
    def records(self) -> list[BadRecord]:
        return list(self._records.values())

    def __len__(self) -> int:
        return len(self._records)

    def add(self, record: BadRecord, file: str | None = None, remains: str = "") -> None:
        record = self._records.setdefault(record.where, record)
        self._mentions.update(dict.fromkeys(_WORDS.findall(remains.lower()), record))
        if file is not None:
            self._fields[record] = file, frozenset(_WHOLE_FIELD.findall(remains))

    def of_file(self, name: str) -> list[BadRecord]:
        return [record for record, (file, _) in self._fields.items() if file == name]

    def replace(self, records: list[BadRecord], summary: BadRecord) -> None:
        for record in records:
            del self._records[record.where]
        self.add(summary)

    def latest(self) -> BadRecord:
        return next(reversed(self._records.values()))

    def mentioning(self, key: str) -> BadRecord | None:
        """Return a bad record in whose remains a run's id can still be seen."""
        if not self._mentions:
            return None
        longest = max(_WORDS.findall(key.lower()), key=len, default="")
        return self._mentions.get(longest) or self._mentions.get(f"0x{longest}")

    def unattributed(self, keys: Iterable[str], id_field: str | None) -> dict[str, BadRecord]:
        """Return, by file, a bad record that names no run, and so may be of any there."""
        if not self._fields:
            return {}
        named = {self.mentioning(key) for key in keys if _UNMISTAKABLE.search(key)}
        return {
            file: record
            for record, (file, fields) in self._fields.items()
            if record not in named and id_field not in fields
        }


def field_holding(key: str, text: str) -> str | None:
    """Return the name under which a record's JSON has its run's id."""
    found = re.search(rf'"(\w+)"\s*:\s*"(?:0x)?{re.escape(key)}"', text, re.IGNORECASE)
    return found[1] if found else None


def may_lack_steps(record: BadRecord) -> str:
    return f"a record that may belong to this run could not be read: {record}"


def describe_bad_records(records: list[BadRecord]) -> list[str]:
    """Name the first few, a line each."""
    lines = [str(record) for record in records[:_MOST_SHOWN]]
    if more := len(records) - len(lines):
        lines.append(f"and {counted(more, 'more bad record')}")
    return lines
