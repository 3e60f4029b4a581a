"""The one table of the keys under which providers and frameworks state usage.

Nothing is added up here. Where a key's count is left out of the input or the output, the usage
says so, and assembly does the arithmetic.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

from heeler.plugin import Usage
from heeler_payloads.values import Json, first, label, objects, snake_case

# Keys are in snake case, and nested ones are joined with dots. Of several, the first listed counts.
_COUNTS = {
    "input_tokens": (
        "prompt_tokens", "input_tokens", "prompt_token_count", "request_tokens", "prompt",
        "prompt_eval_count", "input_tokens.total", "input_token_count", "total_input_tokens",
    ),
    "output_tokens": (
        "completion_tokens", "output_tokens", "candidates_token_count", "response_tokens",
        "completion", "eval_count", "output_tokens.total", "output_token_count",
        "total_output_tokens",
    ),
    "total_tokens": ("total_tokens", "total_token_count", "total"),
    "cache_read_tokens": (
        "cache_read_tokens", "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens", "cache_read_input_tokens",
        "cached_content_token_count", "input_token_details.cache_read",
        "input_token_details.cache_read_tokens", "input_tokens.cache_read", "cached_input_tokens",
        "cache_read.input_tokens", "prompt_details.cache_read", "prompt_cache_hit_tokens",
        "cached_tokens", "details.cache_read_tokens", "details.cached_tokens",
        "details.cache_read_input_tokens", "details.cached_content_tokens",
    ),
    "cache_write_tokens": (
        "cache_write_tokens", "prompt_tokens_details.cache_write_tokens",
        "input_tokens_details.cache_write_tokens", "cache_creation_input_tokens",
        "cache_write_input_tokens", "input_token_details.cache_creation",
        "input_token_details.cache_write_tokens", "input_tokens.cache_write",
        "cache_creation.input_tokens", "cache_write.input_tokens", "prompt_details.cache_write",
        "details.cache_write_tokens", "details.cache_creation_input_tokens",
    ),
    "reasoning_tokens": (
        "reasoning_tokens", "completion_tokens_details.reasoning_tokens",
        "output_tokens_details.reasoning_tokens", "output_tokens_details.thinking_tokens",
        "thoughts_token_count", "output_token_details.reasoning",
        "output_token_details.reasoning_tokens", "output_tokens.reasoning",
        "output_reasoning_tokens", "reasoning_output_tokens", "reasoning.output_tokens",
        "completion_details.reasoning", "details.reasoning_tokens", "details.thoughts_tokens",
    ),
}  # fmt: skip
# What has a price of its own, by its name in genai-prices.
_BILLED = {
    "web_searches": (
        "web_searches", "server_tool_use.web_search_requests", "web_search_requests",
        "prompt_tokens_details.web_search_requests", "details.web_search_requests",
    ),
    "storage_searches": ("storage_searches",),
    "cache_write_5m_tokens": (
        "cache_creation.ephemeral_5m_input_tokens", "cache_details.5m",
        "input_token_details.ephemeral_5m_input_tokens",
    ),
    "cache_write_1h_tokens": (
        "cache_write_1h_tokens", "cache_creation.ephemeral_1h_input_tokens", "cache_details.1h",
        "input_token_details.ephemeral_1h_input_tokens", "details.cache_write_1h_tokens",
        "prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens",
    ),
    "input_audio_tokens": (
        "input_audio_tokens", "prompt_tokens_details.audio_tokens", "prompt_tokens_details.audio",
        "input_tokens_details.audio_tokens", "input_token_details.audio", "prompt_details.audio",
        "input_token_details.audio_tokens", "audio.input_tokens", "details.input_audio_tokens",
    ),
    "output_audio_tokens": (
        "output_audio_tokens", "completion_tokens_details.audio_tokens",
        "output_tokens_details.audio_tokens", "candidates_tokens_details.audio",
        "output_token_details.audio", "output_token_details.audio_tokens",
        "completion_details.audio", "audio.output_tokens", "details.output_audio_tokens",
    ),
    "cache_audio_read_tokens": (
        "cache_audio_read_tokens", "cache_tokens_details.audio", "details.cache_audio_read_tokens",
        "audio.cache_read.input_tokens",
    ),
    "input_image_tokens": (
        "prompt_tokens_details.image", "prompt_tokens_details.image_tokens", "image.input_tokens",
    ),
    "cache_image_read_tokens": ("cache_tokens_details.image", "image.cache_read.input_tokens"),
    "output_image_tokens": (
        "candidates_tokens_details.image", "completion_tokens_details.image_tokens",
        "image.output_tokens",
    ),
    "input_video_tokens": ("prompt_tokens_details.video",),
    "cache_video_read_tokens": ("cache_tokens_details.video",),
}  # fmt: skip
_CHAT_COUNTS = {"prompt_tokens", "completion_tokens", "total_tokens"}
_COSTS = ("cost", "total_cost", "cost_usd", "total_cost_usd")
# Anthropic and Bedrock leave these counts out of the input. A gateway that includes them calls its
# input prompt_tokens.
_BESIDE_INPUT = (
    "cache_read_input_tokens", "cache_creation_input_tokens", "cache_write_input_tokens",
)  # fmt: skip
# LangChain puts the service tier before a detail's name.
_TIER_PREFIXES = ("priority_", "flex_")
_GEMINI_TIERS = {"ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex"}
_PRICE_KEYS = frozenset(("service_tier", "serviceTier", "traffic_type", "trafficType", "speed"))
_USUAL_TIERS = ("default", "standard", "auto", "unspecified")


def read_usage(*stated: Any, includes_cache: bool = False) -> Usage | None:
    """Read one call's usage, such as ``{"prompt_tokens": 9}``, or return None if none is stated.

    Of several objects, the first that has tokens gives the counts, and the others may add the cost
    and what is billed apart. Keys may be nested, or flat with dots. Pass ``includes_cache`` for a
    convention whose input includes the cache, however it spells the cache's keys.
    """
    if len(stated) == 1:
        return _read(stated[0], includes_cache)
    found = [usage for counts in stated if (usage := _read(counts, includes_cache))]
    if not found:
        return None
    usage = next((u for u in found if u.input_tokens or u.output_tokens), found[0])
    for other in found:
        if other is not usage:
            usage.billed = ((other.billed or {}) | (usage.billed or {})) or None
            usage.price_context = usage.price_context or other.price_context
            usage.cost_usd = other.cost_usd if usage.cost_usd is None else usage.cost_usd
    return usage


def set_service_tier(usage: Usage | None, tier: str | None) -> None:
    """Note a tier that has other prices, such as ``priority``, ``flex`` or ``batch``."""
    if usage is None or not tier:
        return
    tier = tier.lower().rpartition(".")[2].removeprefix("service_tier_")
    if tier and tier not in _USUAL_TIERS:
        key = "processing" if tier == "batch" else "service_tier"
        usage.price_context = (usage.price_context or {}) | {key: tier}


def amount(value: Any) -> float | None:
    """Read a number that is 0 or more, or its text. Anything else is unknown."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number < math.inf and not isinstance(value, bool) else None


