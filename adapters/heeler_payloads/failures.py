"""Writing what each provider sends when a call fails: an error, or a reply that is cut off.

A cut-off reply has half of the last thing that the model wrote, which is its words or a call's
arguments, and the provider's finish reason for running out of tokens.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any, Literal, NamedTuple

from heeler_payloads.streamed_texts import Bit, streamed_texts
from heeler_payloads.values import Json, first, label, listed, mapping, objects

ErrorForm = Literal["openai", "anthropic", "google", "aws", "ollama"]


class _ErrorNames(NamedTuple):
    openai: str
    anthropic: str
    google: str
    aws: str


_ERRORS = {
    400: ("invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT", "Validation"),
    401: ("invalid_api_key", "authentication_error", "UNAUTHENTICATED", "UnrecognizedClient"),
    403: ("permission_denied", "permission_error", "PERMISSION_DENIED", "AccessDenied"),
    404: ("model_not_found", "not_found_error", "NOT_FOUND", "ResourceNotFound"),
    408: ("timeout", "timeout_error", "DEADLINE_EXCEEDED", "ModelTimeout"),
    413: ("request_too_large", "request_too_large", "INVALID_ARGUMENT", "Validation"),
    424: ("invalid_request_error", "invalid_request_error", "FAILED_PRECONDITION", "ModelError"),
    429: ("rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED", "Throttling"),
    500: ("server_error", "api_error", "INTERNAL", "InternalServer"),
    503: ("server_error", "api_error", "UNAVAILABLE", "ServiceUnavailable"),
    504: ("timeout", "timeout_error", "DEADLINE_EXCEEDED", "ModelTimeout"),
    529: ("server_error", "overloaded_error", "UNAVAILABLE", "ServiceUnavailable"),
}


def _names_of(status: int) -> _ErrorNames:
    return _ErrorNames(*_ERRORS.get(status) or _ERRORS[500 if status >= 500 else 400])


def error_body(form: ErrorForm, status: int, message: str) -> Json:
    names = _names_of(status)
    openai = {"message": message, "type": names.openai, "param": None, "code": names.openai}
    bodies: dict[ErrorForm, Json] = {
        "openai": {"error": openai},
        "anthropic": {"type": "error", "error": {"type": names.anthropic, "message": message}},
        "google": {"error": {"code": status, "message": message, "status": names.google}},
        "aws": {"message": message},
        "ollama": {"error": message},
    }
    return bodies[form]


def aws_exception(status: int) -> str:
    """Name the exception that Bedrock has for a status. It sends the name in a header."""
    return f"{_names_of(status).aws}Exception"


def cut_off_reply(reply: Json) -> bool:
    """Cut a whole reply off, in place. Return False if it is in no known form."""
    cut = next((cut for key, cut in _WHOLE_CUTTERS.items() if key in reply), None)
    if cut is None or not _end_for_length(reply):
        return False
    cut(reply)
    return True


def cut_off_stream(pieces: list[Any]) -> bool:
    """Cut the pieces of a stream off, in place. Return False if they are in no known form."""
    pieces = objects(pieces)
    has_ended = [_end_for_length(piece) for piece in pieces]
    # Gemini and Ollama send a call whole or not at all.
    had_calls = [_drop_whole_calls(piece) for piece in pieces]
    texts = streamed_texts(pieces)
    if texts and not any(had_calls):
        _halve_bits(texts[-1])
    _cut_repeats_of_last_item(pieces)
    return any(has_ended)


def _end_for_length(piece: Json) -> bool:
    """Give a reply or a piece the finish reason for a cut, if it has a finish reason at all."""
    places = [
        *((choice, "finish_reason", "length") for choice in objects(piece.get("choices"))),
        *((each, "finishReason", "MAX_TOKENS") for each in objects(piece.get("candidates"))),
        (piece, "stop_reason", "max_tokens"),
        (piece, "stopReason", "max_tokens"),
        (piece, "finish_reason", "MAX_TOKENS"),  # Cohere
        (mapping(piece.get("delta")), "stop_reason", "max_tokens"),
        (mapping(piece.get("delta")), "finish_reason", "MAX_TOKENS"),
        (mapping(piece.get("messageStop")), "stopReason", "max_tokens"),
    ]
    endings = [(holder, key, reason) for holder, key, reason in places if holder.get(key)]
    if piece.get("done") is True:
        endings.append((piece, "done_reason", "length"))
    if piece.get("type") == "response.completed":
        endings.append((piece, "type", "response.incomplete"))
    response = mapping(piece.get("response")) or piece
    if response.get("status") == "completed" and "output" in response:
        endings.append((response, "status", "incomplete"))
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    for holder, key, reason in endings:
        holder[key] = reason
    return bool(endings)


def _halve(holder: Any, *keys: str) -> None:
    """Halve the first of some fields that is there. Parsed arguments lose half their keys."""
    for key in keys:
        value = mapping(holder).get(key)
        if isinstance(value, str):
            holder[key] = value[: len(value) // 2]
            return
        if isinstance(value, dict):
            holder[key] = dict(islice(value.items(), len(value) // 2))
            return


def _halve_bits(bits: list[Bit]) -> None:
    left = sum(len(bit.text) for bit in bits) // 2
    for bit in bits:
        bit.holder[bit.key] = bit.text[:left]
        left -= len(bit.text)


def _last(items: Any) -> Json:
    return next(reversed(objects(items)), {})


def _cut_message(message: Json) -> None:
    """Cut the last call or part of a message, in any provider's form."""
    call = _last(message.get("tool_calls")) or message
    part = _last(first(message, "content", "parts"))
    if function := first(call, "function", "custom", "function_call"):
        _halve(function, "arguments", "input")
    elif part:
        _halve(part.get("toolUse") or part, "input", "text", "refusal")
    else:
        _halve(message, "arguments", "input", "content", "text", "response")


