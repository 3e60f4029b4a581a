"""The contract for plugins, and the types that they fill in.

A plugin is an entry point in one of these groups. Heeler's own adapters use nothing more.

- ``heeler.converters``: a Converter or a SplittingConverter, or its class.
- ``heeler.dialects``: a Dialect, or its class.
- ``heeler.hooks``: a Hook, or its class. Its module must import without the framework.
- ``heeler.scorers``: a ``heeler.Scorer`` subclass or an ``@heeler.scorer`` function, named by the
  ``kind`` that suites use.
- ``heeler.rules``: a Rule, or its class, named by its id.
- ``heeler.models``: a function or class that makes a Model of the NAME in ``PLUGIN:NAME``. A suite
  may have written that, so no credential may go to a host that it names.
- ``heeler.stores``: a function of ``(location, create=)`` that opens a Store, named by URL scheme.
- ``heeler.commands``: a click command.

Any other group only connects Heeler's own packages, and may change.

Converters, dialects and hooks only translate. Counting is done once, for every format, by assembly.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol

from heeler._assembly.cut_offs import UNANSWERED
from heeler._assembly.finish_reasons import ending_of
from heeler._capture.keeping import masked_trace
from heeler._capture.manual import MARKED_AS, mark_as_tool
from heeler._capture.patching import Method, patch, set_within
from heeler._capture.recorder import Recorder, current_recorder, snapshot
from heeler._capture.standing_in import (
    ModelReply,
    ModelRequest,
    StandIn,
    ToolUse,
    current_stand_in,
    has_stand_in,
    instances_of,
)
from heeler._json import as_text, parse_json, parse_literal
from heeler._models import Model, ModelError, Prompt, Reply, ReplyType
from heeler._reading.dialects import translate
from heeler._reading.sources import File, Record, Sample, Source
from heeler._reading.wrappers import SESSION_KEYS, Unwrapped, unwrap
from heeler._schema.failures import reports_error
from heeler._schema.sharing import MessagePool
from heeler._schema.spans import (
    ANSWER_KEYS,
    APPROVAL,
    DENIED,
    OUTPUT_TOOL,
    PENDING,
    PLAIN_CHAIN,
    STAND_IN,
    Citation,
    Event,
    Gap,
    Message,
    ResultStatus,
    Role,
    Run,
    Span,
    SpanKind,
    SpanStatus,
    ToolRequest,
    Usage,
    answer_in,
)
from heeler._secrets import masked_text
from heeler._stores import Store
from heeler._text import quote

if TYPE_CHECKING:
    from heeler import ExecutionGraph, Finding

__all__ = [
    "ANSWER_KEYS",
    "APPROVAL",
    "DENIED",
    "MARKED_AS",
    "OUTPUT_TOOL",
    "PENDING",
    "PLAIN_CHAIN",
    "SESSION_KEYS",
    "STAND_IN",
    "UNANSWERED",
    "Citation",
    "Converter",
    "Dialect",
    "Event",
    "File",
    "Gap",
    "Hook",
    "Message",
    "MessagePool",
    "Method",
    "Model",
    "ModelError",
    "ModelReply",
    "ModelRequest",
    "Prompt",
    "Record",
    "Recorder",
    "Reply",
    "ReplyType",
    "ResultStatus",
    "Role",
    "Rule",
    "Run",
    "Sample",
    "Source",
    "Span",
    "SpanKind",
    "SpanStatus",
    "SplittingConverter",
    "StandIn",
    "Store",
    "ToolRequest",
    "ToolUse",
    "Unwrapped",
    "Usage",
    "answer_in",
    "as_text",
    "current_recorder",
    "current_stand_in",
    "ending_of",
    "has_stand_in",
    "instances_of",
    "mark_as_tool",
    "masked_text",
    "masked_trace",
    "parse_json",
    "parse_literal",
    "patch",
    "quote",
    "reports_error",
    "set_within",
    "snapshot",
    "translate",
    "unwrap",
]


class Converter(Protocol):
    """Reads one file format."""

    def detect(self, sample: Sample) -> float:
        """Say how sure you are that the input is yours, from 0 to 1. The surest reads it."""

    def read(self, source: Source) -> Iterable[Run]:
        """Yield each run. Read a record with its ``runs`` or ``guard``, so that it fails alone."""


class SplittingConverter(Protocol):
    """Reads a format whose runs may be spread over records and files, in any order.

    Heeler keeps the parts on disk, and may join them in another process. A run gets the gap
    ``steps`` if a bad record shows its id, or shows no id. If files can write an id in several
    ways, add a method ``spellings(key)`` that lists them.

    To read a large run in little memory, add a method ``join_large(key, parts)``. It is like
    ``join``, but each iteration over ``parts`` reads them from disk, one at a time.
    """

    def detect(self, sample: Sample) -> float: ...

    def split(self, source: Source) -> Iterable[tuple[str, Any]]:
        """Yield each part, which is anything that pickles, after the id of its run."""

    def join(self, key: str, parts: list[Any]) -> Iterable[Run]:
        """Make the run of all the parts with one id. A part may have been sent twice.

        If only some of a part can be read, yield the run and then raise. It is kept, with a gap.
        """


class Dialect(Protocol):
    """Reads one vocabulary of span attributes, in whichever envelope calls ``translate``.

    To be asked less often, give it ``marks``: prefixes, of which the name of the span, or of one of
    its attributes or events, must have one.
    """

    def detect(self, span: Span) -> float:
        """Say how sure you are that the span's attributes are yours, from 0 to 1."""

    def translate(self, span: Span) -> None:
        """Move what the span's attributes and events say into its fields."""


class Hook(Protocol):
    """Attaches to one framework, and writes what it does to ``current_recorder(name)``.

    For cassettes and mocks, it asks ``current_stand_in()`` before each tool runs. It may also have
    these methods, which are called only once its module has been imported:

    - ``defined_tools()`` names the framework's tools that exist in the process. A mock for one of
      them is no typo, even if the run never reached the agent that has it.
    - ``covered_tools()`` names tools to ``cover`` that it learnt of before the block began.
    - ``is_agent(value)`` recognises an agent that acts only through its model and tools, or what
      makes or runs one. A tool that only calls that runs in a replay, unless it passes one of the
      hook's ``step_keywords``. ``parts_of(value)`` lists the steps of any other graph, or is None.

    ``replay_environment(addresses)`` gives the variables that clients need in order to start with
    no key, for a cassette with requests to those addresses. It is called before any import. Those
    that it gives for no address count as keys, and a replay gets the ones that its recording had.
    """

    @property
    def module(self) -> str | tuple[str, ...]:
        """The hook is installed once this module has been imported, or as each of these is."""

    def install(self) -> None:
        """Attach, for good. Every capture calls this, so do nothing if all is in place."""


class Rule(Protocol):
    """Finds one kind of fault.

    It may have a ``category``, and ``needs``: the gaps that would keep it from seeing the fault.
    """

    def check(self, graph: "ExecutionGraph") -> "Iterable[Finding]": ...
