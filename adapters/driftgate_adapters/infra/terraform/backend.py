"""Plan and apply, for a live root or a captured plan."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from driftgate_adapters import process
from driftgate_adapters.infra.files import off_the_loop
from driftgate_adapters.infra.settings import Provisions
from driftgate_adapters.infra.terraform import (
    code,
    document,
    events,
    narrow,
    reader,
    secrets,
    survey,
)
from driftgate_adapters.infra.terraform.captured import Captured
from driftgate_adapters.infra.terraform.changes import Describer
from driftgate_adapters.infra.terraform.program import Program
from driftgate_adapters.infra.terraform.settings import TerraformSettings
from driftgate_core.errors import BackendError, NoPlan
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Action, Change, Plan
from driftgate_core.model.proposal import Step
from driftgate_core.model.survey import Survey
from driftgate_core.ports import Journal, Session
from driftgate_core.text import clip

_LONGEST_ERROR = 6000
_WITHHELD = "The output is withheld: the state couldn't be read to learn its new secrets."


class TerraformBackend:
    def __init__(self, settings: TerraformSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        settings, provisions = self._settings, self._provisions
        if settings.path is None:
            yield Captured(settings, provisions)
            return
        program = Program(settings, settings.path, provisions)
        async with process.scratch() as folder:
            yield _Live(program, folder / "plan", provisions)


class _Live(Session):
    def __init__(self, program: Program, plan_file: Path, provisions: Provisions) -> None:
        self._program, self._file = program, plan_file
        self._digest, self._security = provisions.digest, provisions.security
        self._settings, self._redactor = program.settings, program.redactor
        self.reading: survey.Reading | None = None
        self._whole: survey.Reading | None = None
        self._targets: dict[str, str] = {}
        self._checked_out = False
        # What the last apply changed, if that can be looked at alone.
        self._applied: Sequence[str] = ()

    async def _get_ready(self) -> None:
        if self._settings.git and not self._checked_out:
            await self._init()
            self._program.require_lasting_state()
            self._checked_out = True

    async def plan_narrowly(self, reviewed: Plan) -> Plan | None:
        if not reviewed.shortcut:
            return None
        await self._get_ready()
        # New code may add what the reviewed changes go with, so people should see it whole.
        if not reviewed.shortcut.startswith(
            narrow.of_code([await self._hash_files()], self._digest)
        ):
            return None
        try:
            plan = (await self._plan(reviewed.addresses, may_narrow=True)).survey.plan
        except BackendError:
            # Some roots can only be planned whole. Any other fault will show again there.
            return None
        return plan if plan and plan.shortcut == reviewed.shortcut else None

    async def shows_applied(self) -> bool:
        """A target that matches nothing gives no changes too, so each must be seen being read."""
        if not self._applied:
            return False
        transcript, targets = events.Transcript(), self._targeting(self._applied)
        ended = await self._run_plan(transcript, "-detailed-exitcode", *targets)
        return not ended.code and transcript.refreshed.issuperset(self._applied)

    async def plan(self, only: Sequence[str] = ()) -> Survey:
        """A part comes after the whole, which has the root's conditions, secrets and triggers."""
        if not only or self._whole is None:
            self._whole = await self._plan((), may_narrow=True)
        if not only:
            return self._whole.survey
        wanted = list(only)
        while True:
            part = (await self._plan(wanted)).survey
            inside = {*wanted, *(change.address for change in part.changes)}
            # Once its trigger was applied without it, nothing would ask for the replacement again.
            following = {it for each in inside for it in self._whole.sets_off.get(each, ())}
            if following <= inside:
                return replace(part, plan=part.plan and replace(part.plan, only=tuple(only)))
            wanted += sorted(following - inside)

    async def _plan(self, only: Sequence[str], *, may_narrow: bool = False) -> survey.Reading:
        program, settings = self._program, self._settings
        self.reading = None
        await self._get_ready()
        targets = self._targeting(only)
        before = await self._make_plan(targets)
        showing = asyncio.create_task(program.show(str(self._file)))
        try:
            after = await self._hash_files()
        finally:
            shown = await showing
        if shown.code:
            raise await self._failure("show", shown.stderr)
        about = survey.Circumstances(
            tool=program.tool,
            replaceable=settings.replaceable,
            only=tuple(only),
            # Taken on both sides of the plan, so that an edit made during it can't slip through.
            files=(before, after),
            where=(program.tool, settings.workspace, program.backend_files, settings.plain_env()),
            security=self._security,
            may_narrow=may_narrow,
        )
        self.reading = await reader.read(
            shown.stdout, "The plan", about, self._redactor, self._digest
        )
        self._targets |= self.reading.targets
        return self.reading

    def _targeting(self, only: Sequence[str]) -> list[str]:
        """An address as shown may hide a key or name a deposed object. A whole plan knew better."""
        # An output can't be targeted. The whole plan is then the honest one.
        if any(address.startswith(("output.", "action.")) for address in only):
            return []
        real = (self._targets.get(address, address.partition(" (deposed ")[0]) for address in only)
        return [f"-target={address}" for address in real]

    async def _hash_files(self) -> code.Files:
        return await off_the_loop(code.read_files, self._program.root, self._program.data_dir)

    async def _run_plan(self, transcript: events.Transcript, *flags: str) -> process.Finished:
        program = self._program
        usual = ("-json", "-input=false", program.lock_wait, *program.var_files)
        return await program.check_workspace() or await program.run(
            "plan", *usual, *flags, on_line=transcript.feed
        )

    async def _make_plan(self, targets: list[str], *, may_init: bool = True) -> code.Files:
        transcript = events.Transcript()
        self._file.unlink(missing_ok=True)
        files = await self._hash_files()
        ended = await self._run_plan(transcript, f"-out={self._file}", *targets)
        if not ended.code:
            return files
        if not may_init or not transcript.needs_init(ended.stderr):
            raise await self._failure(
                "plan", transcript.errors() or ended.stderr or transcript.said()
            )
        await self._init()
        return await self._make_plan(targets, may_init=False)

    async def _init(self) -> None:
        initialised = await self._program.init()
        if initialised.code:
            raise await self._failure("init", initialised.stderr)

    async def _learn(self, *plan_file: str) -> bool:
        """Learn the secrets in a plan file or, with none, in the state."""
        try:
            shown = await self._program.show(*plan_file)
            secrets.learn_from(self._redactor, document.parse(shown.stdout, "It"))
        except BackendError:
            return False
        return True

    async def _failure(self, step: str, said: str) -> BackendError:
        if locked := events.lock_held(said):
            return BackendError(self._redactor.text(locked))
        program = self._program
        # A plan that ended in an error is often still written, and says which inputs are secret.
        if not (self._file.exists() and await self._learn(str(self._file))):
            secrets.learn_inputs(
                self._redactor, program.root, self._settings.var_files, program.env
            )
            if step != "init":
                await self._learn()
        return self._error(step, said)

    def _error(self, step: str, said: str) -> BackendError:
        words = clip(self._redactor.text(_without_snippets(said).strip()), _LONGEST_ERROR)
        return BackendError(f"{self._program.name} {step} failed: {words or 'it gave no reason.'}")

    async def rewrite(self, addresses: Sequence[str]) -> Rewrite:
        from driftgate_adapters.infra.terraform import accept

        entries = self.reading.entries if self.reading else {}
        return await accept.rewrite(self._program, {each: entries.get(each) for each in addresses})

    def snapshot(self) -> dict[str, str]:
        return self.reading.snapshot if self.reading else {}

    def ignore_rule(self, changes: Sequence[Change]) -> str:
        rules = []
        for change in changes[:3]:
            if change.action in (Action.UPDATE, Action.REPLACE):
                decided = [diff for diff in change.diffs if diff.decided]
                names = {diff.attribute for diff in decided or change.diffs[:1]}
                rule = f"lifecycle {{ ignore_changes = [{', '.join(sorted(names))}] }}"
            else:
                rule = "if something else owns it, a removed block stops managing it"
            rules.append(f"{change.address}:\n  {rule}")
        return "\n".join(["If the difference is expected, ignore it in the code.", *rules])

    async def apply(self, journal: Journal) -> None:
        program = self._program
        if self.reading is None or self.reading.survey.plan is None:
            raise NoPlan
        plan = self.reading.survey.plan
        planned = {change.address: change.action for change in plan.changes}
        # A plan file leaves out ephemeral variables. Older versions refuse any beside one.
        variables = program.var_files if self.reading.version >= (1, 10) else ()
        self.reading = self._whole = None
        self._applied = plan.addresses if plan.shortcut else ()
        name = Describer(self._redactor, self._digest).address
        halves: set[str] = set()

        def on_step(raw: str, step: Step) -> None:
            address = name(raw)
            # A replacement completes twice, and is only half done after the first.
            if step is Step.DONE and planned.get(address) is Action.REPLACE:
                step = Step.DONE if address in halves else Step.STARTED
                halves.add(address)
            journal.step(address, step)

        transcript = events.Transcript(on_step)
        try:
            ended = await program.run(
                "apply",
                "-json",
                "-input=false",
                program.lock_wait,
                *variables,
                str(self._file),
                on_line=transcript.feed,
            )
        finally:
            self._file.unlink(missing_ok=True)
            # An apply can make secrets that no plan knew, and a provisioner can print them.
            known = not transcript.quotes_others or await self._learn()
            journal.output(self._redactor.text(transcript.said()) if known else _WITHHELD)
        if ended.code:
            said = transcript.errors(details=known) or (ended.stderr if known else "")
            locked = events.lock_held(said)
            raise (
                BackendError(self._redactor.text(locked)) if locked else self._error("apply", said)
            )


def _without_snippets(said: str) -> str:
    """Errors in plain text quote lines of code, which can hold anything."""
    return re.sub(r"^[ \t]*\d+: .*\n", "", said, flags=re.M).replace("Error: ", "", 1)
