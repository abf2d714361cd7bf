"""Turning a failed command's output into an error that has no secrets."""

import re
from pathlib import Path

from driftgate_adapters.backends.terraform import (
    document,
    events,
    lock_file,
    secrets,
)
from driftgate_adapters.backends.terraform.program import Program
from driftgate_core.errors import BackendError
from driftgate_core.text import clip

_LONGEST_ERROR = 6000


class Failures:
    def __init__(self, program: Program, plan_file: Path) -> None:
        self._program, self._file, self._redactor = program, plan_file, program.redactor

    async def learn_secrets(self, *plan_file: str) -> bool:
        """Learn the secrets in a plan file or, with none, in the state."""
        try:
            shown = await self._program.show(*plan_file)
            secrets.learn_from(self._redactor, document.parse(shown.stdout, "It"))
        except BackendError:
            return False
        return True

    async def of_step(self, step: str, output: str) -> BackendError:
        if locked := events.state_lock_message(output):
            return BackendError(self._redactor.text(locked))
        program = self._program
        # A plan that ended in an error is often still written, and says which inputs are secret.
        if not (self._file.exists() and await self.learn_secrets(str(self._file))):
            secrets.learn_inputs(
                self._redactor, program.root, program.settings.var_files, program.env
            )
            if step not in ("init", "get"):
                await self.learn_secrets()
        advice = lock_file.advice(output, program.name)
        return self.error(step, f"{output}\n{advice}")

    def error(self, step: str, output: str) -> BackendError:
        reason = clip(self._redactor.text(_without_snippets(output).strip()), _LONGEST_ERROR)
        return BackendError(f"{self._program.name} {step} failed: {reason or 'it gave no reason.'}")


def _without_snippets(output: str) -> str:
    """Remove the lines of code that plain-text errors quote, as they may have secrets."""
    return re.sub(r"^[ \t]*\d+: .*\n", "", output, flags=re.M).replace("Error: ", "", 1)
