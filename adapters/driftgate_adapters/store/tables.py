"""The schema as it is now. Each change to it needs a migration."""

from datetime import UTC, datetime

import sqlalchemy as sa

metadata = sa.MetaData()


class UtcTime(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite would otherwise drop the zone."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class SafeText(sa.TypeDecorator[str]):
    """Text from outside. PostgreSQL can't store a NUL, and neither database half a character."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


# Exactly one row.
installation = sa.Table(
    "installation",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    # These two are the `KeyRecord`.
    sa.Column("digest_key", sa.Text, nullable=False),
    sa.Column("key_check", sa.Text),
    sa.Column("audit_seq", sa.Integer, nullable=False),
    sa.Column("audit_hash", sa.Text, nullable=False),
    # The `KnownConfiguration`, once a process has recorded one.
    sa.Column("configuration", sa.JSON),
)

# The fields of `KnownTarget`.
known_targets = sa.Table(
    "known_targets",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("environment", sa.Text, nullable=False),
    sa.Column("identity", sa.Text, nullable=False),
    sa.Column("removed", sa.Boolean, nullable=False),
    sa.Column("successors", sa.JSON, nullable=False),
    sa.Column("renamed_to", sa.Text, nullable=False),
    sa.Index("known_targets_removed", "removed"),
)

# The fields of `TargetStatus`.
targets = sa.Table(
    "targets",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("result", sa.Text),
    sa.Column("scanned_at", UtcTime),
    sa.Column("error", SafeText),
    sa.Column("unchecked", sa.Integer, nullable=False),
    sa.Column("declined", sa.Text),
    sa.Column("wanted", sa.Boolean, nullable=False),
    sa.Column("gaps", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("observed_at", UtcTime),
    sa.Column("failing_since", UtcTime),
    sa.Index("targets_wanted", "wanted"),
    sa.Index("targets_failing", "failing_since"),
)

# What each target's backend keeps from one scan to the next.
memos = sa.Table(
    "memos",
    metadata,
    sa.Column("target", sa.Text, primary_key=True),
    sa.Column("address", SafeText, primary_key=True),
    sa.Column("data", sa.JSON, nullable=False),
    sa.Column("dismissed", sa.Boolean, nullable=False),
    sa.Index("memos_by_address", "address"),
)

# On a target, a channel, or one interval of a periodic task.
leases = sa.Table(
    "leases",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("worker", sa.Text),
    sa.Column("until", UtcTime),
    # On PostgreSQL it has the same condition.
    sa.Index("leases_held", "until", sqlite_where=sa.text("worker IS NOT NULL")),
)

servers = sa.Table(
    "servers",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("duties", sa.JSON, nullable=False),
    sa.Column("until", UtcTime, nullable=False),
    # The rest of its `ServerSettings`.
    sa.Column("saved_at", sa.Double),
    sa.Column("digest", sa.Text),
    sa.Column("targets", sa.JSON),
    # When it took up these settings.
    sa.Column("since", UtcTime),
)

questions = sa.Table(
    "questions",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("asker", sa.Text, nullable=False),
    sa.Column("duty", sa.Text, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
    sa.Column("taker", sa.Text),
    sa.Column("answer", sa.JSON),
    sqlite_autoincrement=True,
)

findings = sa.Table(
    "findings",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("address", SafeText, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("likeness", SafeText, nullable=False),
    sa.Column("card", sa.Text),
    sa.Column("touched_at", UtcTime, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
    # Somebody has taken it, or written a note on it.
    sa.Column("attended", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index("findings_attended", "attended", "state"),
    sa.Index("findings_by_address", "address"),
    sa.Index("findings_by_card", "card"),
    sa.Index("findings_by_age", "touched_at"),
    sa.Index("findings_by_state", "state", "kind", "target"),
    # On PostgreSQL it has the same condition. Saying so here would import that dialect.
    sa.Index(
        "one_open_finding",
        "target",
        "address",
        unique=True,
        sqlite_where=sa.text("state = 'open'"),
    ),
    sqlite_autoincrement=True,
)

proposals = sa.Table(
    "proposals",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    # The target's name while this proposal holds it. Being unique, it is the per-target lock.
    sa.Column("holds", sa.Text, unique=True),
    sa.Column("worker", sa.Text),
    sa.Column("expires_at", UtcTime, nullable=False),
    sa.Column("remind_at", UtcTime),
    sa.Column("routine", sa.Text, nullable=False),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("wave", sa.Integer),
    sa.Column("unattended", sa.Boolean, nullable=False),
    sa.Column("started_at", UtcTime),
    # Written once. What was reviewed can't be changed afterwards.
    sa.Column("plan", sa.JSON, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
    # For a run that people approved: how many seconds that took.
    sa.Column("waited", sa.Float),
    sa.Column("pruned", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("environment", sa.Text, nullable=False, server_default=""),
    sa.Column("version", sa.Text, nullable=False, server_default=""),
    # For a large plan: what a row in a list needs of it.
    sa.Column("outline", sa.JSON(none_as_null=True)),
    # Its run is in `track_records` already.
    sa.Column("counted", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index("proposals_by_target", "target", "id"),
    sa.Index("proposals_by_outcome", "target", "state", "started_at", "waited"),
    sa.Index("proposals_to_prune", "pruned", "started_at"),
    sa.Index("proposals_by_state", "state", "target"),
    sa.Index("proposals_by_age", "created_at"),
    sa.Index("proposals_by_wave", "wave"),
    sa.Index("proposals_by_start", "target", "started_at"),
    sqlite_autoincrement=True,
)

# What old runs add up to, so that autonomy's `Record` outlasts them.
track_records = sa.Table(
    "track_records",
    metadata,
    sa.Column("target", sa.Text, primary_key=True),
    sa.Column("routine", sa.Text, primary_key=True),
    sa.Column("latest", sa.Integer, nullable=False),
    sa.Column("suspended_by", sa.Integer),
    sa.Column("versions", sa.JSON, nullable=False),
)

suppressions = sa.Table(
    "holds",
    metadata,
    sa.Column("target", sa.Text, primary_key=True),
    sa.Column("address", SafeText, primary_key=True),
    sa.Column("until", UtcTime),
    sa.Column("body", sa.JSON, nullable=False),
)

freezes = sa.Table(
    "freezes",
    metadata,
    sa.Column("environment", sa.Text, primary_key=True),
    sa.Column("body", sa.JSON, nullable=False),
)

incidents = sa.Table(
    "incidents",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("key", sa.Text, nullable=False, unique=True),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("proposal", sa.Integer),
    sa.Column("body", sa.JSON, nullable=False),
    sqlite_autoincrement=True,
)

# The names in these three tables are keyed hashes, since an ID can be a secret.
cloud_events = sa.Table(
    "cloud_events",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("received_at", UtcTime, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
    sa.Index("cloud_events_by_age", "received_at"),
)

event_names = sa.Table(
    "event_names",
    metadata,
    sa.Column("event", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Index("event_names_by_name", "name"),
)

# The fields of `ResourceName`.
cloud_names = sa.Table(
    "cloud_names",
    metadata,
    sa.Column("target", sa.Text, primary_key=True),
    sa.Column("address", SafeText, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("account", SafeText, primary_key=True),
    sa.Column("region", SafeText, primary_key=True),
    sa.Column("service", SafeText, primary_key=True),
    # When a scan first didn't list it.
    sa.Column("gone_at", UtcTime),
    sa.Index("cloud_names_by_name", "name", "account"),
    sa.Index("cloud_names_gone", "gone_at"),
)

event_counts = sa.Table(
    "event_counts",
    metadata,
    sa.Column("outcome", sa.Text, primary_key=True),
    sa.Column("total", sa.BigInteger, nullable=False),
)

# The fields of `Hint`.
hints = sa.Table(
    "hints",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("address", SafeText, nullable=False),
    sa.Column("received_at", UtcTime, nullable=False),
    sa.Column("edit", sa.JSON(none_as_null=True)),
    # The earliest time for its look. Null once it needs none.
    sa.Column("due_at", UtcTime),
    sa.Index("hints_by_address", "target", "address"),
    # On PostgreSQL it has the same condition.
    sa.Index(
        "hints_waiting",
        "target",
        "due_at",
        "received_at",
        sqlite_where=sa.text("due_at IS NOT NULL"),
    ),
    sa.Index("hints_by_age", "received_at"),
    sqlite_autoincrement=True,
)

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("at", UtcTime, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("target", sa.Text),
    sa.Column("proposal", sa.Integer),
    sa.Column("detail", sa.Text, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Index("audit_by_proposal", "proposal"),
    sa.Index("audit_by_target", "target", "seq"),
    sa.Index("audit_by_event", "event", "at"),
)

# One row for each message in each channel. `owed` is true until its latest revision is sent.
messages = sa.Table(
    "messages",
    metadata,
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
    sa.Column("in_doubt_since", UtcTime),
    sa.Column("ref", sa.Text),
    sa.Column("thread", sa.Text),
    sa.Column("rejected", SafeText),
    # When `owed` last became true.
    sa.Column("since", UtcTime),
    # It goes before the channel's other messages, until it has been sent.
    sa.Column("urgent", sa.Boolean, nullable=False, server_default=sa.false()),
    # For a sink's message: the key of the card in chat that it links to.
    sa.Column("about", sa.Text),
    sa.Index("messages_by_key", "key", "since"),
    sa.Index("messages_urgent", "urgent", "channel", "id"),
    sa.Index("one_message_per_key", "channel", "key", unique=True),
    sa.Index("messages_owed", "owed", "channel", "id"),
    sa.Index("messages_by_thread", "channel", "thread"),
    sa.Index("messages_rejected", "channel", "rejected"),
    sqlite_autoincrement=True,
)

channels = sa.Table(
    "channels",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("error", SafeText),
    sa.Column("not_before", UtcTime),
)

requests = sa.Table(
    "requests",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("at", UtcTime, nullable=False),
    sa.Index("requests_by_age", "at"),
)

# Commands from chat. Once one is answered, only its key and time are kept.
commands = sa.Table(
    "commands",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("received_at", UtcTime, nullable=False),
    sa.Column("body", sa.JSON),
    sa.Column("outcome", SafeText),
    sa.Column("worker", sa.Text),
    sa.Column("until", UtcTime),
    sa.Index("commands_by_age", "received_at"),
    sa.Index("commands_by_lease", "until"),
)
