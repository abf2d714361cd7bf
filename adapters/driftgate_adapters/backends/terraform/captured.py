"""A plan that was made outside driftgate, and saved as JSON."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform import (
    pipeline,
    policy_input,
    reader,
    remote_state,
    survey,
)
from driftgate_adapters.backends.terraform.detector import Detector
from driftgate_adapters.backends.terraform.reporter import Reporter
from driftgate_adapters.backends.terraform.settings import TerraformSettings
from driftgate_adapters.files import in_thread
from driftgate_adapters.process import runner
from driftgate_core.errors import BackendError
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.ports.backend import PlanDocuments
from driftgate_core.redaction import Redactor
from driftgate_core.text import duration


def _made_at(path: Path, timestamp: str | None) -> datetime:
    """Return when a plan was made. Older tools put no time in it, so the file's is used."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(timestamp or "").astimezone(UTC)
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)


class CapturedPlan:
    def __init__(self, settings: TerraformSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions
        self._redactor = Redactor(provisions.secrets)
        self._shown = b""

    async def scan(self) -> Survey:
        path, provisions = self._settings.plan_json or Path(), self._provisions
        context = survey.SurveyContext(
            "Terraform", self._settings.replaceable, security=provisions.security
        )
        shown = self._shown = await asyncio.to_thread(self._load, path)
        redactor = self._redactor
        parsed = await reader.read(shown, str(path), context, redactor, provisions.digest)
        remembered = await provisions.memory.recall()
        found = await Detector(provisions, redactor, root=None).detect(parsed.resources, remembered)
        reporter = Reporter(context.tool, provisions.security, redactor, provisions.digest)
        result = reporter.with_reports(found.added_to(parsed.survey), found.changes)
        result = pipeline.with_knock_ons_of_code(result, parsed, self._settings)
        result = replace(result, links=remote_state.of_captured_plan(parsed.uses.remote_states))
        return self._with_age(result, await in_thread(_made_at, path, parsed.timestamp))

    async def documents(self) -> PlanDocuments:
        """Return the plan that was scanned. Its file may have been written again since."""
        text = self._shown.decode(json.detect_encoding(self._shown), "replace")
        return await policy_input.documents([text], self._redactor)

    def _with_age(self, result: Survey, made: datetime) -> Survey:
        """Date the survey, and add a gap if it is stale.

        An old plan still shows what was wrong then, but proves nothing about now.
        """
        max_age, gaps = self._settings.max_age, result.gaps
        if datetime.now(UTC) - made > max_age:
            message = (
                f"The evidence is stale: the plan is from {made:%Y-%m-%d %H:%M} UTC, and max_age "
                f"is {duration(max_age)}. Capture a new one."
            )
            has_problems = result.changes or result.unmanaged or result.symptoms
            gaps = (Gap(message, address="", failed=not has_problems), *gaps)
            result = replace(result, health_seen=frozenset())
        return replace(result, gaps=gaps, observed_at=made)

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
