"""The verbs about how things stand beyond drift: health, freezes and autonomy."""

import asyncio
from collections.abc import Iterator

from driftgate_core.commands import views
from driftgate_core.commands.call import Call
from driftgate_core.messages import notices
from driftgate_core.messages.message import (
    Block,
    Line,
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
from driftgate_core.model.autonomy import Record
from driftgate_core.model.envelope import Tier
from driftgate_core.model.estate import Environment
from driftgate_core.model.symptom import Health, Kind
from driftgate_core.policy import gate
from driftgate_core.policy.autonomy import earned
from driftgate_core.text import clip, count
from driftgate_core.workflows.findings import checks, health_findings
from driftgate_core.workflows.health.triage import triage_for
from driftgate_core.workflows.proposals import freeze as freezing
from driftgate_core.workflows.runtime import known
from driftgate_core.workflows.runtime.ledger import load
from driftgate_core.workflows.upkeep import runbook_versions

_MOST_TARGETS, _MOST_CHECKS = 15, 5
_LONGEST_FREEZE_DAYS = 90


async def health(call: Call) -> Reply:
    ctx, targets = call.ctx, call.chosen_targets("target")
    # A finding can start an unattended run, which an agent's look must never do.
    look = checks.read if call.actor.is_agent else checks.check
    every = await asyncio.gather(*(look(ctx, target) for target in targets))
    await triage_for(ctx, [] if call.actor.is_agent else targets)
    results, listed = [], []
    async with ctx.store.read() as reader:
        for target, readings in zip(targets, every, strict=True):
            found = await health_findings.symptoms_of(reader, target.name)
            others = [
                it
                for it in found
                if it.kind is not Kind.CHECK or not any(each.repeats(it) for each in readings)
            ]
            verdict = checks.overall(readings, others)
            worst_first = sorted(readings, key=lambda each: -each.health.rank)
            checked = [
                line(code(it.name), f" {it.health}: {clip(it.evidence, 200)}") for it in worst_first
            ]
            reported = [
                line(code(it.about), f" {it.kind}: {clip(it.summary, 200)}") for it in others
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
    results.sort(key=lambda it: (not it[2], -it[0].rank))
    blocks: list[Block] = []
    for verdict, target, lines in results[:_MOST_TARGETS]:
        blocks.append(
            text(strong(target.name), f": {verdict}", "" if lines else ", as it has no checks")
        )
        blocks += [bullets(lines)] * bool(lines)
    if rest := results[_MOST_TARGETS:]:
        blocks.append(
            text(f"And {len(rest):,} more, none worse. ", code("health TARGET"), " shows one.")
        )
    verdicts = {verdict for verdict, _, lines in results if lines}
    tone = Tone.DANGER if Health.DOWN in verdicts else Tone.ATTENTION
    tone = Tone.GOOD if verdicts == {Health.WORKING} else tone
    message = Message("Health", tuple(blocks or [text("No target is configured here.")]), tone)
    return Reply(message, {"targets": listed})


async def freeze(call: Call) -> Reply:
    environment = call.environment(call.value("environment"))
    span = call.span("duration", "For how long?", _LONGEST_FREEZE_DAYS)
    held = await freezing.freeze(call.ctx, call.actor, environment, span, call.value("reason"))
    message = notices.freeze(environment.name, held, call.actor.account, "freeze", call.ctx.estate)
    return Reply(message, {"environment": environment.name, "freeze": views.freeze(held)})


async def unfreeze(call: Call) -> Reply:
    ctx, word = call.ctx, call.value("environment")
    every = {*ctx.estate.environments, *call.differences.environments}
    named = [name for name in every if name.casefold() == word.casefold() and call.sees(name)]
    if not named and (target := call.find_target(word)):
        held = await freezing.unfreeze_target(ctx, call.actor, target)
        what, data = target.name, {"environment": target.environment, "target": target.name}
    else:
        configured = [name for name in named if name in call.environments]
        rules = call.rules_for((configured or named)[0]) if named else call.environment(word)
        held = await freezing.unfreeze(ctx, call.actor, rules)
        what, data = rules.name, {"environment": rules.name}
    message = notices.freeze(what, held, call.actor.account, "unfreeze", ctx.estate)
    return Reply(message, {**data, "freeze": views.freeze(held)})


def _unrun(call: Call, environment: Environment, records: list[Record]) -> Iterator[Record]:
    """What is granted but has no record yet."""
    run, grant = {(it.target, it.routine) for it in records}, environment.autonomy
    for name in call.ctx.estate.targets_in(environment.name):
        target = call.targets[name]
        routines = [it.name for it in target.actions if it.name in grant.routines]
        if name in grant.targets:
            routines += [it.name for it in target.actions if it.on] + ["fix"] * target.has_drift
        yield from (Record(name, it) for it in dict.fromkeys(routines) if (name, it) not in run)


async def _records(call: Call, environment: str) -> list[Record]:
    async with call.ctx.store.read() as reader:
        stored = await known.records(reader, call.ctx.estate.targets_in(environment))
    return [await runbook_versions.current(call.ctx, each) for each in stored]


async def autonomy(call: Call) -> Reply:
    sections: dict[str, list[Line]] = {"suspended": [], "granted": [], "candidate": []}
    listed = []
    by_environment = {name: await _records(call, name) for name in call.environments}
    async with call.ctx.store.read() as reader:
        for environment in call.environments.values():
            grant, records = environment.autonomy, by_environment[environment.name]
            for record in [*records, *_unrun(call, environment, records)]:
                why = earned(record, grant)
                offered = {it.name: it for it in call.targets[record.target].actions}
                if action := offered.get(record.routine):
                    if gate.tier_of(action.envelope, environment.bound) is not Tier.ROUTINE:
                        why = "it is outside the bound, so it always needs people"
                    elif action.is_runbook and not action.on:
                        why = "it has no “on”, so nothing ever offers it"
                elif record.latest:
                    envelope = (await load(reader, record.latest)).plan.envelope
                    if gate.tier_of(envelope, environment.bound) is not Tier.ROUTINE:
                        why = why or "its last run was outside the bound"
                if grant.covers(record.target, record.routine):
                    standing = "suspended" if record.suspended_by else "granted"
                elif why is None and record.verified:
                    standing = "candidate"
                else:
                    continue
                said = why or f"{count(record.verified, 'run')} approved by people and verified"
                sections[standing].append(
                    line(code(record.routine), f" on {record.target}: {said}")
                )
                listed.append(
                    {
                        "environment": environment.name,
                        "target": record.target,
                        "name": record.routine,
                        "standing": standing,
                        "verified": record.verified,
                        "brake": why,
                    }
                )
    titles = {"suspended": "Suspended", "granted": "Granted", "candidate": "Worth considering"}
    blocks = (
        []
        if sections["granted"] or sections["suspended"]
        else [text("Nothing may run unattended.")]
    )
    for standing, lines in sections.items():
        blocks += [text(strong(titles[standing])), bullets(first_of(lines, 20))] * bool(lines)
    return Reply(Message("Autonomy", tuple(blocks)), {"autonomy": listed})
