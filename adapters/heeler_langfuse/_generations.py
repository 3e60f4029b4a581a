"""A generation's input and output, read into a model call."""

import re
from typing import Any

from heeler.plugin import Message, Span, as_text
from heeler_langchain import _serialised as langchain
from heeler_langfuse._blocks import is_vercel_call
from heeler_langfuse._fields import Json, decoded, label, mapping, spelt
from heeler_langfuse._messages import is_conversation, is_message, read_conversation
from heeler_langfuse._usage import read_usage
from heeler_openai._completions import read_completion
from heeler_openai._responses import read_response

_PROMPT_KEYS = ("messages", "contents", "input", "prompt")
_SYSTEM_KEYS = ("system", "instructions", "system_instruction")
_TEXT_KEYS = ("completion", "text", "content")
_CALL_KEYS = ("tool_calls", "toolCalls", "function_call")
_BLOCK_TYPES = ("text", "thinking", "reasoning", "tool_use", "tool_call", "tool-call")
_LOOKS_LIKE_A_CALL = (
    r"(?i)(?:tool|function)[_-]?(?:calls?|use|name)\\?[\"']?\s*[:=]\s*+(?!\[\]|null|None)"
    r"|<tool_call>|ToolUseBlock\(|\"tool_use\"|\"arguments\":"
)


def read_prompt(call: Span, given: Any) -> None:
    given = unwrapped_arguments(given)
    request = given if isinstance(given, dict) and not is_message(given) else {}
    said = next((decoded(request[key]) for key in _PROMPT_KEYS if request.get(key)), given)
    if isinstance(said, list) and len(said) == 1 and not is_message(said[0]):
        said = said[0]  # LangChain wraps a prompt in a batch of one
    if is_message(said):
        said = [said]
    if is_conversation(said):
        messages = read_conversation(said)[0]
    elif isinstance(said, str):
        messages = [Message("user", said)]
    else:
        call.input = given
        return
    system = (request[key] for key in _SYSTEM_KEYS if isinstance(request.get(key), str))
    call.input_messages = [*(Message("system", text) for text in system), *messages]
    call.continues = bool(request.get("previous_response_id"))


def read_reply(call: Span, returned: Any) -> list[Span]:
    """Fill in the reply, and return any steps that the provider took inside the call."""
    body = mapping(returned)
    if body.get("choices") and isinstance(body["choices"], list):
        return read_completion(call, body)
    if body.get("object") == "response" or is_conversation(body.get("output")):
        return read_response(call, {"output": []} | body)
    if langchain.generation_in(body):
        langchain.read_result(call, body)
    elif (messages := as_messages(returned)) is not None:
        call.output_messages, why = read_conversation(messages)
        if why:
            call.gaps["steps"] = why
        _describe(call, spelt(body))
    elif returned is not None:
        text = as_text(returned)
        call.output_messages = [Message("assistant", text)]
        if re.search(_LOOKS_LIKE_A_CALL, text) and not _is_prose(returned):
            call.gaps["steps"] = (
                f"the output of the generation {call.name!r} may hold a tool call, in a shape that "
                "Heeler does not know; log the model's message as JSON"
            )
    return []


def as_messages(returned: Any) -> list[Any] | None:
    """Return the messages of a reply, given in whole or in part, or None for any other value."""
    if isinstance(returned, list):
        if is_conversation(returned):
            return returned
        return _from_list(returned)
    if not isinstance(returned, dict):
        return None
    if is_message(returned):
        return [returned]
    inner = (returned.get("candidates") or [returned])[0]
    for key in ("content", "message"):
        if isinstance(inner, dict) and is_message(inner.get(key)):
            return [inner[key]]
    said = next((returned[key] for key in _TEXT_KEYS if key in returned), None)
    only_said = said is not None and returned.keys() <= {*_TEXT_KEYS, "reasoning", *_CALL_KEYS}
    if only_said or "stop_reason" in returned or any(returned.get(key) for key in _CALL_KEYS):
        return [returned | {"role": "assistant", "content": said}]
    return None


def unwrapped_arguments(given: Any) -> Any:
    """The decorator logs a function's input as ``args`` and ``kwargs``."""
    if not isinstance(given, dict) or given.keys() != {"args", "kwargs"}:
        return given
    positional, named = given["args"] or [], mapping(given["kwargs"])
    if not positional:
        return named
    return positional[0] if len(positional) == 1 and not named else given


def _from_list(returned: list[Any]) -> list[Any] | None:
    first = returned[0] if returned and isinstance(returned[0], dict) else {}
    if is_vercel_call(first) or isinstance(first.get("function"), dict):
        return [{"role": "assistant", "tool_calls": returned}]
    if first.get("type") in _BLOCK_TYPES:
        return [{"role": "assistant", "content": returned}]
    return [first["message"]] if is_message(first.get("message")) else None


def _describe(call: Span, body: Json) -> None:
    facts = spelt(mapping(body.get("response_metadata"))) | body
    reason = label(facts.get("finish_reason") or facts.get("stop_reason"))
    call.finish_reason = call.finish_reason or reason
    used = body.get("usage_metadata") or body.get("usage")
    call.usage = call.usage or read_usage({"usage_details": used})


def _is_prose(returned: Any) -> bool:
    """An answer may talk about tool calls. A Python repr, or JSON that is cut off, is no talk."""
    return isinstance(returned, str) and not re.match(r"\s*(?:[\[{<]|\w+[(=])", returned)
