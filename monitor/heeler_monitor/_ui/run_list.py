"""WRITE THIS DOCSTRING."""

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
from heeler_monitor._store.figures import storable
from heeler_monitor._store.indexing import catch_up
from heeler_monitor._store.queries import KEY, Place, Query, fetch
from heeler_monitor._store.tables import findings, runs
from heeler_monitor._ui.navigation import address
from heeler_toolkit.internals import Masker, RunStatus, entry_points, moment, printable, redacted

# FORMER MODULE run_list: One page of the list of runs.
#
# A page starts at a run, not at an offset, so it stays put while runs arrive, and a deep one is as
# quick as the first.

PAGE_SIZE = 50
SEARCHED_AT_FIRST = 5000
"""Text has no index, so a search reads only this many runs until it is asked to read all."""
COMMON = 2000
"""A finding in this many runs is met soon by reading from the newest. A rarer one is looked up."""
_MOST_AGENTS = 200
_FILTERS = ("search", "agent", "action", "status", "finding", "since", "until")


class RunList:
    """If the filters make no sense, ``problem`` says why, and no run is listed."""

    def __init__(self, database: Database, asked: Mapping[str, str]) -> None:
        self.filters = {name: asked[name] for name in _FILTERS if asked.get(name)}
        self.statuses, self.rules = get_args(RunStatus), sorted(entry_points("rules"))
        self.backlog = catch_up(database, findings=True)
        self.rows: Sequence[Row[Any]] = []
        self.findings: dict[str, list[str]] = {}
        self.newer: Place | None = None
        self.older: Place | None = None
        self.searched_to: Place | None = None
        self.problem: str | None = None
        self._searches_all = "all" in asked
        with database.reading() as connection:
            self.agents = _agents(connection)
            self.named_run = _run_with_id(connection, self.filters.get("search", "").strip())
            try:
                query = self._query()
                before, after = Place.read(asked.get("before")), Place.read(asked.get("after"))
            except HeelerError as error:
                self.problem = str(error)
                return
            self._finding_is_common = _is_common(connection, query.finding)
            if not (after and self._read_newer(connection, query, after)):
                self._read_older(connection, query, before)
            self._read_findings(connection)

    def address(self, **changes: object) -> Markup:
        return address("/", **{**self.filters, "all": self._searches_all or None, **changes})

    def _query(self) -> Query:
        given = self.filters.get
        # A form cannot send back control characters, so it has their escapes.
        agents = {printable(agent): agent for agent in self.agents}
        since, until = (moment(text) if (text := given(n)) else None for n in ("since", "until"))
        return Query(
            name=agents.get(given("agent", ""), given("agent")),
            action=given("action"),
            status=given("status"),
            finding=given("finding"),
            search=given("search"),
            since=since,
            until=until,
            limit=PAGE_SIZE + 1,
        )

    def _select(self, query: Query, *columns: Any) -> Select[Any]:
        if not self._finding_is_common:
            return query.select(*columns)
        has_it = exists().where(
            findings.c.trace_id == runs.c.id, findings.c.rule_id == query.finding
        )
        return replace(query, finding=None).select(*columns).where(has_it)

    def _read_older(self, connection: Connection, query: Query, before: Place | None) -> None:
        bounds = [before.key > KEY] if before else []
        if query.search and not self._searches_all:
            rare = None if self._finding_is_common else query.finding
            unsearched = replace(query, search=None, finding=rare, limit=2).select(*KEY.clauses)
            edge = connection.execute(unsearched.where(*bounds).offset(SEARCHED_AT_FIRST - 1)).all()
            if len(edge) > 1:
                self.searched_to = _place(edge[0])
                bounds.append(self.searched_to.key <= KEY)
        found = connection.execute(self._select(query, runs).where(*bounds)).all()
        self.rows = found[:PAGE_SIZE]
        if len(found) > PAGE_SIZE:
            self.older, self.searched_to = _place(self.rows[-1]), None
        if before:
            self.newer = _place(found[0]) if found else before

    def _read_newer(self, connection: Connection, query: Query, after: Place) -> bool:
        """Return whether there was more than a page of them. If not, the first page has them."""
        oldest_first = self._select(query, runs).order_by(None).order_by(runs.c.time, runs.c.id)
        found = connection.execute(oldest_first.where(after.key < KEY)).all()
        if len(found) > PAGE_SIZE:
            self.rows = found[:PAGE_SIZE][::-1]
            self.newer, self.older = _place(self.rows[0]), _place(self.rows[-1])
        return bool(self.rows)

    def _read_findings(self, connection: Connection) -> None:
        listed = findings.c.trace_id.in_([row.id for row in self.rows])
        for id_, rule in sorted(connection.execute(select(findings).where(listed))):
            self.findings.setdefault(id_, []).append(rule)


def _place(row: Row[Any]) -> Place:
    return Place(row.time, row.id)


def _is_common(connection: Connection, rule: str | None) -> bool:
    enough = select(findings.c.rule_id).filter_by(rule_id=rule).offset(COMMON - 1).limit(1)
    return rule is not None and connection.scalar(enough) is not None


def _run_with_id(connection: Connection, text: str) -> str | None:
    same = runs.c.id == storable(text, len(text))
    return connection.scalar(select(runs.c.id).where(same)) if text else None


def _agents(connection: Connection) -> list[str]:
    """Step from each name to the next in the index. DISTINCT would read all of it."""
    least: Select[Any] = select(func.min(runs.c.agent).label("agent"))
    names = least.cte(recursive=True)
    following = least.where(runs.c.agent > names.c.agent).scalar_subquery()
    names = names.union_all(select(following).where(names.c.agent.is_not(None)))
    return [name for name in connection.scalars(select(names).limit(_MOST_AGENTS)) if name]


# FORMER MODULE row_texts: The input and error that the list of runs shows, with their secrets masked.
#
# A row has only the start of each, and it may take the rest of the run to know that a word is a
# password. So the run is read, unless it is so long that the list would wait for it.

_MOST_CALLS = 100
_MOST_REMEMBERED = 5000
_LAST_WORD = re.compile(r"[!-~]+$")


class Texts(NamedTuple):
    input: str | None
    error: str | None


class RowTexts:
    """``of`` remembers its answers. A row has its run's revision, so none goes out of date."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.of = lru_cache(_MOST_REMEMBERED)(self._masked)

    def _masked(self, row: Row[Any]) -> Texts:
        trace = self._trace_of(row)
        if not Masker((), trace).has_nothing_to_mask([trace.input, trace.error]):
            (trace,) = redacted([trace])
        return Texts(trace.input and storable(trace.input), trace.error and storable(trace.error))

    def _trace_of(self, row: Row[Any]) -> AgentTrace:
        if (row.tool_calls or 0) <= _MOST_CALLS:
            with suppress(HeelerError):  # a damaged run is still listed
                return fetch(self._database, row.id)
        return AgentTrace(_whole_words(row.input), None, error=_whole_words(row.error))


def _whole_words(text: str | None) -> str | None:
    """A text that fills its column may end in half of a key, which would not be known for one."""
    if text and storable(f"{text} ") == text:
        return _LAST_WORD.sub("…", text)
    return text
