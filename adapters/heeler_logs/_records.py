"""Finding the conversation and the replies in one log record, whatever their keys.

A record is a transcript, a request, a reply, a request with its reply, or one message. Anything
else in it that may be a step is reported, and never passed over.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from heeler import HeelerError
from heeler.plugin import SESSION_KEYS, Message, ToolRequest, as_text, parse_json, unwrap
from heeler_logs._streams import automatic_history, streamed_responses
from heeler_payloads import (
    QUESTION_KEYS,
    Reply,
    anthropic,
    as_reply,
    is_by_model,
    is_message,
    is_reply,
    is_said,
    read_messages,
    streamer_of,
    turns_in,
)
from heeler_payloads.messages import is_plain_message
from heeler_payloads.providers import readers_of
from heeler_payloads.values import Json, first, label, listed, mapping, objects

RUN_KEYS = ("trace_id", "run_id")

_DEPTH = 3
_REQUEST_KEY = re.compile(r"(?:\w+_)?(?:request|body|params|kwargs)")
_REPLY_KEY = re.compile(
    r"(?:preferred_)?(?:response|output|completion|reply|generation)s?(?:_text|_messages?|_items)?"
)
_STEPS_KEY = re.compile(
    r"(?:intermediate_?)?steps|spans|observations"
    r"|(?:tool|function)s?_?(?:calls?|called|uses?|used|results?|invocations?|history)",
    re.I,
)
# A request's system prompt may have the form of a message, and is read with its other parameters.
_SYSTEM_KEY = re.compile(r"system(?:_?instructions?)?|instructions", re.I)
_PROMPT_KEYS = ("input", "prompt", "contents")
# A logger's "message" and a benchmark's "task" are seldom what the user said.
_ASKED_KEYS = (*_PROMPT_KEYS, *(key for key in QUESTION_KEYS if key not in ("message", "task")))
# A response repeats these parameters of its request.
_ECHOED_KEYS = ("previous_response_id", "conversation", "instructions", "tools")
_REJECTED = "non_preferred_output"
_CALL_TYPES = ("tool_use", "tool_call", "tool-call")
_TOOL_KEYS = {"name", "tool", "tool_name", "function", "action"}
_USE_KEYS = {
    "arguments", "args", "kwargs", "input", "tool_input", "result", "output", "observation",
}  # fmt: skip


@dataclass
class Logged:
    """What one record holds, wherever in the record it stood."""

    messages: list[Any] = field(default_factory=list)
    """The prompt or the transcript, in the provider's form."""
    replies: list[Any] = field(default_factory=list)
    """What the model said after those, as ``read_reply`` takes it."""
    fields: Json = field(default_factory=dict)
    """The record's other fields, and those that stand beside its messages."""
    error: Any = None
    unread: str | None = None
    """Why the record may have steps that are not among its messages."""
    is_request: bool = False
    """The messages were sent to a model, so the user's earlier turns among them are history."""
    is_line: bool = False
    """The record is one message of a conversation that is spread over many."""
    is_batched: bool = False
    time: datetime | None = None

    @property
    def metadata(self) -> Json:
        scalars = {k: v for k, v in scalars_of(self.fields).items() if not _SYSTEM_KEY.fullmatch(k)}
        return mapping(self.fields.get("metadata")) | scalars

    @property
    def parameters(self) -> Json:
        """What is known of the request, but for its prompt."""
        response = mapping(self.replies[0]) if self.replies else {}
        echoed = {key: response.get(key) for key in _ECHOED_KEYS}
        known = echoed | {key: value for key, value in self.fields.items() if value is not None}
        # The provider keeps the history only for a conversation of its own, and not the user's.
        conversation = known.pop("conversation")
        conversation = label(conversation, "id") or conversation
        if isinstance(conversation, str) and conversation.startswith("conv_"):
            known["conversation"] = conversation
        return known | {"tools": parse_json(known["tools"])}

    @property
    def session_id(self) -> str | None:
        return label(self.parameters, "conversation") or label(self.metadata, *SESSION_KEYS)


def find_logged(record: Any) -> Logged | None:
    """Return what a record says, or None if it has no message and no reply.

    Raise HeelerError if it has several conversations.
    """
    if is_response(record):  # which may have had its request written into it
        kept = ("id", "metadata", "messages", "request", *_PROMPT_KEYS, *SESSION_KEYS, *RUN_KEYS)
        own_id = {"id": label(record, "responseId", "response_id")}
        return _Search(own_id | {k: record[k] for k in kept if k in record} | {"": record}).result()
    if is_said(record):
        return Logged([record], is_line=True)
    if is_conversation(record):
        return Logged(record)
    if responses := streamed_responses(record):
        return replied(responses, {})
    return _Search(record).result() if isinstance(record, dict) else None


