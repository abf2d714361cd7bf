"""Keeping a freeze in force when its environment is renamed, or a target leaves it."""

from collections.abc import Collection
from dataclasses import replace

from driftgate_core.model.calendar import Freeze, FreezeState
from driftgate_core.model.known import TargetEdit
from driftgate_core.policy.freeze import longest, on_target
from driftgate_core.workflows.proposals import freeze
from driftgate_core.workflows.runtime.ledger import Ledger


async def rename(ledger: Ledger, old: str, new: str) -> Freeze | None:
    """Returns the freeze that is in force under the new name."""
    tx, freeze_states = ledger.tx, await ledger.tx.freezes.all()
    for name, freeze_state in freeze_states.items():
        carried = {
            target: replace(each, source=new) if each.source == old else each
            for target, each in freeze_state.carried.items()
        }
        freeze_states[name] = replace(freeze_state, carried=carried)
        await tx.freezes.save(name, FreezeState() if name == old else freeze_states[name])
    before, own = freeze_states.get(old) or FreezeState(), freeze_states.get(new) or FreezeState()
    ordered = longest(ledger.now, before.ordered, own.ordered)
    merged = FreezeState(ordered, carried=before.carried | own.carried)
    return await freeze.store(ledger, ledger.ctx.estate.environments[new], merged)


async def carry(ledger: Ledger, edits: Collection[TargetEdit]) -> dict[str, Freeze]:
    """Returns the freezes that targets now have of their own, by target."""
    estate, before = ledger.ctx.estate, await ledger.tx.freezes.all()
    after = {name: dict(freeze_state.carried) for name, freeze_state in before.items()}
    left = {edit.old.environment for edit in edits}
    homes = {name: (await ledger.rules_for(name)).name for name in left}
    # A removed target keeps its own, in case it comes back.
    for edit in (each for each in edits if not each.new.removed):
        after.get(homes[edit.old.environment], {}).pop(edit.old.name, None)
    given = {}
    for edit in edits:
        home = homes[edit.old.environment]
        if not (held := _on(ledger, home, before.get(home) or FreezeState(), edit.old.name)):
            continue
        held = replace(held, source=held.source or home)
        for name in edit.heirs:
            target = estate.targets.get(name)
            if target and target.environment != held.source:
                own = after.setdefault(target.environment, {})
                given[name] = own[name] = longest(ledger.now, held, own.get(name)) or held
    for name, carried in after.items():
        if carried != (freeze_state := before.get(name) or FreezeState()).carried:
            await freeze.store(
                ledger, estate.environment(name), replace(freeze_state, carried=carried)
            )
    return given


def _on(ledger: Ledger, environment: str, freeze_state: FreezeState, target: str) -> Freeze | None:
    """A removed environment's windows have gone with it, but `shown` has the one that was open."""
    if configured := ledger.ctx.estate.environments.get(environment):
        return on_target(configured, freeze_state, target, ledger.now)
    return longest(
        ledger.now, freeze_state.ordered, freeze_state.shown, freeze_state.carried.get(target)
    )
