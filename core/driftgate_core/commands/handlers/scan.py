"""The `scan` verb."""

from collections.abc import Iterator
from dataclasses import replace

from driftgate_core.commands import views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param, Shape, Subject
from driftgate_core.commands.roles import require_operator_for
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import card, coverage, health, notices, plan_text, rows
from driftgate_core.messages.message import (
    Block,
    Line,
    Message,
    Tone,
    bullets,
    code,
    line,
    strong,
    text,
    verbatim,
)
from driftgate_core.messages.reply import Reply
from driftgate_core.model.estate import Role
from driftgate_core.model.finding import Finding
from driftgate_core.model.plan import Cause
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import ScanResult, Target
from driftgate_core.policy import access, pipeline
from driftgate_core.policy.suppressions import not_ignored
from driftgate_core.ports.store import Reader
from driftgate_core.text import count, some
from driftgate_core.workflows.drift.scan import Scanned, scan_all
from driftgate_core.workflows.findings import grace
from driftgate_core.workflows.findings.health_findings import symptoms_of
from driftgate_core.workflows.health.triage import triage_for

_MOST_TARGETS = 20


@handler(
    Param(
        "target",
        "Which targets or environments. With none, all that you may scan.",
        Shape.WORDS,
        subject=Subject.TARGET,
    ),
    scans=True,
)
async def handle(call: Call) -> Reply:
    targets = _to_scan(call)
    if not targets:
        raise Refusal(Code.NOT_FOUND, "There is no target here to scan. Add one under [targets].")
    for target in targets:
        # One that doesn't match the database fails by itself, and the others are scanned.
        require_operator_for(call, target.name, "scan")
    names = [target.name for target in targets]
    await call.waiting(f"Scanning {some(names)}…")
    scans = await scan_all(call.ctx, targets, call.actor.account)
    started = await triage_for(call.ctx, targets)
    async with call.ctx.store.read() as reader:
        scans = [await _as_shown(reader, each) for each in scans]
        unhealthy = {name: await symptoms_of(reader, name) for name in names}
        statuses = {name: await reader.statuses.get(name) for name in names}
        drift = await reader.findings.open(names, kinds=[Kind.DRIFT, Kind.SYMPTOM])
        pending = await reader.proposals.in_state(State.PENDING, targets=names)
    results = {each.result for each in scans}
    failed = not results.isdisjoint({ScanResult.ERROR, ScanResult.POSTPONED})
    worst_first = sorted(scans, key=lambda each: -list(ScanResult).index(each.result))
    lines = [
        _scan_row(call, scanned, pending, len(unhealthy[scanned.target.name]), drift)
        for scanned in worst_first[:_MOST_TARGETS]
    ]
    if rest := len(scans) - len(lines):
        lines.append(line(f"and {rest:,} more, which ", code("targets"), " lists"))
    tone = Tone.GOOD if results == {ScanResult.CLEAN} else Tone.ATTENTION
    brief = message = Message(f"Scanned {count(len(scans), 'target')}", (bullets(lines),), tone)
    fixes = [each for each in pending if not each.plan.order]
    if started:
        going = text(f"Running unattended: {some([f'#{number}' for number in started])}.")
        brief = message = replace(brief, blocks=(*brief.blocks, going))
    elif len(scans) == len(fixes) == 1 and not failed:
        message = card.card(fixes[0], call.ctx.estate)
        others = [each for each in unhealthy[names[0]] if each not in fixes[0].symptoms]
        gaps = [text(sentence.strip())] if (sentence := _not_checked(scans[0])) else []
        besides = (*health.on_card(others), *_beside_the_fix(scans[0]), *gaps)
        message = replace(message, blocks=(*message.blocks, *besides))
    elif len(scans) == 1:
        message = replace(
            brief,
            blocks=(*brief.blocks, *health.on_card(unhealthy[names[0]]), *_scan_detail(scans[0])),
        )
    data = {
        "targets": [
            {
                "name": scanned.target.name,
                "result": scanned.result,
                "error": scanned.error,
                "unchecked": scanned.survey.unchecked if scanned.survey else (),
                "policies": _policies(scanned),
                "observed_at": views.moment(statuses[scanned.target.name].observed_at),
            }
            for scanned in scans
        ],
        "proposals": [views.proposal(each) for each in pending],
    }
    drifted = ScanResult.DRIFTED in results
    return Reply(message, data, brief=brief, failed=failed, drifted=drifted, unattended=started)


def _policies(scanned: Scanned) -> list[views.Json]:
    """Return the results for the whole plan, which an observed target has no proposal for."""
    plan = scanned.survey.plan if scanned.survey else None
    return views.policies(plan) if plan else []


