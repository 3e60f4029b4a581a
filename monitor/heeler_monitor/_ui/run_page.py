"""What the page of a run shows, and the page of one of its steps.

Both show a masked copy of the trace, since a run that was imported or received is stored as it
came. Neither waits for the indexer: the run's figures are derived from the spans that it has now.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import NamedTuple, Unpack

from markupsafe import Markup

from heeler import AgentTrace, Cause, ExecutionGraph, HeelerError, analyze
from heeler_monitor._store.database import Database
from heeler_monitor._store.fetching import read_raw_runs, traces_of
from heeler_monitor._store.figures import figures_of
from heeler_monitor._store.indexing import catch_up
from heeler_monitor._store.queries import SORT_KEY, Cursor, Query, whole_id
from heeler_monitor._store.store import Store
from heeler_monitor._store.tables import runs
from heeler_monitor._ui.graph import Drawing, Entry, Outline
from heeler_monitor._ui.navigation import Part, parse_index, run_address
from heeler_monitor._ui.replay_form import (
    ReplayForm,
    as_typed,
    attribute_fields,
    main_fields,
    parse_target,
    run_replay,
    usual_keys,
)
from heeler_monitor._watchdog.scoring import latest_outcomes
from heeler_toolkit.internals import (
    ANSWER,
    INPUT,
    UNNAMED,
    Filters,
    Mark,
    Node,
    NoSuchTraceError,
    Replay,
    Row,
    Timeline,
    Traces,
    earlier_runs,
    notes_on_trace,
    redacted,
    safety_of,
    timeline_of,
)

_CAUSES_ON_A_PAGE = 20
_MESSAGES_ON_A_PAGE = 60
_MOST_MARKS_ON_A_STEP = 3


class StoredRun:
    """The run that a page is about. Earlier runs are read only to ``compare`` it with them."""

    def __init__(self, database: Database, id: str, *, compare: bool = False) -> None:
        self.id = whole_id(database, id)
        with database.reading() as connection:
            run = read_raw_runs(connection, [self.id]).get(self.id)
            if run is None or run.is_empty:
                raise NoSuchTraceError(f"none of the spans of the run {self.id} is stored")
            self.outcomes = latest_outcomes(connection, run)
        trace = run.trace()
        self.figures = figures_of(trace, run.time).run
        self.good_run: AgentTrace | None = None
        self.history: Sequence[AgentTrace] = []
        if compare:
            before = _RunsBefore(database, self.figures["time"])
            self.good_run, self.history = earlier_runs(before, trace)
        if self.good_run:
            # The page quotes both runs, so a secret found in either is masked in both.
            self.trace, self.good_run = redacted([trace, self.good_run])
        else:
            (self.trace,) = redacted([trace])

    def address(self, **query: object) -> Markup:
        return run_address(self.id, **query)

    def node(self, graph: ExecutionGraph, id: str) -> Node:
        for node in graph.nodes():
            if node.id == id:
                return node
        raise NoSuchTraceError(f"the run {self.id} has no step with the id {id!r}")


class _RunsBefore(Store):
    """A store that lists only the runs before a time, and does not wait for any to be indexed."""

    def __init__(self, database: Database, time: datetime) -> None:
        super().__init__(database)
        self._time = time

    def list_traces(self, **filters: Unpack[Filters]) -> Sequence[AgentTrace]:
        cursor = Cursor(self._time, filters.get("before") or "")
        query = replace(Query(**filters), before=None).select(runs.c.id)
        earlier = query.where(cursor.key > SORT_KEY, runs.c.id != cursor.id)
        with self._database.reading() as connection:
            return Traces(connection.scalars(earlier).all(), partial(traces_of, self._database))


class RunPage:
    """A run's findings, graph, timeline and conversation.

    A long run is shown in parts. The parameters ``node``, ``message`` and ``cause`` choose them.
    """

    def __init__(self, database: Database, run: StoredRun, asked: Mapping[str, str]) -> None:
        self.run = run
        self._query = {name: asked.get(name) for name in ("spans", "node", "message", "cause")}
        self.runs_due = catch_up(database, findings=False).figures
        self.good_run = run.good_run
        self.notes = notes_on_trace(run.trace)
        self.is_unnamed = run.figures["agent"] == UNNAMED

        self.analysis = analyze(run.trace, against=run.good_run, history=run.history)
        causes = self.analysis.causes
        cause_index = parse_index(asked.get("cause")) or 0
        self.causes = Part.around(cause_index, len(causes), _CAUSES_ON_A_PAGE)
        self.causes_at: dict[str, list[tuple[int, Cause]]] = {}
        """The causes at each node, with their ranks."""
        for rank, cause in enumerate(causes, 1):
            self.causes_at.setdefault(cause.finding.node.id, []).append((rank, cause))

        self.whole_message = parse_index(asked.get("message"))
        self.messages = Part.around(
            self.whole_message or 0, len(run.trace.messages), _MESSAGES_ON_A_PAGE
        )

        cited = {item.span_id or "" for cause in causes for item in cause.finding.evidence}
        cited.update(self.causes_at)
        self.everything = asked.get("spans") == "all"
        self.outline = Outline(self.analysis.graph, cited, everything=self.everything)
        self.chosen = self._choose(parse_index(asked.get("node")))
        self.nodes = self.outline.part_with(self.chosen)
        self.drawing = Drawing(self.outline, self.nodes, run.trace)
        self.timeline = self._timeline()
        self.form = self._form()

    def address(self, fragment: str, **changes: object) -> Markup:
        return self.run.address(**{**self._query, **changes}) + f"#{fragment}"

    def link(self, entry: Entry) -> str:
        """Return the link to a node in the graph, which may be on another page or hidden."""
        fragment = f"step-{entry.number}"
        if entry.row is None:
            return self.address(fragment, node=entry.number, spans="all")
        is_here = self.nodes.start <= entry.row < self.nodes.end
        return f"#{fragment}" if is_here else self.address(fragment, node=entry.number)

    def cause_link(self, rank: int) -> str:
        is_here = self.causes.start < rank <= self.causes.end
        return f"#cause-{rank}" if is_here else self.address(f"cause-{rank}", cause=rank)

    def _choose(self, index: int | None) -> Entry:
        """Open at the node that is asked for, or else at the top cause, or else at the start."""
        if index is not None:
            return self.outline.numbered(index + 1)
        if self.analysis.causes:
            return self.outline.entries[self.analysis.causes[0].finding.node.id]
        return self.outline.shown[0]

    def _timeline(self) -> Timeline:
        trace = self.run.trace
        causes = self.analysis.causes
        steps = timeline_of(trace, {cause.span_id for cause in causes[:_CAUSES_ON_A_PAGE]})
        timeline = Timeline(trace.input, steps, trace.output, trace.total_latency_ms)

        marks: dict[str, list[Mark]] = {}
        for cause in causes:
            role = role_of(cause)
            mark = Mark(role.tone, role.words, cause.rule_id, "")
            marks.setdefault(_step_id(cause.finding.node), []).append(mark)

        rows = [(timeline.input, INPUT), (timeline.answer, ANSWER)]
        rows += [(row, self._node_id(row)) for row in timeline.steps]
        for row, node_id in rows:
            if entry := self.outline.entries.get(node_id):
                row.link = self.link(entry)
                row.marks = marks.get(node_id, [])[:_MOST_MARKS_ON_A_STEP]
        return timeline

    def _node_id(self, row: Row) -> str:
        """Return the id of the graph's node for a row of the timeline.

        A tool call without a span shares its model call's span id, so its name is matched too.
        """
        calls = self.analysis.graph.calls
        if row.number:
            return calls[row.number - 1].id
        if row.step.kind != "tool":
            return row.step.span_id or ""
        for node in calls:
            if node.call and node.call.name == row.step.name and node.span_id == row.step.span_id:
                return node.id
        return ""

    def _form(self) -> ReplayForm:
        entries = [box.entry for box in self.drawing.boxes]
        steps = [(f"{e.number}. {e.node.label}", e.node, usual_keys(e.node)) for e in entries]
        return ReplayForm(steps, self.analysis.graph.node(_step_id(self.chosen.node)))


class CauseRole(NamedTuple):
    words: str
    tone: str
    """The status whose colour and sign it has."""


def role_of(cause: Cause) -> CauseRole:
    if cause.likely:
        return CauseRole("likely cause", "fail")
    if cause.finding.recovered:
        return CauseRole("recovered from", "tolerated")
    return CauseRole("contributing factor", "inconclusive")


def _step_id(node: Node) -> str:
    """Return a node's id, or for a document, the id of the retrieval that found it."""
    return node.parent_id if node.document and node.parent_id else node.id


