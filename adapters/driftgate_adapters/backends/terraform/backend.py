"""Plan and apply, for a live root or a captured plan."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from driftgate_adapters import locks
from driftgate_adapters.backends._shared.inputs.covered import DigestInputs, around
from driftgate_adapters.backends._shared.inputs.tree import Tree
from driftgate_adapters.backends._shared.observe_only import observe_only_session
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform import (
    code,
    document,
    events,
    narrow,
    reader,
    secrets,
    survey,
)
from driftgate_adapters.backends.terraform.captured import CapturedPlan
from driftgate_adapters.backends.terraform.changes import Describer
from driftgate_adapters.backends.terraform.hand_edits import HandEdits
from driftgate_adapters.backends.terraform.inputs import Inputs
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.settings import TerraformSettings
from driftgate_adapters.backends.terraform.source import Source
from driftgate_adapters.files import in_thread
from driftgate_adapters.process import runner
from driftgate_core.errors import BackendError, NoPlan
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.model.proposal import Step
from driftgate_core.model.survey import Survey
from driftgate_core.ports.backend import Journal, PlanResult, Prepared, Session, VerifyResult
from driftgate_core.text import clip

_LONGEST_ERROR = 6000
_WITHHELD = "The output is withheld: it may have new secrets, and the state couldn't be read."


class TerraformBackend:
    def __init__(self, settings: TerraformSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        settings, provisions = self._settings, self._provisions
        if settings.path is None:
            yield observe_only_session(CapturedPlan(settings, provisions).scan)
            return
        program = Program(settings, settings.path, provisions)
        async with runner.scratch() as folder, AsyncExitStack() as exit_stack:
            root = _LiveRoot(program, folder, provisions, exit_stack)
            yield Session(root.plan, plan_narrowly=root.plan_narrowly)


@dataclass(frozen=True)
class _SavedPlan:
    """The files that one plan saved for its apply."""

    # The root's parsed plan file. None where only hand edits are to be undone.
    parsed: survey.ParsedPlan | None
    # None for a narrow plan, which doesn't look for hand edits.
    hand_edits: HandEdits | None

    @property
    def plan(self) -> Plan | None:
        return self.parsed.survey.plan if self.parsed else None

    @property
    def narrow_addresses(self) -> list[str]:
        """The changed addresses, if a narrow plan can verify them afterwards."""
        plan, has_hand_edits = self.plan, self.hand_edits and self.hand_edits.found_any
        return plan.addresses if plan and plan.narrow_digest and not has_hand_edits else []

    def snapshot(self) -> dict[str, str]:
        planned = self.parsed.snapshot if self.parsed else {}
        return planned | (self.hand_edits.snapshot() if self.hand_edits else {})


class _LiveRoot:
    def __init__(
        self, program: Program, folder: Path, provisions: Provisions, exit_stack: AsyncExitStack
    ) -> None:
        self._program, self._folder, self._file = program, folder, folder / "plan"
        self._provisions, self._exit_stack = provisions, exit_stack
        self._digest, self._security = provisions.digest, provisions.security
        self._settings, self._redactor = program.settings, program.redactor
        self._whole: survey.ParsedPlan | None = None
        self._targets: dict[str, str] = {}
        self._hand_edits: HandEdits | None = None
        self._inputs = Inputs(program, provisions, folder / "account")
        self._covered = DigestInputs()
        self._is_ready = self._has_applied = False

    async def _ensure_ready(self) -> None:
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
            raise await self._failure("get", fetched.stderr)

    async def plan_narrowly(self, reviewed: Plan) -> Prepared | None:
        if not reviewed.narrow_digest:
            return None
        self._hand_edits = None
        await self._ensure_ready()
        # New code may add what the reviewed changes go with, so people should see it whole.
        if not reviewed.narrow_digest.startswith(
            narrow.of_code([await self._hash_files()], self._digest)
        ):
            return None
        try:
            parsed, tree, written = await self._plan_with_files(reviewed.addresses)
        except BackendError:
            # Some roots can only be planned whole. Any other fault will show again there.
            return None
        plan = parsed.survey.plan
        if plan is None or plan.narrow_digest != reviewed.narrow_digest:
            return None
        plan = (await self._inputs.cover(tree, written)).added_to(plan, self._digest)
        return self._prepared(plan, _SavedPlan(parsed, None))

    async def _plan_with_files(
        self, only: Sequence[str]
    ) -> tuple[survey.ParsedPlan, Tree, set[str]]:
        async def make_plan() -> survey.ParsedPlan:
            parsed = await self._plan(only, may_narrow=True)
            self._inputs.uses = parsed.uses
            return parsed

        return await around(make_plan, self._inputs.read_tree)

    def _with_inputs(self, result: Survey) -> Survey:
        return replace(
            result, plan=result.plan and self._covered.added_to(result.plan, self._digest)
        )

    def _prepared(self, plan: Plan, saved: _SavedPlan) -> Prepared:
        return Prepared(
            plan,
            apply=partial(self.apply, saved),
            verify=partial(self._verify, saved),
            snapshot=saved.snapshot,
            rewrite=partial(self._rewrite, saved),
            ignore_rule=_ignore_rule,
        )

    async def _verify(self, saved: _SavedPlan) -> VerifyResult:
        """Verify the apply with a narrow plan, if that can save a whole one.

        There is nothing to wait for.
        """
        if not (applied := saved.narrow_addresses):
            return VerifyResult()
        transcript, targets = events.Transcript(), self._targeting(applied)
        try:
            finished = await self._run_plan(transcript, "-detailed-exitcode", *targets)
        except BackendError:
            return VerifyResult()
        # A target that matches nothing gives no changes too, so each must be seen being read.
        return VerifyResult(
            drift_is_gone=not finished.code and transcript.refreshed.issuperset(applied)
        )

    async def plan(self, only: Sequence[str] = ()) -> PlanResult:
        """Plan the root, or only these addresses.

        A partial plan follows a whole one, which has the root's conditions, secrets and triggers.
        """
        if not only or self._whole is None or self._hand_edits is None:
            self._hand_edits = None
            self._whole, tree, written = await self._plan_with_files(())
            self._hand_edits = await HandEdits.find(
                self._program, self._provisions, self._whole, self._folder / "copy"
            )
            if self._whole.survey.plan or self._hand_edits.found_any:
                self._covered = await self._inputs.cover(tree, written)
        whole, hand_edits = self._whole, self._hand_edits
        parsed = await self._plan_part(only, whole) if only else whole
        result = parsed.survey if parsed else replace(whole.survey, plan=None)
        result = self._with_inputs(await hand_edits.added_to(result, only))
        if only:
            result = replace(result, plan=result.plan and replace(result.plan, only=tuple(only)))
        else:
            result = await self._with_withdrawn(result)
        saved = _SavedPlan(parsed, hand_edits)
        return PlanResult(result, self._prepared(result.plan, saved) if result.plan else None)

    async def _plan_part(
        self, only: Sequence[str], whole: survey.ParsedPlan
    ) -> survey.ParsedPlan | None:
        # Targeting a resource that has only a hand edit would pull in its dependencies for nothing.
        planned = {change.address for change in whole.survey.changes}
        wanted = [address for address in only if address in planned]
        if not wanted:
            return None
        while True:
            part = await self._plan(wanted)
            inside = {*wanted, *(change.address for change in part.survey.changes)}
            # Once its trigger was applied without it, nothing would ask for the replacement again.
            following = {triggered for each in inside for triggered in whole.triggers.get(each, ())}
            if following <= inside:
                return part
            wanted += sorted(following - inside)

    async def _with_withdrawn(self, result: Survey) -> Survey:
        """Count code-only findings as seen, so that they close once the code drops the address."""
        findings = await self._provisions.memory.open_findings()
        withdrawn = {
            finding.address
            for finding in findings
            if isinstance(finding.subject, Change)
            and finding.subject.cause in (Cause.CODE, Cause.KNOCK_ON)
            and not finding.weakens
        }
        # After an apply, or if the plan has no address at all, only what was really seen counts.
        if self._has_applied or not result.seen:
            return result
        return replace(result, seen=result.seen | withdrawn)

    async def _plan(self, only: Sequence[str], *, may_narrow: bool = False) -> survey.ParsedPlan:
        program, settings = self._program, self._settings
        await self._ensure_ready()
        targets = self._targeting(only)
        before = await self._make_plan(targets)
        showing = asyncio.create_task(program.show(str(self._file)))
        try:
            after = await self._hash_files()
        finally:
            shown = await showing
        if shown.code:
            raise await self._failure("show", shown.stderr)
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
        return parsed

    def _targeting(self, only: Sequence[str]) -> list[str]:
        """Return the `-target` flags for these addresses.

        A displayed address may hide a key or name a deposed object, so the real one is taken from
        an earlier plan.
        """
        # An output can't be targeted. The whole root is planned instead.
        if any(address.startswith(("output.", "action.")) for address in only):
            return []
        real = (self._targets.get(address, address.partition(" (deposed ")[0]) for address in only)
        return [f"-target={address}" for address in real]

    async def _hash_files(self) -> code.Files:
        return await in_thread(code.read_files, self._program.root, self._program.data_dir)

    async def _run_plan(self, transcript: events.Transcript, *flags: str) -> runner.Finished:
        program = self._program
        usual = ("-json", "-input=false", program.lock_wait, *program.var_files)
        return await program.check_workspace() or await program.run(
            "plan", *usual, *flags, on_line=transcript.feed
        )

    async def _make_plan(self, targets: list[str], *, may_init: bool = True) -> code.Files:
        transcript = events.Transcript()
        self._file.unlink(missing_ok=True)
        files = await self._hash_files()
        finished = await self._run_plan(transcript, f"-out={self._file}", *targets)
        if not finished.code:
            return files
        if not may_init or not transcript.needs_init(finished.stderr):
            raise await self._failure(
                "plan", transcript.errors() or finished.stderr or transcript.said()
            )
        await self._init()
        return await self._make_plan(targets, may_init=False)

    async def _init(self) -> None:
        initialised = await self._program.init()
        if initialised.code:
            raise await self._failure("init", initialised.stderr)

    async def _learn_secrets(self, *plan_file: str) -> bool:
        """Learn the secrets in a plan file or, with none, in the state."""
        try:
            shown = await self._program.show(*plan_file)
            secrets.learn_from(self._redactor, document.parse(shown.stdout, "It"))
        except BackendError:
            return False
        return True

    async def _failure(self, step: str, output: str) -> BackendError:
        if locked := events.state_lock_message(output):
            return BackendError(self._redactor.text(locked))
        program = self._program
        # A plan that ended in an error is often still written, and says which inputs are secret.
        if not (self._file.exists() and await self._learn_secrets(str(self._file))):
            secrets.learn_inputs(
                self._redactor, program.root, self._settings.var_files, program.env
            )
            if step not in ("init", "get"):
                await self._learn_secrets()
        return self._error(step, output)

    def _error(self, step: str, output: str) -> BackendError:
        reason = clip(self._redactor.text(_without_snippets(output).strip()), _LONGEST_ERROR)
        return BackendError(f"{self._program.name} {step} failed: {reason or 'it gave no reason.'}")

    async def _rewrite(self, saved: _SavedPlan, addresses: Sequence[str]) -> Rewrite:
        from driftgate_adapters.backends.terraform import accept

        entries = saved.parsed.entries if saved.parsed else {}
        refused = saved.hand_edits.why_not_accepted() if saved.hand_edits else {}
        rejected = {address: refused[address] for address in addresses if address in refused}
        asked = {each: entries.get(each) for each in addresses if each not in rejected}
        rewritten = await accept.rewrite(self._program, asked)
        return replace(rewritten, left={**rewritten.left, **rejected})

    async def apply(self, saved: _SavedPlan, journal: Journal) -> None:
        program, plan = self._program, saved.plan
        undo = saved.hand_edits if saved.hand_edits and saved.hand_edits.has_plan else None
        if not (plan or undo):
            raise NoPlan
        planned = {change.address: change.action for change in plan.changes} if plan else {}
        # A plan file leaves out ephemeral variables, so the apply is given them again.
        variables = program.var_files
        self._whole = self._hand_edits = None
        self._has_applied = True
        name = Describer(self._redactor, self._digest).address
        half_replaced: set[str] = set()

        def on_step(raw: str, step: Step) -> None:
            address = name(raw)
            # A replacement completes twice, and is only half done after the first.
            if step is Step.DONE and planned.get(address) is Action.REPLACE:
                step = Step.DONE if address in half_replaced else Step.STARTED
                half_replaced.add(address)
            journal.step(address, step)

        transcript, finished = events.Transcript(), runner.Finished(0, "", "")
        try:
            # First, as it was planned against the resources before any other change to them.
            if undo:
                transcript.on_step = undo.steps_for(journal.step, unfinished=planned)
                finished = await undo.apply(transcript, variables)
            if plan and not finished.code:
                transcript.on_step = on_step
                flags = ("-json", "-input=false", program.lock_wait, *variables, str(self._file))
                finished = await program.run("apply", *flags, on_line=transcript.feed)
        finally:
            self._file.unlink(missing_ok=True)
            # An apply can make secrets that no plan knew, and a provisioner can print them.
            secrets_known = not transcript.quotes_others or await self._learn_secrets()
            journal.output(self._redactor.text(transcript.said()) if secrets_known else _WITHHELD)
        if finished.code:
            output = transcript.errors(details=secrets_known) or (
                finished.stderr if secrets_known else ""
            )
            locked = events.state_lock_message(output)
            raise (
                BackendError(self._redactor.text(locked))
                if locked
                else self._error("apply", output)
            )


def _ignore_rule(changes: Sequence[Change]) -> str:
    rules = []
    for change in changes[:3]:
        if change.remembered:
            rule = "if something else adds it, dismiss the finding, or use the target's ignore"
        elif change.action in (Action.UPDATE, Action.REPLACE):
            decided = [diff for diff in change.diffs if diff.decided]
            names = {diff.attribute for diff in decided or change.diffs[:1]}
            rule = f"lifecycle {{ ignore_changes = [{', '.join(sorted(names))}] }}"
        else:
            rule = "if something else owns it, a removed block stops managing it"
        rules.append(f"{change.address}:\n  {rule}")
    return "\n".join(["If the difference is expected, ignore it in the code.", *rules])


def _without_snippets(output: str) -> str:
    """Remove the lines of code that plain-text errors quote, as they may have secrets."""
    return re.sub(r"^[ \t]*\d+: .*\n", "", output, flags=re.M).replace("Error: ", "", 1)
