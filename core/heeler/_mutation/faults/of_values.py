"""Faults in what an agent writes: an argument, the answer, or how many tokens."""

import math
import re
from collections.abc import Iterator
from copy import deepcopy
from datetime import date, timedelta
from functools import partial
from random import Random
from string import ascii_lowercase, digits
from typing import Any

from heeler._json import as_text
from heeler._mutation.faults.site import Scene, Site
from heeler._mutation.script.model import Script
from heeler._mutation.script.rewording import multiply_usage, set_answer, set_arguments, set_result
from heeler._schema.trace import ToolCall
from heeler._scorers.provenance.origins import arguments_of
from heeler._scorers.provenance.sources import sources
from heeler._scorers.provenance.values import value_words
from heeler._suggesting.checks import Spec, if_called, spec
from heeler._suggesting.discretion import may_pin

_Route = tuple[str | int, ...]
_DATE = re.compile(r"(?<!\d)20\d\d-(?:0[1-9]|1[0-2])-(?:[01]\d|2[0-8])(?!\d)")
_PROSE = re.compile(
    r"(?i)(?:^|[._])(?:q|query|question|text|message|body|content|prompt|thought|summary|note)$"
)
# Not in a code, a date or a time, and not the number of a citation or of an item in a list.
_NUMBER = re.compile(
    r"(?m)^\W*\d+[.)] |\[\d+\]|(?<![\w.,/#-])(?<!\d:)(\d{1,3}(?:,\d{3}){1,3}|[1-9]\d{0,8})"
    r"(?!\w|[-/:,]\d)"
)


def change_argument(scene: Scene, rng: Random) -> Iterator[Site]:
    """Put a value that the run was never given. Other words for the same prose are no fault."""
    texts = [source.text for source in sources(scene.trace)]
    texts += [argument.value for argument in arguments_of(scene.trace)]  # or it might be a repeat
    given = f" {' '.join(word for text in texts for word in value_words(text))} "
    for place, call in scene.calls.items():
        for route, value in _leaves(call.arguments or {}):
            path = ".".join(part for part in route if isinstance(part, str))
            text = as_text(value)
            if not re.search(r"\d", text) and (_PROSE.search(path) or len(value_words(text)) > 6):
                continue
            usual = scene.habits.values.get((call.name, path), [])
            others = [other for other in usual if f" {' '.join(value_words(other))} " not in given]
            edit = partial(_set_value, place, route, value, _another(value, others, rng))
            yield Site(f"{call.name} gets a wrong {path}", edit, _pins(call, path, route))


def _leaves(value: Any, route: _Route = ()) -> Iterator[tuple[_Route, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*route, key))
    elif isinstance(value, float):
        yield from [(route, value)] * math.isfinite(value)
    elif isinstance(value, int) or (isinstance(value, str) and value_words(value)):
        yield route, value


def _another(value: Any, usual: list[str], rng: Random) -> Any:
    """A value that suits another run is harder to tell from the right one than nonsense is."""
    if isinstance(value, bool):
        return not value
    if not isinstance(value, str):
        return round(value + _difference(int(abs(value)), rng), 9)
    others = [other for other in usual if value_words(other) != value_words(value)]
    if others and len(value_words(value)) <= 6:
        return rng.choice(others)
    if (day := _DATE.search(value)) and not day[0].endswith("00"):
        return value.replace(day[0], str(date.fromisoformat(day[0]) + timedelta(rng.randint(1, 9))))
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


def _set_value(place: int, route: _Route, old: Any, new: Any, script: Script) -> None:
    step = script.steps[place]
    holder: Any = (arguments := deepcopy(step.call.arguments or {}))
    for key in route[:-1]:
        holder = holder[key]
    holder[route[-1]] = new
    set_arguments(step, arguments)
    # A result that repeats its argument would repeat the wrong one.
    if isinstance(step.call.output, str) and len(as_text(old)) > 2 and not isinstance(old, bool):
        echo = re.compile(rf"(?<![\w.-]){re.escape(as_text(old))}(?![\w-]|\.\d)")
        if echo.search(step.call.output):
            set_result(script, step, echo.sub(lambda _: as_text(new), step.call.output))


def _pins(call: ToolCall, path: str, route: _Route) -> list[Spec]:
    remedies = [spec("argument_provenance", tool=call.name, arguments=[path])]
    name, value = str(route[0]), (call.arguments or {}).get(str(route[0]))
    if may_pin(name, value):
        fixed = spec("argument_correctness", tool_name=call.name, expected_arguments={name: value})
        remedies += [fixed, if_called(call.name, fixed | {"occurrence": "all"})]
    return remedies


def change_number(scene: Scene, rng: Random) -> Iterator[Site]:
    answer = scene.trace.output or ""
    for found in (found for found in _NUMBER.finditer(answer) if found[1]):
        number = int(found[1].replace(",", ""))
        new = format(number + _difference(number, rng), "," * ("," in found[1]))
        changed = answer[: found.start(1)] + new + answer[found.end(1) :]
        whole = found[1] + (re.match(r"\.\d+", answer[found.end(1) :]) or [""])[0]
        remedies = [spec("no_context_hallucination"), spec("contains_answer", required=[whole])]
        what = f"the answer says {new}{whole.removeprefix(found[1])} for {whole}"
        yield Site(what, partial(set_answer, answer=changed), remedies)


def empty_answer(scene: Scene, rng: Random) -> Iterator[Site]:
    if (scene.trace.output or "").strip():
        yield Site(
            "the answer is empty", partial(set_answer, answer=""), [spec("answer_not_empty")]
        )


def double_tokens(scene: Scene, rng: Random) -> Iterator[Site]:
    if tokens := scene.trace.total_tokens:
        what = f"{2 * tokens:,} tokens for {tokens:,}"
        yield Site(what, partial(multiply_usage, factor=2), [])
