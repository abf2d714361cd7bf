"""The `unlock` verb."""

from driftgate_core.commands import views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Subject
from driftgate_core.messages import coverage, rows
from driftgate_core.messages.message import Line, code, line, say
from driftgate_core.messages.reply import Reply
from driftgate_core.model.target import ScanResult
from driftgate_core.workflows.drift.scan import Scanned, scan
from driftgate_core.workflows.health.triage import triage_for
from driftgate_core.workflows.runtime import presence
from driftgate_core.workflows.upkeep import recover


@handler(Param("target", "The held target.", required=True, subject=Subject.TARGET))
async def handle(call: Call) -> Reply:
    ctx, name = call.ctx, await call.name(call.value("target"))
    proposal = await recover.unlock(ctx, call.actor, name)
    data = {"target": name, "proposal": views.proposal(proposal), "scan": None}
    unlocked = f"{name} is unlocked. "
    if not recover.is_scannable(ctx, name):
        why = f"It has nothing to scan, so check by hand what #{proposal.id} left."
        return Reply(say(unlocked, why), data)
    target = ctx.estate.targets[name]
    async with ctx.store.read() as reader:
        roles = await presence.count_roles(ctx, reader)
    if presence.working(target.environment) in roles:
        started = f"A scan has been started, to show what #{proposal.id} left."
        return Reply(say(unlocked, started), data | {"scan": "requested"})
    if roles:
        # Where the work is split, this machine may well be one without the credentials.
        queued = f"It will be scanned once a server works on {target.environment}. Start one."
        return Reply(say(unlocked, queued), data | {"scan": "requested"})
    await call.waiting(f"Scanning {name}…")
    scanned = await scan(ctx, target, call.actor.account)
    unattended = await triage_for(ctx, [target])
    message = say(unlocked, _found(scanned))
    return Reply(message, data | {"scan": scanned.result}, unattended=unattended)


def _found(scanned: Scanned) -> Line:
    name = scanned.target.name
    if scanned.result is ScanResult.POSTPONED:
        return line(f"Its scan was postponed. {scanned.error}")
    if scanned.error:
        failed = f"Its scan failed: {rows.first_line(scanned.error)} To try again: "
        return line(failed, code(f"scan {name}"))
    if scanned.result is ScanResult.CLEAN and scanned.survey:
        return line("A new scan found no drift.", coverage.not_checked(scanned.survey.unchecked))
    return line("A new scan shows that it isn't right yet. See ", code(f"findings {name}"))
