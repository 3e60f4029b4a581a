"""Faults in what an agent writes: an argument, the answer, or how many tokens."""

import math
import re
from collections.abc import Iterator
from copy import deepcopy
from datetime import MAXYEAR, timedelta
from functools import partial
from random import Random
from string import ascii_lowercase, digits
from typing import Any

from heeler._json import as_text
from heeler._language.numbers import Quantity, quantities
from heeler._language.words import words
from heeler._schema.trace import ToolCall
from heeler_toolkit._mutation.faults.site import Scene, Site
from heeler_toolkit._mutation.script.model import Script
from heeler_toolkit._mutation.script.rewording import (
    multiply_usage,
    set_answer,
    set_arguments,
    set_result,
)
from heeler_toolkit._prose.english.moments import Day, extract_moments, real_dates
from heeler_toolkit._prose.provenance.origins import arguments_of
from heeler_toolkit._prose.provenance.values import value_words
from heeler_toolkit._suggesting.checks import Spec, if_called, spec
from heeler_toolkit._suggesting.discretion import may_pin
from heeler_toolkit._suggesting.survey import is_prose

Route = tuple[str | int, ...]
"""The keys and places that lead to a value inside a call's arguments."""

_JOINERS = "-_/:.,#"


def change_argument(scene: Scene, rng: Random) -> Iterator[Site]:
    """Put a value that the run was never given. Other words for the same prose are no fault."""
    sent = {value_words(argument.value) for argument in arguments_of(scene.trace)}

    def is_new(value: str) -> bool:  # one that another call was sent might make this a repeat
        return value_words(value) not in sent and scene.origins.first(value, None) is None

    for place, call in scene.calls.items():
        for route, value in leaves_of(call.arguments or {}):
            path = ".".join(part for part in route if isinstance(part, str))
            text = as_text(value)
            usual = scene.habits.values.get((call.name, path), [])
            has_a_figure = any(map(str.isdigit, text))
            if not has_a_figure and any(is_prose(path, each) for each in [text, *usual]):
                continue
            others = [] if is_prose(path, text) else list(filter(is_new, usual))
            edit = partial(set_value, place, route, value, another(value, others, rng))
            yield Site(f"{call.name} gets a wrong {path}", edit, _pins(call, path, route))


