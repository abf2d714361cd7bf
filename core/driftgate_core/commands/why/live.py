"""Answering `why` with a fresh look, and what driftgate knows about the same objects."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from typing import Any

from driftgate_core.commands import views
from driftgate_core.commands.call import Call
from driftgate_core.commands.why import stored
from driftgate_core.commands.why.subject import by_urgency
from driftgate_core.messages import authors, rows, story, why
from driftgate_core.messages.message import Button, Line, Tone, code, line, strong
from driftgate_core.messages.reply import Reply
from driftgate_core.model.diagnosis import Diagnosis, Inquiry, Verdict
from driftgate_core.model.finding import Finding, FindingState, Remedy
from driftgate_core.model.proposal import NEXT, Proposal
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import Target
from driftgate_core.policy import access
from driftgate_core.policy.inquiries import inquiry_for
from driftgate_core.text import clip, some
from driftgate_core.workflows.health.diagnosis import diagnose

_RECENT, _MOST = timedelta(days=1), 3


@dataclass(frozen=True)
class _Known:
    """What is stored about the diagnosed object and the things that it uses."""

    # The open alert or symptom that an action would be proposed for.
    finding: Finding | None
    drift: Sequence[Finding]
    runs: Sequence[Proposal]
    # A proposal of the action that fits, if there is one already.
    proposed: Proposal | None
    # The target's open findings that this answer doesn't cover.
    rest: Sequence[Finding]
    # Open symptoms that a look at workloads can't see, such as a stuck release.
    beyond: Sequence[Finding]


def _has_a_role(call: Call, target: Target) -> bool:
    environment = call.environments[target.environment]
    return not call.actor.is_agent and bool(access.roles_of(call.actor, environment))


async def answer(
    call: Call, target: Target, inquiry: Inquiry, asked: Finding | None = None
) -> Reply:
    call.about = (target.name, None)
    call.differences.require_match(target.name)
    with_log = _has_a_role(call, target) and not call.request.public
    found = await diagnose(call.ctx, target.name, replace(inquiry, with_log=with_log))
    known = await _read(call, target, found, asked)
    if known.beyond and not inquiry.name and found.verdict is not Verdict.UNHEALTHY:
        return await stored.answer(call, by_urgency(known.beyond))
    next_step, action = _next_step(call, target, found, known)
    again = f"why F{known.finding.id}" if known.finding else f"why {target.name} {found.full_name}"
    buttons = [action] if action else []
    if found.has_log and call.request.public:
        buttons.append(Button("Show me the log", again))
    buttons += [Button(f"Why F{each.id}", f"why F{each.id}") for each in known.beyond[:1]]
    buttons += [
        Button(f"Why {clip(other, 60)}", f"why {target.name} {other}")
        for other in found.others[:_MOST]
    ]
    history = [story.outcome(run, call.ctx.estate) for run in known.runs]
    history += map(_drift_row, known.drift[:_MOST])
    notes = list(_notes(call, found, known, with_log))
    message = why.message(found, target, history, next_step, notes, buttons)
    if found.verdict is Verdict.HEALTHY and (known.finding or known.rest):
        message = replace(message, tone=Tone.INFO)
    return Reply(
        message, {"target": target.name, "diagnosis": _json(target, found, known), "story": None}
    )


async def _read(call: Call, target: Target, found: Diagnosis, asked: Finding | None) -> _Known:
    names, addresses = [target.name], {found.about, *found.uses}
    async with call.ctx.store.read() as reader:
        findings = await reader.findings.open(names)
        runs = await reader.proposals.started_since(names, call.ctx.clock.now() - _RECENT)
        waiting = await reader.proposals.in_state(*NEXT, targets=names)
    own = [each for each in findings if _is_about(each, found.full_name)]
    if asked and asked.state is FindingState.OPEN:
        own.insert(0, asked)
    drift = [each for each in findings if each.kind is Kind.DRIFT and each.address in addresses]
    ran = [run for run in runs if run.was_applied and addresses.intersection(run.plan.addresses)]
    return _Known(
        finding=next(iter(own), None),
        drift=drift,
        runs=sorted(ran, key=lambda run: -run.id)[:_MOST],
        proposed=next(
            (each for each in waiting if found.offer and each.plan.order == found.offer), None
        ),
        rest=[] if found.about else findings,
        beyond=[each for each in findings if each.kind is Kind.SYMPTOM and not inquiry_for(each)],
    )


def _is_about(finding: Finding, full_name: str) -> bool:
    inquiry = inquiry_for(finding)
    return inquiry is not None and f"{inquiry.namespace}/{inquiry.name}" == full_name


def _drift_row(finding: Finding) -> Line:
    name = code(clip(finding.address, 80))
    return line(strong(f"F{finding.id}"), " ", name, " has drifted", authors.in_row(finding))


def _next_step(
    call: Call, target: Target, found: Diagnosis, known: _Known
) -> tuple[Line, Button | None]:
    if found.verdict is not Verdict.UNHEALTHY:
        return (), None
    if target.observe_only:
        return line(
            f"{found.advice} I can't run anything here: {target.observe_only}.".strip()
        ), None
    if proposed := known.proposed:
        step = line(f"{found.advice} ", rows.proposal(proposed, call.ctx.estate))
        return step, Button(f"Show #{proposed.id}", f"show {proposed.id}")
    if offer := found.offer:
        subject = f"F{known.finding.id}" if known.finding else f"{target.name} {found.full_name}"
        command = f"fix {subject} --with {offer.action}"
        return line(found.advice), Button(f"Propose {offer.action}", command, Tone.GOOD)
    if fixable := [each for each in known.drift if each.remedy is Remedy.FIX]:
        numbers = " ".join(f"F{each.id}" for each in fixable[:_MOST])
        step = line(f"{found.advice} If the drift caused this, fixing it may help.".strip())
        return step, Button("Propose a fix for the drift", f"fix {numbers}")
    return line(f"No action of mine would help. {found.advice}".strip()), None


def _notes(call: Call, found: Diagnosis, known: _Known, with_log: bool) -> Iterator[Line]:
    for each in known.beyond[:_MOST]:
        yield line("Also open: ", rows.finding(each, call.ctx.clock.now()))
    if found.others:
        yield line(f"Also unhealthy: {some(found.others)}.")
    if found.log:
        yield line("Only you can see this. The log isn't stored.")
    elif found.has_log and not with_log:
        privately = ", and only in private" if call.request.public else ""
        yield line(f"The log is shown to people with a role{privately}.")
    if found.verdict is not Verdict.UNHEALTHY:
        still_open = [known.finding] if known.finding else known.rest
        if numbers := [f"F{each.id}" for each in still_open]:
            yield line(f"Still open: {some(numbers)}. See ", code(f"show {numbers[0]}"))


def _json(target: Target, found: Diagnosis, known: _Known) -> dict[str, Any]:
    last = found.last_exit
    return {
        "object": found.about or None,
        "verdict": found.verdict,
        "problem": found.problem or None,
        "cause": found.cause,
        "condition": found.condition,
        "last_exit": {**asdict(last), "at": views.moment(last.at)} if last else None,
        "events": [{**asdict(each), "at": views.moment(each.at)} for each in found.events],
        "changes": [{**asdict(each), "at": views.moment(each.at)} for each in found.changes],
        "log": asdict(found.log) if found.log else None,
        "offer": found.offer.command(target.name) if found.offer else None,
        "advice": found.advice,
        "finding": known.finding.id if known.finding else None,
        "drift": [each.id for each in known.drift],
        "runs": [each.id for each in known.runs],
        "others": found.others,
        "gaps": found.gaps,
    }
