"""Finding and undoing the changes that no plan shows, for one session."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform import causes, events, listings, reporter, risk, schema
from driftgate_adapters.backends.terraform.added import Added
from driftgate_adapters.backends.terraform.detector import Detection, Detector, Root
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.scratch import ScratchRoot
from driftgate_adapters.backends.terraform.source import Source
from driftgate_adapters.backends.terraform.survey import ParsedPlan
from driftgate_adapters.backends.terraform.undo import Undo, Undoer
from driftgate_adapters.backends.terraform.unplanned import UnplannedChange
from driftgate_adapters.files import in_thread
from driftgate_adapters.process.runner import Finished
from driftgate_core.model.memo import Memo
from driftgate_core.model.plan import Cause
from driftgate_core.model.proposal import Step
from driftgate_core.model.survey import Survey
from driftgate_core.policy.suppressions import ignores


class HandEdits:
    """The hand edits that were found with one whole plan, or with a narrow look."""

    def __init__(
        self,
        program: Program,
        provisions: Provisions,
        whole: ParsedPlan,
        root: Root,
        found: Detection,
        true_causes: Mapping[str, Cause],
    ) -> None:
        self._causes = true_causes
        self.whole, self.root, self._found = whole, root, found
        self._reporter = reporter.Reporter(
            program.tool, provisions.security, program.redactor, provisions.digest
        )
        self._changes = [
            replace(change, obstacle="the plan destroys the resource")
            if change.resource.is_destroyed
            else change
            for change in found.changes
            if not ignores(program.settings.ignore, change.resource.address, change.attribute)
        ]
        # What the scratch root's saved plan does.
        self._undoing: list[Undo] = []

    @classmethod
    async def find(
        cls,
        program: Program,
        provisions: Provisions,
        whole: ParsedPlan,
        remembered: Mapping[str, Memo],
        folder: Path,
        only: Collection[str] | None = None,
    ) -> "HandEdits":
        """With `only`, the plan need have only those resources and their children."""
        types = {each.type for each in whole.resources if each.live}
        schemas = await schema.load(program, types)
        root = Root(
            schemas,
            listings.by_type(whole.resources, schemas),
            await in_thread(Source, program.root, program.data_dir),
            ScratchRoot(program, folder),
        )
        detector = Detector(provisions, program.redactor, root, only)
        found = await detector.detect(whole.resources, remembered)
        true_causes = await causes.find(
            provisions, remembered, whole.resources, whole.survey.changes, schemas, only
        )
        return cls(program, provisions, whole, root, found, true_causes)

    @property
    def _fixes(self) -> list[UnplannedChange]:
        return [change for undo in self._undoing for change in undo.changes]

    async def added_to(self, survey: Survey, only: Collection[str] = ()) -> Survey:
        """Add these changes to the survey, with a plan that undoes those that can be undone."""
        root, whole = self.root, self.whole
        asked = [change for change in self._changes if not only or change.resource.address in only]
        undoer = Undoer(root.scratch, root.schemas, root.listings)
        self._undoing, unfixable = await undoer.plan(
            [change for change in asked if not change.obstacle]
        )
        plan = survey.plan and causes.corrected(survey.plan, self._causes)
        plan = self._reporter.with_fixes(plan, self._fixes, whole.graph, whole.where)
        survey = self._found.added_to(replace(survey, plan=plan and risk.with_way_back(plan)))
        return self._reporter.with_reports(
            survey, [*unfixable, *(change for change in asked if change.obstacle)]
        )

    def snapshot(self) -> dict[str, str]:
        return self._reporter.current_state(self._fixes)

    def found(self) -> dict[str, Added]:
        return self._by_address(self._changes)

    def being_undone(self) -> dict[str, Added]:
        return self._by_address(self._fixes)

    def _by_address(self, changes: Sequence[UnplannedChange]) -> dict[str, Added]:
        groups = reporter.by_address(changes)
        return {address: Added.of(group, self._undoing) for address, group in groups.items()}

    @property
    def found_any(self) -> bool:
        return bool(self._changes)

    @property
    def has_plan(self) -> bool:
        return bool(self._undoing)

    async def show_plan(self) -> str:
        return await self.root.scratch.show_plan()

    def steps_for(self, report: events.OnStep, unfinished: Collection[str]) -> events.OnStep:
        """Return a callback that reports a proxy's steps under its real resource's address.

        Addresses in `unfinished` have more steps to come, so they aren't reported as done.
        """
        owners = {undo.proxy.address: undo.proxy.parent.address for undo in self._undoing}
        failed = set[str]()

        def on_step(proxy: str, step: Step) -> None:
            address = owners.get(proxy)
            if address is None or address in failed:
                return
            if step is Step.FAILED:
                failed.add(address)
            elif step is Step.DONE:
                del owners[proxy]
                if address in unfinished or address in owners.values():
                    return
            report(address, step)

        return on_step

    async def apply(self, transcript: events.Transcript, variables: Sequence[str]) -> Finished:
        self._undoing = []
        return await self.root.scratch.apply(transcript, variables)
