"""Runs, their spans, and the figures that are derived from them."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0001", None


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("pending", sa.Integer, nullable=False),
        sa.Column("changed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("lost", sa.Text),
        *_action(),
        sa.Column("tokens", sa.BigInteger),
        sa.Column("cost_usd", sa.Double),
        sa.Column("cost_is_estimate", sa.Boolean),
        sa.Column("tool_calls", sa.Integer),
        sa.Column("input", sa.Text),
    )
    op.create_table(
        "spans",
        _run(),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table("traces", _run(), sa.Column("body", sa.LargeBinary, nullable=False))
    op.create_table("words", _run(), sa.Column("text", sa.Text, nullable=False))
    op.create_table("calls", _run(), sa.Column("number", sa.Integer, primary_key=True), *_action())
    op.create_table("findings", _run(), sa.Column("rule_id", sa.Text, primary_key=True))

    op.create_index("runs_by_time", "runs", ["time", "id"])
    op.create_index("runs_by_agent", "runs", ["agent", "time", "id"])
    op.create_index("runs_by_action", "runs", ["agent", "action", "time"])
    op.create_index("runs_by_status", "runs", ["status", "time", "id"])
    op.create_index("runs_by_pending", "runs", ["pending", "changed_at"])
    op.create_index("calls_by_action", "calls", ["agent", "action", "time"])
    op.create_index("findings_by_rule", "findings", ["rule_id", "trace_id"])

    shown = "input_hash, output_length, duration_ms, status, error"
    op.execute(
        f"CREATE VIEW actions AS SELECT time, agent, action, {shown}, tokens, cost_usd, "
        "cost_is_estimate, id AS trace_id FROM runs WHERE status IS NOT NULL"
    )
    op.execute(
        f"CREATE VIEW tool_calls AS SELECT time, agent, action AS tool, {shown}, trace_id "
        "FROM calls"
    )


def _run() -> sa.Column[str]:
    run = sa.ForeignKey("runs.id", ondelete="CASCADE")
    return sa.Column("trace_id", sa.Text, run, primary_key=True)


def _action() -> list[sa.schema.SchemaItem]:
    return [
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("agent", sa.Text),
        sa.Column("action", sa.Text),
        sa.Column("status", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("input_hash", sa.Text),
        sa.Column("output_length", sa.BigInteger),
        sa.Column("duration_ms", sa.Double),
    ]
