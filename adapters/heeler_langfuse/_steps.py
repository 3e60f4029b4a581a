"""A trace's observations as spans. What one of them is may depend on the others."""

from collections.abc import Iterator
from contextlib import contextmanager

from heeler import HeelerError
from heeler.plugin import MessagePool, Span
from heeler_langfuse._observations import Observation, attributes_of
from heeler_payloads.values import Json, label

_FAULTS = (HeelerError, ValueError, TypeError, LookupError, AttributeError)
_GUARDED = (
    "a guardrail ran inside a tool, and may have blocked it; raise when it does, or give the "
    "tool's observation the level ERROR"
)


def read_steps(rows: list[Json]) -> list[Span]:
    observations = {row["id"]: Observation(_span(row), row) for row in rows}
    spans = {key: observation.span for key, observation in observations.items()}
    _demote_wrappers(spans)
    hosted: list[Span] = []
    pool = MessagePool()
    calls = [o for o in observations.values() if o.span.kind == "llm"]
    for call in calls:
        with guarded(call.span):
            hosted += call.read_model_call()
        pool.share_in(call.span)
    requested = {
        request.name
        for call in calls
        for message in call.span.output_messages or ()
        for request in message.tool_calls
    }
    # A plain span around a typed tool only runs it.
    tools = [span for span in spans.values() if span.kind in ("tool", "mcp")]
    runners = {(tool.parent_id, tool.name) for tool in tools}
    for observation in observations.values():
        span = observation.span
        with guarded(span):
            if (span.id, span.name) not in runners:
                observation.recognise(requested)
            if span.kind != "llm":
                observation.read_step(requested, top=span.parent_id is None)
                pool.share_in(span)
    for guardrail in (span for span in spans.values() if span.kind == "guardrail"):
        if (
            (tool := spans.get(guardrail.parent_id or ""))
            and tool.kind in ("tool", "mcp")
            and tool.status == "ok"
        ):
            tool.gaps.setdefault("tool_errors", _GUARDED)
    return [*spans.values(), *hosted]


@contextmanager
def guarded(span: Span) -> Iterator[None]:
    """An input or output may be anything at all, and an odd one costs only its own span."""
    try:
        yield
    except _FAULTS as error:
        span.gaps["steps"] = f"the content of the observation {span.id} is not understood: {error}"


def _span(row: Json) -> Span:
    span = Span(
        id=row["id"],
        parent_id=label(row, "parent_observation_id"),
        kind="custom",
        name=label(row, "name") or str(row.get("type", "observation")).lower(),
        started_at=row.get("start_time"),
        ended_at=row.get("end_time"),
        attributes=attributes_of(row),
    )
    if row.get("uncreated"):
        span.gaps["steps"] = f"the observation {span.id} is updated, but its creation is missing"
    return span


def _demote_wrappers(spans: dict[str, Span]) -> None:
    """A generation around others is no model call, unless it is a second record of one."""
    calls = [span for span in spans.values() if span.kind == "llm"]
    parents = {call.parent_id for call in calls}
    passed: set[str] = set()
    for call in calls:
        above = spans.get(call.parent_id or "")
        while above and above.id not in passed and above.kind not in ("tool", "mcp"):
            passed.add(above.id)
            if above.kind == "llm" and not (above.id in parents and above.model):
                above.kind, above.input_messages, above.output_messages = "custom", None, None
            above = spans.get(above.parent_id or "")
