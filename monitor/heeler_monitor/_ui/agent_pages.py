"""What the list of agents and an agent's page show."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime

from markupsafe import Markup
from sqlalchemy import func, select

from heeler_monitor._store.database import Database
from heeler_monitor._store.indexing import catch_up
from heeler_monitor._store.queries import summarise_agents
from heeler_monitor._store.tables import incidents, runs, storable
from heeler_monitor._ui.charts import Period, Stats, charts_of, count_tool_errors, read_stats
from heeler_monitor._ui.navigation import address, agent_address
from heeler_monitor._watchdog.incidents import Incident, incidents_of
from heeler_toolkit.internals import NoSuchTraceError

_MOST_ALERTS = 50


class AgentList:
    """Every agent's figures over a period. Those that have an open alert come first."""

    def __init__(self, database: Database, asked: Mapping[str, str]) -> None:
        self.period = Period({"period": asked.get("period", "")})
        self.backlog = catch_up(database, findings=False)
        still_open = select(incidents).filter_by(recovered_at=None).order_by(incidents.c.id.desc())
        with database.reading() as connection:
            alerts = [Incident(**row._asdict()) for row in connection.execute(still_open)]
        self.open_alerts = Counter(alert.agent for alert in alerts)
        summaries = summarise_agents(database, self.period.start)
        self.agents = sorted(summaries, key=lambda summary: not self.open_alerts[summary.agent])
        # Some alerts have no listed agent: their case matches no run, or the runs were pruned.
        listed = {summary.agent for summary in summaries}
        self.other_alerts = [alert for alert in alerts if alert.agent not in listed]

    def address(self, *, period: str) -> Markup:
        return address("/agents", period=period)

    def incomplete_runs_of(self, agent: str) -> Markup:
        return address("/", agent=agent, status="incomplete", since=_minute(self.period.start))


class AgentPage:
    """One agent's figures and charts over a period, and its latest alerts."""

    def __init__(self, database: Database, name: str, asked: Mapping[str, str]) -> None:
        self.name = storable(name)
        self.period = Period(asked)
        self.backlog = catch_up(database, findings=False)
        alerts = incidents_of(database, agent=self.name, limit=_MOST_ALERTS + 1)
        self.alerts = alerts[:_MOST_ALERTS]
        self.has_more_alerts = len(alerts) > _MOST_ALERTS

        last_run = select(func.max(runs.c.time)).filter_by(agent=self.name)
        is_example = runs.c.id.in_([alert.trace_id for alert in self.alerts if alert.trace_id])
        with database.reading() as connection:
            self.last_run = connection.scalar(last_run)
            self.whole, self.slots = read_stats(connection, self.name, self.period)
            self.tool_errors = count_tool_errors(connection, self.name, self.period)
            self.stored_examples = set(connection.scalars(select(runs.c.id).where(is_example)))
        if not (name and (self.last_run or self.alerts)):
            raise NoSuchTraceError(f"no stored run is of an agent named {name!r}")
        self.charts = charts_of(self.slots)

    def address(self, **changes: object) -> Markup:
        kept = {"period": self.period.name, "until": self.period.until}
        return agent_address(self.name, **{**kept, **changes})

    def runs_in(self, stats: Stats, **filters: object) -> Markup:
        """Return the address of the list of the runs in a slot, or in the whole period."""
        times = {"since": _minute(stats.start), "until": _minute(stats.end)}
        return address("/", agent=self.name, **times, **filters)


def _minute(time: datetime) -> str:
    return time.replace(tzinfo=None).isoformat(timespec="minutes")
