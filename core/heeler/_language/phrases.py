"""Finding a phrase in a text.

A number matches only as a whole: "12%" is not in "112%", "1.12%" or "-12%", and "120" is not in
"120.5" or "120,000", though it is in "120.00".
"""

import re
from functools import lru_cache
from typing import Any

from heeler._language.text import around, normalise, readings

_NUMBER_STARTS = r"(?<!\d)(?<!\d\.)(?<!(?<![\w.)\]])\.)(?<!(?<![\w%)-])-)"
_NUMBER_ENDS = r"(?:\.0+)?(?!\.?\d)"
_DECIMALS_END = r"0*(?!\.?\d)"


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