def replied(responses: list[Json], fields: Json) -> Logged:
    """Return what a stream says, given the fields that were logged around its pieces."""
    fields = fields | {"id": label(responses[0], "id", "response_id")}
    return Logged(_prompt_within(responses[-1]), list(responses), fields, is_request=True)


def failure_in(record: Any) -> Any:
    """Return the error that a record reports in place of a reply, if it does."""
    fields = mapping(record)
    response = parse_json(fields.get("response"))
    places = [fields, response, parse_json(first(response, "body"))]
    places += (value for value in fields.values() if label(value, "type") == "error")
    if error := next(filter(None, (first(place, "error", "Error") for place in places)), None):
        return error
    status = first(response, "status_code")
    return f"HTTP status {status}" if isinstance(status, int) and status >= 400 else None


def inner_records(record: Any) -> list[Any]:
    """Return the records that a list holds, or a wrapper such as ``{"data": [...]}``."""
    if isinstance(record, list):
        return record
    lists = [value for value in mapping(record).values() if _holds_records(value)]
    return lists[0] if len(lists) == 1 else []


def is_response(value: Any) -> bool:
    """Tell a whole response from a message. Only Anthropic's is both."""
    if not isinstance(value, dict) or is_plain_message(value):
        return False
    if not is_reply(value) or "parts" in mapping(value.get("content")):
        return False
    return not is_message(value) or anthropic.reply_in(value) is not None


def is_conversation(value: Any) -> bool:
    """Gemini's SDK takes plain text among the messages. A list of responses is no conversation."""
    opening = next((entry for entry in listed(value) if not isinstance(entry, str)), None)
    return is_said(opening) and not all(map(is_response, value))


def said_in(reply: Any) -> list[Message]:
    """Read what a reply says. One in a form that is not known says nothing."""
    found = reply if isinstance(reply, Reply) else as_reply(reply)
    return read_messages((found and found.said) or (), "assistant").messages


def fingerprint(messages: list[Message]) -> list[Any]:
    """Return what is equal in two copies of some messages, such as a reply and its replay."""
    return [
        list(map(call_key, message.tool_calls)) or (message.role, message.content)
        for message in messages
        if message.role != "system"
    ]


def call_key(call: ToolRequest) -> tuple[str | None, ...]:
    return call.id, call.name, as_text(parse_json(call.arguments))


def scalars_of(fields: Any) -> Json:
    return {k: v for k, v in mapping(fields).items() if isinstance(v, str | int | float)}


