"""Making one trace of two sightings of a run, such as its spans in two days' exports."""

import re
from copy import deepcopy

from heeler import AgentTrace, HeelerError
from heeler._assembly.assemble import assemble
from heeler._json import dumps
from heeler._schema.spans import Gap
from heeler.plugin import Run, Span

_RANDOM_ID = re.compile(r"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}")
_FIXED = ("name", "started_at", "input", "input_messages")
_FIXED_ONCE_ENDED = ("status", "output", "output_messages", "usage")


class ConflictError(HeelerError):
    """Two different runs have one id."""


def merge(old: AgentTrace, new: AgentTrace) -> AgentTrace:
    """Return a trace of all their spans. If one has them all, that is it, exactly."""
    if old == new:
        return old
    olds, news = ({span.id: span for span in trace.spans} for trace in (old, new))
    if not (olds and news) or not _are_one_run(old.id or "", olds, news):
        raise ConflictError(f"a different run is stored with the id {old.id!r}")
    spans = olds | {
        id_: max(span, olds.get(id_, span), key=_fullness) for id_, span in news.items()
    }
    for trace, own in ((new, news), (old, olds)):
        if own == spans:
            return trace
    lesser, greater = sorted((old, new), key=lambda t: (_has_root(t), len(t.spans), dumps(t.spans)))
    run = Run(
        id=old.id or "",
        spans=deepcopy([spans[id_] for id_ in dict.fromkeys(_ids_in_order(greater, lesser))]),
        name=greater.name if _has_root(greater) else None,
        session_id=greater.session_id or lesser.session_id,
        metadata=greater.metadata if _has_root(greater) else lesser.metadata | greater.metadata,
        gaps=_stated_gaps(lesser) | _stated_gaps(greater),
    )
    return assemble(run)


def _are_one_run(run_id: str, olds: dict[str, Span], news: dict[str, Span]) -> bool:
    """Logs that count their runs from 1 reuse ids, of runs and of spans alike."""
    if shared := olds.keys() & news.keys():
        grown = olds.keys() != news.keys()
        return all(_agree(olds[id_], news[id_], grown=grown) for id_ in shared)
    parents = ({span.parent_id for span in side.values()} for side in (olds, news))
    linked = next(parents) & news.keys() or next(parents) & olds.keys()
    return bool(linked or _RANDOM_ID.search(run_id))


def _agree(first: Span, second: Span, *, grown: bool) -> bool:
    """A span around others changes as more of them are seen. What one lacks is no disagreement."""
    settled = not (_is_open(first) or _is_open(second))
    is_step = first.kind in ("llm", "tool", "mcp")
    fields = _FIXED + _FIXED_ONCE_ENDED if settled and (is_step or not grown) else _FIXED
    pairs = ((getattr(first, name), getattr(second, name)) for name in fields)
    return all(one == other or None in (one, other) for one, other in pairs)


def _is_open(span: Span) -> bool:
    return span.status in ("incomplete", "paused")


def _fullness(span: Span) -> tuple[bool, int]:
    return not _is_open(span), len(dumps(span))


def _has_root(trace: AgentTrace) -> bool:
    return any(span.parent_id is None for span in trace.spans)


def _ids_in_order(*traces: AgentTrace) -> list[str]:
    return [span.id for trace in traces for span in trace.spans]


def _stated_gaps(trace: AgentTrace) -> dict[Gap, str]:
    """Return the gaps that the source stated. Those that assembly found, it will look for again."""
    derived = assemble(Run(id="", spans=deepcopy(trace.spans))).gaps
    return {gap: why for gap, why in trace.gaps.items() if derived.get(gap) != why}
