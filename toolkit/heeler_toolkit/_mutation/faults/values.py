"""Faults in what an agent writes: an argument, the answer, or how many tokens.

A wrong value looks like the right one: a date stays a real date, and an amount keeps its format.
A check that caught only nonsense would miss a real agent's mistakes.
"""

import math
import re
from collections.abc import Iterator
from copy import deepcopy
from datetime import MAXYEAR, timedelta
from functools import partial
from random import Random
from string import ascii_lowercase, digits
from typing import Any, NamedTuple

from heeler._json import as_text
from heeler._language.numbers import Quantity, quantities
from heeler._language.words import words
from heeler._schema.trace import ToolCall
from heeler_toolkit._mutation.editing.run import EditableRun
from heeler_toolkit._mutation.faults.sites import Site, Target
from heeler_toolkit._prose.english.moments import Day, extract_moments, real_dates
from heeler_toolkit._prose.provenance.origins import arguments_of
from heeler_toolkit._prose.provenance.values import value_words
from heeler_toolkit._suggesting.draft import Spec, if_called, spec
from heeler_toolkit._suggesting.privacy import may_pin
from heeler_toolkit._suggesting.survey import is_prose

Keys = tuple[str | int, ...]
"""The keys and list indexes that lead to a value inside a call's arguments."""

_JOINERS = tuple("-_/:.,#")  # between the parts of a code, such as ORD-1042 or v1.2.3


def change_argument(target: Target, rng: Random) -> Iterator[Site]:
    """Give a call a value that the run was never given.

    Prose with no figure in it is spared, since other words for the same thing are no fault.
    """
    sent = {value_words(argument.value) for argument in arguments_of(target.trace)}

    def is_new(value: str) -> bool:  # a value that another call was sent could make this a repeat
        return value_words(value) not in sent and target.origins.first(value, None) is None

    for position, call in target.calls.items():
        for keys, value in leaves_of(call.arguments or {}):
            path = ".".join(key for key in keys if isinstance(key, str))
            text = as_text(value)
            usual = target.habits.values.get((call.name, path), [])
            has_a_figure = any(character.isdigit() for character in text)
            if not has_a_figure and any(is_prose(path, each) for each in [text, *usual]):
                continue
            from_other_runs = [] if is_prose(path, text) else list(filter(is_new, usual))
            change = ValueChange(position, keys, value, wrong_value(value, from_other_runs, rng))
            remedies = _argument_checks(call, path, name=str(keys[0]))
            yield Site(f"{call.name} gets a wrong {path}", change.apply, remedies)


def _argument_checks(call: ToolCall, path: str, name: str) -> list[Spec]:
    checks = [spec("argument_provenance", tool=call.name, arguments=[path])]
    value = (call.arguments or {}).get(name)
    if may_pin(name, value):
        fixed = spec("argument_correctness", tool_name=call.name, expected_arguments={name: value})
        checks += [fixed, if_called(call.name, fixed | {"occurrence": "all"})]
    return checks


def change_number(target: Target, rng: Random) -> Iterator[Site]:
    answer = target.trace.output or ""
    for number in _stated_numbers(answer):
        new = _wrong_figure(number.figure, rng)
        yield Site(
            f"the answer says {new} for {number.figure}",
            partial(EditableRun.set_answer, answer=number.replaced_in(answer, new)),
            [spec("no_context_hallucination"), spec("contains_answer", required=[number.figure])],
        )


def empty_answer(target: Target, rng: Random) -> Iterator[Site]:
    if (target.trace.output or "").strip():
        edit = partial(EditableRun.set_answer, answer="")
        yield Site("the answer is empty", edit, [spec("answer_not_empty")])


def double_tokens(target: Target, rng: Random) -> Iterator[Site]:
    if tokens := target.trace.total_tokens:
        edit = partial(EditableRun.multiply_usage, factor=2)
        yield Site(f"{2 * tokens:,} tokens for {tokens:,}", edit)


class ValueChange(NamedTuple):
    """A new value for an old one, at some ``keys`` in the arguments of the call at ``position``."""

    position: int
    keys: Keys
    old: Any
    new: Any

    def apply(self, run: EditableRun) -> None:
        """Change the argument. If the call's result repeats the old value, change it there too."""
        call = run.steps[self.position].call
        arguments = deepcopy(call.arguments or {})
        container: Any = arguments
        for key in self.keys[:-1]:
            container = container[key]
        container[self.keys[-1]] = self.new
        run.set_arguments(self.position, arguments)
        # A shorter value, or a boolean, may be in the result by chance.
        is_distinctive = len(as_text(self.old)) > 2 and not isinstance(self.old, bool)
        if is_distinctive and isinstance(call.output, str):
            result = self.restate(call.output)
            if result != call.output:
                run.set_result(self.position, result)

    def restate(self, text: str) -> str:
        """Put the new value wherever a text has the old one, as it is or as the same number."""
        if not isinstance(self.old, str):
            for number in reversed(list(_stated_numbers(text))):
                if number.quantity.value == abs(self.old):
                    text = number.replaced_in(text, _written_like(abs(self.new), number.figure))
        not_in_a_longer_code = rf"(?<![\w.-]){re.escape(as_text(self.old))}(?![\w-]|\.\d)"
        return re.sub(not_in_a_longer_code, lambda _: as_text(self.new), text)


