"""Expected values: plain ones, and matchers that stand for many.

Plain values compare as JSON does, to any depth: 1 equals 1.0, but not "1" or true, and a key that
is absent does not equal null. Text is compared whole, after Unicode normalisation.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any

from heeler._errors import BadArgumentError, unknown
from heeler._json import as_text
from heeler._language.marks import equals_despite_marks, is_a_mark, open_question
from heeler._language.text import canonical
from heeler._patterns import UserPattern
from heeler._scorers import parameters
from heeler._scorers.masked_values import ask_despite_marks, match_despite_marks
from heeler._text import quote


class Matcher(ABC):
    """Stands for every value that it matches. Its repr completes "expected ..."."""

    @abstractmethod
    def matches(self, value: Any) -> bool: ...


class Regex(Matcher):
    """Text, or a number's text, in which the pattern is found. Anchor it to match the whole."""

    def __init__(self, pattern: str | re.Pattern[str]) -> None:
        self._pattern = UserPattern(_valid("Regex", parameters.regex, pattern))

    def matches(self, value: Any) -> bool:
        if not isinstance(value, str) and not parameters.is_number(value):
            return False
        return bool(match_despite_marks(self._pattern, as_text(value)))

    def __repr__(self) -> str:
        return f"text matching /{self._pattern.pattern}/"


class OneOf(Matcher):
    """Any of the options, which may be matchers themselves."""

    def __init__(self, options: Sequence[Any]) -> None:
        self._options = _valid("OneOf", parameters.list_of(expectation), options)

    def matches(self, value: Any) -> bool:
        return any(equals(option, value) for option in self._options)

    def __repr__(self) -> str:
        return f"one of {show(self._options)}"


class Range(Matcher):
    """A number from ``min`` to ``max``, both included. Either may be left open."""

    def __init__(self, min: float | None = None, max: float | None = None) -> None:
        bounds = [bound for bound in (min, max) if bound is not None]
        # NaN is the one number that does not equal itself.
        if not bounds or not all(parameters.is_number(b) and b == b for b in bounds):
            raise BadArgumentError("Range: give a number as min, as max, or as both")
        if bounds[0] > bounds[-1]:
            raise BadArgumentError(f"Range: min {min} is above max {max}")
        self._min = min
        self._max = max

    def matches(self, value: Any) -> bool:
        if is_a_mark(value):
            return open_question()
        return (
            parameters.is_number(value)
            and (self._min is None or value >= self._min)
            and (self._max is None or value <= self._max)
        )

    def __repr__(self) -> str:
        if self._min is None or self._max is None:
            return f"at most {self._max}" if self._min is None else f"at least {self._min}"
        return f"a number from {self._min} to {self._max}"


class IgnoreCase(Matcher):
    """This text, in any case."""

    def __init__(self, text: str) -> None:
        self._text: str = _valid("IgnoreCase", parameters.any_text, text)

    def matches(self, value: Any) -> bool:
        return isinstance(value, str) and equals_despite_marks(
            canonical(self._text).casefold(), canonical(value).casefold()
        )

    def __repr__(self) -> str:
        return f"{quote(self._text)} in any case"


class Predicate(Matcher):
    """A value for which the function returns true. A bare function means the same."""

    def __init__(self, function: Callable[[Any], object]) -> None:
        if not callable(function) or isinstance(function, type):
            raise BadArgumentError(f"Predicate: expected a function, but got {function!r}")
        self._function = function

    def matches(self, value: Any) -> bool:
        verdict = ask_despite_marks(self._function, value)
        if hasattr(verdict, "__await__"):  # an unawaited coroutine is always true
            raise TypeError("a predicate must not be async")
        return bool(verdict)

    def __repr__(self) -> str:
        return f"a value accepted by {getattr(self._function, '__name__', 'the predicate')}"


