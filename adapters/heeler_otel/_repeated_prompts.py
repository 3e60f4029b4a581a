"""Reading only what a model call's prompt adds to the one before it.

Each prompt repeats the conversation so far, so prompts are most of an export, and reading each in
full takes time that grows with the square of the run. While the spans of one trace are translated,
the latest prompt is kept with its messages. A prompt that opens with it shares those messages, so
code that corrects the prompt of one span alone must copy them first.

Nothing is kept from one trace to the next, since a user may change a trace's messages.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from heeler.plugin import Message, Span

# For each form of prompt: the prefix with which the next prompt may start, and its messages.
_latest: ContextVar[dict[str, tuple[Any, list[Message]]] | None] = ContextVar(
    "latest prompts", default=None
)


@contextmanager
def sharing_prompts() -> Iterator[None]:
    """Let the spans that are translated inside this block share the messages of their prompts."""
    token = _latest.set({})
    try:
        yield
    finally:
        _latest.reset(token)


def split_prompt(recorded: Any, form: str) -> tuple[list[Message], Any]:
    """Return the messages that a prompt is known to open with, and the rest of it, still unread.

    The prompt and its rest are a list, or the JSON of one. ``form`` names the way in which it is
    read, since only prompts that are read in the same way give the same messages.
    """
    latest = _latest.get()
    if latest and form in latest:
        opening, messages = latest[form]
        if type(opening) is type(recorded) is str and recorded.startswith(opening):
            return messages, "[" + recorded[len(opening) :].lstrip()
        if type(recorded) is list and recorded[: len(opening)] == opening:
            return messages, recorded[len(opening) :]
    return [], recorded


def keep_prompt(span: Span, recorded: Any, form: str, messages: list[Message]) -> None:
    """Keep a prompt for the next one, if reading it gave nothing but these messages."""
    latest = _latest.get()
    # Some APIs spread a reply over several items, so the next prompt might add to a last reply.
    if latest is None or span.kind != "llm" or not messages or messages[-1].role == "assistant":
        return
    if type(recorded) is list:
        latest[form] = recorded, messages
    elif type(recorded) is str and recorded.startswith("[") and recorded.endswith("]"):
        latest[form] = recorded[:-1] + ",", messages  # a longer list has "," in place of "]"
