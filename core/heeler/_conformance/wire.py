"""A scripted reply as each of OpenAI's two APIs sends it, whole or streamed."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from heeler._conformance.script import Reply, Tokens

Json = dict[str, Any]
_CREATED = 1_790_000_000


def _calls(reply: Reply, serial: int) -> Iterator[tuple[str, Json]]:
    for index, call in enumerate(reply.calls):
        text = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
        yield call.id or f"call_{serial}_{index}", {"name": call.name, "arguments": text}


def _usage(tokens: Tokens | None, given: str, written: str) -> Json | None:
    if tokens is None:
        return None
    return {
        f"{given}_tokens": tokens.input,
        f"{written}_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
        f"{given}_tokens_details": {"cached_tokens": tokens.cached, "cache_write_tokens": 0},
        f"{written}_tokens_details": {"reasoning_tokens": tokens.reasoning},
    }


def _halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


def _completion(reply: Reply, request: Json, serial: int) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    if reply.calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": function}
            for call_id, function in _calls(reply, serial)
        ]
    reason = "tool_calls" if reply.calls else "stop"
    return {
        "id": f"chatcmpl-{serial}",
        "object": "chat.completion",
        "created": _CREATED + serial,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": _usage(reply.tokens, "prompt", "completion"),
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


def _response(reply: Reply, request: Json, serial: int) -> Json:
    output: list[Json] = list(reply.items)
    if reply.text is not None:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append(
            {"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": content}
        )
    for call_id, function in _calls(reply, serial):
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
        "usage": _usage(reply.tokens, "input", "output"),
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
        [part], first = item["content"], {"content_index": 0, "logprobs": []}
        yield "output_item.added", {"item": opened | {"content": []}}
        yield "content_part.added", first | {"part": part | {"text": ""}}
        for piece in _halves(part["text"]):
            yield "output_text.delta", first | {"delta": piece}
        yield "output_text.done", first | {"text": part["text"]}
        yield "content_part.done", first | {"part": part}
    yield "output_item.done", {"item": item}


_Whole = Callable[[Reply, Json, int], Json]
_Streamed = Callable[[Json, Json], Iterator[Json | str]]
ENDPOINTS: dict[str, tuple[_Whole, _Streamed]] = {
    "chat/completions": (_completion, _completion_chunks),
    "responses": (_response, _response_events),
}
