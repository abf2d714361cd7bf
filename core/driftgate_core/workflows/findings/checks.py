"""Running a target's checks."""

from collections.abc import Sequence
from dataclasses import replace

from driftgate_core.model.finding import Finding
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Health, Kind, Reading, Symptom
from driftgate_core.model.target import Target
from driftgate_core.workflows.findings import health_findings
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

_EDITED = "the check was changed in the configuration after it failed"


async def read(ctx: Context, target: Target) -> tuple[Reading, ...]:
    probe = ctx.probe_of(target.name)
    return tuple(await probe()) if probe else ()


def why_unseen(reading: Reading | None, failed: Symptom | None = None) -> str:
    """Return why the reading says nothing about the service, or about the check that `failed`.

    The result is empty if the reading is usable.
    """
    if reading is None:
        return "the check is no longer in the configuration"
    if reading.health is Health.UNKNOWN:
        return f"the check gave no answer: {reading.evidence}"
    edited = failed is not None and not reading.repeats(failed)
    return _EDITED if edited and reading.health is Health.WORKING else ""


def _as_failed(finding: Finding, target: Target) -> Symptom:
    """Return the failed check's symptom. If it has no identity, the target's old one is used."""
    if not finding.symptom.identity and finding.seen_on not in ("", target.identity):
        return replace(finding.symptom, identity=finding.seen_on)
    return finding.symptom


async def record(ledger: Ledger, target: Target, readings: Sequence[Reading]) -> None:
    """Record check results. A failing check keeps its last state until it gives an answer."""
    by_name, covered, unseen = {each.name: each for each in readings}, [], []
    for finding in await ledger.tx.findings.open([target.name], kinds=[Kind.CHECK]):
        reading = by_name.get(finding.name)
        why = why_unseen(reading, _as_failed(finding, target))
        if not why or (reading and finding.symptom.summary == reading.health):
            covered.append(finding)
            continue
        by_name.pop(finding.name, None)
        if finding.unseen != why:
            unseen.append(finding.not_seen(why))
    failing = [_symptom(each) for each in by_name.values() if each.health is not Health.WORKING]
    await health_findings.save(ledger, unseen)
    await health_findings.record(ledger, target, failing, covered)


def _symptom(reading: Reading) -> Symptom:
    return Symptom(
        reading.name,
        reading.health,
        (reading.evidence,),
        kind=Kind.CHECK,
        labels={Kind.CHECK: reading.name},
        identity=reading.identity,
    )


def survey(readings: Sequence[Reading], findings: Sequence[Finding]) -> Survey:
    """Return what a target's checks covered. `findings` are the target's open findings."""
    by_name = {each.name: each for each in readings}
    names = dict.fromkeys(
        [*by_name, *(finding.name for finding in findings if finding.kind is Kind.CHECK)]
    )
    reasons = {name: why_unseen(by_name.get(name)) for name in names}
    return Survey(
        None,
        frozenset(name for name, why in reasons.items() if not why),
        gaps=tuple(Gap(f"{name}: {why}", name) for name, why in reasons.items() if why),
    )


async def check(ctx: Context, target: Target) -> tuple[Reading, ...]:
    readings = await read(ctx, target)
    await ctx.store.write_target(target.name, lambda tx: record(Ledger(ctx, tx), target, readings))
    return readings


def overall(readings: Sequence[Reading], others: Sequence[Symptom]) -> Health:
    """Return the target's overall health. `others` are the target's open alerts and symptoms."""
    found = {each.health for each in readings}
    if Health.DOWN in found and found <= {Health.DOWN, Health.UNKNOWN}:
        return Health.DOWN
    if others or found & {Health.DOWN, Health.DEGRADED}:
        return Health.DEGRADED
    return Health.WORKING if found == {Health.WORKING} else Health.UNKNOWN
