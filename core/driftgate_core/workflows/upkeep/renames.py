"""Updating stored state when targets and environments are renamed, moved or removed."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from driftgate_core.messages import renames as rename_text
from driftgate_core.messages.message import Line
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.calendar import FreezeState
from driftgate_core.model.known import (
    Edits,
    KnownConfiguration,
    KnownEnvironment,
    KnownTarget,
    TargetEdit,
)
from driftgate_core.model.proposal import State
from driftgate_core.policy import renames
from driftgate_core.policy.freeze import longest
from driftgate_core.ports.store import Reader, Transaction
from driftgate_core.workflows.runtime import known
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.known import Precedence
from driftgate_core.workflows.runtime.ledger import Ledger
from driftgate_core.workflows.upkeep import moved_freezes, relocation

log = logging.getLogger(__name__)


async def is_due(ctx: Context, reader: Reader) -> bool:
    estate, last = ctx.estate, await reader.configuration.get()
    if last is None:
        return True
    # A later file with the same targets may still have other channels.
    same = last.fingerprint == estate.fingerprint
    if ctx.outdated.is_set() or (same and estate.version.saved_at <= last.version.saved_at):
        return False
    return await known.precedence(ctx, reader, last) is Precedence.OURS


async def follow(ledger: Ledger) -> None:
    """Update the stored state to match the configuration.

    A target that is being scanned or run keeps its old name until a later call.
    """
    tx, estate = ledger.tx, ledger.ctx.estate
    if not await is_due(ledger.ctx, tx):
        return
    last = await tx.configuration.get() or KnownConfiguration()
    unrecorded = {
        name: KnownTarget(name, environment=environment)
        for name, environment in (await tx.configuration.names_in_use()).items()
        if name not in estate.targets
    }
    targets = unrecorded | await tx.configuration.targets()
    edits = renames.compare(targets, last.environments, estate)
    waiting = renames.waiting_for(edits.targets, await _in_use(ledger, edits.targets))
    ready = [edit for edit in edits.targets if not edit.names & waiting]
    added = [target for target in edits.added if target.name not in waiting]
    environments = _environments_after(ledger, last.environments, edits)
    fingerprint = "" if waiting else estate.fingerprint
    await tx.configuration.save(KnownConfiguration(fingerprint, estate.version, environments))

    notice = _ChangeNotice(ledger)
    await _follow_environments(ledger, last.environments, edits.environments, notice)
    await _save_targets(tx, targets, _targets_after(targets, ready, added, environments))
    if ready:
        await _follow_targets(ledger, ready, notice)
    for name, environment in environments.items():
        if environment.renamed_to:
            await tx.configuration.rename_environment(name, environment.renamed_to)
    await notice.post()


async def _in_use(ledger: Ledger, edits: Collection[TargetEdit]) -> set[str]:
    names = {name for edit in edits if edit.renamed or not edit.new.removed for name in edit.names}
    running = {
        proposal.target
        for proposal in await ledger.tx.proposals.locking(names)
        if not proposal.state.final
    }
    return names & {*running, *await ledger.tx.leases.active(ledger.now)}


async def _save_targets(
    tx: Transaction, before: Mapping[str, KnownTarget], after: Mapping[str, KnownTarget]
) -> None:
    """Save the changed targets.

    Successors are kept only where they inherit something, since there can be thousands.
    """
    changed = [target for name, target in after.items() if target != before.get(name)]
    # One that is being given a spare name still has its runs under the old one.
    names = {
        target.name
        for target in changed
        if target.removed and not target.renamed_to and target.name in before
    }
    names -= {run.target for run in await tx.proposals.locking(names)}
    names -= {
        record.target for record in await tx.proposals.track_records(names) if record.suspended_by
    }
    names -= {each.target for each in await tx.proposals.in_state(State.DECLINED, targets=names)}
    await tx.configuration.save_targets(
        [replace(target, successors=()) if target.name in names else target for target in changed]
    )


def _environments_after(
    ledger: Ledger, before: Mapping[str, KnownEnvironment], edits: Edits
) -> dict[str, KnownEnvironment]:
    def gone(name: str, last: KnownEnvironment) -> KnownEnvironment:
        to = edits.environments.get(last.renamed_to or name, last.renamed_to)
        return replace(last, removed=True, renamed_to=to)

    configured = ledger.ctx.estate.environments.items()
    return {name: gone(name, each) for name, each in before.items()} | {
        name: KnownEnvironment(environment.channels) for name, environment in configured
    }


def _targets_after(
    before: Mapping[str, KnownTarget],
    edits: Collection[TargetEdit],
    added: Collection[KnownTarget],
    environments: Mapping[str, KnownEnvironment],
) -> dict[str, KnownTarget]:
    renamed = {edit.old.name: edit.new.name for edit in edits if edit.renamed}
    successor_names = {edit.old.name: (edit.new.name, *edit.new.successors) for edit in edits}
    after = {}
    for name, target in before.items():
        if target.removed:
            successors = (
                current
                for successor in target.successors
                for current in successor_names.get(successor, (successor,))
            )
            environment = environments.get(target.environment) or KnownEnvironment()
            after[name] = replace(
                target,
                environment=environment.renamed_to or target.environment,
                successors=tuple(dict.fromkeys(successors)),
                renamed_to=renamed.get(target.renamed_to, target.renamed_to),
            )
    for old, new in renamed.items():
        after[old] = replace(before[old], removed=True, successors=(new,), renamed_to=new)
    return after | {each.name: each for each in (*(edit.new for edit in edits), *added)}


class _ChangeNotice:
    """Collects the changes into one message for each channel."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._lines: list[tuple[Collection[str], Line]] = []

    def add(self, environment: str, entry: Line) -> None:
        self._lines.append(([environment], entry))

    def about(self, target: str, entry: Line, also: str = "") -> None:
        """Add a line for a configured target's environment, and `also` for its old one."""
        self._lines.append(([self._ledger.ctx.estate.targets[target].environment, also], entry))

    async def post(self) -> None:
        names = {name for environments, _ in self._lines for name in environments}
        channels = {name: (await self._ledger.rules_for(name)).channels for name in names}
        by_channel: defaultdict[str, list[Line]] = defaultdict(list)
        for environments, entry in self._lines:
            for channel in {channel for name in environments for channel in channels[name]}:
                by_channel[channel].append(entry)
        for channel, lines in sorted(by_channel.items()):
            await self._ledger.post([channel], Outgoing(rename_text.notice(lines)))


