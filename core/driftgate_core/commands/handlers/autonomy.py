"""The `autonomy` verb."""

from collections.abc import Iterator

from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.places import WHERE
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


@handler(WHERE)
async def handle(call: Call) -> Reply:
    sections: dict[str, list[Line]] = {"suspended": [], "granted": [], "candidate": []}
    listed = []
    chosen = {each.name for each in call.chosen_targets("target")}
    by_environment = {name: await _records(call, name) for name in call.environments}
    async with call.ctx.store.read() as reader:
        for environment in call.environments.values():
            grant, records = environment.autonomy, by_environment[environment.name]
            for record in [*records, *_never_run(call, environment, records)]:
                if record.target not in chosen:
                    continue
                why = earned(record, grant)
                offered = {offer.name: offer for offer in call.targets[record.target].actions}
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
                    category = "suspended" if record.suspended_by else "granted"
                elif why is None and record.verified:
                    category = "candidate"
                else:
                    continue
                detail = why or f"{count(record.verified, 'run')} approved by people and verified"
                sections[category].append(
                    line(code(record.routine), f" on {record.target}: {detail}")
                )
                listed.append(
                    {
                        "environment": environment.name,
                        "target": record.target,
                        "name": record.routine,
                        "standing": category,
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
    for category, lines in sections.items():
        if lines:
            blocks += [text(strong(titles[category])), bullets(first_of(lines, 20))]
    return Reply(Message("Autonomy", tuple(blocks)), {"autonomy": listed})


def _never_run(call: Call, environment: Environment, records: list[Record]) -> Iterator[Record]:
    """Yield an empty record for each routine that is granted but has never run."""
    run, grant = {(record.target, record.routine) for record in records}, environment.autonomy
    for name in call.ctx.estate.targets_in(environment.name):
        target = call.targets[name]
        routines = [action.name for action in target.actions if action.name in grant.routines]
        if name in grant.targets:
            routines += [action.name for action in target.actions if action.on]
            if target.has_drift:
                routines.append("fix")
        yield from (
            Record(name, routine)
            for routine in dict.fromkeys(routines)
            if (name, routine) not in run
        )


async def _records(call: Call, environment: str) -> list[Record]:
    async with call.ctx.store.read() as reader:
        stored = await known.records(reader, call.ctx.estate.targets_in(environment))
    return [await runbook_versions.current(call.ctx, each) for each in stored]
