"""The watchdog's incidents, verdicts and outbox."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0002", "0001"
_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "incidents",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("agent", sa.Text, nullable=False),
        sa.Column("action", sa.Text),
        sa.Column("is_tool", sa.Boolean, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("case_name", sa.Text),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("trace_id", sa.Text),
        sa.Column("opened_at", _TIME, nullable=False),
        sa.Column("recovered_at", _TIME),
        sa.Column("accepted", sa.Boolean, nullable=False),
        sa.Column("began_at", _TIME, nullable=False),
        sa.Column("judged_until", _TIME, nullable=False),
        sa.Column("sustained", sa.Boolean, nullable=False),
        sa.Column("usual", sa.Double),
    )
    run = sa.ForeignKey("runs.id", ondelete="CASCADE")
    op.create_table(
        "verdicts",
        sa.Column("trace_id", sa.Text, run, primary_key=True),
        sa.Column("suite", sa.Text, primary_key=True),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("scored_at", _TIME, nullable=False),
        sa.Column("cases", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "destinations",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("attended_at", _TIME, nullable=False),
        sa.Column("not_before", _TIME),
        sa.Column("problem", sa.Text),
    )
    incident = sa.ForeignKey("incidents.id", ondelete="CASCADE")
    op.create_table(
        "deliveries",
        sa.Column("destination", sa.Text, primary_key=True),
        sa.Column("incident", sa.Integer, incident, primary_key=True),
        sa.Column("is_recovery", sa.Boolean, primary_key=True),
        sa.Column("time", _TIME, nullable=False),
        sa.Column("done_at", _TIME),
    )
    op.create_table(
        "leases",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("until", _TIME, nullable=False),
    )

    op.create_index("calls_by_time", "calls", ["time"])
    op.create_index("incidents_by_agent", "incidents", ["agent", "opened_at"])
    op.create_index("verdicts_by_time", "verdicts", ["suite", "scored_at"])
