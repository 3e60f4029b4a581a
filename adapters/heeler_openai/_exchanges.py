"""One logged request with its replies, and the keys by which it meets those before and after it."""

from collections.abc import Hashable
from hashlib import blake2b

from heeler.plugin import Message, ToolRequest
from heeler_openai._items import read_items
from heeler_openai._logged import Entry
from heeler_openai._messages import fingerprint, label, read_usage
from heeler_openai._spans import failed_call, instructions_of, new_run, read_reply, why_unread


class Exchange:
    """``needs`` names the reply that the request goes on from, by its best key first.

    ``offers`` names the exchange's own reply, if that waits for tool results.
    """

    def __init__(self, entry: Entry) -> None:
        logged, self.record = entry.logged, entry.record
        self.fallback_id, self.run = entry.id, new_run(logged, entry.id)
        self.unread = why_unread(logged)
        self.next: Exchange | None = None
        self.calls = [read_reply(reply) for reply in logged.replies] or [failed_call(logged)]
        first, last = self.calls[0].span, self.calls[-1].span
        self.failed = last.status == "error"
        prompt = read_items(logged.messages)
        previous = logged.parameter("previous_response_id")
        first.input_messages = [*instructions_of(logged), *prompt] or None
        first.continues = bool(previous or logged.conversation)
        for span, _ in self.calls:
            span.model = span.model or label(logged.fields, "model")
            span.continues = span.continues or span is not first
        if len(self.calls) == 1:
            first.usage = first.usage or read_usage(logged.fields.get("usage"))
            self.run.spans[0].usage = None  # one record's usage is not the whole loop's
        if self.failed:  # a retry may yet succeed
            self.run.spans[0].status, self.run.spans[0].error = "ok", None

        self._scope = logged.session_id
        self._prompt = prompt
        self._replayed = _through_last_reply(prompt)
        history, news = prompt[: self._replayed], prompt[self._replayed :]
        reply = [message for span, _ in self.calls for message in span.output_messages or ()]
        self.follows: Hashable = ("response", str(previous)) if previous else _digest(history)
        """What the request goes on from, even if it opens a new turn."""
        self.names: list[Hashable] = [("response", last.response_id), _digest([*prompt, *reply])]
        self.answers_calls = any(message.role == "tool" for message in news[-1:])
        self.needs: list[Hashable] = []
        if first.continues:
            self.needs = self._pointers(news, previous)
        elif history and history[-1].tool_calls:
            self.needs = self._history_keys(self.follows, history)
        self.may_be_followed = bool(prompt) or last.name == "responses"
        self.offers: list[Hashable] = []
        if self.failed:
            self.offers = self.needs
        elif waiting := _unanswered(last.output_messages or []):
            self.offers = self._offers(waiting, [*prompt, *reply])

    def go_on_from(self, earlier: "Exchange", key: Hashable) -> None:
        """Keep only what is new in the prompt, so that a run's size is linear in its steps."""
        earlier.next = self
        first = self.calls[0].span
        if earlier.failed:
            first.input_messages, first.continues = None, True
        elif first.continues or key == (self._scope, self.follows):
            news = self._prompt[self._replayed :]
            given = (first.input_messages or [])[: -len(news) or None]
            system = [message for message in given if message.role == "system"]
            first.input_messages, first.continues = [*system, *news] or None, True
        self._prompt = []

    def _pointers(self, news: list[Message], previous: object) -> list[Hashable]:
        """The provider keeps the history, so the request holds only what is new."""
        results = [message for message in news if message.role == "tool"]
        if not results and any(message.role == "user" for message in news):
            return []
        if previous:
            return [self.follows]
        return [(self._scope, "result", results[0].tool_call_id if results else None)]

    def _history_keys(self, digest: Hashable, conversation: list[Message]) -> list[Hashable]:
        """The second key survives a history that was trimmed, or replayed in another order."""
        asked = next((m.content for m in reversed(conversation) if m.role == "user"), None)
        calls = next(m.tool_calls for m in reversed(conversation) if m.tool_calls)
        last_call = fingerprint([Message("assistant", None, calls[-1:])])
        return [(self._scope, digest), (self._scope, asked, last_call)]

    def _offers(self, waiting: list[ToolRequest], conversation: list[Message]) -> list[Hashable]:
        by_id, by_history = self.names
        keys = [by_id] if self.calls[-1].span.response_id else []
        if self._prompt:
            keys += self._history_keys(by_history, conversation)
        if self._scope:
            ids = {None, *(call.id for call in waiting)}
            keys += [(self._scope, "result", call_id) for call_id in ids]
        return keys


def _through_last_reply(prompt: list[Message]) -> int:
    return next((n for n in range(len(prompt), 0, -1) if prompt[n - 1].role == "assistant"), 0)


def _digest(conversation: list[Message]) -> bytes:
    return blake2b(repr(fingerprint(conversation)).encode(), digest_size=16).digest()


def _unanswered(reply: list[Message]) -> list[ToolRequest]:
    """A hosted tool's result is in the reply itself."""
    answered = {message.tool_call_id for message in reply if message.role == "tool"}
    return [call for message in reply for call in message.tool_calls if call.id not in answered]
