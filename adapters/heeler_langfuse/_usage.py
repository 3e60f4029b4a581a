"""An observation's tokens and cost.

Langfuse means each token to be counted under one name only, so that ``input`` leaves out
``input_cache_read``. Not every SDK keeps to that, so the total decides, where there is one.
"""

from itertools import product

import heeler_payloads
from heeler.plugin import Usage
from heeler_langfuse._fields import decoded_mapping, normalised
from heeler_payloads.usage import amount
from heeler_payloads.values import Json

# Langfuse's own names for counts, with the name that the table of usage keys has for each.
_NAMES = {
    **dict.fromkeys(("input", "input_usage"), "input_tokens"),
    **dict.fromkeys(("output", "output_usage"), "output_tokens"),
    "total_usage": "total_tokens",
    **dict.fromkeys(("input_cached", "input_cached_tokens", "cache_read"), "cache_read_tokens"),
    **dict.fromkeys(("input_cache_write", "cache_creation", "cache_write"), "cache_write_tokens"),
    "reasoning": "reasoning_tokens",
    "cache_creation_ephemeral_1h_input_tokens": "cache_write_1h_tokens",
}
_COLUMNS = (
    "prompt_tokens", "input_tokens", "input_usage", "completion_tokens", "output_tokens",
    "output_usage", "total_tokens", "total_usage",
)  # fmt: skip
_SIDE_TOTALS = ("input_tokens", "output_tokens", "input_token_count", "output_token_count")
_SIDES = ("input", "output")


def read_usage(fields: Json) -> Usage | None:
    """Read ``usage_details`` from later servers, ``usage`` from earlier ones, or plain columns."""
    legacy = normalised(decoded_mapping(fields.get("usage")))
    keys = ("usage_details", "provided_usage_details")
    holders = [decoded_mapping(fields.get(key)) for key in keys]
    if str(legacy.get("unit") or fields.get("unit") or "TOKENS").upper().endswith("TOKENS"):
        holders += [legacy, {key: fields[key] for key in _COLUMNS if key in fields}]
    return next(filter(None, map(_tokens, holders)), None)


def read_cost(fields: Json) -> float | None:
    """Return the cost in dollars. Langfuse writes 0 where it knows no price, which is None here."""
    for key in ("cost_details", "provided_cost_details"):
        details = decoded_mapping(fields.get(key))
        parts = {name: amount(value) or 0 for name, value in details.items()}
        if cost := parts.get("total") or sum(parts.values()):
            return cost
    legacy = normalised(decoded_mapping(fields.get("usage"))).get("total_cost")
    totals = (fields.get("calculated_total_cost"), fields.get("total_cost"), legacy)
    return next(filter(None, map(amount, totals)), None)


def _tokens(details: Json) -> Usage | None:
    """Read one object of token counts, or return None if it counts no tokens."""
    stated = {_NAMES.get(k, k): v for k, v in normalised(details).items() if "cost" not in k}
    # The LangChain handler writes each of LangChain's details with its side before it.
    counts = {side: _detail_counts(side, stated) for side in _SIDES}
    nested = {f"{side}_token_details": counts[side] for side in _SIDES}
    usage = heeler_payloads.read_usage(nested | stated)
    if usage is None or not (usage.input_tokens or usage.output_tokens or usage.total_tokens):
        return None
    tier = next((tier for tier in ("priority", "flex") if tier in counts["input"]), None)
    heeler_payloads.set_service_tier(usage, tier)
    # A provider's own object, with its details nested, keeps to that provider's way of counting.
    flat = {k: v for k, v in stated.items() if "_details" not in k and not isinstance(v, dict)}
    flat_usage = heeler_payloads.read_usage(nested | flat)
    if flat_usage and "prompt_token_count" not in flat:
        _mark_excluded_tokens(usage, flat_usage, normalised(details))
    return usage


def _detail_counts(side: str, stated: Json) -> dict[str, int]:
    """Return the counts of one side, such as ``{"audio": 5}`` for ``input_audio``."""
    return {
        name.removeprefix(f"{side}_"): int(count)
        for name, value in stated.items()
        if name.startswith(f"{side}_")
        and _NAMES.get(name, name) not in _SIDE_TOTALS
        and "_details" not in name
        and (count := amount(value)) is not None
    }


def _mark_excluded_tokens(usage: Usage, flat_usage: Usage, stated: Json) -> None:
    """Mark the tokens that the input and the output counts leave out.

    Input may leave out the cached tokens, every detail count, or nothing. Output may leave out
    reasoning, every detail count, or nothing. The first choice that adds up to the total is taken.
    """
    if usage.input_tokens is None or usage.output_tokens is None:
        return
    cached = (flat_usage.cache_read_tokens or 0) + (flat_usage.cache_write_tokens or 0)
    reasoning = flat_usage.reasoning_tokens or 0
    input_choices = (cached, sum(_detail_counts("input", stated).values()), 0)
    output_choices = (reasoning, sum(_detail_counts("output", stated).values()), 0)
    uncounted = (usage.total_tokens or 0) - usage.input_tokens - usage.output_tokens
    choices = product(input_choices, output_choices)
    fitting = (pair for pair in choices if usage.total_tokens is None or sum(pair) == uncounted)
    more_input, more_output = next(fitting, (0, 0))
    usage.input_excludes_cache = cached > 0 and more_input == cached
    usage.output_excludes_reasoning = reasoning > 0 and more_output == reasoning
    if more_input not in (0, cached):
        usage.additional = [Usage(input_tokens=more_input)]
    if more_output not in (0, reasoning):
        usage.additional = [*(usage.additional or ()), Usage(output_tokens=more_output)]
