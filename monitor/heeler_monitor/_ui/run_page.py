"""WRITE THIS DOCSTRING."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Unpack

from markupsafe import Markup

from heeler import AgentTrace, ExecutionGraph, analyze
from heeler_monitor._store.database import Database
from heeler_monitor._store.errors import NoSuchTraceError
from heeler_monitor._store.fetching import arrived, traces_of
from heeler_monitor._store.figures import figures_of
from heeler_monitor._store.indexing import catch_up
from heeler_monitor._store.queries import KEY, Place, Query, whole_id
from heeler_monitor._store.store import Store
from heeler_monitor._store.tables import runs
from heeler_monitor._ui.graph import Drawing, Entry, Outline
from heeler_monitor._ui.navigation import Part, index_in, run_address
from heeler_monitor._ui.replay_form import ReplayForm, usual_keys
from heeler_monitor._watchdog.scoring import latest_outcomes
from heeler_toolkit.internals import (
    ANSWER,
    INPUT,
    UNNAMED,
    Cause,
    Earlier,
    Filters,
    Mark,
    Node,
    Row,
    Timeline,
    Traces,
    earlier_runs,
    redacted,
    timeline_of,
)

# FORMER MODULE stored_run: The run that a page is about.


class _RunsBefore(Store):
    """The store's own lists wait for every run to have its figures, which a page cannot do."""

    def __init__(self, database: Database, time: datetime) -> None:
        super().__init__(database)
        self._time = time

    def list_traces(self, **filters: Unpack[Filters]) -> Sequence[AgentTrace]:
        place = Place(self._time, filters.get("before") or "")
        earlier = place.key > KEY, runs.c.id != place.id
        query = replace(Query(**filters), before=None).select(runs.c.id).where(*earlier)
        with self._database.reading() as connection:
            return Traces(connection.scalars(query).all(), partial(traces_of, self._database))


class StoredRun:
    """Its ``figures`` come from the spans that it has now, so they are never still due.

    Its ``trace`` is masked. The ``earlier`` runs are read only to ``compare`` it with them.
    """

    def __init__(self, database: Database, id: str, *, compare: bool = False) -> None:
        self.id = whole_id(database, id)
        with database.reading() as connection:
            run = arrived(connection, [self.id]).get(self.id)
            if not run:
                raise NoSuchTraceError(f"none of the spans of the run {self.id} is stored")
            self.outcomes = latest_outcomes(connection, run)
        stored = run.trace()
        self.figures = figures_of(stored, run.time).run
        before = _RunsBefore(database, self.figures["time"])
        good, history = earlier_runs(before, stored) if compare else Earlier(None, [])
        # A page quotes both, and what one of them shows to be secret is so in the other.
        self.trace, *masked = redacted([stored, good] if good else [stored])
        self.earlier = Earlier(masked[0] if masked else None, history)

    def address(self, **query: object) -> Markup:
        return run_address(self.id, **query)

    def node(self, graph: ExecutionGraph, id: str) -> Node:
        for node in graph.nodes():
            if node.id == id:
                return node
        raise NoSuchTraceError(f"the run {self.id} has no step with the id {id!r}")


# FORMER MODULE run_page: What a run's page shows, and where its links lead.

MOST_CAUSES, MESSAGES_ON_A_PAGE = 20, 60
_MOST_MARKS = 3


