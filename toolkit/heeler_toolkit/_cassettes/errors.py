"""A tool's exception as JSON data, and back again as one that the agent catches in the same way.

Its class is used if the program has imported it, but none of that class's constructors runs.
Otherwise a class of the same name is made, under the nearest base that is there.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NoReturn

import msgspec

from heeler._json import make_encodable, parse_json
from heeler_toolkit._cassettes.values import (
    UnstorableError,
    all_classes,
    attributes_of,
    class_named,
    decode,
    encode,
    name_of,
)

_VALIDATION_ERROR = "pydantic_core._pydantic_core:ValidationError"
_OnLost = Callable[[str], NoReturn]


class RecordedResponse(msgspec.Struct, forbid_unknown_fields=True):
    """What an agent reads in the ``response`` of an HTTP client's error. It has no header."""

    status_code: int
    text: str
    is_true: bool
    """A failed response of ``requests`` is false in an ``if``, and one of httpx is true."""


class _Response:
    """Stands for the response of any HTTP client. Reading more than was recorded is a miss."""

    def __init__(self, recorded: RecordedResponse, on_lost: _OnLost | None) -> None:
        self.status_code = recorded.status_code
        self.text = recorded.text
        self.content = recorded.text.encode()
        self._is_true = recorded.is_true
        self._on_lost = on_lost

    def json(self) -> Any:
        return json.loads(self.text)

    def __bool__(self) -> bool:
        return self._is_true

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and self._on_lost:
            self._on_lost(f"response.{name}")
        raise AttributeError(name)


class RecordedError(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """An exception. Its texts are kept, since frameworks show them to the model."""

    type: str
    message: str = ""
    repr: str | None = None
    """Only if the arguments do not give it."""
    bases: list[str] = []
    """If the class is not imported, the agent can catch it only as one of these."""
    args: list[Any] | None = None
    """Only if they are more than the message."""
    attributes: dict[str, Any] = {}
    lost: list[str] = []
    """The attributes that could not be stored, such as a connection."""
    response: RecordedResponse | None = None
    members: list["RecordedError"] = []
    """The errors in a group."""


def encode_error(error: Exception) -> RecordedError:
    kind, *bases = (base for base in type(error).__mro__ if issubclass(base, Exception))
    recorded = RecordedError(name_of(kind), make_encodable(str(error)))
    if kind.__module__ != "builtins":
        recorded.bases = [name_of(base) for base in bases[:-1]]
    with suppress(UnstorableError):
        recorded.args = None if error.args == (str(error),) else encode(list(error.args))
        if recorded.type == _VALIDATION_ERROR:
            recorded.args = _arguments_of_validation_error(error)
    attributes = attributes_of(error)
    if isinstance(error, OSError) and error.filename is not None:
        attributes["filename"] = error.filename
    if isinstance(error, ExceptionGroup):
        recorded.args = [error.message]
        recorded.members = list(map(encode_error, error.exceptions))
    with suppress(Exception):  # there is no response, or its body was never read
        response = attributes["response"]
        text = make_encodable(response.text)
        recorded.response = RecordedResponse(int(response.status_code), text, bool(response))
        del attributes["response"]
    for name, value in attributes.items():
        try:
            recorded.attributes[name] = encode(value)
        except UnstorableError:
            recorded.lost.append(name)
    with suppress(Exception):  # its own __repr__ may need an attribute that was lost
        recorded.repr = make_encodable(repr(error))
        if repr(decode_error(msgspec.structs.replace(recorded, repr=None))) == repr(error):
            recorded.repr = None
    if not isinstance(decode_error(recorded), kind):
        raise UnstorableError(f"an error of the class {recorded.type} cannot be made again")
    return recorded


def _arguments_of_validation_error(error: Any) -> list[Any]:
    """Pydantic's error can only be made from a title and a list of problems."""
    problems = parse_json(error.json(include_url=False))
    for problem in problems:
        problem["loc"] = tuple(problem["loc"])
    return [error.title, encode(problems)]


def decode_error(recorded: RecordedError, on_lost: _OnLost | None = None) -> Exception:
    """Make an exception again. ``on_lost`` is called if an attribute that was lost is read.

    Its class is the recorded one, or a subclass of the same name that has the recorded texts.
    """
    args = [recorded.message] if recorded.args is None else decode(recorded.args)
    if recorded.type == _VALIDATION_ERROR:
        with suppress(Exception):  # it has a validator's own type of error
            made: Exception = class_named(recorded.type).from_exception_data(*args)
            return made
    if recorded.members:
        args.append([decode_error(member, on_lost) for member in recorded.members])
    attributes = decode(recorded.attributes)
    if recorded.response:
        attributes["response"] = _Response(recorded.response, on_lost)
    for kind in _error_classes(recorded, on_lost):
        with suppress(Exception):
            builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
            error: Exception = builtin.__new__(kind, *args)
            builtin.__init__(error, *args)
            for name, value in attributes.items():
                if not name.startswith("__"):
                    object.__setattr__(error, name, value)
            if str(error) == recorded.message and recorded.repr in (None, repr(error)):
                return error
    return Exception(recorded.message)


def _error_classes(recorded: RecordedError, on_lost: _OnLost | None) -> Iterator[type[Exception]]:
    """Yield the classes that may give the recorded error, the most faithful first."""
    module, _, name = recorded.type.rpartition(":")
    members: dict[str, Any] = {"__module__": module, "__str__": lambda _: recorded.message}
    if recorded.repr is not None:
        members["__repr__"] = lambda _: recorded.repr
    if on_lost:
        for lost in recorded.lost:
            members[lost] = property(lambda _, lost=lost: on_lost(lost))  # type: ignore[misc]
    for candidate in (recorded.type, *recorded.bases, "Exception"):
        kind = class_named(candidate) or _error_called(candidate)
        if kind is None or not issubclass(kind, Exception) or hasattr(kind, "__del__"):
            continue
        if candidate == recorded.type and not recorded.lost:
            yield kind
        with suppress(TypeError):  # the class is final
            yield type(name.rpartition(".")[2], (kind,), members)


def _error_called(name: str) -> Any:
    """Find an error's class by its bare name, which is all that a trace or a mock gives."""
    alike = [k for k in all_classes() if k.__name__ == name and issubclass(k, Exception)]
    return alike[-1] if alike else None


def error_from_text(text: str) -> RecordedError:
    """Read an error that is written as ``TimeoutError: no reply``, or as just its message."""
    name, _, message = text.partition(": ")
    if name.isidentifier() and name.endswith(("Error", "Exception", "Timeout")):
        return RecordedError(name, message)
    return RecordedError("RuntimeError", text)


def error_for_mock(raises: Exception | type[Exception] | str) -> Exception:
    """Make the error that a mock names by its class, or as ``ModelRetry: try again``.

    A mock is the user's own, so the constructor is tried first. It may set what a framework reads.
    """
    if isinstance(raises, Exception):
        return raises
    if isinstance(raises, str):
        name, _, message = raises.partition(": ")
        kind = (class_named(name) or _error_called(name)) if name.isidentifier() else None
        if kind is None or not issubclass(kind, Exception):
            return decode_error(error_from_text(raises))
    else:
        kind = raises
        message = ""
    for arguments in [(message,)] if message else [(), ("",)]:
        with suppress(Exception):  # it needs other arguments
            error: Exception = kind(*arguments)
            if not message or str(error) in (message, repr(message)):
                return error
    return decode_error(RecordedError(name_of(kind), message))
