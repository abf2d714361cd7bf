"""The `dismiss` verb."""

from driftgate_core import finding_lists
from driftgate_core.commands import naming, params, several, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.roles import require_operator_for
from driftgate_core.errors import Refusal
from driftgate_core.messages.message import say
from driftgate_core.messages.reply import Reply
from driftgate_core.model.incident import Trigger
from driftgate_core.workflows.drift.scan import scan
from driftgate_core.workflows.health import dismissal
from driftgate_core.workflows.runtime import incidents
from driftgate_core.workflows.runtime.ledger import Ledger


@handler(params.FINDINGS, params.REASON)
async def handle(call: Call) -> Reply:
    words = [part for word in call.args["finding"] for part in await _by_target(call, word)]
    call.args = {**call.args, "finding": words}
    return await several.for_each(call, "dismiss", "finding", _dismiss)


async def _by_target(call: Call, word: str) -> list[str]:
    """Return a word for each target that the word covers, as each is dismissed under its lease."""
    if environment := await naming.whole_environment(call, word):
        return await naming.targets_with_drift(call, environment)
    if sum(map(len, finding_lists.read(word))) < 2 or await naming.whole_target(call, word):
        return [word]
    try:
        named = naming.still_open(await naming.findings(call, word))
    except Refusal:
        # It is refused in its turn, and the other words still count.
        return [word]
    numbers: dict[str, list[int]] = {}
    for finding in named:
        numbers.setdefault(finding.target, []).append(finding.id)
    return [finding_lists.in_full(each) for each in numbers.values()]


async def _dismiss(call: Call) -> Reply:
    ctx, word = call.ctx, call.value("finding")
    if (number := naming.proposal_number(word)) and (reply := await _dismiss_run(call, number)):
        return reply
    name, findings = await naming.open_findings(call, [word])
    require_operator_for(call, name, "dismiss")
    done = await dismissal.dismiss(ctx, call.actor.account, name, findings, call.value("reason"))
    if done.needs_scan:
        await call.waiting(f"Scanning {name}…")
        await scan(ctx, ctx.estate.targets[name], call.actor.account)
    data = {"findings": [views.finding(each, None) for each in done.findings]}
    return Reply(done.message, data, announced=True)


async def _dismiss_run(call: Call, number: int) -> Reply | None:
    """End the incident of a run that went wrong, for a target that no scan can show right."""
    run = await call.numbered(number)
    async with call.ctx.store.write() as tx:
        own = await tx.incidents.of_proposal(run.id)
        failures = [each for each in own if each.trigger is Trigger.RUN and not each.findings]
        if not failures:
            return None
        require_operator_for(call, run.target, "dismiss")
        ledger, reason = Ledger(call.ctx, tx, call.actor.account), call.value("reason")
        by = call.ctx.estate.identity(ledger.actor)
        for incident in failures:
            await incidents.end(
                ledger, incident, f"{by} dismissed it" + (f": {reason}" if reason else ".")
            )
    message = say(f"#{run.id} no longer needs a person. Any findings on {run.target} stay open.")
    return Reply(message, {"findings": [], "proposal": views.proposal(run)})
