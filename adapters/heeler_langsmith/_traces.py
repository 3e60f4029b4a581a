"""One trace, from all the rows that have its id.

This does what takes more than one run to see. A LangGraph graph's answer, its pause and a person's
decisions are read from its nodes. And an export may hold only part of a trace, so the signs of
missing runs give the gap ``steps``.
"""

from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple

from heeler.plugin import ANSWER_KEYS, SESSION_KEYS, MessagePool, Run, Span
from heeler_langsmith._runs import kind_of, own_metadata
from heeler_langsmith._uploaded import (
    is_unfinished,
    messages_in,
    read_run,
    unwrapped,
    waiting_calls,
)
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

_ADVICE = "export every run of the trace, as heeler_langsmith.load_traces does"

_EARLIEST = datetime.min.replace(tzinfo=UTC)


def join(trace_id: str, rows: list[Json]) -> Run:
    runs = _merged(rows)
    if not any(run.get("inputs") for run in runs.values()):
        for run in runs.values():  # the user hid the inputs, so they are unknown and not empty
            run.pop("inputs", None)
    spans = _spans_of(runs)
    trace = Run(id=trace_id, spans=list(spans.values()))
    for root in (run for run in runs.values() if "parent_id" not in run):
        trace.metadata |= _metadata(root)
        trace.session_id = spans[root["id"]].session_id or _logged_session(root)
        if not any(span.kind == "llm" for span in trace.spans):
            _read_turn_from_state(spans[root["id"]], root)
    if why := _why_runs_are_missing(runs):
        trace.gaps["steps"] = why
    return trace


def _merged(rows: list[Json]) -> dict[str, Json]:
    """Merge each run's later rows over its earlier ones, and return the runs in start order."""

    def recency(row: Json) -> tuple[bool, datetime]:
        return row.get("operation") == "patch", row.get("end_time", _EARLIEST)

    runs: dict[str, Json] = {}
    for row in sorted(rows, key=recency):
        known = runs.setdefault(row["id"], {"extra": {"metadata": {}}})
        metadata = known["extra"]["metadata"] | row["extra"]["metadata"]
        extra = known["extra"] | row["extra"] | {"metadata": metadata}
        known |= {key: value for key, value in row.items() if value or key not in known}
        known["extra"] = extra
    if all("start_time" in run for run in runs.values()):
        in_order = sorted(runs.values(), key=lambda run: (run["start_time"], run["id"]))
    else:  # the export's own order is all that there is
        in_order = rows
    return {row["id"]: runs[row["id"]] for row in in_order}


def _spans_of(runs: dict[str, Json]) -> dict[str, Span]:
    """Return the spans of the runs, and of the steps that were found inside them, by their ids."""
    nodes_by_graph: dict[Any, list[Json]] = {}
    for run in filter(_is_node, runs.values()):
        nodes_by_graph.setdefault(run.get("parent_id"), []).append(run)
    spans: dict[str, Span] = {}
    pool = MessagePool()
    has_retriever = _ancestors_of_retrievers(runs)
    for run_id, run in runs.items():
        span = _span(run, is_agent="parent_id" not in run or run_id in nodes_by_graph)
        spans[run_id] = span
        steps = read_run(span, run)
        pool.share_in(span)
        if span.kind != "tool" or run_id not in has_retriever:  # or its documents would count twice
            spans |= {step.id: step for step in steps}
    for graph_id, node_runs in nodes_by_graph.items():
        if graph_id in runs and spans[graph_id].kind == "agent":
            nodes = [_Node(spans[run["id"]], run) for run in node_runs]
            _read_graph(spans[graph_id], runs[graph_id], nodes)
    if nodes_by_graph:
        _clear_unproven_statuses(list(spans.values()))
    return spans


def _span(run: Json, *, is_agent: bool) -> Span:
    start = run.get("start_time")
    end = run.get("end_time")
    return Span(
        id=run["id"],
        kind=kind_of(run.get("run_type"), outermost=is_agent),
        name=run.get("name") or "run",
        parent_id=run.get("parent_id"),
        started_at=start,
        ended_at=max(start, end) if start and end else end,
    )


def _ancestors_of_retrievers(runs: dict[str, Json]) -> set[str]:
    """Return the ids of the runs that have a retriever's run inside them, at any depth."""
    ancestors: set[str] = set()
    for run in (run for run in runs.values() if run.get("run_type") == "retriever"):
        while (parent := run.get("parent_id")) in runs and parent not in ancestors:
            ancestors.add(parent)
            run = runs[parent]
    return ancestors


def _read_turn_from_state(agent: Span, root: Json) -> None:
    """Take the turn's messages from the final state, for an export that has no model call."""
    messages = messages_in(root.get("outputs"))
    if agent.input_messages and agent.output_messages and (start := turn_start(messages)):
        agent.output_messages = messages[start:]


def _logged_session(root: Json) -> str | None:
    """Return the session in the log around a run, unless that is only LangSmith's project id."""
    named = (root.get("around", {}).get(key) for key in SESSION_KEYS)
    return next((str(name) for name in named if name and name != root.get("project_id")), None)


