"""One page of the list of runs.

A page starts at a run, not at an offset, so it stays put while runs arrive, and a deep one is as
quick as the first. The input and error in each row are masked.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, get_args

from markupsafe import Markup
from sqlalchemy import Connection, Row, Select, exists, func, select

from heeler import AgentTrace, HeelerError
from heeler_monitor._store.database import Database
from heeler_monitor._store.indexing import catch_up
from heeler_monitor._store.queries import SORT_KEY, Cursor, Query, fetch
from heeler_monitor._store.tables import LONGEST_TEXT, findings, runs, storable
from heeler_monitor._ui.navigation import address
from heeler_toolkit.internals import Masker, RunStatus, entry_points, moment, printable, redacted

_FILTERS = ("search", "agent", "action", "status", "finding", "since", "until")
_PAGE_SIZE = 50
_MOST_AGENTS = 200
_SEARCHED_AT_FIRST = 5000
"""Text has no index, so a search reads only this many runs until it is asked to read all."""
_COMMON_FINDING = 2000
"""For a finding in this many runs, scanning from the newest run is quicker than its index."""
_MOST_CALLS_TO_READ = 100
_MOST_ROWS_CACHED = 5000
_LAST_WORD = re.compile(r"[!-~]+$")


class RunList:
    """The runs that a request asks for. If its filters are invalid, ``problem`` says why."""

    def __init__(self, database: Database, asked: Mapping[str, str]) -> None:
        self.filters = {name: asked[name] for name in _FILTERS if asked.get(name)}
        self.statuses = get_args(RunStatus)
        self.rules = sorted(entry_points("rules"))
        self.backlog = catch_up(database, findings=True)
        self.rows: Sequence[Row[Any]] = []
        self.findings: dict[str, list[str]] = {}
        self.newer: Cursor | None = None
        self.older: Cursor | None = None
        self.searched_to: Cursor | None = None
        """Where a search stopped, if it left older runs unread."""
        self.problem: str | None = None
        self._searches_all = "all" in asked
        with database.reading() as connection:
            self.agents = _agent_names(connection)
            self.named_run = _run_with_id(connection, self.filters.get("search", "").strip())
            try:
                query = self._query()
                before = Cursor.parse(asked.get("before"))
                after = Cursor.parse(asked.get("after"))
            except HeelerError as error:
                self.problem = str(error)
                return
            self._finding_is_common = _is_common(connection, query.finding)
            if after:
                self._read_newer(connection, query, after)
            if not self.rows:
                self._read_older(connection, query, before)
            self._read_findings(connection)

    def address(self, **changes: object) -> Markup:
        return address("/", **{**self.filters, "all": self._searches_all or None, **changes})

    def _query(self) -> Query:
        filters = self.filters
        # A form cannot send back control characters, so it has their escapes.
        agents = {printable(agent): agent for agent in self.agents}
        return Query(
            name=agents.get(filters.get("agent", ""), filters.get("agent")),
            action=filters.get("action"),
            status=filters.get("status"),
            finding=filters.get("finding"),
            search=filters.get("search"),
            since=moment(filters["since"]) if "since" in filters else None,
            until=moment(filters["until"]) if "until" in filters else None,
            limit=_PAGE_SIZE + 1,  # to learn whether there is another page
        )

    def _select_runs(self, query: Query) -> Select[Any]:
        if not self._finding_is_common:
            return query.select(runs)
        has_finding = exists().where(
            findings.c.trace_id == runs.c.id, findings.c.rule_id == query.finding
        )
        return replace(query, finding=None).select(runs).where(has_finding)

    def _read_newer(self, connection: Connection, query: Query, after: Cursor) -> None:
        """Read the page of runs just newer than ``after``, unless that would be the first page."""
        oldest_first = self._select_runs(query).order_by(None).order_by(runs.c.time, runs.c.id)
        found = connection.execute(oldest_first.where(after.key < SORT_KEY)).all()
        if len(found) > _PAGE_SIZE:
            self.rows = found[:_PAGE_SIZE][::-1]
            self.newer = _cursor_at(self.rows[0])
            self.older = _cursor_at(self.rows[-1])

    def _read_older(self, connection: Connection, query: Query, before: Cursor | None) -> None:
        bounds = [before.key > SORT_KEY] if before else []
        if query.search and not self._searches_all:
            # Find the last run that the search is to read, and whether any comes after it.
            rare_finding = None if self._finding_is_common else query.finding
            without_search = replace(query, search=None, finding=rare_finding, limit=2)
            candidates = without_search.select(runs.c.time, runs.c.id).where(*bounds)
            edge = connection.execute(candidates.offset(_SEARCHED_AT_FIRST - 1)).all()
            if len(edge) > 1:
                self.searched_to = _cursor_at(edge[0])
                bounds.append(self.searched_to.key <= SORT_KEY)
        found = connection.execute(self._select_runs(query).where(*bounds)).all()
        self.rows = found[:_PAGE_SIZE]
        if len(found) > _PAGE_SIZE:
            self.older = _cursor_at(self.rows[-1])
            self.searched_to = None
        if before:
            self.newer = _cursor_at(found[0]) if found else before

    def _read_findings(self, connection: Connection) -> None:
        is_listed = findings.c.trace_id.in_([row.id for row in self.rows])
        for id_, rule in sorted(connection.execute(select(findings).where(is_listed))):
            self.findings.setdefault(id_, []).append(rule)


def _cursor_at(row: Row[Any]) -> Cursor:
    return Cursor(row.time, row.id)


def _is_common(connection: Connection, rule: str | None) -> bool:
    if rule is None:
        return False
    with_rule = select(findings.c.rule_id).filter_by(rule_id=rule)
    return connection.scalar(with_rule.offset(_COMMON_FINDING - 1).limit(1)) is not None


def _run_with_id(connection: Connection, text: str) -> str | None:
    query = select(runs.c.id).where(runs.c.id == storable(text, limit=None))
    return connection.scalar(query) if text else None


def _agent_names(connection: Connection) -> list[str]:
    """List the agents by stepping from name to name in the index, which DISTINCT would scan."""
    least: Select[Any] = select(func.min(runs.c.agent).label("agent"))
    names = least.cte(recursive=True)
    following = least.where(runs.c.agent > names.c.agent).scalar_subquery()
    names = names.union_all(select(following).where(names.c.agent.is_not(None)))
    return [name for name in connection.scalars(select(names).limit(_MOST_AGENTS)) if name]


class Texts(NamedTuple):
    input: str
    error: str


class MaskedTexts:
    """``of(row)`` gives the input and the error of a listed run, with their secrets masked.

    A row has only the start of each, and it may take the rest of the run to know that a word is a
    password. So the run is read, unless it is so long that the list would wait for it. Answers are
    cached by the row, which has its run's revision, so none goes out of date.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.of = lru_cache(_MOST_ROWS_CACHED)(self._masked)

    def _masked(self, row: Row[Any]) -> Texts:
        trace = self._trace_of(row)
        if not Masker((), trace).has_nothing_to_mask([trace.input, trace.error]):
            (trace,) = redacted([trace])
        return Texts(storable(trace.input or ""), storable(trace.error or ""))

    def _trace_of(self, row: Row[Any]) -> AgentTrace:
        if (row.tool_calls or 0) <= _MOST_CALLS_TO_READ:
            with suppress(HeelerError):  # a damaged run is still listed
                return fetch(self._database, row.id)
        return AgentTrace(_without_cut_word(row.input), None, error=_without_cut_word(row.error))


def _without_cut_word(text: str | None) -> str | None:
    """Drop the last word of a text that was cut, since half of a key would not be masked."""
    if text and len(text) >= LONGEST_TEXT:
        return _LAST_WORD.sub("…", text)
    return text
