"""Parameter types that check themselves.

A field annotated ``Annotated[T, check]`` is passed through ``check``, which returns the value to
keep or raises ValueError. A ``Literal`` or ``bool`` field needs no check of its own.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Annotated, Any, Literal, get_args, get_origin

from heeler._errors import BadArgumentError, unknown
from heeler._language.text import normalise


def check_fields(record: Any, owner: str) -> None:
    """Check each field of a dataclass against its annotation."""
    for field in fields(record):
        try:
            setattr(record, field.name, _checked(field.type, getattr(record, field.name)))
        except ValueError as error:
            raise BadArgumentError(f"{owner}: {field.name}: {error}", field.name) from None


def _checked(annotation: Any, value: Any) -> Any:
    options = get_args(annotation)
    if get_origin(annotation) is Annotated:
        return options[1](value) if callable(options[1]) else value
    if get_origin(annotation) is Literal:
        if value not in options:
            raise ValueError(unknown("value", value, options))
    elif annotation is bool and not isinstance(value, bool):
        raise wrong("true or false", value)
    elif len(options) == 2 and options[1] is type(None) and value is not None:
        return _checked(options[0], value)
    return value


def wrong(expected: str, value: Any) -> ValueError:
    kinds: dict[type, str] = {str: "text", dict: "a mapping", list: "a list", type(None): "nothing"}
    found = next((name for kind, name in kinds.items() if isinstance(value, kind)), repr(value))
    return ValueError(f"expected {expected}, but got {found}")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def any_text(value: Any) -> str:
    """Take a number as it was written, since a suite's ``[120]`` means the text."""
    if not isinstance(value, str) and not is_number(value):
        raise wrong("text", value)
    return str(value)


def text(value: Any) -> str:
    if not normalise(any_text(value)):
        raise ValueError("text must not be blank")
    return str(value)


def list_of(check: Callable[[Any], Any], *, may_be_empty: bool = False) -> Callable[[Any], Any]:
    def check_list(value: Any) -> list[Any]:
        if isinstance(value, str):
            raise ValueError("expected a list, but got text; put it in [brackets]")
        if not isinstance(value, list | tuple | set | frozenset):
            raise wrong("a list", value)
        if not value and not may_be_empty:
            raise ValueError("the list is empty, so nothing would be checked")
        if isinstance(value, set | frozenset):  # a check's id must not change with the process
            value = sorted(value, key=repr)
        return [check(item) for item in value]

    return check_list


def regex(value: Any) -> "str | re.Pattern[str]":
    if isinstance(value, re.Pattern):
        return value
    try:
        re.compile(source := any_text(value))
    except (re.error, OverflowError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    if not source:
        raise ValueError("an empty regular expression matches everything")
    return source


def mapping(value: Any) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise wrong("a mapping", value)
    return dict(value)


def count(value: Any) -> int:
    if not is_number(value) or not math.isfinite(value) or value < 0 or value != int(value):
        raise wrong("a whole number, 0 or more", value)
    return int(value)


def positive_count(value: Any) -> int:
    if count(value) < 1:
        raise wrong("a whole number, 1 or more", value)
    return int(value)


def amount(value: Any) -> float:
    if not is_number(value) or not math.isfinite(value) or value < 0:
        raise wrong("a number, 0 or more", value)
    return float(value)


def share(value: Any) -> float:
    if not is_number(value) or not 0 <= value <= 1:
        raise wrong("a number from 0 to 1", value)
    return float(value)


def positive_share(value: Any) -> float:
    if share(value) == 0:
        raise ValueError("every score reaches 0, so nothing would be checked")
    return float(value)


Text = Annotated[str, text]
Texts = Annotated[Sequence[str], list_of(text)]
Regexes = Annotated[Sequence[str | re.Pattern[str]], list_of(regex)]
Count = Annotated[int, count]
Amount = Annotated[float, amount]
Share = Annotated[float, share]
