"""Traces that come inline. A caller may have less right to this machine's files than we do."""

from typing import Any

import heeler
from heeler import AgentTrace, HeelerError
from heeler.plugin import parse_json

Inline = dict[str, Any] | list[Any] | str
_MOST_LISTED = 12


def traces_in(given: Inline, format: str | None, argument: str = "trace") -> list[AgentTrace]:
    value = parse_json(given)  # some clients send an object as its JSON text
    if not isinstance(value, dict | list):
        raise HeelerError(f"{argument}: expected the run itself, as JSON; no file or URL is read")
    try:
        traces = heeler.convert(value, format=format)
    except HeelerError as error:
        raise HeelerError(f"{argument}: {error}") from None
    if not traces:
        raise HeelerError(f"{argument}: it holds no run")
    return traces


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
