"""All the parts of one trace as a run.

An observation may come in several versions, which are merged. A trace's own record, where there is
one, has the run's input and output, so it becomes a root span around the observations.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from heeler.plugin import Message, Run, Span, Usage, as_text
from heeler_langfuse._fields import decoded, decoded_content, decoded_mapping, enum_name
from heeler_langfuse._generations import unwrapped_arguments
from heeler_langfuse._observations import gap_on_error, own_metadata, read_observations
from heeler_langfuse._records import Part
from heeler_langfuse._steps import holds_reply, is_plain_text, read_chain
from heeler_langfuse._usage import read_cost
from heeler_payloads.usage import amount
from heeler_payloads.values import Json, RepeatedItems, label

_LABELS = ("user_id", "environment", "release", "version", "tags")
_NO_OBSERVATIONS = "the trace was exported without its observations; export those too"
_SOME_OBSERVATIONS = "some of the trace's observations are not in the export; export them all"
_QUOTED_LENGTH = 60  # an output that has this much of a reply's start is taken to wrap the reply


def make_run(trace_id: str, parts: list[Part]) -> Run:
    trace = _merged([part for part in parts if part.kind == "trace"])
    wrapper = _merged([part for part in parts if part.kind == "wrapper"])
    rows = _observations(parts)
    _clear_outside_parents(trace_id, rows, is_complete=bool(trace.get("has_observations")))
    spans = read_observations(rows)
    # Later exports have no traces, and repeat a trace's fields on each of its observations.
    roots = [row for row in rows if "parent_observation_id" not in row]
    first_root = next(iter(roots or rows), {})
    trace_fields = trace or first_root
    run = Run(
        id=trace_id,
        spans=spans,
        name=label(trace, "name") or label(first_root, "trace_name"),
        session_id=label(trace_fields, "session_id"),
        metadata=wrapper | _metadata(trace_fields),
    )
    if trace or sum(span.parent_id is None for span in spans) > 1:
        _add_root(run, trace)
    missing = set(trace.get("observation_ids", ())) - {row["id"] for row in rows}
    if not rows:
        run.gaps["steps"] = _NO_OBSERVATIONS
    elif missing or len(rows) < (amount(trace.get("observation_count")) or 0):
        run.gaps["steps"] = _SOME_OBSERVATIONS
    for part in parts:
        if part.kind == "gap":
            run.gaps["steps"] = part.fields["steps"]
    return run


def with_shared_content(parts: Iterable[Part]) -> Iterator[Part]:
    """Decode each observation's input and output as it comes, and keep once what they repeat."""
    repeated = RepeatedItems()
    for part in parts:
        if part.kind == "observation":
            for side in ("input", "output"):
                value = decoded_content(part.fields.get(side))
                if value and isinstance(value, dict | list):
                    part.fields[side] = repeated.share(value)
        yield part


def _observations(parts: list[Part]) -> list[Json]:
    versions: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        if part.kind == "observation":
            versions[part.fields["id"]].append(part)
    rows = [
        _merged(own) | {"lacks_creation": all(part.is_update for part in own)}
        for own in versions.values()
    ]
    return sorted(rows, key=lambda row: (str(row.get("start_time")), row["id"]))


def _merged(parts: list[Part]) -> Json:
    """Merge the versions of a record, each later one over the earlier.

    An empty value replaces nothing, since a download also lists a copy with no content.
    """
    if len(parts) == 1:
        return dict(parts[0].fields)
    merged: Json = {}
    for part in sorted(parts, key=lambda p: (p.is_update, p.written_at, as_text(p.fields))):
        for name, value in part.fields.items():
            if name == "metadata":
                merged[name] = decoded_mapping(merged.get(name)) | decoded_mapping(value)
            elif name not in merged or (value and value != "{}"):
                merged[name] = value
    return merged


def _clear_outside_parents(trace_id: str, rows: list[Json], *, is_complete: bool) -> None:
    """Remove the ids of parents that never were observations, such as a span of the caller's.

    Any other missing parent stays, and shows that the export lacks something.
    """
    present = {row["id"] for row in rows}
    orphans = [row for row in rows if label(row, "parent_observation_id") not in present]
    for row in orphans:
        flags = (row.get("is_root_observation"), own_metadata(row).get("is_langchain_root"))
        parent_is_trace = row.get("parent_observation_id") in (trace_id, f"t-{trace_id}")
        is_only_root = is_complete and len(orphans) == 1
        if parent_is_trace or is_only_root or "TRUE" in map(enum_name, flags):
            row.pop("parent_observation_id", None)


def _metadata(fields: Json) -> Json:
    labels = {name: decoded(fields[name]) for name in _LABELS if decoded(fields.get(name))}
    return labels | own_metadata(fields)


def _add_root(run: Run, trace: Json) -> None:
    """Put a span for the trace itself around its outermost observations."""
    outermost = [span for span in run.spans if span.parent_id is None]
    root = Span(id=f"trace-{run.id}", kind="agent", name=run.name or "trace")
    starts = [time for span in run.spans if (time := span.started_at)]
    ends = [time for span in run.spans if (time := span.ended_at)]
    root.started_at = min(filter(None, [*starts, trace.get("start_time")]), default=None)
    if all(span.ended_at for span in outermost) or trace.get("end_time"):
        root.ended_at = max(filter(None, [*ends, trace.get("end_time")]), default=None)
    if enum_name(trace.get("level")) == "ERROR" and "status_message" in trace:  # SDK 2's decorator
        root.status = "error"
        root.error = as_text(trace["status_message"])
    elif len(outermost) == 1 and outermost[0].kind not in ("tool", "mcp"):
        root.status = outermost[0].status
        root.error = outermost[0].error
    given = decoded_content(trace.get("input"))
    returned = decoded_content(trace.get("output"))
    with gap_on_error(root):
        read_chain(root, given, returned, is_agent=True)
        _read_structured_values(root, run.spans, given, returned)
    if not run.spans:
        root.started_at = trace.get("timestamp")
        cost = read_cost(trace)
        root.usage = Usage(cost_usd=cost) if cost else None
        if seconds := amount(trace.get("latency")):
            run.latency_ms = seconds * 1000
    for span in outermost:
        span.parent_id = root.id
    run.spans.insert(0, root)


def _read_structured_values(root: Span, spans: list[Span], given: Any, returned: Any) -> None:
    """Use a trace's structured input and output as the run's, unless a model call has them."""
    calls = [span for span in spans if span.kind == "llm"]
    if root.input_messages is None and given is not None and not calls:
        root.input = unwrapped_arguments(given)
    if root.output_messages or root.status != "ok" or not returned or holds_reply(returned):
        return
    if isinstance(returned, str) and not is_plain_text(returned):
        return
    replies = (message.content for call in calls[-1:] for message in call.output_messages or ())
    text = as_text(returned)
    # The slice takes the brackets and quotes off a reply, and leaves it escaped as in JSON.
    escaped = (as_text([reply])[2:-2] for reply in replies if reply)
    if not any(reply[:_QUOTED_LENGTH] in text for reply in escaped):
        root.output_messages = [Message("assistant", text)]
