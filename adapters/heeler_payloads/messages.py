"""Reading a conversation, each message by its own shape.

Every provider's message is a role with some content. The content is text or a list of parts, and
calls may be among the parts or beside them. So one reader serves them all, and what it cannot place
is reported, since it may be a tool call.

An *entry* of a conversation is a message, or else an item: a call, a result or a thought that the
Responses API puts beside the messages.
"""

from collections.abc import Iterable
from typing import Any

from heeler.plugin import Message, Role, as_text, parse_json
from heeler_payloads import langchain, openai_chat, openai_responses
from heeler_payloads.content import citations_in, result_text
from heeler_payloads.conventions import mcp_failed
from heeler_payloads.providers import describe, may_be_a_call, read_part, readers_of
from heeler_payloads.reading import Reading
from heeler_payloads.values import Json, first, label, mapping, objects

ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "chatbot", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response"), "tool"),
}

_CONTENT_KEYS = ("content", "parts", "tool_calls", "toolCalls", "function_call", "blocks")
_PLAIN_KEYS = {"role", "content", "parts", "tool_calls", "tool_call_id", "name"}
_LANGCHAIN_KEYS = ("additional_kwargs", "response_metadata", "lc_kwargs")
# The keys under which a model's message has its reasoning, as text beside its content.
_THOUGHT_KEYS = ("reasoning_content", "reasoning", "thinking")
# The keys that are read, or known to hold no call. Any other that may hold calls is reported.
_KNOWN_KEYS = {
    "role", "content", "parts", "tool_calls", "toolCalls", "function_call", "executed_tools",
    "tool_call_id", "toolCallId", "tool_name", "tools", "functions", "tool_choice",
    "tool_call_error", "toolInvocations", "name", "status", "finish_reason", *_THOUGHT_KEYS,
}  # fmt: skip
# The keys under which a tool's message repeats the call that it answers.
_REPEATED_CALL_KEYS = {"function", "tool_call", "tool_args"}
# A key may hold calls if it starts with one of the prefixes, or is one of the keys for steps.
_CALL_KEY_PREFIXES = ("tool", "function", "parts", "blocks", "calls")
_STEP_KEYS = ("action", "actions", "steps", "intermediate_steps", "items", "contents")
# A part of a tool's message is a result of its own if its type has one of these words.
_RESULT_WORDS = ("result", "response", "output", "approval", "tool-error")


def read_messages(raw: Iterable[Any], role: Role = "user") -> Reading:
    """Read messages or items. ``role`` is that of plain text, and of a message that names none."""
    reading = Reading()
    for item in raw:
        read_message(item, reading, role)
    return reading


def read_prompt(raw: Iterable[Any], after: Iterable[Message] = ()) -> Reading:
    """Read a prompt, or the rest of one that opens with the messages ``after``.

    Steps and events from before its last reply belong to earlier model calls, and are dropped.
    """
    reading = Reading()
    reading.messages += after
    for item in raw:
        read_message(item, reading)
        if (reading.steps or reading.events) and is_by_model(item):
            reading.forget_steps_and_events()
    return reading


def read_message(raw: Any, reading: Reading, role: Role = "user") -> None:
    """Add one message, or one item that stands in place of a message, to a reading."""
    if isinstance(raw, str) and "additional_kwargs=" in raw:
        reading.malformed("a message was saved as it prints, and not as JSON")
    elif (message := _as_message(raw, role)) is not None:
        _read_by_role(message, reading)
    elif not isinstance(raw, dict):
        reading.unknown("an item that is not a message")
    elif readers_of(raw):
        _read_item(raw, reading)
    elif "type" not in raw or may_be_a_call(raw, by_model=True):
        reading.unknown(describe(raw) if "type" in raw else "an item with no role")


def read_tool_result(returned: Any) -> Message:
    """Read what a tool's span says that it returned.

    That may be the value itself, LangChain's message around it, or MCP's result with its flag.
    """
    value = parse_json(returned)
    fields = langchain.fields_of(value) if isinstance(value, dict) else None
    if fields and fields["role"] == "tool" and fields.get("tool_call_id"):
        return read_messages([fields]).messages[0]
    text = value if value is None or isinstance(value, str) else as_text(returned)
    return Message("tool", text, status="error" if mcp_failed(value) else None)