def leaves_of(value: Any, route: Route = ()) -> Iterator[tuple[Route, Any]]:
    """Yield each value inside a structure that can be changed, with the way to it."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves_of(item, (*route, key))
    elif isinstance(value, float):
        if math.isfinite(value):
            yield route, value
    elif isinstance(value, int) or (isinstance(value, str) and value_words(value)):
        yield route, value


def another(value: Any, usual: list[str], rng: Random) -> Any:
    """A value that suits another run is harder to tell from the right one than nonsense is."""
    if isinstance(value, bool):
        return not value
    if not isinstance(value, str):
        return round(value + _difference(int(abs(value)), rng), 9)
    if others := [other for other in usual if value_words(other) != value_words(value)]:
        return rng.choice(others)
    readings = (
        reading for moment in extract_moments(value.lower())[0] for reading in moment.readings
    )
    for day in real_dates(reading for reading in readings if isinstance(reading, Day)):
        if str(day) in value and day.year < MAXYEAR:
            return value.replace(str(day), str(day + timedelta(rng.randint(1, 9))))
    numerals = [at for at, character in enumerate(value) if character in digits]
    at = (numerals or [at for at, character in enumerate(value) if character.isalnum()] or [0])[-1]
    new = rng.choice((digits if numerals else ascii_lowercase).replace(value[at].lower(), ""))
    return value[:at] + (new.upper() if value[at].isupper() else new) + value[at + 1 :]


def _difference(number: int, rng: Random) -> int:
    """Enough that it is no rounding, and little enough that a day or a year still is one."""
    if 1900 < number < 2100:
        return rng.choice((-2, -1, 1, 2))
    step = max(1, number * rng.randint(15, 50) // 100)
    return -step if 8 < number <= 31 or (number > step and rng.random() < 0.5) else step


def set_value(place: int, route: Route, old: Any, new: Any, script: Script) -> None:
    step = script.steps[place]
    holder: Any = (arguments := deepcopy(step.call.arguments or {}))
    for key in route[:-1]:
        holder = holder[key]
    holder[route[-1]] = new
    set_arguments(step, arguments)
    # A result that repeats its argument would repeat the wrong one.
    if isinstance(step.call.output, str) and len(as_text(old)) > 2 and not isinstance(old, bool):
        result = restated(step.call.output, old, new)
        if result != step.call.output:
            set_result(script, step, result)


def restated(text: str, old: Any, new: Any) -> str:
    """Put the new value wherever the text has the old one, as it is or as the same number."""
    if not isinstance(old, str):
        for start, figure, number in reversed(list(_stated_numbers(text))):
            if number.value == abs(old):
                places = len(figure.partition(".")[2])
                written = f"{abs(new):.{places}f}" if new == round(new, places) else str(abs(new))
                text = text[:start] + written + text[start + len(figure) :]
    whole = rf"(?<![\w.-]){re.escape(as_text(old))}(?![\w-]|\.\d)"
    return re.sub(whole, lambda _: as_text(new), text)


def _pins(call: ToolCall, path: str, route: Route) -> list[Spec]:
    remedies = [spec("argument_provenance", tool=call.name, arguments=[path])]
    name, value = str(route[0]), (call.arguments or {}).get(str(route[0]))
    if may_pin(name, value):
        fixed = spec("argument_correctness", tool_name=call.name, expected_arguments={name: value})
        remedies += [fixed, if_called(call.name, fixed | {"occurrence": "all"})]
    return remedies


def change_number(scene: Scene, rng: Random) -> Iterator[Site]:
    answer = scene.trace.output or ""
    for start, figure, _ in _stated_numbers(answer):
        new = _moved(figure, rng)
        changed = answer[:start] + new + answer[start + len(figure) :]
        remedies = [spec("no_context_hallucination"), spec("contains_answer", required=[figure])]
        what = f"the answer says {new} for {figure}"
        yield Site(what, partial(set_answer, answer=changed), remedies)


def _stated_numbers(text: str) -> Iterator[tuple[int, str, Quantity]]:
    """Yield where each number that states something starts, its figure, and what it comes to.

    One in a code or a time of day does not, nor does that of a citation or of an item in a list.
    """
    lowered = "".join(character.lower()[0] for character in text)  # so that places stay the same
    for moment in extract_moments(lowered)[0]:
        if not isinstance(moment.readings[0], Day):
            lowered = lowered.replace(moment.text, " " * len(moment.text))
    for number in quantities(lowered):
        places = [at for at, character in enumerate(number.text) if character in digits]
        if places:
            start = number.start + places[0]
            figure = lowered[start : number.start + places[-1] + 1].split()[0]
            is_padded = figure[0] == "0" and figure[1:2] not in (".", ",")
            if not is_padded and _stands_alone(lowered, start, start + len(figure), number):
                yield start, figure, number


def _stands_alone(text: str, start: int, end: int, number: Quantity) -> bool:
    before = text[text.rfind("\n", 0, start) + 1 : start]
    after = text[end : end + 2].ljust(2)
    if after in (". ", ") ") and not words(before) and not number.currency:
        return False
    if before.endswith("[") and after[0] == "]" and not before.endswith("[["):
        return False
    is_measured = number.unit or number.currency or end < number.start + len(number.text)
    goes_on = (after[0] in _JOINERS and after[1] in digits) or after[0] == "_"
    is_joined = before.endswith(tuple(_JOINERS)) and before[-2:-1].isalnum()
    is_a_code = before.endswith("#") or (
        after[0].isalpha() and after[0].isascii() and not is_measured
    )
    return not (goes_on or is_joined or is_a_code)


def _moved(figure: str, rng: Random) -> str:
    """Return another figure. One with marks in it keeps them, and so its count of digits."""
    own = [character for character in figure if character in digits]
    number = int("".join(own))
    step = _difference(number, rng)
    if figure.isdigit():
        return str(number + step)
    if len(str(number + step)) != len(str(number)):
        step = -step
    new = iter(str(abs(number + step)).zfill(len(own)))
    return "".join(next(new) if character in digits else character for character in figure)


def empty_answer(scene: Scene, rng: Random) -> Iterator[Site]:
    if (scene.trace.output or "").strip():
        yield Site(
            "the answer is empty", partial(set_answer, answer=""), [spec("answer_not_empty")]
        )


def double_tokens(scene: Scene, rng: Random) -> Iterator[Site]:
    if tokens := scene.trace.total_tokens:
        what = f"{2 * tokens:,} tokens for {tokens:,}"
        yield Site(what, partial(multiply_usage, factor=2), [])
