"""What a run cost, and the check that limits it.

A recorded cost comes first. A call without one is priced from its usage: by the user's own table of
rates, or else at the list prices of genai-prices.
"""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from heeler._assembly.tree import SpanTree
from heeler._assembly.usage import usage_sources
from heeler._errors import how_to_install, unknown
from heeler._results.result import Evidence, ScoreResult
from heeler._schema.spans import Span, Usage
from heeler._schema.trace import AgentTrace
from heeler._scorers import parameters
from heeler._scorers.budgets import Budget, Figure, largest
from heeler._scorers.parameters import Amount

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

PriceTable = Mapping[str, Mapping[str, float]]
_RATES = ("input", "output", "cache_read", "cache_write")
_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_DATE_SUFFIX = r"-(?:\d{4}-\d\d-\d\d|\d{8})$"  # as in "gpt-4o-2024-08-06"
_ROUNDING_MARGIN = 1.01  # an estimate may be this many times a recorded cost that is right


class NoPriceError(Exception):
    """Why a call's cost cannot be known."""


class Cost(NamedTuple):
    """A run's cost, with each call's share in ``parts``.

    ``unknown`` says why some of the cost cannot be known, and ``dollars`` is then a lower bound.
    """

    dollars: float
    estimated: bool
    unknown: str | None
    parts: list[tuple[float, Span]]


def cost_of(trace: AgentTrace, table: PriceTable) -> Cost:
    """Return the recorded cost, with an estimate for each call that has none."""
    if trace.total_cost_usd is not None and not any(map(_has_special_rates, trace.spans)):
        return Cost(trace.total_cost_usd, False, None, [])
    sources = usage_sources(SpanTree(trace.spans))
    parts = []
    estimated = False
    why_unknown = None
    if not sources.complete or "usage" in trace.gaps:
        why_unknown = trace.gaps.get("usage", "neither cost nor a model's usage was recorded")
    for span, usage in sources.items:
        if usage.cost_usd is not None and not _is_underpriced(span, usage, table):
            parts.append((usage.cost_usd, span))
            continue
        try:
            parts.append((estimate(span, usage, table), span))
            estimated = True
        except NoPriceError as error:
            why_unknown = why_unknown or f"cost was not recorded, and {error}"
    return Cost(round(sum(amount for amount, _ in parts), 12), estimated, why_unknown, parts)


def _has_special_rates(span: Span) -> bool:
    """Say whether a call is billed for anything but text tokens at the usual rates."""
    usage = span.usage or Usage()
    return bool(usage.price_context or (usage.billed or {}).keys() - {"cache_write_5m_tokens"})


def _is_underpriced(span: Span, usage: Usage, table: PriceTable) -> bool:
    """Say whether a recorded cost is too low. Tracing tools often price the text tokens alone."""
    if usage.cost_usd is None or not _has_special_rates(span):
        return False
    try:
        return estimate(span, usage, table) > usage.cost_usd * _ROUNDING_MARGIN
    except NoPriceError:
        return False


def price_table(value: Any) -> PriceTable:
    """Check a table of US dollars per million tokens, by model."""
    table = {}
    for model, given in parameters.mapping(value).items():
        rates = parameters.mapping(given)
        for key in rates:
            if key not in _RATES:
                raise ValueError(f"{model}: {unknown('rate', key, _RATES)}")
        if not {"input", "output"} <= rates.keys():
            raise ValueError(f"{model}: give both input and output, in dollars per million tokens")
        table[str(model)] = {key: parameters.amount(rate) for key, rate in rates.items()}
    return table


def estimate(span: Span, usage: Usage, table: PriceTable) -> float:
    """Price each kind of token once and at its own rate, with whatever else is billed."""
    if usage.input_tokens is None or usage.output_tokens is None:
        raise NoPriceError("input and output tokens were not both recorded")
    if span.model is None:
        raise NoPriceError("the model's name was not recorded")
    read = usage.cache_read_tokens or 0
    written = usage.cache_write_tokens or 0
    rates = table.get(span.model) or table.get(re.sub(_DATE_SUFFIX, "", span.model))
    if rates is None:
        return _list_price(span, span.model, usage)
    micro_dollars = (
        (usage.input_tokens - read - written) * rates["input"]
        + read * rates.get("cache_read", rates["input"])
        + written * rates.get("cache_write", rates["input"])
        + usage.output_tokens * rates["output"]
    )
    return micro_dollars / 1e6 + _price_of_searches(span, span.model, usage)


