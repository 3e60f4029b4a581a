"""LangChain's standard content blocks, which stand for each provider's own.

The blocks rename the tools that a provider runs, and lose details of how the calls ended. So each
block is turned back into the provider's own form where that is possible. A call then reads the same
with LangChain as without it.
"""

from collections.abc import Callable
from typing import Any

from heeler.plugin import Message, ResultStatus, parse_json
from heeler_payloads import anthropic
from heeler_payloads.content import result_text
from heeler_payloads.reading import PartReader, Reading
from heeler_payloads.values import Json, first, label, mapping, objects

_HOSTED_CALLS = ("server_tool_call", "server_tool_call_chunk")
# How the ids of hosted calls begin.
_ANTHROPIC_IDS = ("srvtoolu_", "mcptoolu_")
_OPENAI_IDS = ("ws_", "fs_", "ci_", "mcp_")
_OUTCOMES: dict[Any, ResultStatus] = {"success": "ok", "error": "error"}
_ITEM_STATUSES = {"success": "completed", "error": "failed"}
# The type given to a text block that is commentary, in a message that also has the answer.
_COMMENTARY = "heeler.remark"
_Restorer = Callable[[Json, Json], list[Json]]
"""Takes a hosted call and its result, which may be empty. Returns the provider's blocks, if any."""


def restored(blocks: list[Any], provider: str | None) -> list[Any]:
    """Return a reply's blocks, with the provider's own in place of those that stand for them."""
    blocks = [part for block in blocks for part in _unmerged(block)]
    results = {
        label(block, "tool_call_id"): block
        for block in objects(blocks)
        if block.get("type") == "server_tool_result"
    }
    has_answer = any(mapping(block).get("phase") == "final_answer" for block in blocks)
    parts: list[Any] = []
    merged: set[int] = set()  # the identities of the results that went into their calls' blocks
    for block in blocks:
        kind = label(block, "type")
        if kind in _HOSTED_CALLS and (restore := _restorer_of(block, provider)):
            result = results.get(block["id"], {})
            own = restore(block, result)
            if own:
                merged.add(id(result))
            parts += own or [block]
        elif kind == "tool_call":
            namespace = label(block.get("extras"), "namespace", "toolset_name")
            parts.append(block | {"namespace": namespace})
        elif kind == "text" and has_answer and block.get("phase") == "commentary":
            parts.append(block | {"type": _COMMENTARY})
        elif id(block) not in merged:
            parts.append(block)
    return parts


def _unmerged(block: Any) -> list[Any]:
    """Take off LangChain's wrapper, and undo what it gets wrong in adding up a stream.

    It merges the chunks that have one index into the first, whatever their types. So a call can
    end up inside an empty text, the answer inside a result, and arguments beside their block.
    """
    match block:
        case {"type": "non_standard", "value": dict() as own}:
            return _unmerged(own | {key: block[key] for key in ("args", "text") if key in block})
        case {"type": "text", "name": str(), "id": str(call_id), "args": _}:
            kind = "server_tool_call" if call_id.startswith(_ANTHROPIC_IDS) else "tool_call"
            return [{"type": "text", "text": block.get("text")}, block | {"type": kind}]
        case {"type": "server_tool_result", "text": str(text)}:
            return [block, {"type": "text", "text": text}]
        case {"type": "server_tool_use", "args": arguments}:
            return [block | {"input": arguments}]
        case {"type": "tool_result", "text": str(text)} if not block.get("content"):
            return [block | {"content": text}]
    return [block]


def searches_in(parts: list[Any]) -> int:
    """Count the web searches that Anthropic bills, which are those that did not fail."""
    count = 0
    for part in objects(parts):
        types = (part.get("type"), label(part.get("extras"), "block_type"))
        has_failed = isinstance(first(part, "content", "output"), dict)  # results are a list
        if "web_search_tool_result" in types and not has_failed:
            count += 1
    return count


def _as_responses_item(call: Json, result: Json) -> list[Json]:
    """Return a hosted call and its result as one item of OpenAI's Responses API."""
    extras = mapping(call.get("extras"))
    arguments = mapping(parse_json(call.get("args")))
    output = result.get("output")
    own_status = label(extras, "status") or label(result.get("extras"), "status")
    status = own_status or _ITEM_STATUSES.get(str(result.get("status")))
    item = extras | {"id": call["id"], "status": status if result else "in_progress"}
    match call.get("name"):
        case "web_search":
            found = {"action": arguments | mapping(output), "results": call.get("results")}
            return [item | found | {"type": "web_search_call"}]
        case "file_search":
            return [item | arguments | {"type": "file_search_call", "results": output}]
        case "code_interpreter":
            return [item | arguments | {"type": "code_interpreter_call", "outputs": output}]
        case "remote_mcp" if "tool_name" in extras:
            asked = {"name": extras["tool_name"], "arguments": _arguments_of(call)}
            outcome = {"output": output, "error": mapping(result.get("extras")).get("error")}
            return [item | asked | outcome | {"type": "mcp_call"}]
    return []


