"""Units and currencies, by each of their usual spellings."""

from typing import NamedTuple


class Unit(NamedTuple):
    measures: str
    size: float


_SIZES = {
    "time": {
        "ms millisecond": 0.001, "sec second": 1, "min minute": 60, "h hr hour": 3600,
        "day night": 86_400, "week": 604_800, "month": 2_629_800, "yr year": 31_557_600,
    },
    "length": {
        "mm millimeter millimetre": 0.001, "cm centimeter centimetre": 0.01, "meter metre": 1,
        "km kilometer kilometre": 1000, "inch inches": 0.0254, "ft foot feet": 0.3048,
        "mi mile": 1609.344,
    },
    "mass": {"mg milligram": 0.001, "g gram": 1, "kg kilo kilogram": 1000, "oz ounce": 28.3495,
             "lb": 453.592},
    "data": {"byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    "share": {"% percent pct": 0.01},
}  # fmt: skip
_CURRENCIES = (
    "$ usd dollar cad aud nzd sgd hkd",
    "€ eur euro",
    "£ gbp",
    "¥ jpy yen cny rmb yuan 元 円",
    "₹ inr rupee",
)


def _spellings(names: str) -> list[str]:
    return [name + ending for name in names.split() for ending in ("", "s")]


UNITS = {
    name: Unit(measures, size)
    for measures, sizes in _SIZES.items()
    for names, size in sizes.items()
    for name in _spellings(names)
}
CURRENCIES = {name: names[0] for names in _CURRENCIES for name in _spellings(names)}
