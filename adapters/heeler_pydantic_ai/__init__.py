"""Pydantic AI: live runs, saved message histories and spans, and its evals and models.

The public names put Heeler's scorers into pydantic-evals (``_evals``), and let any Pydantic AI
model judge (``_judge``).

- Live runs: ``_hook`` installs ``_live_runs``, ``_live_models`` and ``_live_tools``, which share
  ``_live_steps``. Only these need the framework.
- Saved histories: ``_converter`` finds them, ``_histories`` cuts them into runs, and
  ``_history_runs`` makes the spans.
- ``_dialect`` reads the spans of Pydantic AI's own instrumentation.
- ``_messages`` and ``_native_tools`` read messages for all three. ``dumps`` offers that to other
  adapters.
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
