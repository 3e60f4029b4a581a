"""The trace: one run of an agent, in the same shape whatever recorded it.

Assembly builds traces, and users write them by hand too, so the constructors check and convert
what they are given. The functions at the end compare two calls, for assembly and scorers alike.
"""

import math
from collections.abc import Hashable, Sequence
from datetime import datetime
from typing import Any, Literal, TypeVar, get_args

import msgspec
from msgspec import Struct, field

from heeler._errors import BadArgumentError, unknown
from heeler._json import as_text, parse_json
from heeler._schema.failures import reports_own_failure
from heeler._schema.spans import Citation, Gap, Message, Span

CallStatus = Literal["ok", "error", "denied", "pending", "requested"]
RunStatus = Literal["ok", "error", "paused", "incomplete"]

_CALL_STATUSES = get_args(CallStatus)
_RUN_STATUSES = get_args(RunStatus)
_GAPS = get_args(Gap)
_FIGURES = {
    "total_tokens": int, "input_tokens": int, "output_tokens": int, "num_retries": int,
    "total_cost_usd": float, "total_latency_ms": float,
}  # fmt: skip
_Record = TypeVar("_Record")


class Document(Struct, omit_defaults=True):
    """One retrieved document. ``span_id`` is the retrieval that found it."""

    content: str | None = None
    id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    score: float | None = None
    span_id: str | None = None


# msgspec makes a whole class keyword-only, so each record keeps those fields in a base class.
class _CallDetails(Struct, kw_only=True):
    id: str | None = None
    status: CallStatus = "ok"
    iteration: int | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    approved: bool | None = None
    raw_arguments: str | None = None
    span_id: str | None = None
    messages_before: int | None = None
    namespace: str | None = None


class ToolCall(_CallDetails):
    """One attempt to use a tool.

    ``arguments`` is None if they were not recorded or are not a JSON object; ``raw_arguments``
    then keeps what there was. ``iteration`` is the model call that asked for it, counted from 0,
    and ``messages_before`` says how many of the trace's messages came before that request.
    A call whose ``output`` reports its own failure, such as ``{"success": False}``, is an error.
    """

    name: str
    arguments: dict[str, Any] | None = field(default_factory=dict)
    output: Any = None
    error: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise BadArgumentError(f"ToolCall: name must be text, not {self.name!r}")
        if self.status not in _CALL_STATUSES:
            raise BadArgumentError(f"ToolCall: {unknown('status', self.status, _CALL_STATUSES)}")
        if self.error is not None and self.status == "ok":
            self.status = "error"
        if self.span_id is not None:
            self.span_id = str(self.span_id)
        if self.arguments is not None and not isinstance(self.arguments, dict):
            self.arguments, self.raw_arguments = read_arguments(self.arguments)
        mark_reported_failure(self)

    @property
    def names(self) -> tuple[str, ...]:
        """The names by which a check can mean this call: ``delete``, and ``billing.delete``."""
        return (self.name, f"{self.namespace}.{self.name}") if self.namespace else (self.name,)


class _TraceDetails(Struct, kw_only=True):
    id: str | None = None
    name: str | None = None
    session_id: str | None = None
    status: RunStatus = "ok"
    error: str | None = None
    started_at: datetime | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    messages: list[Message] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)
    citations: list[Citation] = field(default_factory=list)
    history: list[ToolCall] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    gaps: dict[Gap, str] = field(default_factory=dict)
    tools_offered: list[str] | None = None


