"""What a trace, or a step around others, was asked and what it answered."""

import re
from typing import Any

from heeler.plugin import ANSWER_KEYS, Message, Span, as_text
from heeler_langfuse._generations import mended, reply_in, unwrapped_arguments
from heeler_payloads import QUESTION_KEYS, is_reply, is_said, langgraph, read_messages

_QUESTION_KEYS = ("messages", *QUESTION_KEYS)
_ANSWER_KEYS = (*ANSWER_KEYS, "messages")
_PYTHON_OBJECT = r"[A-Z][\w.]*\(\w*[=)]|<[\w.]+(?: object|>\Z)|\w+=['\"\[]|\{'|\[\{'"


def read_chain(span: Span, given: Any, returned: Any, *, speaks: bool) -> None:
    """Only a step that ``speaks`` for an agent has the user's words: others pass anything on."""
    if span.kind != "agent":
        span.input, span.output = given, returned
    if speaks:
        span.input_messages = span.input_messages or question(given)
        if span.status == "ok":
            span.output_messages = span.output_messages or answer(returned)
    if isinstance(returned, dict) and "messages" in returned:
        span.events += [e for e in langgraph.notes_in(returned) if e not in span.events]
    langgraph.read_bad_ending(span, returned)
    # After a pause in another node, some of the calls may have run.
    if span.status == "paused" and span.name == langgraph.REVIEW_NODE:
        span.events += langgraph.held_for_review(given)


def question(given: Any) -> list[Message] | None:
    value = _under(unwrapped_arguments(given), _QUESTION_KEYS)
    if is_said(value):
        value = [value]
    if isinstance(value, list):
        users = [
            message for message in read_messages(mended(value)).messages if message.role == "user"
        ]
        return users[-1:] or None
    return [Message("user", value)] if is_words(value) else None


def answer(returned: Any) -> list[Message] | None:
    if isinstance(returned, dict) and returned.get("structured_response") is not None:
        return [Message("assistant", as_text(returned["structured_response"]))]
    value = _under(returned, _ANSWER_KEYS)
    if is_words(value):
        return [Message("assistant", value)]
    if (
        (reply := reply_in(value))
        and reply.said
        and (messages := read_messages(reply.said[-1:], "assistant").messages)
    ):
        last = messages[-1]
        return [last] if last.role == "assistant" and last.content and not last.tool_calls else None
    return None


def holds_messages(value: Any) -> bool:
    return reply_in(_under(value, _ANSWER_KEYS)) is not None


def is_words(value: Any) -> bool:
    return isinstance(value, str) and bool(value) and not re.match(_PYTHON_OBJECT, value)


def _under(value: Any, keys: tuple[str, ...]) -> Any:
    """Follow the first of the keys inwards, for as long as there is one."""
    while isinstance(value, dict) and not (is_said(value) or is_reply(value)):
        if (key := next((key for key in keys if value.get(key)), None)) is None:
            break
        value = value[key]
    return value
