"""Leases of their own, several servers, and what retention and the metrics go by."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "leases",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("worker", sa.Text),
        sa.Column("until", sa.DateTime),
    )
    op.execute("INSERT INTO leases SELECT name, worker, lease_until FROM targets")
    op.drop_column("targets", "worker")
    op.drop_column("targets", "lease_until")

    op.create_table(
        "servers",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("duties", sa.JSON, nullable=False),
        sa.Column("until", sa.DateTime, nullable=False),
    )
    op.drop_column("installation", "server_seen")
    op.create_table(
        "questions",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("asker", sa.Text, nullable=False),
        sa.Column("duty", sa.Text, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Column("taker", sa.Text),
        sa.Column("answer", sa.JSON),
        sqlite_autoincrement=True,
    )

    op.add_column("messages", since := sa.Column("since", sa.DateTime))
    messages = sa.table("messages", sa.column(since.name, since.type))
    op.execute(messages.update().values(since=datetime.now(UTC).replace(tzinfo=None)))

    op.drop_index("messages_rejected", "messages")
    op.create_index("messages_rejected", "messages", ["channel", "rejected"])

    op.add_column("proposals", sa.Column("waited", sa.Float))
    op.add_column(
        "proposals", sa.Column("pruned", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_index(
        "proposals_by_outcome", "proposals", ["target", "state", "started_at", "waited"]
    )
    op.create_index("findings_by_state", "findings", ["state", "kind", "target"])
    op.create_index("audit_by_target", "audit", ["target", "seq"])
    op.create_index("proposals_to_prune", "proposals", ["pruned", "started_at"])