def _read(stated: Any, includes_cache: bool) -> Usage | None:
    if not isinstance(stated, dict) or not stated:
        return None
    figures: dict[str, float] = {}
    _flatten(stated, "", figures)
    plan = _plan_for(*figures)
    usage = Usage(cost_usd=_cost(figures) if plan.has_cost else None)
    if not plan.counts and usage.cost_usd is None:
        return None
    # Each count is that of its first listed key, unless that is 0 and a later one is not.
    for key, field in plan.counts:
        if not getattr(usage, field):
            setattr(usage, field, int(figures[key]))
    billed: dict[str, int] = {}
    for key, unit in plan.billed:
        if int(figures[key]):
            billed.setdefault(unit, int(figures[key]))
    usage.billed = billed or None
    if not includes_cache:
        _describe_exclusions(usage, stated, figures)
    if "prompt_token_count" in figures:
        _describe_gemini(usage, figures)
    if "iterations" in stated or "compaction.input_tokens" in figures:
        _describe_additional(usage, stated, figures)
    if not _PRICE_KEYS.isdisjoint(stated):
        _describe_prices(usage, stated)
    return usage


def _flatten(stated: Json, prefix: str, figures: dict[str, float]) -> None:
    """Add each number in an object to ``figures``, under its key as the tables spell it."""
    for key, value in stated.items():
        if type(value) is int and value >= 0:
            figures[_dotted(prefix, key)] = value
        elif isinstance(value, dict):
            _flatten(value, f"{_dotted(prefix, key)}.", figures)
        elif isinstance(value, list):  # Gemini lists counts by modality, and Bedrock by lifetime
            for row in objects(value):
                kind = str(first(row, "modality", "ttl")).rpartition(".")[2].lower()
                if count := amount(first(row, "tokenCount", "token_count", "inputTokens")):
                    figures[f"{_dotted(prefix, key)}.{kind}"] = count
        elif value is not None and (number := amount(value)) is not None:
            figures[_dotted(prefix, key)] = number


