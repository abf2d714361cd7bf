"""Making, testing and delivering a requested patch. The user's own files are never written."""

import re
from collections.abc import Sequence

from driftgate_adapters.backends._shared.env_command import fetch
from driftgate_adapters.backends._shared.patch_kind import PatchKind
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.backends._shared.workspace import Checkout, workspace
from driftgate_adapters.files import in_thread
from driftgate_adapters.patches.accept import Accept
from driftgate_adapters.patches.delivery import Parcel
from driftgate_adapters.patches.proof import PlannedPatch, Settled
from driftgate_adapters.patches.registry import DELIVERIES
from driftgate_adapters.patches.revert import Revert
from driftgate_adapters.patches.trials import Configured, Files, Trials, files_of, for_trial
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import Order
from driftgate_core.model.patch import Patch, Rewrite, Sent
from driftgate_core.text import clip

PLANNED: dict[str, type[PlannedPatch]] = {"accept": Accept, "revert": Revert}


def _require_edits(rewrite: Rewrite) -> None:
    if not rewrite.done:
        reasons = [f"{address}: {why}" for address, why in rewrite.left.items()]
        heading = "none of it can be written into the code.\n" if len(reasons) > 1 else ""
        raise BackendError(heading + clip("\n".join(reasons), 2000))


async def _settled(kind: PlannedPatch | PatchKind[TargetSettings], trials: Trials) -> Settled:
    rewrite = await kind.rewrite(trials.own.target)
    _require_edits(rewrite)
    if isinstance(kind, PlannedPatch):
        settled = await kind.settle(rewrite, trials)
        _require_edits(settled.rewrite)
        return settled
    await in_thread(trials.diff, rewrite)
    async with trials.patched(trials.own, files_of(rewrite)) as copy:
        return Settled(rewrite, *await kind.prove(copy))


async def _stage(checkout: Checkout, files: Files) -> None:
    for path, new in files.items():
        path.write_bytes(new.encode())
    await checkout.clone.git.run("add", "--force", "--", *map(str, files), cwd=checkout.folder)


class Editor:
    def __init__(
        self, target: TargetSettings, provisions: Provisions, every: Sequence[Configured] = ()
    ) -> None:
        """`every` has all the targets, as a patch is proven in each that reads its files."""
        self._target, self._provisions, self._every = target, provisions, every

    async def amend(self, order: Order, addresses: Sequence[str]) -> tuple[Patch, Sent | None]:
        async with workspace(self._target, self._provisions) as space:
            delivery = DELIVERIES[self._target.delivery](self._target, space.provisions)
            trial = for_trial(space.provisions)
            kind = (
                PLANNED[order.action](order.args, addresses, trial)
                if order.action in PLANNED
                else space.target.patch_kind(order, trial)
            )
            others = [each for each in self._every if each.target is not self._target]
            trials = Trials(space, others)
            settled = await _settled(kind, trials)
            rewrite = settled.rewrite
            diff = await in_thread(trials.diff, rewrite)
            if space.checkout:
                await _stage(space.checkout, files_of(rewrite))
            patch = Patch(
                kind.title,
                diff,
                rewrite.done,
                settled.proof,
                settled.proved,
                rewrite.left,
                kind.weakens,
                kind.diffs,
            )
            # Without the line numbers, which move as other commits land.
            suffix = space.provisions.digest(
                sorted(patch.done), re.findall(r"^[-+].*", diff, re.M)
            )[:10]
            name = re.sub(
                r"[^\w-]+", "-", f"{order.action}-{space.provisions.digest.target}-{suffix}"
            )
            return patch, await delivery.send(
                Parcel(patch, name, space.checkout.folder if space.checkout else None)
            )

    async def is_open(self, ticket: str) -> bool:
        provisions = await fetch(self._target, self._provisions)
        return await DELIVERIES[self._target.delivery](self._target, provisions).is_open(ticket)
