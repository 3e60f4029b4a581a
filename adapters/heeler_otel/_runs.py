"""Making a run of a trace's translated spans: their order, their root and their metadata.

A trace may lack its root, which is the last span to be sent, or which is in another process. And a
table may have been queried without its trace ids or its parents' ids. Those links are then guessed,
but only where one agent alone can be meant. Otherwise the run has the gap ``steps``.
"""

from collections.abc import Container, Iterator
from datetime import datetime
from heapq import heappop, heappush
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from heeler.plugin import Run, Span, parse_json
from heeler_otel._dialects.logfire_streams import join_streams
from heeler_otel._envelopes.entries import Exported
from heeler_otel._messages import take_steps
from heeler_otel._review import review, review_output_functions
from heeler_payloads.values import Json, mapping

REMOTE_PARENT = "heeler.remote_parent"
"""A span that is a root because its parent is in another process has that parent's id here."""

# Pydantic AI's dialect sets this on a run's span whose messages show every call of the run.
_WHOLE_CONVERSATION = "heeler.whole_conversation"
_SCALAR_TYPES = (str, int, float)
_NOT_METADATA = ("telemetry.", "process.", "logfire.", "openinference.", "code.")
_LONGEST_METADATA = 256
# Attributes that frameworks put on each step of an agent, the outermost name first.
_AGENT_NAME_KEYS = (
    "traceloop.workflow.name",
    "gen_ai.agent.name",
    "agent_name",
    "lc_agent_name",
    "langsmith.metadata.lc_agent_name",
    "langfuse.observation.metadata.lc_agent_name",
)
_KINDS_WITHOUT_STEPS = ("custom", "api", "database")
_NO_PARENTS = "the export does not say which agent took which step; export parent_span_id too"
_NO_TRACE_ID = "the export does not say which run this step is of; export trace_id too"
_BY_START = attrgetter("started_at", "id")


def build_run(run_id: str, entries: list[Exported], wrappers: list[Json]) -> Run:
    """Return the run of some translated entries. ``wrappers`` are the objects around them."""
    spans = [entry.span for entry in entries]
    if all("parent" in entry.unrecorded for entry in entries):
        _guess_parents(spans)
    join_streams(spans)
    present = {span.id for span in spans}
    tops = [entry for entry in entries if entry.span.parent_id not in present]
    whole = [top for top in tops if top.span.attributes.pop(_WHOLE_CONVERSATION, False)]
    run = Run(id=run_id, spans=spans, lists_all_calls=len(whole) == len(spans))
    for top in sorted(tops, key=_precedence):
        _add_metadata(run.metadata, top)
        if top.remote and top.span.parent_id:
            top.span.attributes[REMOTE_PARENT] = top.span.parent_id
            top.span.parent_id = None
    review(spans)
    steps = [step for span in spans if span.events for step in take_steps(span)]
    run.spans = _in_start_order(spans + steps)
    review_output_functions(run.spans)
    if all(top.span.parent_id for top in tops):
        run.name = name_without_root(run.spans)
    for wrapper in wrappers:
        run.metadata |= wrapper
        if session_id := wrapper.get("session_id"):
            run.session_id = str(session_id)
    return run


def with_remote_parent(span: Span, present: Container[str]) -> Span:
    """Return a span linked to its parent in another process, if that parent is now ``present``."""
    caller = span.attributes.get(REMOTE_PARENT)
    if caller is None or str(caller) not in present:
        return span
    attributes = {key: value for key, value in span.attributes.items() if key != REMOTE_PARENT}
    return replace(span, parent_id=caller, attributes=attributes)


def name_without_root(spans: list[Span]) -> str | None:
    """Return the agent's name for a run whose root is absent, from its outermost spans."""
    present = {span.id for span in spans}
    tops = [span for span in spans if span.parent_id not in present]
    if not all(top.parent_id for top in tops):
        return None
    for top in tops:
        metadata = mapping(parse_json(top.attributes.get("metadata")))  # OpenInference's
        stated = metadata | top.attributes
        for key in _AGENT_NAME_KEYS:
            name = stated.get(key)
            if name and isinstance(name, str):
                return name.strip('"')  # Langfuse writes each value as JSON
    return None


def _precedence(top: Exported) -> tuple[bool, bool, str]:
    """Sort outermost spans so that the best source of metadata is last.

    The best is a true root, and the next best a span that another process called.
    """
    return top.span.parent_id is None, top.remote and bool(top.span.parent_id), top.span.id


