"""The options of ``run_suite`` and ``arun_suite``.

``RunOptions`` is what a caller may pass. ``Settings`` gives those their defaults and checks them,
and adds what only the commands set.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, TypedDict

from heeler._capture.keeping import Keep
from heeler._errors import HeelerError
from heeler._reading.paths import StrPath
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler_toolkit._cassettes.options import Ignore, LiveTools, Match, Mode
from heeler_toolkit._inputs.reader import StoredRuns
from heeler_toolkit._suites.case import TestCase
from heeler_toolkit._suites.stand_ins import a_path

Traces = StrPath | AgentTrace | Iterable[StrPath | AgentTrace]
_Positive = Annotated[int, parameters.positive_count]


class RunOptions(TypedDict, total=False):
    agent: str | Callable[..., Any] | None
    runs: int | None
    concurrency: int
    timeout: float | None
    save_traces: StrPath | None
    keep: Keep
    cassettes: StrPath | None
    mode: Mode | None
    live_tools: Sequence[str]
    match: Mapping[str, Sequence[str]]
    ignore: Sequence[str | re.Pattern[str]]
    traces: Traces | None
    format: str | None
    mapping: StrPath | None
    skip_bad: bool
    workers: int
    scheduler: str | None
    tags: Sequence[str]
    fail_fast: bool
    allow_inconclusive: bool
    progress: bool


def _seconds(value: Any) -> float:
    if not parameters.amount(value):
        raise parameters.wrong("a number of seconds above 0", value)
    return float(value)


@dataclass(kw_only=True)
class Settings:
    agent: Any = None
    runs: _Positive | None = None
    concurrency: _Positive = 1
    timeout: Annotated[float, _seconds] | None = None
    save_traces: StrPath | None = None
    keep: Keep = "redacted"
    cassettes: Annotated[StrPath, a_path] | None = None
    mode: Mode | None = None
    """Without one, a case that has a cassette is replayed, and any other is really run."""
    live_tools: LiveTools = ()
    match: Match = field(default_factory=dict)
    ignore: Ignore = ()
    traces: Traces | None = None
    format: str | None = None
    mapping: StrPath | None = None
    skip_bad: bool = False
    workers: int = 1
    scheduler: str | None = None
    tags: Sequence[str] = ()
    fail_fast: bool = False
    allow_inconclusive: bool = False
    progress: bool = False
    stored: StoredRuns = field(default_factory=StoredRuns)
    default_agent: Callable[[], Any] | None = None
    """Imports the agent that the project's settings name. It is called only if one is needed."""
    default_runs: _Positive = 1
    """From the project's settings, for the cases that do not say how many runs they have."""
    names: Sequence[str] = ()
    """If there are any, only the cases with these names run."""
    command: Sequence[str] = ()
    """The words of a ``heeler run`` for this suite and agent, to which a mode can be added."""

    @property
    def has_recordings(self) -> bool:
        return self.traces is not None or bool(self.stored)

    @property
    def may_run_an_agent(self) -> bool:
        has_an_agent = self.agent is not None or self.default_agent is not None
        return has_an_agent and not self.has_recordings

    def runs_of(self, case: TestCase) -> int:
        return self.runs or case.runs or self.default_runs

    def __post_init__(self) -> None:
        parameters.check_fields(self, "option")
        if self.agent is not None and self.has_recordings:
            raise HeelerError("give an agent to run or traces to read, not both")
        wants_cassettes = self.cassettes is not None or self.mode is not None
        if wants_cassettes and not (self.may_run_an_agent or self.has_recordings):
            raise HeelerError("cassettes are for running an agent, and none is named; pass --agent")
        if isinstance(self.tags, str):
            raise HeelerError("tags must be a list, not one string")
