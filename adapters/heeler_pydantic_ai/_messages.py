"""Pydantic AI's messages as Heeler's, whether they are its objects or their JSON.

The hook meets objects and the converter meets JSON, so every field is read through ``field``. A
part of a kind that is not known may be a call, so it gives the gap ``steps``.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import heeler_payloads
from heeler.plugin import Citation, Message, ResultStatus, Span, Usage, as_text, snapshot
from heeler_payloads import Reading, mcp_failed, set_service_tier
from heeler_payloads.providers import read_part
from heeler_pydantic_ai import _native_tools
from heeler_pydantic_ai._native_tools import MCP, provider_name_for

_BINARY = "[binary]"
DEFAULT_OUTPUT_TOOL = "final_result"
"""With several output tools, this and an underscore begin the name of each."""
ACCEPTED = "Final result processed."
"""What an output tool returns for the call that became the run's answer."""
_RETRIES = ("retry-prompt", "retry-feedback")
PART_KINDS = (
    *_RETRIES, "builtin-tool-call", "builtin-tool-return", "capability", "capability-load-delta",
    "compaction", "file", "instruction", "instruction-baseline", "instruction-delta",
    "instruction-digest", "model-settings-delta", "speech", "system-prompt", "text", "thinking",
    "tool-availability-delta", "tool-call", "tool-return", "user-prompt",
)  # fmt: skip

_STATUSES: dict[str, ResultStatus] = {
    "success": "ok",
    "denied": "denied",
    "failed": "error",
    "retried": "error",
    "interrupted": "error",
}
# In version 1, only the result's text may show that a call was denied or skipped.
OUTCOME_BY_TEXT = {
    "The tool call was denied.": "denied",
    "Tool not executed - a final result was already processed.": "skipped",
}
_OUTPUT_TOOL_RESULTS = (
    ACCEPTED, "Output tool not used - ", "Output tool processed, ", "Result tool not used - ",
    "Output not used as the final result - ",
)  # fmt: skip

CUT_SHORT = ("incomplete", "interrupted")
"""The states of a response that did not reach its end."""


def read_prompt(history: list[Any], parameters: Any) -> Reading:
    reading = Reading()
    if instructions := _instructions(history, parameters):
        reading.messages.append(Message("system", snapshot(instructions)))
    for message in history:
        read_message(_as_sent(message), reading)
    return reading


def read_response(span: Span, response: Any) -> list[Span]:
    """Fill in a model call, and return the steps that the provider took inside it."""
    details = field(response, "provider_details")
    ending = label(response, "finish_reason")
    span.model = label(response, "model_name") or span.model
    span.response_id = label(response, "provider_response_id", "provider_request_id", "vendor_id")
    span.finish_reason = label(details, "finish_reason") or ending
    # Pydantic AI knows the finish reasons of more providers than assembly does.
    if ending == "error":
        span.status = "error"
        span.error = f"the reply ended with {span.finish_reason!r}"
    elif ending in ("length", "content_filter"):
        span.status = "incomplete"
    span.usage = read_usage(field(response, "usage"))
    set_service_tier(span.usage, label(details, "service_tier"))
    if state := field(response, "state"):
        span.attributes["state"] = snapshot(state)
    reading = Reading()
    read_message(response, reading)
    span.output_messages = reading.messages
    return reading.hand_over(span)


def read_message(message: Any, reading: Reading) -> None:
    is_reply = field(message, "kind") == "response"
    count_before = len(reading.messages)
    reading.begin("assistant" if is_reply else "user")
    for part in _native_tools.searches_first(list(field(message, "parts")), _kind_and_arguments):
        if (kind := field(part, "part_kind")) not in PART_KINDS:
            reading.unknown(f"a part of the unknown kind {kind!r}")
        elif is_reply:
            _read_reply_part(kind, part, reading)
        else:
            reading.messages += _request_part(part)
    if is_reply and len(reading.messages) == count_before:
        reading.say("")


def read_result(part: Any) -> Iterator[Message]:
    """Yield the message for a tool's result. A skipped call has none, and stays a mere request."""
    ending = outcome(part)
    if ending == "skipped":
        return
    status = _STATUSES.get(ending)
    content = field(part, "content")
    if status == "ok" and mcp_failed(content):
        status = "error"
    yield Message(
        "tool",
        result_text(content),
        tool_call_id=label(part, "tool_call_id"),
        name=label(part, "tool_name"),
        status=status,
    )


