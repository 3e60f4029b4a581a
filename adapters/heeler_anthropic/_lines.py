"""Logs with one message to a line, which Claude Code and the Claude Agent SDK write too."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from heeler.plugin import unwrap
from heeler_anthropic._blocks import Json, blocks_of, text_at
from heeler_anthropic._messages import is_message

_BOOKKEEPING = (
    "api-request", "attachment", "call-started", "control_", "file-history-", "progress",
    "queue-operation", "stream_event", "summary", "tool_progress", "tool_use_summary", "tools-used",
)  # fmt: skip
_OBJECT_FIELDS = ("parent_tool_use_id", "uuid", "model")
# Claude Code sends these in the user's name, but no person wrote them.
_NOT_THE_USERS = ("isMeta", "isCompactSummary", "isSynthetic")
_BULKY = ("message", "content", "attachment", "rendered", "shape", "event", "data", "snapshot")


@dataclass
class Line:
    """A message, or in an agent's log any other line, with the fields that stand around it."""

    id: str
    message: Json | None
    fields: Json = field(default_factory=dict)
    time: datetime | None = None
    of_agent: bool = False
    session: str | None = None

    @property
    def is_result(self) -> bool:
        return self.of_agent and (self.fields.get("type") == "result" or "num_turns" in self.fields)


def is_agent_line(value: Any) -> bool:
    """Recognise a line of a session file or of ``stream-json``, or an SDK object's fields."""
    if not isinstance(value, dict) or is_message(value) or "messages" in value:
        return False
    if "subtype" in value:
        return not value.keys().isdisjoint(("num_turns", "data", "session_id", "sessionId"))
    if (kind := text_at(value, "type")) is None:
        return "content" in value and not value.keys().isdisjoint(_OBJECT_FIELDS)
    if kind in ("user", "assistant"):
        return "message" in value or "content" in value
    return kind.startswith(_BOOKKEEPING) or _is_new_bookkeeping(kind, value)


def _is_new_bookkeeping(kind: str, value: Json) -> bool:
    """Each release adds kinds of line. One that may be a step is not passed over."""
    in_session = "sessionId" in value or {"uuid", "session_id"} <= value.keys()
    if not in_session or "tool" in kind or "call" in kind:
        return False
    return not unwrap(value, lambda v: is_message(v[0] if isinstance(v, list) else v)).found


def read_agent_line(value: Json, line_id: str) -> Line:
    fields = {key: item for key, item in value.items() if key not in _BULKY}
    message = _message_in(value)
    if message and any(map(fields.get, _NOT_THE_USERS)) and message["role"] == "user":
        message = message | {"role": "system"}
    time = _time(text_at(value, "timestamp", "written_at"))
    session = text_at(value, "sessionId", "session_id") or text_at(value.get("data"), "session_id")
    return Line(line_id, message, fields, time, of_agent=True, session=session)


def in_order(lines: list[Line]) -> list[Line]:
    """Drop what was logged twice, and go by the clock if every message has a time."""
    once: dict[Any, Line] = {}
    for index, line in enumerate(lines):
        key = text_at(line.fields, "uuid") if line.of_agent else None
        if known := once.get(key):
            # A session file has a reply's final usage, where the live stream has not.
            better = line.message if (line.message or {}).get("stop_reason") else known.message
            known.message, known.fields = better, line.fields | known.fields
        else:
            once[key or index] = line
    kept = list(once.values())
    if all(line.time for line in kept if line.message or line.is_result):
        never = datetime.min.replace(tzinfo=UTC)
        kept.sort(key=lambda line: line.time or never)
    return kept


def whole_messages(lines: list[Line]) -> list[Line]:
    """Join the lines of each reply: they share its id, and repeat its usage."""
    whole: list[Line] = []
    latest: dict[str | None, Json] = {}
    for line in lines:
        if (message := line.message) is None:
            continue
        is_reply = message.get("role") == "assistant"
        reply_id = text_at(message, "id") if is_reply else None
        if reply_id and reply_id in latest:
            _extend(latest[reply_id], message)
            continue
        message = message | {"content": list(blocks_of(message.get("content")))}
        # Tool results may come between the lines of a reply, but only in an agent's log.
        if is_reply or not line.of_agent:
            latest = {reply_id: message}
        whole.append(replace(line, message=message))
    return whole


def _extend(reply: Json, more: Json) -> None:
    """A line may also repeat the blocks before it."""
    content, blocks = reply["content"], blocks_of(more.get("content"))
    repeats = blocks[: len(content)] == content
    content += blocks[len(content) :] if repeats else [b for b in blocks if b not in content[-1:]]
    if more.get("stop_reason") or not reply.get("stop_reason"):
        reply |= {key: value for key, value in more.items() if value and key != "content"}


def _message_in(value: Json) -> Json | None:
    if "type" not in value and "subtype" not in value:
        role = "assistant" if "model" in value else "user"
        known = {key: value[key] for key in ("model", "usage", "stop_reason") if key in value}
        return known | {"role": role, "id": value.get("message_id"), "content": value["content"]}
    if value.get("type") not in ("user", "assistant"):
        return None
    if not isinstance(message := value.get("message"), dict):
        message = {"content": value.get("content", message)}
    return {"role": value["type"]} | message


def _time(text: str | None) -> datetime | None:
    try:
        time = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
