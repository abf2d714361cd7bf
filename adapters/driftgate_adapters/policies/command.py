"""Running one policy's command."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.files import in_thread
from driftgate_adapters.policies import output
from driftgate_adapters.policies.settings import PolicySettings
from driftgate_adapters.process import runner
from driftgate_core.errors import BackendError
from driftgate_core.model.policy_result import PolicyResult, Result
from driftgate_core.redaction import Redactor

_LARGEST_OUTPUT = 4 * 2**20
_GRACE = timedelta(seconds=2)
# From here on, an exit status says that a program couldn't start, or didn't finish.
_DID_NOT_FINISH = 126


@dataclass(frozen=True)
class PolicyCommand:
    name: str
    settings: PolicySettings
    provisions: Provisions

    def program(self) -> str:
        """Return the program's full path, or raise a `BackendError` that says what to fix."""
        name = self.settings.run[0]
        if "/" not in name:
            if found := shutil.which(name):
                return found
            raise BackendError(f"{name} isn't on PATH. Install it, or give “run” its full path.")
        if found := shutil.which(self.provisions.folder / name):
            return str(found)
        raise BackendError(
            f"{name} doesn't exist, or isn't executable. Paths are relative to the configuration."
        )

    async def check(self, documents: Sequence[str], redactor: Redactor) -> PolicyResult:
        """Run the command on each document of one plan. It passes only if all of them do."""
        results, messages = set[Result](), list[str]()
        for document in documents:
            result, said = await self._run(document, redactor)
            results.add(result)
            messages = [*messages, *said] if result is Result.PASSED else [*said, *messages]
        worst = next((each for each in (Result.FAILED, Result.ERROR) if each in results), None)
        return self._result(worst or Result.PASSED, messages)

    def not_run(self, why: str) -> PolicyResult:
        return self._result(Result.ERROR, [" ".join(why.split())])

    def _result(self, result: Result, messages: Sequence[str]) -> PolicyResult:
        return PolicyResult(self.name, self.settings.effect, result, output.bounded(messages))

    async def _run(self, document: str, redactor: Redactor) -> tuple[Result, list[str]]:
        inherited = runner.inherited_environment().items()
        try:
            finished = await runner.run(
                [self.program(), *self.settings.run[1:]],
                cwd=self.provisions.folder,
                env={
                    name: value for name, value in inherited if name not in self.provisions.private
                },
                timeout=self.settings.timeout,
                if_late="If it needs longer, raise the policy's timeout.",
                grace=_GRACE,
                largest=_LARGEST_OUTPUT,
                stdin=document,
            )
        except BackendError as error:
            return Result.ERROR, [redactor.text(str(error))]
        passed = not finished.code
        said = await in_thread(
            lambda: output.messages(finished.stdout, finished.stderr, redactor, passed=passed)
        )
        if passed:
            return Result.PASSED, said
        broken = finished.code >= _DID_NOT_FINISH or output.is_broken(finished.stderr)
        silent = f"It exited with {finished.code}, and gave no reason."
        return Result.ERROR if broken else Result.FAILED, said or [silent]
