"""The inputs and outputs of an ``llm`` run, which are in the shape of whatever it wraps."""

from collections.abc import Callable
from typing import Any

from heeler.plugin import Message, Span, Usage
from heeler_openai import _completions, _responses, _streams
from heeler_openai._messages import foreign_part, label, read_messages, read_usage

Json = dict[str, Any]
_Reader = Callable[[Span, Json], list[Span]]

_ADVICE = "use wrap_openai, or messages in the form of Chat Completions"
_UNREAD_REPLY = (
    "the reply of the model call {name!r} was not seen or not understood, so it may have asked "
    f"for tools; read a stream to its end, and {_ADVICE}"
)


def read_prompt(call: Span, inputs: Json) -> None:
    call.model = call.model or label(inputs, "model")
    if isinstance(messages := inputs.get("messages"), list):
        system = [{"role": "system", "content": inputs["system"]}] if inputs.get("system") else []
        if unread := next(filter(None, map(foreign_part, messages)), None):
            call.gaps["steps"] = f"a prompt has {unread}, which may be a tool call; {_ADVICE}"
        call.input_messages = read_messages([*system, *messages]) or None
    elif isinstance(inputs.get("input"), str | list):
        session = call.session_id
        _responses.read_request(call, inputs)
        call.session_id = session or call.session_id
    elif isinstance(prompt := inputs.get("prompt"), str):
        call.input_messages = [Message("user", prompt)]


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
    stated = _usage((outputs or {}).get("usage_metadata") or usage)
    call.usage = call.usage or stated or read_usage((outputs or {}).get("usage"))
    if call.usage and stated and call.usage.cost_usd is None:
        call.usage.cost_usd = stated.cost_usd
    is_streamed = found is not None and found[1].get("object") == "chat.completion.chunk"
    if is_streamed and call.status == "ok" and not (call.finish_reason or call.usage):
        call.status = "incomplete"
    return steps


def _recognise(value: Any) -> tuple[_Reader, Json] | None:
    """Return a reply as a completion or a response, with its reader."""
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
        case {"role": "assistant"}:
            choice = {"message": value, "finish_reason": value.get("stop_reason")}
            named = {"id": value.get("id"), "model": value.get("model")}
            return _completions.read_completion, named | {"choices": [choice]}
        case str(text) | ["assistant", str(text)]:
            return _recognise({"role": "assistant", "content": text})
        case {"message": dict() as inner} | {"messages": [inner]}:
            return _recognise(inner)
        case {"output": inner, **rest} if set(rest) <= {"usage_metadata"}:
            return _recognise(inner)
    return None


def _usage(stated: Any) -> Usage | None:
    """Read LangSmith's ``usage_metadata``."""
    if (usage := read_usage(stated)) is None:
        return None
    given, written = stated.get("input_token_details"), stated.get("output_token_details")
    usage.cache_read_tokens = _detail(given, "cache_read")
    usage.cache_write_tokens = _detail(given, "cache_creation", "m_input_tokens", "h_input_tokens")
    usage.reasoning_tokens = _detail(written, "reasoning")
    parts = [stated.get("input_cost"), stated.get("output_cost")]
    costs = parts if stated.get("total_cost") is None else [stated["total_cost"]]
    if all(isinstance(cost, int | float) for cost in costs):
        usage.cost_usd = float(sum(costs))
    return usage


def _detail(details: Any, *endings: str) -> int | None:
    """A count's name may begin with the service tier, or with how long the cache lasts."""
    named = details.items() if isinstance(details, dict) else ()
    counts = [count for key, count in named if key.endswith(endings) and isinstance(count, int)]
    return sum(counts) if counts else None
