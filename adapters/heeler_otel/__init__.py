"""OpenTelemetry for Heeler: live spans, exported ones, and the vocabularies that they use.

Reading an export needs no OpenTelemetry package. ``GenAIDialect`` is public so that a vocabulary
which extends the GenAI conventions can build on it.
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
