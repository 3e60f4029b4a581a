"""Finding the messages and the replies in a log record, whatever their keys."""

import re
from typing import Any

from heeler.plugin import as_text, parse_json
from heeler_openai._items import Json, first_foreign, is_by_model
from heeler_openai._logged import Logged
from heeler_openai._message_lists import in_order, one_conversation, repeats_calls
from heeler_openai._messages import is_message
from heeler_openai._shapes import get, is_conversation, is_piece, is_reply, output_of
from heeler_openai._stream_logs import streamed_replies

_DEPTH = 3
_CALL_TYPES = ("tool_use", "tool_call", "tool-call")
_REPLY_KEY = re.compile(
    r"(?:preferred_)?(?:response|output|completion|reply|generation)s?(?:_text|_messages?|_items)?"
)
_REFERENCE_KEY = re.compile(r"expected|ideal|reference|gold|ground_?truth|target|label", re.I)
_STEPS_KEY = re.compile(
    r"(?:intermediate_?)?steps|spans|observations"
    r"|(?:tool|function)s?_?(?:calls?|called|uses?|used|results?|invocations?|history)",
    re.I,
)
_TOOL_KEYS = {"name", "tool", "tool_name", "function", "action"}
_USE_KEYS = {
    "arguments",
    "args",
    "kwargs",
    "input",
    "tool_input",
    "result",
    "output",
    "observation",
}
_REJECTED = "non_preferred_output"
_REQUEST_KEYS = ("messages", "input", "prompt", "request")


def find_chat(value: Any) -> Logged | None:
    """Return a record's chat, or None if it has none. Raise HeelerError if it has several."""
    if is_conversation(value):
        return Logged(value, unread=first_foreign(value))
    if replies := streamed_replies(value):
        return Logged([], replies, {"id": replies[0].get("id")})
    if not isinstance(value, dict):
        return None
    if is_reply(value):  # which may have had its request written into it
        request = {key: value[key] for key in _REQUEST_KEYS if key in value}
        value = request | {"id": value.get("id"), "metadata": value.get("metadata"), "": value}
    return _Search(value).conclude()


def failure(record: Any) -> Any:
    """Return the error that a record reports in place of a reply, if it does."""
    response = parse_json(get(record, "response"))
    places = (record, response, parse_json(get(response, "body")))
    if error := next(filter(None, (get(place, "error") for place in places)), None):
        return error
    status = get(response, "status_code")
    return f"HTTP status {status}" if isinstance(status, int) and status >= 400 else None


def nested_chats(record: Any) -> list[Any]:
    """Return the records that a wrapper such as ``{"data": [...]}`` holds."""
    lists = [v for v in record.values() if _holds_chats(v)] if isinstance(record, dict) else []
    return lists[0] if len(lists) == 1 else []


