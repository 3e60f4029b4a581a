"""Traces that come inline. A caller may have less right to this machine's files than we do."""

from typing import Any

import heeler
from heeler import AgentTrace, HeelerError
from heeler.plugin import parse_json

Inline = dict[str, Any] | list[Any] | str
_MOST_LISTED = 12
_NO_CALLS_GIVEN = "the trace has no tool_calls; give an empty list if there were none"


def traces_in(given: Inline, format: str | None, argument: str = "trace") -> list[AgentTrace]:
    value = _decoded(given)
    if not isinstance(value, dict | list):
        raise HeelerError(f"{argument}: expected the run itself, as JSON; no file or URL is read")
    try:
        traces = _converted(value, format)
    except HeelerError as error:
        raise HeelerError(f"{argument}: {error}") from None
    if not traces:
        raise HeelerError(f"{argument}: it holds no run")
    return traces


def _decoded(given: Inline) -> Any:
    """Some clients send an object as its JSON text, and an export may be JSON Lines."""
    if not isinstance(value := parse_json(given), str):
        return value
    lines = [parse_json(line) for line in value.split("\n") if line.strip()]
    return lines if lines and all(isinstance(line, dict) for line in lines) else value


def _converted(value: dict[str, Any] | list[Any], format: str | None) -> list[AgentTrace]:
    """What is in no known format, but has an input and an output, is a trace written by hand."""
    try:
        return heeler.convert(value, format=format)
    except HeelerError:
        runs = value if isinstance(value, list) else [value]
        if format or not runs or not all(map(_has_both_ends, runs)):
            raise
    return heeler.convert([_as_stored(run) for run in runs], format="heeler")


def _has_both_ends(run: Any) -> bool:
    return isinstance(run, dict) and {"input", "output"} <= run.keys()


def _as_stored(run: dict[str, Any]) -> dict[str, Any]:
    unsaid = {} if "tool_calls" in run else {"steps": _NO_CALLS_GIVEN}
    return {"schema_version": 1, "gaps": unsaid, **run}


def one_trace(
    given: Inline, format: str | None, trace_id: str | None, argument: str = "trace"
) -> AgentTrace:
    traces = traces_in(given, format, argument)
    matching = [trace for trace in traces if trace_id in (None, trace.id)]
    if len(matching) == 1:
        return matching[0]
    if not matching:
        problem = f"no run has the id {trace_id!r}"
    else:
        advice = ", or name it in trace_id" if argument == "trace" and trace_id is None else ""
        problem = f"it holds {len(matching)} runs; give one{advice}"
    ids = ", ".join(str(trace.id) for trace in traces[:_MOST_LISTED])
    more = ", …" if len(traces) > _MOST_LISTED else ""
    raise HeelerError(f"{argument}: {problem}; the ids are {ids}{more}")