class _Search:
    """Sorts the fields of a record by their shapes, and then works out how they fit together."""

    def __init__(self, record: Json) -> None:
        self._record = record
        self._logged = Logged()
        self._conversations: dict[str, list[Any]] = {}
        self._lone_messages: set[str] = set()
        self._steps: dict[str, Any] = {}
        self._questions: dict[str, Json] = {}
        """The objects that have plain text under a key for a prompt, by that key."""
        self._answers: dict[str, Any] = {}
        """What the record has under a key for a reply that is no message and no response."""
        self._taken: set[str] = set()
        self._walk(record, "", _DEPTH)

    def result(self) -> Logged | None:
        logged, record = self._logged, self._record
        logged.error = failure_in(record)
        logged.is_request = logged.is_request or bool(logged.replies)
        self._choose_messages()
        is_plain = self._add_plain_prompt()
        if not logged.messages and not logged.replies:
            return None
        logged.fields |= {key: value for key, value in record.items() if key not in self._taken}
        if _REJECTED in record:
            logged.fields[_REJECTED] = as_text(record[_REJECTED])
        if self._answers and not (logged.replies or logged.error):
            self._add_answer(is_plain=is_plain)
        _place_repeated_replies(logged)
        for path, steps in self._steps.items():
            if not _repeats_calls(steps, logged):
                self._report(f"steps under {path!r}")
        is_alone = self._lone_messages and len(logged.messages) == 1 and not logged.replies
        has_more = logged.error or logged.unread
        is_placed = label(logged.fields, *SESSION_KEYS, *RUN_KEYS)
        logged.is_line = bool(is_alone and (is_placed or not has_more))
        return logged

    def _walk(self, holder: Json, prefix: str, depth: int) -> None:
        # This parses strings of JSON, and leaves out fields that are empty or hold a reference.
        for key, value in unwrap(holder, lambda value: value is not holder).found.items():
            if key == _REJECTED or _SYSTEM_KEY.fullmatch(key):
                continue
            known = len(self._conversations) + len(self._logged.replies)
            self._sort(holder, key, value, prefix, depth)
            if len(self._conversations) + len(self._logged.replies) > known:
                self._taken.add(prefix + key)
            elif key in _ASKED_KEYS and (key == "contents" or isinstance(holder[key], str)):
                self._questions.setdefault(key, holder)
            elif _REPLY_KEY.fullmatch(prefix + key):
                self._answers[key] = value if isinstance(value, list | dict) else holder[key]

    def _sort(self, holder: Json, key: str, value: Any, prefix: str, depth: int) -> None:
        path, replies = prefix + key, self._logged.replies
        if is_response(value):
            replies.append(value)
        elif responses := streamed_responses(value):
            replies += responses
        elif not isinstance(value, list | dict) or (
            _REPLY_KEY.fullmatch(path) and _is_content(value)
        ):
            return
        elif _are_steps(key, value) or (not prefix and _look_like_calls(value)):
            self._steps[path] = value
        elif is_said(value) or is_conversation(value):
            self._take_conversation(holder, key, value, prefix)
        elif key == "tools":  # their definitions
            return
        elif isinstance(value, list) and key != "data" and all(map(is_response, value)):
            replies += value
        elif _holds_records(value, depth - 1):
            self._report(f"steps under {path!r}")
        elif isinstance(value, dict) and depth > 1:
            self._walk(value, f"{path}.", depth - 1)

    def _take_conversation(self, holder: Json, key: str, value: Any, prefix: str) -> None:
        logged = self._logged
        if isinstance(value, dict):
            self._lone_messages.add(prefix + key)
            value = [value]
        elif _REQUEST_KEY.fullmatch(prefix.partition(".")[0]):
            logged.is_request = True
        is_page = holder.get("object") == "list"
        self._conversations[prefix + key] = _oldest_first(value) if is_page else value
        logged.fields |= {name: beside for name, beside in holder.items() if name != key}
        if holder.get("has_more") is True:
            self._report("only one page of its items")

    def _choose_messages(self) -> None:
        """A record may repeat part of its conversation, or keep the prompt and the reply apart."""
        logged, found = self._logged, _distinct(self._conversations)
        outputs = [
            path
            for path, messages in found.items()
            if any(map(_REPLY_KEY.fullmatch, path.split("."))) and is_by_model(messages[0])
        ]
        output = found.pop(outputs[0]) if len(outputs) == 1 else []
        if len(found) > 1:
            paths = ", ".join(self._conversations)
            raise HeelerError(f"it holds several conversations ({paths}); keep one per record")
        logged.messages = next(iter(found.values()), [])
        if not output:
            return
        is_one_reply = outputs[0] in self._lone_messages or logged.is_request
        turns = list(turns_in(output))
        if is_one_reply and len(turns) == 1 and not logged.replies:
            logged.replies = [turns[0].reply]
        else:
            logged.messages = [*logged.messages, *output]

    def _add_plain_prompt(self) -> bool:
        """Any log may have an ``input``, so text counts only beside a reply or in a request."""
        logged = self._logged
        if logged.replies and not logged.messages:
            logged.messages = _prompt_within(logged.replies[-1])
        key = next((key for key in _ASKED_KEYS if key in self._questions), None)
        if key is None or (logged.messages and not is_by_model(logged.messages[0])):
            return False
        holder = self._questions[key]
        model = holder.get("model") if key in _PROMPT_KEYS and not self._answers else None
        asks_a_model = isinstance(model, str) and "embed" not in model
        if not (logged.replies or logged.messages or asks_a_model):
            return False
        logged.messages = [{"role": "user", "content": holder[key]}, *logged.messages]
        logged.fields |= holder
        del logged.fields[key]
        self._taken.add(key)
        self._lone_messages.clear()
        return True

    def _add_answer(self, *, is_plain: bool) -> None:
        """A log may keep only a reply's words, or its content. Any other form gives a gap."""
        logged = self._logged
        if is_by_model(logged.messages[-1]):
            return
        [(key, answer), *others] = self._answers.items()
        if others or is_plain or not (isinstance(answer, str) or _is_content(answer)):
            logged.replies = [self._answers]
        else:
            logged.replies = [{"role": "assistant", "content": answer}]
            logged.fields.pop(key, None)
            # Words alone may as well be those of a whole agent, given the whole conversation.
            logged.is_request = logged.is_request and not isinstance(answer, str)

    def _report(self, what: str) -> None:
        why = f"the record has {what}, so tool calls may be missing; log each step as a message"
        self._logged.unread = self._logged.unread or why


