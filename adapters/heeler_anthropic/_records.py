"""Finding the prompt and the responses in a log record, whatever their keys."""

from dataclasses import dataclass, field
from typing import Any

from heeler import HeelerError
from heeler.plugin import parse_json, unwrap
from heeler_anthropic._blocks import Json, blocks_of, is_call, is_known, text_at
from heeler_anthropic._lines import is_agent_line
from heeler_anthropic._messages import is_message, is_response
from heeler_anthropic._streams import events_in, is_event, response_of

_PROMPT_KEYS = ("prompt", "input", "question", "query", "user_message")
_REPLY_KEYS = ("response", "output", "completion", "reply", "answer")
_BATCH_FAILURES = ("canceled", "expired")


@dataclass
class Logged:
    """What one record holds."""

    id: str
    metadata: Json
    request: Json = field(default_factory=dict)
    """The system prompt and the thread, where they stand beside the messages."""
    messages: list[Any] = field(default_factory=list)
    responses: list[Json] = field(default_factory=list)
    error: Any = None
    usage: Any = None
    unread: str | None = None


def is_conversation(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return is_message(first) or is_agent_line(first)


def is_api_error(value: Any) -> bool:
    return text_at(value, "type") == "error" and isinstance(value.get("error"), dict)


def is_wanted(value: Any) -> bool:
    whole = is_conversation(value) or bool(events_in(value))
    return whole or is_event(value) or is_message(value) or is_api_error(value)


def inner_records(record: Any) -> list[Any]:
    """Return the records that a wrapper such as ``{"calls": [...]}`` holds."""
    lists = record.values() if isinstance(record, dict) else ()
    return [
        item
        for items in lists
        if isinstance(items, list) and items and not is_wanted(items)
        if unwrap(items[0], is_wanted).found
        for item in items
    ]


def holder_of(record: Any, path: str) -> Json:
    """Return the object in which a value that ``unwrap`` found stands."""
    for key in path.split(".")[:-1]:
        record = parse_json(record.get(key)) if isinstance(record, dict) else None
    return record if isinstance(record, dict) else {}


def read_record(record: Any, record_id: str) -> Logged:
    found, metadata = unwrap(record, is_wanted)
    fields = record if isinstance(record, dict) and "" not in found else {}
    if not found:
        metadata = {k: v for k, v in fields.items() if isinstance(v, str | int | float)}
    logged = Logged(record_id, metadata, error=_failure(fields), usage=fields.get("usage"))
    logged.metadata.pop("system", None)
    # The longest first, since the others may only repeat parts of it.
    for path, value in sorted(found.items(), key=lambda item: _rank(item[1])):
        if is_api_error(value):
            logged.error = value
        elif events := events_in(value):
            logged.responses.append(response_of(events))
        else:
            _take(logged, value if isinstance(value, list) else [value], holder_of(record, path))
    if not (logged.messages or logged.responses or logged.error):
        raise HeelerError("it has no Anthropic messages and no response")
    _take_plain_text(logged, fields)
    said = (*logged.messages, *logged.responses)
    if inner_records(fields) or (fields.get("tool_calls") and not any(map(has_calls, said))):
        logged.unread = "the record has steps beside its messages, which were not read"
    return logged


def has_calls(message: Any) -> bool:
    return isinstance(message, dict) and any(map(is_call, blocks_of(message.get("content"))))


def _rank(value: Any) -> tuple[bool, int]:
    items = value if isinstance(value, list) else [value]
    return text_at(items[0], "role") == "assistant", -len(items)


def _take(logged: Logged, items: list[Any], holder: Json) -> None:
    replies = text_at(items[0], "role") == "assistant"
    if all(map(is_response, items)) or (replies and len(items) == 1):
        logged.responses += [item for item in items if item not in logged.responses[-1:]]
    elif not logged.messages:
        logged.messages = items
        logged.request = {key: holder.get(key) for key in ("system", "thread")}
    elif items in (logged.messages[: len(items)], logged.messages[-len(items) :]):
        return
    elif replies:
        logged.messages = [*logged.messages, *items]
    else:
        raise HeelerError("it holds several conversations; keep one per record")


def _take_plain_text(logged: Logged, fields: Json) -> None:
    """A log may keep only the words of the prompt, or only the content of the reply."""
    if not logged.messages:
        prompt = text_at(fields, *_PROMPT_KEYS)
        logged.messages = [{"role": "user", "content": prompt}] if prompt else []
    elif not (logged.responses or logged.error) and text_at(logged.messages[-1], "role") == "user":
        reply = next(filter(None, map(fields.get, _REPLY_KEYS)), None)
        if isinstance(reply, list | str) and all(map(is_known, blocks_of(reply))):
            logged.responses = [{"role": "assistant", "content": reply}]
        elif reply:
            logged.unread = "the record's response is not a message, content blocks or text"


def _failure(fields: Json) -> Any:
    result = fields.get("result")
    if (outcome := text_at(result, "type")) in _BATCH_FAILURES:
        return f"the batch's request was not processed: {outcome}"
    return fields["result"].get("error") or outcome if outcome == "errored" else fields.get("error")