def _add_metadata(metadata: Json, top: Exported) -> None:
    """Add the short scalars of an outermost span and of its resource."""
    for attributes in (top.resource, top.span.attributes):
        for key, value in attributes.items():
            is_scalar = isinstance(value, _SCALAR_TYPES) and len(str(value)) <= _LONGEST_METADATA
            if is_scalar and not key.startswith(_NOT_METADATA):
                metadata[key] = value
    own = parse_json(top.span.attributes.get("metadata"))
    if isinstance(own, dict):
        metadata.pop("metadata", None)
        metadata |= own


def _in_start_order(spans: list[Span]) -> list[Span]:
    """Sort the spans that have a start, and leave any others where they are.

    Assembly keeps the given order if any span has no start, and an export's order means little.
    """
    timed = sorted([span for span in spans if span.started_at], key=_BY_START)
    if len(timed) == len(spans):
        return timed
    in_order = iter(timed)
    return [next(in_order) if span.started_at else span for span in spans]


def _guess_parents(spans: list[Span]) -> None:
    """Put a run's spans under its agent, so that the agent's totals are not counted again."""
    agents = [span for span in spans if span.kind == "agent"]
    if len(agents) == 1:
        [agent] = agents
        for span in spans:
            if span is not agent and (span.kind != "custom" or not _starts_before(span, agent)):
                span.parent_id = agent.id
        return
    has_model_calls = any(span.kind == "llm" for span in spans)
    for agent in agents:
        agent.gaps["steps"] = _NO_PARENTS
        if has_model_calls:
            agent.usage = None


def _starts_before(span: Span, other: Span) -> bool:
    return bool(span.started_at and other.started_at and span.started_at < other.started_at)


def group_by_run(rows: list[Exported]) -> Iterator[tuple[str, list[Exported]]]:
    """Group rows that have no trace id into runs. Yield each run's top span's id and its rows."""
    tops = _top_of_each({row.span.id: row.span for row in rows})
    has_no_links = all("parent" in row.unrecorded for row in rows)
    if has_no_links:
        tops |= _agent_of_each([row.span for row in rows])
    runs: dict[str, list[Exported]] = {}
    for row in rows:
        runs.setdefault(tops[row.span.id].id, []).append(row)
    with_steps = [top for top, members in runs.items() if any(_is_step(m.span) for m in members)]
    for top in sorted(with_steps or runs, key=lambda top: (str(tops[top].started_at), top)):
        if has_no_links and tops[top].kind != "agent":
            tops[top].gaps["steps"] = _NO_TRACE_ID
        yield top, runs[top]


def _is_step(span: Span) -> bool:
    return span.kind not in _KINDS_WITHOUT_STEPS or bool(span.gaps)


def _top_of_each(spans: dict[str, Span]) -> dict[str, Span]:
    """Map each span's id to its outermost ancestor, even if the parents go round in a circle."""
    tops: dict[str, Span] = {}
    for span in spans.values():
        path = {span.id}
        while span.id not in tops and span.parent_id in spans and span.parent_id not in path:
            span = spans[span.parent_id]
            path.add(span.id)
        tops |= dict.fromkeys(path, tops.get(span.id, span))
    return tops


class _RunningAgent(NamedTuple):
    ended_at: datetime
    id: str
    span: Span


def _agent_of_each(spans: list[Span]) -> dict[str, Span]:
    """Map a span's id to the agent that was running when it started, if only one was."""
    agents: dict[str, Span] = {}
    running: list[_RunningAgent] = []  # a heap, with the first to end on top
    timed: list[Any] = [span for span in spans if span.started_at]
    for span in sorted(timed, key=lambda span: (span.started_at, span.kind != "agent", span.id)):
        while running and running[0].ended_at < span.started_at:
            heappop(running)
        if span.kind == "agent" and span.ended_at:
            heappush(running, _RunningAgent(span.ended_at, span.id, span))
        elif span.kind != "agent" and len(running) == 1:
            agents[span.id] = running[0].span
        if len(running) > 1:  # any further agents got the gap when they started
            for ambiguous in filter(_is_step, (span, running[0].span, running[1].span)):
                ambiguous.gaps["steps"] = _NO_TRACE_ID
    return agents
