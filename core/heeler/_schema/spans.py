"""What converters and hooks fill in: spans, their messages, and the run that holds them.

They copy what the source recorded, and leave out the rest. They never count or deduplicate:
assembly does that. The constants here are the conventions by which they tell assembly the rest.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, get_args

from msgspec import Struct, field

from heeler._errors import BadArgumentError, unknown

SpanKind = Literal[
    "agent", "llm", "tool", "mcp", "retrieval", "embedding", "reranking", "prompt", "memory",
    "guardrail", "evaluation", "api", "database", "vector_db", "custom",
]  # fmt: skip
SpanStatus = Literal["ok", "error", "paused", "denied", "incomplete"]
Role = Literal["system", "user", "assistant", "tool"]
ResultStatus = Literal["ok", "error", "denied", "running"]
Gap = Literal[
    "input", "output", "arguments", "results", "tool_errors", "model_calls", "usage", "cost",
    "timing", "steps",
]  # fmt: skip

TOOL_KINDS = ("tool", "mcp")

# Events by which any span says something of a tool call. Each has the call's "name" and "id".
PENDING = "heeler.tool_pending"
"""The call waits for a person, and has no span of its own."""
DENIED = "heeler.tool_denied"
"""The call was refused, and has no span of its own."""
APPROVAL = "heeler.approval"
"""A person decided on the call, as "approved" says. Its "id" may be None."""
OUTPUT_TOOL = "heeler.output_tool"
"""The call only carries structured output, so it is no tool call."""

PLAIN_CHAIN = "heeler.plain_chain"
"""An attribute of an agent span that is a fixed chain of steps, and so may be one bare call."""

STAND_IN = "heeler.stand_in"
"""An attribute of a step that did not really happen. It is "replayed" or "mocked"."""

ANSWER_KEYS = (
    "answer", "final_answer", "final_output", "output", "response", "reply", "result",
    "generation", "parsed",
)  # fmt: skip
"""The keys under which agents keep their answer. Of several, the first listed counts."""


class ToolRequest(Struct, omit_defaults=True):
    """A model's request for a tool call. ``arguments`` is as recorded: an object or its text."""

    name: str
    arguments: Any = None
    id: str | None = None
    namespace: str | None = None
    """The group or the MCP server that the tool belongs to, where the provider names one."""


class Citation(Struct, omit_defaults=True):
    """A source that the answer cites, as the provider recorded it."""

    source: str | None = None
    quote: str | None = None
    id: str | None = None


class Message(Struct, omit_defaults=True):
    """One message of a conversation. A ``tool`` message holds the result of one call."""

    role: Role
    content: str | None = None
    tool_calls: list[ToolRequest] = field(default_factory=list)
    thinking: str | None = None
    tool_call_id: str | None = None
    name: str | None = None
    status: ResultStatus | None = None
    """How the call that a tool message answers ended; None where the source has no such flag.

    A result that is "running" leaves the call open, for a later result to end.
    """
    citations: list[Citation] = field(default_factory=list)
    span_id: str | None = None
    """Set by assembly: the span on which the message first appears."""
    replayed: bool = False
    """Set by assembly: an assistant message from an earlier run."""
    is_commentary: bool = False
    """The model marked these words as a remark on its progress, so they are not the answer."""


class Usage(Struct, kw_only=True, omit_defaults=True):
    """What one model call used. Input includes both cache counts; output includes reasoning.

    A source that counts in another way gives its own figures, and says so in the last three
    fields. Assembly adds the figures up, and clears those fields.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    billed: dict[str, int] | None = None
    """What has a price of its own, by its name in genai-prices, such as ``web_searches``."""
    price_context: dict[str, str] | None = None
    """What selects another price list, such as ``service_tier``."""
    input_excludes_cache: bool = False
    output_excludes_reasoning: bool = False
    additional: "list[Usage] | None" = None
    """Usage that the counts above leave out, such as that of compacting the prompt."""


class Event(Struct, omit_defaults=True):
    """Something that happened at one moment of a span."""

    name: str
    attributes: dict[str, Any] = field(default_factory=dict)
    time: datetime | None = None


class Span(Struct, kw_only=True, omit_defaults=True):
    """One step of a run. Leave out whatever the source did not record.

    A tool span has the tool's name as ``name``, its arguments as ``input`` and its result as
    ``output``. A retrieval span lists what it found in ``attributes["documents"]``. A model call
    has its prompt in ``input_messages`` and its reply in ``output_messages``; any other span may
    use those two to say what the run was asked and what it answered.
    """

    id: str
    kind: SpanKind
    name: str
    parent_id: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    status: SpanStatus = "ok"
    error: str | None = None
    input: Any = None
    output: Any = None
    input_messages: Sequence[Message] | None = None
    """Give a list. Once the span has ended, other spans share its messages, so only read them."""
    output_messages: list[Message] | None = None
    continues: bool = False
    """The span's messages are all new: they leave out the conversation so far."""
    model: str | None = None
    provider: str | None = None
    usage: Usage | None = None
    usage_is_total: bool = False
    """``usage`` covers everything inside the span, sub-agents too, whatever those report."""
    tools_offered: list[str] | None = None
    """The names of the tools that the model could choose from."""
    finish_reason: str | None = None
    """The provider's own word. Assembly knows which words mean a failure or a cut."""
    response_id: str | None = None
    """The provider's id for a reply. It shows two spans to be records of one model call."""
    call_id: str | None = None
    """The id of the request that a tool span carried out."""
    namespace: str | None = None
    """The group that a tool span's tool belongs to, where no request may say so."""
    iteration: int | None = None
    """The model call that asked for a tool, from 0, where the source records no model calls."""
    approved: bool | None = None
    """What a person decided on a tool call, if anyone was asked."""
    session_id: str | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    gaps: dict[Gap, str] = field(default_factory=dict)
    """What the span holds but could not be read, or is known to have lost."""

    def __post_init__(self) -> None:
        # An equal "ok" is replaced too, since msgspec omits a default only if it is that object.
        if self.status == "ok":
            self.status = "ok" if self.error is None else "error"
        elif self.status not in get_args(SpanStatus):
            raise BadArgumentError(f"Span: {unknown('status', self.status, get_args(SpanStatus))}")


class Run(Struct, kw_only=True):
    """The spans that a source records as one run, in any order if they have times."""

    id: str
    spans: list[Span]
    name: str | None = None
    session_id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    latency_ms: float | None = None
    """For a source that states a duration and no times."""
    retries: int = 0
    """For a source that counts retries and does not show them."""
    lists_all_calls: bool = False
    """The source lists every tool call, so if there is none, none was made."""
    gaps: dict[Gap, str] = field(default_factory=dict)


def answer_in(returned: Mapping[Any, Any]) -> Any:
    """Return the answer in a mapping that an agent returned, such as a graph's state, or None."""
    values = (returned.get(key) for key in ANSWER_KEYS)
    return next((value for value in values if value is not None), None)