class RunPage:
    """Of a long run, it has the parts with the ``node``, ``message`` and ``cause`` asked for."""

    def __init__(self, database: Database, run: StoredRun, asked: Mapping[str, str]) -> None:
        self.run, trace = run, run.trace
        self._kept = {name: asked.get(name) for name in ("spans", "node", "message", "cause")}
        self.runs_due = catch_up(database, findings=False).figures
        earlier = run.earlier
        self.good_run, self.is_unnamed = earlier.baseline, run.figures["agent"] == UNNAMED
        self.analysis = analyze(trace, against=earlier.baseline, history=earlier.history)
        causes = self.analysis.causes
        self.causes = Part.around(index_in(asked.get("cause")) or 0, len(causes), MOST_CAUSES)
        self.whole_message = index_in(asked.get("message"))
        self.messages = Part.around(
            self.whole_message or 0, len(trace.messages), MESSAGES_ON_A_PAGE
        )

        self.causes_at: dict[str, list[tuple[int, Cause]]] = {}
        for rank, cause in enumerate(causes, 1):
            self.causes_at.setdefault(cause.finding.node.id, []).append((rank, cause))
        cited = {item.span_id or "" for cause in causes for item in cause.finding.evidence}
        self.everything = asked.get("spans") == "all"
        graph = self.analysis.graph
        self.outline = Outline(graph, {*cited, *self.causes_at}, everything=self.everything)
        self.chosen = self._choose(index_in(asked.get("node")))
        self.nodes = self.outline.part_with(self.chosen)
        self.drawing = Drawing(self.outline, self.nodes, trace)
        self.timeline = self._timeline()
        self.form = self._form()

    def address(self, fragment: str, **changes: object) -> Markup:
        return self.run.address(**{**self._kept, **changes}) + f"#{fragment}"

    def link(self, entry: Entry) -> str:
        """Return the way to a node in the graph, which may be on another page or left out."""
        fragment = f"step-{entry.number}"
        if entry.row is None:
            return self.address(fragment, node=entry.number, spans="all")
        here = self.nodes.start <= entry.row < self.nodes.end
        return f"#{fragment}" if here else self.address(fragment, node=entry.number)

    def cause_link(self, rank: int) -> str:
        here = self.causes.start < rank <= self.causes.end
        return f"#cause-{rank}" if here else self.address(f"cause-{rank}", cause=rank)

    def _choose(self, index: int | None) -> Entry:
        if index is not None:
            return self.outline.numbered(index + 1)
        for cause in self.analysis.causes[:1]:
            return self.outline.entries[cause.finding.node.id]
        return self.outline.shown[0]

    def _timeline(self) -> Timeline:
        trace, causes = self.run.trace, self.analysis.causes[:MOST_CAUSES]
        steps = timeline_of(trace, {cause.span_id for cause in causes})
        timeline = Timeline(trace.input, steps, trace.output, trace.total_latency_ms)
        rows = [(timeline.input, INPUT), (timeline.answer, ANSWER)]
        marks: dict[str, list[Mark]] = {}
        for cause in self.analysis.causes:
            marks.setdefault(_step_of(cause.finding.node), []).append(_mark(cause))
        for row, id in rows + [(row, self._node_of(row)) for row in timeline.steps]:
            if entry := self.outline.entries.get(id):
                row.link, row.marks = self.link(entry), marks.get(id, [])[:_MOST_MARKS]
        return timeline

    def _node_of(self, row: Row) -> str:
        """A call with no span of its own has the span id of the model call that asked for it."""
        calls, step = self.analysis.graph.calls, row.step
        if row.number:
            return calls[row.number - 1].id
        if step.kind == "tool":
            same = (n for n in calls if n.call and n.call.name == step.name)
            return next((n.id for n in same if n.span_id == step.span_id), "")
        return step.span_id or ""

    def _form(self) -> ReplayForm:
        entries = [box.entry for box in self.drawing.boxes]
        steps = [(f"{e.number}. {e.node.label}", e.node, usual_keys(e.node)) for e in entries]
        return ReplayForm(steps, self.analysis.graph.node(_step_of(self.chosen.node)))


def role_of(cause: Cause) -> tuple[str, str]:
    """Return the words for a cause's standing, and the status that it looks like."""
    if cause.likely:
        return "likely cause", "fail"
    if cause.finding.recovered:
        return "recovered from", "tolerated"
    return "contributing factor", "inconclusive"


def _step_of(node: Node) -> str:
    """A document stands with the retrieval that found it."""
    return node.parent_id if node.document and node.parent_id else node.id


def _mark(cause: Cause) -> Mark:
    words, tone = role_of(cause)
    return Mark(tone, words, cause.rule_id, "")
