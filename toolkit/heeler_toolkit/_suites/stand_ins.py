"""A case's ``mocks`` and ``cassette``, which say what stands in for its models and tools.

These are descriptions, and not ``with`` blocks, since a block can be entered once and a case may
have many runs. Python and data files give them as the same mappings.
"""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

from heeler._errors import BadArgumentError, unknown
from heeler._reading.paths import StrPath
from heeler._scorers import parameters
from heeler_toolkit._cassettes.mocks import ModelMock, ToolMock, mock_of
from heeler_toolkit._cassettes.options import Ignore, LiveTools, Match

T = TypeVar("T")

Mock = ToolMock | ModelMock


class BadKeyError(ValueError):
    """A mistake at one ``key`` of a mapping. A data file's mapping knows that key's line."""

    def __init__(self, problem: str, mapping: Mapping[str, Any], key: str | None) -> None:
        super().__init__(problem)
        self.mapping = mapping
        self.key = key


def a_path(value: Any) -> StrPath:
    return value if isinstance(value, os.PathLike) else parameters.text(value)


@dataclass(kw_only=True)
class CaseCassette:
    """Where a case's cassette is, and what it adds to the project's options for cassettes."""

    path: Annotated[StrPath, a_path] | None = None
    """Without one, the file is in the folder of cassettes, and is named for the case."""
    live_tools: LiveTools = ()
    match: Match = field(default_factory=dict)
    ignore: Ignore = ()

    def __post_init__(self) -> None:
        parameters.check_fields(self, "cassette")


def a_cassette(value: Any) -> CaseCassette:
    if isinstance(value, str | os.PathLike):
        return built(CaseCassette, {"path": value})
    if not isinstance(value, Mapping | CaseCassette):
        raise parameters.wrong("a path, or a mapping such as {path: ...}", value)
    return built(CaseCassette, value)


def a_mock(value: Any) -> Mock:
    if isinstance(value, Mock):
        return value
    if mock := mock_of(value):
        return mock
    if not isinstance(value, Mapping):
        raise parameters.wrong("a mock, such as {tool: ..., returns: ...}", value)
    if "model" not in value:
        return built(ToolMock, value)
    for key in value:
        if key != "model":
            raise BadKeyError(f"a mock of the model takes no {key!r} beside `model`", value, key)
    if not isinstance(value["model"], Mapping):
        problem = parameters.wrong("a mapping, such as {status: 429}", value["model"])
        raise BadKeyError(f"model: {problem}", value, "model")
    return built(ModelMock, value["model"])


def built(kind: Callable[..., T], given: Any) -> T:
    """Make a dataclass from a mapping of its fields, unless it is given one already."""
    if type(given) is kind:
        made: T = given
        return made
    fields = inspect.signature(kind).parameters
    for key in parameters.mapping(given):
        if key not in fields:
            raise BadKeyError(unknown("key", key, fields), given, key)
    for name, parameter in fields.items():
        if parameter.default is parameter.empty and name not in given:
            raise BadKeyError(f"it needs a {name}", given, None)
    try:
        return kind(**given)
    except BadArgumentError as error:
        raise BadKeyError(error.problem, given, error.argument) from None
