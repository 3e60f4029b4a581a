"""Which models a run used, and how much."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct

from heeler._schema.trace import AgentTrace


class Tokens(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    input: Annotated[int, Meta(ge=0)]
    output: Annotated[int, Meta(ge=0)]

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(self.input + other.input, self.output + other.output)


ModelUse = Mapping[str, Tokens]
NO_TOKENS = Tokens(0, 0)


def model_use(trace: AgentTrace) -> ModelUse | None:
    """Return None unless calls to named models account for all of the run's tokens."""
    used: dict[str, Tokens] = {}
    for span in trace.spans:
        if span.kind == "llm" and span.model and (usage := span.usage):
            tokens = Tokens(usage.input_tokens or 0, usage.output_tokens or 0)
            used[span.model] = used.get(span.model, NO_TOKENS) + tokens
    whole = sum(used.values(), NO_TOKENS)
    accounted = (whole.input, whole.output) == (trace.input_tokens, trace.output_tokens)
    return used if used and accounted else None
