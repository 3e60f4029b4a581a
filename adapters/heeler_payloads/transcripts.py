"""Building the spans of a saved conversation: one model call under the root for each reply."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from heeler.plugin import Message, Run, Span
from heeler_payloads import anthropic, openai_responses
from heeler_payloads.messages import is_by_model, is_plain_message, read_message, role_of
from heeler_payloads.model_calls import is_reply, read_reply
from heeler_payloads.reading import Reading, Reply
from heeler_payloads.values import Json, label, listed, mapping


class Segment(NamedTuple):
    """One reply of the model, or all that the client sent between two replies."""

    by_model: bool
    entries: list[Any]

    @property
    def reply(self) -> Any:
        """The model's entries, in a form that ``read_reply`` takes."""
        return Reply(self.entries) if any(map(_is_item, self.entries)) else self.entries[0]


def segments_in(raw: Iterable[Any]) -> Iterator[Segment]:
    """Cut a conversation at each reply. A whole response may stand for the model's message.

    Each of the model's messages is one reply, and so is each run of the Responses API's items.
    """
    for by_model, group in groupby(raw, _is_reply_or_by_model):
        entries = list(group)
        if not by_model or (any(map(_is_item, entries)) and not any(map(is_reply, entries))):
            yield Segment(by_model, entries)
        else:
            for message in _join_streamed(entries):
                yield from (Segment(True, [step]) for step in _split_at_steps(message))


class Transcript:
    """Adds model calls to a run, under ``parent`` or else under the run's first span.

    Each call is given only the messages that are new to it, so a run's size is linear in its
    length. A format with messages of its own reads them itself, and uses ``add_to_prompt`` and
    ``add_call``. Call ``close`` at the end.
    """

    def __init__(self, run: Run, parent: Span | None = None) -> None:
        self.run = run
        self.parent = parent or run.spans[0]
        self.calls: list[Span] = []
        self.reading = Reading()
        """Holds every message so far."""
        self._prompt_start = 0

    def follow(self, raw: Iterable[Any]) -> None:
        """Read a conversation, with one call for each reply."""
        for segment in segments_in(raw):
            if segment.by_model:
                self.reply(segment.reply)
            else:
                self.read_into_prompt(*segment.entries)

    def read_into_prompt(self, *raw: Any) -> list[Message]:
        """Add a provider's messages to the next call's prompt, and return them as read."""
        start = len(self.reading.messages)
        for item in raw:
            read_message(item, self.reading)
        return self.reading.messages[start:]

    def add_to_prompt(self, messages: Iterable[Message]) -> None:
        """Add messages that are already read to the next call's prompt."""
        self.reading.begin("user")
        self.reading.messages += messages

    def reply(self, reply: Any) -> Span:
        """Add a model call, given whatever ``read_reply`` takes."""
        call = self.add_call()
        if is_plain_message(reply):  # it need not be tried as each provider's response
            reply = Reply([reply])
        self.run.spans += read_reply(call, reply, self.reading)
        self._prompt_start = len(self.reading.messages)
        return call

    def add_call(self, reply: list[Message] | None = None, *, span_id: str | None = None) -> Span:
        """Add a model call whose prompt is every message since the previous call.

        ``reply`` is None if the reply was not recorded.
        """
        call = Span(id=span_id or f"call-{len(self.run.spans)}", kind="llm", name="chat")
        call.parent_id = self.parent.id
        call.model = self.parent.model
        call.input_messages = self._take_prompt() or None
        call.continues = bool(self.calls)
        self.run.spans += [call, *self.reading.hand_over(call)]
        self.calls.append(call)
        call.output_messages = reply
        self.add_to_prompt(reply or ())
        self._prompt_start = len(self.reading.messages)
        return call

    def close(self) -> Run:
        """Keep what came after the last reply, such as a last result, on the parent."""
        messages = self._take_prompt()
        if not self.calls:
            self.parent.input_messages = messages or None
        elif messages:
            self.parent.output_messages = messages
            self.parent.continues = True
        self.run.spans += self.reading.hand_over(self.parent)
        return self.run

    def _take_prompt(self) -> list[Message]:
        messages = self.reading.messages[self._prompt_start :]
        self._prompt_start = len(self.reading.messages)
        return messages


def _is_reply_or_by_model(entry: Any) -> bool:
    return is_by_model(entry) or (role_of(entry) is None and is_reply(entry))


def _join_streamed(messages: list[Any]) -> list[Any]:
    """Join the messages that are pieces of one streamed reply.

    Gemini's SDK keeps each chunk in a chat's history, and Claude Code writes each block by itself.
    """
    whole = messages[:1]
    for message in messages[1:]:
        last = whole[-1]
        if label(last, "role") == label(message, "role") == "model":
            whole[-1] = last | {"parts": listed(last.get("parts")) + listed(message.get("parts"))}
        elif anthropic.is_same_reply(last, message):
            whole[-1] = anthropic.extended(last, message)
        else:
            whole.append(message)
    return whole


def _split_at_steps(message: Any) -> list[Json]:
    """Split a message into one message for each model call that it holds.

    A UI message of the Vercel AI SDK holds a whole tool loop, with a mark at each step.
    """
    parts = listed(mapping(message).get("parts"))
    groups = groupby(parts, lambda part: label(part, "type") == "step-start")
    steps = [list(step) for is_mark, step in groups if not is_mark]
    if len(steps) < 2:
        return [message]
    return [{"role": "assistant", "parts": step} for step in steps]


def _is_item(entry: Any) -> bool:
    """Say whether an entry is an item of the Responses API, and so only a part of a reply.

    An Anthropic response has the type "message" too, but is a whole reply by itself.
    """
    fields = mapping(entry)
    if fields.get("type") == "message":
        return fields.keys().isdisjoint(("stop_reason", "usage"))
    return openai_responses.is_item(entry)
