"""Numbers that the evidence does not state, but that follow from it by rounding or in one step.

Among many numbers, some pair adds up to almost anything. So a sentence must say that it is
calculating, and the operands are few: those that the answer has just stated, one key's values, or
all of the evidence's if it has only a handful. A figure that the agent has worked out once may be
said again, which ``facts`` keeps track of.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import combinations, islice, permutations
from math import fsum
from typing import NamedTuple

from heeler._language.numbers import UNITS, Quantity
from heeler_toolkit._prose.grounding.sources import Field

_MOST_OPERANDS = 8
# The share of its value by which a number may be off, without and with a word such as "about".
_MOST_ROUNDING = 0.05
_MOST_HEDGING = 0.1
_HEDGE = (
    r"(?<![a-z])(?:(?P<above>over|above|more than|at least|exceed\w*)"
    r"|(?P<below>under|below|less than|fewer than|nearly|almost)"
    r"|about|around|roughly|approx\S*|some|close to|[~≈约約]) ?$"
)
_ADDING = (
    r"\b(?:(?:sub)?total|sum\b|combined|altogether|together|overall|in all|both|comes? to|adds? up"
    r"|average|including|plus|new balance)|[=+合总總共计計]"
)
_SUBTRACTING = (
    r"\b(?:differen|more\b|less\b|cheaper|higher|lower|extra|additional|sav(?:e|ing)|remain|left\b"
    r"|leav(?:es|ing) you|balance|refund(?:ed)? (?:of|is|will)|owe|each|per\b|minus|up\b(?! to)"
    r"|down\b|increase|decrease|gr[eo]w|rose|fell|drop|discount)|[=差剩残]"
)


def rounding_range(number: Quantity) -> tuple[float, float]:
    """Return the least and the greatest value that a number may have been rounded from."""
    value = number.value
    hedge = re.search(_HEDGE, number.before)
    if not hedge:
        slack = min(number.precision / 2, value * _MOST_ROUNDING)
        return value - slack, value + slack * 0.999  # a half is rounded up
    # The step is the place of the last digit that is not zero: 100 for "about 1,200".
    step = number.precision
    while 0 < step < value and value % (step * 10) == 0:
        step *= 10
    slack = min(step, value * _MOST_HEDGING)
    least = value if hedge["above"] else value - slack
    most = value if hedge["below"] else value + slack
    return least, most


class Calculation(NamedTuple):
    """What a sentence says that it works out."""

    adds: bool
    subtracts: bool
    has_percentage: bool

    @classmethod
    def in_sentence(cls, sentence: str) -> "Calculation":
        text = sentence.lower()
        return cls(
            adds=re.search(_ADDING, text) is not None,
            subtracts=re.search(_SUBTRACTING, text) is not None,
            has_percentage="%" in text or "percent" in text,
        )


class Arithmetic:
    """The operands that the evidence has so far: its numbers, its times of day and its dates."""

    def __init__(self) -> None:
        self.stated: set[float] = set()
        self.minutes: list[int] = []
        self.dates: list[date] = []
        self._columns: dict[tuple[str, int | None], tuple[float, int]] = {}
        """The sum and the count of each key's values, list by list."""

    def add_field(self, field: Field) -> None:
        value = field.value
        if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e15:
            column = (field.key, field.record.list_id if field.record else None)
            total, count = self._columns.pop(column, (0.0, 0))  # which moves it to the end
            self._columns[column] = (fsum([total, value]), count + 1)

    @property
    def _operands(self) -> list[float]:
        return list(self.stated) if len(self.stated) <= _MOST_OPERANDS else []

    def _totals(self) -> Iterator[float]:
        """Yield the sum and the mean of each of the latest columns."""
        for total, count in islice(reversed(self._columns.values()), _MOST_OPERANDS**2):
            if count > 1:
                yield from (total, total / count)

    def _intervals_in_seconds(self) -> Iterator[float]:
        if len(self.minutes) <= _MOST_OPERANDS:
            yield from (abs(a - b) * 60 for a, b in combinations(self.minutes, 2))
        if len(self.dates) <= _MOST_OPERANDS:
            yield from (abs(a - b).total_seconds() for a, b in combinations(self.dates, 2))

    def gives(
        self, number: Quantity, kind: Calculation, earlier: Sequence[float], beside: Sequence[float]
    ) -> bool:
        """Say whether a number follows in one step from known ones.

        ``earlier`` has the numbers of the replies so far, and ``beside`` those of its own sentence.
        """
        low, high = rounding_range(number)
        results = self._results(number, kind, earlier[-_MOST_OPERANDS:], beside[:_MOST_OPERANDS])
        return any(low - 1e-9 <= result <= high + 1e-9 for result in results)

    def _results(
        self, number: Quantity, kind: Calculation, earlier: Sequence[float], beside: Sequence[float]
    ) -> Iterator[float]:
        """Yield every value that one step of this kind of calculation could give."""
        if number.unit and number.unit.measures == "time":
            yield from (seconds / number.unit.size for seconds in self._intervals_in_seconds())
        operands = sorted({*earlier, *beside, *self._operands} - {0, number.value})
        if number.currency:  # "two tickets cost $240"
            counts = [count for count in earlier[-1:] if count in range(2, 13)]
            yield from (count * price for count in counts for price in operands if price != count)
        if number.unit == UNITS["%"]:
            for a, b in permutations(operands if kind.adds or kind.subtracts else beside, 2):
                if b:
                    yield from (100 * a / b, 100 * abs(a - b) / b)
        elif kind.adds or kind.subtracts:
            yield from _combined(operands, kind)
        if kind.subtracts and number.currency and number.value % 1:
            # Amounts in cents seldom meet by chance, so one of the two may be anywhere.
            for shown in (amount for amount in (*earlier[-2:], *beside) if amount % 1):
                others = (round(shown + sign * number.value, 9) for sign in (1, -1))
                yield from (abs(other - shown) for other in others if other in self.stated)
        if kind.adds:
            yield from self._totals()
            yield from (fsum(earlier[start:]) for start in range(len(earlier) - 1))
            yield from (fsum(beside), fsum(self._operands))


def _combined(operands: Sequence[float], kind: Calculation) -> Iterator[float]:
    for a, b in combinations(operands, 2):
        if kind.adds:
            yield from (a + b, a * b)
        if kind.subtracts:
            yield from (b - a, b / a)
        if kind.has_percentage:
            yield from (a * b / 100, b + a * b / 100, b - a * b / 100)
