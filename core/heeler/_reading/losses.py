"""The records that could not be read, and which runs may be the poorer for them."""

import re
from typing import NamedTuple

from heeler._text import counted

_WORDS = re.compile(r"[\w-]{4,128}")
_MOST_SHOWN = 20


class BadRecord(NamedTuple):
    """A record, or a whole file, that could not be read."""

    where: str
    why: str

    def __str__(self) -> str:
        return f"{self.where}: {self.why}"


class Losses:
    """One reading's bad records, each once."""

    def __init__(self) -> None:
        self._records: dict[str, BadRecord] = {}
        self._mentions: dict[str, BadRecord] = {}

    @property
    def records(self) -> list[BadRecord]:
        return list(self._records.values())

    def __len__(self) -> int:
        return len(self._records)

    def add(self, record: BadRecord, text: str = "") -> None:
        """``text`` is what is left of the record. It may still name the runs that it was of."""
        record = self._records.setdefault(record.where, record)
        self._mentions.update(dict.fromkeys(_WORDS.findall(text.lower()), record))

    def latest(self) -> BadRecord:
        return next(reversed(self._records.values()))

    def mentioning(self, key: str) -> BadRecord | None:
        if not self._mentions:
            return None
        # An id may be written with a prefix, as in "0x1f", or hold punctuation itself.
        words = _WORDS.findall(key.lower())
        if not words:
            return self.latest()
        longest = max(words, key=len)
        return self._mentions.get(longest) or self._mentions.get(f"0x{longest}")


def may_lack_steps(record: BadRecord) -> str:
    return f"a record that may belong to this run could not be read: {record}"


def summary(records: list[BadRecord]) -> list[str]:
    """Name the first few, a line each."""
    lines = [str(record) for record in records[:_MOST_SHOWN]]
    if more := len(records) - len(lines):
        lines.append(f"and {counted(more, 'more bad record')}")
    return lines
