"""Keeping a user's scorer from passing on steps that were not recorded.

"No call is a refund" is true of a run that nobody saw. The built-in scorers allow for the gap
``steps`` themselves. A user's scorer gets a copy of such a trace that notes whether its steps are
read, so a scorer that looks only at the answer can still pass.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakSet

from msgspec.structs import asdict

from heeler._schema.spans import Gap
from heeler._schema.trace import AgentTrace
from heeler._scorers.masked_values import despite_marks
from heeler._scorers.result import ScoreResult, unless_missing
from heeler._scorers.timeouts import timeouts_as_errors

_STEPS = frozenset(
    {"tool_calls", "spans", "messages", "documents", "retrieved_context", "num_retries"}
)
_guards: WeakSet[Callable[..., ScoreResult]] = WeakSet()


class _WatchedGaps(dict[Gap, str]):
    """The note is kept in a field of the trace, so that a shallow copy of the trace shares it."""

    steps_read = False


class _WatchedTrace(AgentTrace):
    def __post_init__(self) -> None:
        """Its fields were checked when the trace that it copies was made."""

    def __getattribute__(self, name: str) -> Any:
        if name in _STEPS:
            _note_read(self)
        return super().__getattribute__(name)

    def __repr__(self) -> str:
        return repr(self._whole())

    def __reduce__(self) -> Any:
        return self._whole().__reduce__()

    def _whole(self) -> AgentTrace:
        """Return a plain trace. Whoever prints, pickles or copies one has read its steps."""
        _note_read(self)
        return _copied(self, AgentTrace, dict(self.gaps))


def _copied(trace: AgentTrace, kind: type[AgentTrace], gaps: dict[Gap, str]) -> AgentTrace:
    fields = asdict(trace)
    fields["gaps"] = gaps
    return kind(**fields)


def _note_read(trace: AgentTrace) -> None:
    if isinstance(trace.gaps, _WatchedGaps):
        trace.gaps.steps_read = True


def guarded(method: Any, *, is_custom: bool) -> Callable[..., ScoreResult]:
    """Wrap a ``score`` method.

    A built-in scorer is watched only when a user's scorer calls it. What it reads then counts
    against its caller only if it is inconclusive, since its other verdicts stand despite the gap.
    """

    @timeouts_as_errors
    @wraps(method)
    def score(self: object, trace: AgentTrace, *args: Any, **kwargs: Any) -> Any:
        bound = despite_marks(method.__get__(self, type(self)), is_custom=is_custom)
        if "steps" not in trace.gaps or not (is_custom or isinstance(trace, _WatchedTrace)):
            return bound(trace, *args, **kwargs)
        gaps = _WatchedGaps(trace.gaps)
        result = bound(_copied(trace, _WatchedTrace, gaps), *args, **kwargs)
        if not (gaps.steps_read and isinstance(result, ScoreResult)):
            return result
        if is_custom or result.status == "inconclusive":
            _note_read(trace)
        if not (is_custom and result.passed):
            return result
        doubted = unless_missing(trace, result, "steps")
        doubted.judging = result.judging
        return doubted

    _guards.add(score)
    return score


def is_guarded(method: Any) -> bool:
    return method in _guards