def _price_of_searches(span: Span, model: str, usage: Usage) -> float:
    """Return the list price of a call's searches, since the user's table has only tokens."""
    searches = {unit: n for unit, n in (usage.billed or {}).items() if not unit.endswith("_tokens")}
    if not searches:
        return 0.0
    return _list_price(span, model, Usage(input_tokens=0, output_tokens=0, billed=searches))


def _list_price(span: Span, model: str, usage: Usage) -> float:
    """Return what genai-prices says that a call cost."""
    try:
        import genai_prices
        from genai_prices.data_snapshot import get_snapshot
    except ImportError:
        raise NoPriceError(f"to price {model}, give prices or {how_to_install('cost')}") from None

    counts = {name: getattr(usage, name) or 0 for name in _TOKENS} | (usage.billed or {})
    # genai-prices must be told how much of each medium was cached, even if that is none.
    for medium in ("audio", "image", "video"):
        if f"input_{medium}_tokens" in counts:
            counts.setdefault(f"cache_{medium}_read_tokens", 0)
    when = span.started_at or datetime.now(UTC)
    # A name may start with its provider, as "openai/gpt-4o" and "openai:gpt-4o" do.
    prefix, _, bare = model.replace(":", "/", 1).partition("/")
    for name, provider_id in ((model, span.provider), (model, None), (bare, prefix)):
        try:
            provider, listed = get_snapshot().find_provider_model(name, None, provider_id, None)
            if not usage.billed and not usage.price_context:
                dollars = _price_at_flat_rates(listed.get_prices(when), counts)
                if dollars is not None:
                    return float(dollars)
            price = listed.calc_price(
                genai_prices.Usage(**counts),
                provider,
                genai_request_timestamp=when,
                price_context=usage.price_context,
            )
        except LookupError:
            continue
        except ValueError as error:  # the counts contradict each other
            raise NoPriceError(f"genai-prices could not price {model}: {error}") from None
        return float(price.total_price)
    raise NoPriceError(f"no price is known for the model {model!r}; give it in prices")


def _price_at_flat_rates(prices: "ModelPrice", counts: Mapping[str, float]) -> Decimal | None:
    """Price a call's text tokens by multiplying, which is many times quicker than genai-prices.

    This is None where the library has more to decide: for rates that rise with the size of the
    prompt, and for counts that it may refuse.
    """
    listed = tuple(item for item in vars(prices).items() if item[1] is not None)
    if not all(isinstance(rate, Decimal) for _, rate in listed):
        return None
    sent, output, read, written = (counts[name] for name in _TOKENS)
    tokens = (sent - read - written, output, read, written)
    if not all(isinstance(count, int) and count >= 0 for count in tokens):
        return None
    per_call, per_token = _flat_rates(listed)
    return sum((rate * int(n) for rate, n in zip(per_token, tokens, strict=True)), per_call)


@lru_cache(maxsize=256)
def _flat_rates(listed: tuple[tuple[str, Decimal], ...]) -> tuple[Decimal, list[Decimal]]:
    """Ask genai-prices what an empty call costs, and what one token of each of ``_TOKENS`` adds."""
    from genai_prices import types

    def price_of(**counts: int) -> Decimal:
        usage = types.Usage(**(dict.fromkeys(_TOKENS, 0) | counts))
        return types.ModelPrice(**dict(listed)).calc_price(usage)["total_price"]

    per_call = price_of()
    with_one_token = [
        price_of(input_tokens=1),
        price_of(output_tokens=1),
        price_of(input_tokens=1, cache_read_tokens=1),
        price_of(input_tokens=1, cache_write_tokens=1),
    ]
    return per_call, [price - per_call for price in with_one_token]


@dataclass(eq=False, repr=False)
class UnderCostLimit(Budget):
    """The run cost at most this many US dollars.

    A call with no recorded cost is priced from its usage: by ``prices``, which maps a model to its
    ``input``, ``output``, ``cache_read`` and ``cache_write`` rates per million tokens, or else at
    list price if the ``cost`` extra is installed.
    """

    max_cost_usd: Amount
    _: KW_ONLY
    prices: Annotated[PriceTable, price_table] | None = None

    def score(self, trace: AgentTrace) -> ScoreResult:
        cost = cost_of(trace, self.prices or {})
        evidence = [
            Evidence(span.name, _dollars(usd), span.id) for usd, span in largest(cost.parts)
        ]
        text = (
            f"an estimated {_dollars(cost.dollars)}" if cost.estimated else _dollars(cost.dollars)
        )
        limit = Figure(self.max_cost_usd, _dollars(self.max_cost_usd))
        return self._compare(trace, Figure(cost.dollars, text, cost.unknown), limit, evidence)


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if round(amount, 2) == amount else f"${amount:,.8f}".rstrip("0")
