"""The inputs and outputs of an ``llm`` run, which are in the shape of whatever it wraps."""

from collections.abc import Callable
from typing import Any

from heeler.plugin import Message, Span
from heeler_anthropic import _messages as anthropic
from heeler_anthropic._streams import response_of
from heeler_langchain import _replies, _serialised
from heeler_langchain._fields import fields_of, is_own_message, listed, mapping
from heeler_openai import _completions, _responses, _streams
from heeler_openai._messages import foreign_part, label, read_messages, read_usage

Json = dict[str, Any]
_Reader = Callable[[Span, Json], list[Span]]

_ADVICE = "use messages in the form of OpenAI, Anthropic or LangChain"
_LANGCHAIN_BLOCKS = ("tool_call", "server_tool_call", "server_tool_result")
_UNREAD_REPLY = (
    "the reply of the model call {name!r} was not seen or not understood, so it may have asked "
    f"for tools; read a stream to its end, and {_ADVICE}"
)


def read_prompt(call: Span, inputs: Json) -> None:
    call.model = call.model or label(inputs, "model")
    if isinstance(messages := inputs.get("messages"), list):
        system = [{"role": "system", "content": inputs["system"]}] if inputs.get("system") else []
        # LangChain has a batch of one prompt.
        is_batch = len(messages) == 1 and any(isinstance(m, dict) for m in listed(messages[0]))
        _read_history(call, [*system, *(messages[0] if is_batch else messages)])
    elif isinstance(inputs.get("input"), str | list):
        session = call.session_id
        _responses.read_request(call, inputs)
        call.session_id = session or call.session_id
    elif isinstance(prompt := (listed(inputs.get("prompts")) or [inputs.get("prompt")])[0], str):
        call.input_messages = [Message("user", prompt)]


def _read_history(call: Span, messages: list[Any]) -> None:
    if any(map(_is_langchain, messages)):
        read, why = _serialised.read_messages, _serialised.unread(messages)
    else:
        if any(map(anthropic.has_own_blocks, messages)) and not anthropic.unknown_part(messages):
            read, part = anthropic.read_messages, None
        else:
            read, part = read_messages, next(filter(None, map(foreign_part, messages)), None)
        why = part and f"a prompt has {part}, which may be a tool call; {_ADVICE}"
    if why:
        call.gaps["steps"] = why
    call.input_messages = read(messages) or None


def _is_langchain(message: Any) -> bool:
    kinds = (mapping(block).get("type") for block in listed(mapping(message).get("content")))
    return is_own_message(message) or any(kind in _LANGCHAIN_BLOCKS for kind in kinds)


def has_reply(outputs: Json | None) -> bool:
    """Say whether the whole of a reply can be read."""
    match _recognise(outputs):
        case (_, {"choices": [{"message": dict() as message}, *_]}):
            return foreign_part(message | {"role": "assistant"}) is None
        case found:
            return found is not None


def read_reply(call: Span, outputs: Json | None, usage: Any) -> list[Span]:
    """Fill in a model call, and return the steps that the provider took inside it."""
    steps: list[Span] = []
    if found := _recognise(outputs):
        read, reply = found
        steps = read(call, reply)
    elif call.status == "ok":
        call.gaps["steps"] = _UNREAD_REPLY.format(name=call.name)
    stated = _replies.read_usage((outputs or {}).get("usage_metadata") or usage)
    call.usage = call.usage or stated or read_usage((outputs or {}).get("usage"))
    if call.usage and stated and call.usage.cost_usd is None:
        call.usage.cost_usd = stated.cost_usd
    is_streamed = found is not None and found[1].get("object") == "chat.completion.chunk"
    if is_streamed and call.status == "ok" and not (call.finish_reason or call.usage):
        call.status = "incomplete"
    return steps


def _recognise(value: Any) -> tuple[_Reader, Json] | None:
    """Return a reply with its reader."""
    if _serialised.generation_in(value):
        return _read_generation, value
    if _is_langchain(value) and mapping(fields_of(value)).get("role") == "assistant":
        return _read_langchain_message, value
    if (anthropic.is_response(value) and not value.get("tool_calls")) or (
        anthropic.has_own_blocks(value) and value.get("role") == "assistant"
    ):
        return _read_anthropic_message, value
    return _recognise_completion(value)


def _recognise_completion(value: Any) -> tuple[_Reader, Json] | None:
    match value:
        case {"choices": [{"message": {"content": ""} as message}], **rest} if not (
            rest.get("id") or message.get("tool_calls") or message.get("function_call")
        ):
            return None  # what LangSmith makes of a stream of which it saw nothing
        case {"choices": [dict(), *_]}:
            return _completions.read_completion, value
        case {"object": "response", "output": list()}:
            return _responses.read_response, value
        case [{"choices": [{"delta": _}, *_] | []}, *_]:
            return _completions.read_completion, _streams.join_chunks(value)
        case [{"type": "response.created"}, *_]:
            return _responses.read_response, _streams.join_events(value)
        case [{"type": "message_start"}, *_]:
            return _read_anthropic_message, response_of(value)
        case {"role": "assistant"}:
            choice = {
                "message": value,
                "finish_reason": label(value, "stop_reason", "finish_reason"),
            }
            named = {"id": value.get("id"), "model": value.get("model")}
            return _completions.read_completion, named | {"choices": [choice]}
        case str(text) | ["assistant", str(text)]:
            return _recognise({"role": "assistant", "content": text})
        case {"message": dict() as inner} | {"messages": [inner]}:
            return _recognise(inner)
        case {"output": inner, **rest} if set(rest) <= {"usage_metadata"}:
            return _recognise(inner)
    return None


def _read_generation(call: Span, result: Json) -> list[Span]:
    _serialised.read_result(call, result)
    return []


def _read_langchain_message(call: Span, message: Json) -> list[Span]:
    _serialised.read_reply(call, message)
    call.gaps.pop("usage", None)  # the run may state it elsewhere
    return []


def _read_anthropic_message(call: Span, message: Json) -> list[Span]:
    anthropic.describe_call(call, message)
    return anthropic.retrieval_spans(call, [message])
