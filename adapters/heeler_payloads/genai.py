"""The parts of a message in OpenTelemetry's GenAI conventions.

The conventions have no flag for a failed tool and no part for an approval, so frameworks add their
own. A tool that the provider runs has the provider's own fields, under the part's type.
"""

from collections import Counter
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

from heeler.plugin import (
    APPROVAL,
    PENDING,
    Message,
    ResultStatus,
    ToolRequest,
    Usage,
    as_text,
    parse_json,
)
from heeler_payloads import anthropic, content, gemini, langchain, openai_responses, vercel
from heeler_payloads.content import read_thought, result_text
from heeler_payloads.conventions import may_have_mcp_flag, mcp_failed
from heeler_payloads.openai_chat import NOT_APPROVED
from heeler_payloads.reading import PartReader, Reading, ignore
from heeler_payloads.values import Json, first, label, mapping, objects

_STATUSES: dict[Any, ResultStatus] = {"ok": "ok", "error": "error", "denied": "denied"}
_BILLED_BY_CALL = {"web_search": "web_searches", "file_search": "storage_searches"}
_NAMESPACE_KEYS = ("namespace", "anthropic_mcp_server_name", "anthropic_toolset_name")
# A result with none of these keys is the tool's own data, and says nothing of how the call ended.
_OUTCOME_KEYS = frozenset(("type", "content", "denied", "isError", "is_error"))


def _read_call(part: Json, reading: Reading) -> None:
    arguments = first(part, "arguments", "args", "input")
    reading.call(label(part, "name"), arguments, label(part, "id"), label(part, *_NAMESPACE_KEYS))


def _read_result(part: Json, reading: Reading) -> None:
    response = first(part, "response", "result")
    if reading.role == "assistant" and _is_anthropic_hosted_result(response):
        _read_anthropic_hosted_result({"content": response}, label(part, "id"), reading)
        return
    is_data = isinstance(response, dict) and _OUTCOME_KEYS.isdisjoint(response)
    text = as_text(response) if is_data else result_text(response)
    reading.result(label(part, "id"), text, _status_of(part, response), label(part, "name"))


def _status_of(part: Json, response: Any) -> ResultStatus | None:
    fields = mapping(response)
    is_denied = fields.get("denied") is True and fields.keys() <= {"denied", "reason"}  # Vercel's
    if is_denied or response == NOT_APPROVED:
        return "denied"
    if mcp_failed(part) or mcp_failed(response):
        return "error"
    return _STATUSES.get(label(part, "status"))


def _is_anthropic_hosted_result(response: Any) -> bool:
    """Recognise the result of a tool that Anthropic ran.

    Anthropic's SDK records it as it does any other result, so only the type of its blocks tells.
    """
    blocks = objects(response) or [response]
    return all(str(label(block, "type")).endswith(("_result", "_result_error")) for block in blocks)


def _read_anthropic_hosted_result(fields: Json, call_id: str | None, reading: Reading) -> None:
    anthropic.read_result(fields | {"type": "server_tool_result", "tool_use_id": call_id}, reading)


def _read_hosted_call(part: Json, reading: Reading) -> None:
    if "args" in part:  # LangChain has a block of the same type
        langchain.PARTS["server_tool_call"](part, reading)
        return
    fields = mapping(parse_json(part.get("server_tool_call")))
    kind = (label(fields, "type") or "").removesuffix("_call")
    name = label(fields, "name", "tool_name") or label(part, "name")
    call_id = label(part, "id")
    if kind == "mcp_list_tools":
        openai_responses.PARTS[kind](fields, reading)
    elif openai_responses.is_hosted_tool(kind) and fields.keys() & {"status", "output", "error"}:
        # It is a whole item of the Responses API, so it says how the call ended too.
        item = fields | {"type": f"{kind}_call", "name": name, "id": call_id}
        openai_responses.read_call(item, reading)
    elif kind == "code_execution" and "code" in fields:
        gemini.KEYED_PARTS["executable_code"](fields | {"id": call_id}, reading)
    else:
        server = label(fields, "server_label", "server_name")
        reading.call(name, _hosted_arguments(part, fields), call_id, server)


def _hosted_arguments(part: Json, fields: Json) -> Any:
    if not fields:
        return part.get("arguments")
    arguments = first(fields, "arguments", "input", "args", "action")
    return {k: v for k, v in fields.items() if k != "type"} if arguments is None else arguments


def _read_hosted_result(part: Json, reading: Reading) -> None:
    response = parse_json(first(part, "server_tool_call_response", "response", "result"))
    call_id = label(part, "id")
    fields = mapping(response)
    last = reading.messages[-1] if reading.messages else None
    if call_id and last and last.tool_call_id == call_id:
        reading.messages.pop()  # the call's own status stood in for this result
    if "content" in fields and not mcp_failed(fields):
        _read_anthropic_hosted_result(fields, call_id, reading)
    elif fields.get("type") == "code_execution" and "outcome" in fields:
        gemini.KEYED_PARTS["code_execution_result"](fields | {"id": call_id}, reading)
    else:
        has_failed = fields.get("error") or fields.get("status") == "failed" or mcp_failed(fields)
        value = first(fields, "error", "content", "output", "outputs", "results", "result")
        reading.result(call_id, result_text(value or response), "error" if has_failed else "ok")


