"""The verbs that do something."""

from collections.abc import Iterator
from dataclasses import replace

from driftgate_core.commands import views
from driftgate_core.commands.call import Call, Reply
from driftgate_core.commands.reading import shown
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import card, forms, health, notices, plan_text, rows
from driftgate_core.messages.message import (
    Block,
    Form,
    Line,
    Message,
    Tone,
    bullets,
    code,
    line,
    say,
    strong,
    text,
    verbatim,
)
from driftgate_core.model.estate import Role
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.symptom import Symptom
from driftgate_core.model.target import ScanResult, Target
from driftgate_core.policy import access, gate
from driftgate_core.policy.holds import heeded
from driftgate_core.text import count, some
from driftgate_core.workflows import decide, recover
from driftgate_core.workflows import scan as scanning
from driftgate_core.workflows.order import place
from driftgate_core.workflows.triage import triage_for
from driftgate_core.workflows.unwell import symptoms_of

_MOST_TARGETS = 20


def require_operator(call: Call, target: Target, doing: str) -> None:
    call.about = (target.name, None)
    access.require(call.actor, Role.OPERATOR, call.environments[target.environment], doing)


async def scan(call: Call) -> Reply:
    targets = call.chosen_targets("target")
    if not call.value("target"):
        allowed = [
            target
            for target in targets
            if access.holds(call.actor, Role.OPERATOR, call.environments[target.environment])
        ]
        targets = [it for it in allowed or targets if it.has_drift or it.name in call.ctx.probes]
    if not targets:
        raise Refusal(Code.NOT_FOUND, "There is no target here to scan. Add one under [targets].")
    for target in targets:
        require_operator(call, target, "scan")
    names = [target.name for target in targets]
    await call.waiting(f"Scanning {some(names)}…")
    scans = await scanning.scan_all(call.ctx, targets, call.actor.account)
    started = await triage_for(call.ctx, targets)
    async with call.ctx.store.read() as reader:
        unwell = {name: await symptoms_of(reader, name) for name in names}
        pending = await reader.proposals(State.PENDING, targets=names)
    results = {each.result for each in scans}
    worst_first = sorted(scans, key=lambda each: -list(ScanResult).index(each.result))
    lines = [
        _scan_row(call, each, pending, len(unwell[each.target.name]))
        for each in worst_first[:_MOST_TARGETS]
    ]
    if rest := len(scans) - len(lines):
        lines.append(line(f"and {rest:,} more, which ", code("targets"), " lists"))
    tone = Tone.GOOD if results == {ScanResult.CLEAN} else Tone.ATTENTION
    brief = message = Message(f"Scanned {count(len(scans), 'target')}", (bullets(lines),), tone)
    fixes = [each for each in pending if not each.plan.order]
    if started:
        going = text(f"Running unattended: {some([f'#{number}' for number in started])}.")
        brief = message = replace(brief, blocks=(*brief.blocks, going))
    elif len(scans) == len(fixes) == 1 and ScanResult.ERROR not in results:
        message = card.card(fixes[0], call.ctx.estate)
        others = [each for each in unwell[names[0]] if each not in fixes[0].symptoms]
        message = replace(message, blocks=(*message.blocks, *health.on_card(others)))
    elif len(scans) == 1:
        message = replace(
            brief,
            blocks=(*brief.blocks, *health.on_card(unwell[names[0]]), *_scan_detail(scans[0])),
        )
    data = {
        "targets": [
            {
                "name": each.target.name,
                "result": each.result,
                "error": each.error,
                "unchecked": each.survey.unchecked if each.survey else (),
            }
            for each in scans
        ],
        "proposals": [views.proposal(each) for each in pending],
    }
    failed, drifted = ScanResult.ERROR in results, ScanResult.DRIFTED in results
    return Reply(message, data, brief=brief, failed=failed, drifted=drifted, unattended=started)


def _scan_row(call: Call, scanned: scanning.Scanned, pending: list[Proposal], unwell: int) -> Line:
    name = strong(scanned.target.name)
    error = f": error. {rows.first_line(scanned.error)} " if scanned.error else ""
    if scanned.survey is None or (error and not scanned.survey.changes):
        return line(name, error.rstrip())
    if scanned.result is ScanResult.CLEAN:
        skipped = scanned.survey.unchecked
        but = f"; {len(skipped):,} unchecked: {some(skipped, 3)}" if skipped else ""
        return line(name, f": clean ({len(scanned.survey.seen):,} checked{but})")
    changes = heeded(scanned.target, scanned.survey.changes)
    if unwell and not changes:
        return line(name, f": {unwell:,} unhealthy. See ", code(f"findings {scanned.target.name}"))
    if waiting := [
        f"#{each.id}"
        for each in pending
        if each.target == scanned.target.name and not each.plan.order
    ]:
        after = line(f"Waiting for review: {some(waiting)}.")
    elif scanned.target.observe_only or not changes:
        after = line("Nothing to approve.")
    else:
        fix = code(f"fix {scanned.target.name}")
        after = line("It was approved, declined, held back or tried before. To propose it: ", fix)
    what = plan_text.counts(changes) or f"{len(scanned.survey.unmanaged):,} changed outside"
    also = f"; {unwell:,} unhealthy" if unwell else ""
    return line(name, f"{error}The rest has " if error else ": ", f"drifted, {what}{also}. ", after)