def _as_gemini_parts(call: Json, result: Json) -> list[Json]:
    """Return a hosted call and its result as Gemini's parts.

    A call that runs code is left to ``_read_hosted_call``, since its result has no id.
    """
    if call.get("name") == "code_interpreter":
        return []
    asked = {"tool_type": call.get("name"), "args": call.get("args"), "id": call["id"]}
    answered = {"response": result.get("output"), "id": call["id"]}
    return [{"tool_call": asked}, *([{"tool_response": answered}] if result else ())]


def _restorer_of(call: Json, provider: str | None) -> _Restorer | None:
    """Return the function that puts a hosted call back into its provider's form, if any.

    Langfuse's handler leaves out the provider, which the call's id or name may still show.
    """
    if not isinstance(call_id := call.get("id"), str) or not call_id:
        return None
    if provider in ("openai", "azure_openai") or call_id.startswith(_OPENAI_IDS):
        return _as_responses_item
    is_googles = any(str(name).startswith("google_") for name in (provider, call.get("name")))
    return _as_gemini_parts if is_googles else None


def _arguments_of(call: Json) -> Any:
    """Return a call's arguments. LangChain keeps them among the extras if they are not JSON."""
    extras = mapping(call.get("extras"))
    return first(call, "args", "arguments") or extras.get("arguments", call.get("args"))


def _read_call(block: Json, reading: Reading) -> None:
    reading.call(label(block, "name"), first(block, "args", "arguments"), label(block, "id"))


def _read_hosted_call(block: Json, reading: Reading) -> None:
    """Read a hosted call, under the name that its provider gives the tool.

    LangChain names every hosted MCP call ``remote_mcp``, and every provider's code runner
    ``code_interpreter``.
    """
    extras = block.get("extras")
    call_id = label(block, "id")
    arguments = _arguments_of(block)
    name = label(extras, "tool_name") or label(block, "name")
    if name == "mcp_list_tools":
        reading.listing_ids.add(call_id)
        return
    if name == "code_interpreter" and str(call_id).startswith("srvtoolu_"):  # Anthropic's
        name = "code_execution"
    elif name == "code_interpreter" and "language" in mapping(arguments):  # Gemini's
        name = "code_execution"
        arguments = {"code": arguments.get("code")}
    reading.call(name, arguments, call_id, label(extras, "server_label", "server_name"))


def _read_hosted_result(block: Json, reading: Reading) -> None:
    if "tool_use_id" in block:  # langchain-aws uses this type for a block in Anthropic's form
        anthropic.read_result(block, reading)
        return
    call_id = label(block, "tool_call_id")
    extras = mapping(block.get("extras"))
    output = block.get("output")
    status = _OUTCOMES.get(label(block, "status"))
    if call_id in reading.listing_ids:
        reading.list_tools(output)
    elif str(extras.get("block_type")).endswith("_tool_result"):
        own = {"type": extras["block_type"], "tool_use_id": call_id, "content": output}
        anthropic.read_result(extras | own | {"is_error": status == "error"}, reading)
    else:
        # A status that is neither of LangChain's two is among the extras: the call has not ended.
        status = status or ("running" if extras.get("status") else "ok")
        reading.result(call_id, result_text(extras.get("error") or output), status)


def _read_image(block: Json, reading: Reading) -> None:
    """Read an image as an attachment, or as a call if its id shows that OpenAI's tool made it."""
    if reading.role != "assistant" or not str(block.get("id")).startswith("ig_"):
        reading.attach("(an image)")
        return
    extras = mapping(block.get("extras"))
    arguments = {"revised_prompt": extras["revised_prompt"]} if "revised_prompt" in extras else {}
    reading.call("image_generation", arguments, block["id"])
    reading.result(block["id"], "(an image)", "error" if extras.get("status") == "failed" else "ok")


def _read_commentary(block: Json, reading: Reading) -> None:
    """Put commentary in a message of its own, before the answer that LangChain joined it to."""
    reading.say(None)  # opens the answer's message, if need be
    reading.messages.insert(-1, Message("assistant", label(block, "text"), is_commentary=True))


PARTS: dict[str, PartReader] = {
    **dict.fromkeys(("tool_call", "tool_call_chunk", "invalid_tool_call"), _read_call),
    **dict.fromkeys(_HOSTED_CALLS, _read_hosted_call),
    "server_tool_result": _read_hosted_result,
    "image": _read_image,
    _COMMENTARY: _read_commentary,
}
