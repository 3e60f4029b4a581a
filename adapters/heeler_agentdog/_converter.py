"""The converter for what agentdog's ``AgentTrace.to_json`` and ``to_dict`` write.

agentdog writes the same default (0, "" or an empty list) for a value that is absent and for one
that was not recorded. So a default is read as unknown.
"""

from collections.abc import Iterator
from typing import Any

from heeler import HeelerError
from heeler.plugin import Record, Run, Sample, Source, Span, Usage, as_text, unwrap

_OWN_FIELDS = {
    "retrieved_context", "total_tokens", "prompt_tokens", "completion_tokens", "total_cost_usd",
    "total_latency_ms", "num_retries",
}  # fmt: skip
_FIELDS = {"input", "output", "tool_calls", "metadata", *_OWN_FIELDS}
_DISTINCTIVE_FIELDS = {"retrieved_context", "total_cost_usd", "total_latency_ms", "num_retries"}
_CALL_FIELDS = {"name", "arguments", "output", "error", "latency_ms", "tokens"}


class AgentdogConverter:
    """agentdog's JSON traces, alone, in an array or one to a line."""

    def detect(self, sample: Sample) -> float:
        traces = (t for value in sample.values for t in unwrap(value, _is_trace).found.values())
        return 0.91 if any(map(_is_surely_agentdog, traces)) else 0.0

    def read(self, source: Source) -> Iterator[Run]:
        for document in source.records():
            for record in document.items():
                yield from record.runs(_runs)


def _is_trace(value: Any) -> bool:
    return isinstance(value, dict) and {"input", "output"} <= value.keys()


def _is_surely_agentdog(trace: dict[str, Any]) -> bool:
    """Tell agentdog's trace from the many other logs that have an input and an output.

    A trace with a nested field of another name is not claimed, since that field may hold steps.
    """
    calls = trace.get("tool_calls") or []
    extras = (value for key, value in trace.items() if key not in _FIELDS)
    return (
        isinstance(trace["input"], str)
        and not any(isinstance(value, dict | list) for value in extras)
        and isinstance(calls, list)
        and all(isinstance(call, dict) and call.keys() <= _CALL_FIELDS for call in calls)
        and bool(trace.keys() & _DISTINCTIVE_FIELDS or (calls and trace.keys() <= _FIELDS))
    )


def _runs(record: Record) -> Iterator[Run]:
    wrapper = unwrap(record.value, _is_trace)
    if len(wrapper.found) != 1:
        raise HeelerError("it is not one agentdog trace, with an input and an output")
    [trace] = wrapper.found.values()
    metadata = trace["metadata"] if isinstance(trace.get("metadata"), dict) else {}
    added = {k: v for k, v in trace.items() if k not in _FIELDS and not isinstance(v, dict | list)}
    wrapper.metadata.update(added | metadata)
    root = Span(id="run", kind="agent", name="agent", usage=_usage(trace), usage_is_total=True)
    root.input = None if trace["input"] == "" else trace["input"]
    root.output = None if trace["output"] == "" else trace["output"]
    if error := wrapper.metadata.get("error"):
        root.status = "error"
        root.error = as_text(error)
    run = Run(
        id=wrapper.run_id or record.id,
        spans=[root],
        session_id=wrapper.session_id,
        metadata=wrapper.metadata,
        latency_ms=_amount(trace, "total_latency_ms"),
        retries=_count(trace, "num_retries") or 0,
    )
    if context := _list(trace, "retrieved_context"):
        retrieval = Span(id="context", parent_id="run", kind="retrieval", name="retrieved context")
        retrieval.attributes["documents"] = context
        run.spans.append(retrieval)
    run.spans += [_tool_span(call, index) for index, call in enumerate(_list(trace, "tool_calls"))]
    if not trace.get("tool_calls"):
        run.gaps["steps"] = (
            "agentdog writes an empty list of tool calls both if none was made and if none was "
            "recorded; record the run with Heeler to tell which"
        )
    yield run


def _tool_span(call: Any, index: int) -> Span:
    if not isinstance(call, dict) or not isinstance(call.get("name"), str):
        raise HeelerError(f"tool call {index + 1} has no name")
    span = Span(id=f"tool-{index}", parent_id="run", kind="tool", name=call["name"])
    span.input = call.get("arguments") or None
    span.output = call.get("output")
    span.attributes = {key: call[key] for key in ("latency_ms", "tokens") if _amount(call, key)}
    if call.get("error"):
        span.status = "error"
        span.error = as_text(call["error"])
    else:
        span.gaps["tool_errors"] = "agentdog writes no error both for success and if not recorded"
    return span


def _usage(trace: dict[str, Any]) -> Usage:
    return Usage(
        input_tokens=_count(trace, "prompt_tokens"),
        output_tokens=_count(trace, "completion_tokens"),
        total_tokens=_count(trace, "total_tokens"),
        cost_usd=_amount(trace, "total_cost_usd"),
    )


def _list(trace: dict[str, Any], key: str) -> list[Any]:
    if not isinstance(items := trace.get(key) or [], list):
        raise HeelerError(f"{key} is not a list")
    return items


def _amount(fields: dict[str, Any], key: str) -> float | None:
    """Return a positive number. No run takes no time or no tokens, so 0 means not measured."""
    value: Any = fields.get(key)
    return value if type(value) in (int, float) and value > 0 else None


def _count(fields: dict[str, Any], key: str) -> int | None:
    return None if (amount := _amount(fields, key)) is None else int(amount)
