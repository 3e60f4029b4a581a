"""What each agent has done since some time."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import func, select

from heeler_monitor._store.database import Database
from heeler_monitor._store.tables import calls, runs
from heeler_toolkit.internals import spread_of

_FIGURES = ("agent", "status", "duration_ms", "tokens", "cost_usd", "cost_is_estimate")


class Summary(NamedTuple):
    """A total is of the runs that recorded the figure, and is None if none did."""

    agent: str
    last_run: datetime
    runs: int
    errors: int
    incomplete: int
    tool_errors: int
    median_ms: float | None
    p95_ms: float | None
    runs_with_latency: int
    tokens: int | None
    runs_with_tokens: int
    cost_usd: float | None
    runs_with_cost: int
    cost_is_estimate: bool


def summarise(database: Database, since: datetime) -> list[Summary]:
    """An agent that has been silent since is listed too, with no runs."""
    agents = select(runs.c.agent, func.max(runs.c.time)).where(runs.c.agent.is_not(None))
    figures = [runs.c[name] for name in _FIGURES]
    recent = select(*figures).where(runs.c.time >= since, runs.c.status.is_not(None))
    failed = select(runs.c.agent, func.count()).join(calls).where(calls.c.status == "error")
    with database.reading() as connection:
        last_runs = connection.execute(agents.group_by(runs.c.agent)).all()
        rows = sorted(connection.execute(recent), key=attrgetter("agent"))
        counts = connection.execute(failed.where(runs.c.time >= since).group_by(runs.c.agent))
        tool_errors = dict(counts.all())
    by_agent = {agent: list(own) for agent, own in groupby(rows, attrgetter("agent"))}
    return [
        _summary(agent, last_run, by_agent.get(agent, []), tool_errors.get(agent, 0))
        for agent, last_run in sorted(last_runs)
    ]


def _summary(agent: str, last_run: datetime, rows: Sequence[Any], tool_errors: int) -> Summary:
    latency = spread_of([row.duration_ms for row in rows if row.duration_ms is not None])
    tokens = [row.tokens for row in rows if row.tokens is not None]
    costs = [row.cost_usd for row in rows if row.cost_usd is not None]
    return Summary(
        agent,
        last_run,
        runs=len(rows),
        errors=sum(row.status == "error" for row in rows),
        incomplete=sum(row.status == "incomplete" for row in rows),
        tool_errors=tool_errors,
        median_ms=latency.median if latency else None,
        p95_ms=latency.p95 if latency else None,
        runs_with_latency=latency.runs if latency else 0,
        tokens=sum(tokens) if tokens else None,
        runs_with_tokens=len(tokens),
        cost_usd=round(sum(costs), 12) if costs else None,
        runs_with_cost=len(costs),
        cost_is_estimate=any(row.cost_is_estimate for row in rows),
    )