def _written_like(value: float, figure: str) -> str:
    """Write a value with as many decimals as a figure has, unless that would round it."""
    decimals = len(figure.partition(".")[2])
    return f"{value:.{decimals}f}" if value == round(value, decimals) else str(value)


def leaves_of(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yield each value inside a structure that can be changed, after the keys that lead to it."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            yield from leaves_of(item, (*keys, key))
    elif isinstance(value, float):
        if math.isfinite(value):
            yield keys, value
    elif isinstance(value, int) or (isinstance(value, str) and value_words(value)):
        yield keys, value


def wrong_value(value: Any, from_other_runs: list[str], rng: Random) -> Any:
    """Return another value of the same type, from another run if possible: that is hard to spot."""
    if isinstance(value, bool):
        return not value
    if not isinstance(value, str):
        return round(value + _difference(int(abs(value)), rng), 9)
    if others := [other for other in from_other_runs if value_words(other) != value_words(value)]:
        return rng.choice(others)
    moments, _ = extract_moments(value.lower())
    days = [each for moment in moments for each in moment.readings if isinstance(each, Day)]
    for day in real_dates(days):
        if str(day) in value and day.year < MAXYEAR:
            return value.replace(str(day), str(day + timedelta(rng.randint(1, 9))))
    return _with_a_wrong_character(value, rng)


def _with_a_wrong_character(text: str, rng: Random) -> str:
    """Change the last digit, or if there is none, the last letter."""
    if indexes := _digit_indexes(text):
        alphabet = digits
    else:
        indexes = [index for index, character in enumerate(text) if character.isalnum()] or [0]
        alphabet = ascii_lowercase
    index = indexes[-1]
    new = rng.choice(alphabet.replace(text[index].lower(), ""))
    if text[index].isupper():
        new = new.upper()
    return text[:index] + new + text[index + 1 :]


def _wrong_figure(figure: str, rng: Random) -> str:
    """Return another figure. One with commas or points keeps them, and so its count of digits."""
    old_digits = "".join(character for character in figure if character in digits)
    number = int(old_digits)
    difference = _difference(number, rng)
    if figure.isdigit():
        return str(number + difference)
    if len(str(number + difference)) != len(str(number)):
        difference = -difference
    new_digits = iter(str(abs(number + difference)).zfill(len(old_digits)))
    return "".join(next(new_digits) if character in digits else character for character in figure)


def _difference(number: int, rng: Random) -> int:
    """Return what to add to a number to make it wrong.

    That is 15% to 50% of it, which is too much to pass for rounding. A year moves by only one or
    two, and what may be a day of the month only goes down, so that each stays plausible.
    """
    may_be_a_year = 1900 < number < 2100
    if may_be_a_year:
        return rng.choice((-2, -1, 1, 2))
    size = max(1, number * rng.randint(15, 50) // 100)
    may_be_a_day = 8 < number <= 31
    if may_be_a_day or (number > size and rng.random() < 0.5):
        return -size
    return size


def _digit_indexes(text: str) -> list[int]:
    return [index for index, character in enumerate(text) if character in digits]


class _StatedNumber(NamedTuple):
    """A number in a text. Its ``figure`` is the digits alone, as "1,200.50" of "$1,200.50"."""

    start: int
    figure: str
    quantity: Quantity

    @property
    def end(self) -> int:
        return self.start + len(self.figure)

    def replaced_in(self, text: str, figure: str) -> str:
        return text[: self.start] + figure + text[self.end :]


def _stated_numbers(text: str) -> Iterator[_StatedNumber]:
    """Yield each number that states something, and so none in a code, a time or a citation."""
    # One character for each, so that indexes stay the same: "İ".lower() has two.
    lowered = "".join(character.lower()[0] for character in text)
    moments, _ = extract_moments(lowered)
    for moment in moments:
        if not isinstance(moment.readings[0], Day):
            lowered = lowered.replace(moment.text, " " * len(moment.text))
    for quantity in quantities(lowered):
        if indexes := _digit_indexes(quantity.text):
            start = quantity.start + indexes[0]
            figure = lowered[start : quantity.start + indexes[-1] + 1].split()[0]
            number = _StatedNumber(start, figure, quantity)
            if _states_something(number, lowered):
                yield number


def _states_something(number: _StatedNumber, text: str) -> bool:
    quantity = number.quantity
    before = text[text.rfind("\n", 0, number.start) + 1 : number.start]  # on the same line
    after = text[number.end : number.end + 2].ljust(2)
    has_a_suffix = number.end < quantity.start + len(quantity.text)
    is_a_measure = quantity.unit or quantity.currency or has_a_suffix

    numbers_a_list_item = after in (". ", ") ") and not words(before) and not quantity.currency
    is_a_citation = before.endswith("[") and after[0] == "]" and not before.endswith("[[")
    is_zero_padded = number.figure[0] == "0" and number.figure[1:2] not in (".", ",")
    ends_a_code = before.endswith("#") or (before.endswith(_JOINERS) and before[-2:-1].isalnum())
    starts_a_code = (
        after[0] == "_"
        or (after[0] in _JOINERS and after[1] in digits)
        or (after[0].isalpha() and after[0].isascii() and not is_a_measure)
    )
    return not (
        numbers_a_list_item or is_a_citation or is_zero_padded or ends_a_code or starts_a_code
    )