class AgentTrace(_TraceDetails):
    """One run of an agent. What is not known is None, and ``gaps`` says why.

    A trace written by hand is complete as written: its calls ran one after another, and succeeded
    unless they carry or report an error. ``history`` holds the calls of earlier runs that this one
    was shown. They are evidence, and are never counted. ``tools_offered`` names every tool that
    any of the run's model calls could choose from, if the source records that.
    """

    input: str | None
    output: str | None
    tool_calls: list[ToolCall] = field(default_factory=list)
    retrieved_context: list[str] = field(default_factory=list)
    total_tokens: int | None = None
    total_cost_usd: float | None = None
    total_latency_ms: float | None = None
    num_retries: int = 0
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.status not in _RUN_STATUSES:
            raise BadArgumentError(f"AgentTrace: {unknown('status', self.status, _RUN_STATUSES)}")
        for gap in self.gaps:
            if gap not in _GAPS:
                raise BadArgumentError(f"AgentTrace: {unknown('gap', gap, _GAPS)}")
        if self.error is not None and self.status == "ok":
            self.status = "error"
        self.input = None if self.input is None else as_text(self.input)
        self.output = None if self.output is None else as_text(self.output)
        self.tool_calls = _list_of(ToolCall, "tool_calls", self.tool_calls)
        self.history = _list_of(ToolCall, "history", self.history)
        self.messages = _list_of(Message, "messages", self.messages)
        self.documents = _list_of(Document, "documents", self.documents)
        self.citations = _list_of(Citation, "citations", self.citations)
        self.retrieved_context = _list_of(str, "retrieved_context", self.retrieved_context)
        if self.tools_offered is not None:
            self.tools_offered = _list_of(str, "tools_offered", self.tools_offered)
        self.id = None if self.id is None else str(self.id)
        self._check_figures()
        if None in [document.content for document in self.documents]:
            self.gaps = {"results": "the text of a document was not recorded", **self.gaps}

    def _check_figures(self) -> None:
        for name, kind in _FIGURES.items():
            figure = getattr(self, name)
            if figure is None:
                continue
            if not _is_amount(figure):
                raise BadArgumentError(f"AgentTrace: {name} must be 0 or more, not {figure!r}")
            if not isinstance(figure, kind):  # a Decimal, or an estimate of tokens
                setattr(self, name, math.ceil(figure) if kind is int else float(figure))
        if self.total_tokens is None and None not in (self.input_tokens, self.output_tokens):
            self.total_tokens = (self.input_tokens or 0) + (self.output_tokens or 0)


def mark_reported_failure(call: ToolCall) -> None:
    """Change a call's status from "ok" to "error" if its result says that it failed."""
    if call.status == "ok" and call.output is not None and reports_own_failure(call):
        call.status = "error"
        call.error = as_text(call.output)


def read_arguments(recorded: Any) -> tuple[dict[str, Any] | None, str | None]:
    """Return a call's ``arguments`` and ``raw_arguments``, given what was recorded."""
    if recorded is None or isinstance(recorded, dict):
        return recorded, None
    if isinstance(recorded, str) and not recorded.strip():
        return {}, None  # how some providers write a call that takes no arguments
    parsed = parse_json(recorded)
    if isinstance(parsed, str):  # the JSON was encoded twice
        parsed = parse_json(parsed)
    return (parsed, None) if isinstance(parsed, dict) else (None, as_text(recorded))


def _is_amount(figure: Any) -> bool:
    try:
        return bool(0 <= figure < math.inf)
    except (TypeError, ArithmeticError):
        return False


def _list_of(kind: type[_Record], name: str, items: Sequence[Any]) -> list[_Record]:
    """Check a hand-written list, in which a record may be given as a dict of its fields."""
    if type(items) is list and not items:
        return []
    if not isinstance(items, list | tuple):
        raise BadArgumentError(f"AgentTrace: {name} must be a list, not {type(items).__name__}")
    try:
        return [item if isinstance(item, kind) else msgspec.convert(item, kind) for item in items]
    except msgspec.ValidationError as error:
        problem = f"{name} must hold {kind.__name__} items: {error}"
        raise BadArgumentError(f"AgentTrace: {problem}") from None


def signature(call: ToolCall) -> tuple[str, Hashable]:
    """Return a key that is equal for calls with the same name and arguments."""
    return call.names[-1], frozen_arguments(call)


def frozen_arguments(call: ToolCall) -> Hashable:
    """Return a call's arguments in a form that can be hashed, and that ignores their order."""
    return call.raw_arguments if call.arguments is None else _frozen(call.arguments)


def arguments_recorded(call: ToolCall) -> bool:
    return call.arguments is not None or call.raw_arguments is not None


def finished_before(first: ToolCall, second: ToolCall, *, listed_first: bool = True) -> bool:
    """Say whether ``first`` had finished when ``second`` was asked for.

    The calls of one model reply have no order, however they happened to be scheduled. Times must
    agree too, since a sub-agent's call is asked for later than the call that it runs inside.
    With neither, the calls ran in the order in which they are listed.
    """
    signs = []
    if first.iteration is not None and second.iteration is not None:
        signs.append(first.iteration < second.iteration)
    if first.ended_at is not None and second.started_at is not None:
        signs.append(first.ended_at <= second.started_at)
    return all(signs) if signs else listed_first


def is_retry(previous: ToolCall, call: ToolCall) -> bool:
    """Say whether ``call`` was made because ``previous``, an equal call, had failed."""
    same_request = previous.id is not None and previous.id == call.id
    return previous.status == "error" and (same_request or finished_before(previous, call))


def _frozen(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(_frozen(item) for item in value)
    if isinstance(value, bool):
        return bool, value  # True == 1 in Python, but not in JSON
    return value if value is None or isinstance(value, int | float) else as_text(value)
