"""Running a target's checks."""

from collections.abc import Sequence

from driftgate_core.model.finding import Finding
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Health, Kind, Reading, Symptom
from driftgate_core.model.target import Target
from driftgate_core.workflows import unwell
from driftgate_core.workflows.context import Context
from driftgate_core.workflows.ledger import Ledger


async def read(ctx: Context, target: Target) -> tuple[Reading, ...]:
    probe = ctx.probes.get(target.name)
    return tuple(await probe()) if probe else ()


def why_unseen(reading: Reading | None) -> str:
    """Why it says nothing of the service. Empty if it does."""
    if reading is None:
        return "the check is no longer in the configuration"
    return (
        f"the check gave no answer: {reading.evidence}" if reading.health is Health.UNKNOWN else ""
    )


async def record(ledger: Ledger, target: Target, readings: Sequence[Reading]) -> None:
    """A check that was failing stands as it was last seen, until it gives an answer."""
    by_name, covered, unseen = {each.name: each for each in readings}, [], []
    for finding in await ledger.tx.open_findings([target.name], kinds=[Kind.CHECK]):
        reading = by_name.get(finding.name)
        why = why_unseen(reading)
        if not why or (reading and finding.symptom.summary == Health.UNKNOWN):
            covered.append(finding)
            continue
        by_name.pop(finding.name, None)
        if finding.unseen != why:
            unseen.append(finding.not_seen(why))
    failing = [
        Symptom(it.name, it.health, (it.evidence,), kind=Kind.CHECK, labels={Kind.CHECK: it.name})
        for it in by_name.values()
        if it.health is not Health.WORKING
    ]
    await unwell.save(ledger, unseen)
    await unwell.record(ledger, target, failing, covered)


def survey(readings: Sequence[Reading], findings: Sequence[Finding]) -> Survey:
    """What the checks of a target covered. `findings` are those that are open on it."""
    by_name = {each.name: each for each in readings}
    names = dict.fromkeys([*by_name, *(it.name for it in findings if it.kind is Kind.CHECK)])
    reasons = {name: why_unseen(by_name.get(name)) for name in names}
    return Survey(
        None,
        frozenset(name for name, why in reasons.items() if not why),
        gaps=tuple(Gap(f"{name}: {why}", name) for name, why in reasons.items() if why),
    )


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