def _metadata(root: Json) -> Json:
    columns = {key: root[key] for key in ("project", "reference_example_id", "tags") if key in root}
    metadata: Json = root.get("around", {}) | columns | own_metadata(root["extra"]["metadata"])
    return metadata


class _Node(NamedTuple):
    """One run of a graph's node, and the span that was made of it."""

    span: Span
    run: Json


def _is_node(run: Json) -> bool:
    return any(str(tag).startswith(NODE_TAG) for tag in run.get("tags", ()))


def _read_graph(graph: Span, run: Json, nodes: list[_Node]) -> None:
    """Complete a graph's span from its nodes, which are in the order in which they started."""
    _read_decisions(run, nodes)
    if graph.status != "ok":
        return
    # An outermost graph swallows the interrupt, and ends as if it had finished.
    if any(node.span.status == "paused" for node in nodes):
        graph.status = "paused"
        graph.output = None
    elif not (_is_entrypoint(nodes) or (graph.output is not None and _is_structured(run))):
        _read_written_answer(graph, nodes)


def _read_decisions(run: Json, nodes: list[_Node]) -> None:
    """Record what a person decided when the graph was resumed.

    The decisions name no calls, so they are used only if there is one for every call.
    """
    resume = mapping(mapping(unwrapped(run.get("inputs"))).get("resume"))
    decisions = listed(resume.get("decisions"))
    review = next((node for node in nodes if node.span.name == REVIEW_NODE), None)
    if not decisions or review is None or review.span.status != "ok":
        return
    calls = waiting_calls(review.run.get("inputs"))
    if len(calls) != len(decisions):
        return
    for call, decision in zip(calls, decisions, strict=True):
        named = {"name": call.name, "id": call.id}
        review.span.events += decision_events(named, mapping(decision), review.span.started_at)


def _read_written_answer(graph: Span, nodes: list[_Node]) -> None:
    """Keep the answer that a node wrote last. The final state has defaults and stale ones too."""
    answer = None
    for node in nodes:
        outputs = node.run.get("outputs") or {}
        written = outputs if isinstance(outputs.get("output"), str) else unwrapped(outputs)
        for update in updates_in(written):
            if key := next((key for key in ANSWER_KEYS if update.get(key) not in (None, "")), None):
                answer = update[key]
            elif update.get("messages"):
                answer = None
    # An inner graph's result is for the graph around it, and not for the user.
    graph.output = answer if graph.parent_id is None else None
    if is_own_message(graph.output):
        graph.output = None
        graph.output_messages = read_messages([answer]).messages
    elif graph.output is not None:
        graph.output_messages = None


def _is_entrypoint(nodes: list[_Node]) -> bool:
    """Recognise an ``@entrypoint`` function: its graph's one node, whose result is no state."""
    return any(
        node.span.name != "__start__"
        and "__start__" in listed(node.run["extra"]["metadata"].get("langgraph_triggers"))
        for node in nodes
    )


def _is_structured(run: Json) -> bool:
    outputs = run.get("outputs") or {}
    return outputs.get("structured_response", outputs.get("structuredResponse")) is not None


def _clear_unproven_statuses(spans: list[Span]) -> None:
    """Take the status "ok" off each tool message whose tool has no run of its own.

    In a graph, middleware that blocks a call writes a result in its place, which says "success" by
    default.
    """
    ran = {span.call_id for span in spans if span.kind == "tool"}
    prompts = (span.input_messages or () for span in spans)
    for message in chain.from_iterable(prompts):
        if message.status == "ok" and message.tool_call_id not in ran:
            message.status = None


def _why_runs_are_missing(runs: dict[str, Json]) -> str | None:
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
    if run.get("run_type") != "chain" or is_parent:
        return False
    has_tokens_of_children = "total_tokens" in run and not _has_own_tokens(run)
    return "parent_id" not in run or has_tokens_of_children


def _has_own_tokens(run: Json) -> bool:
    """Say whether a run's tokens are its own, and not the total of the runs inside it."""
    places = (run["extra"]["metadata"], run.get("outputs") or {})
    return run.get("run_type") in ("llm", "embedding") or any("usage_metadata" in p for p in places)


def _has_unseen_tokens(root: Json, runs: dict[str, Json]) -> bool:
    """Say whether the root counts more tokens than its runs, as when an export ends mid-trace."""
    seen = sum(run.get("total_tokens", 0) for run in runs.values() if _has_own_tokens(run))
    # The service has been known to give a root twice its tokens.
    return bool(root.get("total_tokens", 0) > seen and root["total_tokens"] != 2 * seen)


def _replies_in_turn(root: Json) -> int:
    """Count the replies that a model gave in this run, by the state that it ended with."""
    asked = messages_in(root.get("inputs"))
    if not asked or turn_start(asked) != len(asked):
        return 0  # it resumes an earlier run, whose replies are in the state too
    replies = 0
    for message in reversed(raw_messages(unwrapped(root.get("outputs")))):
        fields = mapping(fields_of(message))
        if fields.get("role") == "user":
            return replies
        has_finish_reason = "finish_reason" in mapping(fields.get("response_metadata"))
        if fields.get("usage_metadata") or has_finish_reason:
            replies += 1
    return 0
