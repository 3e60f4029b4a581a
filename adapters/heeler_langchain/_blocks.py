"""Each provider's content blocks as LangChain's standard ones, as ``content_blocks`` gives them."""

from collections.abc import Callable
from typing import Any

from heeler.plugin import parse_json
from heeler_anthropic._blocks import read_result
from heeler_langchain._content import MEDIA_BLOCKS, TEXT_BLOCKS
from heeler_langchain._fields import Json, listed, mapping
from heeler_openai._items import hosted_result, request_of

_STANDARD = (
    *MEDIA_BLOCKS, "text-plain", "tool_call", "tool_call_chunk", "invalid_tool_call",
    "server_tool_call", "server_tool_call_chunk", "server_tool_result",
)  # fmt: skip
_NO_STEPS = (
    "redacted_thinking", "input_json_delta", "mcp_list_tools", "mcp_approval_response",
    "compaction", "container_upload", "search_result", "cache_point", "cachePoint",
    "guard_content", "citations_content", "json",
)  # fmt: skip


def standard_blocks(fields: Json) -> list[Json]:
    """Return a reply's blocks. One that is not understood has the type "unknown"."""
    extras = mapping(fields.get("additional_kwargs"))
    # Older releases kept the Responses API's items, and Groq keeps its tools, beside the content.
    native = [
        *([extras["reasoning"]] if isinstance(extras.get("reasoning"), dict) else ()),
        *listed(extras.get("tool_outputs")),
        *(mapping(tool) | {"type": "executed"} for tool in listed(extras.get("executed_tools"))),
        *listed(fields.get("content")),
    ]
    return [block for item in native if isinstance(item, dict) for block in _standard(item)]


def _standard(block: Json) -> list[Json]:
    kind = str(block.get("type") or next(iter(block), "text"))
    if translate := _TRANSLATIONS.get(kind):
        return translate(block)
    if kind in _STANDARD:
        return [block | {"type": kind}]
    if kind in _NO_STEPS:
        return []
    if kind.endswith("_tool_result"):
        result = read_result(block)
        return [_result(result.tool_call_id, result.content, failed=result.status == "error")]
    return _responses_item(block) or [{"type": "unknown", "name": kind}]


def _text(block: Json) -> list[Json]:
    notes = [*listed(block.get("annotations")), *listed(block.get("citations"))]
    return [{"type": "text", "annotations": notes}]


def _reasoning(block: Json) -> list[Json]:
    nested = mapping(block.get("reasoning_content") or block.get("reasoningText"))
    parts = [block.get("reasoning"), block.get("thinking"), nested.get("text")]
    parts += [mapping(part).get("text") for part in listed(block.get("summary"))]
    return [{"type": "reasoning", "reasoning": part} for part in parts if part]


def _tool_use(block: Json) -> list[Json]:
    arguments = block.get("input") or parse_json(block.get("partial_json")) or block.get("input")
    kind = "tool_call" if block["type"] == "tool_use" else "server_tool_call"
    is_interpreter = block["type"] == "server_tool_use" and block.get("name") == "code_execution"
    name = "code_interpreter" if is_interpreter else block.get("name")
    return [{"type": kind, "name": name, "args": arguments, "id": block.get("id")}]


def _function_call(block: Json) -> list[Json]:
    """OpenAI has the call's fields in the block, and Google under a key."""
    call = mapping(block.get("functionCall") or block.get("function_call")) or block
    return [call | {"type": "tool_call", "id": call.get("call_id") or call.get("id")}]


def _responses_item(item: Json) -> list[Json]:
    if (request := request_of(item)) is None:
        return []
    if (result := hosted_result(item)) is None:
        return [{"type": "non_standard", "value": item}]
    call = {"name": request.name, "args": request.arguments, "id": request.id}
    outcome = _result(request.id, result.content, failed=result.status == "error")
    return [call | {"type": "server_tool_call"}, outcome]


def _non_standard(block: Json) -> list[Json]:
    return _standard(mapping(block.get("value")))


def _google_code(block: Json) -> list[Json]:
    code = block.get("executable_code") or block.get("executableCode")
    arguments = code if isinstance(code, dict) else {"code": code}
    return [{"type": "server_tool_call", "name": "code_interpreter", "args": arguments}]


def _google_outcome(block: Json) -> list[Json]:
    output = block.get("code_execution_result") or block.get("codeExecutionResult")
    outcome = str((mapping(output) or block).get("outcome", 1))
    return [_result(None, output, failed=outcome != "1" and not outcome.endswith("OK"))]


def _groq_tool(tool: Json) -> list[Json]:
    arguments = parse_json(tool.get("arguments"))
    guessed = "code_interpreter" if "code" in mapping(arguments) else "web_search"
    call = {"type": "server_tool_call", "name": tool.get("name") or guessed, "args": arguments}
    return [call, _result(None, tool.get("output"), failed=False)]


def _result(call_id: Any, output: Any, *, failed: bool) -> Json:
    outcome = {"output": output, "status": "error" if failed else "success"}
    return {"type": "server_tool_result", "tool_call_id": call_id, **outcome}


_TRANSLATIONS: dict[str, Callable[[Json], list[Json]]] = {
    **dict.fromkeys(TEXT_BLOCKS, _text),
    **dict.fromkeys(("reasoning", "thinking", "reasoning_content"), _reasoning),
    **dict.fromkeys(("tool_use", "server_tool_use", "mcp_tool_use"), _tool_use),
    **dict.fromkeys(("function_call", "functionCall"), _function_call),
    **dict.fromkeys(("executable_code", "executableCode"), _google_code),
    **dict.fromkeys(("code_execution_result", "codeExecutionResult"), _google_outcome),
    "executed": _groq_tool,
    "non_standard": _non_standard,
}
