from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from heeler.plugin import Span, Usage
from heeler_toolkit._prices import NoPriceError, estimate

KINDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def at_list_price(model, provider, when, counts):
    call = Span(id="a", kind="llm", name="chat", model=model, provider=provider, started_at=when)
    return estimate(call, Usage(**counts), {})


@pytest.mark.parametrize(
    ("when", "tokens"),
    [
        (datetime(2024, 6, 1, 3, tzinfo=UTC), (1354, 154, 768, 101)),
        (datetime(2026, 12, 1, 18, tzinfo=UTC), (1_300_007, 9001, 250_000, 0)),
    ],
)
def test_every_listed_model_costs_just_what_the_library_says(when, tokens):
    counts = dict(zip(KINDS, tokens, strict=True))
    compared = 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            if not model.is_match(model.id):
                continue
            expected = genai_prices.calc_price(
                genai_prices.Usage(**counts),
                model.id,
                provider_id=provider.id,
                genai_request_timestamp=when,
            )
            assert at_list_price(model.id, provider.id, when, counts) == float(expected.total_price)
            compared += 1
    assert compared > 500


def test_more_cached_tokens_than_were_sent_have_no_price():
    counts = {"input_tokens": 10, "output_tokens": 1, "cache_read_tokens": 20}
    with pytest.raises(NoPriceError, match="cannot exceed"):
        at_list_price("gpt-4o-mini", "openai", None, counts)
