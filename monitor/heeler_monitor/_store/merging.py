"""Making one trace from two partial traces of a run, such as its spans in two days' exports.

The result should be the trace that one import of all the spans would give. An id alone does not
show that two traces are of one run, since logs that count their runs from 1 reuse ids. So the spans
that both have must agree, and two different runs with one id are a ConflictError.
"""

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

# 32 hex digits, with or without a UUID's dashes. No two runs have such an id by chance.
_RANDOM_ID = re.compile(r"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}")
_FIXED_AT_START = ("name", "started_at", "input", "input_messages")
_FIXED_AT_END = ("status", "output", "output_messages", "usage")

_SpansById = dict[str, Span]


class ConflictError(HeelerError):
    """Two different runs have one id."""


def merge(old: AgentTrace, new: AgentTrace) -> AgentTrace:
    """Return a trace with the spans of both. If either has them all, that trace is returned."""
    if old == new:
        return old
    all_ids = {span.id for span in (*old.spans, *new.spans)}
    old_spans = _as_exported(old, all_ids)
    new_spans = _as_exported(new, all_ids)
    if not _are_one_run(old.id or "", old_spans, new_spans):
        raise ConflictError(f"a different run is stored with the id {old.id!r}")
    if old_spans == new_spans and "steps" in old.gaps and "steps" not in new.gaps:
        return old  # getting the same spans again does not fill the gap

    merged = dict(old_spans)
    for id_, span in new_spans.items():
        merged[id_] = _merge_span(span, old_spans.get(id_, span))
    if new_spans == merged or _supersedes(new_spans, old_spans):
        return new
    if old_spans == merged or _supersedes(old_spans, new_spans):
        return old
    return _reassemble(old, new, merged)


def _as_exported(trace: AgentTrace, all_ids: set[str]) -> _SpansById:
    """Return a trace's spans as they were exported: streams split, and remote parents restored."""
    return {span.id: with_remote_parent(span, all_ids) for span in split_streams(trace.spans)}


def _supersedes(spans: _SpansById, others: _SpansById) -> bool:
    """Say whether ``spans`` has all the others and more, and every one of them has ended."""
    return spans.keys() > others.keys() and not any(map(_is_open, spans.values()))


def _are_one_run(run_id: str, old: _SpansById, new: _SpansById) -> bool:
    if not (old and new):
        return False
    spans = [*old.values(), *new.values()]
    times = [time for span in spans for time in (span.started_at, span.ended_at) if time]
    if len({time.tzinfo is None for time in times}) > 1:
        return False  # times with and without a zone could not be put in order
    if shared := old.keys() & new.keys():
        has_grown = old.keys() != new.keys()
        return all(_agree(old[id_], new[id_], has_grown=has_grown) for id_ in shared)
    return (
        any(span.parent_id in new for span in old.values())
        or any(span.parent_id in old for span in new.values())
        or _RANDOM_ID.search(run_id) is not None
    )


def _agree(first: Span, second: Span, *, has_grown: bool) -> bool:
    """Say whether two records can be of one span. A field that one lacks is no disagreement.

    A parent span's status, output and usage change as more of its children are seen. So they are
    compared only if both traces have the same spans, which is when ``has_grown`` is false.
    """
    if first.kind != second.kind and "custom" in (first.kind, second.kind):
        return first.started_at == second.started_at
    fields = list(_FIXED_AT_START)
    have_ended = not (_is_open(first) or _is_open(second))
    if have_ended and (first.kind in ("llm", "tool", "mcp") or not has_grown):
        fields += _FIXED_AT_END
    pairs = ((getattr(first, name), getattr(second, name)) for name in fields)
    return all(one == other or None in (one, other) for one, other in pairs)


def _is_open(span: Span) -> bool:
    return span.status in ("incomplete", "paused")


def _merge_span(first: Span, second: Span) -> Span:
    """Keep the fuller of two records, and fill in from the other what was known at the start.

    The record of a span's end, such as LangSmith's patch, may not repeat its input.
    """
    if first is second or first == second:
        return first
    fuller, other = sorted((first, second), key=_fullness, reverse=True)
    if fuller.kind != other.kind:
        return fuller
    missing = [name for name in _FIXED_AT_START if getattr(fuller, name) is None]
    return replace(fuller, **{name: getattr(other, name) for name in missing})


def _fullness(span: Span) -> tuple[bool, bool, int]:
    """Rank two records of a span: ended first, then ``custom``, then the larger.

    A span is made ``custom`` once it is known to repeat another call, and merging must keep that.
    """
    return not _is_open(span), span.kind == "custom", len(dumps(span))


def _reassemble(old: AgentTrace, new: AgentTrace, spans: _SpansById) -> AgentTrace:
    """Assemble the merged spans. On the run's name, session and metadata, the main trace wins."""
    minor, main = sorted((old, new), key=_precedence)
    main_stated = _stated_by_source(main)
    minor_stated = _stated_by_source(minor)
    ids = dict.fromkeys(span.id for span in (*main.spans, *minor.spans))
    run = Run(
        id=old.id or "",
        spans=deepcopy([spans[id_] for id_ in ids]),
        session_id=main.session_id or minor.session_id,
        gaps=minor_stated.gaps | main_stated.gaps,
    )
    join_streams(run.spans)  # Logfire writes a streamed call as two spans
    review_again(run.spans)
    run.name = main_stated.name or minor_stated.name or name_without_root(run.spans)
    run.metadata = _valid_metadata(minor, run.spans) | _valid_metadata(main, run.spans)
    return assemble(run)


def _precedence(trace: AgentTrace) -> tuple[bool, int, bytes]:
    """The main trace has the root, or else more spans. Content, and not order, breaks a tie."""
    has_root = any(not (span.parent_id or REMOTE_PARENT in span.attributes) for span in trace.spans)
    return has_root, len(trace.spans), to_line(trace)


def _stated_by_source(trace: AgentTrace) -> Run:
    """Return the name and gaps that the source stated. Assembly will work out the rest again."""
    derived = assemble(Run(id="", spans=deepcopy(trace.spans)))
    gaps = {gap: why for gap, why in trace.gaps.items() if derived.gaps.get(gap) != why}
    name_is_derived = trace.name in (derived.name, name_without_root(trace.spans))
    return Run(id="", spans=[], name=None if name_is_derived else trace.name, gaps=gaps)


def _valid_metadata(part: AgentTrace, merged: list[Span]) -> dict[str, Any]:
    """Return the metadata of a partial trace that holds for the whole run.

    A run's metadata has the attributes of its outermost spans. A span that was outermost in the
    part may have its parent now, and what came from that span alone is dropped.
    """
    outermost_ids = {span.id for span in _outermost(merged)}
    candidates = _outermost(part.spans)
    outer = [span for span in candidates if span.id in outermost_ids]
    inner = [span for span in candidates if span.id not in outermost_ids]
    if not outer:
        return {}
    return {
        key: value
        for key, value in part.metadata.items()
        if _has_attribute(outer, key, value) or not _has_attribute(inner, key, value)
    }


def _outermost(spans: list[Span]) -> list[Span]:
    ids = {span.id for span in spans}
    return [span for span in spans if span.parent_id not in ids]


def _has_attribute(spans: list[Span], key: str, value: Any) -> bool:
    places = [span.attributes for span in spans]
    # OpenInference keeps a span's metadata in one attribute, as JSON.
    places += [parse_json(span.attributes.get("metadata")) for span in spans]
    return any(isinstance(place, dict) and (key, value) in place.items() for place in places)
