"""A generation's input and output, read into a model call.

Langfuse keeps whatever an SDK, a framework or a user gives it. That is often a provider's payload,
but may be only a part of one, or have something added by one of Langfuse's own handlers.
"""

import re
from typing import Any

import heeler_payloads
from heeler.plugin import Message, Span, as_text
from heeler_langfuse._fields import decoded, decoded_mapping
from heeler_payloads import Reply, as_reply, is_conversation, is_entry, role_of, tool_names
from heeler_payloads.content import ATTACHMENTS
from heeler_payloads.providers import readers_of
from heeler_payloads.values import Json, first, in_snake_case, label, mapping

_TEXT_KEYS = ("completion", "text", "content")
_CALL_KEYS = ("tool_calls", "toolCalls", "function_call")
_HANDLER_KEYS = {"role", "content", "name", "tool_calls"}
# Gemini's own tools whose use shows only in a reply's metadata.
_GROUNDING_TOOLS = {
    "google_search", "google_search_retrieval", "google_maps", "url_context", "file_search",
    "retrieval",
}  # fmt: skip
_SCHEMA_KEYS = {"parameters", "input_schema", "function_declarations", "toolSpec"}
# A key such as "tool_calls" with a value that is not empty, or another mark of a call, in any text.
_LOOKS_LIKE_A_CALL = (
    r"(?i)(?:tool|function)[_-]?(?:calls?|use|name)\\?[\"']?\s*[:=]\s*+(?!\[\]|null|None)"
    r"|<tool_call>|ToolUseBlock\(|\"tool_use\"|\"arguments\":"
)


def read_prompt(call: Span, given: Any) -> list[Span]:
    """Fill in what a model was asked. Return a span for any documents new in the prompt."""
    given = unwrapped_arguments(given)
    is_request = isinstance(given, dict) and not is_entry(given)
    request = {k: decoded(v) for k, v in given.items()} if is_request else {"messages": given}
    prompt = heeler_payloads.prompt_of(request)
    if not any(isinstance(entry, str) or is_entry(entry) for entry in prompt):
        call.input = given
        heeler_payloads.describe_request(call, request)
        return []
    messages = [entry for entry in prompt if not _is_tool_definition(entry)]
    reading = heeler_payloads.read_prompt(repair_messages(messages))
    call.input_messages = reading.messages or None
    heeler_payloads.describe_request(call, request)
    offered = [decoded(entry["content"]) for entry in prompt if _is_tool_definition(entry)]
    if offered:
        call.tools_offered = tool_names(offered)
    offered_keys = {key for tool in offered for key in in_snake_case(tool)}
    if unseen := offered_keys & _GROUNDING_TOOLS:
        call.gaps["steps"] = (
            f"Gemini was offered {min(unseen)}, whose use Langfuse's LangChain handler does "
            "not record; check the run with heeler.capture()"
        )
    return reading.hand_over(call)


def read_reply(call: Span, returned: Any) -> list[Span]:
    """Fill in the reply, and return any steps that the provider took inside the call."""
    if (reply := reply_in(returned)) is not None:
        if reply.entries:
            reply.entries = repair_messages(reply.entries)
        return heeler_payloads.read_reply(call, reply)
    if returned is not None:
        text = as_text(returned)
        call.output_messages = [Message("assistant", text)]
        if re.search(_LOOKS_LIKE_A_CALL, text) and not _is_prose(returned):
            call.gaps["steps"] = (
                f"the output of the generation {call.name!r} may hold a tool call, in a shape that "
                "Heeler does not know; log the model's message as JSON"
            )
    return []


def reply_in(returned: Any) -> Reply | None:
    """Recognise a reply that was logged in whole or in part. Plain text and data are neither."""
    if isinstance(returned, str):
        return heeler_payloads.reply_in(returned)  # a stream, as the server sent it
    if (reply := as_reply(returned)) is not None:
        return reply
    if isinstance(returned, list):
        return _reply_in_list(returned)
    fields = mapping(returned)
    if is_entry(returned):  # the OpenAI wrapper logs a response's only item by itself
        return Reply([returned])
    if is_conversation(fields.get("output")):
        return as_reply(fields | {"object": "response"})
    if is_entry(fields.get("message")):
        return as_reply(fields["message"])
    text = first(fields, *_TEXT_KEYS)
    is_only_text = text is not None and fields.keys() <= {*_TEXT_KEYS, "reasoning", *_CALL_KEYS}
    if is_only_text or any(fields.get(key) for key in _CALL_KEYS):
        return as_reply(fields | {"role": "assistant", "content": text})
    return None


def _reply_in_list(returned: list[Any]) -> Reply | None:
    """Recognise a reply's calls, its parts or its choices, without what was around them."""
    head = mapping(returned[0]) if returned else {}
    if ("toolName" in head and "type" not in head) or isinstance(head.get("function"), dict):
        return Reply([{"role": "assistant", "tool_calls": returned}])
    # Structured output may have a key such as "text" or a type such as "file" too.
    is_typed = isinstance(head.get("type"), str) and head["type"] not in ATTACHMENTS
    is_keyed = not in_snake_case(head).keys().isdisjoint(("function_call", "tool_use"))
    if (is_typed or is_keyed) and readers_of(head):
        return Reply([{"role": "assistant", "content": returned}])
    return as_reply({"choices": returned}) if is_entry(head.get("message")) else None


def repair_messages(entries: list[Any]) -> list[Any]:
    """Undo what Langfuse's LangChain handlers do to messages."""
    return [_repaired_message(entry) if isinstance(entry, dict) else entry for entry in entries]


def _repaired_message(entry: Json) -> Json:
    # The JavaScript handler writes a tool's name as the role of its result.
    if {"role", "additional_kwargs"} <= entry.keys() and role_of(entry) is None:
        return entry | {"role": "tool", "name": entry["role"]}
    # The Python handler leaves out the type, which marks a message as LangChain's.
    has_blocks = isinstance(entry.get("content"), list) and entry.keys() <= _HANDLER_KEYS
    if entry.get("role") == "assistant" and (has_blocks or "invalid_tool_calls" in entry):
        return entry | {"type": "ai", "tool_calls": decoded(entry.get("tool_calls"))}
    return entry


def unwrapped_arguments(given: Any) -> Any:
    """Unwrap a function's input, which the decorator logs as ``args`` and ``kwargs``."""
    if not isinstance(given, dict) or given.keys() != {"args", "kwargs"}:
        return given
    positional = given["args"] or []
    named = decoded_mapping(given["kwargs"])
    if not positional:
        return named
    return positional[0] if len(positional) == 1 and not named else given


def _is_tool_definition(entry: Any) -> bool:
    """Recognise a tool on offer, which the LangChain handler lists as if it were a result."""
    if label(entry, "role") != "tool" or entry.get("tool_call_id"):
        return False
    offered = decoded_mapping(entry.get("content"))
    is_gemini_tool = not {*_GROUNDING_TOOLS, "code_execution"}.isdisjoint(in_snake_case(offered))
    return is_gemini_tool or "type" in offered or not _SCHEMA_KEYS.isdisjoint(offered)


def _is_prose(returned: Any) -> bool:
    """Tell an answer, which may talk about tool calls, from a repr or JSON that is cut off."""
    return isinstance(returned, str) and not re.match(r"\s*(?:[\[{<]|\w+[(=])", returned)
