"""Each message once, out of model calls that replay the conversation so far."""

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
"""A message, and the model call that wrote it, if that call was recorded."""


class Conversation:
    """The messages of one thread, in order."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.lost_model_call = False
        self.strays: list[int] = []
        """The places of the tool results whose requests are not among the entries."""
        self._seen: dict[Hashable, int] = {}
        self._written: dict[Hashable, None] = {}
        self._replayed: dict[Hashable, int] = {}
        self._last_key: Hashable = None
        self._last_user_message: str | None = None
        self._prompt: Sequence[Message] = []
        self._occurrences: dict[Hashable, int] = {}
        """How often each key is in the prompt that was heard last."""

    def hear(self, span: Span, messages: Sequence[Message], *, own: bool = False) -> None:
        """Add what is new in a prompt. ``own`` says that none of it is from an earlier run."""
        fresh_from = 0 if span.continues else self._fresh_from(messages)
        occurrences = self._occurrences
        for stretch in self._take_prompt(messages, fresh_from):
            if stretch.start:
                own = own or any(map(self._replays_own_reply, self._written))
            for position, message in enumerate(
                messages[stretch.start : stretch.stop], stretch.start
            ):
                keys = _keys(message)
                is_repeat = position < fresh_from or message.role == "system"
                for key in keys:
                    occurrences[key] = count = occurrences.get(key, 0) + 1
                    is_repeat = is_repeat and count <= self._seen.get(key, 0)
                if is_repeat:
                    # What follows a reply of this run cannot come from an earlier one.
                    own = own or (keys[0] in self._written and self._replays_own_reply(keys[0]))
                    continue
                if own and message.tool_calls and span.kind == "llm":
                    self.lost_model_call = True
                self._add(span, message, keys, None, message.role == "assistant" and not own)

    def _take_prompt(self, messages: Sequence[Message], fresh_from: int) -> list[range]:
        """Return the stretches of a prompt that are to be read, and stop counting the old ones.

        What the last prompt had in the same place has been heard, and stays counted.
        """
        before, self._prompt = self._prompt, messages
        stretches = differences(before, messages)
        if stretches[-1].start > fresh_from or stretches[-1].start == 0:
            self._occurrences.clear()
            return [range(len(messages))]
        for stretch in stretches:
            for message in before[stretch.start : stretch.stop]:
                for key in _keys(message):
                    self._occurrences[key] -= 1
        return stretches

    def say(self, span: Span, iteration: int) -> None:
        """Add a model call's reply."""
        for message in span.output_messages or ():
            keys = _keys(message)
            for key in keys:
                self._written[key] = None
            self._add(span, message, keys, iteration, False)

    def _replays_own_reply(self, key: Hashable) -> bool:
        return self._occurrences.get(key, 0) > self._replayed.get(key, 0)

    def _fresh_from(self, messages: Sequence[Message]) -> int:
        """Return where a prompt is surely new, even if its words have been said before."""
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
        self, span: Span, message: Message, keys: list[Hashable], turn: int | None, replayed: bool
    ) -> None:
        for key in keys:
            self._seen[key] = self._seen.get(key, 0) + 1
            if replayed:
                self._replayed[key] = self._replayed.get(key, 0) + 1
        self._last_key = keys[-1]
        if message.role == "user":
            self._last_user_message = message.content
        elif message.role == "assistant" and message.content:
            message = without_thinking(message)
        self.entries.append((replace(message, span_id=span.id, replayed=replayed), turn))


def conversations(outline: Outline) -> dict[str | None, Conversation]:
    """Return each thread's conversation. The main thread always has one."""
    threads = {}
    for thread, calls in outline.threads.items():
        if thread != outline.main:
            threads[thread] = Conversation()
            _follow(threads[thread], calls, outline)
            if closer := _holder_of_last_results(calls[-1], thread, outline):
                threads[thread].hear(closer, closer.output_messages or [], own=True)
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


def _holder_of_last_results(call: Span, thread: str | None, outline: Outline) -> Span | None:
    """Return the sub-agent's span that has what came after its last model call, if one does."""
    around = outline.tree.ancestors(call)
    own = (span for span in around if thread in (span.id, outline.thread_of(span)))
    return next((span for span in own if span.continues and span.output_messages), None)


def _follow(conversation: Conversation, calls: list[Span], outline: Outline) -> None:
    for call, following in pairwise(calls):
        if call.output_messages is None:
            _recover_reply(call, following)
    for call in calls:
        conversation.hear(call, call.input_messages or [])
        conversation.say(call, outline.iterations[call.id])


def _recover_reply(call: Span, following: Span) -> None:
    """Take an unrecorded reply from the next prompt, where it would pass for replayed history."""
    before, after = call.input_messages, following.input_messages
    if call.status == "error" or not before or not after:
        return
    changed = (at for stretch in differences(before, after) for at in stretch if at < len(before))
    if len(after) > len(before) and all(_keys(before[at]) == _keys(after[at]) for at in changed):
        reply = takewhile(lambda message: message.role == "assistant", after[len(before) :])
        call.output_messages = list(reply) or None


def _keys(message: Message) -> list[Hashable]:
    """Identify a message by what survives a replay, which may regroup calls or trim results."""
    if calls := message.tool_calls:
        return [("call", calls[0].name)] if len(calls) == 1 else [("call", c.name) for c in calls]
    if message.role == "tool" and message.tool_call_id:
        return [("result", message.tool_call_id)]
    return [(message.role, (without_thinking(message).content or "").strip())]
