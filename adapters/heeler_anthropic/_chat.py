"""Turning a conversation into spans: one model call for each reply."""

from collections.abc import Iterable
from typing import Any

from heeler.plugin import Message, Run, Span, Unwrapped, as_text
from heeler_anthropic._blocks import Json, text_at
from heeler_anthropic._messages import (
    describe_call,
    read_message,
    read_usage,
    retrieval_spans,
    unknown_part,
)
from heeler_anthropic._streams import CUT_OFF


def new_run(metadata: Json, fallback_id: str) -> Run:
    """Return a run with only its root span. ``metadata`` has the fields of the user's log."""
    ids = Unwrapped({}, metadata)
    root = Span(id="run", kind="agent", name="conversation", model=text_at(metadata, "model"))
    return Run(
        id=ids.run_id or text_at(metadata, "custom_id") or fallback_id,
        spans=[root],
        name=text_at(metadata, "name"),
        session_id=ids.session_id,
        metadata=metadata,
    )


def fail(span: Span, error: Any) -> None:
    """Take an error in any of the layers that the API wraps it in."""
    while isinstance(error, dict) and error.get("error"):
        error = error["error"]
    words = [text for key in ("type", "message") if (text := text_at(error, key))]
    span.status, span.error = "error", ": ".join(words) if len(words) == 2 else as_text(error)


class Chat:
    """The model calls under one span. Each is given only the messages that are new to it."""

    def __init__(self, run: Run, parent: Span | None = None) -> None:
        self.run, self.parent = run, parent or run.spans[0]
        self.calls: list[Span] = []
        self._heard: list[Message] = []
        self._raw: list[Any] = []

    def hear(self, raw: Any) -> list[Message]:
        if part := unknown_part([raw]):
            self.run.gaps["steps"] = f"the conversation has {part}, which Heeler does not know"
        self._raw.append(raw)
        self._heard += (messages := read_message(raw))
        return messages

    def follow(self, transcript: Iterable[Any]) -> None:
        for raw in transcript:
            if text_at(raw, "role") == "assistant":
                self.reply(raw)
            else:
                self.hear(raw)

    def reply(self, response: Json | None) -> Span:
        """Add a model call. With no response, its reply is unknown."""
        call = Span(id=f"call-{len(self.run.spans)}", kind="llm", name="messages")
        call.parent_id, call.model, call.provider = self.parent.id, self.parent.model, "anthropic"
        call.input_messages, call.continues = self._heard or None, bool(self.calls)
        if response is not None:
            describe_call(call, response)
            if response.get("error"):
                fail(call, response["error"])
            elif response.get(CUT_OFF):
                call.status = "incomplete"
                call.gaps["steps"] = "a reply's stream is cut off; log all of its events"
        self.run.spans += [call, *retrieval_spans(call, [*self._raw, response])]
        self.calls.append(call)
        self._heard, self._raw = [], []
        return call

    def close(self, usage: Any = None) -> Run:
        """Keep what came after the last reply. ``usage`` is what a log gives beside messages."""
        if not self.calls:
            self.parent.input_messages = self._heard or None
        elif self._heard:
            self.parent.output_messages, self.parent.continues = self._heard, True
            self.run.spans += retrieval_spans(self.parent, self._raw)
        self.parent.usage = read_usage(usage)
        return self.run