def _scan_detail(scanned: scanning.Scanned) -> Iterator[Block]:
    first, _, rest = (scanned.error or "").partition("\n")
    if rest := rest if first == rows.first_line(first) else scanned.error or "":
        yield verbatim(rest)
    if survey := scanned.survey:
        if survey.plan and scanned.target.observe_only:
            yield from notices.observed(scanned.target, survey.plan).blocks
        if survey.unmanaged:
            yield from notices.unmanaged(scanned.target, survey.unmanaged).blocks


async def fix(call: Call) -> Reply:
    whole: set[str] = set()
    chosen: list[Finding] = []
    for word in call.args["finding"]:
        if target := call.find_target(word):
            whole.add(target.name)
        else:
            chosen += await call.findings(word)
    name = call.one_target(chosen, whole)
    if not name:
        raise Refusal(
            Code.NOTHING_TO_FIX, "That alert belongs to no target, so nothing is offered."
        )
    target = call.targets[name]
    require_operator(call, target, "propose a fix")
    for finding in chosen:
        if finding.state is not FindingState.OPEN:
            raise Refusal(Code.NOTHING_TO_FIX, f"F{finding.id} is already {finding.state}.")
    await call.waiting(f"Planning {target.name}…")
    if symptoms := [each.subject for each in chosen if isinstance(each.subject, Symptom)]:
        return await _treat(call, target, symptoms[0], alone=len(chosen) == 1 and not whole)
    addresses = [] if whole else [finding.address for finding in chosen]
    proposal = await scanning.fix(
        call.ctx,
        target,
        call.actor,
        addresses,
        safe="safe" in call.args,
        petition=call.request.petition,
    )
    return _changed(call, proposal)


async def _treat(call: Call, target: Target, symptom: Symptom, alone: bool) -> Reply:
    if not alone:
        raise Refusal(
            Code.AMBIGUOUS, "An alert, check or symptom takes a “fix” of its own, by its number."
        )
    if symptom.offer is None:
        raise Refusal(
            Code.NOTHING_TO_FIX,
            f"Nothing is offered for {health.named([symptom])}. "
            f"“actions {target.name}” lists what you can run.",
        )
    offered = await place(
        call.ctx, call.actor, target, symptom.offer, requested=False, petition=call.request.petition
    )
    return _changed(call, offered)


def _changed(call: Call, proposal: Proposal) -> Reply:
    return replace(shown(call, proposal), brief=say(rows.proposal(proposal, call.ctx.estate)))


def decided(call: Call, proposal: Proposal) -> Reply:
    started = proposal.id if proposal.state is State.APPROVED else None
    return replace(_changed(call, proposal), started=started, announced=True)


def ask(form: Form) -> Reply:
    return Reply(Message(form.title, form.blocks), form=form)


async def approve(call: Call) -> Reply:
    proposal = await call.proposal(to_vote=True)
    return decided(call, await decide.vote(call.ctx, call.actor, proposal.id))


async def break_glass(call: Call) -> Reply:
    proposal, estate = await call.proposal(to_vote=True), call.ctx.estate
    if call.request.clicked:
        gate.check_voter(proposal, call.actor, estate, break_glass=True)
        return ask(forms.break_glass(proposal, gate.standing(proposal, estate).tier))
    voted = await decide.vote(
        call.ctx,
        call.actor,
        proposal.id,
        break_glass=True,
        reason=call.value("reason"),
        confirm=call.value("confirm"),
    )
    return decided(call, voted)


async def decline(call: Call) -> Reply:
    proposal = await call.proposal()
    if call.request.clicked:
        decide.check_decline(proposal, call.actor, call.ctx.estate)
        return ask(forms.decline(proposal))
    reason = call.value("reason")
    return decided(call, await decide.decline(call.ctx, call.actor, proposal.id, reason))


async def cancel(call: Call) -> Reply:
    proposal = await call.proposal()
    if call.request.clicked:
        gate.check_cancel(proposal, call.actor, call.ctx.estate)
        return ask(forms.cancel(proposal))
    return decided(call, await decide.cancel(call.ctx, call.actor, proposal.id))


async def unlock(call: Call) -> Reply:
    target = call.target(call.value("target"))
    proposal = await recover.unlock(call.ctx, call.actor, target)
    message = say(
        f"{target.name} is unlocked. ",
        code(f"scan {target.name}"),
        f" shows what #{proposal.id} left undone.",
    )
    return Reply(message, {"target": target.name, "proposal": views.proposal(proposal)})
