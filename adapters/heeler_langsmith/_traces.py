"""One trace, from all the rows that have its id."""

from datetime import UTC, datetime
from itertools import chain
from typing import Any

from heeler.plugin import SESSION_KEYS, MessagePool, Run, Span
from heeler_langsmith import _graphs
from heeler_langsmith._chains import messages_in
from heeler_langsmith._exported import read_run
from heeler_langsmith._losses import missing_runs
from heeler_langsmith._runs import kind_of, own_metadata
from heeler_payloads.langgraph import turn_start
from heeler_payloads.values import Json

_NEVER = datetime.min.replace(tzinfo=UTC)


def join(trace_id: str, rows: list[Json]) -> Run:
    runs = _merged(rows)
    if not any(run.get("inputs") for run in runs.values()):
        for run in runs.values():  # they were hidden, which is not the same as no arguments
            run.pop("inputs", None)
    nodes: dict[Any, list[Json]] = {}
    for run in filter(_graphs.is_node, runs.values()):
        nodes.setdefault(run.get("parent_id"), []).append(run)

    spans: dict[str, Span] = {}
    pool = MessagePool()
    retrieving = _around_retrievers(runs)
    for run in runs.values():
        span = spans[run["id"]] = _span(run, is_agent="parent_id" not in run or run["id"] in nodes)
        steps = read_run(span, run)
        pool.share_in(span)
        if span.kind != "tool" or span.id not in retrieving:  # or its documents would count twice
            spans |= {step.id: step for step in steps}
    for graph_id, own in nodes.items():
        if graph_id in runs and spans[graph_id].kind == "agent":
            _graphs.read_graph(spans[graph_id], runs[graph_id], [(spans[n["id"]], n) for n in own])

    if nodes:
        _doubt_results(list(spans.values()))

    trace = Run(id=trace_id, spans=list(spans.values()))
    for root in (run for run in runs.values() if "parent_id" not in run):
        trace.metadata |= _metadata(root)
        trace.session_id = spans[root["id"]].session_id or _logged_session(root)
        if not any(span.kind == "llm" for span in trace.spans):
            _read_turn(spans[root["id"]], root)
    if why := missing_runs(runs):
        trace.gaps["steps"] = why
    return trace


def _merged(rows: list[Json]) -> dict[str, Json]:
    """Lay each run's later rows over its earlier ones, and return the runs in start order."""
    runs: dict[str, Json] = {}
    for row in sorted(
        rows, key=lambda r: (r.get("operation") == "patch", r.get("end_time", _NEVER))
    ):
        known = runs.setdefault(row["id"], {"extra": {"metadata": {}}})
        metadata = known["extra"]["metadata"] | row["extra"]["metadata"]
        extra = known["extra"] | row["extra"] | {"metadata": metadata}
        known |= {key: value for key, value in row.items() if value or key not in known}
        known["extra"] = extra
    if all("start_time" in run for run in runs.values()):
        return dict(sorted(runs.items(), key=lambda item: (item[1]["start_time"], item[0])))
    # With no times, the export's own order is all that there is.
    return {run_id: runs[run_id] for run_id in dict.fromkeys(row["id"] for row in rows)}


def _doubt_results(spans: list[Span]) -> None:
    """In a graph, only a tool's own run shows that it succeeded.

    Middleware that blocks a call writes a result in its place, which says "success" by default.
    """
    ran = {span.call_id for span in spans if span.kind == "tool"}
    prompts = (span.input_messages or () for span in spans)
    for message in chain.from_iterable(prompts):
        if message.status == "ok" and message.tool_call_id not in ran:
            message.status = None


def _around_retrievers(runs: dict[str, Json]) -> set[str]:
    around: set[str] = set()
    for run in (run for run in runs.values() if run.get("run_type") == "retriever"):
        while (parent := run.get("parent_id")) in runs and parent not in around:
            around.add(parent)
            run = runs[parent]
    return around


def _span(run: Json, *, is_agent: bool) -> Span:
    start, end = run.get("start_time"), run.get("end_time")
    return Span(
        id=run["id"],
        kind=kind_of(run.get("run_type"), outermost=is_agent),
        name=run.get("name") or "run",
        parent_id=run.get("parent_id"),
        started_at=start,
        ended_at=max(start, end) if start and end else end,
    )


def _read_turn(agent: Span, root: Json) -> None:
    """With no model call in the export, the final state is the only record of what was asked."""
    messages = messages_in(root.get("outputs"))
    if agent.input_messages and agent.output_messages and (start := turn_start(messages)):
        agent.output_messages = messages[start:]


def _logged_session(root: Json) -> str | None:
    """Return the session that the log around a run names. LangSmith calls a project one too."""
    named = (root.get("around", {}).get(key) for key in SESSION_KEYS)
    return next((str(name) for name in named if name and name != root.get("project_id")), None)


def _metadata(root: Json) -> Json:
    columns = {key: root[key] for key in ("project", "reference_example_id", "tags") if key in root}
    metadata: Json = root.get("around", {}) | columns | own_metadata(root["extra"]["metadata"])
    return metadata
