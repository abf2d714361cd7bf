"""Making a plan file for a root, or for part of it, and reading it."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from driftgate_adapters import locks
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform import (
    code,
    events,
    reader,
    survey,
)
from driftgate_adapters.backends.terraform.failures import Failures
from driftgate_adapters.backends.terraform.other_writers import OtherWriters
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.source import Source
from driftgate_adapters.files import in_thread
from driftgate_adapters.process import runner
from driftgate_core.errors import BackendError


class Planner:
    def __init__(
        self, program: Program, plan_file: Path, provisions: Provisions, exit_stack: AsyncExitStack
    ) -> None:
        self._program, self._file, self._exit_stack = program, plan_file, exit_stack
        self._digest, self._security = provisions.digest, provisions.security
        self._settings, self._redactor = program.settings, program.redactor
        self._failures = Failures(program, plan_file)
        self._targets: dict[str, str] = {}
        self._moves: tuple[str, ...] = ()
        self.other_writers = OtherWriters(program)
        self._is_ready = False

    async def ensure_ready(self) -> None:
        if self._is_ready:
            return
        if self._settings.git:
            await self._init()
            self._program.require_persistent_state()
        else:
            await self._update_modules()
        self._is_ready = True

    async def _update_modules(self) -> None:
        """Fetch unpinned modules again.

        A pipeline does, so an old copy of a branch would undo its applies.
        """
        program = self._program
        source = await in_thread(Source, program.root, program.data_dir)
        if not await in_thread(source.has_unpinned_modules):
            return
        # Another target with this root would replace them in the middle of this session's plan.
        await self._exit_stack.enter_async_context(locks.held(program.modules_lock))
        fetched = await program.run("get", "-update", "-no-color", *program.early_vars)
        if fetched.code:
            raise await self._failures.of_step("get", fetched.stderr)

    async def plan_part(
        self, only: Sequence[str], whole: survey.ParsedPlan
    ) -> survey.ParsedPlan | None:
        # Targeting a resource that has only a hand edit would pull in its dependencies for nothing.
        planned = {change.address for change in whole.survey.changes}
        wanted = [address for address in only if address in planned]
        if not wanted:
            return None
        while True:
            part = await self.plan(wanted)
            inside = {*wanted, *(change.address for change in part.survey.changes)}
            # Once its trigger was applied without it, nothing would ask for the replacement again.
            following = {triggered for each in inside for triggered in whole.triggers.get(each, ())}
            if following <= inside:
                return part
            wanted += sorted(following - inside)

    async def plan(self, only: Sequence[str], *, may_narrow: bool = False) -> survey.ParsedPlan:
        program, settings = self._program, self._settings
        await self.ensure_ready()
        targets = self._targeting(only)
        before = await self._make_plan(targets)
        showing = asyncio.create_task(program.show(str(self._file)))
        try:
            after = await self.hash_files()
        finally:
            shown = await showing
        if shown.code:
            raise await self._failures.of_step("show", shown.stderr)
        context = survey.SurveyContext(
            tool=program.tool,
            replaceable=settings.replaceable,
            only=tuple(only),
            # Taken on both sides of the plan, so that an edit made during it can't slip through.
            files=(before, after),
            where=(
                program.tool,
                settings.workspace,
                program.backend_files,
                settings.digested_env(),
            ),
            security=self._security,
            may_narrow=may_narrow,
        )
        parsed = await reader.read(shown.stdout, "The plan", context, self._redactor, self._digest)
        self._targets |= parsed.targets
        if not only:
            self._moves = parsed.moves
        return parsed

    async def is_unchanged(self, addresses: Sequence[str]) -> bool:
        """Return whether a plan of only these addresses reads each one and changes nothing."""
        transcript, targets = events.Transcript(), self._targeting(addresses)
        try:
            finished = await self._run_plan(transcript, "-detailed-exitcode", *targets)
        except BackendError:
            return False
        # A target that matches nothing gives no changes too, so each must be seen being read.
        return not finished.code and transcript.refreshed.issuperset(addresses)

    async def require_free_state(self) -> None:
        """Wait for the state's lock as an apply does, and raise if the last plan is stale.

        This is for a change that is made outside the state, and so wouldn't do either itself.
        """
        program, transcript = self._program, events.Transcript()
        nothing = ("-refresh=false", "-target=terraform_data.driftgate_nothing")
        flags = ("-json", "-input=false", program.lock_wait, *program.var_files, *nothing)
        await program.run("plan", *flags, on_line=transcript.feed)
        if locked := events.state_lock_message(transcript.errors()):
            raise BackendError(self._redactor.text(locked))
        await self.other_writers.require_none()

    def _targeting(self, only: Sequence[str]) -> list[str]:
        """Return the `-target` flags for these addresses.

        A displayed address may hide a key or name a deposed object, so the real one is taken from
        an earlier plan.
        """
        # An output can't be targeted. The whole root is planned instead.
        if not only or any(address.startswith(("output.", "action.")) for address in only):
            return []
        real = (self._targets.get(address, address.partition(" (deposed ")[0]) for address in only)
        return [f"-target={address}" for address in dict.fromkeys([*real, *self._moves])]

    async def hash_files(self) -> code.Files:
        return await in_thread(code.read_files, self._program.root, self._program.data_dir)

    async def _run_plan(self, transcript: events.Transcript, *flags: str) -> runner.Finished:
        program = self._program
        # A plan writes nothing, and its lock would fail someone else's apply. An apply does lock,
        # and then refuses a plan that was made from an older state.
        usual = ("-json", "-input=false", "-lock=false", *program.var_files)
        return await program.check_workspace() or await program.run(
            "plan", *usual, *flags, on_line=transcript.feed
        )

    async def _make_plan(self, targets: list[str], *, may_init: bool = True) -> code.Files:
        transcript = events.Transcript()
        self._file.unlink(missing_ok=True)
        files = await self.hash_files()
        async with self.other_writers.excluded():
            finished = await self._run_plan(transcript, f"-out={self._file}", *targets)
        if not finished.code:
            return files
        # No plan lists a data source that moves with its module.
        if missing := [flag for flag in transcript.missing_targets() if flag not in targets]:
            return await self._make_plan([*targets, *missing], may_init=may_init)
        if not may_init or not transcript.needs_init(finished.stderr):
            raise await self._failures.of_step(
                "plan", transcript.errors() or finished.stderr or transcript.said()
            )
        await self._init()
        return await self._make_plan(targets, may_init=False)

    async def _init(self) -> None:
        initialised = await self._program.init()
        if initialised.code:
            raise await self._failures.of_step("init", initialised.stderr)
