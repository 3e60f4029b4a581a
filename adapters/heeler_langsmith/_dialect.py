"""LangSmith's OpenTelemetry spans, which hold a run's inputs and outputs as two strings of JSON.

Each span is turned back into a run, and read as an uploaded one is. Every dialect is imported to
detect a span's vocabulary, so the modules that read it are imported later.
"""

from typing import Any

from heeler.plugin import Span, parse_json

_KIND = "langsmith.span.kind"
_METADATA = "langsmith.metadata."
_PAYLOADS = {"inputs": "gen_ai.prompt", "outputs": "gen_ai.completion"}
_TOKENS = {
    "prompt_tokens": "gen_ai.usage.input_tokens",
    "completion_tokens": "gen_ai.usage.output_tokens",
    "total_tokens": "gen_ai.usage.total_tokens",
}
# Spans that are made by hand for LangSmith have its kind, and their content in another vocabulary.
_OTHER_CONTENT = (
    "gen_ai.prompt.", "gen_ai.completion.", "gen_ai.input.", "gen_ai.output.", "gen_ai.tool.call.a",
    "traceloop.entity.", "ai.",
)  # fmt: skip


class LangSmithDialect:
    """What LangSmith's SDK exports with ``tracing_mode="otel"``."""

    marks = (_KIND,)

    def detect(self, span: Span) -> float:
        attributes = span.attributes
        if _KIND not in attributes:
            return 0.0
        if any(key in attributes for key in _PAYLOADS.values()):
            return 0.75
        return 0.3 if any(key.startswith(_OTHER_CONTENT) for key in attributes) else 0.75

    def translate(self, span: Span) -> None:
        from heeler_langsmith._runs import kind_of
        from heeler_langsmith._uploaded import read_run

        run = _run_of(span)
        metadata = run["extra"]["metadata"]
        outermost = span.parent_id is None or str(metadata.get("ls_run_depth")) == "0"
        span.kind = kind_of(run["run_type"], outermost=outermost)
        span.name = run.get("name") or span.name
        span.model = run.get("model")
        if run.get("error"):
            # The status is set again from the run, since the error may be only a pause.
            span.status = "ok"
            span.error = None
        # A dialect cannot add spans, so the steps found inside the run are dropped. A tool's
        # documents are still in its output.
        read_run(span, run)


def _run_of(span: Span) -> dict[str, Any]:
    """Return the run that a span was made from, and take what is read out of its attributes."""
    from heeler_langsmith._rows import read_row
    from heeler_langsmith._runs import own_metadata

    attributes = span.attributes
    metadata = {
        key.removeprefix(_METADATA): parse_json(attributes.pop(key))
        for key in list(attributes)
        if key.startswith(_METADATA)
    }
    raised = next((e.attributes for e in reversed(span.events) if e.name == "exception"), {})
    error = raised.get("exception.message") or span.error
    failed = span.status == "error"
    row = {
        "run_type": attributes[_KIND],
        "name": attributes.get("gen_ai.tool.name") or attributes.get("langsmith.trace.name"),
        "status": metadata.get("ls_run_status") or ("error" if failed else None),
        "error": error if failed else None,
        "end_time": span.ended_at,
        "extra": {"metadata": metadata, "tool_call_id": attributes.get("gen_ai.tool.call.id")},
    }
    for key, name in _PAYLOADS.items():
        row[key] = attributes.pop(name, None) or attributes.get(f"{key.removesuffix('s')}.value")
    if str(attributes[_KIND]).lower() == "llm":  # a chain repeats the usage of a reply it passes on
        row |= {key: attributes.get(name) for key, name in _TOKENS.items()}
    run = read_row(row)
    if run.get("inputs") == {} and not run.get("outputs") and not failed:
        del run["inputs"]  # the user hid inputs and outputs, so these are unknown and not empty
    if span.parent_id is None:
        span.attributes |= own_metadata(metadata)
    model = attributes.get("gen_ai.response.model") or attributes.get("gen_ai.request.model")
    return run | {"model": model if isinstance(model, str) else None}
