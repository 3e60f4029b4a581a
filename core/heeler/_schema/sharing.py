"""Keeping each message of a run once in memory, however many spans repeat it.

Each prompt repeats the conversation so far, so a long run would grow with the square of its length.
A ``MessagePool`` replaces a span's lists of messages with equal lists that are made of messages,
and whole blocks of messages, which it has seen before. ``heeler._shared_list`` explains the blocks.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence, Sized
from itertools import zip_longest
from typing import Any

from heeler._json import dumps
from heeler._schema.spans import Message, Role, Span
from heeler._shared_list import BLOCK, PerBlock, SharedList, blocks_of, from_blocks

Path = tuple[str, ...]
"""Where a span has a list: the name of a field, and then the keys of any dicts inside it."""

PROMPT: Path = ("input_messages",)
_KINDS_WITH_STATE = ("agent", "llm", "custom")
"""The kinds of span whose input and output may be a conversation in an application's own form."""
_CONTENT_KEYS = ("content", "parts", "data", "kwargs", "call_id", "tool_calls")
# Roles, and the types that LangChain's messages and the Responses API's items have in their place.
_SPEAKERS = (
    "system", "developer", "user", "assistant", "model", "tool", "function",
    "human", "ai", "constructor", "function_call", "function_call_output", "request", "response",
)  # fmt: skip
_OPENING = 3
"""How many items are tried, since a trimmed prompt may open with, say, a model's reasoning."""
_DEEPEST = 3
"""The longest path at which a conversation is looked for."""
_FEW_SPANS = 16
_Block = tuple[Any, ...]


class MessagePool:
    """The messages that a run's spans have had so far, and the blocks that they were in.

    A list usually differs little from the last one at the same path, so it is compared with that
    one first. Only what is new there is looked up by its content.
    """

    def __init__(self) -> None:
        self._latest: dict[tuple[Path, int], _Block] = {}
        """By a path and a block's number, the block that the last list had there."""
        self._blocks: defaultdict[int, deque[_Block]] = defaultdict(lambda: deque(maxlen=4))
        """The latest full blocks, by the hash of their last message."""
        self._messages: dict[int, Any] = {}

    def share_in(self, span: Span) -> None:
        """Replace a span's conversations with equal ones that are made of the pool's messages."""
        for path, messages in list(conversations_in(span)):
            if not isinstance(messages, SharedList):
                set_at(span, path, self.share(messages, path))

    def share(
        self, messages: Sequence[Any], path: Path, copy: Callable[[Any], Any] | None = None
    ) -> Sequence[Any]:
        """Return an equal list. The pool keeps a ``copy`` of each message that is new to it."""
        blocks = []
        for number, block in enumerate(blocks_of(messages)):
            before = self._latest.get((path, number), ())
            if block is not before and block != before:
                before = self._latest[path, number] = self._shared_block(block, before, copy)
            blocks.append(before)
        return from_blocks(blocks)

    def _shared_block(
        self, block: _Block, before: _Block, copy: Callable[[Any], Any] | None
    ) -> _Block:
        alike = self._blocks[_hash(block[-1])] if len(block) == BLOCK else deque()
        for known in tuple(alike):  # another thread may add to it
            if known == block:
                return known
        messages = []
        for new, old in zip_longest(block, before[: len(block)]):
            if new is old or new == old:
                messages.append(old)
            else:
                messages.append(self._shared_message(copy(new) if copy else new))
        shared = tuple(messages)
        alike.appendleft(shared)
        return shared

    def _shared_message(self, message: Any) -> Any:
        known = self._messages.setdefault(_hash(message), message)
        return known if known == message else message


def share_messages(spans: Sequence[Span]) -> None:
    """Make the spans of one run share their messages."""
    if is_worth_sharing(spans):
        pool = MessagePool()
        for span in spans:
            pool.share_in(span)


def is_worth_sharing(spans: Sized) -> bool:
    """Say whether a run is long. A short one repeats little, and is quicker left as it is."""
    return len(spans) > _FEW_SPANS


def role_reader() -> Callable[[Span], set[Role]]:
    """Return a function that gives the roles in a span's prompt, for use on many spans of a run."""
    in_blocks = PerBlock[Message, set[Role]](lambda block: {message.role for message in block})
    return lambda span: set().union(*in_blocks(span.input_messages or ()))


def conversations_in(span: Span) -> Iterator[tuple[Path, Sequence[Any]]]:
    """Yield a span's prompt, and any messages that it holds in an application's own form.

    A tool's arguments and result, and what a retrieval found, are never taken for a conversation.
    """
    if span.input_messages:
        yield PROMPT, span.input_messages
    if span.kind in _KINDS_WITH_STATE:
        if span.input is not None:
            yield from _conversations(span.input, ("input",))
        if span.output is not None:
            yield from _conversations(span.output, ("output",))
        yield from _conversations(span.attributes, ("attributes",))


def _conversations(value: Any, path: Path) -> Iterator[tuple[Path, Sequence[Any]]]:
    if type(value) is dict and len(path) < _DEEPEST:
        for key, item in value.items():
            if type(item) in (dict, list, SharedList) and type(key) is str:
                yield from _conversations(item, (*path, key))
    elif is_conversation(value):
        yield path, value


def is_conversation(value: Any) -> bool:
    """Say whether a value is a list of objects that opens with a message.

    Any other data must stay the plain list that its owner and the checks expect.
    """
    if type(value) is not list:
        return type(value) is SharedList
    return any(map(_is_message, value[:_OPENING])) and set(map(type, value)) == {dict}


def _is_message(item: Any) -> bool:
    if type(item) is not dict or item.keys().isdisjoint(_CONTENT_KEYS):
        return False
    speaker = item.get("role") or item.get("type") or item.get("kind")
    return isinstance(speaker, str) and speaker in _SPEAKERS


def set_at(span: Span, path: Path, value: Any) -> None:
    setattr(span, path[0], with_value(getattr(span, path[0]), path[1:], value))


def with_value(holder: Any, keys: Sequence[str], value: Any) -> Any:
    """Return nested dicts with one value replaced. They may be a user's, so they are copied."""
    if not keys:
        return value
    return {**holder, keys[0]: with_value(holder[keys[0]], keys[1:], value)}


def _hash(message: Any) -> int:
    return hash(dumps(message))
