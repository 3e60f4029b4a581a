"""What a provider says about its reply. LlamaIndex passes that on as it came, in ``raw``."""

from typing import Any

from heeler.plugin import Span, Usage
from heeler_llamaindex._paths import get, text_at

_COUNTS = {
    "input_tokens": ("prompt_tokens", "input_tokens", "prompt_token_count"),
    "output_tokens": ("completion_tokens", "output_tokens", "candidates_token_count"),
    "total_tokens": ("total_tokens", "total_token_count"),
    "cache_read_tokens": (
        "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens",
        "cached_content_token_count",
    ),
    "reasoning_tokens": (
        "completion_tokens_details.reasoning_tokens",
        "output_tokens_details.reasoning_tokens",
        "thoughts_token_count",
    ),
}


def payload(response: Any) -> Any:
    """An event of a Responses stream has the response inside it."""
    raw = get(response, "raw")
    return inner if get(inner := get(raw, "response"), "object") == "response" else raw


def read_metadata(span: Span, response: Any) -> None:
    raw = payload(response)
    choices = get(raw, "choices")
    choice = choices[0] if isinstance(choices, list) and choices else None
    span.model = text_at(raw, "model") or span.model
    span.response_id = text_at(raw, "id") or span.response_id
    span.finish_reason = (
        text_at(choice, "finish_reason")
        or text_at(raw, "incomplete_details", "reason")
        or text_at(raw, "stop_reason")
        or span.finish_reason
    )
    if get(raw, "object") == "response" and get(raw, "status") == "failed":
        span.status, span.error = "error", text_at(raw, "error", "message") or "the response failed"
    places = (get(raw, "usage"), get(raw, "usage_metadata"), get(response, "additional_kwargs"))
    span.usage = next(filter(None, map(_usage, places)), span.usage)


def _usage(counts: Any) -> Usage | None:
    if counts is None:
        return None
    found = {field: _count(counts, *paths) for field, paths in _COUNTS.items()}
    if found["input_tokens"] is None and found["output_tokens"] is None:
        return None
    usage = Usage(**found)
    # Anthropic leaves both cache counts out of its input.
    read = _count(counts, "cache_read_input_tokens")
    written = _count(counts, "cache_creation_input_tokens")
    if usage.input_tokens is not None and (read or written) and not get(counts, "prompt_tokens"):
        usage.input_tokens += (read or 0) + (written or 0)
        usage.cache_read_tokens, usage.cache_write_tokens = read, written
    return usage


def _count(counts: Any, *paths: str) -> int | None:
    values = (get(counts, *path.split(".")) for path in paths)
    return next((value for value in values if type(value) is int), None)
