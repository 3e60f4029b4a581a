"""One AgentEval trace. Its writers put "", {}, [] and 0 for whatever they did not record."""

from typing import Any

from heeler import HeelerError
from heeler.plugin import Citation, Event, Message, Run, Span, Usage, as_text

_NO_FLAG = (
    "AgentEval has no flag for a failed tool, so only failures that a result reports are known"
)
_NO_CALLS = (
    "AgentEval writes an empty list of tool calls both if none was made and if none was recorded; "
    "record the run with Heeler to tell which"
)


def is_trace(value: Any) -> bool:
    return isinstance(value, dict) and {"finalText", "toolCalls"} <= value.keys()


def read_trace(trace: dict[str, Any]) -> Run:
    """Return the run, with no id yet."""
    given = trace.get("input")
    fields = dict(given) if isinstance(given, dict) else {"user_message": given}
    root = Span(
        id="run", kind="agent", name="agent", input=fields.pop("user_message", None) or None
    )
    if answer := trace["finalText"]:
        citations = list(map(_citation, _objects(trace, "citations")))
        root.output_messages = [Message("assistant", as_text(answer), citations=citations)]
    if error := trace.get("error"):
        root.status, root.error = "error", as_text(error)
    root.usage = Usage(
        input_tokens=_count(trace.get("tokens"), "input"),
        output_tokens=_count(trace.get("tokens"), "output"),
    )
    # Steps are words for the user to read, and are no calls.
    root.events = [Event("step", step) for step in _objects(trace, "steps")]
    if iterations := _count(trace, "iterations"):
        fields["iterations"] = iterations
    calls = [_tool_span(call, index) for index, call in enumerate(_objects(trace, "toolCalls"))]
    run = Run(id="", spans=[root, *calls], metadata=fields)
    run.latency_ms = _amount(trace, "durationMs")
    if not calls:
        run.gaps["steps"] = _NO_CALLS
    return run


def _tool_span(call: dict[str, Any], index: int) -> Span:
    if not isinstance(call.get("name"), str):
        raise HeelerError(f"tool call {index + 1} has no name")
    span = Span(id=f"tool-{index}", parent_id="run", kind="tool", name=call["name"])
    span.input, span.output = call.get("input") or None, call.get("output")
    span.gaps["tool_errors"] = _NO_FLAG
    if isinstance(iteration := call.get("iteration"), int):
        span.iteration = max(iteration - 1, 0)  # AgentEval counts from 1
    return span


def _citation(cited: dict[str, Any]) -> Citation:
    source, quote, own_id, ref = (
        as_text(cited[key]) if cited.get(key) else None for key in ("source", "quote", "id", "ref")
    )
    return Citation(source, quote, own_id or ref)


def _objects(trace: dict[str, Any], key: str) -> list[dict[str, Any]]:
    items = trace.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise HeelerError(f"{key} is not a list of objects")
    return items


def _amount(fields: Any, key: str) -> float | None:
    value = fields.get(key) if isinstance(fields, dict) else None
    return value if isinstance(value, int | float) and value > 0 else None


def _count(fields: Any, key: str) -> int | None:
    return int(_amount(fields, key) or 0) or None