async def _as_shown(reader: Reader, scanned: Scanned) -> Scanned:
    """Leave out the code that is in its grace, and the ignored drift that has no fix."""
    if scanned.survey is None:
        return scanned
    waiting = await grace.stored(reader, scanned.target)
    survey = grace.without_waiting_code(scanned.survey, waiting)
    unmanaged = tuple(not_ignored(scanned.target, survey.unmanaged))
    return replace(scanned, survey=replace(survey, unmanaged=unmanaged))


def _to_scan(call: Call) -> list[Target]:
    """Return the targets that are named, and the other chosen ones that have something to scan."""
    targets = call.chosen_targets("target")
    named = [call.find_target(word) for word in call.args.get("target", ())]
    if not named:
        allowed = [
            target
            for target in targets
            if access.has_role(call.actor, Role.OPERATOR, call.environments[target.environment])
        ]
        targets = allowed or targets
    return [
        target
        for target in targets
        if target.has_drift or call.ctx.probe_of(target.name) or target in named
    ]


def _not_checked(scanned: Scanned) -> str:
    return coverage.not_checked(scanned.survey.unchecked if scanned.survey else ())


def _scan_row(
    call: Call, scanned: Scanned, pending: list[Proposal], unhealthy: int, findings: list[Finding]
) -> Line:
    own = [each for each in findings if each.target == scanned.target.name]
    unseen = sum(bool(each.unseen) for each in own)
    name = strong(scanned.target.name)
    if scanned.result is ScanResult.POSTPONED:
        return line(name, f": postponed. {scanned.error}")
    error = f": error. {rows.first_line(scanned.error)} " if scanned.error else ""
    if scanned.survey is None or (error and not scanned.survey.changes):
        return line(name, error.rstrip())
    if scanned.result is ScanResult.CLEAN:
        made = scanned.survey.observed_at
        age = f", as of {rows.ago(made, call.ctx.clock.now())}" if made else ""
        gaps = _not_checked(scanned)
        return line(name, f": clean ({len(scanned.survey.seen):,} checked{age}).{gaps}")
    changes = not_ignored(scanned.target, scanned.survey.changes)
    if unseen and not changes and not scanned.survey.unmanaged:
        still = f": this scan couldn't see {count(unseen, 'open finding')}. See "
        return line(name, still, code(f"findings {scanned.target.name}"))
    if unhealthy and not changes:
        return line(
            name, f": {unhealthy:,} unhealthy. See ", code(f"findings {scanned.target.name}")
        )
    if waiting := [
        f"#{proposal.id}"
        for proposal in pending
        if proposal.target == scanned.target.name and not proposal.plan.order
    ]:
        after = line(f"Waiting for review: {some(waiting)}.")
    elif scanned.target.observe_only or not changes:
        after = line("Nothing to approve.")
    elif any(map(pipeline.waits_for_pipeline, own)):
        after = line(
            "New code is left to its pipeline. See ", code(f"findings {scanned.target.name}")
        )
    else:
        fix = code(f"fix {scanned.target.name}")
        after = line("No new proposal was made. To ask for one: ", fix)
    unmanaged = scanned.survey.unmanaged
    is_code = all(change.cause is Cause.CODE for change in unmanaged)
    how = "with nothing to apply" if is_code else "changed outside"
    what = plan_text.counts(changes) or f"{len(unmanaged):,} {how}"
    also = f"; {len(unmanaged):,} more with nothing to apply" if changes and unmanaged else ""
    also += f"; {unhealthy:,} unhealthy" if unhealthy else ""
    start = f"{error}The rest has " if error else ": "
    return line(name, start, f"drifted, {what}{also}. ", after, _not_checked(scanned))


def _beside_the_fix(scanned: Scanned) -> Iterator[Block]:
    """Yield the drift that the target's proposal can't mend."""
    if scanned.survey and scanned.survey.unmanaged:
        yield text(strong("Also found, and not part of this fix:"))
        yield from notices.unmanaged(
            scanned.target, scanned.survey.unmanaged, beside_a_fix=True
        ).blocks


def _scan_detail(scanned: Scanned) -> Iterator[Block]:
    if scanned.result is ScanResult.POSTPONED:
        return
    first, _, rest = (scanned.error or "").partition("\n")
    if rest := rest if first == rows.first_line(first) else scanned.error or "":
        yield verbatim(rest)
    if survey := scanned.survey:
        if survey.plan and scanned.target.observe_only:
            yield from notices.observed(scanned.target, survey.plan).blocks
        if survey.unmanaged:
            yield from notices.unmanaged(scanned.target, survey.unmanaged).blocks
