"""WRITE THIS DOCSTRING."""

from datetime import UTC, datetime
from itertools import chain
from typing import Any

from heeler.plugin import ANSWER_KEYS, SESSION_KEYS, MessagePool, Run, Span
from heeler_langsmith._runs import kind_of, own_metadata
from heeler_langsmith._uploaded import is_unfinished, messages_in, read_run, unboxed, waiting_in
from heeler_payloads import read_messages
from heeler_payloads.langchain import fields_of, is_own_message
from heeler_payloads.langgraph import (
    NODE_TAG,
    REVIEW_NODE,
    decision_events,
    raw_messages,
    turn_start,
    updates_in,
)
from heeler_payloads.values import Json, listed, mapping

# FORMER MODULE _graphs: What a LangGraph run means, where that takes more than one of its runs to see.


def is_node(run: Json) -> bool:
    return any(str(tag).startswith(NODE_TAG) for tag in run.get("tags", ()))


def read_graph(graph: Span, run: Json, nodes: list[tuple[Span, Json]]) -> None:
    """Complete a graph's span from its nodes, in the order in which they started."""
    _read_decisions(run, nodes)
    if graph.status != "ok":
        return
    # An outermost graph swallows the interrupt, and ends as if it had finished.
    if any(span.status == "paused" for span, _ in nodes):
        graph.status, graph.output = "paused", None
    elif not (_is_entrypoint(nodes) or (graph.output is not None and _is_structured(run))):
        _read_written_answer(graph, nodes)


def _read_written_answer(graph: Span, nodes: list[tuple[Span, Json]]) -> None:
    """Keep the answer that a node wrote last. The final state has defaults and stale ones too."""
    answer = None
    for _, node in nodes:
        outputs = node.get("outputs") or {}
        for update in updates_in(
            outputs if isinstance(outputs.get("output"), str) else unboxed(outputs)
        ):
            if key := next((key for key in ANSWER_KEYS if update.get(key) not in (None, "")), None):
                answer = update[key]
            elif update.get("messages"):
                answer = None
    # An inner graph's result is for the graph around it, and not for the user.
    graph.output = answer if graph.parent_id is None else None
    if is_own_message(graph.output):
        graph.output, graph.output_messages = None, read_messages([answer]).messages
    elif graph.output is not None:
        graph.output_messages = None


def _is_entrypoint(nodes: list[tuple[Span, Json]]) -> bool:
    """An ``@entrypoint`` function is its graph's one node, and returns a result, not a state."""
    return any(
        span.name != "__start__"
        and "__start__" in listed(node["extra"]["metadata"].get("langgraph_triggers"))
        for span, node in nodes
    )


def _is_structured(run: Json) -> bool:
    outputs = run.get("outputs") or {}
    return outputs.get("structured_response", outputs.get("structuredResponse")) is not None


def _read_decisions(run: Json, nodes: list[tuple[Span, Json]]) -> None:
    """The decisions name no calls, so they are known only if there is one for every call."""
    resume = mapping(mapping(unboxed(run.get("inputs"))).get("resume"))
    decisions = listed(resume.get("decisions"))
    review = next(((span, node) for span, node in nodes if span.name == REVIEW_NODE), None)
    if not decisions or review is None or review[0].status != "ok":
        return
    span, node = review
    calls = waiting_in(node.get("inputs"))
    for call, decision in (
        zip(calls, decisions, strict=True) if len(calls) == len(decisions) else ()
    ):
        named = {"name": call.name, "id": call.id}
        span.events += decision_events(named, mapping(decision), span.started_at)


# FORMER MODULE _losses: Signs that an export holds only part of a trace.

_ADVICE = "export every run of the trace, as heeler_langsmith.load_traces does"


def missing_runs(runs: dict[str, Json]) -> str | None:
    """Say why the trace may have more runs than these, if it may."""
    parents = {run["parent_id"] for run in runs.values() if "parent_id" in run}
    calls = [run for run in runs.values() if run.get("run_type") == "llm"]
    for run in runs.values():
        name = run.get("name") or run["id"]
        if "parent_id" in run and run["parent_id"] not in runs:
            return f"the parent of the run {name!r} is not in the export; {_ADVICE}"
        if _lacks_children(run, runs, is_parent=run["id"] in parents):
            return f"the run {name!r} was exported without its children; {_ADVICE}"
        if run.get("run_type") == "tool" and not run.get("name"):
            return f"the tool run {name!r} has no name; export that field too"
        if is_unfinished(run):
            return f"the run {name!r} had not ended, or its patch is lost; export it again"
    for root in (run for run in runs.values() if "parent_id" not in run):
        if _has_unseen_tokens(root, runs) or _replies_in_turn(root) > len(calls):
            return f"the root run shows model calls that are not in the export; {_ADVICE}"
    return None


def _lacks_children(run: Json, runs: dict[str, Json], *, is_parent: bool) -> bool:
    if any(child not in runs for child in run.get("child_ids", ())):
        return True
    is_bare_chain = run.get("run_type") == "chain" and not is_parent
    return is_bare_chain and (
        "parent_id" not in run or ("total_tokens" in run and not _is_metered(run))
    )


def _is_metered(run: Json) -> bool:
    """Say whether a run's tokens are its own, and not the total of the runs inside it."""
    places = (run["extra"]["metadata"], run.get("outputs") or {})
    return run.get("run_type") in ("llm", "embedding") or any("usage_metadata" in p for p in places)


def _has_unseen_tokens(root: Json, runs: dict[str, Json]) -> bool:
    """An export that ends at a given time can cut a trace in two."""
    seen = sum(run.get("total_tokens", 0) for run in runs.values() if _is_metered(run))
    # The service has been known to give a root twice its tokens.
    return bool(root.get("total_tokens", 0) > seen and root["total_tokens"] != 2 * seen)


def _replies_in_turn(root: Json) -> int:
    """Count the replies that a model gave in this run, by the state that it ended with."""
    asked = messages_in(root.get("inputs"))
    if not asked or turn_start(asked) != len(asked):
        return 0  # it resumes an earlier run, whose replies are in the state too
    replies = 0
    for fields in map(
        mapping, map(fields_of, reversed(raw_messages(unboxed(root.get("outputs")))))
    ):
        if fields.get("role") == "user":
            return replies
        replies += bool(
            fields.get("usage_metadata")
            or "finish_reason" in mapping(fields.get("response_metadata"))
        )
    return 0


# FORMER MODULE _traces: One trace, from all the rows that have its id.

_NEVER = datetime.min.replace(tzinfo=UTC)


def join(trace_id: str, rows: list[Json]) -> Run:
    runs = _merged(rows)
    if not any(run.get("inputs") for run in runs.values()):
        for run in runs.values():  # they were hidden, which is not the same as no arguments
            run.pop("inputs", None)
    nodes: dict[Any, list[Json]] = {}
    for run in filter(is_node, runs.values()):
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
            read_graph(spans[graph_id], runs[graph_id], [(spans[n["id"]], n) for n in own])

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
