"""Temperatures in Celsius and Fahrenheit, which no factor converts as it does other units."""

import re
from collections import defaultdict
from collections.abc import Iterator

from heeler._language import english
from heeler._language.numbers import Quantity
from heeler._language.words import key_words
from heeler_toolkit._prose.grounding.sources import Sources, Statement

SCALES = {"c": "c", "celsius": "c", "centigrade": "c", "f": "f", "fahrenheit": "f"}
_SYSTEMS = {"metric": "c", "imperial": "f"}
_KEY_WORDS = frozenset(english.TEMPERATURES.split())
_OTHER = {"c": "f", "f": "c"}
# The first figure of a range has the scale of the second.
_SCALE_AFTER = re.compile(
    r"(?:°? ?(?:[-\u2013]|to) ?-?[\d.]+)? ?(?:° ?|degrees? |(?=celsius|fahrenheit))([a-z]+)"
)


def scale_of(number: Quantity) -> str | None:
    """Return "c" or "f", if the words after a number say which."""
    found = _SCALE_AFTER.match(number.after)
    return SCALES.get(found[1]) if found else None


class KnownTemperatures:
    """The evidence's temperatures. Each one's scale is in its text, in its key, or beside it."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._holders: dict[str | None, dict[float, list[Statement]]] = defaultdict(dict)

    def add(self, number: Quantity, statement: Statement, key: list[str]) -> None:
        scale = scale_of(number) or (SCALES.get(key[-1]) if len(key) > 1 else None)
        if scale or not _KEY_WORDS.isdisjoint(key):
            self._holders[scale].setdefault(number.signed, []).append(statement)

    def as_stated(self, number: Quantity) -> Quantity:
        """Return the evidence's figure that this one was converted from, or else this one."""
        if not (self._holders and (scale := scale_of(number))):
            return number
        if any(_rounds_to(value, number) for value in self._in_scale(scale)):
            return number
        for value in self._in_scale(_OTHER[scale]):
            if _rounds_to(value * 1.8 + 32 if scale == "f" else (value - 32) / 1.8, number):
                before = re.sub("(?:-|minus )$", "", number.before) + "-" * (value < 0)
                return number._replace(value=abs(value), before=before, after=f"°{_OTHER[scale]}")
        return number

    def in_the_other_scale(self, number: Quantity) -> list[Statement]:
        """Return the statements that have this figure only in the scale that it is not in."""
        if not (self._holders and (scale := scale_of(number))):
            return []
        own, other = (self._in_scale(s).get(number.signed, []) for s in (scale, _OTHER[scale]))
        return [] if own else other

    def _in_scale(self, scale: str) -> dict[float, list[Statement]]:
        if self._sources.gathered(_stated_scales) == {scale}:
            return self._holders[None] | self._holders[scale]
        return self._holders[scale]


def _rounds_to(value: float, number: Quantity) -> bool:
    """Zero is a temperature like any other, so rounding is not held to a share of the figure."""
    least, most = number.bounds()
    is_near = abs(value - number.signed) <= number.precision / 2 + 1e-9
    return is_near or least <= (-value if number.is_negative else value) <= most


def _stated_scales(statement: Statement) -> Iterator[str]:
    """Read a field such as ``"unit": "celsius"``."""
    field = statement.field
    if isinstance(field.value, str) and key_words(field.key).endswith(("unit", "units", "scale")):
        name = field.value.lower().lstrip("°")
        if scale := SCALES.get(name) or _SYSTEMS.get(name):
            yield scale
