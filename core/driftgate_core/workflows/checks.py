"""Running a target's checks."""

from collections.abc import Sequence

from driftgate_core.model.symptom import Health, Kind, Reading, Symptom
from driftgate_core.model.target import Target
from driftgate_core.workflows import unwell
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.ledger import Ledger


async def read(ctx: Context, target: Target) -> tuple[Reading, ...]:
    probe = ctx.probes.get(target.name)
    return tuple(await probe()) if probe else ()


async def record(ledger: Ledger, target: Target, readings: Sequence[Reading]) -> None:
    failing = [
        Symptom(it.name, it.health, (it.evidence,), kind=Kind.CHECK, labels={Kind.CHECK: it.name})
        for it in readings
        if it.health is not Health.WORKING
    ]
    known = await ledger.tx.open_findings([target.name], kinds=[Kind.CHECK])
    await unwell.record(ledger, target, failing, known)


async def check(ctx: Context, target: Target) -> tuple[Reading, ...]:
    readings = await read(ctx, target)
    async with ctx.store.write() as tx:
        await record(Ledger(ctx, tx), target, readings)
    return readings


def overall(readings: Sequence[Reading], others: Sequence[Symptom]) -> Health:
    """`others` are the target's open alerts and symptoms."""
    found = {each.health for each in readings}
    if Health.DOWN in found and found <= {Health.DOWN, Health.UNKNOWN}:
        return Health.DOWN
    if others or found & {Health.DOWN, Health.DEGRADED}:
        return Health.DEGRADED
    return Health.WORKING if found == {Health.WORKING} else Health.UNKNOWN
