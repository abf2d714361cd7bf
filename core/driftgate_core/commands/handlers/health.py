"""The `health` verb."""

import asyncio

from driftgate_core.commands import views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.places import WHERE
from driftgate_core.messages.message import (
    Block,
    Message,
    Tone,
    bullets,
    code,
    first_of,
    line,
    strong,
    text,
)
from driftgate_core.messages.reply import Reply
from driftgate_core.model.symptom import Health, Kind
from driftgate_core.text import clip
from driftgate_core.workflows.findings import checks, health_findings
from driftgate_core.workflows.health.triage import triage_for

_MOST_TARGETS, _MOST_CHECKS = 15, 5


@handler(WHERE)
async def handle(call: Call) -> Reply:
    ctx, targets = call.ctx, call.chosen_targets("target")
    # A finding can start an unattended run, which an agent's query must never do.
    run_checks = checks.read if call.actor.is_agent else checks.check
    every = await asyncio.gather(*(run_checks(ctx, target) for target in targets))
    await triage_for(ctx, [] if call.actor.is_agent else targets)
    results, listed = [], []
    async with ctx.store.read() as reader:
        for target, readings in zip(targets, every, strict=True):
            found = await health_findings.symptoms_of(reader, target.name)
            others = [
                symptom
                for symptom in found
                if symptom.kind is not Kind.CHECK
                or not any(each.repeats(symptom) for each in readings)
            ]
            verdict = checks.overall(readings, others)
            worst_first = sorted(readings, key=lambda each: -each.health.rank)
            checked = [
                line(code(reading.name), f" {reading.health}: {clip(reading.evidence, 200)}")
                for reading in worst_first
            ]
            reported = [
                line(code(symptom.about), f" {symptom.kind}: {clip(symptom.summary, 200)}")
                for symptom in others
            ]
            lines = [*first_of(checked, _MOST_CHECKS), *first_of(reported, 3)]
            results.append((verdict, target, lines))
            listed.append(
                {
                    "name": target.name,
                    "health": verdict,
                    "checks": [views.reading(each) for each in readings],
                    "symptoms": [views.symptom(each, target.name) for each in others],
                }
            )
    results.sort(key=lambda result: (not result[2], -result[0].rank))
    blocks: list[Block] = []
    for verdict, target, lines in results[:_MOST_TARGETS]:
        blocks.append(
            text(strong(target.name), f": {verdict}", "" if lines else ", as it has no checks")
        )
        if lines:
            blocks.append(bullets(lines))
    if rest := results[_MOST_TARGETS:]:
        blocks.append(
            text(f"And {len(rest):,} more, none worse. ", code("health TARGET"), " shows one.")
        )
    verdicts = {verdict for verdict, _, lines in results if lines}
    tone = Tone.DANGER if Health.DOWN in verdicts else Tone.ATTENTION
    tone = Tone.GOOD if verdicts == {Health.WORKING} else tone
    message = Message("Health", tuple(blocks or [text("No target is configured here.")]), tone)
    return Reply(message, {"targets": listed})
