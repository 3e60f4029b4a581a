"""Making one trace of two sightings of a run, such as its spans in two days' exports."""

import re
from copy import deepcopy
from typing import Any

from msgspec.structs import replace

from heeler import AgentTrace, HeelerError
from heeler.plugin import Run, Span, parse_json
from heeler_otel.otlp import (
    REMOTE_PARENT,
    join_streams,
    name_without_root,
    review_again,
    split_streams,
    with_remote_parent,
)
from heeler_toolkit.internals import assemble, dumps, to_line

_RANDOM_ID = re.compile(r"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}")
_FIXED = ("name", "started_at", "input", "input_messages")
_FIXED_ONCE_ENDED = ("status", "output", "output_messages", "usage")


class ConflictError(HeelerError):
    """Two different runs have one id."""


def merge(old: AgentTrace, new: AgentTrace) -> AgentTrace:
    """Return a trace of all their spans. If one has them all, that is it, exactly."""
    if old == new:
        return old
    present = set(_ids_in_order(old, new))
    olds, news = (
        {span.id: with_remote_parent(span, present) for span in split_streams(trace.spans)}
        for trace in (old, new)
    )
    if not (olds and news) or not _are_one_run(old.id or "", olds, news):
        raise ConflictError(f"a different run is stored with the id {old.id!r}")
    spans = olds | {id_: _fuller(span, olds.get(id_, span)) for id_, span in news.items()}
    if olds == news and "steps" in old.gaps and "steps" not in new.gaps:
        return old  # the same spans again do not show that none was lost
    for trace, own, other in ((new, news, olds), (old, olds, news)):
        if own == spans or (own.keys() > other.keys() and not any(map(_is_open, own.values()))):
            return trace
    lesser, greater = sorted((old, new), key=lambda t: (_has_root(t), len(t.spans), to_line(t)))
    first, second = _stated(greater), _stated(lesser)
    run = Run(
        id=old.id or "",
        spans=deepcopy([spans[id_] for id_ in dict.fromkeys(_ids_in_order(greater, lesser))]),
        name=first.name or second.name,
        session_id=greater.session_id or lesser.session_id,
        gaps=second.gaps | first.gaps,
    )
    join_streams(run.spans)  # Logfire writes a streamed call as two spans
    review_again(run.spans)
    run.name = run.name or name_without_root(run.spans)
    run.metadata = _metadata(run.spans, greater, lesser)
    return assemble(run)


def _are_one_run(run_id: str, olds: dict[str, Span], news: dict[str, Span]) -> bool:
    """Logs that count their runs from 1 reuse ids, of runs and of spans alike."""
    times = [t for s in (*olds.values(), *news.values()) for t in (s.started_at, s.ended_at) if t]
    if len({time.tzinfo is None for time in times}) > 1:  # they could not be put in order
        return False
    if shared := olds.keys() & news.keys():
        grown = olds.keys() != news.keys()
        return all(_agree(olds[id_], news[id_], grown=grown) for id_ in shared)
    parents = ({span.parent_id for span in side.values()} for side in (olds, news))
    linked = next(parents) & news.keys() or next(parents) & olds.keys()
    return bool(linked or _RANDOM_ID.search(run_id))


def _agree(first: Span, second: Span, *, grown: bool) -> bool:
    """A span around others changes as more of them are seen. What one lacks is no disagreement."""
    if first.kind != second.kind and "custom" in (first.kind, second.kind):
        return first.started_at == second.started_at
    settled = not (_is_open(first) or _is_open(second))
    is_step = first.kind in ("llm", "tool", "mcp")
    fields = _FIXED + _FIXED_ONCE_ENDED if settled and (is_step or not grown) else _FIXED
    pairs = ((getattr(first, name), getattr(second, name)) for name in fields)
    return all(one == other or None in (one, other) for one, other in pairs)


def _is_open(span: Span) -> bool:
    return span.status in ("incomplete", "paused")


def _fuller(first: Span, second: Span) -> Span:
    """The record of a span's end, such as LangSmith's patch, may not repeat its input."""
    if first is second or first == second:
        return first
    kept, spare = sorted((first, second), key=_fullness, reverse=True)
    if kept.kind != spare.kind:
        return kept
    return replace(kept, **{n: getattr(spare, n) for n in _FIXED if getattr(kept, n) is None})


def _fullness(span: Span) -> tuple[bool, bool, int]:
    """A copy that was made ``custom`` is known to be a second record of some call."""
    return not _is_open(span), span.kind == "custom", len(dumps(span))


def _has_root(trace: AgentTrace) -> bool:
    return any(not (span.parent_id or REMOTE_PARENT in span.attributes) for span in trace.spans)


def _metadata(spans: list[Span], greater: AgentTrace, lesser: AgentTrace) -> dict[str, Any]:
    """A run's metadata has the attributes of its outermost spans, which a part may have lacked."""
    outermost = {span.id for span in _outermost(spans)}
    metadata: dict[str, Any] = {}
    for trace in (lesser, greater):
        tops = _outermost(trace.spans)
        kept = [span for span in tops if span.id in outermost]
        inner = [span for span in tops if span.id not in outermost]
        if kept:
            metadata |= {
                key: value
                for key, value in trace.metadata.items()
                if _has_attribute(kept, key, value) or not _has_attribute(inner, key, value)
            }
    return metadata


def _outermost(spans: list[Span]) -> list[Span]:
    ids = {span.id for span in spans}
    return [span for span in spans if span.parent_id not in ids]


def _has_attribute(spans: list[Span], key: str, value: Any) -> bool:
    """OpenInference keeps a span's metadata in one attribute, as JSON."""
    places = [span.attributes for span in spans]
    places += [parse_json(span.attributes.get("metadata")) for span in spans]
    return any(isinstance(place, dict) and (key, value) in place.items() for place in places)


def _ids_in_order(*traces: AgentTrace) -> list[str]:
    return [span.id for trace in traces for span in trace.spans]


def _stated(trace: AgentTrace) -> Run:
    """Return the name and gaps that the source stated. Assembly will work out the rest again."""
    derived = assemble(Run(id="", spans=deepcopy(trace.spans)))
    gaps = {gap: why for gap, why in trace.gaps.items() if derived.gaps.get(gap) != why}
    is_derived = trace.name in (derived.name, name_without_root(trace.spans))
    return Run(id="", spans=[], name=None if is_derived else trace.name, gaps=gaps)