def _cut_choices(reply: Json) -> None:
    for choice in objects(reply["choices"]):
        _cut_message(mapping(choice.get("message")) or choice)


def _cut_candidates(reply: Json) -> None:
    if not _drop_whole_calls(reply):
        for candidate in objects(reply["candidates"]):
            _cut_message(mapping(candidate.get("content")))


def _cut_output(reply: Json) -> None:
    if item := _last(reply["output"]):
        _cut_item(item)
    else:
        _cut_message(mapping(first(reply["output"], "message")))


def _cut_item(item: Json) -> None:
    item["status"] = "incomplete"
    _cut_message(item)


def _cut_own_message(reply: Json) -> None:
    if not _drop_whole_calls(reply):
        _cut_message(mapping(reply.get("message")) or reply)


_WHOLE_CUTTERS: dict[str, Callable[[Json], None]] = {
    "choices": _cut_choices,
    "candidates": _cut_candidates,
    "output": _cut_output,
    "content": _cut_message,
    "message": _cut_own_message,
    "response": _cut_own_message,
}
"""By a key that a provider's reply has."""


def _drop_whole_calls(piece: Json) -> bool:
    """Take Gemini's or Ollama's calls out of a reply or a piece, and say whether it had any."""
    if "done" in piece:
        return bool(mapping(piece.get("message")).pop("tool_calls", None))
    had_calls = False
    for candidate in objects(piece.get("candidates")):
        parts = listed(mapping(candidate.get("content")).get("parts"))
        others = [part for part in parts if "functionCall" not in mapping(part)]
        if len(others) < len(parts):
            had_calls = True
            parts[:] = others or [{"text": ""}]
    return had_calls


def _cut_repeats_of_last_item(events: list[Json]) -> None:
    """Cut the events in which the Responses API repeats its last item, whole."""
    last = max((event.get("output_index", 0) for event in events), default=0)
    for event in events:
        kind = label(event, "type") or ""
        if kind == "response.incomplete":
            _cut_item(_last(event["response"].get("output")))
        elif kind.endswith(".done") and event.get("output_index") == last:
            if "item" in event:
                _cut_item(event["item"])
            else:
                _halve(event.get("part") or event, "arguments", "input", "text", "refusal")
