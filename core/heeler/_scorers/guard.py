"""WRITE THIS DOCSTRING."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any
from weakref import WeakSet

from msgspec.structs import asdict

from heeler._patterns import PatternTimeoutError
from heeler._results.result import ScoreResult, broken, unless_missing
from heeler._schema.digests import TOO_LARGE, has_only_hashes
from heeler._schema.spans import Gap
from heeler._schema.trace import AgentTrace
from heeler._scorers.masked_values import despite_marks

# FORMER MODULE timeouts: Making the status ``error`` of a pattern that ran out of time.
#
# Only the outermost ``score`` returns that result. Within it the time-out stays an exception, so a
# scorer that says ``not inner.score(trace)`` cannot take it for a failure and pass.

_is_scoring = ContextVar("heeler_is_scoring", default=False)


def timeouts_as_errors(method: Callable[..., ScoreResult]) -> Callable[..., ScoreResult]:
    @wraps(method)
    def score(*args: Any, **kwargs: Any) -> ScoreResult:
        if _is_scoring.get():
            return method(*args, **kwargs)
        token = _is_scoring.set(True)
        try:
            return method(*args, **kwargs)
        except PatternTimeoutError as error:
            return broken(str(error))
        finally:
            _is_scoring.reset(token)

    return score


# FORMER MODULE lost_steps: Keeping a user's scorer from passing on steps that were not recorded, or text that was not kept.
#
# "No call is a refund" is true of a run that nobody saw. The built-in scorers allow for the gap
# ``steps`` themselves. A user's scorer gets a copy of such a trace that notes whether its steps are
# read, so a scorer that looks only at the answer can still pass. The same is done for the text of a
# run that has only hashes.

_STEPS = frozenset(
    {"tool_calls", "spans", "messages", "documents", "retrieved_context", "num_retries"}
)
_TEXTS = frozenset({"input", "output", "messages"})
_guards: WeakSet[Callable[..., ScoreResult]] = WeakSet()


class _WatchedGaps(dict[Gap, str]):
    """The note is kept in a field of the trace, so that a shallow copy of the trace shares it."""

    lacking: frozenset[str] = frozenset()
    """The fields that may not show all that happened."""
    was_read = False


class _WatchedTrace(AgentTrace):
    def __post_init__(self) -> None:
        """Its fields were checked when the trace that it copies was made."""

    def __getattribute__(self, name: str) -> Any:
        if name != "gaps" and name in getattr(self.gaps, "lacking", ()):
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
        trace.gaps.was_read = True


def _lacking_fields(trace: AgentTrace) -> frozenset[str]:
    """Whoever chose to keep hashes knows that calls have only their names, and may check those."""
    is_too_large = trace.gaps.get("input") == TOO_LARGE
    steps = _STEPS if is_too_large or "steps" in trace.gaps else frozenset()
    return steps | _TEXTS if has_only_hashes(trace) else steps


def guarded(method: Any, *, is_custom: bool) -> Callable[..., ScoreResult]:
    """Wrap a ``score`` method.

    A built-in scorer is watched only when a user's scorer calls it. What it reads then counts
    against its caller only if it is inconclusive, since its other verdicts stand despite the gap.
    """

    @timeouts_as_errors
    @wraps(method)
    def score(self: object, trace: AgentTrace, *args: Any, **kwargs: Any) -> Any:
        bound = despite_marks(method.__get__(self, type(self)), is_custom=is_custom)
        is_watched = is_custom or isinstance(trace, _WatchedTrace)
        if not (is_watched and (lacking := _lacking_fields(trace))):
            return bound(trace, *args, **kwargs)
        gaps = _WatchedGaps(trace.gaps)
        gaps.lacking = lacking
        result = bound(_copied(trace, _WatchedTrace, gaps), *args, **kwargs)
        if not (gaps.was_read and isinstance(result, ScoreResult)):
            return result
        if is_custom or result.status == "inconclusive":
            _note_read(trace)
        if not (is_custom and result.passed):
            return result
        doubted = unless_missing(trace, result, "steps" if "steps" in trace.gaps else "output")
        doubted.judging = result.judging
        return doubted

    _guards.add(score)
    return score


def is_guarded(method: Any) -> bool:
    return method in _guards
