"""What every scorer has in common."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from heeler._errors import describe
from heeler._parallel.forks import ForkGuard
from heeler._patterns import PatternTimeoutError
from heeler._schema.trace import AgentTrace
from heeler._scorers.lost_steps import guarded, is_guarded
from heeler._scorers.parameters import check_fields
from heeler._scorers.result import ScoreResult, broken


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
        super().__init_subclass__(**options)
        method = inspect.getattr_static(cls, "score")  # it may come from a mixin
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
        """Return the names of the tools that this check refers to."""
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
