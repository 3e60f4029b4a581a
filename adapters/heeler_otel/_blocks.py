"""Messages in a provider's or a framework's own form, rewritten as GenAI roles and parts.

Many instrumentations copy the request as it was sent. Beyond the conventions, a rewritten tool
result may have a ``status``.
"""

from typing import Any

from heeler.plugin import as_text, parse_json

Json = dict[str, Any]

_TEXTS = ("input_text", "output_text")
# Each type of call or result, with the keys of its id, its tool's name and its value.
_CALLS = {
    **dict.fromkeys(("tool_use", "server_tool_use", "mcp_tool_use"), ("id", "name", "input")),
    "function_call": ("call_id", "name", "arguments"),
    "custom_tool_call": ("call_id", "name", "input"),
    "tool-call": ("toolCallId", "toolName", "input"),
    "toolUse": ("toolUseId", "name", "input"),
    "functionCall": ("id", "name", "args"),
}
_RESULTS = {
    **dict.fromkeys(
        ("tool_result", "mcp_tool_result", "web_search_tool_result"),
        ("tool_use_id", "name", "content"),
    ),
    "function_call_output": ("call_id", "name", "output"),
    "custom_tool_call_output": ("call_id", "name", "output"),
    "tool-result": ("toolCallId", "toolName", "result"),
    "toolResult": ("toolUseId", "name", "content"),
    "functionResponse": ("id", "name", "response"),
}
# Bedrock's and Gemini's blocks have no type, but a key that says what they are.
_KEYED = {
    "toolUse": "toolUse",
    "toolResult": "toolResult",
    "functionCall": "functionCall",
    "function_call": "functionCall",
    "functionResponse": "functionResponse",
    "function_response": "functionResponse",
}
_HOSTED_CODE = ("executable_code", "executableCode")
_STATUSES = {
    "success": "ok",
    "error": "error",
    "error-text": "error",
    "error-json": "error",
    "execution-denied": "denied",
}
_SURE_TYPES = ("text", "image", "image_url", "thinking", "reasoning", *_TEXTS, *_CALLS, *_RESULTS)


def as_message(item: Any, role: str | None = None) -> Any:
    """Rewrite a message. Anything that is none comes back as it is."""
    if isinstance(item, str) and role and not item.lstrip().startswith(("[", "{")):
        item = {"content": item}
    if not isinstance(item, dict):
        return item
    if isinstance(item.get("content"), dict) and "parts" in item["content"]:
        item = item["content"]  # Gemini's own message, inside an event
    if "role" not in item and item.get("type") not in (None, "message"):
        return {"role": "assistant", "parts": [item]}  # an item of OpenAI's Responses API
    role, content = item.get("role") or role, item.get("parts", item.get("content"))
    if item.get("tool_calls"):
        role = "assistant"
    parts: list[Any] = blocks_in(content) or []
    if role in ("tool", "function") and not any(_is_result(part) for part in parts):
        call_id = item.get("tool_call_id", item.get("id"))
        result = {"id": call_id, "name": item.get("name"), "response": result_text(content)}
        return {"role": role, "parts": [{"type": "tool_call_response", **result}]}
    parts = parts or [{"type": "text", "content": None if content == [] else content}]
    if item.get("refusal"):
        parts.append({"type": "refusal", "content": item["refusal"]})
    calls = parse_json(item.get("tool_calls")) or filter(None, [item.get("function_call")])
    return {"role": role, "parts": parts + [_chat_call(call) for call in calls]}


def as_part(block: Json) -> Json:
    """Rewrite a content block. One that is unknown keeps its type, or is given its keys as one."""
    kind = block.get("type")
    if kind is None:
        key = next((key for key in _KEYED if isinstance(block.get(key), dict)), None)
        if key is None:
            return _untyped(block)
        kind, block = _KEYED[key], block[key]
    if not isinstance(kind, str):
        return block
    if kind in _CALLS:
        call_id, name, arguments = (block.get(key) for key in _CALLS[kind])
        if arguments is None:  # Gemini leaves out empty ones
            arguments = block.get("args", {} if kind == "functionCall" else None)
        return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
    if kind in _RESULTS:
        return _result(kind, block)
    if kind in _TEXTS:
        return {"type": "text", "content": block.get("text")}
    return {"type": kind, "content": block["thinking"]} if "thinking" in block else block


def blocks_in(content: Any) -> list[Json] | None:
    """Return the blocks of a content. JSON text counts only if it plainly lists some."""
    items = parse_json(content)
    if not isinstance(items, list) or not items:
        return None
    if isinstance(content, list):
        return [item if isinstance(item, dict) else {"text": item} for item in items]
    is_blocks = all(isinstance(item, dict) for item in items) and any(map(_is_block, items))
    return items if is_blocks else None


def result_text(content: Any) -> Any:
    """Unwrap a tool result that is a list of text or JSON blocks."""
    items = parse_json(content)
    if not isinstance(items, list) or not any(map(_is_result_block, items)):
        return content
    return "\n".join(
        as_text(item.get("text", item.get("json"))) if _is_result_block(item) else _other(item)
        for item in items
    )


def _other(item: Any) -> str:
    kind = item.get("type", next(iter(item), None)) if isinstance(item, dict) else None
    return f"[{kind}]" if kind in ("image", "audio", "video") else as_text(item)


def _is_result_block(item: Any) -> bool:
    return isinstance(item, dict) and (
        item.keys() in ({"text"}, {"json"})
        or (item.get("type") in ("text", *_TEXTS) and "text" in item and len(item) <= 4)
    )


def _is_block(item: Json) -> bool:
    if "type" in item:
        return item["type"] in _SURE_TYPES
    return item.keys() == {"text"} or "reasoningContent" in item or any(k in item for k in _KEYED)


def _is_result(block: Json) -> bool:
    kind = str(as_part(block).get("type"))
    return kind == "tool_call_response" or "approval" in kind


def _untyped(block: Json) -> Json:
    if block.get("text") is not None:
        return {"type": "reasoning" if block.get("thought") else "text", "content": block["text"]}
    if any(block.get(key) for key in _HOSTED_CODE):
        return {"type": "code_execution_call"}
    return {"type": ", ".join(key for key, value in block.items() if value is not None).lower()}


def _result(kind: str, block: Json) -> Json:
    call_id, name, value = (block.get(key) for key in _RESULTS[kind])
    status = _STATUSES.get(str(block.get("status")))
    if kind == "tool-result" and isinstance(output := block.get("output"), dict):
        value = output.get("value", output.get("reason"))
        status = _STATUSES.get(str(output.get("type")), "ok")
    if block.get("is_error") or block.get("isError"):
        status = "error"
    result = {"id": call_id, "name": name, "response": result_text(value), "status": status}
    return {"type": "tool_call_response", **result}


def _chat_call(call: Json) -> Json:
    function = parse_json(call.get("function")) or call.get("custom") or call
    return {
        "type": "tool_call",
        "id": call.get("id"),
        "name": function.get("name", function.get("function_name")),
        "arguments": next(
            (function[k] for k in ("arguments", "args", "input") if k in function), None
        ),
    }