class Exactly(Matcher):
    """This value and nothing more, even where other mappings may have extra keys."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def matches(self, value: Any) -> bool:
        return equals(self._value, value)

    def __repr__(self) -> str:
        return show(self._value)


def _range(bounds: Any) -> Range:
    if isinstance(bounds, list | tuple) and len(bounds) == 2:
        return Range(*bounds)
    if isinstance(bounds, Mapping) and bounds.keys() <= {"min", "max"}:
        return Range(**bounds)
    raise ValueError("$range takes [min, max], or a mapping with min, max or both")


_MATCHERS_IN_SUITES: dict[str, Callable[[Any], Matcher]] = {
    "$regex": Regex,
    "$one_of": OneOf,
    "$range": _range,
    "$ignore_case": IgnoreCase,
    "$equals": Exactly,
}


def expectation(value: Any) -> Any:
    """Return an expected value with its matchers built, at any depth."""
    if isinstance(value, Mapping):
        marked = [key for key in value if str(key).startswith("$")]
        if not marked:
            return {str(key): expectation(item) for key, item in value.items()}
        if marked[0] not in _MATCHERS_IN_SUITES:
            raise ValueError(unknown("matcher", marked[0], _MATCHERS_IN_SUITES))
        if len(value) > 1:
            raise ValueError(f"{marked[0]} must be the only key of its mapping")
        return _MATCHERS_IN_SUITES[marked[0]](value[marked[0]])
    if isinstance(value, list | tuple):
        return [expectation(item) for item in value]
    if isinstance(value, re.Pattern):
        return Regex(value)
    return Predicate(value) if callable(value) else value


def expected_mapping(value: Any) -> Any:
    return expectation(value if isinstance(value, Matcher) else parameters.mapping(value))


Expected = Annotated[Any, expectation]
ExpectedArguments = Annotated[Mapping[str, Any], expected_mapping]


def equals(expected: Any, actual: Any, *, subset: bool = False) -> bool:
    if isinstance(expected, (dict, list, tuple)):
        return next(differences(expected, actual, subset=subset), None) is None
    return _same(expected, actual)


def resembles(expected: Any, actual: Any) -> bool:
    """Say whether a value matches once a list stands for any item, and "5" for 5 or the reverse."""
    if equals(expected, actual, subset=True):
        return True
    if isinstance(actual, list | tuple):
        wanted = expected if isinstance(expected, list) and expected else [expected]
        return all(any(resembles(want, item) for item in actual) for want in wanted)
    if isinstance(expected, dict) and isinstance(actual, Mapping):
        return all(key in actual and resembles(want, actual[key]) for key, want in expected.items())
    if isinstance(actual, str) and re.fullmatch(r"-?\d{1,300}(?:\.\d+)?", actual):
        return equals(expected, float(actual) if "." in actual else int(actual))
    return parameters.is_number(actual) and equals(expected, as_text(actual))


def differences(expected: Any, actual: Any, *, subset: bool, path: str = "") -> Iterator[str]:
    """Yield a line per key that differs. With ``subset``, mappings may have more keys."""
    if isinstance(expected, dict) and isinstance(actual, Mapping):
        prefix = f"{path}." if path else ""
        for key, value in expected.items():
            if key in actual:
                yield from differences(value, actual[key], subset=subset, path=f"{prefix}{key}")
            else:
                yield f"{prefix}{key}: expected {show(value)}, but it is missing"
        for key in actual:
            if not subset and key not in expected:
                yield f"{prefix}{key}: not expected, but got {quote(actual[key])}"
    elif _are_lists_of_one_length(expected, actual):
        for index, (value, item) in enumerate(zip(expected, actual, strict=True)):
            yield from differences(value, item, subset=subset, path=f"{path}[{index}]")
    elif not _same(expected, actual):
        yield f"{path}{': ' if path else ''}expected {show(expected)}, got {quote(actual)}"


def show(expected: Any) -> str:
    """Write an expected value for a reason, with each matcher in words."""
    if isinstance(expected, dict):
        return "{" + ", ".join(f"{key}: {show(value)}" for key, value in expected.items()) + "}"
    if isinstance(expected, list):
        return "[" + ", ".join(map(show, expected)) + "]"
    return repr(expected) if isinstance(expected, Matcher) else quote(expected)


def _are_lists_of_one_length(expected: Any, actual: Any) -> bool:
    lists = isinstance(expected, list | tuple) and isinstance(actual, list | tuple)
    return lists and len(expected) == len(actual)


def _same(expected: Any, actual: Any) -> bool:
    if isinstance(expected, Matcher):
        return expected.matches(actual)
    if isinstance(expected, str) and isinstance(actual, str):
        return equals_despite_marks(canonical(expected), canonical(actual))
    if parameters.is_number(expected) and is_a_mark(actual):
        return equals_despite_marks(as_text(expected), actual)
    return isinstance(expected, bool) == isinstance(actual, bool) and bool(expected == actual)


def _valid(owner: str, check: Callable[[Any], Any], value: Any) -> Any:
    try:
        return check(value)
    except ValueError as error:
        raise BadArgumentError(f"{owner}: {error}") from None
