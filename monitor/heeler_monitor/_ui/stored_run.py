"""The run that a page is about."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Unpack

from markupsafe import Markup

from heeler import AgentTrace, ExecutionGraph
from heeler_monitor._store.database import Database
from heeler_monitor._store.errors import NoSuchTraceError
from heeler_monitor._store.fetching import arrived, traces_of
from heeler_monitor._store.figures import figures_of
from heeler_monitor._store.listing import Query, whole_id
from heeler_monitor._store.store import Store
from heeler_monitor._store.tables import runs
from heeler_monitor._ui.addresses import run_address
from heeler_monitor._ui.places import KEY, Place
from heeler_monitor._watchdog.scoring import latest_outcomes
from heeler_toolkit.internals import Earlier, Filters, Node, Traces, earlier_runs, redacted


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
