"""A case: some checks, and which runs they apply to.

Each field checks itself when the case is made, so a case in Python and one in a data file get the
same errors. The functions that follow the classes say which recorded traces belong to a case.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, cast

from heeler._errors import BadArgumentError, unknown
from heeler._json import as_text
from heeler._language.marks import BLANK, MARK_START, blanked
from heeler._language.text import normalise
from heeler._reading.paths import StrPath
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.base import Scorer
from heeler._scorers.combinations import a_scorer
from heeler._scorers.matchers import OneOf, equals, expectation, show
from heeler._scorers.parameters import Text
from heeler._secrets.formats import find_secrets, unmistakable_formats
from heeler._secrets.masking import Masker
from heeler._text import quote
from heeler_toolkit._suites.stand_ins import (
    CaseCassette,
    Mock,
    a_cassette,
    a_mock,
    a_path,
    built,
)
from heeler_toolkit._suites.user import User

CASE_KEY = "heeler.case"
"""The metadata key that names the case for which an agent was run."""
_SELECTORS = ("name", "id", "metadata")
_ANY_SECRET = r"(?:\S{1,4000}|\d[\d -]{1,30}\d)"


def _without_secrets(label: str) -> str:
    """Mask any secret in a case's name or tag, since those go into reports and file names."""
    return Masker(()).name(label) if any(find_secrets(unmistakable_formats(), label)) else label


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


def _id(value: Any) -> str:
    return str(value) if parameters.is_number(value) else parameters.text(value)


def _paths(value: Any) -> list[StrPath]:
    if isinstance(value, str | os.PathLike):
        return [a_path(value)]
    return list(parameters.list_of(a_path)(value))


def _threshold(value: Any) -> float:
    if parameters.share(value) == 0:
        raise ValueError("with a threshold of 0, the case could never fail")
    return float(value)


_Scorers = Annotated[Sequence[Scorer], parameters.list_of(a_scorer, may_be_empty=True)]


@dataclass(eq=False)
class Turn:
    """One message of the user's in a conversation, and the checks on what the agent does next."""

    input: Annotated[str | Mapping[str, Any], _input]
    scorers: _Scorers = ()

    def __post_init__(self) -> None:
        parameters.check_fields(self, "Turn")


def _turn(value: Any) -> Turn:
    return value if isinstance(value, Turn) else Turn(_input(value))


@dataclass(eq=False)
class TestCase:
    """Checks that every run of one task should pass.

    An agent is given the ``input``, or else each of the ``turns`` in one conversation.

    Of recorded traces, a case takes those that ``select`` picks by ``name``, ``id`` or
    ``metadata``; or else those whose input is the case's; or else all. ``group_by`` makes one case
    for each value of a metadata key, and ``scope="session"`` joins the runs of each conversation.
    ``mapping`` describes the format of ``traces``, if it is your own. ``pass_threshold`` is
    the share of runs that must pass. ``trace_id`` selects one run, which is fetched from the store
    if no traces are given.

    ``mocks`` are what ``heeler.mock`` and ``heeler.mock_model`` return, or mappings as in a data
    file. ``cassette`` is a path, or a mapping of ``path``, ``live_tools``, ``match`` and
    ``ignore``. With ``user``, a mapping with a ``goal``, a model plays the user.
    """

    __test__: ClassVar[bool] = False  # not for pytest to collect

    name: Text
    scorers: _Scorers
    description: Annotated[str, parameters.any_text] = ""
    tags: Annotated[Sequence[str], parameters.list_of(parameters.text, may_be_empty=True)] = ()
    _: KW_ONLY
    input: Annotated[str | Mapping[str, Any], _input] | None = None
    turns: Annotated[Sequence[Turn | str], parameters.list_of(_turn)] | None = None
    traces: Annotated[StrPath | Sequence[StrPath], _paths] | None = None
    mapping: Annotated[StrPath, a_path] | None = None
    select: Annotated[Mapping[str, Any], _select] | None = None
    trace_id: Annotated[str, _id] | None = None
    group_by: Text | None = None
    scope: Literal["run", "session"] = "run"
    runs: Annotated[int, parameters.positive_count] | None = None
    pass_threshold: Annotated[float, _threshold] = 1.0
    expect_error: bool = False
    mocks: Annotated[Sequence[Any], parameters.list_of(a_mock, may_be_empty=True)] = ()
    cassette: Annotated[StrPath | Mapping[str, Any] | CaseCassette, a_cassette] | None = None
    user: Annotated[Mapping[str, Any] | User, partial(built, User)] | None = None

    def __post_init__(self) -> None:
        parameters.check_fields(self, "TestCase")
        self.name = _without_secrets(self.name)
        tags = list(map(_without_secrets, self.tags))
        if tags != list(self.tags):  # the default stays a tuple, which the suite's hash shows
            self.tags = tags
        if not (self.scorers or any(turn.scorers for turn in turns_of(self))):
            problem = "the list is empty, so nothing would be checked"
            raise BadArgumentError(f"TestCase: scorers: {problem}", "scorers")
        if self.turns and self.input:
            raise BadArgumentError("TestCase: turns: give input or turns, not both", "turns")
        if self.trace_id:
            if (self.select or {}).get("id", self.trace_id) != self.trace_id:
                raise BadArgumentError("TestCase: trace_id: select names another id", "trace_id")
            self.select = {**(self.select or {}), "id": self.trace_id}
        if self.turns or self.user:
            self.scope = "session"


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


