"""What the providers' modules write to, and what they return.

A provider's part readers add what they find to a ``Reading``, which makes Heeler's messages of
it. Its ``reply_in`` returns a ``Reply``, which says where a response keeps each fact.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from heeler.plugin import (
    Citation,
    Event,
    Gap,
    Message,
    ResultStatus,
    Role,
    Span,
    ToolRequest,
    as_text,
)
from heeler_payloads.conventions import mcp_failed
from heeler_payloads.values import Json, label, listed


class Reading:
    """Collects Heeler's messages while a provider's messages are read, part by part.

    Words, thoughts and calls go into the message that is open. A tool's result is a message of its
    own, wherever the provider put it, so the parts after it open another.
    """

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.gaps: dict[Gap, str] = {}
        self.fault: str | None = None
        """Describes the first thing that was malformed, and not just unknown. It is a gap too."""
        self.events: list[Event] = []
        self.steps: list[Span] = []
        """What the provider did inside a model call, such as a search. They have no ids yet."""
        self.tools_listed: list[str] = []
        """The tools that a hosted MCP server said it has."""
        self.listing_ids: set[str | None] = set()
        """The ids of calls that only ask a hosted MCP server for its tools."""
        self.approval_subjects: dict[str, str] = {}
        """The id of the call that each request for approval is about."""
        self.role: Role = "user"
        self._open: Message | None = None
        self._has_words = False
        self._listed_calls: list[ToolRequest] = []

    def begin(self, role: Role, listed_calls: list[ToolRequest] | None = None) -> None:
        """Start on a message. ``listed_calls`` are those that it has beside its content."""
        self.role = role
        self._open = None
        self._listed_calls = listed_calls or []

    def continue_reply(self) -> None:
        """Add what follows to the model's open message. Some APIs spread a reply over items."""
        if self.role != "assistant":
            self.begin("assistant")

    def end(self) -> None:
        """Add the calls that were listed beside the content."""
        if self._listed_calls:
            self.message.tool_calls += self._listed_calls
            self._listed_calls = []
        if self._open and self._open.tool_calls and not self._open.content:
            self._open.content = None

    @property
    def message(self) -> Message:
        """The open message. Asking for it opens one, if need be."""
        if self._open is None:
            self._open = Message(self.role)
            self._has_words = False
            self.messages.append(self._open)
        return self._open

    @property
    def has_words(self) -> bool:
        return self._open is not None and self._has_words

    @property
    def has_only_messages(self) -> bool:
        """Whether nothing else was found: no gaps, events, steps, tools or remembered ids."""
        found = self.gaps or self.events or self.steps or self.tools_listed
        return not (found or self.listing_ids or self.approval_subjects)

    def say(self, text: Any, citations: list[Citation] | None = None) -> None:
        """Add words to the open message, on a new line unless they are a model's.

        Streams and citations cut a model's text anywhere, so its pieces are joined as they are.
        """
        message = self.message
        if citations:
            message.citations += citations
        if text is None:
            return
        if self._has_words and message.content:
            separator = "" if self.role == "assistant" else "\n"
            message.content += separator + as_text(text)
        else:
            message.content = as_text(text)
            self._has_words = self._has_words or bool(message.content)

    def attach(self, placeholder: str) -> None:
        """Note a picture or a file. It stands in for the words only if there are none."""
        message = self.message
        if not self._has_words:
            message.content = "\n".join(filter(None, (message.content, placeholder)))

    def think(self, text: Any) -> None:
        """Add to the model's reasoning."""
        if text:
            message = self.message
            message.thinking = "\n".join(filter(None, (message.thinking, as_text(text))))

    def call(
        self, name: str | None, arguments: Any, call_id: str | None, namespace: str | None = None
    ) -> None:
        """Add a request for a tool, unless it is listed beside the content as well."""
        if name is None:
            self.malformed("a tool call has no name")
            return
        for other in self._listed_calls:
            is_same_call = other.id == call_id if call_id else other.name == name
            if is_same_call:
                other.namespace = other.namespace or namespace
                return
        if self.role != "assistant":  # only a model calls tools, whichever role the writer gave
            self.begin("assistant", self._listed_calls)
        self.message.tool_calls.append(ToolRequest(name, arguments, call_id, namespace))

    def result(
        self,
        call_id: str | None,
        text: str | None,
        status: ResultStatus | None = None,
        name: str | None = None,
    ) -> None:
        """Add a tool's result. ``status`` is None where the provider has no flag."""
        # A client that passes on MCP's result may itself have seen no failure.
        if status in (None, "ok") and text and mcp_failed(text):
            status = "error"
        self.messages.append(Message("tool", text, tool_call_id=call_id, name=name, status=status))
        self._open = None

    def note(self, event: str, call_id: str | None, name: str | None, **more: Any) -> None:
        """Add an event, ``PENDING`` or ``APPROVAL``, about a call that a person must decide on."""
        if name is None and (request := self.request_with(call_id)):
            name = request.name
        self.events.append(Event(event, {"name": name, "id": call_id, **more}))

    def found(
        self, name: str, documents: list[Json], call_id: str | None = None, query: str | None = None
    ) -> None:
        """Add the documents that a search found, or that a message brought with it."""
        step = Span(id="", kind="retrieval", name=name, call_id=call_id)
        step.attributes["documents"] = documents
        if query is not None:
            step.attributes["query"] = query
        self.steps.append(step)

    def list_tools(self, tools: Any) -> None:
        """Add the names in a hosted MCP server's list of its tools."""
        self.tools_listed += filter(None, (label(tool, "name") for tool in listed(tools)))

    def request_with(self, call_id: str | None) -> ToolRequest | None:
        """Return the latest request that has this id."""
        calls = (call for message in reversed(self.messages) for call in message.tool_calls)
        return next((call for call in chain(self._listed_calls, calls) if call.id == call_id), None)

    def unknown(self, what: str) -> None:
        """Report something that is not understood, and so may be a tool call."""
        why = (
            f"the conversation has {what}, which Heeler does not know and which may be a tool call"
        )
        self.gaps.setdefault("steps", f"{why}; upgrade Heeler, or log the provider's own messages")

    def malformed(self, what: str) -> None:
        """Report something of a known kind that is broken, such as a call with no name."""
        self.fault = self.fault or what
        self.gaps.setdefault("steps", f"{what}; log the provider's own messages")

    def forget_steps_and_events(self) -> None:
        self.steps = []
        self.events = []

    def hand_over(self, span: Span) -> list[Span]:
        """Move the gaps, events and tools to a span, and return the steps as its children."""
        steps = self.steps
        if self.gaps:
            span.gaps.update(self.gaps)
        if self.events:
            span.events += self.events
        if self.tools_listed:
            span.tools_offered = [*(span.tools_offered or ()), *self.tools_listed]
        self.gaps = {}
        self.tools_listed = []
        self.forget_steps_and_events()
        # A model call's prompt is handed over before it has a reply.
        side = "given" if span.output_messages is None else "step"
        for number, step in enumerate(steps, 1):
            step.id = f"{span.id}-{side}-{number}"
            step.parent_id = span.id
        return steps


PartReader = Callable[[Json, Reading], None]
"""Reads one part of a message's content, or one item that stands in place of a message."""


def ignore(part: Json, reading: Reading) -> None:
    """Read a part that is known to hold neither words nor a step."""


@dataclass
class Reply:
    """Where a provider's response keeps each fact about a model call."""

    entries: list[Any] | None
    """The model's messages or items, still in the provider's form. None if they are not known."""
    model: str | None = None
    id: str | None = None
    finish_reason: str | None = None
    usage: tuple[Any, ...] = ()
    """The objects that may state usage, the most trusted first."""
    service_tier: str | None = None
    provider: str | None = None
    error: Any = None
    is_cut_off: bool = False
    """The response was recorded before its end."""
    is_incomplete: bool = False
    """The provider itself ended the response early."""
    other_choices: list[list[Any]] = field(default_factory=list)
    """What the model said in each further choice, if it was asked for several."""
    gaps: dict[Gap, str] = field(default_factory=dict)