def is_message(value: Any) -> bool:
    """Recognise a message. People and log records have roles too, but they have no content."""
    if not isinstance(value, dict) or isinstance(value.get("messages"), list):
        return False
    if not isinstance(role := value.get("role"), str):
        if value.keys() <= {"role", "parts"}:  # Gemini's user may leave out the role
            return any(map(readers_of, objects(value.get("parts"))))
        return langchain.is_own_message(value)
    return role in ("assistant", "tool") or any(key in value for key in _CONTENT_KEYS)


def is_plain_message(value: Any) -> bool:
    """Recognise quickly the commonest message, which has no model, usage or finish reason."""
    return isinstance(value, dict) and "role" in value and value.keys() <= _PLAIN_KEYS


def is_entry(value: Any) -> bool:
    """Say whether a value is one entry of a conversation: a message, or an item beside them."""
    return is_message(value) or openai_responses.is_item(value)


def is_conversation(value: Any) -> bool:
    """Say whether a value is a list with a message or an item among its first few entries."""
    return isinstance(value, list) and any(map(is_entry, value[:3]))


def is_by_model(raw: Any) -> bool:
    """Say whether an entry is part of a reply, and not of what the client sent."""
    if openai_responses.is_item(raw):
        return openai_responses.is_models_item(raw)
    return role_of(raw) == "assistant"


def role_of(raw: Any) -> Role | None:
    """Return Heeler's name for a message's role, or None for an unknown role or no message."""
    message = _as_message(raw, "user")
    return ROLES.get(str(message["role"]).lower()) if message else None


def _as_message(raw: Any, role: Role) -> Json | None:
    """Return a message in the form that most providers share, or None for any other value.

    ``role`` is for plain text, and for a message that names none.
    """
    if isinstance(raw, str):
        return {"role": role, "content": raw}
    fields = raw if isinstance(raw, dict) else {}
    has_role = fields.get("role") is not None
    if has_role and fields.keys() <= _PLAIN_KEYS:
        return fields
    if openai_responses.is_item(fields):
        return None
    if has_role and not _has_langchain_keys(fields):
        return fields
    if "parts" in mapping(fields.get("content")):  # Gemini's own message, inside an event
        return _as_message(fields["content"], role)
    if (langchain_fields := langchain.fields_of(raw)) is not None:
        return langchain.as_chat_message(langchain_fields)
    if has_role:
        return fields
    is_block = fields.get("type") not in (None, "message") or fields.get("tool_use_id")
    if is_block or fields.keys().isdisjoint(_CONTENT_KEYS):
        return None
    return fields | {"role": "assistant" if fields.get("tool_calls") else role}


def _has_langchain_keys(message: Json) -> bool:
    """Say whether a message with a role is LangChain's.

    LlamaIndex has ``additional_kwargs`` too, but keeps its content in ``blocks``.
    """
    if "blocks" in message:
        return False
    if not message.keys().isdisjoint(_LANGCHAIN_KEYS):
        return True
    return message.get("type") not in (None, "message") and langchain.is_own_message(message)


def _read_item(item: Json, reading: Reading) -> None:
    """Read an item of the Responses API, or a part that stands where a message should."""
    if not openai_responses.is_item(item) or openai_responses.is_models_item(item):
        reading.continue_reply()
    read_part(item, reading)


def _read_by_role(message: Json, reading: Reading) -> None:
    if message["role"] is None:  # LangGraph's order to remove a message
        return
    role = ROLES.get(str(message["role"]).lower())
    if role is None:
        reading.unknown(f"a message with the role {message['role']!r}")
        return
    if not message.keys() <= _KNOWN_KEYS:
        _report_hidden_calls(message, role, reading)
    content = _content_of(message)
    if role == "tool" and not _lists_results(content):
        reading.begin(role)
        has_parts = content is message.get("parts")
        openai_chat.read_result(message, _text_of(content) if has_parts else content, reading)
    else:
        _read_ordinary_message(message, role, content, reading)


def _content_of(message: Json) -> Any:
    """Return a message's text or parts, from wherever its writer keeps them."""
    content = message.get("content")
    if parts := message.get("parts"):
        return parts
    if isinstance(content, dict) and "format" in content and "parts" in content:  # Mastra's
        return content["parts"]
    # The Vercel AI SDK kept calls here before it had parts.
    if "toolInvocations" in message and (calls := objects(message["toolInvocations"])):
        return [*({"type": "tool-invocation", "toolInvocation": call} for call in calls), content]
    return message.get("parts") if content is None else content


