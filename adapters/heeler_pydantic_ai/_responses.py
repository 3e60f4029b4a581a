"""A model's response, as an object or as its JSON, read into a model call."""

from contextlib import suppress
from math import inf
from typing import Any

from heeler.plugin import Span, Usage, snapshot
from heeler_pydantic_ai._messages import field, label, read_reply

CUT_SHORT = ("incomplete", "interrupted")
# Where each count is: among the usage's own fields, or else among its details.
_COUNTS = {
    "input_tokens": ("input_tokens", "request_tokens"),
    "output_tokens": ("output_tokens", "response_tokens"),
    "total_tokens": ("total_tokens",),
    "cache_read_tokens": (
        "cache_read_tokens", "cached_tokens", "cache_read_input_tokens", "cached_content_tokens",
    ),
    "cache_write_tokens": ("cache_write_tokens", "cache_creation_input_tokens"),
    "reasoning_tokens": ("output_reasoning_tokens", "reasoning_tokens", "thoughts_tokens"),
}  # fmt: skip


def read_response(span: Span, response: Any) -> None:
    span.model = label(response, "model_name") or span.model
    span.response_id = label(response, "provider_response_id", "provider_request_id", "vendor_id")
    span.finish_reason = label(response, "finish_reason")
    span.usage = read_usage(field(response, "usage"))
    span.output_messages = read_reply(response)
    if state := field(response, "state"):
        span.attributes["state"] = snapshot(state)


def read_usage(used: Any) -> Usage | None:
    if used is None or field(used, "unmeasured_requests"):
        return None
    details = field(used, "details") or {}
    counts = {}
    for name, keys in _COUNTS.items():
        found = (_amount(field(holder, key)) for holder in (used, details) for key in keys)
        counts[name] = next((int(count) for count in found if count), None)
    if counts["output_tokens"] is None and _amount(field(used, *_COUNTS["output_tokens"])) == 0:
        counts["output_tokens"] = 0
    return Usage(**counts, cost_usd=_amount(field(used, "cost")))


def _amount(value: Any) -> float | None:
    """Read a number or its text, which is how a cost is written. Anything else is unknown."""
    with suppress(TypeError, ValueError):
        if 0 <= (number := float(value)) < inf:
            return number
    return None
