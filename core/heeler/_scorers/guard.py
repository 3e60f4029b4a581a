"""The one wrapper around every ``score`` method, which keeps a verdict from being unearned.

``Scorer`` applies it to each subclass, so a scorer's author does nothing to get these three rules.

1. A verdict may not rest on a masked value. A built-in scorer compares text through
   ``_language.marks``, which notes each question that only the hidden value could answer. The
   scorer is then run with yes to all of them and with no, and its verdict stands if it is the same
   both ways. A user's scorer may do anything with a text, so it may not read a masked one at all.
2. A user's scorer may not pass on steps that were lost, or on text that was kept only as a hash:
   "no call is a refund" is true of a run that nobody saw. It gets a copy of the trace that notes
   whether it reads them, so a scorer that looks only at the answer can still pass. Built-in
   scorers allow for gaps themselves, with ``unless_missing``.
3. A pattern that runs out of time gives the status ``error``, but only in the outermost scorer.
   Within it the time-out stays an exception, which ``not inner.score(trace)`` cannot make a pass.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakSet

from msgspec.structs import asdict

from heeler._language.marks import ScoringAttempt, current_attempt, open_question
from heeler._patterns import PatternTimeoutError
from heeler._results.result import ScoreResult, broken, inconclusive, unless_missing
from heeler._schema.digests import TOO_LARGE, has_only_hashes
from heeler._schema.spans import Gap
from heeler._schema.trace import AgentTrace
from heeler._scorers.masked_values import DEPENDS_ON_A_MARK, watching_marks

_Score = Callable[[AgentTrace], Any]

_STEP_FIELDS = frozenset(
    {"tool_calls", "spans", "messages", "documents", "retrieved_context", "num_retries"}
)
_TEXT_FIELDS = frozenset({"input", "output", "messages"})
_guards: WeakSet[Callable[..., ScoreResult]] = WeakSet()


def guarded(method: Any, *, is_custom: bool) -> Callable[..., ScoreResult]:
    """Wrap a ``score`` method. ``is_custom`` says that it is a user's, and not built in."""

    @wraps(method)
    def score(self: object, trace: AgentTrace, *args: Any, **kwargs: Any) -> Any:
        bound = method.__get__(self, type(self))  # it may be a static or a class method
        if args or kwargs:
            bound = _with_arguments(bound, args, kwargs)
        try:
            if is_custom or isinstance(trace, _WatchedTrace):
                return _score_despite_gaps(bound, trace, is_custom)
            return _score_despite_marks(bound, trace, is_custom)
        except PatternTimeoutError as error:
            if current_attempt.get() is not None:  # another scorer called this one
                raise
            return broken(str(error))

    _guards.add(score)
    return score


def is_guarded(method: Any) -> bool:
    return method in _guards


def _with_arguments(score: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Score:
    return lambda trace: score(trace, *args, **kwargs)


def _score_despite_marks(score: _Score, trace: AgentTrace, is_custom: bool) -> Any:
    """Score a trace, and be inconclusive if the verdict depends on a masked value."""
    if is_custom:
        trace = watching_marks(trace)
    attempt = ScoringAttempt(is_custom=is_custom)
    result = _run(score, trace, attempt)
    if not attempt.has_open_question or getattr(result, "status", None) not in ("pass", "fail"):
        return result
    if not is_custom:
        # The verdict stands if it is the same with yes to every open question, and with no.
        retried = (_run(score, trace, ScoringAttempt(answer)) for answer in (True, False))
        if all(other.status == result.status for other in retried):
            return result
    caller = current_attempt.get()
    if caller and caller.is_custom:
        open_question()
    doubted = inconclusive(DEPENDS_ON_A_MARK, result.evidence)
    doubted.judging = result.judging
    return doubted


def _run(score: _Score, trace: AgentTrace, attempt: ScoringAttempt) -> Any:
    token = current_attempt.set(attempt)
    try:
        return score(trace)
    finally:
        current_attempt.reset(token)


def _score_despite_gaps(score: _Score, trace: AgentTrace, is_custom: bool) -> Any:
    """Score a trace, and doubt a user's pass if the scorer read a field that is incomplete.

    A built-in scorer is watched only when a user's scorer calls it. What it reads then counts
    against its caller only if it is inconclusive, since its other verdicts stand despite the gap.
    """
    incomplete = _incomplete_fields(trace)
    if not incomplete:
        return _score_despite_marks(score, trace, is_custom)
    gaps = _WatchedGaps(trace.gaps)
    gaps.incomplete_fields = incomplete
    result = _score_despite_marks(score, _copied(trace, _WatchedTrace, gaps), is_custom)
    if not (gaps.was_read and isinstance(result, ScoreResult)):
        return result
    if is_custom or result.status == "inconclusive":
        _note_read(trace)
    if not (is_custom and result.passed):
        return result
    doubted = unless_missing(trace, result, "steps" if "steps" in trace.gaps else "output")
    doubted.judging = result.judging
    return doubted


def _incomplete_fields(trace: AgentTrace) -> frozenset[str]:
    """Return the fields that may not show all that happened.

    Whoever chose to keep only hashes knows that calls have just their names, and may check those.
    """
    is_too_large = trace.gaps.get("input") == TOO_LARGE
    steps = _STEP_FIELDS if is_too_large or "steps" in trace.gaps else frozenset()
    return steps | _TEXT_FIELDS if has_only_hashes(trace) else steps


class _WatchedGaps(dict[Gap, str]):
    """A trace's gaps, with a flag for reading. A shallow copy of the trace shares the flag."""

    incomplete_fields: frozenset[str] = frozenset()
    was_read = False


class _WatchedTrace(AgentTrace):
    """A copy of a trace that notes when one of its incomplete fields is read."""

    def __post_init__(self) -> None:
        """Its fields were checked when the trace that it copies was made."""

    def __getattribute__(self, name: str) -> Any:
        if name != "gaps" and name in getattr(self.gaps, "incomplete_fields", ()):
            _note_read(self)
        return super().__getattribute__(name)

    def __repr__(self) -> str:
        return repr(self._unwatched())

    def __reduce__(self) -> Any:
        return self._unwatched().__reduce__()

    def _unwatched(self) -> AgentTrace:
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
