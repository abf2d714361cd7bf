"""The preview of an upgrade: what it does to the release, and to each of its objects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from driftgate_adapters.backends.helm import leftovers
from driftgate_adapters.backends.helm.desired import Desired
from driftgate_adapters.backends.helm.rendering import Rendering
from driftgate_adapters.backends.kubernetes import edits, fields
from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.compare import Wanted, resolve
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import KINDS_WITH_DATA, Json, Ref, dig
from driftgate_adapters.backends.kubernetes.scaling import REPLICAS
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_core.model.plan import Action, Cause
from driftgate_core.text import some

_RELEASE_NOTES = {
    Cause.CODE: "git has changed since the release was deployed",
    Cause.OUTSIDE: "the release was changed, and git wasn't",
    Cause.UNKNOWN: "the release differs from git",
}
LIVE_DRIFT = "changed in the cluster, while the release has it as git does"


def _value_edits(old: Any, new: Any, path: tuple[str, ...]) -> Iterator[Edit]:
    """Yield the values that differ by name alone, since any of them may be a secret."""
    if all(isinstance(side, dict | None) for side in (old, new)) and (old or new):
        old, new = old or {}, new or {}
        for key in sorted({*old, *new}):
            if key not in old or key not in new or old[key] != new[key]:
                yield from _value_edits(old.get(key), new.get(key), (*path, key))
    elif new is None:
        yield Edit(path, "set in the release only", None)
    else:
        yield Edit(path, None if old is None else "as in the release", "as in git")


@dataclass(frozen=True, repr=False)
class Preview:
    cluster: Cluster
    release: Ref
    git: Rendering
    # None if there is no release.
    recorded: Rendering | None
    desired: Desired
    cause: Cause

    def _release_write(self, shown: Sequence[Write]) -> Write:
        git, old, desired = self.git, self.recorded, self.desired
        if old is None:
            chart = [Edit(("chart",), None, git.chart)]
            notes = ["it is missing"]
            return Write(
                self.release, Action.CREATE, None, None, chart, self.cause, notes, "install"
            )
        changed = [Edit(("chart",), old.chart, git.chart)] if old.chart != git.chart else []
        if old.values != git.values:
            changed += _value_edits(old.values, git.values, ("values",))
        unshown = desired.differing - {self.cluster.address(write.ref) for write in shown}
        for name, addresses in (("manifest", unshown), ("hook", desired.differing_hooks)):
            changed += (
                Edit((name, each), "as in the release", "as in git") for each in sorted(addresses)
            )
        notes = [_RELEASE_NOTES[self.cause]]
        return Write(self.release, Action.UPDATE, None, None, changed, self.cause, notes, "upgrade")

    async def writes(self, compared: Sequence[Write]) -> tuple[list[Write], list[str]]:
        """Return all the upgrade's writes, and the objects that leave the release but stay.

        `compared` are the differences between git and the cluster.
        """
        writes = [self._explained(write) for write in compared]
        recorded = await resolve(self.cluster, self.recorded.objects if self.recorded else [])
        staying = []
        for ref in recorded.objects:
            address = self.cluster.address(ref)
            if address in self.desired.objects or not (live := await self.cluster.get(ref)):
                continue
            if leftovers.is_kept(live):
                staying.append(address)
            else:
                notes = ["the release has it, and git doesn't"]
                writes.append(Write(ref, Action.DELETE, live, None, [], self.cause, notes))
        return [self._release_write(writes), *writes], staying

    def _explained(self, write: Write) -> Write:
        """Return the write with its cause, and without the values that are generated for it."""
        address = self.cluster.address(write.ref)
        if address not in self.desired.differing:
            return replace(write, cause=Cause.OUTSIDE, notes=[*write.notes, LIVE_DRIFT])
        by_hand = write.cause is Cause.OUTSIDE
        cause = Cause.BOTH if by_hand and self.cause is Cause.CODE else self.cause
        notes = [*write.notes, *(["also changed in the cluster"] if by_hand else [])]
        real, masked = self.desired.objects[address], self.desired.masked[address]

        def without_new_values(edit: Edit) -> Edit:
            shown = edits.value_at(masked, edit.path)
            return edit if shown == edits.value_at(real, edit.path) else replace(edit, after=shown)

        changed = list(map(without_new_values, write.edits))
        wanted = write.wanted if write.action is Action.UPDATE else masked
        return replace(write, cause=cause, notes=notes, edits=changed, wanted=wanted)

    def hooks(self) -> dict[str, Json]:
        """Return the hooks that it runs, by address."""
        operation = "upgrade" if self.recorded else "install"
        hooks = self.desired.masked_hooks.items()
        return {address: hook for address, hook in hooks if leftovers.runs(hook, operation)}

    async def emptied_by_hooks(self) -> list[str]:
        """Return the objects with data that Helm deletes and makes again, as they are hooks."""
        anew = filter(leftovers.is_made_anew, self.hooks().values())
        found = await resolve(self.cluster, [it for it in anew if it["kind"] in KINDS_WITH_DATA])
        return [self.cluster.address(ref) for ref in found.objects if await self.cluster.get(ref)]

    async def also_overwritten(self, declared: Mapping[Ref, Json], wanted: Wanted) -> str:
        """Return a sentence on the fields that aren't drift, but that Helm sets all the same."""
        recorded = (
            await resolve(self.cluster, self.recorded.objects if self.recorded else [])
        ).objects
        names: list[str] = []
        for ref, item in declared.items():
            if not (live := await self.cluster.get(ref)):
                continue
            fixed = await wanted(live, item)
            forced = [
                edit.short_field
                for edit in edits.between(fixed, fields.wanted(fixed, item, ()))
                if edit.after and edit.before is not None
            ]
            if dig(recorded.get(ref), *REPLICAS) is not None and dig(item, *REPLICAS) is None:
                forced.append("spec.replicas")
            names += (f"{self.cluster.address(ref)} {field}" for field in forced)
        return f"Helm may also reset {some(sorted(names), 3)}." if names else ""
