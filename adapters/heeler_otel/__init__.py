"""OpenTelemetry for Heeler: live spans, exported ones, and the vocabularies that they use.

An exported file goes this way. ``_converter`` splits it by trace. A reader in ``_envelopes`` turns
its bytes into spans that have only attributes. ``_joining`` gathers each span's records, and
``_spans`` hands it to one of the ``_dialects``, which moves what the attributes say into its
fields. ``_runs`` then makes the run. A live span comes in through ``_processor`` instead, and
``_unreplaced_tools`` stops a tool that must not run in a replay.

Reading an export needs no OpenTelemetry SDK. ``GenAIDialect`` is public so that a vocabulary which
extends the GenAI conventions can build on it.
"""

from typing import TYPE_CHECKING, Any

from heeler import HeelerError
from heeler_otel._dialects.genai import GenAIDialect

if TYPE_CHECKING:
    from heeler_otel._processor import HeelerSpanProcessor

__all__ = ["GenAIDialect", "HeelerSpanProcessor"]


def __getattr__(name: str) -> Any:
    if name != "HeelerSpanProcessor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from heeler_otel._processor import HeelerSpanProcessor
    except ImportError as error:
        raise HeelerError(
            f"{name} needs the OpenTelemetry SDK; install the `otel` extra "
            '(in a clone: pip install ".[otel]")'
        ) from error
    return HeelerSpanProcessor
