"""Keeping a freeze in force when its environment is renamed, or a target leaves it."""

from collections.abc import Collection
from dataclasses import replace

from driftgate_core.model.calendar import Freeze, FreezeState
from driftgate_core.model.known import TargetEdit
from driftgate_core.policy.freeze import longest, on_target
from driftgate_core.workflows.proposals import freeze
from driftgate_core.workflows.runtime.ledger import Ledger


async def rename(ledger: Ledger, old: str, new: str) -> Freeze | None:
    """Move an environment's freezes to its new name, and return the one that is in force."""
    tx, freeze_states = ledger.tx, await ledger.tx.freezes.all()
    for name, freeze_state in freeze_states.items():
        carried = {
            target: replace(carried_freeze, source=new)
            if carried_freeze.source == old
            else carried_freeze
            for target, carried_freeze in freeze_state.carried.items()
        }
        freeze_states[name] = replace(freeze_state, carried=carried)
        await tx.freezes.save(name, FreezeState() if name == old else freeze_states[name])
    before, own = freeze_states.get(old) or FreezeState(), freeze_states.get(new) or FreezeState()
    ordered = longest(ledger.now, before.ordered, own.ordered)
    merged = FreezeState(ordered, carried=before.carried | own.carried)
    return await freeze.store(ledger, ledger.ctx.estate.environments[new], merged)


async def carry(ledger: Ledger, edits: Collection[TargetEdit]) -> dict[str, Freeze]:
    """Keep targets frozen when they leave a frozen environment.

    Returns those freezes, by target.
    """
    estate, before = ledger.ctx.estate, await ledger.tx.freezes.all()
    after = {name: dict(freeze_state.carried) for name, freeze_state in before.items()}
    old_environments = {edit.old.environment for edit in edits}
    homes = {name: (await ledger.rules_for(name)).name for name in old_environments}
    # A removed target keeps its own, in case it comes back.
    for edit in (each for each in edits if not each.new.removed):
        after.get(homes[edit.old.environment], {}).pop(edit.old.name, None)
    given = {}
    for edit in edits:
        home = homes[edit.old.environment]
        if not (
            frozen := _freeze_on(ledger, home, before.get(home) or FreezeState(), edit.old.name)
        ):
            continue
        frozen = replace(frozen, source=frozen.source or home)
        for name in edit.successor_names:
            target = estate.targets.get(name)
            if target and target.environment != frozen.source:
                own = after.setdefault(target.environment, {})
                given[name] = own[name] = longest(ledger.now, frozen, own.get(name)) or frozen
    for name, carried in after.items():
        if carried != (freeze_state := before.get(name) or FreezeState()).carried:
            await freeze.store(
                ledger, estate.environment(name), replace(freeze_state, carried=carried)
            )
    return given


def _freeze_on(
    ledger: Ledger, environment: str, freeze_state: FreezeState, target: str
) -> Freeze | None:
    """Return the freeze on a target.

    A removed environment's windows have gone with it, but `shown` has the one that was open.
    """
    if configured := ledger.ctx.estate.environments.get(environment):
        return on_target(configured, freeze_state, target, ledger.now)
    return longest(
        ledger.now, freeze_state.ordered, freeze_state.shown, freeze_state.carried.get(target)
    )
