"""Comparing text the way a reader would.

Both sides are normalised first: NFKC, no invisible characters, plain quotes and hyphens, and single
spaces. A number matches only as a whole: "12%" is not in "112%", "1.12%" or "-12%", and "120" is
not in "120.5" or "120,000", though it is in "120.00".
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from heeler._json import as_text, parse_json

_INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2212", "''\"\"---", _INVISIBLE)
_NOT_PLAIN = re.compile(f"[{''.join(map(chr, _PLAIN))}]")
_NUMBER_STARTS = r"(?<!\d)(?<!\d\.)(?<!(?<![\w.)\]])\.)(?<!(?<![\w%)-])-)"
_NUMBER_ENDS = r"(?:\.0+)?(?!\.?\d)"
_DECIMALS_END = r"0*(?!\.?\d)"


def canonical(text: str) -> str:
    """Return text with one spelling for each character. Case and spacing are kept."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text)
    return text.translate(_PLAIN) if _NOT_PLAIN.search(text) else text  # translating is slow


def folded(text: str) -> str:
    """Return canonical text in lower case. Turkish has two letters i, and both become "i"."""
    if text.isascii():
        return text.lower()
    return canonical(text).casefold().replace("i\u0307", "i").replace("\u0131", "i")


def normalise(text: str, *, case_sensitive: bool = False) -> str:
    return " ".join((canonical(text) if case_sensitive else folded(text)).split())


def find(needle: str, value: Any, *, case_sensitive: bool = False) -> bool:
    """Say whether a text, or any text inside a structure or its JSON, holds ``needle``."""
    pattern = _phrase(normalise(needle, case_sensitive=case_sensitive))
    for text in readings(value):
        if pattern.search(normalise(text, case_sensitive=case_sensitive)):
            return True
    return False


def excerpt(needle: str, text: str) -> str:
    """Return the words around the first place where ``text`` holds ``needle``."""
    shown = normalise(text, case_sensitive=True)
    match = re.search(_phrase(normalise(needle)).pattern, shown, re.IGNORECASE)
    return around(shown, *match.span()) if match else shown


def around(text: str, start: int, end: int) -> str:
    """Widen a stretch of text by a few whole words on each side."""
    left = text.rfind(" ", 0, max(start - 40, 0)) + 1
    right = text.find(" ", end + 40) if text.find(" ", end + 40) > 0 else len(text)
    if start - left > 100:
        left = start
    return ("…" if left else "") + text[left:right] + ("…" if right < len(text) else "")


def readings(value: Any) -> Iterator[str]:
    """Yield a value's text, and then each text inside it, so that no JSON escape hides one."""
    if value is not None:
        yield as_text(value)
    parsed = parse_json(value)
    if not isinstance(parsed, str) or parsed is not value:
        yield from leaves(parsed)


def leaves(value: Any) -> Iterator[str]:
    """Yield the scalars of a structure as text, decoding any that are JSON themselves."""
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            stack.extend(reversed(item.values()))
        elif isinstance(item, list | tuple):
            stack.extend(reversed(item))
        elif (parsed := parse_json(item)) is not item:
            stack.append(parsed)
        elif item is not None:
            yield as_text(item)


@lru_cache(maxsize=1024)
def _phrase(needle: str) -> re.Pattern[str]:
    pattern = re.escape(needle)
    if needle[:1].isdecimal():
        pattern = _NUMBER_STARTS + pattern
    if needle[-1:].isdecimal():
        pattern += _DECIMALS_END if re.search(r"(?<![\d.])\d+\.\d+\Z", needle) else _NUMBER_ENDS
    # A comma joins groups of up to three digits. Beside a longer one, it separates a list.
    if re.match(r"\d{1,3}(?!\d)", needle):
        pattern = rf"(?<!\d,){pattern}"
    if re.search(r"(?<![\d.])\d{1,3}\Z", needle):
        pattern += r"(?!,\d)"
    return re.compile(pattern)
