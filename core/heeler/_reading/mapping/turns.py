"""Making model calls, and the conversation, of messages and of records of model calls."""

from collections.abc import Callable

from heeler._reading.mapping.facts import Fact, explain
from heeler._reading.mapping.spans import fill
from heeler._schema.spans import Message, Span, SpanKind, ToolRequest

_UNLOGGED = "a tool call follows the user's message, and the model call between them is not logged"


class Turns:
    """An assistant's message is one model call, which a ``model_call`` beside it describes."""

    def __init__(self, root: Span, add: Callable[[SpanKind, str], Span], *, metered: bool) -> None:
        self._root, self._add, self._metered = root, add, metered
        self.unanswered: list[Message] = []
        """The messages since the last model call."""
        self._latest: tuple[Span, Fact] | None = None
        self._lacks: str | None = None

    def message(self, fact: Fact) -> None:
        message = Message(fact.values["role"], fact.values.get("content"))
        if missed := fact.missed.get("content"):
            self._root.gaps["steps"] = explain(missed)
        # A run's list of messages cannot be lined up with its list of model calls.
        if message.role != "assistant" or (self._metered and fact.event is None):
            self.unanswered.append(message)
            self._lacks = None
            return
        span = self._half(fact, "model_call")
        if span.output_messages and span.output_messages[0].content is not None:
            if span.output_messages[0].content != message.content:
                span.output_messages.append(message)
        else:
            span.output_messages = [message]
        span.started_at = span.started_at or fact.time

    def model_call(self, fact: Fact) -> None:
        span = self._half(fact, "message")
        fill(span, fact)
        span.name = span.model or span.name
        if not span.output_messages and "output" in fact.values and span.status != "error":
            span.output_messages = [Message("assistant", fact.values["output"])]

    def tool_call(self, fact: Fact, tool: Callable[[], Span]) -> None:
        """Show that a model asked for a call, if the log does, or a user has just spoken."""
        asker = None
        if any(message.role == "user" for message in self.unanswered):
            asker = self._new(fact)
            asker.started_at, asker.gaps["model_calls"] = fact.time, _UNLOGGED
        elif self._latest and fact.event is not None and self._latest[1].event is fact.event:
            asker = self._latest[0]
        self._lacks = None
        span = tool()
        if asker:
            asker.started_at = asker.started_at or span.started_at
            span.call_id = span.call_id or span.id
            asker.output_messages = asker.output_messages or [Message("assistant")]
            asker.output_messages[-1].tool_calls.append(
                ToolRequest(span.name, span.input, span.call_id)
            )

    def _half(self, fact: Fact, other: str) -> Span:
        """Return the model call that lacks only this kind of fact, or else a new one."""
        if self._latest and self._lacks == fact.kind and self._latest[0].status != "error":
            self._latest, self._lacks = (self._latest[0], fact), None
            return self._latest[0]
        self._lacks = other
        return self._new(fact)

    def _new(self, fact: Fact) -> Span:
        span = self._add("llm", "model call")
        span.input_messages, span.output_messages = self.unanswered or None, []
        span.continues = True
        self.unanswered, self._latest = [], (span, fact)
        return span
