"""Comparing this process's configuration with the one that is recorded in the database."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.autonomy import Record
from driftgate_core.model.known import (
    KnownConfiguration,
    KnownEnvironment,
    KnownTarget,
    Leftovers,
    TargetEdit,
)
from driftgate_core.policy import renames
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.runtime import presence
from driftgate_core.workflows.runtime.context import Context


class Precedence(Enum):
    """Whether this process's configuration is the one that the database should record."""

    OURS = auto()
    SERVER_DIFFERS = auto()
    OLDER = auto()


_ADVICE = {
    Precedence.OURS: "The change takes effect when the scan or run under way on it has ended.",
    Precedence.SERVER_DIFFERS: "Give every server the same configuration, and reload them.",
    Precedence.OLDER: "That came from a newer configuration. Use it, or save this one again.",
}


async def precedence(ctx: Context, reader: Reader, known: KnownConfiguration) -> Precedence:
    """Decide whose configuration counts: the servers' if any is up, and otherwise the newer."""
    if servers := await reader.servers.roles(ctx.clock.now()):
        agreed = all(presence.watching(ctx.estate) in roles for roles in servers.values())
        return Precedence.OURS if agreed else Precedence.SERVER_DIFFERS
    return Precedence.OURS if ctx.estate.version >= known.version else Precedence.OLDER


@dataclass(frozen=True)
class Differences:
    environments: Mapping[str, KnownEnvironment] = field(default_factory=dict)
    # The known targets that this configuration doesn't have.
    absent: Mapping[str, KnownTarget] = field(default_factory=dict)
    # Why each of these configured targets can't be scanned or changed from here yet.
    mismatched: Mapping[str, str] = field(default_factory=dict)
    # Those of them that the database has under another name, or as another real thing.
    misplaced: Collection[str] = ()

    def require_match(self, target: str) -> None:
        if why := self.mismatched.get(target):
            raise Refusal(Code.TARGET_CHANGED, why)


async def differences(ctx: Context, reader: Reader) -> Differences:
    estate, known = ctx.estate, await reader.configuration.get()
    mismatches = await _settings_mismatches(ctx, reader)
    if known is None:
        return Differences(mismatched=mismatches)
    followed = known.fingerprint == estate.fingerprint
    targets = await reader.configuration.targets(only_removed=followed and not estate.unresolved)
    absent = {name: each for name, each in targets.items() if name not in estate.targets}
    if followed:
        return Differences(known.environments, absent, mismatches)
    why = _ADVICE[await precedence(ctx, reader, known)]
    edits = dict(renames.affected(renames.compare(targets, known.environments, estate)))
    mismatched = {name: f"{_recorded_as(name, edit)} {why}" for name, edit in edits.items()}
    return Differences(known.environments, absent, mismatches | mismatched, mismatched.keys())


async def _settings_mismatches(ctx: Context, reader: Reader) -> dict[str, str]:
    """Return why each target's settings differ from its worker's, by target.

    Of the servers that work on a target, the one whose file was saved last counts. It would replace
    a plan made from other settings when it came to run it.
    """
    servers = await reader.servers.settings(ctx.clock.now(), unless=ctx.stamp().digest)
    servers.sort(key=lambda each: each.stamp, reverse=True)
    mismatches = {}
    for name, target in ctx.estate.targets.items() if servers else ():
        role, ours = presence.working(target.environment), ctx.stamp(target)
        worker = next(
            (server for server in servers if role in server.roles and name in server.targets), None
        )
        if worker is None or target.unresolved or worker.targets[name] == ours.digest:
            continue
        if worker.stamp.saved_at <= ours.saved_at:
            mismatches[name] = (
                f"The server has older settings or runbooks for {name}, so a reload is needed. "
                "Give every server this configuration, and send it SIGHUP."
            )
        else:
            mismatches[name] = (
                f"A server has newer settings or runbooks for {name}. Use that configuration "
                "here too, and reload any server that still has this one."
            )
    return mismatches


def _recorded_as(name: str, edit: TargetEdit) -> str:
    if edit.renamed and name == edit.old.name:
        return f"The database has another target under the name {name}."
    if edit.new.removed:
        return f"{name} may be the target that the database has as {edit.old.name}."
    if edit.renamed:
        return f"The database has {name} under the name {edit.old.name}."
    if edit.changes_digests:
        return f"The database has {name} in {edit.old.environment or 'no environment'}."
    return f"The database has other settings for {name}."


async def require_match(ctx: Context, target: str) -> None:
    """Refuse if the database records the target differently from this configuration.

    Its lock, freeze and mutes may be stored under another name, and a run may be under way. This
    opens a write, so that it waits for a rename in progress that didn't see our lease.
    """
    (await ctx.store.write_target(target, lambda tx: differences(ctx, tx))).require_match(target)


async def leftovers(reader: Reader, targets: Collection[KnownTarget]) -> list[Leftovers]:
    """Return what is still stored for these removed targets, omitting those with nothing."""
    if not (names := [each.name for each in targets]):
        return []
    findings = await reader.findings.count_open(names)
    suppressions = Counter(each.target for each in await reader.suppressions.on_targets(names))
    interrupted = {
        proposal.target: proposal
        for proposal in await reader.proposals.locking(names)
        if proposal.state.final
    }
    found = (
        Leftovers(
            target, findings[target.name], suppressions[target.name], interrupted.get(target.name)
        )
        for target in targets
    )
    return [each for each in found if each]


async def records(
    reader: Reader, targets: Collection[str], routine: str | None = None
) -> list[Record]:
    """Return the targets' autonomy records, with suspensions inherited from removed targets."""
    found = {
        (record.target, record.routine): record
        for record in await reader.proposals.track_records(targets, routine)
    }
    successor_names = {
        name: names
        for name, removed in (await reader.configuration.targets(only_removed=True)).items()
        if (names := set(removed.successors).intersection(targets))
    }
    for old in (
        await reader.proposals.track_records(successor_names, routine) if successor_names else ()
    ):
        for name in sorted(successor_names[old.target]) if old.suspended_by else ():
            own = found.get((name, old.routine)) or Record(name, old.routine)
            if not own.verified and not own.suspended_by:
                found[name, old.routine] = replace(own, suspended_by=old.suspended_by)
    return list(found.values())