@lru_cache(maxsize=1024)
def _dotted(prefix: str, key: Any) -> str:
    name = snake_case(str(key))
    if prefix and name.startswith(_TIER_PREFIXES):
        name = name.partition("_")[2]
    return prefix + name


class _Plan(NamedTuple):
    """The rows of the tables that a set of keys has, each as a key and its name, in table order."""

    counts: list[tuple[str, str]]
    billed: list[tuple[str, str]]
    has_cost: bool


@lru_cache(maxsize=64)  # a provider states the same keys every time
def _plan_for(*keys: str) -> _Plan:
    def rows_of(table: dict[str, tuple[str, ...]]) -> list[tuple[str, str]]:
        return [(key, name) for name, listed in table.items() for key in listed if key in keys]

    return _Plan(rows_of(_COUNTS), rows_of(_BILLED), any("cost" in key for key in keys))


def _describe_exclusions(usage: Usage, stated: Json, figures: dict[str, float]) -> None:
    """Note whether the input leaves out the cache, and whether the output leaves out reasoning."""
    if "prompt_tokens" not in figures:
        usage.input_excludes_cache = any(map(figures.get, _BESIDE_INPUT))
    elif stated.keys() == _CHAT_COUNTS:
        # Through its OpenAI-compatible API, only the total shows Gemini's thoughts.
        usage.output_excludes_reasoning = True


def _describe_additional(usage: Usage, stated: Json, figures: dict[str, float]) -> None:
    """Add the usage that Anthropic leaves out of its main counts."""
    if iterations := objects(stated.get("iterations")):
        _describe_iterations(usage, iterations)
    elif "compaction.input_tokens" in figures:  # the spans of Anthropic's SDK sum those iterations
        input_tokens = int(figures["compaction.input_tokens"])
        output_tokens = int(figures.get("compaction.output_tokens", 0))
        usage.additional = [Usage(input_tokens=input_tokens, output_tokens=output_tokens)]


def _cost(figures: dict[str, float]) -> float | None:
    if (total := first(figures, *_COSTS)) is not None:
        return float(total)
    if "input_cost" in figures and "output_cost" in figures:
        return float(figures["input_cost"] + figures["output_cost"])
    return None


def _describe_gemini(usage: Usage, figures: dict[str, float]) -> None:
    """Fit Gemini's counts to Heeler's.

    Gemini counts thoughts, and what its own tools read, apart. It leaves out a count of 0.
    """
    prompt = figures["prompt_token_count"]
    thoughts = usage.reasoning_tokens or 0
    read_by_tools = int(figures.get("tool_use_prompt_token_count", 0))
    if usage.output_tokens is None and usage.total_tokens == prompt + thoughts + read_by_tools:
        usage.output_tokens = 0
    # For a time, one of Google's two APIs counted thoughts among the candidates' tokens.
    usage.output_excludes_reasoning = usage.total_tokens != prompt + (usage.output_tokens or 0)
    if read_by_tools:
        usage.additional = [Usage(input_tokens=read_by_tools)]


def _describe_iterations(usage: Usage, iterations: list[Json]) -> None:
    """Add the usage of Anthropic's ``iterations``.

    Only they count compaction, an advisor, and a model that declined. The main counts repeat some
    of the iterations, so the iterations replace those counts unless they add up to less.
    """
    each = list(filter(None, map(read_usage, iterations)))
    is_whole = any(str(iteration.get("type")).endswith("message") for iteration in iterations)
    if is_whole and sum(u.output_tokens or 0 for u in each) >= (usage.output_tokens or 0):
        usage.input_tokens = usage.output_tokens = 0
        usage.cache_read_tokens = usage.cache_write_tokens = None
        billed = usage.billed or {}
        usage.billed = {unit: billed[unit] for unit in billed if "cache" not in unit} or None
        usage.additional = each
    else:
        others = (read_usage(i) for i in iterations if i.get("type") != "message")
        usage.additional = list(filter(None, others))


def _describe_prices(usage: Usage, stated: Json) -> None:
    """Note a service tier or a speed that has other prices."""
    traffic = str(first(stated, "trafficType", "traffic_type")).rpartition(".")[2]
    set_service_tier(
        usage, label(stated, "service_tier", "serviceTier") or _GEMINI_TIERS.get(traffic)
    )
    if stated.get("speed") == "fast":
        usage.price_context = (usage.price_context or {}) | {"speed": "fast"}
