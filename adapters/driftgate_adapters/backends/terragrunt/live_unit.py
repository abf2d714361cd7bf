"""One session on a unit: a Terraform root's, plus its dependencies and hooks."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform.live_root import LiveRoot
from driftgate_adapters.backends.terraform.saved_plan import SavedPlan
from driftgate_adapters.backends.terragrunt import watched
from driftgate_adapters.backends.terragrunt.inputs import UnitInputs
from driftgate_adapters.backends.terragrunt.mocks import OutputsMissing
from driftgate_adapters.backends.terragrunt.program import UnitProgram
from driftgate_adapters.backends.terragrunt.unit import DISABLED
from driftgate_adapters.files import in_thread
from driftgate_adapters.git.settings import host_and_path
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Plan
from driftgate_core.model.state_links import StateLinks, StateRead
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.ports.backend import Journal, PlanResult, Prepared
from driftgate_core.text import clip, one_line

_LONGEST_HOOK = 200


def _files_in(folder: Path) -> set[Path]:
    """Return the files in a working copy, without those of the tool and of Terragrunt."""
    entries = [path for path in folder.iterdir() if not path.name.startswith(".terra")]
    inner = (path for entry in entries if not entry.is_symlink() for path in entry.rglob("*"))
    return {path for path in (*entries, *inner) if path.is_file()}


class LiveUnit(LiveRoot):
    def __init__(
        self, program: UnitProgram, folder: Path, provisions: Provisions, exit_stack: AsyncExitStack
    ) -> None:
        super().__init__(program, folder, provisions, exit_stack)
        self._unit_program = program
        self._inputs = UnitInputs(program, provisions, folder / "account")

    async def _prepare(self) -> None:
        program = self._unit_program
        try:
            unit = await program.read_unit()
        except BackendError:
            watched.forget(self._provisions)
            raise
        if program.settings.git and unit.repository:
            paths = [*unit.files, *([unit.module] if unit.module else [])]
            await in_thread(watched.remember, self._provisions, unit.repository, paths)
        await program.prepare()

    async def _may_plan_narrowly(self) -> bool:
        try:
            await self._prepare()
        except OutputsMissing:
            return False
        # A hook can print any of the unit's secrets, and a narrow plan doesn't find them all.
        return not self._unit_program.unit.hooks

    async def plan_narrowly(self, reviewed: Plan) -> Prepared | None:
        return await super().plan_narrowly(reviewed) if await self._may_plan_narrowly() else None

    async def look(self, addresses: Sequence[str]) -> PlanResult | None:
        return await super().look(addresses) if await self._may_plan_narrowly() else None

    async def plan(self, only: Sequence[str] = ()) -> PlanResult:
        try:
            await self._prepare()
            result = await super().plan(only)
        except OutputsMissing as error:
            gap = Gap(str(error), "", failed=True)
            result = PlanResult(Survey(None, frozenset(), gaps=(gap,)))
        survey, prepared = result.survey, result.prepared
        if prepared:
            prepared = replace(prepared, plan=self._with_hooks(prepared.plan))
            survey = replace(survey, plan=prepared.plan)
        if not only:
            survey = replace(survey, links=(survey.links or StateLinks()) + self._links())
        return PlanResult(survey, prepared)

    def _with_hooks(self, plan: Plan) -> Plan:
        hooks = (
            self._program.redactor.text(each.describe()) for each in self._unit_program.unit.hooks
        )
        steps = (clip(one_line(hook), _LONGEST_HOOK) for hook in hooks)
        return replace(plan, unchecked=(*plan.unchecked, *steps))

    def _state_name(self, folder: Path) -> str:
        git, top = self._program.settings.git, self._unit_program.unit.repository
        if git and top and folder.is_relative_to(top):
            repository = "/".join(host_and_path(git.url))
            return f"terragrunt:{repository}@{git.ref}:{folder.relative_to(top).as_posix()}"
        return f"terragrunt:{folder.resolve()}"

    def _links(self) -> StateLinks:
        unit = self._unit_program.unit
        ordered = [StateRead(self._state_name(folder), ()) for folder in unit.runs_after]
        direct = [
            StateRead(self._state_name(each.folder), () if each.unread_because else each.used)
            for each in unit.dependencies
            if each.unread_because != DISABLED
        ]
        return StateLinks((self._state_name(unit.folder),), (*direct, *ordered))

    async def apply(self, saved: SavedPlan, journal: Journal) -> None:
        """Apply, then discard what that made in the working copy, which no later scan sees."""
        before = await in_thread(_files_in, self._program.root)
        await super().apply(saved, journal)
        for path in await in_thread(_files_in, self._program.root) - before:
            path.unlink()
