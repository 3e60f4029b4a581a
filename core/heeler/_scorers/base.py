"""The two ways to write a check: subclass ``Scorer``, or put ``@scorer`` on a function.

A built-in scorer is a dataclass, and ``MaxToolCalls`` in ``budgets`` is a short one to copy. Its
fields are its parameters, which the types in ``parameters`` check. Its docstring describes it in
the suite schema. Its ``score`` returns ``passed``, ``failed`` or ``inconclusive``, which are in
``_results.result``, and puts a verdict that rests on not seeing something through
``unless_missing``. ``guard`` deals with masked values and slow patterns for it. Once
``heeler/__init__.pyi`` lists it, suites know it by its ``kind``.
"""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

from heeler._errors import BadArgumentError, describe
from heeler._fork_guard import ForkGuard
from heeler._patterns import PatternTimeoutError
from heeler._results.result import ScoreResult, broken
from heeler._schema.trace import AgentTrace
from heeler._scorers.guard import guarded, is_guarded
from heeler._scorers.parameters import check_fields

_Function = Callable[..., bool | ScoreResult]
decorated_scorers: dict[str, "FunctionScorer"] = {}
"""Every ``@scorer`` function so far, by where it is defined."""


@dataclass(kw_only=True, eq=False, repr=False)
class Scorer(ABC):
    """A check on one trace. Subclass it, as a dataclass or not, and write ``score``.

    An ``optional`` check may be inconclusive without failing its run. A ``critical`` check must
    hold on every run of its case, whatever the case's threshold.

    Where a trace may lack some of its steps, a ``score`` that reads them cannot pass.
    """

    optional: bool = False
    critical: bool | None = None

    _critical_by_default: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        """Put the guard around the subclass's ``score``, which may come from a mixin."""
        super().__init_subclass__(**options)
        method = inspect.getattr_static(cls, "score")
        is_abstract = getattr(method, "__isabstractmethod__", False)
        if hasattr(method, "__get__") and not is_abstract and not is_guarded(method):
            package = getattr(method, "__module__", "").partition(".")[0]
            is_custom = package not in ("heeler", "heeler_toolkit")
            cls.score = guarded(method, is_custom=is_custom)  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        check_fields(self, type(self).__name__)
        if self.critical is None:
            self.critical = self._critical_by_default

    @property
    def kind(self) -> str:
        """The name that suites and reports use."""
        return kind_of(type(self).__name__)

    @abstractmethod
    def score(self, trace: AgentTrace) -> ScoreResult:
        """Judge the trace. Where the evidence was not recorded, be inconclusive."""

    def _secret_patterns(self) -> list[Mapping[str, Any]]:
        """Return what this check holds secret, for reports to mask."""
        return []

    def _tools_named(self) -> list[str]:
        """Return the tools that this check names, so that a suite can notice a misspelt one."""
        return []

    def _for_negation(self) -> Self:
        """Return the check whose opposite ``Not`` takes, which is this one for most checks."""
        return self

    def __repr__(self) -> str:
        shown = {k: v for k, v in vars(self).items() if v is not None and not k.startswith("_")}
        for flag, default in (("optional", False), ("critical", self._critical_by_default)):
            if shown.get(flag) == default:
                del shown[flag]
        arguments = ", ".join(f"{name}={value!r}" for name, value in shown.items())
        return f"{type(self).__name__}({arguments})"


def kind_of(class_name: str) -> str:
    """Return a class's name in snake case: ``LLMJudge`` is ``llm_judge``."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", class_name).lower()


def score_safely(scorer: Scorer, trace: AgentTrace) -> ScoreResult:
    """Score a trace. A scorer that breaks gives an error, and never stops the others."""
    try:
        with ForkGuard():
            result = scorer.score(trace)
    except KeyboardInterrupt:
        raise
    except PatternTimeoutError as error:
        return broken(str(error))
    except BaseException as error:  # sys.exit() and pytest.fail() are no Exceptions
        return broken(f"the scorer raised {describe(error)}")
    if not isinstance(result, ScoreResult):
        return broken(f"the scorer returned {type(result).__name__}, not a ScoreResult")
    return result


class FunctionScorer(Scorer):
    """A function as a check. Call it with the function's other arguments to set them."""

    def __init__(
        self, function: _Function, args: tuple[Any, ...], kwargs: dict[str, Any], **flags: Any
    ) -> None:
        self._function = function
        self._args = args
        self._kwargs = kwargs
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
    decorated_scorers[f"{function.__module__}.{function.__name__}"] = made
    return made
