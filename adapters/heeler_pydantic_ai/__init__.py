"""Pydantic AI for Heeler: a hook, and readers of its histories and spans, which do not need it.

The public names put Heeler's scorers into pydantic-evals, and let any Pydantic AI model judge.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from heeler import HeelerError
from heeler_pydantic_ai._judge import PydanticAIModel

if TYPE_CHECKING:
    from heeler_pydantic_ai._evals import HeelerEvaluator, capturing

__all__ = ["HeelerEvaluator", "PydanticAIModel", "capturing"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if find_spec("pydantic_evals") is None:
        raise HeelerError(
            f"{name} needs pydantic-evals; install the `pydantic-evals` extra "
            '(in a clone: pip install ".[pydantic-evals]")'
        )
    return getattr(import_module(f"{__name__}._evals"), name)
