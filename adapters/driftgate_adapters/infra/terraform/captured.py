"""A plan that was made elsewhere, and saved as JSON."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from driftgate_adapters import process
from driftgate_adapters.infra.observing import Observing
from driftgate_adapters.infra.settings import Provisions
from driftgate_adapters.infra.terraform import reader, survey
from driftgate_adapters.infra.terraform.settings import TerraformSettings
from driftgate_core.errors import BackendError
from driftgate_core.model.survey import Survey
from driftgate_core.redaction import Redactor


class Captured(Observing):
    def __init__(self, settings: TerraformSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    async def plan(self, only: Sequence[str] = ()) -> Survey:
        path, provisions = self._settings.plan_json or Path(), self._provisions
        about = survey.Circumstances(
            "Terraform", self._settings.replaceable, security=provisions.security
        )
        shown, redactor = (
            await asyncio.to_thread(self._load, path),
            Redactor(provisions.own_secrets),
        )
        return (await reader.read(shown, str(path), about, redactor, provisions.digest)).survey

    def _load(self, path: Path) -> bytes:
        try:
            if path.stat().st_size > process.LARGEST_OUTPUT:
                raise BackendError(
                    f"{path} is larger than {process.LARGEST_OUTPUT >> 20} MB, which is the most "
                    "that a plan can have. Split its root."
                )
            # A pipe or a device has no size, and may have no end.
            if not path.is_file():
                raise BackendError(f"{path} isn't a regular file. Save the plan in one.")
            return path.read_bytes()
        except OSError as error:
            raise BackendError(f"Can't read {path}: {error.strerror}.") from None
