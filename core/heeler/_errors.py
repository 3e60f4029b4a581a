"""The errors that Heeler raises on purpose, and help for wording them."""

from collections.abc import Iterable


class HeelerError(Exception):
    """Something the user can put right: bad input, a bad suite or a missing extra."""


class BadArgumentError(HeelerError, ValueError, TypeError):
    """An argument of a scorer, matcher, case or trace is not valid.

    ``argument`` lets a suite's loader point at the line that gave it.
    """

    def __init__(self, message: str, argument: str | None = None) -> None:
        super().__init__(message)
        self.argument = argument

    @property
    def problem(self) -> str:
        """The message without the class's name that opens it, since a suite uses other names."""
        return str(self).split(": ", 1)[-1]


class ProblemsError(HeelerError):
    """Several things went wrong, such as records that cannot be read. Each has a line."""

    def __init__(self, *lines: str) -> None:
        super().__init__(*lines)
        self.lines = lines

    def __str__(self) -> str:
        return "\n".join(self.lines)


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """Say that ``name`` is not a valid ``what``, and offer the nearest one that is."""
    from difflib import get_close_matches

    choices = sorted(valid)
    if close := get_close_matches(str(name).lower(), choices, n=1):
        return f"unknown {what} {name!r}; did you mean {close[0]!r}?"
    return f"unknown {what} {name!r}; the choices are: {', '.join(choices) or '(none)'}"


def describe(error: BaseException) -> str:
    """Return an exception's type and message, as in ``KeyError: 'id'``."""
    try:
        message = str(error)
    except Exception:  # a broken __str__ must not hide the error being described
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def how_to_install(extra: str) -> str:
    return f'install the `{extra}` extra (in a clone: pip install ".[{extra}]")'
