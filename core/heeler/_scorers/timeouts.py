"""Making the status ``error`` of a pattern that ran out of time.

Only the outermost ``score`` returns that result. Within it the time-out stays an exception, so a
scorer that says ``not inner.score(trace)`` cannot take it for a failure and pass.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any

from heeler._patterns import PatternTimeoutError
from heeler._scorers.result import ScoreResult, broken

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
