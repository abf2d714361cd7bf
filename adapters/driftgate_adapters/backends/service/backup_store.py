"""The folder of a database's dumps. Each NAME.dump has its record in NAME.json."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import AwareDatetime, TypeAdapter, ValidationError

from driftgate_adapters.files import in_thread, sha256
from driftgate_adapters.stored_keys import pin_keys
from driftgate_core.errors import BackendError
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


pin_keys(Dump, "name made_at sha256 size rows proved_at")


_RECORD = TypeAdapter(Dump)
_NAME = "[0-9]" * 8 + "-*"


class BackupStore:
    def __init__(self, folder: Path) -> None:
        self.folder, self._failure = folder, folder / "failed-proof.txt"

    def file(self, dump: Dump) -> Path:
        return self.folder / f"{dump.name}.dump"

    def dumps(self) -> list[Dump]:
        """Return the dumps, newest first."""
        found = []
        for path in self.folder.glob(f"{_NAME}.json"):
            try:
                dump = _RECORD.validate_json(path.read_bytes())
            except ValidationError:
                dump = None
            if dump is None or dump.name != path.stem:
                raise BackendError(f"{path} isn't the record of a dump. Move it away.")
            found.append(dump)
        return sorted(found, key=lambda dump: dump.made_at, reverse=True)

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
        with draft.open("wb") as file:
            file.write(_RECORD.dump_json(dump, indent=2))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.file(dump).with_suffix(".json"))

    def expired(self, days: int) -> list[Dump]:
        """Return the dumps to remove after another is made today.

        Retention is in days, so that many dumps in one day can't push out the older ones.
        """
        dumps = self.dumps()
        kept = sorted({datetime.now(UTC).date(), *(dump.made_at.date() for dump in dumps)})[-days:]
        verified = next((dump for dump in dumps if dump.proved_at), None)
        return [dump for dump in dumps if dump.made_at.date() not in kept and dump is not verified]

    def record_verification(self, dump: Dump, error: str) -> None:
        """Record a verification's result.

        A failure is reported until a verification passes. An intact file keeps its earlier success.
        """
        if not error:
            self.write_record(replace(dump, proved_at=datetime.now(UTC)))
            self._failure.unlink(missing_ok=True)
            return
        self._failure.write_text(
            f"the verification of {dump.name} failed: {error}", encoding="utf-8"
        )
        if not self.file(dump).exists() or sha256(self.file(dump)) != dump.sha256:
            self.write_record(replace(dump, proved_at=None))

    def remove(self, dump: Dump) -> None:
        self.file(dump).with_suffix(".json").unlink()
        self.file(dump).unlink(missing_ok=True)

    def health(self, max_age: timedelta) -> tuple[Health, str]:
        """Return the backups' health, and why. Never `down`: the service itself may be fine."""
        if self._failure.exists():
            return Health.DEGRADED, clip(self._failure.read_text(encoding="utf-8"), 300)
        dumps = self.dumps()
        last = next((dump for dump in dumps if dump.proved_at), None)
        if last is None:
            missing = (
                "no dump is verified. Run verify-backup" if dumps else "it has no dump. Run backup"
            )
            return Health.DEGRADED, missing
        if not self.file(last).exists() or self.file(last).stat().st_size != last.size:
            return (
                Health.DEGRADED,
                f"{self.file(last).name} has gone or changed since it was verified",
            )
        age = datetime.now(UTC) - last.made_at
        summary = f"the newest verified dump is {duration(age)} old"
        if age > max_age:
            return Health.DEGRADED, f"{summary}, which is over {duration(max_age)}"
        return Health.WORKING, summary


async def readings(name: str, folder: Path, max_age: timedelta) -> list[Reading]:
    try:
        return [Reading(name, *await in_thread(BackupStore(folder).health, max_age))]
    except BackendError as error:
        return [Reading(name, Health.UNKNOWN, str(error))]
