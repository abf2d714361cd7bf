"""The folder of a database's dumps. Each NAME.dump has its record in NAME.json."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from cronsim import CronSim
from pydantic import AwareDatetime, TypeAdapter, ValidationError

from driftgate_adapters.backends.service.contents import (
    Comparison,
    Contents,
    compare,
    compare_counts,
    count_differences,
)
from driftgate_adapters.backends.service.psql import Psql
from driftgate_adapters.files import in_thread, sha256
from driftgate_adapters.stored_keys import pin_keys
from driftgate_core.model.symptom import Health, Reading
from driftgate_core.text import clip, duration


@dataclass(frozen=True)
class Dump:
    """The record that is stored beside a dump of the database."""

    name: str
    made_at: AwareDatetime
    sha256: str
    size: int
    rows: Mapping[str, int]
    proved_at: AwareDatetime | None = None
    # None in the records of earlier releases, which have only `rows`.
    contents: Contents | None = None
    proof_failed: bool = False
    # It was made just before the database was overwritten.
    is_safety: bool = False
    # For a safety backup, the dump that was then restored.
    restored: str = ""

    @property
    def age(self) -> str:
        return duration(datetime.now(UTC) - self.made_at)

    @property
    def proof(self) -> str:
        if self.proof_failed:
            return "its last proof failed"
        if not self.proved_at:
            return "not proven"
        return "proven" if self.contents else "proven by row counts only"

    async def compare(self, psql: Psql) -> Comparison:
        """Compare a database with this record, as far as the record goes."""
        if self.contents is None:
            return await compare_counts(psql, self.rows)
        result = await compare(psql, self.contents)
        miscounted = count_differences(self.rows, self.contents.rows)
        return replace(result, differences=[*result.differences, *miscounted])


pin_keys(Dump, "name made_at sha256 size rows proved_at contents proof_failed is_safety restored")


@dataclass(frozen=True)
class Schedule:
    cron: str
    timezone: str
    # How long a backup may take.
    grace: timedelta

    def last_due(self) -> datetime | None:
        """Return the latest time whose backup should be finished by now."""
        local = (datetime.now(UTC) - self.grace).astimezone(ZoneInfo(self.timezone))
        return next(CronSim(self.cron, local, reverse=True), None)


_RECORD = TypeAdapter(Dump)
_NAME = "[0-9]" * 8 + "-*"
_SAFETY_DAYS = 7


class BackupStore:
    def __init__(self, folder: Path) -> None:
        self.folder, self._failure = folder, folder / "failed-proof.txt"

    def file(self, dump: Dump) -> Path:
        return self.folder / f"{dump.name}.dump"

    def _records(self) -> dict[Path, Dump | None]:
        """Return each record, or None for a file that isn't one."""
        records: dict[Path, Dump | None] = {}
        for path in self.folder.glob(f"{_NAME}.json"):
            try:
                dump = _RECORD.validate_json(path.read_bytes())
                records[path] = dump if dump.name == path.stem else None
            except FileNotFoundError:
                continue
            except (ValidationError, OSError):
                records[path] = None
        return records

    def dumps(self) -> list[Dump]:
        """Return the dumps, newest first."""
        return _newest_first(self._records().values())

    def is_present(self, dump: Dump) -> bool:
        return self.file(dump).exists() and self.file(dump).stat().st_size == dump.size

    def is_intact(self, dump: Dump) -> bool:
        return self.file(dump).exists() and sha256(self.file(dump)) == dump.sha256

    def draft(self) -> Path:
        """Return the file to write a dump to. What a killed run left there is overwritten."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        return self.folder / "incoming.part"

    def add(self, dump: Dump) -> None:
        with self.draft().open("rb") as file:
            os.fsync(file.fileno())
        self.draft().rename(self.file(dump))
        self.write_record(dump)

    def write_record(self, dump: Dump) -> None:
        draft = self.folder / "record.part"
        # It quotes the schema.
        draft.touch(0o600)
        with draft.open("wb") as file:
            file.write(_RECORD.dump_json(dump, indent=2))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.file(dump).with_suffix(".json"))

    def expired(self, days: int) -> list[Dump]:
        """Return the dumps to remove after another is made today.

        Retention is in days, so that many dumps in one day can't push out the older ones.
        """
        dumps, today = self.dumps(), datetime.now(UTC).date()
        regular = [dump for dump in dumps if not dump.is_safety]
        dates = sorted({today, *(dump.made_at.date() for dump in regular)})[-days:]
        kept = {dump.name for dump in regular if dump.made_at.date() in dates}
        for dump in dumps:
            if dump.is_safety and (today - dump.made_at.date()).days <= max(days, _SAFETY_DAYS):
                kept |= {dump.name, dump.restored}
        # A file may have been damaged since its proof, so all are kept down to one that wasn't.
        for dump in sorted(dumps, key=lambda dump: dump.is_safety):
            if dump.proved_at:
                kept.add(dump.name)
                if not dump.proof_failed and self.is_intact(dump):
                    break
        return [dump for dump in dumps if dump.name not in kept]

    def record_verification(self, dump: Dump, error: str, *, differs: bool = False) -> None:
        """Record a verification's result.

        A failure is reported until that dump or a newer one passes. An intact file keeps its
        earlier success, unless its contents were seen to differ.
        """
        reported = self._reported_failure()
        newer_failed = any(
            each.made_at > dump.made_at and f" {each.name} " in reported for each in self.dumps()
        )
        if not error:
            self.write_record(replace(dump, proved_at=datetime.now(UTC), proof_failed=False))
            if not newer_failed:
                self._failure.unlink(missing_ok=True)
            return
        if not newer_failed:
            text = f"the verification of {dump.name} failed: {error}"
            self._failure.write_text(text, encoding="utf-8")
        proved_at = dump.proved_at if not differs and self.is_intact(dump) else None
        self.write_record(replace(dump, proved_at=proved_at, proof_failed=True))

    def _reported_failure(self) -> str:
        return self._failure.read_text(encoding="utf-8") if self._failure.exists() else ""

    def remove(self, dump: Dump) -> None:
        self.file(dump).with_suffix(".json").unlink()
        self.file(dump).unlink(missing_ok=True)

    def health(self, max_age: timedelta, schedule: Schedule | None) -> tuple[Health, str]:
        """Return the backups' health, and why. Never `down`: the service itself may be fine."""
        records = self._records()
        dumps = [dump for dump in _newest_first(records.values()) if not dump.is_safety]
        problems = [clip(failure, 300)] if (failure := self._reported_failure()) else []
        due = schedule.last_due() if schedule else None
        if due and dumps and dumps[0].made_at < due:
            problems.append(
                f"the backup due at {due:%Y-%m-%d %H:%M %Z} is overdue, and the newest is "
                f"{dumps[0].age} old. Run backup"
            )
        last = next((dump for dump in dumps if dump.proved_at), None)
        summary = f"the newest verified dump is {last.age} old" if last else ""
        if last is None:
            problems.append(
                "no dump is verified. Run verify-backup" if dumps else "it has no dump. Run backup"
            )
        elif not self.is_present(last):
            problems.append(f"{self.file(last).name} has gone or changed since it was verified")
        elif datetime.now(UTC) - last.made_at > max_age:
            problems.append(f"{summary}, which is over {duration(max_age)}")
        problems += [
            f"{path} isn't the record of a dump. Move it away"
            for path, dump in records.items()
            if dump is None
        ]
        return (Health.DEGRADED, "; ".join(problems)) if problems else (Health.WORKING, summary)


def _newest_first(dumps: Iterable[Dump | None]) -> list[Dump]:
    return sorted(filter(None, dumps), key=lambda dump: dump.made_at, reverse=True)


async def readings(
    name: str, folder: Path, max_age: timedelta, schedule: Schedule | None = None
) -> list[Reading]:
    return [Reading(name, *await in_thread(BackupStore(folder).health, max_age, schedule))]
