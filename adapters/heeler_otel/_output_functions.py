"""The spans of Pydantic AI's output functions, which need the model call before them."""

from heeler.plugin import Span, parse_json

_MARK = "heeler.output_function"  # Pydantic AI's dialect sets this


def settle_output_functions(spans: list[Span]) -> None:
    """Leave one span for each call, with the model's arguments. The spans are in start order.

    A stream runs the function on each longer piece of one call's arguments.
    """
    asker: Span | None = None
    latest: dict[str | None, Span] = {}
    for span in spans:
        if span.kind == "llm":
            asker, latest = span, {}
        elif span.attributes.pop(_MARK, False):
            if earlier := latest.get(span.call_id):
                earlier.kind = "custom"
            latest[span.call_id] = span
            if asker and asker.output_messages:
                _name_lone_argument(span, parse_json(asker.output_messages[-1].content))


def _name_lone_argument(span: Span, asked: object) -> None:
    """The span of a function that takes one argument has only its value."""
    if isinstance(asked, dict) and list(asked.values()) == [parse_json(span.input)]:
        span.input = asked
