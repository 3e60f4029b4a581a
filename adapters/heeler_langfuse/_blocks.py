"""Vercel's and Gemini's messages, respelt as those that LangChain's reader knows."""

from typing import Any

from heeler_langfuse._fields import Json, decoded, mapping, spelt

_ROLES = {"model": "assistant", "agent": "assistant"}
_OUTCOMES = {"error-text": "error", "error-json": "error"}
_SILENT = ("step-start", "source", "redacted-reasoning")


def respelt(message: Json) -> list[Json]:
    """Return the message, after a message of its own for each tool result that it holds."""
    role = _ROLES.get(str(message.get("role")), message.get("role"))
    blocks = message.get("content", message.get("parts"))
    if role:
        message = message | {"role": role}
    if isinstance(calls := decoded(message.get("tool_calls") or message.get("toolCalls")), list):
        message = message | {"tool_calls": [_block(decoded(call)) for call in calls]}
    if not isinstance(blocks, list):
        return [message]
    blocks = [_block(block) for block in blocks if mapping(block).get("type") not in _SILENT]
    results = [block for block in blocks if _is_result(block)]
    said = [block for block in blocks if not _is_result(block)]
    rest = [message | {"content": said}] if said or not results else []
    return [*rest, *results] if role == "assistant" else [*results, *rest]


def is_vercel_call(value: Any) -> bool:
    return isinstance(value, dict) and "toolName" in value


def _is_result(block: Any) -> bool:
    return isinstance(block, dict) and block.get("role") == "tool"


def _block(block: Any) -> Any:
    if not isinstance(block, dict):
        return block
    if block.get("type") == "tool-result":
        return _vercel_result(block)
    if is_vercel_call(block) and block.get("type") in (None, "tool-call"):
        arguments = block.get("input", block.get("args"))
        return _call(block["toolName"], arguments, block.get("toolCallId"))
    if block.get("type") == "reasoning" and "text" in block:
        return {"type": "reasoning", "reasoning": block["text"]}
    return block if "type" in block else _gemini_part(block)


def _gemini_part(block: Json) -> Any:
    part = spelt(block)
    if call := mapping(part.get("function_call")):
        return _call(call.get("name"), call.get("args") or {}, call.get("id"))
    if result := mapping(part.get("function_response")):
        return _result(result.get("name"), result.get("response"), result.get("id"))
    if "text" in block and not part.keys() & {"executable_code", "code_execution_result"}:
        text = block["text"]
        return {"type": "reasoning", "reasoning": text} if part.get("thought") else _text(text)
    return {"type": "file"} if part.keys() & {"inline_data", "file_data"} else block


def _vercel_result(block: Json) -> Json:
    output = block.get("output", block.get("result"))
    kind = output.get("type") if isinstance(output, dict) and "value" in output else None
    result = _result(
        block.get("toolName"), mapping(output)["value"] if kind else output, block.get("toolCallId")
    )
    return result | {"status": "error" if block.get("isError") else _OUTCOMES.get(str(kind))}


def _text(text: Any) -> Json:
    return {"type": "text", "text": text}


def _call(name: Any, arguments: Any, call_id: Any) -> Json:
    return {"type": "tool_call", "name": name, "args": arguments, "id": call_id}


def _result(name: Any, output: Any, call_id: Any) -> Json:
    return {"role": "tool", "name": name, "content": output, "tool_call_id": call_id}
