"""A playbook as a runbook's step, which is run with no check before it."""

from collections.abc import Mapping, Sequence

from driftgate_adapters.backends._shared.inputs.tree import File
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.ansible import code, plays, selection
from driftgate_adapters.backends.ansible.galaxy import cache
from driftgate_adapters.backends.ansible.galaxy.installer import Installed
from driftgate_adapters.backends.ansible.memory import PlaybookMemory
from driftgate_adapters.backends.ansible.program import Program
from driftgate_adapters.backends.ansible.report import Report
from driftgate_adapters.backends.ansible.run import Run, failure
from driftgate_adapters.backends.ansible.settings import AnsibleSettings
from driftgate_adapters.backends.ansible.undone import Forecast
from driftgate_adapters.files import in_thread
from driftgate_adapters.process import runner
from driftgate_core.errors import BackendError


class PlaybookStep:
    def __init__(self, settings: AnsibleSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions
        self._limit = settings.limit or ()
        # Kept from the plan, so that a role that moves while earlier steps run isn't the one used.
        self._installed: Installed | None = None
        remedy = "Run its runbook again, or dismiss it"
        self._memory = PlaybookMemory(provisions.memory, settings.playbook, remedy)

    async def undone(self) -> list[str]:
        """The handlers that it will notify again."""
        remembered = await self._memory.recall()
        return sorted({f"{work.host}: {work.name}" for work in remembered.undone})

    async def installed_code(self) -> Mapping[str, File]:
        """Install the roles and collections that it requires, and return them by name."""
        if self._installed is None:
            async with runner.scratch() as folder:
                program = Program(self._settings, self._provisions, folder)
                self._installed = await program.requirements()
        return await in_thread(cache.contents, self._installed.folders)

    def _localhost_problem(self, report: Report, program: Program) -> str:
        beyond = plays.beyond_limit(report)
        return program.redactor.text(plays.localhost_problem(beyond, self._limit))

    async def _require_local_plays(self, program: Program) -> None:
        """Raise if the limit drops a play on localhost without saying so."""
        report = await selection.outline(program)
        if why := self._localhost_problem(report, program):
            raise BackendError(f"Nothing was run: {why}")

    async def perform(self) -> str:
        """Run the playbook, and return its output, redacted."""
        async with runner.scratch() as folder:
            program = Program(self._settings, self._provisions, folder, self._installed)
            found = (await code.tree_of(self._settings, self._provisions)).paths()
            if self._limit:
                await self._require_local_plays(program)
            run = Run(program, self._memory, (await self._memory.recall()).undone, Forecast())
            await run.play(self._limit, found)
        report = run.report
        if problems := report.problems():
            raise failure(problems, *run.left_undone())
        if not report.tasks:
            raise BackendError("The playbook matches no host. Check its hosts and the inventory.")
        if verify_errors := run.verify_errors():
            raise failure({}, *verify_errors)
        if why := self._localhost_problem(report, program):
            raise BackendError(f"Only part of the playbook ran: {why}")
        stale = (f"Not checked: {why}" for why in (await program.requirements()).warnings)
        return "\n".join([*self._output(report, program), *run.left_undone(), *stale])

    def _output(self, report: Report, program: Program) -> Sequence[str]:
        redactor, beyond = program.redactor, plays.beyond_limit(report)
        return [
            *(f"{task.address(redactor)}: changed" for task in report.tasks if task.changed),
            *(f"Not run: {gap}." for gap in plays.lost(report, self._limit, redactor)),
            *map(redactor.text, plays.not_run(beyond)),
        ]
