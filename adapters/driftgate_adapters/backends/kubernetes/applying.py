"""Applying the writes of one plan, and waiting for them to take effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from driftgate_adapters.backends._shared.steps import recorded_step
from driftgate_adapters.backends.kubernetes import restore, settling, watched
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.orphans import removal
from driftgate_adapters.backends.kubernetes.orphans.removal import Removal
from driftgate_adapters.backends.kubernetes.plans import Draft
from driftgate_adapters.backends.kubernetes.writes import Write, Writer
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError, Unsettled
from driftgate_core.ports.backend import Journal, Memory, VerifyResult


@dataclass(frozen=True)
class Applier:
    cluster: Cluster
    # The cluster's identity when the plan was made.
    identity: str
    draft: Draft
    # The field manager that the written fields are handed back to.
    deployer: str | None
    timeout: timedelta
    digest: Digester
    # Where the target's watch learns which writes were driftgate's. None if it has no watch.
    watch_memory: Memory | None

    async def apply(self, journal: Journal) -> None:
        async with watched.recording_writes(self.watch_memory) as written:
            await self._apply(journal, written)

    async def _apply(self, journal: Journal, written: list[str]) -> None:
        cluster, draft = self.cluster, self.draft
        writer = Writer(cluster, self.timeout)
        restore_point, done = restore.RestorePoint(self.identity, cluster.redactor, self.digest), []
        for position, write in enumerate(draft.writes):
            address = write.ref.address(cluster.default_namespace)
            try:
                if isinstance(write, Removal):
                    await self._make_way_for(write, draft.writes[:position])
                with recorded_step(journal, address):
                    result = await writer.send(write, self.deployer)
            except BackendError as error:
                raise BackendError(f"{address}: {error}") from None
            written.append(watched.write_id(write.live, result))
            if write.action.destroys:
                written.append(watched.write_id(write.live, None))
            done.append(f"{address}: {write.verb or write.action}")
            journal.output("\n".join(done))
            if draft.restorable:
                restore_point.add(write, address, result)
            if inverse := draft.inverse or restore_point.order():
                journal.undo_with(inverse)

    async def _make_way_for(self, write: Removal, earlier: Sequence[Write]) -> None:
        """Wait for what may replace the orphan, and for what needs it in order to finish going."""
        if not earlier or not isinstance(earlier[-1], Removal):
            awaited = list(earlier)
        else:
            awaited = [each for each in earlier if removal.must_be_gone_before(each, write)]
        try:
            await settling.wait_for(self.cluster, awaited, self.timeout)
        except Unsettled as error:
            raise BackendError(
                f"It was left alone, as an earlier step didn't finish. {error}"
            ) from None
        await removal.check_again(self.cluster, write, {each.uid for each in earlier})

    async def verify(self) -> VerifyResult:
        return VerifyResult(await settling.wait_for(self.cluster, self.draft.writes, self.timeout))
