"""One session on a root: its plans, and what can be done with each."""

from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from driftgate_adapters.backends._shared.inputs.covered import DigestInputs, around
from driftgate_adapters.backends._shared.inputs.tree import Tree
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform import (
    applying,
    cloud_resources,
    look_index,
    narrow,
    pipeline,
    policy_input,
    remote_state,
    survey,
)
from driftgate_adapters.backends.terraform.hand_edits import HandEdits
from driftgate_adapters.backends.terraform.ignore_rule import ignore_rule
from driftgate_adapters.backends.terraform.inputs import Inputs
from driftgate_adapters.backends.terraform.look import Scope
from driftgate_adapters.backends.terraform.planning import Planner
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.revert.recording import keeping_earlier_values
from driftgate_adapters.backends.terraform.saved_plan import SavedPlan
from driftgate_adapters.files import in_thread
from driftgate_core.errors import BackendError
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Cause, Change, Plan
from driftgate_core.model.restoration import Restoration
from driftgate_core.model.survey import Survey
from driftgate_core.ports.backend import (
    Journal,
    PlanDocuments,
    PlanResult,
    Prepared,
    Session,
    VerifyResult,
)

# A narrow look that is still finding more drift after this many plans gives way to a whole one.
_MOST_PLANS_IN_A_LOOK = 2


