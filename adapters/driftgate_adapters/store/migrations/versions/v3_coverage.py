"""What a scan didn't cover, the age of its evidence, backends' memory, and known targets."""

import hashlib
import json

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("targets", sa.Column("gaps", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("targets", sa.Column("observed_at", sa.DateTime))
    op.execute("UPDATE targets SET observed_at = scanned_at WHERE result <> 'error'")
    op.create_table(
        "memos",
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("address", sa.Text, primary_key=True),
        sa.Column("data", sa.JSON, nullable=False),
        sa.Column("dismissed", sa.Boolean, nullable=False),
    )
    op.create_index("memos_by_address", "memos", ["address"])
    op.create_table(
        "commands",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("received_at", sa.DateTime, nullable=False),
        sa.Column("body", sa.JSON),
        sa.Column("outcome", sa.Text),
        sa.Column("worker", sa.Text),
        sa.Column("until", sa.DateTime),
    )
    op.create_index("commands_by_age", "commands", ["received_at"])
    op.create_index("commands_by_lease", "commands", ["until"])
    op.add_column("installation", sa.Column("configuration", sa.JSON))
    op.add_column("installation", sa.Column("key_check", sa.Text))
    op.create_table(
        "known_targets",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("environment", sa.Text, nullable=False),
        sa.Column("identity", sa.Text, nullable=False),
        sa.Column("removed", sa.Boolean, nullable=False),
        sa.Column("successors", sa.JSON, nullable=False),
        sa.Column("renamed_to", sa.Text, nullable=False),
    )
    op.add_column("proposals", sa.Column("environment", sa.Text, nullable=False, server_default=""))
    _fill_in_environments()
    _keep_declines()
    op.add_column("proposals", sa.Column("version", sa.Text, nullable=False, server_default=""))
    op.add_column("servers", sa.Column("saved_at", sa.Double))
    op.add_column("servers", sa.Column("digest", sa.Text))
    op.add_column("servers", sa.Column("targets", sa.JSON))


def _fill_in_environments() -> None:
    """In Python, since PostgreSQL's JSON operators refuse a body that has an escaped NUL."""
    proposals = sa.table(
        "proposals",
        sa.column("id", sa.Integer),
        sa.column("body", sa.JSON),
        sa.column("environment", sa.Text),
    )
    connection, last = op.get_bind(), 0
    update = proposals.update().where(proposals.c.id == sa.bindparam("number"))
    query = sa.select(proposals).order_by(proposals.c.id).limit(500)
    while rows := connection.execute(query.where(proposals.c.id > last)).all():
        values = [{"number": row.id, "environment": row.body["environment"]} for row in rows]
        connection.execute(update, values)
        last = rows[-1].id


def _keep_declines() -> None:
    """Digests now cover more, so a declined plan is known by its `Plan.outline` instead."""
    targets = sa.table("targets", sa.column("name", sa.Text), sa.column("declined", sa.Text))
    proposals = sa.table("proposals", sa.column("state", sa.Text), sa.column("plan", sa.JSON))
    connection = op.get_bind()
    digests = set(connection.scalars(sa.select(targets.c.declined)))
    plans = connection.scalars(sa.select(proposals.c.plan).where(proposals.c.state == "declined"))
    for plan in [each for each in plans if each["digest"] in digests]:
        shown = [
            (
                change["address"],
                change["action"],
                [(diff["path"], diff["before"], diff["after"]) for diff in change["diffs"]],
            )
            for change in plan["changes"]
        ]
        outline = hashlib.sha256(json.dumps(shown, separators=(",", ":")).encode()).hexdigest()
        update = targets.update().where(targets.c.declined == plan["digest"])
        connection.execute(update.values(declined=outline))
