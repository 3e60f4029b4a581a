"""The ``@scorer`` decorator, which makes a check of a function."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from heeler._errors import BadArgumentError
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler._scorers.lost_steps import guarded
from heeler._scorers.result import ScoreResult, broken

_Function = Callable[..., bool | ScoreResult]

decorated: dict[str, "FunctionScorer"] = {}
"""Every ``@scorer`` function so far, by where it is defined."""


class FunctionScorer(Scorer):
    """A function as a check. Call it with the function's other arguments to set them."""

    def __init__(
        self, function: _Function, args: tuple[Any, ...], kwargs: dict[str, Any], **flags: Any
    ) -> None:
        self._function, self._args, self._kwargs = function, args, kwargs
        self.__doc__ = function.__doc__
        super().__init__(**flags)

    @property
    def kind(self) -> str:
        return self._function.__name__

    @property
    def __signature__(self) -> inspect.Signature:
        """What ``__call__`` takes: the function's parameters, but for the trace."""
        signature = inspect.signature(self._function)
        return signature.replace(parameters=list(signature.parameters.values())[1:])

    def __call__(
        self, *args: Any, optional: bool = False, critical: bool | None = None, **kwargs: Any
    ) -> "FunctionScorer":
        if args and isinstance(args[0], AgentTrace):
            raise BadArgumentError(f"{self.kind} is a scorer; write {self.kind}.score(trace)")
        try:
            self.__signature__.bind(*args, **kwargs)
        except TypeError as error:
            raise BadArgumentError(f"{self.kind}: {error}") from None
        return FunctionScorer(self._function, args, kwargs, optional=optional, critical=critical)

    @partial(guarded, is_custom=True)
    def score(self, trace: AgentTrace) -> ScoreResult:
        verdict = self._function(trace, *self._args, **self._kwargs)
        if isinstance(verdict, bool):
            return ScoreResult(verdict, reason=f"{self.kind} returned {verdict}")
        if isinstance(verdict, ScoreResult):
            return verdict
        # A score or a message is truthy, and would pass whatever it said.
        return broken(f"{self.kind} returned {type(verdict).__name__}, not a bool or a ScoreResult")

    def __repr__(self) -> str:
        return f"<scorer {self.kind} with {self._args} and {self._kwargs}>"


def scorer(function: _Function) -> FunctionScorer:
    """Make a check of a function that takes a trace and returns a bool or a ScoreResult.

    Use it as it is, or call it with the function's other arguments. In a suite, the function's
    name is the ``kind``, and those arguments are its keys. Where a trace may lack some of its
    steps, a function that reads them cannot pass.
    """
    if not inspect.isfunction(function) or inspect.iscoroutinefunction(function):
        raise BadArgumentError("@scorer goes on a plain function, not an async one or a class")
    if not inspect.signature(function).parameters:
        raise BadArgumentError(f"{function.__name__} must take the trace as its first argument")
    made = FunctionScorer(function, (), {})
    decorated[f"{function.__module__}.{function.__name__}"] = made
    return made