class LiveRoot:
    def __init__(
        self, program: Program, folder: Path, provisions: Provisions, exit_stack: AsyncExitStack
    ) -> None:
        self._program, self._folder, self._file = program, folder, folder / "plan"
        self._provisions, self._digest = provisions, provisions.digest
        self._planner = Planner(program, self._file, provisions, exit_stack)
        # The latest whole plan, or a narrow look's, which has the same changes and secrets.
        self._whole: survey.ParsedPlan | None = None
        self._hand_edits: HandEdits | None = None
        self._inputs = Inputs(program, provisions, folder / "account")
        self._covered = DigestInputs()
        self._has_applied = False
        self._newest = SavedPlan(None, None)

    def session(self) -> Session:
        return Session(
            self.plan,
            plan_narrowly=self.plan_narrowly,
            look=self.look,
            plan_documents=self.documents,
            restore=self.restore,
        )

    async def plan_narrowly(self, reviewed: Plan) -> Prepared | None:
        if not reviewed.narrow_digest:
            return None
        self._hand_edits = None
        # New code may add what the reviewed changes go with, so people should see it whole.
        if not await self._has_code_of(reviewed.narrow_digest):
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
        return self._prepared(plan, SavedPlan(parsed, None))

    async def _has_code_of(self, narrow_digest: str) -> bool:
        await self._planner.ensure_ready()
        files = await self._planner.hash_files()
        return narrow_digest.startswith(narrow.of_code([files], self._digest))

    async def look(self, addresses: Sequence[str]) -> PlanResult | None:
        self._whole = self._hand_edits = None
        index = look_index.among(await self._provisions.memory.recall())
        if index is None or not await self._has_code_of(index.basis):
            return None
        scope = Scope(index, addresses)
        for _ in range(_MOST_PLANS_IN_A_LOOK):
            if not (targets := scope.targets()):
                return None
            try:
                parsed, tree, written = await self._plan_with_files(targets)
            except BackendError:
                # Its text may have a secret that only a whole plan finds.
                return None
            if not scope.grow(parsed):
                break
        else:
            return None
        if not scope.is_enough(parsed):
            return None
        # The fix is for all the drift that is known, and the whole root is planned before it runs.
        plan = parsed.survey.plan and replace(parsed.survey.plan, only=(), narrow_digest="")
        parsed = replace(parsed, survey=Survey(plan, parsed.survey.seen & scope.compared))
        hand_edits = await self._start_from(parsed, tree, written, scope.compared)
        result = self._with_inputs(await hand_edits.added_to(parsed.survey))
        result = pipeline.with_knock_ons_of_code(result, parsed, self._program.settings)
        return self._result(result, SavedPlan(parsed, hand_edits))

    async def _start_from(
        self,
        parsed: survey.ParsedPlan,
        tree: Tree,
        written: set[str],
        only: Collection[str] | None = None,
    ) -> HandEdits:
        """Find the plan's hand edits, and make it the plan that partial ones follow."""
        # One reading serves all, since each writes only its own memos.
        remembered = await self._provisions.memory.recall()
        hand_edits = await HandEdits.find(
            self._program, self._provisions, parsed, remembered, self._folder / "copy", only
        )
        if parsed.survey.plan or hand_edits.found_any:
            self._covered = await self._inputs.cover(tree, written)
        if only is None:
            await look_index.remember(self._provisions.memory, remembered, parsed)
        self._whole, self._hand_edits = parsed, hand_edits
        return hand_edits

    def _result(self, found: Survey, saved: SavedPlan) -> PlanResult:
        return PlanResult(found, self._prepared(found.plan, saved) if found.plan else None)

    async def _plan_with_files(
        self, only: Sequence[str]
    ) -> tuple[survey.ParsedPlan, Tree, set[str]]:
        async def make_plan() -> survey.ParsedPlan:
            parsed = await self._planner.plan(only, may_narrow=True)
            self._inputs.uses = parsed.uses
            return parsed

        return await around(make_plan, self._inputs.read_tree)

    def _with_inputs(self, result: Survey) -> Survey:
        return replace(
            result, plan=result.plan and self._covered.added_to(result.plan, self._digest)
        )

    def _prepared(self, plan: Plan, saved: SavedPlan) -> Prepared:
        self._newest = saved
        return Prepared(
            plan,
            apply=partial(self.apply, saved),
            verify=partial(self._verify, saved),
            snapshot=saved.snapshot,
            rewrite=partial(self._rewrite, saved),
            ignore_rule=ignore_rule,
        )

    async def documents(self) -> PlanDocuments:
        """Return the JSON of each plan file that the newest fix would apply."""
        saved, shown = self._newest, []
        if saved.plan:
            finished = await self._program.show(str(self._file))
            if finished.code:
                raise BackendError(f"{self._program.name} show exited with {finished.code}.")
            shown.append(finished.stdout)
        if saved.hand_edits and saved.hand_edits.has_plan:
            shown.append(await saved.hand_edits.show_plan())
        return await policy_input.documents(shown, self._program.redactor)

    async def _verify(self, saved: SavedPlan) -> VerifyResult:
        """Verify the apply with a narrow plan, if that can save a whole one.

        There is nothing to wait for.
        """
        if not (applied := saved.narrow_addresses):
            return VerifyResult()
        return VerifyResult(drift_is_gone=await self._planner.is_unchanged(applied))

    async def plan(self, only: Sequence[str] = ()) -> PlanResult:
        """Plan the root, or only these addresses.

        A partial plan follows a whole one, which has the root's conditions, secrets and triggers.
        """
        whole, hand_edits = self._whole, self._hand_edits
        if not only or whole is None or hand_edits is None:
            self._hand_edits = None
            whole, tree, written = await self._plan_with_files(())
            hand_edits = await self._start_from(whole, tree, written)
        parsed = await self._planner.plan_part(only, whole) if only else whole
        result = parsed.survey if parsed else replace(whole.survey, plan=None)
        result = self._with_inputs(await hand_edits.added_to(result, only))
        if only:
            result = replace(result, plan=result.plan and replace(result.plan, only=tuple(only)))
        else:
            result = await self._with_withdrawn(result)
            result = pipeline.with_knock_ons_of_code(result, whole, self._program.settings)
            links = await in_thread(remote_state.of_root, whole.uses.remote_states, self._program)
            named = await in_thread(
                cloud_resources.of_root, whole.resources, self._program.redactor
            )
            result = replace(result, links=links, cloud_resources=named)
        return self._result(result, SavedPlan(parsed, hand_edits))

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

    async def _rewrite(self, saved: SavedPlan, addresses: Sequence[str]) -> Rewrite:
        from driftgate_adapters.backends.terraform.additions import accepting

        return await accepting.rewrite(self._program, saved, addresses)

    async def restore(self, earlier: str) -> Restoration:
        from driftgate_adapters.backends.terraform.revert.restore import restore

        found = (await self.plan()).survey
        if self._hand_edits is None:
            raise BackendError(f"it can't be planned now. {found.error}")
        return await restore(self._program, self._hand_edits, found, self._digest, earlier)

    async def apply(self, saved: SavedPlan, journal: Journal) -> None:
        self._whole = self._hand_edits = None
        self._has_applied = True
        if saved.hand_edits and saved.hand_edits.has_plan:
            await self._planner.require_free_state()
        journal = await keeping_earlier_values(journal, saved, self._program, self._provisions)
        await applying.apply(self._program, self._file, saved, self._digest, journal)
