"""Making what is stored follow targets and environments through an edit to the configuration."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace

from driftgate_core.messages import renames as words
from driftgate_core.messages.message import Line
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.calendar import Freeze, Frost
from driftgate_core.model.known import (
    Edits,
    KnownConfiguration,
    KnownEnvironment,
    KnownTarget,
    TargetEdit,
)
from driftgate_core.policy import renames
from driftgate_core.policy.freeze import longest
from driftgate_core.ports import Reader
from driftgate_core.workflows import known, moved_freezes, relocation
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.known import Precedence
from driftgate_core.workflows.ledger import Ledger

log = logging.getLogger(__name__)


async def is_due(ctx: Context, reader: Reader) -> bool:
    estate, last = ctx.estate, await reader.configuration()
    if last is None:
        return True
    # A later file with the same targets may still have other channels.
    same = last.fingerprint == estate.fingerprint
    if ctx.outdated.is_set() or (same and estate.version.saved_at <= last.version.saved_at):
        return False
    return await known.precedence(ctx, reader, last) is Precedence.OURS


async def follow(ledger: Ledger) -> None:
    """A target that is being scanned or run keeps its old name until a later call."""
    tx, estate = ledger.tx, ledger.ctx.estate
    if not await is_due(ledger.ctx, tx):
        return
    last = await tx.configuration() or KnownConfiguration()
    unrecorded = {
        name: KnownTarget(name, environment=environment)
        for name, environment in (await tx.names_in_use()).items()
        if name not in estate.targets
    }
    targets = unrecorded | await tx.known_targets()
    edits = renames.compare(targets, last.environments, estate)
    waiting = renames.waiting_for(edits.targets, await _in_use(ledger, edits.targets))
    ready = [edit for edit in edits.targets if not edit.names & waiting]
    environments = _environments_after(ledger, last.environments, edits)
    fingerprint = "" if waiting else estate.fingerprint
    await tx.save_configuration(KnownConfiguration(fingerprint, estate.version, environments))

    news = _News(ledger)
    await _follow_environments(ledger, last.environments, edits.environments, news)
    added = [target for target in edits.added if target.name not in waiting]
    after = _targets_after(targets, ready, added, environments)
    await tx.save_known_targets([it for name, it in after.items() if it != targets.get(name)])
    scanned = {name for name, status in (await tx.statuses()).items() if status.result}
    await relocation.move_state(ledger, ready)
    muted = await relocation.hand_on_mutes(ledger, ready)
    for name, environment in environments.items():
        if environment.renamed_to:
            await tx.rename_environment(name, environment.renamed_to)
    carried = await moved_freezes.carry(ledger, ready)
    for edit in ready:
        await _report(ledger, edit, carried, news)
        if edit.repointed and edit.old.name in scanned:
            await news.add([edit.new.environment], words.repointed(edit.new.name))
    for name, holds in muted.items():
        await news.add([_home(ledger, name)], words.mutes_kept(name, holds))
    await news.post()


async def _in_use(ledger: Ledger, edits: Collection[TargetEdit]) -> set[str]:
    """Each free name's lease is taken until the commit, so that no work starts in between."""
    tx, now = ledger.tx, ledger.now
    names = {name for it in edits if it.renamed or not it.new.removed for name in it.names}
    running = {each.target for each in await tx.holders(names) if not each.state.final}
    taken = {name for name in sorted(names) if not await tx.take_lease(name, "", now, now)}
    return taken | (running & names)


def _environments_after(
    ledger: Ledger, before: Mapping[str, KnownEnvironment], edits: Edits
) -> dict[str, KnownEnvironment]:
    def gone(name: str, last: KnownEnvironment) -> KnownEnvironment:
        to = edits.environments.get(last.renamed_to or name, last.renamed_to)
        return replace(last, removed=True, renamed_to=to)

    configured = ledger.ctx.estate.environments.items()
    return {name: gone(name, each) for name, each in before.items()} | {
        name: KnownEnvironment(each.channels) for name, each in configured
    }


def _targets_after(
    before: Mapping[str, KnownTarget],
    edits: Collection[TargetEdit],
    added: Collection[KnownTarget],
    environments: Mapping[str, KnownEnvironment],
) -> dict[str, KnownTarget]:
    renamed = {edit.old.name: edit.new.name for edit in edits if edit.renamed}
    heirs = {edit.old.name: (edit.new.name, *edit.new.successors) for edit in edits}
    after = {}
    for name, target in before.items():
        if target.removed:
            successors = (heir for it in target.successors for heir in heirs.get(it, (it,)))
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


class _News:
    """One message for each channel, however much has changed."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._lines: dict[str, dict[Line, None]] = {}

    async def add(self, environments: Collection[str], said: Line) -> None:
        for environment in environments:
            for channel in (await self._ledger.rules_for(environment)).channels:
                self._lines.setdefault(channel, {})[said] = None

    async def post(self) -> None:
        for channel, lines in self._lines.items():
            await self._ledger.post([channel], Outgoing(words.notice([*lines])))


async def _follow_environments(
    ledger: Ledger, before: Mapping[str, KnownEnvironment], renamed: Mapping[str, str], news: _News
) -> None:
    for name, last in before.items():
        if new := renamed.get(name):
            frozen = await moved_freezes.rename(ledger, name, new)
            log.info("the environment %s is now called %s", name, new)
            await ledger.audit("environment_renamed", None, note=f"{name} is now {new}")
            await news.add([new], words.environment_renamed(name, new, frozen))
        elif not last.removed and name not in ledger.ctx.estate.environments:
            await ledger.audit("environment_removed", None, note=name)
            frost = (await ledger.tx.frosts()).get(name) or Frost()
            if frozen := longest(ledger.now, frost.ordered):
                await news.add([name], words.environment_removed(name, frozen))


async def _report(
    ledger: Ledger, edit: TargetEdit, carried: Mapping[str, Freeze], news: _News
) -> None:
    old, new = edit.old, edit.new
    for event, note in words.events(edit):
        log.info("%s: %s%s", new.name, event, note and f" ({note})", extra={"target": new.name})
        await ledger.audit(event, new.name, note=note)
    if new.removed:
        for left in await known.leftovers(ledger.tx, [new]):
            await news.add([old.environment], words.leftovers(left))
    elif edit.renamed or edit.moved:
        await news.add([old.environment, new.environment], words.followed(edit))
    if edit.renamed or edit.moved or new.removed:
        for held in await ledger.tx.holders([new.name]):
            for name in edit.heirs if held.state.final else ():
                await news.add([_home(ledger, name)], words.held(name, held))
    for name in carried.keys() & edit.heirs:
        await news.add([old.environment, _home(ledger, name)], words.frozen(name, carried[name]))


def _home(ledger: Ledger, name: str) -> str:
    target = ledger.ctx.estate.targets.get(name)
    return target.environment if target else ""
