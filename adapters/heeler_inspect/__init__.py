"""Inspect AI: recorded runs as its samples, and Heeler's scorers as one of its scorers.

``_samples`` turns traces into samples and replays them, ``_events`` turns a run that Inspect made
into a trace, and ``_scoring`` scores either. Each needs Inspect, and is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from heeler_inspect._samples import trace_to_sample, traces_to_dataset
    from heeler_inspect._scoring import evaluate_with_inspect, heeler_scorer

__all__ = ["evaluate_with_inspect", "heeler_scorer", "trace_to_sample", "traces_to_dataset"]

_MODULES = {
    "evaluate_with_inspect": "_scoring",
    "heeler_scorer": "_scoring",
    "trace_to_sample": "_samples",
    "traces_to_dataset": "_samples",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        from heeler import HeelerError

        raise HeelerError(
            f"{name} needs {error.name}; install the `inspect` extra "
            '(in a clone: pip install ".[inspect]")'
        ) from error