def turns_of(case: TestCase) -> list[Turn]:
    return cast("list[Turn]", case.turns or [])


def mocks_of(case: TestCase) -> list[Mock]:
    return list(case.mocks)


def cassette_of(case: TestCase) -> CaseCassette | None:
    return cast("CaseCassette | None", case.cassette)


def user_of(case: TestCase) -> User | None:
    return cast("User | None", case.user)


def messages_of(case: TestCase) -> list[Mapping[str, Any]]:
    """Return what an agent is given in each turn: a ``user_message``, and any other keys."""
    inputs = [case.input] if case.input else [turn.input for turn in turns_of(case)]
    return cast("list[Mapping[str, Any]]", inputs)


def has_input(case: TestCase) -> bool:
    """Say whether a case has something to tell an agent, or a user who will."""
    return bool(case.input or case.turns or case.user)


def case_of(item: TestCase | EvalRun) -> TestCase:
    return item.case if isinstance(item, EvalRun) else item


def selects(case: TestCase, trace: AgentTrace) -> bool:
    """Say whether a recorded trace is one of the runs that a case checks."""
    if case.select is not None:
        facts = {"name": trace.name, "id": trace.id, "metadata": trace.metadata}
        return equals(dict(case.select), facts, subset=True)
    if (message := _user_message(case)) is not None:
        return trace.input is not None and _is_same_message(message, trace.input)
    return True


def _is_same_message(wanted: str, given: str) -> bool:
    """A pinned case's input has a mark in place of each secret, which stands for any one secret."""
    wanted = comparable_message(wanted)
    given = comparable_message(given)
    if MARK_START not in wanted:
        return wanted == given
    pattern = _ANY_SECRET.join(map(re.escape, blanked(wanted).split(BLANK)))
    return re.fullmatch(pattern, given) is not None


def why_unmatched(case: TestCase) -> str:
    if case.mocks:
        return "no trace was made with this case's mocks; run the agent, and save its traces"
    if case.select is not None:
        return f"no trace matches select: {show(dict(case.select))}"
    return f"no trace has the input {quote(_user_message(case))}"


def group_of(case: TestCase, trace: AgentTrace) -> str | None:
    """Return the trace's value for the case's ``group_by`` key, if both exist."""
    value = None if case.group_by is None else trace.metadata.get(case.group_by)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else as_text(value)


def _user_message(case: TestCase) -> str | None:
    if case.input is None and case.turns is None:
        return None
    return str(messages_of(case)[0]["user_message"])


def comparable_message(message: str) -> str:
    """Normalise a user's message, so that letter case and final punctuation do not matter."""
    return normalise(message).rstrip(" .!?,;:。")
