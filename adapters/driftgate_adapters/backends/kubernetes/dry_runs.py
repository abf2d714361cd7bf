"""Planning the write for one object by dry runs, and keeping the drift that the server refuses."""

import re
from dataclasses import dataclass

from driftgate_adapters.backends.kubernetes import edits, refusals
from driftgate_adapters.backends.kubernetes.cluster import Cluster, Denied
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import Json, Ref
from driftgate_adapters.backends.kubernetes.writes import Write, patch_for
from driftgate_core.model.plan import Action

# Each costs two dry runs. An object with more edits than this is refused as a whole.
_MOST_TRIED_ALONE = 30


@dataclass(frozen=True)
class Outcome:
    # What a fix can do, and what it can't. One object may have both.
    write: Write | None = None
    blocked: Write | None = None
    refusal: Denied | None = None

    @property
    def drift(self) -> list[Write]:
        return [write for write in (self.write, self.blocked) if write]


async def update(cluster: Cluster, live: Json, wanted: Json) -> Write | None:
    """Plan an update, leaving out what webhooks change on every write."""
    ref = Ref.of(live)
    result = await cluster.write("PATCH", ref, patch_for(live, wanted), dry_run=True)
    if not (changed := edits.between(live, result)):
        return None
    untouched = await cluster.write("PATCH", ref, {}, dry_run=True)
    injected = [edit.path for edit in edits.between(live, untouched)]
    changed = [edit for edit in changed if edit.path not in injected]
    return Write(ref, Action.UPDATE, live, wanted, changed) if changed else None


async def check_replacement(cluster: Cluster, ref: Ref, declared: Json) -> None:
    """Check that the server would delete the old object, and create the new one."""
    # With a body, the server takes a deletion's options only from there.
    await cluster.call("DELETE", await cluster.path(ref), {"dryRun": ["All"]})
    try:
        await cluster.write("POST", ref, declared, dry_run=True)
    except Denied as denied:
        # Its name, port and quota are taken only until the old one goes.
        if denied.status != 409 and not re.search(
            "already allocated|exceeded quota", denied.raw_message
        ):
            raise


async def split(cluster: Cluster, live: Json, wanted: Json, denied: Denied) -> Outcome:
    """Divide a refused update into the edits that the server takes, and those that it doesn't."""
    changed = edits.between(live, wanted)
    write, refused = None, list[Edit]()
    is_hopeless = refusals.lacks_permission(denied) or refusals.is_failure(denied)
    if is_hopeless or len(changed) > _MOST_TRIED_ALONE:
        refused = changed
    else:
        for position, edit in enumerate(changed):
            so_far = edits.undone(wanted, [*refused, *changed[position + 1 :]])
            try:
                write = await update(cluster, live, so_far)
            except Denied as again:
                denied = denied if refused else again
                refused.append(edit)
    if not refused:
        return Outcome(write, refusal=denied)
    rest = edits.undone(wanted, [edit for edit in changed if edit not in refused])
    return Outcome(write, Write(Ref.of(live), Action.UPDATE, live, rest, refused), denied)