def read_usage(used: Any) -> Usage | None:
    if used is None or field(used, "unmeasured_requests"):
        return None
    stated = used if isinstance(used, dict) else snapshot(vars(used))
    return heeler_payloads.read_usage(stated, includes_cache=True)


def tools_offered(parameters: Any, provider: str | None) -> list[str] | None:
    """Return the tools in a request's parameters, without its output tools."""
    if field(parameters, "function_tools") is None:
        return None
    return [name for name in _tool_names(parameters, provider) if name]


def field(holder: Any, *names: str) -> Any:
    """Return the first of these fields that is set, of an object or a dict.

    Several names are tried because releases rename fields.
    """
    for name in names:
        if isinstance(holder, dict):
            value = holder.get(name)
        elif isinstance(getattr(type(holder), name, None), property):
            continue  # an old name that is kept as a property warns of its use
        else:
            value = getattr(holder, name, None)
        if value is not None:
            return value
    return None


def label(holder: Any, *names: str) -> str | None:
    """Return a field that is a name or an id. In a saved history, it may be any value."""
    value = field(holder, *names)
    return None if value is None else as_text(snapshot(value))


def arguments(call: Any) -> Any:
    recorded = snapshot(field(call, "args") or {})
    if isinstance(recorded, dict) and recorded.keys() in ({"args_json"}, {"args_dict"}):
        [recorded] = recorded.values()  # as the earliest releases wrapped them
    return recorded


def outcome(part: Any) -> str:
    """Say how the call that a part answers ended, such as "success", "denied" or "retried"."""
    if field(part, "part_kind") == "retry-prompt":
        return "retried"
    if (recorded := field(part, "outcome")) not in (None, "success"):
        return str(recorded)
    words = field(part, "content")
    return OUTCOME_BY_TEXT.get(words, "success") if isinstance(words, str) else "success"


def user_text(content: Any) -> str:
    """Return the words of a prompt, which may be a list that has files too."""
    items: Iterable[Any] = content if isinstance(content, list | tuple) else [content]
    texts = [item if isinstance(item, str) else field(item, "content") for item in items]
    words = [snapshot(text) for text in texts if isinstance(text, str)]
    return _BINARY if content and not words else "\n".join(words)


def result_text(value: Any) -> str:
    """Return a result as text. Pydantic AI's own rendering would exhaust an iterator."""
    value = value.return_value if _is_a(value, "ToolReturn") else value
    return "" if value is None else as_text(snapshot(_without_binary(value)))


def is_output_tool(name: Any, result: Any = None) -> bool:
    """Recognise a tool that only carries the answer, by its default name or by what it returns."""
    has_default_name = f"{name}_".startswith(f"{DEFAULT_OUTPUT_TOOL}_")
    return has_default_name or (isinstance(result, str) and result.startswith(_OUTPUT_TOOL_RESULTS))


def deferred_calls(output: Any) -> list[dict[str, Any]] | None:
    """Return the calls that wait, if a run's output is the JSON of a ``DeferredToolRequests``."""
    match output:
        case {"calls": list(external), "approvals": list(unapproved)}:
            calls = external + unapproved
        case {"tool_calls": list(older), "tool_defs": dict()}:  # before version 1
            calls = older
        case _:
            return None
    are_calls = all(isinstance(call, dict) and "tool_name" in call for call in calls)
    return calls if calls and are_calls else None


def _instructions(history: list[Any], parameters: Any) -> str | None:
    if parts := getattr(parameters, "instruction_parts", None):
        return "\n\n".join(part.content for part in parts)
    requests = (message for message in reversed(history) if field(message, "kind") == "request")
    return next((field(request, "instructions") for request in requests), None)


def _as_sent(message: Any) -> Any:
    """Return a message without the searches that Pydantic AI adds from Gemini's metadata.

    Those are never sent back to the model.
    """
    parts = field(message, "parts")
    sent = [p for p in parts if not _has_made_up_id(p) or field(p, "tool_name") == "code_execution"]
    return message if len(sent) == len(parts) else {"kind": "response", "parts": sent}


