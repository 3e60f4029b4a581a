"""The text that a long run's spans share, and its translation. Earlier spans stay as they are."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0003", "0002"


def _run() -> sa.Column[str]:
    run = sa.ForeignKey("runs.id", ondelete="CASCADE")
    return sa.Column("trace_id", sa.Text, run, primary_key=True)


def upgrade() -> None:
    op.create_table(
        "chunks",
        _run(),
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table("translations", _run(), sa.Column("body", sa.LargeBinary, nullable=False))
    # A run that never ended has no latency now, so its figures are derived again.
    op.execute("UPDATE runs SET pending = 2 WHERE status = 'incomplete'")
