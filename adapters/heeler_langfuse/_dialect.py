"""The span attributes of Langfuse's SDKs, from version 3, in any OpenTelemetry envelope.

The attributes are renamed to the fields of an exported observation, and then read like one. Every
dialect is imported to detect a span's vocabulary, so the modules that read it are imported later.
"""

from heeler.plugin import Span

_PREFIX = "langfuse.observation."
_METADATA = ("langfuse.trace.metadata", "langfuse.observation.metadata")
_FIELDS = {
    "type": "type",
    "level": "level",
    "status_message": "status_message",
    "input": "input",
    "output": "output",
    "model.name": "model",
    "model.parameters": "model_parameters",
    "usage_details": "usage_details",
    "cost_details": "cost_details",
}


class LangfuseDialect:
    """Langfuse's ``langfuse.observation.*`` attributes."""

    marks = (_PREFIX,)

    def detect(self, span: Span) -> float:
        return 0.78 if any(key.startswith(_PREFIX) for key in span.attributes) else 0.0

    def translate(self, span: Span) -> None:
        from heeler_langfuse._fields import decoded, decoded_mapping
        from heeler_langfuse._observations import Observation

        # With these out of the way, another dialect may read the span's other attributes.
        own_keys = [key for key in span.attributes if key.startswith("langfuse.")]
        own = {key: span.attributes.pop(key) for key in own_keys}
        fields = {name: own[_PREFIX + key] for key, name in _FIELDS.items() if _PREFIX + key in own}
        metadata: dict[str, object] = {}
        for holder in _METADATA:
            metadata |= decoded_mapping(own.get(holder))
            keys = (key for key in own if key.startswith(f"{holder}."))
            metadata |= {key.removeprefix(f"{holder}."): decoded(own[key]) for key in keys}
        defaults = {"type": "span", "level_implied": True, "metadata": metadata}
        observation = Observation(span, defaults | fields)
        observation.infer_kind(())
        if span.kind == "llm":
            observation.read_model_call()
        else:
            is_root = span.parent_id is None or bool(own.get("langfuse.internal.is_app_root"))
            observation.read_step((), is_root=is_root)
        span.attributes = metadata | span.attributes
