"""Each message once, out of model calls that replay the conversation so far."""

import re
from collections import defaultdict
from collections.abc import Hashable
from itertools import pairwise, takewhile
from typing import NamedTuple

from msgspec.structs import replace

from heeler._assembly.outline import Outline
from heeler._schema.spans import Message, Span

# Open models write their reasoning into the text. Some templates open the tag in the prompt.
_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?(?:</\1>|\Z)\s*|\A[^<]*</think>\s*", re.DOTALL)


class Entry(NamedTuple):
    message: Message
    iteration: int | None = None
    """The model call that wrote the message, if that call was recorded."""


class Conversation:
    """The messages of one thread, in order."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.lost_model_call = False
        self._seen: dict[Hashable, int] = defaultdict(int)
        self._written: set[Hashable] = set()
        self._replayed: dict[Hashable, int] = defaultdict(int)
        self._last_user_message: str | None = None

    def hear(self, span: Span, messages: list[Message], *, own: bool = False) -> None:
        """Add what is new in a prompt. ``own`` says that none of it is from an earlier run."""
        fresh_from = 0 if span.continues else self._fresh_from(messages)
        occurrences: dict[Hashable, int] = defaultdict(int)
        for position, message in enumerate(messages):
            keys = _keys(message)
            for key in keys:
                occurrences[key] += 1
            may_repeat = position < fresh_from or message.role == "system"
            if may_repeat and all(occurrences[key] <= self._seen[key] for key in keys):
                # What follows a reply of this run cannot come from an earlier one.
                key = keys[0]
                own = own or (key in self._written and occurrences[key] > self._replayed[key])
                continue
            if own and message.tool_calls and span.kind == "llm":
                self.lost_model_call = True
            self._add(span, message, keys, replayed=message.role == "assistant" and not own)

    def say(self, span: Span, iteration: int) -> None:
        """Add a model call's reply."""
        for message in span.output_messages or ():
            keys = _keys(message)
            self._written.update(keys)
            self._add(span, message, keys, iteration=iteration)

    def _fresh_from(self, messages: list[Message]) -> int:
        """Return where a prompt is surely new, even if its words have been said before."""
        for position in range(len(messages) - 1, -1, -1):
            if messages[position].role == "assistant":
                latest = self.entries[-1] if self.entries else None
                if latest and _keys(latest.message)[-1] == _keys(messages[position])[-1]:
                    return position + 1
                break
        last = messages[-1] if messages else None
        if last and last.role == "user" and last.content != self._last_user_message:
            return len(messages) - 1
        return len(messages)

    def _add(
        self,
        span: Span,
        message: Message,
        keys: list[Hashable],
        *,
        iteration: int | None = None,
        replayed: bool = False,
    ) -> None:
        for key in keys:
            self._seen[key] += 1
            self._replayed[key] += replayed
        if message.role == "user":
            self._last_user_message = message.content
        message = replace(without_thinking(message), span_id=span.id, replayed=replayed)
        self.entries.append(Entry(message, iteration))


def conversations(outline: Outline) -> dict[str | None, Conversation]:
    """Return each thread's conversation. The main thread always has one."""
    threads = {}
    for thread, calls in outline.threads.items():
        if thread != outline.main:
            threads[thread] = Conversation()
            _follow(threads[thread], calls, outline)
    main = threads[outline.main] = Conversation()
    for stretch in outline.stretches:
        opener = next((span for span in stretch.around_first if span.input_messages), None)
        if opener and not (stretch.calls and stretch.calls[0].input_messages):
            main.hear(opener, opener.input_messages or [])
        _follow(main, stretch.calls, outline)
        if closer := next((span for span in stretch.around_last if span.output_messages), None):
            main.hear(closer, closer.output_messages or [], own=True)
    return threads


def without_thinking(message: Message) -> Message:
    content = message.content if message.role == "assistant" else None
    if content and "think" in content and (match := _THINKING.match(content)):
        thinking = message.thinking or match[0].strip()
        return replace(message, content=content[match.end() :], thinking=thinking)
    return message


def _follow(conversation: Conversation, calls: list[Span], outline: Outline) -> None:
    for call, following in pairwise(calls):
        _recover_reply(call, following)
    for call in calls:
        conversation.hear(call, call.input_messages or [])
        conversation.say(call, outline.iterations[call.id])


def _recover_reply(call: Span, following: Span) -> None:
    """Take an unrecorded reply from the next prompt, where it would pass for replayed history."""
    before, after = call.input_messages, following.input_messages
    if call.output_messages is not None or call.status == "error" or not before or not after:
        return
    if list(map(_keys, before)) == list(map(_keys, after[: len(before)])):
        reply = takewhile(lambda message: message.role == "assistant", after[len(before) :])
        call.output_messages = list(reply) or None


def _keys(message: Message) -> list[Hashable]:
    """Identify a message by what survives a replay, which may regroup calls or trim results."""
    if message.tool_calls:
        return [("call", request.name) for request in message.tool_calls]
    if message.role == "tool" and message.tool_call_id:
        return [("result", message.tool_call_id)]
    return [(message.role, (without_thinking(message).content or "").strip())]
