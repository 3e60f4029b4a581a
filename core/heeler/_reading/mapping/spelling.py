"""Telling a slip of the finger from another word."""

from collections.abc import Iterable
from functools import lru_cache

_SHORTEST, _LONGEST = 4, 64


def lookalike(written: str, others: Iterable[str]) -> str | None:
    """Return a word that differs only in case and punctuation, or by one letter or one swap."""
    short = (other for other in others if len(other) <= _LONGEST and other != written)
    return next((other for other in short if _alike(written, other)), None)


@lru_cache(maxsize=4096)
def _alike(first: str, second: str) -> bool:
    first, second = ("".join(filter(str.isalnum, word.lower())) for word in (first, second))
    if first == second:
        return bool(first)
    if max(len(first), len(second)) < _SHORTEST:
        return False
    start = _shared(first, second)
    end = _shared(first[start:][::-1], second[start:][::-1])
    one, other = first[start : len(first) - end], second[start : len(second) - end]
    if not (one + other).isalpha():
        return False  # step1 is not a misspelt step2
    return max(len(one), len(other)) == 1 or (len(one) == 2 and one == other[::-1])


def _shared(first: str, second: str) -> int:
    """Count the letters with which both begin."""
    differing = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
