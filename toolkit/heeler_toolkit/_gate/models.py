"""What a change of model does to cost, which few sources record.

Both sides are priced at the time of the comparison, so a new price list changes nothing by itself.
"""

from importlib.util import find_spec

from heeler._errors import how_to_install
from heeler._schema.spans import Span, Usage
from heeler._scorers.prices import NoPriceError, estimate
from heeler._text import quote
from heeler_toolkit._reports.figures import ModelUse

_SAMPLE = 1000  # tokens; a whole run's could reach the dearer rate that some have for long prompts


def list_price(used: ModelUse) -> float:
    """Price a run with no discount for caching, or raise ``NoPriceError``."""
    return sum(
        tokens.input * _rate(model, _SAMPLE, 0) + tokens.output * _rate(model, 0, _SAMPLE)
        for model, tokens in used.items()
    )


def _rate(model: str, sent: int, made: int) -> float:
    call = Span(id="", kind="llm", name="", model=model)
    try:
        return estimate(call, Usage(input_tokens=sent, output_tokens=made), {}) / _SAMPLE
    except NoPriceError:
        if find_spec("genai_prices") is None:
            raise NoPriceError(f"to price models, {how_to_install('cost')}") from None
        raise NoPriceError(f"no price is known for {quote(model)}") from None
