"""One session's work on the changes that no plan shows: finding them, and taking them back."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform import events, listings, outside, schema
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.scratch import ScratchRoot
from driftgate_adapters.backends.terraform.source import Source
from driftgate_adapters.backends.terraform.survey import Reading
from driftgate_adapters.backends.terraform.undo import Undo, Undoer
from driftgate_adapters.backends.terraform.unplanned import Unplanned
from driftgate_adapters.backends.terraform.watch import Root, Watch, Watched
from driftgate_adapters.files import off_the_loop
from driftgate_adapters.process.runner import Finished
from driftgate_core.model.proposal import Step
from driftgate_core.model.survey import Survey
from driftgate_core.policy.suppressions import ignores


class HandEdits:
    """As of one whole plan."""

    def __init__(
        self, program: Program, provisions: Provisions, whole: Reading, root: Root, found: Watched
    ) -> None:
        self._whole, self._root, self._found = whole, root, found
        self._reporter = outside.Reporter(
            program.tool, provisions.security, program.redactor, provisions.digest
        )
        self._changes = [
            replace(it, obstacle="the plan destroys the resource")
            if it.resource.is_destroyed
            else it
            for it in found.changes
            if not ignores(program.settings.ignore, it.resource.address, it.attribute)
        ]
        # What the scratch root's saved plan does.
        self._undoing: list[Undo] = []

    @classmethod
    async def find(
        cls, program: Program, provisions: Provisions, whole: Reading, folder: Path
    ) -> "HandEdits":
        types = {each.type for each in whole.resources if each.live}
        schemas = await schema.load(program, types)
        root = Root(
            schemas,
            listings.by_type(whole.resources, schemas),
            await off_the_loop(Source, program.root, program.data_dir),
            ScratchRoot(program, folder),
        )
        found = await Watch(provisions, program.redactor, root).over(whole.resources)
        return cls(program, provisions, whole, root, found)

    @property
    def _fixes(self) -> list[Unplanned]:
        return [change for undo in self._undoing for change in undo.changes]

    async def added_to(self, survey: Survey, only: Collection[str] = ()) -> Survey:
        """The survey with these changes, and with a plan that undoes those that can be undone."""
        root, whole = self._root, self._whole
        asked = [it for it in self._changes if not only or it.resource.address in only]
        undoer = Undoer(root.scratch, root.schemas, root.listings)
        self._undoing, left = await undoer.plan([it for it in asked if not it.obstacle])
        plan = self._reporter.with_fixes(survey.plan, self._fixes, whole.graph, whole.where)
        survey = self._found.added_to(replace(survey, plan=plan))
        return self._reporter.with_reports(survey, [*left, *(it for it in asked if it.obstacle)])

    def snapshot(self) -> dict[str, str]:
        return self._reporter.as_it_stands(self._fixes)

    def why_not_accepted(self) -> dict[str, str]:
        groups = outside.by_address(self._changes)
        return {address: outside.cannot_be_accepted(group) for address, group in groups.items()}

    @property
    def found_any(self) -> bool:
        return bool(self._changes)

    @property
    def has_plan(self) -> bool:
        return bool(self._undoing)

    def steps_for(self, report: events.OnStep, unfinished: Collection[str]) -> events.OnStep:
        """Reports a stand-in's steps as its resource's. The `unfinished` have more to come."""
        owners = {it.stand_in.address: it.stand_in.parent.address for it in self._undoing}
        failed = set[str]()

        def on_step(stand_in: str, step: Step) -> None:
            address = owners.get(stand_in)
            if address is None or address in failed:
                return
            if step is Step.FAILED:
                failed.add(address)
            elif step is Step.DONE:
                del owners[stand_in]
                if address in unfinished or address in owners.values():
                    return
            report(address, step)

        return on_step

    async def apply(self, transcript: events.Transcript, variables: Sequence[str]) -> Finished:
        self._undoing = []
        return await self._root.scratch.apply(transcript, variables)
