"""Showing a long sequence a part at a time."""

from typing import NamedTuple


class Part(NamedTuple):
    """The items from ``start`` to before ``end``, of ``total``."""

    start: int
    end: int
    total: int
    size: int

    @classmethod
    def around(cls, index: int, total: int, size: int) -> "Part":
        start = max(0, min(index, total - 1)) // size * size
        return cls(start, min(start + size, total), total, size)

    @property
    def neighbours(self) -> dict[str, int]:
        """Map the word for each way to go to the first item there."""
        last = (self.total - 1) // self.size * self.size
        back = {"First": 0, "Earlier": self.start - self.size} if self.start else {}
        return back | ({"Later": self.end, "Last": last} if self.end < self.total else {})


def index_in(text: str | None) -> int | None:
    """Read a number from 1 as an index. A link to a part that is not there shows the first."""
    return int(text) - 1 if text and text.isdecimal() and len(text) < 10 and int(text) else None