def _has_made_up_id(part: Any) -> bool:
    is_native = str(field(part, "part_kind")).startswith("builtin-")
    return is_native and str(field(part, "tool_call_id")).startswith("pyd_ai_")


def _kind_and_arguments(part: Any) -> tuple[Any, Any]:
    kind = str(field(part, "part_kind"))
    if kind.startswith("builtin-"):
        kind = field(part, "tool_name")
    return kind, field(part, "args")


def _read_reply_part(kind: str, part: Any, reading: Reading) -> None:
    details = field(part, "provider_details")
    if kind in ("text", "speech"):
        is_commentary = field(details, "phase") == "commentary"
        if reading.has_words and reading.message.is_commentary != is_commentary:
            reading.begin("assistant")
        reading.say(_text_of(part), list(_citations(part)))
        reading.message.is_commentary = is_commentary
    elif kind == "thinking":
        reading.think(_text_of(part))
    elif kind == "file":
        reading.attach(_BINARY)
    elif kind == "tool-call":
        name = label(part, "tool_name")
        call_id = label(part, "tool_call_id")
        reading.call(name, arguments(part), call_id, label(details, "namespace"))
    elif kind == "tool-return":
        for result in read_result(part):
            reading.result(result.tool_call_id, result.content, result.status, result.name)
    elif kind in ("builtin-tool-call", "builtin-tool-return"):
        _read_native_tool(kind, part, reading)


def _read_native_tool(kind: str, part: Any, reading: Reading) -> None:
    name = label(part, "tool_name") or ""
    call_id = label(part, "tool_call_id")
    details = snapshot(field(part, "provider_details"))
    provider = label(part, "provider_name")
    if name == "code_execution" and _has_made_up_id(part):
        call_id = None  # as in the HTTP hook's record of this reply, which may be the one kept
    if kind == "builtin-tool-call":
        if _native_tools.is_unnamed(name, arguments(part), provider):
            reading.unknown(f"a call to {name} that names no tool")
        parts = _native_tools.call_parts(name, arguments(part), call_id, provider, details)
    elif outcome(part) == "success":
        content = snapshot(_without_binary(field(part, "content")))
        parts = _native_tools.result_parts(name, content, call_id, details)
    else:
        parts = []
        for result in read_result(part):
            reading.result(call_id, result.content, result.status)
    for own in parts:
        read_part(own, reading)


def _request_part(part: Any) -> Iterator[Message]:
    kind = field(part, "part_kind")
    content = field(part, "content")
    if field(part, "tool_name"):
        yield from read_result(part)
    elif kind in ("user-prompt", "speech"):
        yield Message("user", user_text(field(part, "content", "transcript")))
    elif kind in _RETRIES:  # sent as the user's
        sent = content if isinstance(part, dict) else part.model_response()
        yield Message("user", result_text(sent))
    elif content:
        yield Message("system", result_text(content))


def _text_of(part: Any) -> str:
    return as_text(snapshot(field(part, "content", "transcript") or ""))


def _citations(part: Any) -> Iterator[Citation]:
    for citation in field(part, "citations") or ():
        for source in field(citation, "sources") or ():
            quote = "\n".join(field(source, "excerpts") or ()) or None
            where = snapshot(field(source, "url", "title"))
            yield Citation(where, snapshot(quote), snapshot(field(source, "document_id")))


def _is_a(value: Any, name: str) -> bool:
    """Test for one of Pydantic AI's classes without importing it."""
    classes = type(value).__mro__
    return any(c.__name__ == name and c.__module__ == "pydantic_ai.messages" for c in classes)


def _without_binary(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple):
        return [_without_binary(item) for item in value]
    if isinstance(value, dict):
        if value.get("kind") == "binary" and "media_type" in value:
            return _BINARY
        return {key: _without_binary(item) for key, item in value.items()}
    return _BINARY if isinstance(value, bytes) or _is_a(value, "BinaryContent") else value


def _tool_names(parameters: Any, provider: str | None) -> Iterator[str | None]:
    yield from (label(tool, "name") for tool in field(parameters, "function_tools"))
    for tool in field(parameters, "native_tools", "builtin_tools") or ():
        if (kind := label(tool, "kind")) == MCP:
            yield from snapshot(field(tool, "allowed_tools")) or ()
        elif kind:
            yield provider_name_for(provider, kind)
