"""What a model call's metadata says: its model, why it stopped, and what it used."""

from typing import Any

from heeler.plugin import Span, Usage, snapshot
from heeler_langchain._fields import Json, mapping

_FINISH_KEYS = (
    "finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason", "reason",
)  # fmt: skip
_PROVIDER_USAGE_KEYS = ("token_usage", "tokenUsage", "usage", "usage_metadata")
_INPUT_KEYS = (
    "prompt_tokens", "promptTokens", "input_tokens", "inputTokens", "prompt_token_count",
    "prompt_eval_count",
)  # fmt: skip
_OUTPUT_KEYS = (
    "completion_tokens", "completionTokens", "output_tokens", "outputTokens",
    "candidates_token_count", "eval_count",
)  # fmt: skip
_NO_USAGE = (
    "a model reported no token usage; if it streams, build it with stream_usage=True (LangGraph's "
    'stream_mode="messages" makes it stream)'
)
_CACHED = (
    "a reply came from LangChain's cache, with the token counts of an earlier call; build the "
    "model with cache=False to measure usage"
)


def describe_call(span: Span, facts: Json, counts: Any) -> None:
    """Read a reply's ``response_metadata`` and its ``usage_metadata``."""
    span.model = _first_text(facts, "model_name", "model") or span.model
    span.provider = span.provider or _first_text(facts, "model_provider")
    reasons = mapping(facts.get("incomplete_details")) or facts
    span.finish_reason = _first_text(reasons, *_FINISH_KEYS)
    if mapping(counts).get("total_cost") == 0:  # the only mark that a cache hit bears
        span.attributes["cache_hit"], span.gaps["usage"] = True, _CACHED
        return
    span.response_id = _first_text(facts, "id")
    span.usage = read_usage(counts) or _provider_usage(facts)
    if span.usage is None:
        span.gaps["usage"] = _NO_USAGE
    elif span.usage.cost_usd is None:  # OpenRouter and other gateways state it
        span.usage.cost_usd = _cost(mapping(facts.get("token_usage")), "cost")


def read_usage(counts: Any) -> Usage | None:
    """Read ``usage_metadata``, which LangSmith shares with LangChain."""
    if not isinstance(counts, dict) or not counts:
        return None
    given = mapping(counts.get("input_token_details"))
    cost = _cost(counts, "total_cost")
    return Usage(
        input_tokens=_count(counts, *_INPUT_KEYS),
        output_tokens=_count(counts, *_OUTPUT_KEYS),
        total_tokens=_count(counts, "total_tokens"),
        cache_read_tokens=_detail(given, "cache_read"),
        cache_write_tokens=_detail(given, "m_input_tokens", "h_input_tokens")
        or _detail(given, "cache_creation"),
        reasoning_tokens=_detail(mapping(counts.get("output_token_details")), "reasoning"),
        cost_usd=_cost(counts, "input_cost", "output_cost") if cost is None else cost,
    )


def _provider_usage(facts: Json) -> Usage | None:
    """Older releases and text-completion models have only the provider's own figures."""
    places = (*(mapping(facts.get(key)) for key in _PROVIDER_USAGE_KEYS), facts)
    counts = next((place for place in places if _count(place, *_INPUT_KEYS) is not None), None)
    if counts is None:
        return None
    # Anthropic's input count leaves these two out.
    read = _count(counts, "cache_read_input_tokens")
    written = _count(counts, "cache_creation_input_tokens")
    left_out = (read or 0) + (written or 0) if _count(counts, "prompt_tokens") is None else 0
    cached = _count(mapping(counts.get("prompt_tokens_details")), "cached_tokens")
    reasoning = _count(mapping(counts.get("completion_tokens_details")), "reasoning_tokens")
    return Usage(
        input_tokens=(_count(counts, *_INPUT_KEYS) or 0) + left_out,
        output_tokens=_count(counts, *_OUTPUT_KEYS),
        total_tokens=_count(counts, "total_tokens", "totalTokens", "total_token_count"),
        cache_read_tokens=cached if read is None else read,
        cache_write_tokens=written,
        reasoning_tokens=reasoning,
    )


def _first_text(facts: Json, *keys: str) -> str | None:
    for key in keys:
        if isinstance(value := facts.get(key), str) and value:
            return str(snapshot(value))
    return None


def _count(holder: Json, *keys: str) -> int | None:
    for key in keys:
        value = holder.get(key)
        if (isinstance(value, int | float) and value >= 0) or str(value).isdecimal():
            return int(value or 0)
    return None


def _cost(holder: Json, *keys: str) -> float | None:
    parts = [holder[key] for key in keys if isinstance(holder.get(key), int | float)]
    return float(sum(parts)) if len(parts) == len(keys) else None


def _detail(details: Json, *endings: str) -> int | None:
    """A count's name may begin with the service tier, or with how long the cache lasts."""
    named = (_count(details, key) for key in details if key.endswith(endings))
    counts = [count for count in named if count is not None]
    return sum(counts) if counts else None
