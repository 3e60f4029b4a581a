"""Messages, from Heeler's to Inspect's and back."""

from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
)
from inspect_ai.tool import ToolCall, ToolCallError

from heeler import AgentTrace
from heeler.plugin import Message, ToolRequest, as_text, parse_json, snapshot


def conversation_of(trace: AgentTrace) -> list[ChatMessage]:
    """A trace written by hand has no messages, so tell its run in that form."""
    if any(message.role == "assistant" for message in trace.messages):
        return [to_inspect(message) for message in trace.messages]
    told = [Message("user", trace.input)]
    for number, call in enumerate(trace.tool_calls, 1):
        arguments = call.raw_arguments if call.arguments is None else call.arguments
        request = ToolRequest(call.name, arguments, call.id or f"call_{number}")
        told.append(Message("assistant", tool_calls=[request]))
        if (result := call.error or call.output) is not None:
            reply = Message("tool", as_text(result), tool_call_id=request.id, name=call.name)
            reply.status = call.status if call.status in ("error", "denied") else None
            told.append(reply)
    if trace.output is not None:
        told.append(Message("assistant", trace.output))
    return [to_inspect(message) for message in told]


def to_inspect(message: Message) -> ChatMessage:
    text = message.content or ""
    match message.role:
        case "system":
            return ChatMessageSystem(content=text)
        case "user":
            return ChatMessageUser(content=text)
        case "assistant":
            calls = [_call(request) for request in message.tool_calls]
            return ChatMessageAssistant(content=text, tool_calls=calls or None)
    reply = ChatMessageTool(content=text, tool_call_id=message.tool_call_id, function=message.name)
    if message.status in ("error", "denied"):
        reply.error = ToolCallError("approval" if message.status == "denied" else "unknown", text)
    return reply


def _call(request: ToolRequest) -> ToolCall:
    given = request.arguments
    arguments = parse_json(given) if isinstance(given, str) else given
    if isinstance(arguments, dict):
        return ToolCall(request.id or "", request.name, arguments)
    why = "not recorded" if given is None else f"not a JSON object: {as_text(given)}"
    return ToolCall(request.id or "", request.name, {}, parse_error=f"the arguments are {why}")


def from_inspect(message: ChatMessage) -> Message:
    read = Message(message.role, snapshot(message.text))
    if isinstance(message, ChatMessageAssistant):
        read.content = read.content or None
        read.tool_calls = [
            ToolRequest(call.function, snapshot(call.arguments), call.id)
            for call in message.tool_calls or ()
        ]
    elif isinstance(message, ChatMessageTool):
        read.tool_call_id, read.name, read.status = message.tool_call_id, message.function, "ok"
        if message.error:
            read.content = snapshot(message.error.message)
            read.status = "denied" if message.error.type == "approval" else "error"
    return read
