"""The tables as they are today, and how a time or a text is made fit for their columns.

The migrations make the tables, and a test keeps this file in step with them.

``spans``, ``chunks`` and ``traces`` hold what arrived. The other tables, and most of ``runs``, are
derived from those, and are up to date as far as ``runs.pending`` says. The watchdog's come last.
"""

import sqlite3
from collections.abc import Callable
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from heeler_toolkit.internals import make_encodable

LONGEST_TEXT = 200
metadata = sa.MetaData()


class Pending(IntEnum):
    """What is still to be derived for a run. Its findings come after its figures."""

    NOTHING = 0
    FINDINGS = 1
    FIGURES = 2


def storable(text: str, limit: int | None = LONGEST_TEXT) -> str:
    """Make text fit for a column. PostgreSQL refuses NUL in text, and long text in an index."""
    encodable: str = make_encodable(text[:limit].replace("\0", "\ufffd"))
    return encodable


def in_utc(time: datetime) -> datetime:
    """Convert a time to UTC. A time with no zone is taken for UTC."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


class UtcTime(sa.TypeDecorator[datetime]):
    """A time that is written and read in UTC, since SQLite stores no zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return None if value is None else in_utc(value)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return None if value is None else in_utc(value)

    def result_processor(self, dialect: sa.Dialect, coltype: Any) -> Callable[[Any], Any]:
        """Report a time that cannot be parsed as corruption, which SQLite itself would miss."""
        read: Any = super().result_processor(dialect, coltype)

        def checked(value: Any) -> Any:
            try:
                return read(value)
            except (TypeError, ValueError):
                raise DBAPIError(None, None, sqlite3.DatabaseError("a time is damaged")) from None

        return checked


def _run_table(name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
    """Make a table whose rows belong to a run, and are deleted with it."""
    run = sa.ForeignKey("runs.id", ondelete="CASCADE")
    return sa.Table(name, metadata, sa.Column("trace_id", sa.Text, run, primary_key=True), *columns)


def _action_columns() -> list[sa.schema.SchemaItem]:
    """Return the columns that a run and a tool call share. A call's action is its tool's name."""
    return [
        sa.Column("time", UtcTime, nullable=False),
        sa.Column("agent", sa.Text),
        sa.Column("action", sa.Text),
        sa.Column("status", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("input_hash", sa.Text),
        sa.Column("output_length", sa.BigInteger),
        sa.Column("duration_ms", sa.Double),
    ]


runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("revision", sa.Integer, nullable=False),  # counts the changes to what arrived
    sa.Column("pending", sa.Integer, nullable=False),
    sa.Column("changed_at", UtcTime, nullable=False),
    sa.Column("lost", sa.Text),  # why a span of the run was refused
    *_action_columns(),  # status is null until the run has figures
    sa.Column("tokens", sa.BigInteger),
    sa.Column("cost_usd", sa.Double),
    sa.Column("cost_is_estimate", sa.Boolean),
    sa.Column("tool_calls", sa.Integer),
    sa.Column("input", sa.Text),  # its start, for lists
    sa.Index("runs_by_time", "time", "id"),
    sa.Index("runs_by_agent", "agent", "time", "id"),
    sa.Index("runs_by_action", "agent", "action", "time"),
    sa.Index("runs_by_status", "status", "time", "id"),
    sa.Index("runs_by_pending", "pending", "changed_at"),
)
# Spans that came by OTLP, as JSON and before any dialect has read them.
spans = _run_table(
    "spans",
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)
# The text of large spans, whose bodies then list these digests. Each is compressed with zlib.
chunks = _run_table(
    "chunks",
    sa.Column("digest", sa.LargeBinary, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)
# A cache of a long run's spans as the dialects have read them.
translations = _run_table("translations", sa.Column("body", sa.LargeBinary, nullable=False))
# Traces that came whole, in the stored form, compressed with zlib.
traces = _run_table("traces", sa.Column("body", sa.LargeBinary, nullable=False))
# The text that a search looks in.
words = _run_table("words", sa.Column("text", sa.Text, nullable=False))
calls = _run_table(
    "calls",
    sa.Column("number", sa.Integer, primary_key=True),
    *_action_columns(),
    sa.Index("calls_by_action", "agent", "action", "time"),
    sa.Index("calls_by_time", "time"),
)
findings = _run_table(
    "findings",
    sa.Column("rule_id", sa.Text, primary_key=True),
    sa.Index("findings_by_rule", "rule_id", "trace_id"),
)

incidents = sa.Table(
    "incidents",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("agent", sa.Text, nullable=False),
    sa.Column("action", sa.Text),
    sa.Column("is_tool", sa.Boolean, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("case_name", sa.Text),
    sa.Column("message", sa.Text, nullable=False),
    sa.Column("trace_id", sa.Text),  # no foreign key, since an incident may outlive its example
    sa.Column("opened_at", UtcTime, nullable=False),
    sa.Column("recovered_at", UtcTime),
    sa.Column("accepted", sa.Boolean, nullable=False),
    sa.Column("began_at", UtcTime, nullable=False),
    sa.Column("judged_until", UtcTime, nullable=False),
    sa.Column("sustained", sa.Boolean, nullable=False),
    sa.Column("usual", sa.Double),
    sa.Index("incidents_by_agent", "agent", "opened_at"),
)
# What a suite made of one revision of a run.
verdicts = _run_table(
    "verdicts",
    sa.Column("suite", sa.Text, primary_key=True),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("scored_at", UtcTime, nullable=False),
    sa.Column("cases", sa.LargeBinary, nullable=False),
    sa.Index("verdicts_by_time", "suite", "scored_at"),
)
# Where alerts go. ``attended_at`` is when a watcher last queued alerts for it.
destinations = sa.Table(
    "destinations",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),  # a hash, since a webhook's URL is its password
    sa.Column("attended_at", UtcTime, nullable=False),
    sa.Column("not_before", UtcTime),
    sa.Column("problem", sa.Text),
)
# The outbox. A row stays once it is done, so that nothing is sent again.
deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("destination", sa.Text, primary_key=True),
    sa.Column(
        "incident", sa.Integer, sa.ForeignKey("incidents.id", ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("is_recovery", sa.Boolean, primary_key=True),
    sa.Column("time", UtcTime, nullable=False),
    sa.Column("done_at", UtcTime),
)
# Work that only one watcher may do at a time.
leases = sa.Table(
    "leases",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text, nullable=False),
    sa.Column("until", UtcTime, nullable=False),
)
