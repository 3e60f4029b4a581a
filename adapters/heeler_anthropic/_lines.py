"""The lines of an agent's log: what each is, their order, and which agent wrote which.

There are three forms: Claude Code's session files, its ``stream-json`` output, and the fields of
the Claude Agent SDK's objects. In all of them a reply takes one line for each of its blocks.
"""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from heeler import HeelerError
from heeler.plugin import ToolRequest, Unwrapped, unwrap
from heeler_payloads import anthropic, is_conversation, is_message, read_messages
from heeler_payloads.values import Json, first, label, listed, mapping, time_of

_BOOKKEEPING_TYPES = (
    "api-request", "attachment", "call-started", "control_", "file-history-", "progress",
    "queue-operation", "stream_event", "summary", "tool_progress", "tool_use_summary", "tools-used",
)  # fmt: skip
# No other format has these keys or types.
_UNIQUE_KEYS = (
    "parentUuid", "leafUuid", "isSidechain", "parent_tool_use_id", "num_turns",
    "claude_code_version", "permissionMode",
)  # fmt: skip
_UNIQUE_TYPES = ("queue-operation", "file-history-snapshot", "api-request-route")
_SDK_OBJECT_FIELDS = ("parent_tool_use_id", "uuid", "model")
# These mark a message that Claude Code sent in the user's role, but no person wrote.
_SYNTHETIC_FLAGS = ("isMeta", "isCompactSummary", "isSynthetic")
# These are left out of a line's ``fields``.
_LARGE_KEYS = (
    "message", "content", "attachment", "rendered", "shape", "event", "data", "snapshot",
)  # fmt: skip
DELEGATING_TOOLS = ("Agent", "Task")
"""The new and the old name of the tool that starts a sub-agent."""


@dataclass
class Line:
    """A line's message, if it has one, with the fields that stand around it."""

    id: str
    message: Json | None
    fields: Json = field(default_factory=dict)
    time: datetime | None = None
    session: str | None = None
    is_unknown: bool = False

    @property
    def is_result(self) -> bool:
        return self.fields.get("type") == "result" or "num_turns" in self.fields

    @property
    def is_reply(self) -> bool:
        return label(self.message, "role") == "assistant"

    @property
    def first_block(self) -> Any:
        return next(iter(anthropic.blocks_of(self.message)), None)


def is_agent_line(value: Any) -> bool:
    if not isinstance(value, dict) or is_message(value) or "messages" in value:
        return False
    if "subtype" in value:
        return not value.keys().isdisjoint(("num_turns", "data", "session_id", "sessionId"))
    if (kind := label(value, "type")) is None:
        return "content" in value and not value.keys().isdisjoint(_SDK_OBJECT_FIELDS)
    if kind in ("user", "assistant"):
        return "message" in value or "content" in value
    return kind.startswith(_BOOKKEEPING_TYPES) or _is_new_bookkeeping(kind, value)


def is_from_claude_code(line: Json) -> bool:
    """Say whether a line has something that no other format has."""
    fields = line | mapping(line.get("data"))
    has_response = anthropic.reply_in(mapping(line.get("message"))) is not None
    return (
        has_response
        or line.get("type") in _UNIQUE_TYPES
        or not fields.keys().isdisjoint(_UNIQUE_KEYS)
    )


def unwrap_lines(record: Any) -> Unwrapped:
    """Find the lists of lines in a user's record. A line is itself found under the path ""."""
    if is_agent_line(record):
        return Unwrapped({"": [record]}, {})
    return unwrap(record, lambda value: any(map(is_agent_line, listed(value)[:2])))


def lines_in(record: Any) -> list[Json]:
    found = unwrap_lines(record).found.values()
    return [line for lines in found for line in lines if is_agent_line(line)]


def read_line(value: Any, line_id: str, *, strict: bool = True) -> Line:
    """Read a line, or a plain message that a user has logged among them, such as the prompt."""
    if is_message(value):
        return Line(line_id, value)
    if not is_agent_line(value):
        if strict:
            raise HeelerError("it is no line of Claude Code or of the Claude Agent SDK")
        return Line(line_id, None, is_unknown=True)
    if "subtype" in value:  # the SDK's objects keep the line itself under this key
        value = mapping(value.get("data")) | value
    fields = {key: item for key, item in value.items() if key not in _LARGE_KEYS}
    message = _message_in(value)
    if message and message["role"] == "user" and any(map(fields.get, _SYNTHETIC_FLAGS)):
        message = message | {"role": "system"}
    time = time_of(label(value, "timestamp", "written_at"))
    session = label(value, "sessionId", "session_id") or label(value.get("data"), "session_id")
    return Line(line_id, message, fields, time, session)


def in_order(lines: list[Line]) -> list[Line]:
    """Drop the lines that were logged twice, and sort by time if every message has one."""
    once: dict[str | int, Line] = {}
    for index, line in enumerate(lines):
        known = once.setdefault(label(line.fields, "uuid") or index, line)
        # A session file has a reply's final usage, where the live stream has not.
        if label(line.message, "stop_reason"):
            known.message = line.message
        known.fields = line.fields | known.fields
    kept = list(once.values())
    if all(line.time for line in kept if line.message or line.is_result):
        earliest = datetime.min.replace(tzinfo=UTC)
        kept.sort(key=lambda line: line.time or earliest)
    return kept


