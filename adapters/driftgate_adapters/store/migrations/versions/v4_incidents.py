"""Incidents, urgent messages, and how long a target's scans have failed."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.create_table(
        "incidents",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("key", sa.Text, nullable=False, unique=True),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("proposal", sa.Integer),
        sa.Column("body", sa.JSON, nullable=False),
        sqlite_autoincrement=True,
    )
    urgent = sa.Column("urgent", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("messages", urgent)
    op.add_column("messages", sa.Column("about", sa.Text))
    op.create_index("messages_urgent", "messages", ["urgent", "channel", "id"])
    op.add_column("targets", sa.Column("failing_since", sa.DateTime))
    op.execute("UPDATE targets SET failing_since = scanned_at WHERE result = 'error'")
