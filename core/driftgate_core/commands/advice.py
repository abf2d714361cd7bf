"""The exact commands that an unclear word, such as `retry` or a bare `stop`, could mean."""

from collections.abc import Iterator, Sequence

from driftgate_core.commands.call import Call
from driftgate_core.commands.synonyms import Intent, Unclear
from driftgate_core.errors import Refusal
from driftgate_core.model import wording
from driftgate_core.model.proposal import NEXT, Proposal, State
from driftgate_core.model.target import Target
from driftgate_core.policy import gate, orders
from driftgate_core.text import as_id

_MOST = 4
_STOPPED = (State.FAILED, State.INTERRUPTED, State.UNVERIFIED, State.PAUSED, State.EXPIRED)
_STATES = {
    Intent.UNDO: tuple(state for state in State if state.final),
    Intent.STOP: tuple(NEXT),
    Intent.RETRY: _STOPPED,
    Intent.APPROVE: (State.PENDING,),
}
_IN_GENERAL = {
    Intent.UNDO: "“revert ID” undoes a run, and “history” lists the runs.",
    Intent.STOP: "No proposal is waiting or running.",
    Intent.RETRY: "“fix TARGET” plans a fix again, and “scan TARGET” looks again.",
    Intent.SILENCE: "“snooze FINDING 2h” silences one for a while, and “mute FINDING” for good.",
    Intent.CLOSE: "“dismiss FINDING” closes a finding, and “decline ID” a proposal.",
    Intent.APPROVE: "Only “approve ID” approves, and “pending” lists what is waiting.",
}


async def refusal_for(call: Call, unclear: Unclear) -> Refusal:
    advice = await _advice(call, unclear.intent, unclear.about) or [_IN_GENERAL[unclear.intent]]
    separator = "\n" if len(advice) > 2 else " "
    return Refusal(unclear.code, separator.join(["Nothing was done.", *advice]))


async def _advice(call: Call, intent: Intent, word: str) -> list[str]:
    if names := call.find_targets(word):
        return await _about_targets(call, intent, word.rstrip(","), names)
    if (number := as_id(word)) is not None:
        return [_about_proposal(intent, await call.numbered(number))]
    if (number := as_id(word, "f")) is not None:
        return [_about_finding(intent, f"F{number}")]
    if cards := await call.cards_here():
        return [_about_proposal(intent, await call.numbered(cards[-1]))]
    return await _about_targets(call, intent, "", list(call.targets.values()))


def _about_finding(intent: Intent, name: str) -> str:
    if intent is Intent.UNDO:
        return f"“unmute {name}” undoes a mute or a snooze."
    if intent in (Intent.STOP, Intent.SILENCE):
        return f"“snooze {name} 2h” silences it for a while, and “mute {name}” for good."
    if intent is Intent.CLOSE:
        return f"“dismiss {name}” closes it, with no recovery seen."
    return f"“fix {name}” proposes its fix."


def _about_proposal(intent: Intent, proposal: Proposal) -> str:
    number, state = proposal.id, proposal.state
    it = f"#{number} on {proposal.target}"
    if intent is Intent.SILENCE:
        return _about_finding(intent, f"#{number}")
    if intent is Intent.APPROVE and state is State.PENDING:
        return f"To approve {it}, say “approve {number}”."
    if intent is Intent.CLOSE and state is State.PENDING:
        return f"“decline {number}” turns down {it}."
    if intent is Intent.UNDO and state is State.PENDING and proposal.questions:
        return f"To say that your change can be undone, say “answer #{number} undo”."
    if intent in (Intent.UNDO, Intent.STOP) and not state.final:
        return f"“cancel {number}” stops {it}, which {wording.state_clause(state)}."
    if intent is Intent.UNDO and _can_be_reverted(proposal):
        return f"“revert {number}” undoes {it}."
    stands = f"{it} {wording.state_clause(state)}."
    if intent is Intent.RETRY and state.final:
        return f"{stands} {_to_retry(proposal)}"
    return f"{stands} “show {number}” has the details."


def _can_be_reverted(proposal: Proposal) -> bool:
    return bool(proposal.receipt and proposal.receipt.inverse)


def _to_retry(proposal: Proposal) -> str:
    if proposal.replaced_by:
        return f"“show {proposal.replaced_by}” shows what took its place."
    how = f"“{gate.repeat_command(proposal)}” proposes it again."
    if proposal.receipt and proposal.receipt.rest:
        how = f"“resume {proposal.id}” proposes the steps that are left."
    if proposal.holds_target:
        return f"First an approver must say “unlock {proposal.target}”. Then {how}"
    return how


async def _about_targets(
    call: Call, intent: Intent, word: str, targets: Sequence[Target]
) -> list[str]:
    if intent not in _STATES:
        return [_about_finding(intent, word)] if word else []
    names, states = [each.name for each in targets], _STATES[intent]
    async with call.ctx.store.read() as reader:
        if intent in (Intent.UNDO, Intent.RETRY):
            found = await reader.proposals.latest(names, *states)
        else:
            found = await reader.proposals.in_state(*states, targets=names)
    found = [
        proposal
        for proposal in found
        if call.shows(proposal) and (intent is not Intent.UNDO or _can_be_reverted(proposal))
    ]
    found.sort(key=lambda proposal: (proposal.state is not State.RUNNING, -proposal.id))
    advice = [_about_proposal(intent, each) for each in found[:_MOST]]
    if found[_MOST:]:
        advice.append("“status” has the rest.")
    return [*advice, *_without_a_proposal(intent, targets)]


def _without_a_proposal(intent: Intent, targets: Sequence[Target]) -> Iterator[str]:
    environments = {each.environment for each in targets}
    if intent is Intent.STOP and len(environments) == 1:
        yield f"“freeze {environments.pop()} 1h” keeps new runs from starting."
    if len(targets) != 1:
        return
    (target,) = targets
    if intent is Intent.RETRY:
        yield f"“scan {target.name}” looks again."
    if intent is Intent.UNDO:
        for action in target.actions:
            if "rollback" in action.name.replace("-", ""):
                yield f"To roll back, say “{orders.usage(action, target.name)}”."
        yield f"“history {target.name}” lists its runs, and “revert ID” undoes one."
