"""What a trace, or a step around others, was asked and what it answered."""

import re
from typing import Any

from heeler.plugin import Message, Span, as_text
from heeler_langfuse._generations import as_messages, unwrapped_arguments
from heeler_langfuse._messages import is_conversation, is_message, read_conversation
from heeler_otel._payloads import held_for_review, notes

_QUESTION_KEYS = (
    "messages", "input", "question", "query", "user_message", "user_input", "user_msg",
    "new_message", "message", "prompt", "task",
)  # fmt: skip
_ANSWER_KEYS = ("output", "answer", "final_output", "final_answer", "response", "reply", "messages")
_PYTHON_OBJECT = r"[A-Z][\w.]*\(\w*[=)]|<[\w.]+(?: object|>\Z)|\w+=['\"\[]|\{'|\[\{'"
# This step of LangChain's runs before any tool does. After another pause, some may have run.
_REVIEW = "HumanInTheLoopMiddleware.after_model"


def read_chain(span: Span, given: Any, returned: Any, *, speaks: bool) -> None:
    """Only a step that ``speaks`` for an agent has the user's words: others pass anything on."""
    if span.kind != "agent":
        span.input, span.output = given, returned
    if speaks:
        span.input_messages = span.input_messages or question(given)
        if span.status == "ok":
            span.output_messages = span.output_messages or answer(returned)
    span.events += [event for event in notes(returned) if event not in span.events]
    if span.status == "paused" and span.name == _REVIEW:
        span.events += held_for_review(given)


def question(given: Any) -> list[Message] | None:
    value = _under(unwrapped_arguments(given), _QUESTION_KEYS)
    if is_message(value):
        value = [value]
    if isinstance(value, list):
        users = [message for message in read_conversation(value)[0] if message.role == "user"]
        return users[-1:] or None
    return [Message("user", value)] if is_words(value) else None


def answer(returned: Any) -> list[Message] | None:
    if isinstance(returned, dict) and returned.get("structured_response") is not None:
        return [Message("assistant", as_text(returned["structured_response"]))]
    value = _under(returned, _ANSWER_KEYS)
    if is_words(value):
        return [Message("assistant", value)]
    if (raw := as_messages(value)) and (messages := read_conversation(raw[-1:])[0]):
        last = messages[-1]
        return [last] if last.role == "assistant" and last.content and not last.tool_calls else None
    return None


def holds_messages(value: Any) -> bool:
    inner = _under(value, _ANSWER_KEYS)
    return is_conversation(inner) or as_messages(inner) is not None


def is_words(value: Any) -> bool:
    return isinstance(value, str) and bool(value) and not re.match(_PYTHON_OBJECT, value)


def _under(value: Any, keys: tuple[str, ...]) -> Any:
    """Follow the first of the keys inwards, for as long as there is one."""
    while isinstance(value, dict) and not is_message(value):
        if (key := next((key for key in keys if value.get(key)), None)) is None:
            break
        value = value[key]
    return value
