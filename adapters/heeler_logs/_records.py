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
    is_entry,
    is_message,
    is_reply,
    read_messages,
    segments_in,
    stream_provider_of,
)
from heeler_payloads.messages import is_plain_message
from heeler_payloads.providers import readers_of
from heeler_payloads.values import Json, first, label, listed, mapping, objects

RUN_KEYS = ("trace_id", "run_id")

_DEPTH = 3  # how many levels deep a record is searched
# Keys such as "request", "request_body" and "model_kwargs".
_REQUEST_KEY = re.compile(r"(?:\w+_)?(?:request|body|params|kwargs)")
# Keys such as "response", "completions" and "output_text".
_REPLY_KEY = re.compile(
    r"(?:preferred_)?(?:response|output|completion|reply|generation)s?(?:_text|_messages?|_items)?"
)
# Keys such as "intermediate_steps" and "toolCalls", which list steps apart from the messages.
_STEPS_KEY = re.compile(
    r"(?:intermediate_?)?steps|spans|observations"
    r"|(?:tool|function)s?_?(?:calls?|called|uses?|used|results?|invocations?|history)",
    re.I,
)
# A request's system prompt may have the form of a message, and is read with its other parameters.
_SYSTEM_KEY = re.compile(r"system(?:_?instructions?)?|instructions", re.I)
_PROMPT_KEYS = ("input", "prompt", "contents")
# A logger's "message" and a benchmark's "task" are seldom what the user said.
_QUESTION_KEYS = (*_PROMPT_KEYS, *(key for key in QUESTION_KEYS if key not in ("message", "task")))
# A response repeats these parameters of its request.
_ECHOED_PARAMETERS = ("previous_response_id", "conversation", "instructions", "tools")
# In data for preference tuning, this is the reply that is not the run's.
_REJECTED_KEY = "non_preferred_output"
_CALL_TYPES = ("tool_use", "tool_call", "tool-call")
_NAME_KEYS = {"name", "tool", "tool_name", "function", "action"}
_CALL_KEYS = {
    "arguments", "args", "kwargs", "input", "tool_input", "result", "output", "observation",
}  # fmt: skip


@dataclass
class Logged:
    """The messages, replies and other fields that were found in one record."""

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
    """The record is a row of a provider's batch, and is billed as such."""
    time: datetime | None = None

    @property
    def metadata(self) -> Json:
        scalars = {k: v for k, v in scalars_of(self.fields).items() if not _SYSTEM_KEY.fullmatch(k)}
        return mapping(self.fields.get("metadata")) | scalars

    @property
    def parameters(self) -> Json:
        """What is known of the request, but for its prompt."""
        response = mapping(self.replies[0]) if self.replies else {}
        echoed = {key: response.get(key) for key in _ECHOED_PARAMETERS}
        known = echoed | {key: value for key, value in self.fields.items() if value is not None}
        # Only an id that OpenAI made means that it keeps the history. Any other is the user's own.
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
    if _is_response(record):  # which may have had its request written into it
        kept = ("id", "metadata", "messages", "request", *_PROMPT_KEYS, *SESSION_KEYS, *RUN_KEYS)
        own_id = {"id": label(record, "responseId", "response_id")}
        fields = own_id | {key: record[key] for key in kept if key in record}
        return _RecordSearch(fields | {"": record}).result()  # it is found under an empty key
    if is_entry(record):
        return Logged([record], is_line=True)
    if is_conversation(record):
        return Logged(record)
    if responses := streamed_responses(record):
        return logged_stream(responses, {})
    return _RecordSearch(record).result() if isinstance(record, dict) else None


def logged_stream(responses: list[Json], fields: Json) -> Logged:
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


def _is_response(value: Any) -> bool:
    """Tell a whole response from a message. Anthropic's response is both, and counts as one."""
    if not isinstance(value, dict) or is_plain_message(value):
        return False
    if not is_reply(value) or "parts" in mapping(value.get("content")):
        return False
    return not is_message(value) or anthropic.reply_in(value) is not None


def is_conversation(value: Any) -> bool:
    """Say whether a value is a list of messages, and not a list of responses.

    Gemini's SDK takes plain text among the messages.
    """
    opening = next((entry for entry in listed(value) if not isinstance(entry, str)), None)
    return is_entry(opening) and not all(map(_is_response, value))


