"""A scripted model's reply, and how each provider's API sends it.

Every API has two functions here: one makes the whole body from a `Reply`, and the other cuts that
body into the events of a stream. Text and arguments are always streamed in two halves, so that a
hook which fails to join them is caught. `_ENDPOINTS` says which path gets which functions.
"""

import json
import re
import struct
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from zlib import crc32

Json = dict[str, Any]
_CREATED = 1_790_000_000
_AWS_TEXT_HEADER = 7  # the type of a header in Amazon's event stream
_AWS_OVERHEAD = 16  # two lengths and two checksums


@dataclass(frozen=True)
class Call:
    """A tool call. ``arguments`` given as text are sent as they are, valid or not."""

    name: str
    arguments: dict[str, Any] | str = field(default_factory=dict)
    id: str | None = None


@dataclass(frozen=True)
class Tokens:
    """Input includes the cached tokens, and output the reasoning ones."""

    input: int
    output: int
    cached: int = 0
    reasoning: int = 0


@dataclass(frozen=True)
class Reply:
    """The reply to one model call.

    ``error`` is an HTTP status to answer with instead: to the first ``failures`` requests, or to
    all of them if that is None.

    ``items`` go before the text, in the provider's own form: a hosted tool's call, for one. Chat
    Completions has no place for them.
    """

    text: str | None = None
    calls: Sequence[Call] = ()
    tokens: Tokens | None = Tokens(100, 10)
    error: int | None = None
    failures: int | None = None
    items: Sequence[dict[str, Any]] = ()


def _as_json(arguments: Json | str) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _ids_and_functions(reply: Reply, serial: int) -> Iterator[tuple[str, Json]]:
    for index, call in enumerate(reply.calls):
        function = {"name": call.name, "arguments": _as_json(call.arguments)}
        yield call.id or f"call_{serial}_{index}", function


def _openai_usage(tokens: Tokens | None, input_word: str, output_word: str) -> Json | None:
    if tokens is None:
        return None
    return {
        f"{input_word}_tokens": tokens.input,
        f"{output_word}_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
        f"{input_word}_tokens_details": {"cached_tokens": tokens.cached, "cache_write_tokens": 0},
        f"{output_word}_tokens_details": {"reasoning_tokens": tokens.reasoning},
    }


def _halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


# OpenAI's Chat Completions


def _completion(reply: Reply, request: Json, serial: int) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    if reply.calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": function}
            for call_id, function in _ids_and_functions(reply, serial)
        ]
    reason = "tool_calls" if reply.calls else "stop"
    return {
        "id": f"chatcmpl-{serial}",
        "object": "chat.completion",
        "created": _CREATED + serial,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": _openai_usage(reply.tokens, "prompt", "completion"),
    }


def _completion_chunks(completion: Json, request: Json) -> Iterator[Json | str]:
    [choice] = completion["choices"]
    message = choice["message"]
    deltas: list[Json] = [{"role": "assistant"}]
    if message["content"] is not None:
        deltas += [{"content": piece} for piece in _halves(message["content"])]
    for index, call in enumerate(message.get("tool_calls", ())):
        head, tail = _halves(call["function"]["arguments"])
        opening = call | {"function": call["function"] | {"arguments": head}}
        for piece in (opening, {"function": {"arguments": tail}}):
            deltas.append({"tool_calls": [{"index": index, **piece}]})
    chunk = completion | {"object": "chat.completion.chunk", "usage": None}
    for delta in deltas:
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if (request.get("stream_options") or {}).get("include_usage"):
        yield chunk | {"choices": [], "usage": completion["usage"]}
    yield "[DONE]"


# OpenAI's Responses


