"""The commands that maintain the audit log and the database."""

import csv
import json
import re
import sys
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from driftgate_adapters.store import copying
from driftgate_adapters.store.location import Server, open_store
from driftgate_bot.config.key import digest_key
from driftgate_bot.config.load import Config
from driftgate_bot.local import local_actor
from driftgate_core.commands import views
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages.message import Tone, code, say
from driftgate_core.messages.reply import Reply
from driftgate_core.model.audit import Entry, Event
from driftgate_core.text import count, one_line
from driftgate_core.workflows.runtime import audit

_COLUMNS = ("seq", "at", "actor", "event", "target", "proposal", "note", "detail", "hash")
# A spreadsheet runs a cell that starts with one of these. Some split cells at a semicolon too.
_FORMULA = re.compile(r"(^|[;,])(?=[\s\"']*[-=+@\uff1d\uff0b\uff0d\uff20])")


async def verify_audit(config: Config, expected: str | None) -> Reply:
    if expected is not None and not re.fullmatch(
        "[0-9a-f]{64}", expected := expected.strip().lower()
    ):
        raise Refusal(Code.USAGE, "--expect takes a whole hash, of 64 digits and letters.")
    async with open_store(config.database) as store, store.read() as reader:
        log, now = await audit.verify(reader, expected), store.clock.now()
    if expected:
        audit.require_cut_by_retention(log, bool(config.file.history_retention), now)
    intact = f"The audit log is intact{' and has that hash' if expected else ''}"
    kept = count(log.kept, "event")
    if log.removed:
        kept += f" from {log.first_at:%Y-%m-%d} on, after {log.removed:,} that were removed"
    message = say(f"{intact}: {kept}, ending at ", code(log.head.hash), tone=Tone.GOOD)
    return Reply(message, _as_json(log))


def _as_json(log: audit.Extent) -> dict[str, object]:
    return {"events": log.kept, "head": log.head.hash, "removed": log.removed}


def _cells(entry: Entry) -> list[str]:
    detail = dict(entry.event.detail)
    note = detail.pop("note", None)
    row = {**views.entry(entry), "note": note, "detail": json.dumps(detail) if detail else None}
    texts = ("" if row[name] is None else one_line(str(row[name])) for name in _COLUMNS)
    return [_FORMULA.sub(r"\1'", each.replace("\t", " ")) for each in texts]


async def _write_csv(entries: AsyncIterator[Entry]) -> None:
    table = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL)
    table.writerow(_COLUMNS)
    async for entry in entries:
        table.writerow(_cells(entry))


async def _write_lines(entries: AsyncIterator[Entry]) -> None:
    async for entry in entries:
        sys.stdout.write(json.dumps(views.entry(entry)) + "\n")


async def export_audit(config: Config, form: str, as_json: bool) -> Reply | None:
    """Stream the audit log to standard output. With `--json`, return one object instead."""
    if as_json and form == "csv":
        raise Refusal(Code.USAGE, "Choose --json or --format csv.")
    async with open_store(config.database) as store, store.read() as reader:
        if as_json:
            events = [views.entry(entry) async for entry in reader.audit.entries()]
            return Reply(say(), {"events": events})
        try:
            await (_write_csv if form == "csv" else _write_lines)(reader.audit.entries())
            sys.stdout.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise Refusal(Code.STORE, f"The export is incomplete: {error.strerror}.") from None
    return None


async def back_up(config: Config, file: Path) -> Reply:
    if isinstance(config.database, Server):
        raise Refusal(Code.USAGE, "This copies a SQLite database. For PostgreSQL, use pg_dump.")
    log = await copying.back_up(config.database, file)
    summary = f" is a checked copy, with {count(log.kept, 'audit event')}."
    if (key := digest_key(config)).file.exists():
        summary += f" To restore it you also need {key.file}. Keep a copy of that separately."
    return Reply(
        say(code(str(file)), summary, tone=Tone.GOOD), {"file": str(file), **_as_json(log)}
    )


async def import_sqlite(config: Config, file: Path) -> Reply:
    if not isinstance(config.database, Server):
        advice = "Set DRIFTGATE_DATABASE to the URL of an empty PostgreSQL database first."
        raise Refusal(Code.USAGE, f"The configured database is SQLite. {advice}")
    key = digest_key(config)
    old_key = replace(key, database=file, state_dir=config.file.state_dir or file.parent)
    log, kept = await copying.move(file, config.database, old_key, key)
    moved = f"Moved to {config.database}, with {count(log.kept, 'audit event')} ending at "
    message = say(
        moved, code(log.head.hash), ". The old file is now ", code(str(kept)), ".", tone=Tone.GOOD
    )
    return Reply(message, {"file": str(kept), **_as_json(log)})


async def new_key(config: Config) -> Reply:
    key = digest_key(config)
    async with open_store(config.database) as store, store.write() as tx:
        if await tx.servers.roles(now := store.clock.now()):
            raise Refusal(
                Code.WRONG_STATE, "A server is using the old key. Stop every server first."
            )
        await key.replace(tx)
        await tx.audit.add(Event(now, local_actor().account, "digest_key_replaced"))
    where = "comes from DRIFTGATE_DIGEST_KEY" if key.secret else f"is the last line of {key.file}"
    message = say(
        f"The new digest key {where}. Waiting proposals will be superseded. The next Terraform "
        "scans start with no baseline. Check by hand any open finding that no plan shows.",
        tone=Tone.GOOD,
    )
    return Reply(message, {"file": None if key.secret else str(key.file)})
