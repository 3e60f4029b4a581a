"""Ollama's own API. Its messages are those of Chat Completions, with no ids on the calls."""

from collections.abc import Iterable

from heeler_payloads.reading import Reply
from heeler_payloads.values import Json, label, listed, mapping


def reply_in(value: Json) -> Reply | None:
    if not is_piece(value):
        return None
    return Reply(
        [_message_of(value) | {"role": "assistant"}],
        model=label(value, "model"),
        finish_reason=label(value, "done_reason"),
        usage=({key: value[key] for key in ("prompt_eval_count", "eval_count") if key in value},),
        error=value.get("error"),
        is_cut_off=not value["done"],
    )


def is_piece(value: Json) -> bool:
    """Recognise a piece of a stream or a whole response, which have the same form."""
    has_message = isinstance(value.get("message"), dict) or isinstance(value.get("response"), str)
    return has_message and "model" in value and isinstance(value.get("done"), bool)


def is_last_piece(piece: Json) -> bool:
    return bool(piece.get("done") or piece.get("error"))


def join_pieces(pieces: Iterable[Json]) -> Json:
    """Return the response that a stream's pieces add up to. A call is never split among them."""
    response: Json = {}
    messages = []
    for piece in pieces:
        response |= piece
        messages.append(_message_of(piece))
    texts = {
        key: "".join(message.get(key) or "" for message in messages)
        for key in ("content", "thinking")
    }
    calls = [call for message in messages for call in listed(message.get("tool_calls"))]
    return response | {"message": texts | {"tool_calls": calls}}


def _message_of(response: Json) -> Json:
    """Return a response's message. ``/api/generate`` has none, and keeps its text at the top."""
    generated = {"content": response.get("response"), "thinking": response.get("thinking")}
    return mapping(response.get("message")) or generated
