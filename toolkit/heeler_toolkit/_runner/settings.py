"""The options of ``run_suite`` and ``arun_suite``.

``RunOptions`` is what a caller may pass. ``Settings`` gives those their defaults and checks them,
and adds what only the commands set.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, TypedDict

from heeler._capture.keeping import Keep
from heeler._errors import HeelerError
from heeler._reading.paths import StrPath
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler_toolkit._inputs.reader import StoredRuns

Traces = StrPath | AgentTrace | Iterable[StrPath | AgentTrace]
_Positive = Annotated[int, parameters.positive_count]


class RunOptions(TypedDict, total=False):
    agent: str | Callable[..., Any] | None
    runs: int | None
    concurrency: int
    timeout: float | None
    save_traces: StrPath | None
    keep: Keep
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

    @property
    def has_recordings(self) -> bool:
        return self.traces is not None or bool(self.stored)

    def __post_init__(self) -> None:
        parameters.check_fields(self, "option")
        if self.agent is not None and self.has_recordings:
            raise HeelerError("give an agent to run or traces to read, not both")
        if isinstance(self.tags, str):
            raise HeelerError("tags must be a list, not one string")