def _read_approval(part: Json, reading: Reading) -> None:
    """Read Microsoft Agent Framework's request for approval, or the decision on it."""
    call = part.get("function_call")
    call_id = label(call, "call_id")
    name = label(call, "name")
    if part["type"].endswith("_request"):
        reading.note(PENDING, call_id, name)
    elif isinstance(part.get("approved"), bool):
        reading.note(APPROVAL, call_id, name, approved=part["approved"])


PARTS: dict[str, PartReader] = {
    "tool_call": _read_call,
    "tool_call_response": _read_result,
    "server_tool_call": _read_hosted_call,
    "server_tool_call_response": _read_hosted_result,
    "function_approval_request": _read_approval,
    "function_approval_response": _read_approval,
    "tool_approval_request": vercel.read_approval_request,
    "tool_approval_response": vercel.read_approval_response,
    "text_reasoning": read_thought,
    "usage": ignore,
    # Anthropic's SDK records a block that the conventions lack by its type alone, with this prefix.
    **{f"anthropic_{kind}": content.PARTS[kind] for kind in content.ATTACHMENTS},
    **{f"anthropic_{kind}": ignore for kind, read in anthropic.PARTS.items() if read is ignore},
    **dict.fromkeys(("anthropic_search_result", "anthropic_mcp_tool_listing"), ignore),
}


def bill_searches(usage: Usage, reply: list[Message]) -> None:
    """Count the provider's searches in a reply, since the conventions' usage leaves them out."""
    succeeded = {m.tool_call_id for m in reply if m.role == "tool" and m.status == "ok"}
    calls = [call for message in reply for call in message.tool_calls if call.id in succeeded]
    # Opening a page, and finding text in it, cost nothing.
    searches = [call for call in calls if label(call.arguments, "type") in (None, "search")]
    counts = Counter(_BILLED_BY_CALL[c.name] for c in searches if c.name in _BILLED_BY_CALL)
    usage.billed = (dict(counts) | (usage.billed or {})) or None


# The shapes that ``read_usual`` takes. Whatever does not decode into them is not usual.
_NotEmpty = Annotated[str, msgspec.Meta(min_length=1)]


class _Text(Struct, tag="text", gc=False, forbid_unknown_fields=True):
    content: _NotEmpty


class _Call(Struct, tag="tool_call", gc=False, forbid_unknown_fields=True):
    id: _NotEmpty
    name: _NotEmpty
    arguments: Any


class _Result(Struct, tag="tool_call_response", gc=False, forbid_unknown_fields=True):
    id: _NotEmpty
    response: dict[str, Any] | str
    name: _NotEmpty | None = None


class _UsualMessage(Struct, gc=False, forbid_unknown_fields=True):
    role: Literal["system", "user", "assistant", "tool"]
    parts: Annotated[list[_Text | _Call | _Result], msgspec.Meta(min_length=1)]
    finish_reason: str | None = None
    name: None = None


_decode_usual = msgspec.json.Decoder(list[_UsualMessage]).decode


def read_usual(text: str, unusual: tuple[str, ...] = ()) -> tuple[list[Message], str | None] | None:
    """Read JSON messages that hold only words, calls and plain results, or else return None.

    This returns what ``read_messages`` would, and the last message's finish reason. It returns None
    too if a text starts with one of the ``unusual`` prefixes, which need the caller's own handling.

    This second reader is kept because messages are most of an export: without it, converting GenAI
    spans takes 1.7 times as long.
    """
    try:
        items = _decode_usual(text)
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return None
    messages: list[Message] = []
    for item in items:
        message = None  # the message that has this item's words and calls, once there is one
        for part in item.parts:
            if type(part) is _Call and item.role == "assistant":
                if type(part.arguments) is str and part.arguments.startswith(unusual):
                    return None
                if message is None:
                    message = Message("assistant")
                    messages.append(message)
                message.tool_calls.append(ToolRequest(part.name, part.arguments, part.id))
            elif message is not None:
                return None
            elif type(part) is _Result and _is_plain(part.response, unusual):
                result = as_text(part.response)
                messages.append(Message("tool", result, tool_call_id=part.id, name=part.name))
            elif type(part) is _Text and item.role != "tool":
                if part.content.startswith(unusual):
                    return None
                message = Message(item.role, part.content)
                messages.append(message)
            else:
                return None
    return messages, items[-1].finish_reason if items else None


def _is_plain(response: Json | str, unusual: tuple[str, ...]) -> bool:
    if isinstance(response, dict):
        return _OUTCOME_KEYS.isdisjoint(response)
    return not (
        may_have_mcp_flag(response) or response.startswith(unusual) or response == NOT_APPROVED
    )
