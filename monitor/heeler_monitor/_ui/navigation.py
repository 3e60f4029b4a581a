"""The addresses of pages, and showing a long sequence a part at a time."""

import re
from typing import NamedTuple
from urllib.parse import urlencode

from markupsafe import Markup, escape

# Browsers rewrite a path that has dots or slashes, however they are encoded. An id or a name that
# does not match this goes in the query instead.
_FITS_A_PATH = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9_.-]*")
_MOST_DIGITS = 9


def address(path: str, **query: object) -> Markup:
    """Build a URL without the parameters that are None. It is Markup, so no template cuts it."""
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


class Part(NamedTuple):
    """The items from ``start`` to before ``end``, of ``total``. A full part has ``size``."""

    start: int
    end: int
    total: int
    size: int

    @classmethod
    def around(cls, index: int, total: int, size: int) -> "Part":
        """Return the part that holds an item, or the last part if the index is past the end."""
        start = max(0, min(index, total - 1)) // size * size
        return cls(start, min(start + size, total), total, size)

    @property
    def neighbours(self) -> dict[str, int]:
        """Map the word on each link to another part to the index of the first item there."""
        links = {}
        if self.start > 0:
            links["First"] = 0
            links["Earlier"] = self.start - self.size
        if self.end < self.total:
            links["Later"] = self.end
            links["Last"] = (self.total - 1) // self.size * self.size
        return links


def parse_index(text: str | None) -> int | None:
    """Read a number that counts from 1 as an index. Anything else is None, and no error."""
    if text and text.isdecimal() and len(text) <= _MOST_DIGITS and int(text) > 0:
        return int(text) - 1
    return None