class _Search:
    def __init__(self, record: Json) -> None:
        self._logged = Logged()
        self._lists: dict[str, list[Any]] = {}
        self._steps: dict[str, Any] = {}
        self._answers: list[tuple[str, Any]] = []
        self._plain_request: tuple[str, Json] | None = None
        self._record = record
        self._taken: set[str] = set()
        self._walk(record, "", _DEPTH)

    def conclude(self) -> Logged | None:
        logged, record = self._logged, self._record
        replies = [path for path in self._lists if any(map(_REPLY_KEY.fullmatch, path.split(".")))]
        logged.messages = one_conversation(self._lists, replies)
        is_plain = self._add_plain_prompt()
        if not logged.messages and not logged.replies:
            return None
        logged.fields |= {key: value for key, value in record.items() if key not in self._taken}
        logged.fields["error"] = logged.fields.get("error") or failure(record)
        if _REJECTED in record:
            logged.fields[_REJECTED] = as_text(record[_REJECTED])
        if self._answers and not (logged.replies or logged.fields["error"]):
            self._add_answer(is_plain=is_plain)
        outputs = [item for reply in logged.replies for item in output_of(reply)]
        logged.unread = first_foreign([*logged.messages, *outputs]) or logged.unread
        for path, steps in self._steps.items():
            if not repeats_calls(steps, logged):
                logged.unread = logged.unread or f"steps under {path!r}"
        return logged

    def _add_plain_prompt(self) -> bool:
        """Any log may have an ``input``, so text counts only beside a reply or in a request."""
        if self._plain_request is None:
            return False
        logged, (key, holder) = self._logged, self._plain_request
        if logged.messages and not is_by_model(logged.messages[0]):
            return False
        model = holder.get("model")
        is_request = isinstance(model, str) and "embed" not in model and not self._answers
        if not (logged.replies or logged.messages or is_request):
            return False
        logged.messages = [{"role": "user", "content": holder[key]}, *logged.messages]
        logged.fields |= {name: value for name, value in holder.items() if name != key}
        self._taken.add(key)
        return True

    def _add_answer(self, *, is_plain: bool) -> None:
        logged, (key, answer) = self._logged, self._answers[0]
        if is_by_model(logged.messages[-1]):
            return
        if isinstance(answer, str) and len(self._answers) == 1 and not is_plain:
            logged.messages = [*logged.messages, {"role": "assistant", "content": answer}]
            logged.fields.pop(key, None)
        else:
            logged.reply_unread = True

    def _walk(self, holder: Json, prefix: str, depth: int) -> None:
        for key, recorded in holder.items():
            value, path = parse_json(recorded), f"{prefix}{key}"
            if not value or _REFERENCE_KEY.match(key) or key == _REJECTED:
                continue
            if key in ("input", "prompt") and isinstance(recorded, str):
                is_text = not is_conversation(value)
                self._plain_request = self._plain_request or ((key, holder) if is_text else None)
            known = len(self._lists) + len(self._logged.replies)
            self._look_at(holder, key, value, path, depth)
            if prefix:
                continue
            if len(self._lists) + len(self._logged.replies) > known:
                self._taken.add(key)
            elif _REPLY_KEY.fullmatch(key):
                self._answers.append((key, value if isinstance(value, list | dict) else recorded))

    def _look_at(self, holder: Json, key: str, value: Any, path: str, depth: int) -> None:
        logged = self._logged
        if is_reply(value):
            logged.replies.append(value)
        elif replies := streamed_replies(value):
            logged.replies += replies
        elif not isinstance(value, list | dict):
            return
        elif _are_steps(key, value) or (depth == _DEPTH and _look_like_calls(value)):
            self._steps[path] = value
        elif is_message(value) or is_conversation(value):
            listed = value if isinstance(value, list) else [value]
            self._lists[path] = in_order(listed) if holder.get("object") == "list" else listed
            logged.fields |= {k: v for k, v in holder.items() if k != key}
            if holder.get("has_more") is True:
                logged.unread = "only one page of its items"
        elif isinstance(value, list) and key != "data" and all(map(is_reply, value)):
            logged.replies += value
        elif _holds_chats(value, depth - 1):
            logged.unread = f"steps under {path!r}"
        elif isinstance(value, dict) and depth > 1:
            self._walk(value, f"{path}.", depth - 1)


def _holds_chats(value: Any, depth: int = _DEPTH) -> bool:
    """Say whether a list has records with messages or replies of their own."""

    def has_chat(item: Any, depth: int) -> bool:
        if is_conversation(item) or is_reply(item) or is_piece(item):
            return True
        children = item.values() if isinstance(item, dict) and depth > 0 else ()
        return any(has_chat(child, depth - 1) for child in children)

    return isinstance(value, list) and any(has_chat(item, depth) for item in value)


def _look_like_calls(value: list[Any] | Json) -> bool:
    """Only a record's own fields are asked: deeper down, benchmarks list the calls they expect."""
    entries = (
        (item for item in value if isinstance(item, dict)) if not is_conversation(value) else ()
    )
    return any(entry.keys() & _TOOL_KEYS and entry.keys() & _USE_KEYS for entry in entries)


def _are_steps(key: str, value: list[Any] | Json) -> bool:
    if is_conversation(value) and any(map(is_message, value)):
        return False
    typed = isinstance(value, list) and any(get(item, "type") in _CALL_TYPES for item in value)
    return typed or bool(_STEPS_KEY.fullmatch(key))
