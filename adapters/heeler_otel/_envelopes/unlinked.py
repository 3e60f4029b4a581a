"""Rows that were queried without their trace id or their parent's id.

A link is made only where one agent alone can be meant. Otherwise the run has the gap ``steps``.
"""

from collections.abc import Iterator
from datetime import datetime
from heapq import heappop, heappush

from heeler.plugin import Span
from heeler_otel._envelopes.entries import Exported

_NO_PARENTS = "the export does not say which agent took which step; export parent_span_id too"
_NO_TRACE_ID = "the export does not say which run this step is of; export trace_id too"
_NO_STEPS = ("custom", "api", "database")


def nest(spans: list[Span]) -> None:
    """Put a run's spans under its agent, so that the agent's totals are not counted again."""
    agents = [span for span in spans if span.kind == "agent"]
    if len(agents) == 1:
        for span in spans:
            if span is not agents[0] and (span.kind != "custom" or _is_within(span, agents[0])):
                span.parent_id = agents[0].id
    elif agents:
        metered = any(span.kind == "llm" for span in spans)
        for agent in agents:
            agent.gaps["steps"] = _NO_PARENTS
            agent.usage = None if metered else agent.usage


def runs_among(rows: list[Exported]) -> Iterator[tuple[str, list[Exported]]]:
    """Yield each run's rows, after the id of its top row."""
    tops = _tops({row.span.id: row.span for row in rows})
    guessed = [row.span for row in rows if "parent" in row.unrecorded]
    if len(guessed) == len(rows):
        tops |= _agents_around(guessed)
    runs: dict[str, list[Exported]] = {}
    for row in rows:
        runs.setdefault(tops[row.span.id].id, []).append(row)
    with_steps = [top for top, members in runs.items() if any(_matters(m.span) for m in members)]
    for top in sorted(with_steps or runs, key=lambda top: (str(tops[top].started_at), top)):
        if len(guessed) == len(rows) and tops[top].kind != "agent":
            tops[top].gaps["steps"] = _NO_TRACE_ID
        yield top, runs[top]


def _matters(span: Span) -> bool:
    return span.kind not in _NO_STEPS or bool(span.gaps)


def _is_within(span: Span, agent: Span) -> bool:
    return not (span.started_at and agent.started_at) or span.started_at >= agent.started_at


def _tops(spans: dict[str, Span]) -> dict[str, Span]:
    tops: dict[str, Span] = {}
    for span in spans.values():
        path = {span.id}
        while span.id not in tops and span.parent_id in spans and span.parent_id not in path:
            span = spans[span.parent_id]
            path.add(span.id)
        tops |= dict.fromkeys(path, tops.get(span.id, span))
    return tops


def _agents_around(spans: list[Span]) -> dict[str, Span]:
    """Map a span's id to the one agent that was running when it started."""
    around: dict[str, Span] = {}
    running: list[tuple[datetime, str, Span]] = []
    timed = ((s.started_at, s.kind != "agent", s.id, s) for s in spans if s.started_at)
    for started_at, _, _, span in sorted(timed):
        while running and running[0][0] < started_at:
            heappop(running)
        if span.kind == "agent" and span.ended_at:
            heappush(running, (span.ended_at, span.id, span))
        elif span.kind != "agent" and len(running) == 1:
            around[span.id] = running[0][2]
        if len(running) > 1:  # a third agent was marked when it started
            for sharing in (span, running[0][2], running[1][2]):
                if _matters(sharing):
                    sharing.gaps["steps"] = _NO_TRACE_ID
    return around