def messages_of_reply(reply: Any) -> list[Message]:
    """Read the messages of a reply. One in a form that is not known has none."""
    found = reply if isinstance(reply, Reply) else as_reply(reply)
    return read_messages(found.entries or (), "assistant").messages if found else []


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


class _RecordSearch:
    """Classifies a record's fields by their shapes, and then works out how they fit together."""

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
        self._used_keys: set[str] = set()
        self._walk(record, "", _DEPTH)

    def result(self) -> Logged | None:
        logged = self._logged
        record = self._record
        logged.error = failure_in(record)
        logged.is_request = logged.is_request or bool(logged.replies)
        self._choose_messages()
        is_plain = self._add_plain_prompt()
        if not logged.messages and not logged.replies:
            return None
        logged.fields |= {key: value for key, value in record.items() if key not in self._used_keys}
        if _REJECTED_KEY in record:
            logged.fields[_REJECTED_KEY] = as_text(record[_REJECTED_KEY])
        if self._answers and not (logged.replies or logged.error):
            self._add_answer(is_plain=is_plain)
        _place_repeated_replies(logged)
        for path, steps in self._steps.items():
            if not _repeats_calls(steps, logged):
                self._report_unread(f"steps under {path!r}")
        is_alone = self._lone_messages and len(logged.messages) == 1 and not logged.replies
        has_more = logged.error or logged.unread
        has_id = label(logged.fields, *SESSION_KEYS, *RUN_KEYS)
        logged.is_line = bool(is_alone and (has_id or not has_more))
        return logged

    def _walk(self, holder: Json, prefix: str, depth: int) -> None:
        """Classify each field of an object. ``prefix`` is the object's path in the record."""
        # This parses strings of JSON, and leaves out fields that are empty or hold a reference.
        for key, value in unwrap(holder, lambda value: value is not holder).found.items():
            if key == _REJECTED_KEY or _SYSTEM_KEY.fullmatch(key):
                continue
            found_before = len(self._conversations) + len(self._logged.replies)
            self._classify(holder, key, value, prefix, depth)
            if len(self._conversations) + len(self._logged.replies) > found_before:
                self._used_keys.add(prefix + key)
            elif key in _QUESTION_KEYS and (key == "contents" or isinstance(holder[key], str)):
                self._questions.setdefault(key, holder)
            elif _REPLY_KEY.fullmatch(prefix + key):
                self._answers[key] = value if isinstance(value, list | dict) else holder[key]

    def _classify(self, holder: Json, key: str, value: Any, prefix: str, depth: int) -> None:
        """File a value as a reply, a conversation or steps, or else search inside it."""
        path = prefix + key
        replies = self._logged.replies
        is_reply_content = _REPLY_KEY.fullmatch(path) and _is_content(value)
        if _is_response(value):
            replies.append(value)
        elif responses := streamed_responses(value):
            replies += responses
        elif not isinstance(value, list | dict) or is_reply_content:
            return
        elif _are_steps(key, value) or (not prefix and _look_like_calls(value)):
            self._steps[path] = value
        elif is_entry(value) or is_conversation(value):
            self._take_conversation(holder, key, value, prefix)
        elif key == "tools":  # their definitions
            return
        elif isinstance(value, list) and key != "data" and all(map(_is_response, value)):
            replies += value
        elif _holds_records(value, depth - 1):
            self._report_unread(f"steps under {path!r}")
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
            self._report_unread("only one page of its items")

    def _choose_messages(self) -> None:
        """Make one conversation of those that were found.

        A record may repeat part of its conversation, or keep the prompt and the reply apart.
        """
        logged = self._logged
        found = _distinct(self._conversations)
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
        segments = list(segments_in(output))
        if is_one_reply and len(segments) == 1 and not logged.replies:
            logged.replies = [segments[0].reply]
        else:
            logged.messages = [*logged.messages, *output]

    def _add_plain_prompt(self) -> bool:
        """Take plain text as the user's message, and say whether that was done.

        Any log may have an ``input``, so the text counts only beside a reply or in a request.
        """
        logged = self._logged
        if logged.replies and not logged.messages:
            logged.messages = _prompt_within(logged.replies[-1])
        key = next((key for key in _QUESTION_KEYS if key in self._questions), None)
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
        self._used_keys.add(key)
        self._lone_messages.clear()
        return True

    def _add_answer(self, *, is_plain: bool) -> None:
        """Add a reply of which only the text or content was logged. Other forms give a gap."""
        logged = self._logged
        if is_by_model(logged.messages[-1]):
            return
        [(key, answer), *others] = self._answers.items()
        if others or is_plain or not (isinstance(answer, str) or _is_content(answer)):
            logged.replies = [self._answers]  # no reader knows this form, so it gives the gap
        else:
            logged.replies = [{"role": "assistant", "content": answer}]
            logged.fields.pop(key, None)
            # Plain text may be the final answer of a whole agent, and not one model's reply.
            logged.is_request = logged.is_request and not isinstance(answer, str)

    def _report_unread(self, what: str) -> None:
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
    """Put a page of items in order. OpenAI lists them newest first, unless it is asked not to."""
    first_of_call: dict[str, Any] = {}
    for item in page:
        if call_id := label(item, "call_id"):
            first_of_call.setdefault(call_id, item)
    calls_come_first = all(map(is_by_model, first_of_call.values()))
    has_result_first = not calls_come_first and any(map(is_by_model, page))
    has_reply_first = is_by_model(page[0]) and not is_by_model(page[-1])
    return page[::-1] if has_result_first or has_reply_first else page


