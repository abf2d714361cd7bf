"""A plan that was made elsewhere, and saved as JSON."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform import reader, survey
from driftgate_adapters.backends.terraform.outside import Reporter
from driftgate_adapters.backends.terraform.settings import TerraformSettings
from driftgate_adapters.backends.terraform.watch import Watch
from driftgate_adapters.files import off_the_loop
from driftgate_adapters.process import runner
from driftgate_core.errors import BackendError
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.redaction import Redactor
from driftgate_core.text import duration


def _made_at(path: Path, timestamp: str | None) -> datetime:
    """Older tools put no time in a plan, which leaves only the file's."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(timestamp or "").astimezone(UTC)
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)


class Captured:
    def __init__(self, settings: TerraformSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    async def look(self) -> Survey:
        path, provisions = self._settings.plan_json or Path(), self._provisions
        about = survey.SurveyContext(
            "Terraform", self._settings.replaceable, security=provisions.security
        )
        shown, redactor = (
            await asyncio.to_thread(self._load, path),
            Redactor(provisions.secrets),
        )
        reading = await reader.read(shown, str(path), about, redactor, provisions.digest)
        found = await Watch(provisions, redactor, root=None).over(reading.resources)
        reporter = Reporter(about.tool, provisions.security, redactor, provisions.digest)
        looked = reporter.with_reports(found.added_to(reading.survey), found.changes)
        return self._dated(looked, await off_the_loop(_made_at, path, reading.timestamp))

    def _dated(self, looked: Survey, made: datetime) -> Survey:
        """An old plan still shows what was wrong then, but nothing as right now."""
        most, gaps = self._settings.max_age, looked.gaps
        if datetime.now(UTC) - made > most:
            said = (
                f"The evidence is stale: the plan is from {made:%Y-%m-%d %H:%M} UTC, and max_age "
                f"is {duration(most)}. Capture a new one."
            )
            anything = looked.changes or looked.unmanaged or looked.symptoms
            gaps = (Gap(said, address="", failed=not anything), *gaps)
            looked = replace(looked, health_seen=frozenset())
        return replace(looked, gaps=gaps, observed_at=made)

    def _load(self, path: Path) -> bytes:
        try:
            if path.stat().st_size > runner.LARGEST_OUTPUT:
                raise BackendError(
                    f"{path} is larger than {runner.LARGEST_OUTPUT >> 20} MB, which is the most "
                    "that a plan can have. Split its root."
                )
            # A pipe or a device has no size, and may have no end.
            if not path.is_file():
                raise BackendError(f"{path} isn't a regular file. Save the plan in one.")
            return path.read_bytes()
        except OSError as error:
            raise BackendError(f"Can't read {path}: {error.strerror}.") from None
