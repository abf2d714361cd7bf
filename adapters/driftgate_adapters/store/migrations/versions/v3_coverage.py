"""What a scan didn't cover, the age of its evidence, and the backends' memory."""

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
