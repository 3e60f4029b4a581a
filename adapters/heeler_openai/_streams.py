"""Joining the JSON pieces of a streamed reply, as many as there are, into the unstreamed form."""

from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]

_TEXT_KEYS = ("content", "refusal", "reasoning", "reasoning_content")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "error")


def join_chunks(chunks: Iterable[Json]) -> Json:
    """Return the chat completion that chunks add up to. Only the first choice is kept."""
    completion: Json = {}
    message: Json = {"role": "assistant"}
    choice: Json = {"message": message}
    for chunk in chunks:
        completion |= {key: value for key, value in chunk.items() if value}
        for part in _first_choices(chunk):
            choice["finish_reason"] = part.get("finish_reason") or choice.get("finish_reason")
            _add_delta(message, part.get("delta") or {"content": part.get("text")})
    return completion | {"choices": [choice]}


def is_last_chunk(chunk: Json) -> bool:
    """Say whether the reply is whole with this chunk. Its usage may still follow."""
    return bool(chunk.get("error")) or any(c.get("finish_reason") for c in _first_choices(chunk))


def join_events(events: Iterable[Json]) -> Json:
    """Return the response that events of the Responses API add up to."""
    response: Json = {"status": "in_progress"}
    items: dict[Any, Json] = {}
    for event in events:
        kind, index = event.get("type"), event.get("output_index")
        if isinstance(event.get("response"), dict):
            response = event["response"]
        elif kind == "error" or event.get("error"):
            response = response | {"status": "failed", "error": event.get("error") or event}
        elif kind in ("response.output_item.added", "response.output_item.done"):
            items[index] = dict(event["item"])
        elif kind == "response.output_text.delta":
            item = items.setdefault(index, {"type": "message", "role": "assistant"})
            so_far = item.get("content")
            item["content"] = (so_far if isinstance(so_far, str) else "") + event["delta"]
        elif kind == "response.function_call_arguments.delta" and index in items:
            _append(items[index], "arguments", event["delta"])
    # Some servers do not repeat the items in their last event.
    return response | {"output": response.get("output") or list(items.values())}


def is_last_event(event: Json) -> bool:
    return event.get("type") in _LAST_EVENTS or bool(event.get("error"))


def _first_choices(chunk: Json) -> list[Json]:
    return [choice for choice in chunk.get("choices") or () if not choice.get("index")]


def _add_delta(message: Json, delta: Json) -> None:
    for key in _TEXT_KEYS:
        _append(message, key, delta.get(key))
    if notes := delta.get("annotations"):
        message.setdefault("annotations", []).extend(notes)
    if audio := delta.get("audio"):
        _append(message.setdefault("audio", {}), "transcript", audio.get("transcript"))
    if function := delta.get("function_call"):
        _add_to_call(message.setdefault("function_call", {}), function)
    for piece in delta.get("tool_calls") or ():
        call = _call_for(message.setdefault("tool_calls", []), piece)
        call["id"] = call.get("id") or piece.get("id")
        for form in ("function", "custom"):
            if piece.get(form):
                _add_to_call(call.setdefault(form, {}), piece[form])


def _call_for(calls: list[Json], piece: Json) -> Json:
    """Some servers give every call the same index, or none, so a new id starts a call too."""
    index, call_id = piece.get("index"), piece.get("id")
    names_a_tool = bool((piece.get("function") or {}).get("name"))
    for call in reversed(calls):
        is_another = names_a_tool and call_id and call["id"] not in (None, call_id)
        if index in (None, call["index"]) and not is_another:
            return call
    calls.append({"index": index, "id": call_id})
    return calls[-1]


def _add_to_call(call: Json, piece: Json) -> None:
    if piece.get("name") != call.get("name"):  # some servers repeat it in every piece
        _append(call, "name", piece.get("name"))
    for key in ("arguments", "input"):
        if isinstance(piece.get(key), dict):
            call[key] = piece[key]
        elif piece.get(key) is not None:
            call[key] = call.get(key, "") + piece[key]


def _append(holder: Json, key: str, piece: Any) -> None:
    if isinstance(piece, list):  # content given as parts
        piece = "".join(part.get("text") or "" for part in piece if isinstance(part, dict))
    if piece and isinstance(piece, str):
        holder[key] = (holder.get(key) or "") + piece
