"""Keeping a freeze in force when its environment is renamed, or a target leaves it."""

from collections.abc import Collection
from dataclasses import replace

from driftgate_core.model.calendar import Freeze, Frost
from driftgate_core.model.known import TargetEdit
from driftgate_core.policy.freeze import longest, on_target
from driftgate_core.workflows import freeze
from driftgate_core.workflows.ledger import Ledger


async def rename(ledger: Ledger, old: str, new: str) -> Freeze | None:
    """Returns the freeze that is in force under the new name."""
    tx, frosts = ledger.tx, await ledger.tx.frosts()
    for name, frost in frosts.items():
        carried = {
            target: replace(each, source=new) if each.source == old else each
            for target, each in frost.carried.items()
        }
        frosts[name] = replace(frost, carried=carried)
        await tx.save_frost(name, Frost() if name == old else frosts[name])
    before, own = frosts.get(old) or Frost(), frosts.get(new) or Frost()
    ordered = longest(ledger.now, before.ordered, own.ordered)
    merged = Frost(ordered, carried=before.carried | own.carried)
    return await freeze.store(ledger, ledger.ctx.estate.environments[new], merged)


async def carry(ledger: Ledger, edits: Collection[TargetEdit]) -> dict[str, Freeze]:
    """Returns the freezes that targets now have of their own, by target."""
    estate, before = ledger.ctx.estate, await ledger.tx.frosts()
    after = {name: dict(frost.carried) for name, frost in before.items()}
    left = {edit.old.environment for edit in edits}
    homes = {name: (await ledger.rules_for(name)).name for name in left}
    # A removed target keeps its own, in case it comes back.
    for edit in (each for each in edits if not each.new.removed):
        after.get(homes[edit.old.environment], {}).pop(edit.old.name, None)
    given = {}
    for edit in edits:
        home = homes[edit.old.environment]
        if not (held := _on(ledger, home, before.get(home) or Frost(), edit.old.name)):
            continue
        held = replace(held, source=held.source or home)
        for name in edit.heirs:
            target = estate.targets.get(name)
            if target and target.environment != held.source:
                own = after.setdefault(target.environment, {})
                given[name] = own[name] = longest(ledger.now, held, own.get(name)) or held
    for name, carried in after.items():
        if carried != (frost := before.get(name) or Frost()).carried:
            await freeze.store(ledger, estate.environment(name), replace(frost, carried=carried))
    return given


def _on(ledger: Ledger, environment: str, frost: Frost, target: str) -> Freeze | None:
    """A removed environment's windows have gone with it, but `shown` has the one that was open."""
    if configured := ledger.ctx.estate.environments.get(environment):
        return on_target(configured, frost, target, ledger.now)
    return longest(ledger.now, frost.ordered, frost.shown, frost.carried.get(target))