def _read_ordinary_message(message: Json, role: Role, content: Any, reading: Reading) -> None:
    """Read any message but one that is a single tool's result."""
    calls = openai_chat.listed_calls(message, reading)
    # The Responses API spreads one reply's thinking, words and calls over several items.
    is_item = message.get("type") == "message" and "stop_reason" not in message
    continues_reply = is_item and role == reading.role == "assistant" and not reading.has_words
    if calls:
        reading.begin("assistant", calls)
    elif not continues_reply:
        reading.begin(role)
    count_before = len(reading.messages)
    if role == "assistant":
        _read_models_content(message, content, reading)
    else:
        _read_content(content, reading)
    reading.end()
    if len(reading.messages) > count_before or (continues_reply and reading.messages):
        _copy_name_and_phase(message, reading.messages[-1])


def _read_models_content(message: Json, content: Any, reading: Reading) -> None:
    """Read a model's content, and what Chat Completions has beside it."""
    if "executed_tools" in message:
        openai_chat.read_executed_tools(message, reading)
    reading.think(label(message, *_THOUGHT_KEYS))
    content = content or openai_chat.words_beside_content(message) or content
    _read_content(content, reading)
    if notes := objects(message.get("annotations")):
        reading.say(None, citations_in(notes))
    if not content and not message.get("executed_tools"):
        reading.say("" if content == [] else None)  # a reply that says nothing is still a reply


def _copy_name_and_phase(message: Json, target: Message) -> None:
    """Copy the author's name, and whether the message is only commentary, to ``target``."""
    if target.role == "tool":
        return
    target.name = target.name or label(message, "name")
    phases = {label(message, "phase")}
    # LangChain keeps the phase in each block of text.
    for block in objects(message.get("content")):
        phases.add(label(block, "phase"))
    target.is_commentary = "commentary" in phases and phases <= {"commentary", None}


def _read_content(content: Any, reading: Reading) -> None:
    if isinstance(content, list):
        for part in content:
            if part is not None:
                read_part(part, reading)
    elif isinstance(content, dict):
        _read_object(content, reading)
    elif content is not None:
        if reading.role == "assistant" and str(content).startswith("data: {"):
            reading.unknown("a reply that was logged unparsed")
        reading.say(content)


def _read_object(content: Json, reading: Reading) -> None:
    """Read content that is one object, which is either a lone part or structured output.

    Structured output may have a key such as ``input`` or ``image`` too, so only words and calls are
    taken for parts.
    """
    kind = content.get("type") or (next(iter(content)) if len(content) == 1 else None)
    is_call = bool(kind) and may_be_a_call({"type": kind}, by_model=False)
    if (kind == "text" or is_call) and readers_of(content):
        read_part(content, reading)
        return
    has_call_key = any(str(key).lower().startswith(_CALL_KEY_PREFIXES) for key in content)
    has_call_fields = {"name", "arguments"} <= content.keys()
    if has_call_key or has_call_fields or "tool" in str(content.get("type")):
        reading.unknown("content that is an object with a call or parts")
    reading.say(content)


def _lists_results(content: Any) -> bool:
    """Tell a tool message whose parts are each a result from one whose content is the result."""
    return isinstance(content, list) and any(map(_is_result, objects(content)))


def _is_result(part: Json) -> bool:
    keys = (key for key, value in part.items() if value is not None)
    kind = str(part.get("type") or next(keys, "")).lower()
    if kind == "output_text" or "search" in kind:  # these are what a result holds
        return False
    return any(word in kind for word in _RESULT_WORDS) and bool(readers_of(part))


def _text_of(parts: Any) -> str | None:
    """Return the text of a result that an instrumentor wrote as a GenAI message of text parts."""
    texts = (result_text(first(part, "content", "text")) for part in objects(parts))
    return "\n".join(filter(None, texts)) or None


def _report_hidden_calls(message: Json, role: Role, reading: Reading) -> None:
    """Report a message with a familiar role that keeps calls where they would not be read."""
    unread = message.keys() - _KNOWN_KEYS
    if role == "tool":
        unread -= _REPEATED_CALL_KEYS
    for key in sorted(unread, key=str):
        value = message[key]
        is_steps = key in _STEP_KEYS and isinstance(value, list | dict)
        if value and (is_steps or str(key).lower().startswith(_CALL_KEY_PREFIXES)):
            reading.unknown(f"a message with the key {key!r}")
    if message.get("object") == "thread.message":
        reading.unknown("a message of the Assistants API, whose calls are in run steps")
    kind = str(message.get("type")).lower()
    has_calls = first(message, "tool_calls", "function_call")
    if role == "assistant" and ("call" in kind or "tool" in kind) and not has_calls:
        reading.unknown(f"a message of the type {message['type']!r}")
