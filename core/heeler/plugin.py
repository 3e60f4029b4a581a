"""The contract for plugins, and the types that they fill in.

A plugin is an entry point in one of these groups. Heeler's own adapters use nothing more.

- ``heeler.converters``: a Converter, or its class.
- ``heeler.dialects``: a Dialect, or its class.
- ``heeler.hooks``: a Hook, or its class. Its module must import without the framework.
- ``heeler.scorers``: a ``heeler.Scorer`` subclass or an ``@heeler.scorer`` function, named by the
  ``kind`` that suites use.
- ``heeler.commands``: a click command.

Converters, dialects and hooks only translate. Counting is done once, for every format, by assembly.
"""

from collections.abc import Iterable
from typing import Protocol

from heeler._capture.recorder import Recorder, current_recorder, snapshot
from heeler._json import as_text, parse_json
from heeler._reading.dialects import translate
from heeler._reading.sources import Record, Sample, Source
from heeler._schema.spans import (
    APPROVAL,
    DENIED,
    OUTPUT_TOOL,
    PENDING,
    Event,
    Message,
    Role,
    Run,
    Span,
    SpanKind,
    ToolRequest,
    Usage,
)

__all__ = [
    "APPROVAL",
    "DENIED",
    "OUTPUT_TOOL",
    "PENDING",
    "Converter",
    "Dialect",
    "Event",
    "Hook",
    "Message",
    "Record",
    "Recorder",
    "Role",
    "Run",
    "Sample",
    "Source",
    "Span",
    "SpanKind",
    "ToolRequest",
    "Usage",
    "as_text",
    "current_recorder",
    "parse_json",
    "snapshot",
    "translate",
]


class Converter(Protocol):
    """Reads one file format."""

    def detect(self, sample: Sample) -> float:
        """Say how sure you are that the input is yours, from 0 to 1. The surest reads it."""

    def read(self, source: Source) -> Iterable[Run]:
        """Yield each run. Report what you cannot read as a gap, or raise HeelerError."""


class Dialect(Protocol):
    """Reads one vocabulary of span attributes, in whichever envelope calls ``translate``."""

    def detect(self, span: Span) -> float:
        """Say how sure you are that the span's attributes are yours, from 0 to 1."""

    def translate(self, span: Span) -> None:
        """Move what the span's attributes and events say into its fields."""


class Hook(Protocol):
    """Attaches to one framework, and writes what it does to ``current_recorder(name)``."""

    module: str
    """The hook is installed only once this module has been imported."""

    def install(self) -> None:
        """Attach, for good. Every capture calls this, so do nothing if all is in place."""
