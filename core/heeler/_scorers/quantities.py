"""Numbers in text, by value: "$4.2M" is "4,200,000 dollars"."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

_SCALES = {
    "k": 3, "thousand": 3, "m": 6, "mn": 6, "million": 6, "b": 9, "bn": 9, "billion": 9,
    "trillion": 12,
}  # fmt: skip
_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty"
)
_TENS = "thirty forty fifty sixty seventy eighty ninety hundred"
WORD_VALUES = {word: value for value, word in enumerate(_WORDS.split())} | {
    word: 30 + 10 * index for index, word in enumerate(_TENS.split())
}
_MOST_ROUNDING = Decimal("0.05")
_NUMBER = (
    r"(?<!\d)(?P<digits>\d{1,3}(?:,\d{3}){1,8}(?!\d)(?:\.\d{1,20})?|\d{1,40}(?:\.\d{1,20})?)"
    r"(?:(?P<suffix>k|mn?|bn?)(?![a-z\d])| (?P<scale>thousand|[mb]illion|trillion)\b"
    r"|(?::\d\d)? ?(?P<half>[ap])\.?m\b)?"
)


class Quantity(NamedTuple):
    text: str
    values: tuple[Decimal, ...]
    """What it may mean: "5m" is five million or five metres, and "7 pm" is also 19."""
    slack: Decimal
    """How far the true value may be, if this was rounded from it."""


def quantities(text: str) -> Iterator[Quantity]:
    for match in re.finditer(_NUMBER, text, re.IGNORECASE):
        digits = match["digits"].replace(",", "")
        value, places = Decimal(digits), len(digits.partition(".")[2])
        scale = _SCALES.get((match["suffix"] or match["scale"] or "").lower(), 0)
        values = [value.scaleb(scale)]
        if match["suffix"] == "m":
            values.append(value)
        elif match["half"]:
            values.append(value % 12 + (12 if match["half"].lower() == "p" else 0))
        slack = min(Decimal(5).scaleb(scale - places - 1), values[0] * _MOST_ROUNDING)
        yield Quantity(match[0], tuple(values), slack)


class KnownNumbers:
    """The numbers that some evidence states."""

    def __init__(self, texts: Iterable[str], words: Iterable[str]) -> None:
        values = {Decimal(WORD_VALUES[word]) for word in words if word in WORD_VALUES}
        for text in texts:
            values.update(value for found in quantities(text) for value in found.values)
            # A time's minutes are part of the hour's match.
            values.update(map(Decimal, re.findall(r"(?<=\d:)\d\d(?!\d)", text)))
        self._values = sorted(values)

    def support(self, claimed: Quantity) -> bool:
        """Say whether the number, or one that rounds to it, is known."""
        for rank, value in enumerate(claimed.values):
            slack = Decimal(0) if rank else claimed.slack
            index = bisect_left(self._values, value - slack)
            if index < len(self._values):
                nearest = self._values[index]
                if nearest == value or nearest < value + slack:
                    return True
        return False
