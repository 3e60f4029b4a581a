"""Each message once, out of model calls whose prompts repeat the conversation so far.

A framework may trim results or regroup calls when it repeats them, so messages are compared by
*keys* that survive this. A message in a prompt is new if the prompt has its key more often than
the conversation does. An assistant's message that appears first in a prompt, and not as a reply,
is from an earlier run, and is marked ``replayed``.
"""

import re
from collections.abc import Hashable, Sequence
from itertools import pairwise, takewhile

from msgspec.structs import replace

from heeler._assembly.outline import Outline
from heeler._schema.spans import Message, Span
from heeler._shared_list import differences

# Open models write their reasoning into the text. Some templates open the tag in the prompt.
_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?(?:</\1>|\Z)\s*|\A[^<]*</think>\s*", re.DOTALL)

Entry = tuple[Message, int | None]
"""A message, and the index of the model call that wrote it, if that call was recorded."""


class Conversation:
    """The messages of one thread, in order."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.lost_model_call = False
        """A prompt shows that this run asked for a tool, in a reply that has no span."""
        self.unmatched_results: list[int] = []
        """The indexes of the tool results whose requests are not among the entries."""
        self._in_entries: dict[Hashable, int] = {}
        """How often each key is among the entries."""
        self._in_replayed: dict[Hashable, int] = {}
        """How often each key is among the entries from earlier runs."""
        self._in_prompt: dict[Hashable, int] = {}
        """How often each key is in the latest prompt."""
        self._reply_keys: set[Hashable] = set()
        """The keys of this run's recorded replies."""
        self._last_key: Hashable = None
        self._last_user_message: str | None = None
        self._prompt: Sequence[Message] = []

    def add_prompt(
        self, span: Span, messages: Sequence[Message], *, of_this_run: bool = False
    ) -> None:
        """Add what is new in a prompt. ``of_this_run`` says that none is from an earlier run."""
        new_from = 0 if span.continues else self._surely_new_from(messages)
        in_prompt = self._in_prompt
        for changed in self._changes_since_last_prompt(messages, new_from):
            # Whatever follows a reply of this run cannot come from an earlier one.
            if changed.start and not of_this_run:
                of_this_run = any(map(self._prompt_has_own_reply, self._reply_keys))
            stretch = messages[changed.start : changed.stop]
            for position, message in enumerate(stretch, changed.start):
                keys = _keys(message)
                is_repeat = position < new_from or message.role == "system"
                for key in keys:
                    count = in_prompt[key] = in_prompt.get(key, 0) + 1
                    if count > self._in_entries.get(key, 0):
                        is_repeat = False
                if is_repeat:
                    if not of_this_run and keys[0] in self._reply_keys:
                        of_this_run = self._prompt_has_own_reply(keys[0])
                    continue
                if of_this_run and message.tool_calls and span.kind == "llm":
                    self.lost_model_call = True
                replayed = message.role == "assistant" and not of_this_run
                self._add(span, message, keys, None, replayed)

    def add_reply(self, call: Span, iteration: int) -> None:
        for message in call.output_messages or ():
            keys = _keys(message)
            self._reply_keys.update(keys)
            self._add(call, message, keys, iteration, False)

    def _changes_since_last_prompt(self, messages: Sequence[Message], new_from: int) -> list[range]:
        """Return the ranges of a prompt to read, and stop counting what the last prompt had there.

        What the last prompt had in the same place has been read, and stays counted.
        """
        before = self._prompt
        self._prompt = messages
        changes = differences(before, messages)
        if changes[-1].start > new_from or changes[-1].start == 0:
            self._in_prompt.clear()
            return [range(len(messages))]
        for changed in changes:
            for message in before[changed.start : changed.stop]:
                for key in _keys(message):
                    self._in_prompt[key] -= 1
        return changes

    def _prompt_has_own_reply(self, key: Hashable) -> bool:
        """Say whether the prompt has a reply's key more often than earlier runs account for."""
        return self._in_prompt.get(key, 0) > self._in_replayed.get(key, 0)

    def _surely_new_from(self, messages: Sequence[Message]) -> int:
        """Return the index from which a prompt is new, even if its words have been said before.

        That is whatever follows the latest reply, or else a user's message that has changed.
        """
        position = len(messages)
        while position and messages[position - 1].role != "assistant":
            position -= 1
        if position and _keys(messages[position - 1])[-1] == self._last_key:
            return position
        last = messages[-1] if messages else None
        if last and last.role == "user" and last.content != self._last_user_message:
            return len(messages) - 1
        return len(messages)

    def _add(
        self,
        span: Span,
        message: Message,
        keys: list[Hashable],
        iteration: int | None,
        replayed: bool,
    ) -> None:
        for key in keys:
            self._in_entries[key] = self._in_entries.get(key, 0) + 1
            if replayed:
                self._in_replayed[key] = self._in_replayed.get(key, 0) + 1
        self._last_key = keys[-1]
        if message.role == "user":
            self._last_user_message = message.content
        elif message.role == "assistant" and message.content:
            message = without_thinking(message)
        self.entries.append((replace(message, span_id=span.id, replayed=replayed), iteration))


