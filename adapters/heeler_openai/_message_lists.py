"""Making one conversation of the lists of messages that a record has."""

import json
from collections import Counter
from typing import Any

from heeler import HeelerError
from heeler_openai._items import is_by_model, read_items
from heeler_openai._logged import Logged
from heeler_openai._messages import label
from heeler_openai._shapes import get
from heeler_openai._spans import read_reply


def one_conversation(lists: dict[str, list[Any]], reply_paths: list[str]) -> list[Any]:
    """A record may repeat part of its conversation, or keep the prompt and the reply apart."""
    longest = max(lists.values(), key=len, default=[])
    if len(lists) < 2:
        return longest
    known = set(map(_identity, longest))
    distinct = {
        path: part
        for path, part in lists.items()
        if part is longest or not known.issuperset(map(_identity, part))
    }
    if len(distinct) < 2:
        return longest
    replies = [path for path in reply_paths if path in distinct]
    if len(distinct) == 2 and len(replies) == 1:
        reply = distinct.pop(replies[0])
        [prompt] = distinct.values()
        if is_by_model(reply[0]):
            return [*prompt, *reply]
    raise HeelerError(f"it holds several conversations ({', '.join(lists)}); keep one per record")


def in_order(page: list[Any]) -> list[Any]:
    """The API lists items newest first, unless it is asked not to."""
    first_of_call: dict[str, Any] = {}
    for item in page:
        if call_id := get(item, "call_id"):
            first_of_call.setdefault(str(call_id), item)
    if first_of_call and any(map(is_by_model, page)):
        backwards = sum(not is_by_model(item) for item in first_of_call.values())
        if backwards or not is_by_model(page[0]):
            return page[::-1] if backwards else page
    return page[::-1] if is_by_model(page[0]) and not is_by_model(page[-1]) else page


def repeats_calls(steps: Any, logged: Logged) -> bool:
    """Say whether calls that are listed beside a conversation are all in it as well."""
    if not isinstance(steps, list):
        return False
    messages = read_items(logged.messages)
    for reply in logged.replies:
        messages += read_reply(reply).span.output_messages or []
    made: Counter[str | None] = Counter(c.name for message in messages for c in message.tool_calls)
    return not Counter(map(_tool_name, steps)) - made


def _tool_name(step: Any) -> str | None:
    named = get(step, "function") or step
    if isinstance(named, dict):
        return label(named, "name", "tool", "tool_name")
    return named if isinstance(named, str) else None


def _identity(message: Any) -> str:
    return json.dumps(message, sort_keys=True, default=str)
