"""GenAI content in span events, rewritten as the attributes that replaced them."""

from typing import Any

from heeler.plugin import Event, Span, as_text, parse_json

_DETAILS = "gen_ai.client.inference.operation.details"
_CHOICE = "gen_ai.choice"
_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def lift_events(span: Span) -> None:
    content = [e for e in span.events if e.name in _ROLES or e.name in (_CHOICE, _DETAILS)]
    if not content:
        return
    span.events = [event for event in span.events if event not in content]
    lifted: dict[str, Any] = {}
    for event in content:
        if event.name == _DETAILS:
            lifted |= event.attributes
        elif span.kind in ("tool", "mcp"):
            lifted |= _tool_attribute(event)
        elif event.name in _ROLES:
            message = _message(_ROLES[event.name], _body(event))
            lifted.setdefault("gen_ai.input.messages", []).append(message)
        elif "gen_ai.output.messages" not in lifted:  # of several choices, the first is the reply
            lifted["gen_ai.output.messages"] = [_reply(_body(event))]
    for key, value in lifted.items():
        span.attributes.setdefault(key, value)


def _body(event: Event) -> dict[str, Any]:
    packed = parse_json(event.attributes.get("gen_ai.event.content"))
    return packed if isinstance(packed, dict) else event.attributes


def _tool_attribute(event: Event) -> dict[str, Any]:
    """On a tool span, the "tool message" holds the arguments and the "choice" the result."""
    if event.name == _CHOICE:
        return {"gen_ai.tool.call.result": _result_text(event.attributes.get("message"))}
    return {"gen_ai.tool.call.arguments": event.attributes.get("content")}


def _reply(choice: dict[str, Any]) -> dict[str, Any]:
    message = parse_json(choice.get("message"))
    is_body = isinstance(message, dict) and message.keys() <= {"role", "content", "tool_calls"}
    body = message if is_body else {**choice, "content": choice.get("message")}
    return {**_message("assistant", body), "finish_reason": choice.get("finish_reason")}


def _message(role: str, body: dict[str, Any]) -> dict[str, Any]:
    content = body.get("content")
    if blocks := _blocks(content):
        parts = [_part(block) for block in blocks]
    elif role == "tool":
        parts = [{"type": "tool_call_response", "id": body.get("id"), "response": content}]
    else:
        parts = [{"type": "text", "content": content}]
    for call in parse_json(body.get("tool_calls")) or ():
        parts.append({"id": call.get("id"), **call["function"], "type": "tool_call"})
    return {"role": role, "parts": parts}


def _blocks(content: Any) -> list[dict[str, Any]] | None:
    """Recognise Bedrock's content blocks, each of which has one key that says what it is."""
    items = parse_json(content)
    if not isinstance(items, list) or not all(isinstance(i, dict) and len(i) == 1 for i in items):
        return None
    known = any(key in item for item in items for key in ("text", "toolUse", "toolResult"))
    return items if known else None


def _part(block: dict[str, Any]) -> dict[str, Any]:
    [(kind, value)] = block.items()
    if kind == "toolUse":
        call = {"id": value.get("toolUseId"), "name": value["name"]}
        return {"type": "tool_call", "arguments": value.get("input"), **call}
    if kind == "toolResult":
        result = _result_text(value.get("content"))
        return {"type": "tool_call_response", "id": value.get("toolUseId"), "response": result}
    return {"type": kind, "content": value}


def _result_text(content: Any) -> Any:
    blocks = _blocks(content)
    if blocks is None:
        return content
    return "\n".join(as_text(block[k]) for block in blocks for k in ("text", "json") if k in block)