def conversations(outline: Outline) -> dict[str | None, Conversation]:
    """Return each thread's conversation. The main thread always has one."""
    threads = {
        thread: _conversation_of_a_step(thread, calls, outline)
        for thread, calls in outline.threads.items()
        if thread != outline.main
    }
    threads[outline.main] = _main_conversation(outline)
    return threads


def without_thinking(message: Message) -> Message:
    """Move reasoning that a model wrote between ``<think>`` tags out of the message's content."""
    content = message.content if message.role == "assistant" else None
    if content and "think" in content and (match := _THINKING.match(content)):
        thinking = message.thinking or match[0].strip()
        return replace(message, content=content[match.end() :], thinking=thinking)
    return message


def _main_conversation(outline: Outline) -> Conversation:
    """Read the main thread. Spans around its calls may add the question and the answer."""
    conversation = Conversation()
    for stretch in outline.stretches:
        if not (stretch.calls and stretch.calls[0].input_messages):
            for span in stretch.around_first:
                if span.input_messages:
                    conversation.add_prompt(span, span.input_messages)
                    break
        _add_calls(conversation, stretch.calls, outline)
        for span in stretch.around_last:
            if span.output_messages:
                conversation.add_prompt(span, span.output_messages, of_this_run=True)
                break
    return conversation


def _conversation_of_a_step(
    thread: str | None, calls: list[Span], outline: Outline
) -> Conversation:
    """Read a sub-agent's thread. Its own span may add results from after its last model call."""
    conversation = Conversation()
    _add_calls(conversation, calls, outline)
    for span in outline.tree.ancestors(calls[-1]):
        is_in_thread = thread in (span.id, outline.thread_of(span))
        if is_in_thread and span.continues and span.output_messages:
            conversation.add_prompt(span, span.output_messages, of_this_run=True)
            break
    return conversation


def _add_calls(conversation: Conversation, calls: list[Span], outline: Outline) -> None:
    for call, following in pairwise(calls):
        if call.output_messages is None:
            _recover_reply(call, following)
    for call in calls:
        conversation.add_prompt(call, call.input_messages or [])
        conversation.add_reply(call, outline.iterations[call.id])


def _recover_reply(call: Span, following: Span) -> None:
    """Take an unrecorded reply from the next prompt, where it would pass for replayed history."""
    before = call.input_messages
    after = following.input_messages
    if call.status == "error" or not before or not after or len(after) <= len(before):
        return
    changed = (at for indexes in differences(before, after) for at in indexes if at < len(before))
    if all(_keys(before[at]) == _keys(after[at]) for at in changed):
        reply = takewhile(lambda message: message.role == "assistant", after[len(before) :])
        call.output_messages = list(reply) or None


def _keys(message: Message) -> list[Hashable]:
    """Identify a message by what survives a replay, which may regroup calls or trim results."""
    if message.tool_calls:
        return [("call", call.name) for call in message.tool_calls]
    if message.role == "tool" and message.tool_call_id:
        return [("result", message.tool_call_id)]
    return [(message.role, (without_thinking(message).content or "").strip())]