async def _follow_environments(
    ledger: Ledger,
    before: Mapping[str, KnownEnvironment],
    renamed: Mapping[str, str],
    notice: _ChangeNotice,
) -> None:
    for name, last in before.items():
        if new := renamed.get(name):
            frozen = await moved_freezes.rename(ledger, name, new)
            log.info("the environment %s is now called %s", name, new)
            await ledger.audit("environment_renamed", None, note=f"{name} is now {new}")
            notice.add(new, rename_text.environment_renamed(name, new, frozen))
        elif not last.removed and name not in ledger.ctx.estate.environments:
            await ledger.audit("environment_removed", None, note=name)
            freeze_state = (await ledger.tx.freezes.all()).get(name) or FreezeState()
            if frozen := longest(ledger.now, freeze_state.ordered):
                notice.add(name, rename_text.environment_removed(name, frozen))


async def _follow_targets(
    ledger: Ledger, edits: Sequence[TargetEdit], notice: _ChangeNotice
) -> None:
    tx = ledger.tx
    scanned = {name for name, status in (await tx.statuses.all()).items() if status.result}
    await relocation.move_state(ledger, edits)
    muted = await relocation.copy_mutes_to_successor(ledger, edits)
    carried = await moved_freezes.carry(ledger, edits)
    for edit in edits:
        name = edit.new.name
        for event, note in rename_text.events(edit):
            log.info("%s: %s%s", name, event, note and f" ({note})", extra={"target": name})
            await ledger.audit(event, name, note=note)

    for edit in (each for each in edits if not each.new.removed):
        if edit.renamed or edit.moved:
            notice.about(edit.new.name, rename_text.followed(edit), also=edit.old.environment)
        if edit.repointed and edit.old.name in scanned:
            notice.about(edit.new.name, rename_text.repointed(edit.new.name))
    by_name = {edit.new.name: edit for edit in edits}
    for leftovers in await known.leftovers(tx, [edit.new for edit in edits if edit.new.removed]):
        notice.add(leftovers.target.environment, rename_text.leftovers(leftovers))
    for run in await tx.proposals.locking(by_name):
        for name in (
            by_name[run.target].successor_names if run.state.final and run.target in by_name else ()
        ):
            notice.about(name, rename_text.held(name, run))
    for name, freeze in carried.items():
        notice.about(name, rename_text.frozen(name, freeze), also=freeze.source)
    for name, suppressions in muted.items():
        notice.about(name, rename_text.mutes_kept(name, suppressions))