def _response(reply: Reply, request: Json, serial: int) -> Json:
    output: list[Json] = list(reply.items)
    if reply.text is not None:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append(
            {"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": content}
        )
    for call_id, function in _ids_and_functions(reply, serial):
        output.append(
            {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id} | function
        )
    return {
        "id": f"resp_{serial}",
        "object": "response",
        "created_at": _CREATED + serial,
        "model": request["model"],
        "status": "completed",
        "output": [{"status": "completed", **item} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _openai_usage(reply.tokens, "input", "output"),
    }


def _response_events(response: Json, request: Json) -> Iterator[Json]:
    started: Json = response | {"status": "in_progress", "output": [], "usage": None}
    events = [("created", {"response": started})]
    for index, item in enumerate(response["output"]):
        where = {"output_index": index, "item_id": item["id"]}
        events += [(name, where | fields) for name, fields in _item_events(item)]
    events.append(("completed", {"response": response}))
    for number, (name, fields) in enumerate(events):
        yield {"type": f"response.{name}", "sequence_number": number, **fields}


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    opened = item | {"status": "in_progress"}
    if item["type"] == "function_call":
        yield "output_item.added", {"item": opened | {"arguments": ""}}
        for piece in _halves(item["arguments"]):
            yield "function_call_arguments.delta", {"delta": piece}
        yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
    elif item["type"] != "message":
        yield "output_item.added", {"item": opened}
    else:
        [part] = item["content"]
        first = {"content_index": 0, "logprobs": []}
        yield "output_item.added", {"item": opened | {"content": []}}
        yield "content_part.added", first | {"part": part | {"text": ""}}
        for piece in _halves(part["text"]):
            yield "output_text.delta", first | {"delta": piece}
        yield "output_text.done", first | {"text": part["text"]}
        yield "content_part.done", first | {"part": part}
    yield "output_item.done", {"item": item}


# Anthropic's Messages


def _message(reply: Reply, request: Json, serial: int) -> Json:
    content: list[Json] = list(reply.items)
    if reply.text is not None:
        content.append({"type": "text", "text": reply.text})
    for call, (call_id, _) in zip(reply.calls, _ids_and_functions(reply, serial), strict=True):
        content.append(
            {"type": "tool_use", "id": call_id, "name": call.name, "input": call.arguments}
        )
    used = reply.tokens or Tokens(0, 0)
    return {
        "id": f"msg_{serial}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": "tool_use" if reply.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": used.input - used.cached,
            "output_tokens": used.output,
            "cache_read_input_tokens": used.cached,
            "cache_creation_input_tokens": 0,
            "output_tokens_details": {"thinking_tokens": used.reasoning},
        },
    }


