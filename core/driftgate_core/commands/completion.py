"""Autocompletion of a parameter, from the things that this person may see."""

from driftgate_core.commands.call import Call
from driftgate_core.commands.params import Param, Subject
from driftgate_core.commands.verbs import VERBS
from driftgate_core.errors import Refusal
from driftgate_core.messages import plan_text
from driftgate_core.model import wording
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.proposal import NEXT, State
from driftgate_core.model.request import Request
from driftgate_core.ports.commands import Choice
from driftgate_core.workflows.runtime.context import Context

_MOST_FINDINGS = 500


async def complete(
    ctx: Context, actor: Actor, origin: Origin, param: Param, typed: str
) -> list[Choice]:
    """Return the choices for what is typed.

    In a parameter of several words, the last is completed and the others are kept.
    """
    kept, space, last = typed.rpartition(" ") if param.is_list else ("", "", typed)
    # Where a finding is wanted, “#4” stands for those on a card.
    card = param.subject is Subject.FINDING and last.strip().startswith("#")
    subject, mark = (Subject.PENDING, "#") if card else (param.subject, "")
    try:
        choices = await _choices(Call(ctx, Request(actor, origin, ""), {}), subject)
    except Refusal:
        return []
    wanted = last.strip().casefold().removeprefix("#")
    starts = [each for each in choices if each.value.casefold().startswith(wanted)]
    mentions = [each for each in choices if wanted in f"{each.value} {each.about}".casefold()]
    return [Choice(kept + space + mark + each.value, each.about) for each in starts or mentions]


async def _choices(call: Call, subject: Subject | None) -> list[Choice]:
    if subject is None:
        return []
    if subject is Subject.VERB:
        return [Choice(verb.name, verb.summary) for verb in VERBS.values()]
    if subject is Subject.TARGET:
        return [
            Choice(target.name, f"{target.environment}, {target.kind}")
            for target in call.targets.values()
        ]
    if subject is Subject.ENVIRONMENT:
        return [Choice(name, "environment") for name in call.environments]
    if subject is Subject.ACTION:
        offered = {
            action.name: action.summary for each in call.targets.values() for action in each.actions
        }
        return [Choice(*each) for each in offered.items()]
    async with call.ctx.store.read() as reader:
        if subject is Subject.FINDING:
            findings = await reader.findings.open(call.targets, limit=_MOST_FINDINGS)
            return [
                Choice(f"F{finding.id}", f"{finding.target}: {wording.address(finding.address)}")
                for finding in findings
            ]
        if subject is Subject.REVERTIBLE:
            latest = await reader.proposals.latest(
                call.targets, *(state for state in State if state.final)
            )
            listed = [
                (each, plan_text.counts(each.plan.changes))
                for each in latest
                if each.receipt and each.receipt.inverse
            ]
        else:
            states = [State.PENDING] if subject is Subject.PENDING else list(NEXT)
            outlines = await reader.proposals.outlines(*states, targets=call.targets)
            listed = [(each.proposal, plan_text.outlined(each)) for each in outlines]
    return [
        Choice(str(proposal.id), f"{proposal.target} ({proposal.environment}): {counts}")
        for proposal, counts in reversed(listed)
        if proposal.environment in call.environments
    ]
