"""Numbers in text, by value: "$4.2M" is "4,200,000 dollars", and "2 weeks" is "14 days".

``quantities`` reads them, with their units and currencies. ``plain_numbers`` respells them in
place, so that a search of the text finds "1200" in "1,200".
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from heeler._language import english
from heeler._language.scripts import UNSPACED, has_another_script


class Unit(NamedTuple):
    """What a unit ``measures``, such as "time", and its ``size`` in the base unit of that."""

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


SCALES = {
    "hundred": 1e2, "k": 1e3, "thousand": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6, "b": 1e9,
    "bn": 1e9, "billion": 1e9, "trillion": 1e12, "dozen": 12, "千": 1e3, "万": 1e4, "萬": 1e4,
    "億": 1e8, "亿": 1e8,
}  # fmt: skip
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
SPELLED = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)
}
# In "20 vacation days" the word before "days" says what kind. A function word or a plural does not.
_NO_KIND = rf"(?:{'|'.join(english.FUNCTION_WORDS.split())}|[a-z]{{1,20}}[a-rt-z]s)\b"
# A currency sign, digits (grouped, with a decimal comma, or plain) or a number word, and a scale
# such as "million". The noun after it is looked at but not consumed, as it may start a number too.
_NUMBER = rf"""(?x)(?=[\d$€£¥₹]|(?<![a-z])[zotfsen])(?P<sign>[$€£¥₹]\ ?)?(?<![a-z\d])(?:
    (?P<digits>(?:\d{{1,3}}(?:[,']\d{{3}}){{1,4}} | \d\d?(?:,\d\d){{1,4}},\d{{3}}
        | \d{{1,3}}(?:\ \d{{3}}){{1,4}}(?(sign)|(?=\ ?[€£¥₹])))(?:\.\d{{1,12}})?(?!\d)
      | (?P<european>\d{{1,3}}(?:\.\d{{3}}){{1,4}},\d\d?|(?<!\d,)\d{{1,6}},\d\d(?!,\d))(?!\d)
      | \d{{1,15}}(?:\.\d{{1,20}})?(?!\d))
  | (?P<spelled>(?:(?:{"|".join(_TENS.split())})[- ])?(?:{"|".join(SPELLED)}))\b
  )(?P<scale>(?:k|mn?|bn?)\b|\ (?:hundred|thousand|[mb]illion|trillion|dozen)\b|[千万萬億亿])?
  (?=(?P<gap>[ -]?)(?:(?=[a-z]{{3,20}}\ (?:day|hour|week|month)s\b)(?!{_NO_KIND})[a-z]+\ |
       (?:business|working)\ (?=day))?
     (?P<noun>[%°€$£{UNSPACED}]|[^\W\d_{UNSPACED}]{{1,20}})?)"""
_HAN_DIGITS = "零一二三四五六七八九"
_HAN_NUMBER = (  # a lone 一 is mostly an article
    rf"(?<![\d第])(?!一[^十百千万]|万)[{_HAN_DIGITS}两十百千万]{{1,12}}(?=[天日年月元円个個人岁歳件]|小时)"
)
# A dash is a sign after a space, a currency, or the edge of a cell or a tag.
_MINUS = r"(?:(?<![^\s(:=\[*\"'$€£¥₹,;|<>{~/])-|minus )\Z"
MINUS = "\u2212"
"""What ``plain_numbers`` writes for a dash that is a sign. Normalised text has none of its own."""

CURRENCY_SIGN = "[$¢-¥\u20a0-\u20c0]"
_CURRENCY = rf"(?i:[a-z]{{0,2}}{CURRENCY_SIGN}|(?:{'|'.join(filter(str.isalpha, CURRENCIES))}))"
# A dash before a number, perhaps with a currency between them.
_DASHED = rf"-((?:{_CURRENCY}|[A-Z]{{3}}(?= )) ?)?(?=\.?\d)"
# Thousands as other countries mark them: "1 200", "1.200", "1'200" and "1,20,000". This pattern and
# the next look behind only after their first digit, since re can then skip ahead to a digit.
_GROUPED = r"[1-9](?<![\d.,'].)(?<!\d .)\d{0,2}((?:[ .']\d{3})++|(?:,\d\d)+,\d{3})(?!\d)"
# Digits with a comma among them, such as "1,200" and "12,50".
_WITH_COMMA = r"\d(?<![\d.].)\d*+(?:\.\d++)*+,\d++(?:[.,]\d++)*+"


class Quantity(NamedTuple):
    """A number as it stands in a text. Its ``value`` has no sign; ``signed`` has."""

    text: str
    value: float
    precision: float
    """The value of one step in its last digit: 0.1 for "4.2", and 100,000 for "4.2M"."""
    noun: str
    """The word after it. In "5 business days" that is "days"."""
    unit: Unit | None
    currency: str | None
    before: str
    """The few words that lead up to it."""
    after: str
    start: int
    """Where ``text`` starts."""

    @property
    def is_spelled(self) -> bool:
        return self.text[0].isalpha()

    @property
    def is_negative(self) -> bool:
        """A dash is a minus before a number or its currency, but not in "3-5" or "AB-12"."""
        return re.search(_MINUS, self.before) is not None

    @property
    def signed(self) -> float:
        return -self.value if self.is_negative else self.value

    @property
    def written(self) -> str:
        """The number with its unit, for a message."""
        if not self.unit and self.noun not in CURRENCIES:
            return self.text
        return f"{self.text} {self.noun}" if self.noun.isalpha() else self.text + self.noun


def quantities(text: str) -> Iterator[Quantity]:
    """Yield the numbers in lower-case text. "2 hours 15 minutes" is one."""
    if not re.search(r"\d", text) and not any(map(text.__contains__, SPELLED)):
        return  # that is far quicker to find out than by the pattern
    previous = None
    previous_end = 0
    for match in re.finditer(_NUMBER, text):
        found = _read(match)
        if previous and (whole := _joined(previous, found, text[previous_end : match.start()])):
            found = whole
        elif previous:
            yield previous
        previous = found
        previous_end = match.end()
    if previous:
        yield previous


def _read(match: re.Match[str]) -> Quantity:
    digits = match["digits"]
    if match["spelled"]:
        digits = str(sum(SPELLED[word] for word in match["spelled"].replace("-", " ").split()))
    elif match["european"]:
        digits = digits.replace(".", "").replace(",", ".")
    elif not digits.isdecimal():
        digits = re.sub("[,' ]", "", digits)
    noun = match["noun"] or ""
    factor = SCALES[match["scale"].strip()] if match["scale"] else 1
    currency = CURRENCIES.get((match["sign"] or noun).strip())
    start, end = match.span()
    return Quantity(
        text=match[0],
        value=round(float(digits) * factor, 9),
        precision=factor / 10 ** len(digits.partition(".")[2]),
        noun=noun,
        unit=None if currency else UNITS.get(noun),
        currency=currency,
        before=match.string[max(start - 30, 0) : start],
        after=match.string[end : end + 30],
        start=start,
    )


def _joined(first: Quantity, second: Quantity, between: str) -> Quantity | None:
    """Read a large unit and a smaller one after it as one quantity, in the smaller."""
    if not first.unit or between.strip().removesuffix(" and") != first.noun:
        return None
    if first.noun == "h" and second.text.endswith("m"):  # "2h 15m" has no million
        second = second._replace(value=second.value / 1e6, precision=1, unit=UNITS["min"])
    if not second.unit or first.unit.measures != second.unit.measures or first.unit <= second.unit:
        return None
    value = first.value * first.unit.size / second.unit.size + second.value
    text = first.text + between + second.text
    return second._replace(text=text, value=value, before=first.before, start=first.start)


def plain_numbers(text: str, *, boldly: bool = False) -> str:
    """Give each number one spelling: no thousands marks, a decimal point, and ``MINUS`` before it.

    "1 200" may be two numbers and "1.200 €" a fraction. ``boldly`` reads both as 1200.
    """
    text = re.sub(_GROUPED, lambda number: _ungrouped(number, boldly), text)
    if "," in text:
        text = re.sub(_WITH_COMMA, _without_commas, text)
    return re.sub(_DASHED, _signed, text) if "-" in text else text


def _ungrouped(number: re.Match[str], boldly: bool) -> str:
    """Drop the thousands marks of other countries, where that is what they are."""
    marks = re.sub(r"\d", "", number[1])
    start, end = number.span()
    beside = number.string[max(start - 2, 0) : start] + number.string[end : end + 5]
    if "." in marks:
        is_one_number = boldly and set(marks) == {"."} and (len(marks) > 1 or "€" in beside)
    elif " " in marks:
        is_one_number = boldly or re.search(CURRENCY_SIGN, beside) is not None
    else:
        is_one_number = True
    return re.sub(r"\D", "", number[0]) if is_one_number else number[0]


def _without_commas(digits: re.Match[str]) -> str:
    """Respell "1,200" and "12,50". A list such as "17,4242,7" stays as it is."""
    first = next(quantities(digits[0]), None)
    if first is not None and first.text == digits[0]:
        return f"{first.value:.{round(-math.log10(first.precision))}f}"
    return digits[0]


def _signed(dash: re.Match[str]) -> str:
    """Move a minus to its digits, so that "-$250" and "$-250" are alike."""
    before = dash.string[max(dash.start() - 1, 0) : dash.start()]
    return f"{dash[1] or ''}{MINUS}" if re.search(_MINUS, f"{before}-") else dash[0]


def has_thousands_marks(text: str) -> bool:
    """Say whether ``plain_numbers`` may read a text in two ways."""
    return re.search(_GROUPED, text) is not None


def with_digits(text: str) -> str:
    """Write Chinese and Japanese numerals before a counter in digits: 三十天 is 30天.

    "Twice a day" likewise becomes "2 times a day".
    """
    if "twice " in text:
        text = re.sub(r"\btwice(?= (?:a|per|every|daily|weekly)\b)", "2 times", text)
    if not has_another_script(text):
        return text
    return re.sub(_HAN_NUMBER, lambda match: str(_han_value(match[0])), text)


def _han_value(numeral: str) -> int:
    total = digits = 0
    for character in numeral.replace("两", "二"):
        if character in _HAN_DIGITS:
            digits = digits * 10 + _HAN_DIGITS.index(character)
        elif character == "万":
            total = (total + digits) * 10_000
            digits = 0
        else:
            total += (digits or 1) * {"十": 10, "百": 100, "千": 1000}[character]
            digits = 0
    return total + digits
