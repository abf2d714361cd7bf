"""Incidents, urgent messages, how long a target's scans have failed, events, and long history."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    _add_incidents()
    _add_events()
    _add_for_long_history()
    _add_for_many_targets()


def _add_incidents() -> None:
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


def _add_events() -> None:
    op.create_table(
        "cloud_events",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("received_at", sa.DateTime, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )
    op.create_index("cloud_events_by_age", "cloud_events", ["received_at"])
    op.create_table(
        "event_names",
        sa.Column("event", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
    )
    op.create_index("event_names_by_name", "event_names", ["name"])
    op.create_table(
        "cloud_names",
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("address", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("account", sa.Text, primary_key=True),
        sa.Column("region", sa.Text, primary_key=True),
        sa.Column("service", sa.Text, primary_key=True),
        sa.Column("gone_at", sa.DateTime),
    )
    op.create_index("cloud_names_by_name", "cloud_names", ["name", "account"])
    op.create_index("cloud_names_gone", "cloud_names", ["gone_at"])
    op.create_table(
        "event_counts",
        sa.Column("outcome", sa.Text, primary_key=True),
        sa.Column("total", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "hints",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("address", sa.Text, nullable=False),
        sa.Column("received_at", sa.DateTime, nullable=False),
        sa.Column("edit", sa.JSON),
        sa.Column("due_at", sa.DateTime),
        sqlite_autoincrement=True,
    )
    op.create_index("hints_by_address", "hints", ["target", "address"])
    waiting = sa.text("due_at IS NOT NULL")
    op.create_index(
        "hints_waiting",
        "hints",
        ["target", "due_at", "received_at"],
        sqlite_where=waiting,
        postgresql_where=waiting,
    )
    op.create_index("hints_by_age", "hints", ["received_at"])


def _add_for_long_history() -> None:
    for table, flag in (("findings", "attended"), ("proposals", "counted")):
        op.add_column(table, sa.Column(flag, sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("proposals", sa.Column("outline", sa.JSON))
    op.create_index("findings_attended", "findings", ["attended", "state"])
    op.create_index("proposals_by_target", "proposals", ["target", "id"])
    op.create_index("messages_by_key", "messages", ["key", "since"])
    op.create_table(
        "track_records",
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("routine", sa.Text, primary_key=True),
        sa.Column("latest", sa.Integer, nullable=False),
        sa.Column("suspended_by", sa.Integer),
        sa.Column("versions", sa.JSON, nullable=False),
    )


def _add_for_many_targets() -> None:
    op.add_column("servers", sa.Column("since", sa.DateTime))
    op.create_index("targets_wanted", "targets", ["wanted"])
    op.create_index("targets_failing", "targets", ["failing_since"])
    op.create_index("known_targets_removed", "known_targets", ["removed"])
    held = sa.text("worker IS NOT NULL")
    op.create_index("leases_held", "leases", ["until"], sqlite_where=held, postgresql_where=held)
