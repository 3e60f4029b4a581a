"""WRITE THIS DOCSTRING."""

import re
from typing import NamedTuple
from urllib.parse import urlencode

from markupsafe import Markup, escape

# FORMER MODULE addresses: Where the pages are.

# Browsers rewrite a path that has dots or slashes, however they are encoded.
_FITS_A_PATH = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9_.-]*")


def address(path: str, **query: object) -> Markup:
    """Leave out what is None. As Markup, a long address is not cut like other text."""
    given = {name: value for name, value in query.items() if value is not None}
    return escape(f"{path}?{urlencode(given, errors='replace')}" if given else path)


def run_address(id: str, **query: object) -> Markup:
    if _FITS_A_PATH.fullmatch(id):
        return address(f"/runs/{id}", **query)
    return address("/run", id=id, **query)


def agent_address(name: str, **query: object) -> Markup:
    if _FITS_A_PATH.fullmatch(name):
        return address(f"/agents/{name}", **query)
    return address("/agent", name=name, **query)


# FORMER MODULE paging: Showing a long sequence a part at a time.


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
