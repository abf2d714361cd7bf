"""The first schema."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    installation = op.create_table(
        "installation",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("digest_key", sa.Text, nullable=False),
        sa.Column("audit_seq", sa.Integer, nullable=False),
        sa.Column("audit_hash", sa.Text, nullable=False),
        sa.Column("server_seen", sa.DateTime),
    )
    first = {"id": 1, "digest_key": secrets.token_hex(32), "audit_seq": 0, "audit_hash": "0" * 64}
    op.bulk_insert(installation, [first])
    op.create_table(
        "targets",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("result", sa.Text),
        sa.Column("scanned_at", sa.DateTime),
        sa.Column("error", sa.Text),
        sa.Column("unchecked", sa.Integer, nullable=False),
        sa.Column("declined", sa.Text),
        sa.Column("wanted", sa.Boolean, nullable=False),
        sa.Column("worker", sa.Text),
        sa.Column("lease_until", sa.DateTime),
    )
    op.create_table(
        "findings",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("address", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("likeness", sa.Text, nullable=False),
        sa.Column("card", sa.Text),
        sa.Column("touched_at", sa.DateTime, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("findings_by_address", "findings", ["address"])
    op.create_index("findings_by_card", "findings", ["card"])
    op.create_index("findings_by_age", "findings", ["touched_at"])
    op.create_index(
        "one_open_finding",
        "findings",
        ["target", "address"],
        unique=True,
        sqlite_where=sa.text("state = 'open'"),
        postgresql_where=sa.text("state = 'open'"),
    )
    op.create_table(
        "proposals",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("holds", sa.Text, unique=True),
        sa.Column("worker", sa.Text),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.Column("remind_at", sa.DateTime),
        sa.Column("routine", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("wave", sa.Integer),
        sa.Column("unattended", sa.Boolean, nullable=False),
        sa.Column("started_at", sa.DateTime),
        sa.Column("plan", sa.JSON, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("proposals_by_state", "proposals", ["state", "target"])
    op.create_index("proposals_by_start", "proposals", ["target", "started_at"])
    op.create_index("proposals_by_age", "proposals", ["created_at"])
    op.create_index("proposals_by_wave", "proposals", ["wave"])
    op.create_table(
        "holds",
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("address", sa.Text, primary_key=True),
        sa.Column("until", sa.DateTime),
        sa.Column("body", sa.JSON, nullable=False),
    )
    op.create_table(
        "freezes",
        sa.Column("environment", sa.Text, primary_key=True),
        sa.Column("body", sa.JSON, nullable=False),
    )
    op.create_table(
        "audit",
        sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("target", sa.Text),
        sa.Column("proposal", sa.Integer),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
    )
    op.create_index("audit_by_event", "audit", ["event", "at"])
    op.create_index("audit_by_proposal", "audit", ["proposal"])
    op.create_table(
        "messages",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("key", sa.Text),
        sa.Column("parent", sa.Text),
        sa.Column("broadcast", sa.Boolean, nullable=False),
        sa.Column("card_of", sa.Integer),
        sa.Column("nonce", sa.Text, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("owed", sa.Boolean, nullable=False),
        sa.Column("in_doubt_since", sa.DateTime),
        sa.Column("ref", sa.Text),
        sa.Column("thread", sa.Text),
        sa.Column("rejected", sa.Text),
        sqlite_autoincrement=True,
    )
    op.create_index("one_message_per_key", "messages", ["channel", "key"], unique=True)
    op.create_index("messages_owed", "messages", ["owed", "channel", "id"])
    op.create_index("messages_by_thread", "messages", ["channel", "thread"])
    op.create_index("messages_rejected", "messages", ["rejected"])
    op.create_table(
        "channels",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("not_before", sa.DateTime),
    )
    op.create_table(
        "requests",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("at", sa.DateTime, nullable=False),
    )
    op.create_index("requests_by_age", "requests", ["at"])
