"""What a tool's function says of itself: its parameters, their defaults and its result's type."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_type_hints

import msgspec

from heeler._capture.recorder import snapshot
from heeler._capture.standing_in import ToolUse
from heeler._json import as_text, parse_json, parse_literal


def defaults_of(function: Callable[..., Any] | None) -> dict[str, Any]:
    """Return the arguments that a tool has when a call leaves them out."""
    parameters = parameters_of(function) or {}
    defaults = {name: p.default for name, p in parameters.items() if p.default is not p.empty}
    for name, default in list(defaults.items()):
        if type(default).__name__ == "FieldInfo":  # Pydantic's, as in `limit: int = Field(5)`
            defaults[name] = default.default
            if default.is_required() or default.default_factory:
                del defaults[name]
    return {name: snapshot(default) for name, default in defaults.items()}


def parameters_of(function: Callable[..., Any] | None) -> dict[str, inspect.Parameter] | None:
    """Return a function's parameters, or None if it may take arguments of any name."""
    with suppress(TypeError, ValueError):
        parameters = dict(inspect.signature(function).parameters)  # type: ignore[arg-type]
        if all(p.kind is not p.VAR_KEYWORD for p in parameters.values()):
            return parameters
    return None


def as_result_of(use: ToolUse, plain: Any) -> Any:
    """Give data that has no type of its own the one that the tool would have returned.

    A suite's mock is such data, and so is a result in a trace. If it does not fit the function's
    annotation, it is left as it is.
    """
    if use.function is not None and snapshot(plain) == plain:
        with suppress(Exception):  # the annotation may name what is not defined
            plain = _converted(plain, get_type_hints(use.function)["return"])
    return use.from_plain(plain) if use.from_plain else plain


def _converted(plain: Any, annotation: Any) -> Any:
    if annotation is str:
        return as_text(plain)

    def validated(kind: Any, value: Any) -> Any:
        return kind.model_validate(value)

    with suppress(msgspec.ValidationError):
        return msgspec.convert(plain, annotation, dec_hook=validated)
    return msgspec.convert(parsed(plain), annotation, strict=False, dec_hook=validated)


def parsed(text: Any) -> Any:
    """Return the data that a text holds as JSON or as Python prints it, or else the text."""
    data = parse_json(text)
    return parse_literal(text) if data is text else data
