"""Finding the messages and the completion in a log record, whatever their keys."""

import re
from dataclasses import dataclass, field
from typing import Any

from heeler.plugin import parse_json
from heeler_openai._messages import foreign_part, is_message, is_message_list

SESSION_KEYS = ("session_id", "conversation_id", "thread_id")
RUN_KEYS = ("trace_id", "run_id")

_DEPTH = 3
_CALL_TYPES = ("function_call", "custom_tool_call", "tool_use", "tool_call", "tool-call")
_REPLY_KEY = re.compile(r"(?:response|output|completion|reply|generation)s?(?:_text|_messages?)?")
_REFERENCE_KEY = re.compile(r"expected|ideal|reference|gold|ground_?truth|target|label", re.I)


@dataclass
class Logged:
    """What one record holds."""

    messages: list[Any] = field(default_factory=list)
    completions: list[dict[str, Any]] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)
    """The record's other fields, and those that stand beside its messages."""
    unread: str | None = None
    """Something in the record that may be a step, and is not Chat Completions."""
    reply_unread: bool = False
    """The last request was answered, in some other form."""

    @property
    def metadata(self) -> dict[str, Any]:
        own = self.fields.get("metadata")
        scalars = {k: v for k, v in self.fields.items() if isinstance(v, str | int | float)}
        return (own if isinstance(own, dict) else {}) | scalars


def is_completion(value: Any) -> bool:
    choices = _get(value, "choices")
    return isinstance(choices, list) and bool(choices) and is_message(_get(choices[0], "message"))


def find_chat(value: Any) -> Logged | None:
    """Return a record's chat, or None if it has none. Raise ValueError if it has several."""
    if is_message_list(value):
        return Logged(value, unread=_first_foreign(value))
    if is_completion(value):
        return Logged([], [value], {"id": value.get("id"), "metadata": value.get("metadata")})
    if not isinstance(value, dict):
        return None
    search = _Search(value)
    if not search.lists and not search.logged.completions:
        return None
    return search.conclude()


def failure(record: Any) -> Any:
    """Return the error that a record reports in place of a reply, if it does."""
    response = _get(record, "response")
    places = (record, response, _get(response, "body"))
    return next(filter(None, (_get(place, "error") for place in places)), None)


def nested_chats(record: Any) -> list[Any]:
    """Return the records that a wrapper such as ``{"data": [...]}`` holds."""
    lists = [v for v in record.values() if _holds_chats(v)] if isinstance(record, dict) else []
    return lists[0] if len(lists) == 1 else []


class _Search:
    def __init__(self, record: dict[str, Any]) -> None:
        self.logged = Logged()
        self.lists: dict[str, list[Any]] = {}
        self._replies: list[Any] = []
        self._record = record
        self._walk(record, "", _DEPTH)

    def conclude(self) -> Logged:
        logged = self.logged
        logged.messages = _one_conversation(self.lists)
        logged.fields |= {k: v for k, v in self._record.items() if k not in self.lists}
        logged.fields["error"] = logged.fields.get("error") or failure(self._record)
        answered = logged.completions or _get(logged.messages[-1], "role") == "assistant"
        if self._replies and not answered and not logged.fields["error"]:
            key, reply = self._replies[0]
            if isinstance(reply, str) and len(self._replies) == 1:
                logged.messages = [*logged.messages, {"role": "assistant", "content": reply}]
                logged.fields.pop(key, None)
            else:
                logged.reply_unread = True
        logged.unread = logged.unread or _first_foreign(logged.messages)
        return logged

    def _walk(self, record: dict[str, Any], prefix: str, depth: int) -> None:
        for key, recorded in record.items():
            value, path = parse_json(recorded), f"{prefix}{key}"
            if _REFERENCE_KEY.match(key) or not value:
                continue
            if is_message(value) or is_message_list(value):
                self.lists[path] = value if isinstance(value, list) else [value]
                self.logged.fields |= {k: v for k, v in record.items() if k != key}
            elif is_completion(value):
                self.logged.completions.append(value)
            elif isinstance(value, list) and all(map(is_completion, value)):
                self.logged.completions += value
            elif _are_calls(key, value) or _holds_chats(value, depth - 1):
                self.logged.unread = f"steps under {path!r}"
            elif isinstance(value, dict) and depth > 1:
                self._walk(value, f"{path}.", depth - 1)
            if not prefix and _REPLY_KEY.fullmatch(key) and not self._found_under(key):
                self._replies.append((key, value if isinstance(value, list | dict) else recorded))

    def _found_under(self, key: str) -> bool:
        return any(path == key or path.startswith(f"{key}.") for path in self.lists)


def _holds_chats(value: Any, depth: int = _DEPTH) -> bool:
    """Say whether a list has records with messages or completions of their own."""

    def has_chat(item: Any, depth: int) -> bool:
        if is_message_list(item) or is_completion(item):
            return True
        children = item.values() if isinstance(item, dict) and depth > 0 else ()
        return any(has_chat(child, depth - 1) for child in children)

    return isinstance(value, list) and any(has_chat(item, depth) for item in value)


def _are_calls(key: str, value: Any) -> bool:
    named = key.lower().replace("_", "") in ("toolcalls", "functioncalls")
    return isinstance(value, list) and (
        named or any(_get(item, "type") in _CALL_TYPES for item in value)
    )


def _one_conversation(lists: dict[str, list[Any]]) -> list[Any]:
    """A record may repeat part of its conversation, or keep the prompt and the reply apart."""
    longest = max(lists.values(), key=len, default=[])
    distinct = {
        path: part
        for path, part in lists.items()
        if part is longest or not all(item in longest for item in part)
    }
    if len(distinct) < 2:
        return longest
    replies = [path for path in distinct if any(map(_REPLY_KEY.fullmatch, path.split(".")))]
    if len(distinct) == 2 and len(replies) == 1:
        reply = distinct.pop(replies[0])
        [prompt] = distinct.values()
        if reply[0]["role"] == "assistant":
            return [*prompt, *reply]
    raise ValueError(f"it holds several conversations ({', '.join(lists)}); keep one per record")


def _first_foreign(messages: list[Any]) -> str | None:
    return next(filter(None, map(foreign_part, messages)), None)


def _get(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None
