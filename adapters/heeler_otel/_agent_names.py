"""Which agent a run belongs to while its root span, which is the last to be sent, has not come."""

from collections.abc import Iterator

from heeler.plugin import Span, parse_json

# Attributes that frameworks put on each step of an agent, the outermost name first.
_KEYS = (
    "traceloop.workflow.name",
    "gen_ai.agent.name",
    "agent_name",
    "lc_agent_name",
    "langsmith.metadata.lc_agent_name",
    "langfuse.observation.metadata.lc_agent_name",
)


def name_without_root(spans: list[Span]) -> str | None:
    """Return the agent that the first of the outermost spans names, if the root is absent."""
    present = {span.id for span in spans}
    tops = [span for span in spans if span.parent_id not in present]
    if not all(top.parent_id for top in tops):
        return None
    return next((name for top in tops for name in _names_on(top)), None)


def _names_on(span: Span) -> Iterator[str]:
    metadata = parse_json(span.attributes.get("metadata"))  # OpenInference's
    stated = (metadata if isinstance(metadata, dict) else {}) | span.attributes
    for key in _KEYS:
        if (name := stated.get(key)) and isinstance(name, str):
            yield name.strip('"')  # Langfuse writes each value as JSON
