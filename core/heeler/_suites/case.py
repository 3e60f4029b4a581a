"""A case: checks, and which runs they apply to."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar, Literal

from heeler._errors import BadArgumentError, unknown
from heeler._reading.paths import StrPath
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.combinations import Scorers
from heeler._scorers.matchers import OneOf, expectation
from heeler._scorers.parameters import Text

_SELECTORS = ("name", "id", "metadata")


def _input(value: Any) -> dict[str, Any]:
    given = {"user_message": value} if isinstance(value, str) else parameters.mapping(value)
    if "user_message" not in given:
        raise ValueError("it needs a user_message")
    return {**given, "user_message": parameters.any_text(given["user_message"])}


def _select(value: Any) -> dict[str, Any]:
    chosen = {}
    for key, wanted in parameters.mapping(value).items():
        if key not in _SELECTORS:
            raise ValueError(unknown("key", key, _SELECTORS))
        if key == "metadata":
            chosen[key] = expectation(parameters.mapping(wanted))
        elif isinstance(wanted, list | tuple):
            chosen[key] = OneOf([_label(option) for option in wanted])
        else:
            chosen[key] = _label(wanted)
    return chosen


def _label(value: Any) -> Any:
    """A name or an id is text, even if it looks like a number."""
    return str(value) if parameters.is_number(value) else expectation(value)


def _path(value: Any) -> StrPath:
    return value if isinstance(value, os.PathLike) else parameters.text(value)


def _paths(value: Any) -> list[StrPath]:
    return (
        [_path(value)]
        if isinstance(value, str | os.PathLike)
        else list(parameters.list_of(_path)(value))
    )


def _threshold(value: Any) -> float:
    if parameters.share(value) == 0:
        raise ValueError("with a threshold of 0, the case could never fail")
    return float(value)


@dataclass(eq=False)
class TestCase:
    """Checks that every run of one task should pass.

    Of recorded traces, a case takes those that ``select`` picks by ``name``, ``id`` or
    ``metadata``; or else those whose input is the case's; or else all. ``group_by`` makes one case
    for each value of a metadata key, and ``scope="session"`` joins the runs of each conversation.
    ``mapping`` describes the format of ``traces``, if it is your own. ``pass_threshold`` is
    the share of runs that must pass.
    """

    __test__: ClassVar[bool] = False  # not for pytest to collect

    name: Text
    scorers: Scorers
    description: Annotated[str, parameters.any_text] = ""
    tags: Annotated[Sequence[str], parameters.list_of(parameters.text, may_be_empty=True)] = ()
    _: KW_ONLY
    input: Annotated[str | Mapping[str, Any], _input] | None = None
    traces: Annotated[StrPath | Sequence[StrPath], _paths] | None = None
    mapping: Annotated[StrPath, _path] | None = None
    select: Annotated[Mapping[str, Any], _select] | None = None
    group_by: Text | None = None
    scope: Literal["run", "session"] = "run"
    runs: Annotated[int, parameters.positive_count] | None = None
    pass_threshold: Annotated[float, _threshold] = 1.0
    expect_error: bool = False

    def __post_init__(self) -> None:
        parameters.check_fields(self, "TestCase")


@dataclass(eq=False)
class EvalRun:
    """A case with a trace to check. Several with one case's name are its repeated runs."""

    case: TestCase
    trace: AgentTrace

    def __post_init__(self) -> None:
        for name, kind in (("case", TestCase), ("trace", AgentTrace)):
            if not isinstance(value := getattr(self, name), kind):
                found = type(value).__name__
                raise BadArgumentError(f"EvalRun: {name} must be a {kind.__name__}, not {found}")


def case_of(item: TestCase | EvalRun) -> TestCase:
    return item.case if isinstance(item, EvalRun) else item