def _message_events(message: Json, request: Json) -> Iterator[Json]:
    usage = message["usage"]
    opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        deltas: list[Json] = []
        if block["type"] == "text":
            deltas = [{"type": "text_delta", "text": piece} for piece in _halves(block["text"])]
            block = block | {"text": ""}
        elif "input" in block:
            pieces = _halves(_as_json(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            block = block | {"input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


# Gemini's generateContent


def _gemini_response(reply: Reply, request: Json, serial: int) -> Json:
    parts: list[Json] = list(reply.items)
    if reply.text is not None:
        parts.append({"text": reply.text})
    for call in reply.calls:  # Gemini seldom gives a call an id
        fields = {"name": call.name, "args": call.arguments} | ({"id": call.id} if call.id else {})
        parts.append({"functionCall": fields})
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}
    response = {"responseId": f"r{serial}", "modelVersion": request["model"]}
    if used := reply.tokens:
        response["usageMetadata"] = {
            "promptTokenCount": used.input,
            "cachedContentTokenCount": used.cached,
            "candidatesTokenCount": used.output - used.reasoning,
            "thoughtsTokenCount": used.reasoning,
            "totalTokenCount": used.input + used.output,
        }
    return response | {"candidates": [candidate]}


def _gemini_chunks(response: Json, request: Json) -> Iterator[Json]:
    [candidate] = response["candidates"]
    first, *others = candidate["content"]["parts"] or [{"text": ""}]
    if "text" in first:
        head, tail = _halves(first["text"])
        opening = {"content": {"role": "model", "parts": [first | {"text": head}]}, "index": 0}
        ids = {key: response[key] for key in ("responseId", "modelVersion")}
        yield ids | {"candidates": [opening]}
        first = first | {"text": tail}
    content = {"role": "model", "parts": [first, *others]}
    yield response | {"candidates": [candidate | {"content": content}]}


# Bedrock's Converse and InvokeModel


def _converse_response(reply: Reply, request: Json, serial: int) -> Json:
    """Converse has no count of reasoning tokens."""
    content: list[Json] = list(reply.items)
    if reply.text is not None:
        content.append({"text": reply.text})
    for call, (call_id, _) in zip(reply.calls, _ids_and_functions(reply, serial), strict=True):
        use = {"toolUseId": call_id, "name": call.name, "input": call.arguments}
        content.append({"toolUse": use})
    used = reply.tokens or Tokens(0, 0)
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "tool_use" if reply.calls else "end_turn",
        "usage": {
            "inputTokens": used.input - used.cached,
            "outputTokens": used.output,
            "cacheReadInputTokens": used.cached,
            "totalTokens": used.input + used.output,
        },
        "metrics": {"latencyMs": 1},
    }


def _converse_events(response: Json, request: Json) -> Iterator[Json]:
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(response["output"]["message"]["content"]):
        where = {"contentBlockIndex": index}
        deltas = [block]
        if "text" in block:
            deltas = [{"text": piece} for piece in _halves(block["text"])]
        elif use := block.get("toolUse"):
            start = {key: value for key, value in use.items() if key != "input"}
            yield {"contentBlockStart": where | {"start": {"toolUse": start}}}
            deltas = [{"toolUse": {"input": piece}} for piece in _halves(_as_json(use["input"]))]
        for delta in deltas:
            yield {"contentBlockDelta": where | {"delta": delta}}
        yield {"contentBlockStop": where}
    yield {"messageStop": {"stopReason": response["stopReason"]}}
    yield {"metadata": {key: response[key] for key in ("usage", "metrics")}}


def _invoke_events(message: Json, request: Json) -> Iterator[Json]:
    for event in _message_events(message, request):
        yield {"chunk": {"bytes": b64encode(json.dumps(event).encode()).decode()}}


# The bytes of a stream's events


def server_sent_event(event: Json | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def aws_event(event: Json) -> bytes:
    """Encode one message of Amazon's binary event stream."""
    [(kind, fields)] = event.items()
    message_type = "exception" if kind.endswith("Exception") else "event"
    named = {
        f":{message_type}-type": kind,
        ":content-type": "application/json",
        ":message-type": message_type,
    }
    headers = b""
    for name, value in named.items():
        headers += struct.pack(">B", len(name)) + name.encode()
        headers += struct.pack(">BH", _AWS_TEXT_HEADER, len(value)) + value.encode()
    payload = json.dumps(fields).encode()
    sizes = struct.pack(">II", _AWS_OVERHEAD + len(headers) + len(payload), len(headers))
    message = sizes + crc32(sizes).to_bytes(4) + headers + payload
    return message + crc32(message).to_bytes(4)


class Endpoint(NamedTuple):
    """One API: its path, and how to make a whole body, a stream's events and their bytes."""

    path: str
    """A regex for the end of the path. Its groups ``model`` and ``stream`` join the request."""
    whole: Callable[[Reply, Json, int], Json]
    streamed: Callable[[Json, Json], Iterator[Json | str]]
    frame: Callable[[Any], bytes] = server_sent_event
    stream_type: str = "text/event-stream"


_AWS_STREAM = aws_event, "application/vnd.amazon.eventstream"
_ENDPOINTS = (
    Endpoint("/chat/completions", _completion, _completion_chunks),
    Endpoint("/responses", _response, _response_events),
    Endpoint("/messages", _message, _message_events),
    Endpoint(  # Anthropic on Vertex
        "/(?P<model>[^/]+):(rawPredict|(?P<stream>streamRawPredict))", _message, _message_events
    ),
    Endpoint(
        "/(?P<model>[^/]+):(generateContent|(?P<stream>streamGenerateContent))",
        _gemini_response,
        _gemini_chunks,
    ),
    Endpoint(
        "/model/(?P<model>.+)/converse(?P<stream>-stream)?",
        _converse_response,
        _converse_events,
        *_AWS_STREAM,
    ),
    Endpoint("/model/(?P<model>.+)/invoke(?P<stream>-.+)?", _message, _invoke_events, *_AWS_STREAM),
)


def endpoint_at(path: str) -> tuple[Endpoint, Json] | None:
    """Return the endpoint that serves a path, and the fields that the path adds to the request."""
    for endpoint in _ENDPOINTS:
        if found := re.search(f"{endpoint.path}$", path):
            return endpoint, {key: value for key, value in found.groupdict().items() if value}
    return None