def join_replies(lines: list[Line]) -> list[Line]:
    """Join the lines of each reply, which share its id. Tool results may come between them."""
    whole: list[Line] = []
    reply = Line("", None)
    for line in lines:
        if line.message is None:
            continue
        reply_id = label(line.message, "id") if line.is_reply else None
        if reply_id and reply.message and reply_id == label(reply.message, "id"):
            reply.message = anthropic.extended(reply.message, line.message)
        else:
            whole.append(replace(line))
            if line.is_reply:
                reply = whole[-1]
    return whole


class SubAgents:
    """Sorts a run's lines into the main conversation and those of its sub-agents.

    A stream names the call that started each line's agent. A session file names the agent, and the
    call's result names it too. An old file names neither, so there the agent is found by its
    prompt.
    """

    def __init__(self, lines: list[Line]) -> None:
        self._reports: dict[str | None, Json] = {}
        """Claude Code's report on each sub-agent, by the id of the call that started it."""
        for line in lines:
            self._note_report(line)
        call_of = {label(report, "agentId"): call for call, report in self._reports.items()}
        self._threads: dict[str | None, list[Line]] = {}
        """Each agent's lines, by the id of its call if that is known. None is the main agent."""
        thread_of_line: dict[str | None, str | None] = {}
        for line in lines:
            thread = _thread_of(line.fields, thread_of_line)
            thread_of_line[label(line.fields, "uuid") or ""] = thread
            if line.message:
                key = call_of.get(thread, thread) if thread else None
                self._threads.setdefault(key, []).append(line)
        self._by_prompt: dict[str | None, list[str]] = {}
        for thread, own in self._threads.items():
            if thread and (prompt := label(own[0].first_block, "text")):
                self._by_prompt.setdefault(prompt, []).append(thread)

    def take_main(self) -> list[Line]:
        """Return the main agent's lines, or a sub-agent's if its file is read alone."""
        main = None if None in self._threads else next(iter(self._threads), None)
        return self._threads.pop(main, [])

    def take(self, request: ToolRequest) -> list[Line] | None:
        """Return the lines of the agent that a call started, or None if it started none.

        The list is empty if the call started an agent whose lines are not in the log.
        """
        prompt = label(request.arguments, "prompt")
        same_prompt = [t for t in self._by_prompt.get(prompt, ()) if t not in self._reports]
        for thread in (request.id, *same_prompt):
            if thread and thread in self._threads:
                return self._threads.pop(thread)
        delegates = request.name in DELEGATING_TOOLS and prompt is not None
        return [] if delegates or request.id in self._reports else None

    def lacks_steps(self, request: ToolRequest, lines: list[Line]) -> bool:
        """Say whether the agent that a call started may have done more than its lines show."""
        report = self._reports.get(request.id, {})
        if isinstance(made := report.get("totalToolUseCount"), int):
            return made > _count_calls(lines)
        if not lines:
            return True
        has_answered = lines[-1].is_reply and not _count_calls(lines[-1:])
        return report.get("status") == "async_launched" and not has_answered

    def have_unclaimed_calls(self) -> bool:
        """Say whether an agent that no call started has used tools."""
        return any(map(_count_calls, self._threads.values()))

    def _note_report(self, line: Line) -> None:
        """Note what a line says of a sub-agent: a report beside a result, or a stream's event."""
        fields = line.fields
        report = mapping(first(fields, "toolUseResult", "tool_use_result"))
        call_id = label(fields, "tool_use_id")
        if "agentId" in report or "totalToolUseCount" in report:
            self._reports.setdefault(label(line.first_block, "tool_use_id"), {}).update(report)
        elif str(fields.get("task_type")).endswith(("agent", "workflow", "teammate")) and call_id:
            self._reports.setdefault(call_id, {})
        elif fields.get("subtype") == "task_notification" and call_id in self._reports:
            self._reports[call_id]["totalToolUseCount"] = first(fields.get("usage"), "tool_uses")


def _thread_of(fields: Json, thread_of_line: dict[str | None, str | None]) -> str | None:
    """Return an id for the sub-agent that wrote a line, or None for the main agent.

    Old session files only flag a sub-agent's lines, so there a line goes with the one that it
    follows.
    """
    if not fields.get("isSidechain") or fields.get("parent_tool_use_id"):
        return label(fields, "parent_tool_use_id")
    before = thread_of_line.get(label(fields, "parentUuid"))
    return label(fields, "agentId") or before or label(fields, "uuid") or "sidechain"


def _count_calls(lines: list[Line]) -> int:
    replies = [line.message for line in join_replies(lines) if line.is_reply]
    return sum(len(message.tool_calls) for message in read_messages(replies).messages)


def _is_new_bookkeeping(kind: str, value: Json) -> bool:
    """Recognise a type of line that a later release added, if it cannot be a step."""
    in_session = "sessionId" in value or {"uuid", "session_id"} <= value.keys()
    if not in_session or "tool" in kind or "call" in kind:
        return False
    return not unwrap(value, lambda inner: is_message(inner) or is_conversation(inner)).found


def _message_in(value: Json) -> Json | None:
    if "type" not in value and "subtype" not in value:  # one of the SDK's objects
        role = "assistant" if "model" in value else "user"
        known: Json = {key: value[key] for key in ("model", "usage") if key in value}
        if role == "assistant":
            known |= {"id": value.get("message_id"), "stop_reason": value.get("stop_reason")}
        return known | {"role": role, "content": value["content"]}
    if value.get("type") not in ("user", "assistant"):
        return None
    if not isinstance(message := value.get("message"), dict):
        message = {"content": value.get("content", message)}
    return {"role": value["type"]} | message
