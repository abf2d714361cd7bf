"""A program that driftgate runs many times, with the same folder, environment and timeout."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from driftgate_adapters.process import runner
from driftgate_core.errors import BackendError
from driftgate_core.redaction import Redactor
from driftgate_core.text import clip


@dataclass(frozen=True, repr=False)
class Tool:
    # The program's path, and the arguments that every call starts with.
    command: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    timeout: timedelta
    redactor: Redactor

    async def run(
        self, *args: str, on_line: Callable[[str], None] | None = None
    ) -> runner.Finished:
        """Run it to its end. The caller checks the exit code."""
        return await runner.run(
            [*self.command, *args],
            cwd=self.cwd,
            env=self.env,
            timeout=self.timeout,
            on_line=on_line,
        )

    def failure(self, what: str, reason: str, longest: int = 1500) -> BackendError:
        """The error for a call that failed, with the tool's own reason redacted and shortened."""
        return BackendError(f"{what} failed: {clip(self.redactor.text(reason).strip(), longest)}")

    async def version(self, argument: str) -> str:
        """Return the first line that the program prints for this argument."""
        result = await self.run(argument)
        if result.code:
            raise BackendError(
                f"{self.command[0]} doesn't run: {self.redactor.text(result.stderr)}"
            )
        return result.stdout.partition("\n")[0]
