"""What `take`, `assign` and `note` share: naming a proposal or a finding, and the answer."""

from dataclasses import replace

from driftgate_core import finding_lists
from driftgate_core.commands import naming, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.params import Param, Subject
from driftgate_core.commands.roles import require_operator_for
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import card
from driftgate_core.messages import incidents as incident_text
from driftgate_core.messages.message import Message, say
from driftgate_core.messages.ownership import take_button
from driftgate_core.messages.reply import Reply
from driftgate_core.model import wording
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.proposal import State
from driftgate_core.text import as_id
from driftgate_core.workflows.approval import ownership
from driftgate_core.workflows.approval.ownership import Item
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.runtime.ledger import Ledger, latest, load

ID = Param(
    "id",
    "A proposal as #6, or a finding as F4. In its thread it can be left out.",
    subject=Subject.ACTIVE,
)
_NOTHING_LEFT = (State.VERIFIED, State.NOOP, State.DECLINED, State.EXPIRED)


async def named_item(call: Call, verb: str) -> Item:
    """Return what the command is about, if the person is an operator there."""
    word = call.value("id") or await _word_for_thread(call)
    if not word or as_id(word) is not None:
        proposal = await (call.numbered(as_id(word) or 0) if word else call.proposal())
        item, targets = Item(f"#{proposal.id}", proposal.target, proposal.id), {proposal.target}
    elif name := await naming.whole_target(call, word):
        item, targets = Item(name, name, targets=(name,)), {name}
    elif environment := await naming.whole_environment(call, word):
        if not (names := call.ctx.estate.targets_in(environment)):
            raise Refusal(Code.NOT_FOUND, f"{environment} has no targets.")
        item, targets = Item(environment, names[0], targets=tuple(names)), set(names)
    else:
        findings = await naming.findings(call, word)
        item, targets = _of_findings(findings), {finding.target for finding in findings}
    for target in sorted(targets):
        require_operator_for(call, target, verb)
    return item


def _of_findings(findings: list[Finding]) -> Item:
    numbers = tuple(finding.id for finding in findings)
    word = finding_lists.write(numbers) or f"F{numbers[0]} and {len(numbers) - 1:,} more"
    return Item(word, findings[0].target, findings=numbers)


async def _word_for_thread(call: Call) -> str:
    """Return what the thread is about, if it is an alert's or an incident's."""
    origin = call.request.origin
    if not (origin.channel and origin.thread):
        return ""
    async with call.ctx.store.read() as reader:
        key = await reader.outbox.key_of_thread(origin.channel, origin.thread)
        for incident in await reader.incidents.all():
            if key in incident.notices:
                return incident_text.reference(incident)
        shown = await reader.findings.on_card(key) if key else []
    return finding_lists.write_some(
        finding.id for finding in shown if finding.state is FindingState.OPEN
    )


async def give(call: Call, verb: str, owner: str) -> Reply:
    ctx, item = call.ctx, await named_item(call, verb)
    estate = ctx.estate
    async with ctx.store.write() as tx:
        ledger = Ledger(ctx, tx, call.actor.account)
        if item.proposal:
            named = await load(tx, item.proposal)
            has_incident = bool(await tx.incidents.of_proposal(named.id))
            proposal = named if has_incident else await latest(tx, named)
            if proposal.state in _NOTHING_LEFT and not await tx.incidents.of_proposal(proposal.id):
                raise Refusal(
                    Code.WRONG_STATE,
                    f"#{proposal.id} needs nobody: it {wording.state_clause(proposal.state)}. "
                    "“handover” lists what is open.",
                )
            item = Item(f"#{proposal.id}", proposal.target, proposal.id)
        incidents = await ownership.give(ledger, item, owner)
        escalating = any(estate.environment(each.environment).escalate for each in incidents)
        by, what = card.people([call.actor.account], estate), item.word
        if item.target and not item.targets:
            what += f" on {item.target}"
        if is_taken := estate.identity(owner) == estate.identity(call.actor.account):
            message = say(
                by, f" has taken {what}.", " The escalation has stopped." if escalating else ""
            )
        else:
            goes_on = " It escalates until somebody takes it." if escalating else ""
            message = say(by, f" assigned {what} to ", card.people([owner], estate), f".{goes_on}")
            take = take_button(item.word.partition(" ")[0])
            message = replace(message, ping=estate.accounts_of(owner), buttons=(take,))
        await ownership.tell(ledger, item, message, broadcast=not is_taken)
    return await answer(call, item, replace(message, ping=(), buttons=()))


async def answer(call: Call, item: Item, message: Message) -> Reply:
    data: views.Json = {"target": item.target or None}
    async with call.ctx.store.read() as reader:
        if item.proposal:
            data["proposal"] = views.proposal(await load(reader, item.proposal))
        elif item.findings and (finding := await reader.findings.get(item.findings[0])):
            suppressed = await suppressions.on_target(reader, finding.target)
            data["finding"] = views.finding(finding, suppressed.get(finding.address))
    return Reply(message, data, announced=True)
