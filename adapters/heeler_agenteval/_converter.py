"""The converter for AgentEval's traces, and for its JSON reports, which hold them.

AgentEval's writers put "", {}, [] and 0 for whatever they did not record, so those are read as
unknown.
"""

from collections.abc import Iterator
from typing import Any

from heeler import HeelerError
from heeler.plugin import (
    Citation,
    Event,
    Message,
    Record,
    Run,
    Sample,
    Source,
    Span,
    Unwrapped,
    Usage,
    as_text,
    unwrap,
)

# A report lists its scenarios, and each scenario lists its runs.
_REPORT_LISTS = ("scenarios", "perRun")
_NO_FLAG = (
    "AgentEval has no flag for a failed tool, so only failures that a result reports are known"
)
_NO_CALLS = (
    "AgentEval writes an empty list of tool calls both if none was made and if none was recorded; "
    "record the run with Heeler to tell which"
)


class AgentEvalConverter:
    """AgentEval's JSON traces, and the runs in its JSON reports."""

    def detect(self, sample: Sample) -> float:
        entries = (entry for value in sample.values for _, entry in _entries(value, ""))
        return 0.92 if any(unwrap(entry, _is_trace).found for entry in entries) else 0.0

    def read(self, source: Source) -> Iterator[Run]:
        for document in source.records():
            for record in document.items():
                yield from record.runs(_runs)


def _entries(value: Any, place: str) -> Iterator[tuple[str, Any]]:
    """Yield an id and an entry for each run of a report. Any other value is its only entry."""
    inner = []
    for key, items in value.items() if isinstance(value, dict) else ():
        if isinstance(items, list) and (key in _REPORT_LISTS or any(map(_is_trace, items[:1]))):
            inner += items
    if not inner:
        yield place, value
    for index, item in enumerate(inner):
        yield from _entries(item, f"{place}-{index}")


def _runs(record: Record) -> Iterator[Run]:
    for place, entry in _entries(record.value, record.id):
        found, metadata = unwrap(entry, _is_trace)
        if len(found) != 1:
            raise HeelerError("it is not an AgentEval trace, with a finalText and toolCalls")
        run = _read_trace(*found.values())
        ids = Unwrapped({}, metadata | run.metadata)
        run.id = ids.run_id or place
        run.session_id = ids.session_id
        run.metadata = ids.metadata
        if scenario := metadata.get("scenarioId"):
            run.name = str(scenario)
        yield run


def _is_trace(value: Any) -> bool:
    return isinstance(value, dict) and {"finalText", "toolCalls"} <= value.keys()


def _read_trace(trace: dict[str, Any]) -> Run:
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
        root.status = "error"
        root.error = as_text(error)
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
    span.input = call.get("input") or None
    span.output = call.get("output")
    span.gaps["tool_errors"] = _NO_FLAG
    if isinstance(iteration := call.get("iteration"), int):
        span.iteration = max(iteration - 1, 0)  # AgentEval counts from 1
    return span


def _citation(cited: dict[str, Any]) -> Citation:
    texts = {key: as_text(value) for key, value in cited.items() if value}
    return Citation(texts.get("source"), texts.get("quote"), texts.get("id") or texts.get("ref"))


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
