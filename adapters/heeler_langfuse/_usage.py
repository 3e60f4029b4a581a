"""An observation's tokens and cost."""

from itertools import product

from heeler.plugin import Usage
from heeler_langfuse._fields import Json, mapping, number, spelt

_INPUT = ("input", "prompt_tokens", "input_tokens", "input_usage", "prompt_token_count")
_OUTPUT = ("output", "completion_tokens", "output_tokens", "output_usage", "candidates_token_count")
_TOTAL = ("total", "total_tokens", "total_usage", "total_token_count")
# Each SDK has its own name for these, with one of these words in it.
_PARTS = {
    "cache_read_tokens": ("cache_read", "cached"),
    "cache_write_tokens": ("cache_creation", "cache_write"),
    "reasoning_tokens": ("reasoning", "thoughts"),
}


def read_usage(fields: Json) -> Usage | None:
    """Later servers have ``usage_details``, earlier ones ``usage``, and tables plain columns."""
    legacy = spelt(mapping(fields.get("usage")))
    holders = [mapping(fields.get(key)) for key in ("usage_details", "provided_usage_details")]
    if str(legacy.get("unit") or fields.get("unit") or "TOKENS").upper().endswith("TOKENS"):
        columns = (*_INPUT[1:], *_OUTPUT[1:], *_TOTAL[1:])
        holders += [legacy, {key: fields[key] for key in columns if key in fields}]
    return next(filter(None, map(_tokens, holders)), None)


def read_cost(fields: Json) -> float | None:
    """Langfuse writes 0 where it knows no price."""
    for key in ("cost_details", "provided_cost_details"):
        parts = {name: number(value) or 0 for name, value in mapping(fields.get(key)).items()}
        if cost := parts.get("total") or sum(parts.values()):
            return cost
    legacy = spelt(mapping(fields.get("usage")))
    totals = (
        fields.get("calculated_total_cost"),
        fields.get("total_cost"),
        legacy.get("total_cost"),
    )
    return next(filter(None, map(number, totals)), None)


def _tokens(details: Json) -> Usage | None:
    counts = _counts(details)
    given, made, total = (_first(counts, names) for names in (_INPUT, _OUTPUT, _TOTAL))
    if not (given or made or total):
        return None
    rest = {name: n for name, n in counts.items() if name not in (*_INPUT, *_OUTPUT, *_TOTAL)}
    if given is not None and made is not None:
        apart = {name: n for name, n in rest.items() if "_details." not in name}
        more_given, more_made = _left_out(apart, None if total is None else total - given - made)
        given, made = given + more_given, made + more_made
    parts = {field: _most(rest, marks) for field, marks in _PARTS.items()}
    return Usage(input_tokens=given, output_tokens=made, total_tokens=total, **parts)


def _left_out(rest: dict[str, int], beyond: int | None) -> tuple[int, int]:
    """Return what input and output leave out.

    Langfuse means each kind of token to be counted under one name only. Not every SDK keeps to
    that, so the total decides, where there is one.
    """
    read, written, reasoning = (_most(rest, marks) or 0 for marks in _PARTS.values())
    cached = read + written
    if beyond is None:
        return cached, reasoning
    inputs = (sum(n for name, n in rest.items() if "input" in name), cached, 0)
    outputs = (sum(n for name, n in rest.items() if "output" in name), reasoning, 0)
    return next((pair for pair in product(inputs, outputs) if sum(pair) == beyond), (0, 0))


def _counts(details: Json, prefix: str = "") -> dict[str, int]:
    """Flatten the figures. OpenAI's nested details are part of the counts above them."""
    counts: dict[str, int] = {}
    for name, value in spelt(details).items():
        if isinstance(value, dict):
            counts |= _counts(value, f"{prefix}{name}.")
        elif "cost" not in name and (amount := number(value)) is not None:
            counts[prefix + name] = int(amount)
    return counts


def _first(counts: dict[str, int], names: tuple[str, ...]) -> int | None:
    return next((counts[name] for name in names if name in counts), None)


def _most(counts: dict[str, int], marks: tuple[str, ...]) -> int | None:
    return max((n for name, n in counts.items() if any(m in name for m in marks)), default=None)