class StepPage:
    """One step of a run in full, and what came of replaying it."""

    def __init__(
        self,
        run: StoredRun,
        graph: ExecutionGraph,
        node: Node,
        key: str | None,
        message_index: int | None = None,
    ) -> None:
        self.run = run
        self.node = node
        self.key = key
        self.safety = safety_of(node)
        self.entry = Outline(graph, (), everything=False).entries[node.id]
        self.fields = main_fields(node, run.trace)
        self.attributes = attribute_fields(node)
        self.form = self._form()
        self.replay: Replay | None = None
        self.problem: str | None = None

        # A long prompt is shown from its end, which is what is new in it.
        total = len(node.span.input_messages or ()) if node.span else 0
        index = total if message_index is None else message_index
        self.prompt = Part.around(index, total, _MESSAGES_ON_A_PAGE)

    @classmethod
    def asked_for(cls, run: StoredRun, asked: Mapping[str, str]) -> "StepPage":
        graph = ExecutionGraph(run.trace)
        node = run.node(graph, asked["step"])
        return cls(run, graph, node, asked.get("key"), parse_index(asked.get("message")))

    @classmethod
    def replayed(cls, run: StoredRun, posted: Mapping[str, str]) -> "StepPage":
        """Run the posted replay. If it is refused, the page says why and keeps what was typed."""
        graph = ExecutionGraph(run.trace)
        node, key = parse_target(graph, posted.get("target", ""))
        page = cls(run, graph, node, key)
        page.form.value = posted.get("value", "").replace("\r\n", "\n")
        page.form.allow_unsafe = "allow_unsafe" in posted
        try:
            page.replay = run_replay(graph, node, page.form)
        except HeelerError as error:
            page.problem = str(error)
        return page

    def _form(self) -> ReplayForm:
        """Offer every field of the step. The one that is asked for starts with its own value."""
        fields = [*self.attributes, *self.fields]
        recorded = {field.key: field.value for field in fields if field.key is not None}
        keys = [*usual_keys(self.node), *recorded]
        if self.key is not None:
            keys.append(self.key)
        step = (self.node.label, self.node, list(dict.fromkeys(keys)))
        form = ReplayForm([step], self.node, self.key)
        if self.key is not None and recorded.get(self.key) is not None:
            form.value = as_typed(recorded[self.key])
        return form