def _distinct(conversations: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Drop the lists of messages that only repeat part of the longest."""
    if len(conversations) < 2:
        return dict(conversations)
    texts = {
        path: {json.dumps(message, sort_keys=True, default=str) for message in messages}
        for path, messages in conversations.items()
    }
    longest = max(conversations, key=lambda path: len(conversations[path]))
    return {
        path: messages
        for path, messages in conversations.items()
        if path == longest or not texts[path] <= texts[longest]
    }


def _oldest_first(page: list[Any]) -> list[Any]:
    """OpenAI lists a conversation's items newest first, unless it is asked not to."""
    first_of_call: dict[str, Any] = {}
    for item in page:
        if call_id := label(item, "call_id"):
            first_of_call.setdefault(call_id, item)
    if first_of_call and any(map(is_by_model, page)):
        results_come_first = not all(map(is_by_model, first_of_call.values()))
        if results_come_first or not is_by_model(page[0]):
            return page[::-1] if results_come_first else page
    return page[::-1] if is_by_model(page[0]) and not is_by_model(page[-1]) else page


def _prompt_within(response: Any) -> list[Any]:
    """Return the prompt that Gemini's SDK keeps in a response, before the calls that it ran."""
    history = automatic_history(response)
    reply = as_reply(response) if history else None
    ran = {id(content) for content in (reply and reply.said) or ()}
    return [content for content in history if id(content) not in ran]


def _place_repeated_replies(logged: Logged) -> None:
    """Put each response in the place of the message that repeats it, since it says more.

    Messages that already end with the last response were logged after the run.
    """
    if not (logged.replies and logged.messages and is_by_model(logged.messages[-1])):
        return
    turns, replies = list(turns_in(logged.messages)), list(logged.replies)
    for turn in (turn for turn in reversed(turns) if turn.by_model):
        said = fingerprint(said_in(turn.reply))[-1:]
        if not replies or not said or said != fingerprint(said_in(replies[-1]))[-1:]:
            break
        turn.entries[:] = [replies.pop()]
    if len(replies) < len(logged.replies):
        logged.messages = [entry for turn in turns for entry in turn.entries]
        logged.replies, logged.is_request = [], False
        if replies:
            logged.unread = "the record has a reply that is not among its messages; log them all"


def _repeats_calls(steps: Any, logged: Logged) -> bool:
    """Say whether calls that are listed beside a conversation are all in it as well."""
    if not isinstance(steps, list):
        return False
    replies = [turn.reply for turn in turns_in(logged.messages) if turn.by_model] + logged.replies
    made = Counter(call.name for reply in replies for m in said_in(reply) for call in m.tool_calls)
    return Counter(map(_tool_name, steps)) <= made


def _tool_name(step: Any) -> str:
    named = first(step, "function") or step
    return named if isinstance(named, str) else label(named, "name", "tool", "tool_name") or ""


def _holds_records(value: Any, depth: int = _DEPTH) -> bool:
    """Say whether a list has records with messages or replies of their own."""

    def has_messages(item: Any, depth: int) -> bool:
        if not isinstance(item, dict):
            return is_conversation(item)
        if is_response(item) or streamer_of(item):
            return True
        return depth > 0 and any(has_messages(parse_json(v), depth - 1) for v in item.values())

    return any(has_messages(item, depth) for item in listed(value))


def _is_content(value: Any) -> bool:
    parts = objects(value)
    return bool(parts) and parts == value and all(readers_of(p) and not is_said(p) for p in parts)


def _look_like_calls(value: Any) -> bool:
    """Only a record's own fields are asked: deeper down, benchmarks list the calls they expect."""
    entries = () if is_conversation(value) else objects(value)
    return any(entry.keys() & _TOOL_KEYS and entry.keys() & _USE_KEYS for entry in entries)


def _are_steps(key: str, value: Any) -> bool:
    if is_conversation(value) and any(map(is_message, value)):
        return False
    is_typed = any(item.get("type") in _CALL_TYPES for item in objects(value))
    return is_typed or bool(_STEPS_KEY.fullmatch(key))
