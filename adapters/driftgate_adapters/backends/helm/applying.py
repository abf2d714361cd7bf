"""Applying a plan to a release, and verifying it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from driftgate_adapters.backends.helm import clashes
from driftgate_adapters.backends.helm.chart import Source
from driftgate_adapters.backends.helm.post_renderer import Pinned
from driftgate_adapters.backends.helm.program import Helm, NoRelease, Revision
from driftgate_adapters.backends.kubernetes import edits, settling
from driftgate_adapters.backends.kubernetes.applying import Applier
from driftgate_adapters.backends.kubernetes.objects import Json, Ref
from driftgate_adapters.backends.kubernetes.plans import Draft
from driftgate_adapters.backends.kubernetes.writes import Write, Writer
from driftgate_core.errors import BackendError, Unsettled
from driftgate_core.model.plan import Action
from driftgate_core.model.proposal import Step
from driftgate_core.ports.backend import Journal, VerifyResult


@dataclass(kw_only=True)
class ThroughHelm(Draft):
    # The objects of the revision that Helm makes.
    declared: Mapping[Ref, Json]


@dataclass(kw_only=True)
class Rollback(ThroughHelm):
    # The revision that it goes back to.
    revision: int


@dataclass(kw_only=True)
class Upgrade(ThroughHelm):
    source: Source
    # None if Helm's own rendering will do, since no generated value has to be kept.
    pinned: Pinned | None
    # Compares a revision's objects with the cluster.
    compare: Callable[[int], Awaitable[list[Write]]]


@dataclass(frozen=True)
class HelmApplier:
    """Applies one plan: an upgrade or a rollback through Helm, and anything else directly."""

    helm: Helm
    release: Ref
    # The release's latest revision when the plan was made. None if there was no release.
    checked: Revision | None
    direct: Applier
    # The field manager of that revision's server-side apply, if it made one.
    deployer: str | None
    # Reads the objects of the last revision that succeeded.
    last_working: Callable[[], Awaitable[Mapping[Ref, Json]]]

    async def _latest(self) -> Revision | None:
        try:
            return (await self.helm.history())[-1]
        except NoRelease:
            return None

    async def apply(self, journal: Journal) -> None:
        if await self._latest() != self.checked:
            raise BackendError(
                "Nothing was changed: the release is no longer as it was planned. Scan again."
            )
        draft = self.direct.draft
        if not isinstance(draft, Rollback | Upgrade):
            await self.direct.apply(journal)
            return
        addresses = [self.direct.cluster.address(write.ref) for write in draft.writes]
        for address in addresses:
            journal.step(address, Step.STARTED)
        lines = await self._undo_clashes(draft, journal)
        if isinstance(draft, Rollback):
            journal.output("\n".join([*lines, await self.helm.roll_back(draft.revision)]))
            if draft.inverse:
                journal.undo_with(draft.inverse)
        else:
            await self._upgrade(draft, journal, addresses, lines)
        for address in addresses:
            journal.step(address, Step.DONE)

    async def _send(self, write: Write, deployer: str | None, failure: str) -> None:
        """Write to the cluster without Helm. `failure` begins the error's text."""
        try:
            await Writer(self.direct.cluster, self.direct.timeout).send(write, deployer)
        except BackendError as error:
            raise BackendError(f"{failure}: {error}") from None

    async def _undo_clashes(self, draft: ThroughHelm, journal: Journal) -> list[str]:
        """Undo the hand edits that Helm can't, and return a line of output for each object."""
        cluster, lines = self.direct.cluster, []
        clashing = await clashes.find(cluster, draft.writes, draft.declared)
        for write in clashes.undoing(clashing, await self.last_working()) if clashing else ():
            address = cluster.address(write.ref)
            failure = (
                f"Helm wasn't run. It can't write over the edits to {address}, and undoing them "
                "failed"
            )
            await self._send(write, self.deployer, failure)
            lines.append(f"{address}: undid the edits that Helm couldn't write over")
            journal.output("\n".join(lines))
        return lines

    async def _upgrade(
        self, draft: Upgrade, journal: Journal, addresses: list[str], lines: list[str]
    ) -> None:
        is_installed = self.checked and self.checked.status != "uninstalled"
        after = self.checked.number if self.checked and is_installed else None
        try:
            await self.helm.upgrade(draft.source.chart, draft.source.values, draft.pinned, after)
        except BackendError as error:
            latest = await self._latest()
            if latest is None or latest == self.checked:
                for address in addresses:
                    journal.step(address, Step.FAILED)
                raise BackendError(f"Helm made no new revision. {error}") from None
            journal.step(self.direct.cluster.address(self.release), Step.FAILED)
            way_out = "Correct the cause, and scan again."
            if draft.inverse:
                journal.undo_with(draft.inverse)
                way_out = f"A revert goes back to revision {after}."
            raise BackendError(
                f"Revision {latest.number} is {latest.status}, and some of its objects and hooks "
                f"may have been applied. {way_out}\n{error}"
            ) from None
        if draft.inverse:
            journal.undo_with(draft.inverse)
        lines = [*lines, f"Helm deployed revision {self._expected}."]
        journal.output("\n".join(lines))
        for address in await self._mend(draft):
            lines.append(f"{address}: undid the edits that Helm had left")
        journal.output("\n".join(lines))

    async def _mend(self, draft: Upgrade) -> list[str]:
        """Make the planned edits that Helm didn't, such as removing what a person had added."""
        cluster, mended = self.direct.cluster, []
        planned = {write.ref: write.edits for write in draft.writes}
        deployer = "helm" if await self.helm.applies_server_side(self._expected) else None
        for write in await draft.compare(self._expected):
            is_planned = all(
                edits.overlaps(edit, planned.get(write.ref, ())) for edit in write.edits
            )
            if write.action is not Action.UPDATE or not is_planned:
                continue
            address = cluster.address(write.ref)
            failure = f"Revision {self._expected} is deployed, but {address} still differs"
            await self._send(write, deployer, failure)
            mended.append(address)
        return mended

    @property
    def _expected(self) -> int:
        return self.checked.number + 1 if self.checked else 1

    async def verify(self) -> VerifyResult:
        direct = self.direct
        if not isinstance(direct.draft, Rollback | Upgrade):
            return await direct.verify()
        # The release itself isn't a Kubernetes object, so it can't be waited for.
        objects = [write for write in direct.draft.writes if write.ref != self.release]
        note = await settling.wait_for(direct.cluster, objects, direct.timeout)
        latest = (await self.helm.history())[-1]
        if latest.number != self._expected:
            raise Unsettled(f"The release is at revision {latest.number}, not at {self._expected}.")
        if latest.status != "deployed":
            raise Unsettled(f"The release is {latest.status}.")
        return VerifyResult(note)
