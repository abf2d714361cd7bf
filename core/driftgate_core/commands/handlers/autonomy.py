"""The `autonomy` verb."""

from collections.abc import Iterator

from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.messages.message import (
    Line,
    Message,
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
from driftgate_core.policy import gate
from driftgate_core.policy.autonomy import earned
from driftgate_core.text import count
from driftgate_core.workflows.runtime import known
from driftgate_core.workflows.runtime.ledger import load
from driftgate_core.workflows.upkeep import runbook_versions


@handler()
async def handle(call: Call) -> Reply:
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