def _prompt_within(response: Any) -> list[Any]:
    """Return the prompt that Gemini's SDK keeps in a response, before the calls that it ran."""
    history = automatic_history(response)
    reply = as_reply(response) if history else None
    in_reply = {id(content) for content in reply.entries or ()} if reply else set()
    return [content for content in history if id(content) not in in_reply]


def _place_repeated_replies(logged: Logged) -> None:
    """Replace each message that repeats a response with that response, which has the usage too.

    This applies only if the messages end with the last response: they were logged after the run.
    """
    if not (logged.replies and logged.messages and is_by_model(logged.messages[-1])):
        return
    segments = list(segments_in(logged.messages))
    replies = list(logged.replies)
    for segment in (segment for segment in reversed(segments) if segment.by_model):
        ending = fingerprint(messages_of_reply(segment.reply))[-1:]
        if not replies or not ending or ending != fingerprint(messages_of_reply(replies[-1]))[-1:]:
            break
        segment.entries[:] = [replies.pop()]
    if len(replies) < len(logged.replies):
        logged.messages = [entry for segment in segments for entry in segment.entries]
        logged.replies = []
        logged.is_request = False
        if replies:
            logged.unread = "the record has a reply that is not among its messages; log them all"


def _repeats_calls(steps: Any, logged: Logged) -> bool:
    """Say whether calls that are listed beside a conversation are all in it as well."""
    if not isinstance(steps, list):
        return False
    replies = [segment.reply for segment in segments_in(logged.messages) if segment.by_model]
    messages = [m for reply in replies + logged.replies for m in messages_of_reply(reply)]
    made = Counter(call.name for message in messages for call in message.tool_calls)
    return Counter(map(_tool_name, steps)) <= made


def _tool_name(step: Any) -> str:
    named = first(step, "function") or step
    return named if isinstance(named, str) else label(named, "name", "tool", "tool_name") or ""


def _holds_records(value: Any, depth: int = _DEPTH) -> bool:
    """Say whether a list has records with messages or replies of their own."""

    def has_messages(item: Any, depth: int) -> bool:
        if not isinstance(item, dict):
            return is_conversation(item)
        if _is_response(item) or stream_provider_of(item):
            return True
        return depth > 0 and any(has_messages(parse_json(v), depth - 1) for v in item.values())

    return any(has_messages(item, depth) for item in listed(value))


def _is_content(value: Any) -> bool:
    """Say whether a value is a message's content blocks, without the message around them."""
    parts = objects(value)
    return bool(parts) and parts == value and all(readers_of(p) and not is_entry(p) for p in parts)


def _look_like_calls(value: Any) -> bool:
    """Say whether a list has objects with a tool's name, and its arguments or result.

    Only a record's top-level fields are tested: deeper down, benchmarks list the calls they expect.
    """
    entries = () if is_conversation(value) else objects(value)
    return any(entry.keys() & _NAME_KEYS and entry.keys() & _CALL_KEYS for entry in entries)


def _are_steps(key: str, value: Any) -> bool:
    """Say whether a field lists steps apart from the messages, by its key or its items' types."""
    if is_conversation(value) and any(map(is_message, value)):
        return False
    is_typed = any(item.get("type") in _CALL_TYPES for item in objects(value))
    return is_typed or bool(_STEPS_KEY.fullmatch(key))
