"""The `status` verb."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from driftgate_core.commands import sharing, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.leftovers import after_edits
from driftgate_core.messages import card, coverage, folded_rows, ownership, renames, rows
from driftgate_core.messages import incidents as incident_text
from driftgate_core.messages.message import (
    Line,
    Message,
    Tone,
    code,
    line,
    section,
    strong,
    text,
)
from driftgate_core.messages.outgoing import ChannelStatus
from driftgate_core.messages.reply import Reply
from driftgate_core.model import wording
from driftgate_core.model.estate import Estate
from driftgate_core.model.incident import Incident
from driftgate_core.model.proposal import Proposal, State
from driftgate_core.model.target import ScanResult, Target, TargetStatus
from driftgate_core.policy.schedule import is_overdue, scan_delay
from driftgate_core.steps import in_steps
from driftgate_core.text import count, duration, some
from driftgate_core.workflows.drift import watching
from driftgate_core.workflows.findings import suppressions
from driftgate_core.workflows.findings.alert_routing import source_error_title, source_status
from driftgate_core.workflows.findings.event_queues import queue_status
from driftgate_core.workflows.findings.health_findings import KINDS, most_urgent_first
from driftgate_core.workflows.notify import escalate, sinks
from driftgate_core.workflows.proposals import freeze
from driftgate_core.workflows.runtime import presence

_MOST = 8


@dataclass
class _Scans:
    """The last scans of one environment's targets."""

    statuses: list[TargetStatus] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)
    # How late each overdue target's scan is.
    overdue: dict[str, timedelta] = field(default_factory=dict)

    def add(self, target: Target, status: TargetStatus, delay: timedelta) -> None:
        self.statuses.append(status)
        result = status.result or ("never scanned" if target.has_drift else "with no code to scan")
        if is_overdue(delay):
            self.overdue[target.name] = delay
            result = "overdue" if result is ScanResult.CLEAN else result
        self.tally[result] += 1


@handler(sharing.SHARE)
async def handle(call: Call) -> Reply:
    ctx, targets, now = call.ctx, call.targets, call.ctx.clock.now()
    routed = {name for each in call.environments.values() for name in each.destinations}
    async with ctx.store.read() as reader:
        outlines = await reader.proposals.outlines(
            State.PENDING, State.APPROVED, State.RUNNING, targets=call.scopes
        )
        held = _held(call, await reader.proposals.locking(call.scopes))
        edits = await after_edits(call, reader)
        known, counts = await reader.statuses.all(), await reader.findings.count_open()
        failed_runs = await reader.proposals.latest(
            [target for target in targets if counts.get(target)], State.FAILED, State.UNVERIFIED
        )
        unhealthy = await reader.findings.open(call.scopes, kinds=KINDS)
        suppressed = await suppressions.by_target_and_address(reader, call.scopes)
        unhealthy = [each for each in unhealthy if (each.target, each.address) not in suppressed]
        fought = [
            each
            for each in await reader.findings.in_fights()
            if each.target in call.scopes and (each.target, each.address) not in suppressed
        ]
        frozen = {name: await freeze.current(ctx, reader, name) for name in call.environments}
        channels = [each for each in await reader.outbox.channel_statuses() if each.name in routed]
        incidents = await escalate.visible(reader, ctx.estate, call.environments)
        roles = await presence.count_roles(ctx, reader)
        scanning_since = await presence.scanning_since(ctx, reader)
        watch_problems = await watching.problems(reader, now)
    watch_problems = {name: why for name, why in watch_problems.items() if name in targets}
    channels = sinks.with_unserved(channels, routed, roles)
    outlines = [each for each in outlines if call.shows(each.proposal)]
    row_of = {each.proposal.id: rows.outline(each, ctx.estate) for each in outlines}
    active = [each.proposal for each in outlines]
    statuses, target_views = {}, []
    scans = {name: _Scans() for name in call.environments}
    async for name, target in in_steps(targets.items()):
        status = statuses[name] = call.status_of(name, known, counts.get(name, 0))
        delay = scan_delay(target, status, now, scanning_since)
        target_views.append(views.target(target, status, counts.get(name, 0), delay))
        scans[target.environment].add(target, status, delay)
    sources = (queue_status(""), source_status("")) if "" in call.scopes else (queue_status(""),)
    failing_sources = [
        status for status in known.values() if status.name.startswith(sources) and status.error
    ]
    serving = bool(roles)
    needed = sorted({each.environment for each in targets.values()}) if serving else []
    unserved = [name for name in needed if presence.working(name) not in roles]

    urgent = [
        line(strong(name), " has no worker, so nothing is scanned or run there. Start one.")
        for name in unserved
    ]
    behind = [
        _behind(name, each.overdue)
        for name, each in scans.items()
        if each.overdue and presence.working(name) in roles
    ]
    # Only the first few lines are shown, and a half-applied target must be among them.
    incidents.sort(key=lambda incident: not incident.damaged)
    pending = {each.id: each for each in active if each.state is State.PENDING}
    urgent += [_incident(each, pending.get(each.proposal or 0), ctx.estate) for each in incidents]
    paged_runs = {incident.proposal for incident in incidents}
    paged_findings = {number for incident in incidents for number in incident.findings}
    unhealthy = [finding for finding in unhealthy if finding.id not in paged_findings]
    failed_runs = [run for run in failed_runs if run.id not in paged_runs]
    listed = {each.target.name for each in edits.removed}
    urgent += [renames.held(name, run) for name, run in held.items() if name not in listed]
    urgent += edits.needing_a_person()
    urgent += [
        line(
            strong(proposal.target),
            f" still has findings after #{proposal.id}, "
            f"which {wording.state_clause(proposal.state)}. See ",
        )
        + line(code(f"show {proposal.id}"))
        for proposal in failed_runs
    ]
    urgent += behind
    urgent += [rows.finding(each, now) for each in fought]
    urgent += [row_of[number] for number in pending if number not in paged_runs]
    urgent += [
        row for _, row in folded_rows.of_findings(sorted(unhealthy, key=most_urgent_first), now)
    ]
    urgent += [
        line(strong(name), f" can't be scanned: {rows.first_line(status.error)}")
        for name, status in statuses.items()
        if status.error
    ]
    urgent += [
        line(
            strong(name), f" isn't fully watched, so edits wait for a scan: {rows.first_line(why)}"
        )
        for name, why in watch_problems.items()
        if not statuses[name].error
    ]
    urgent += [
        line(f"{source_error_title(status.name)}: {rows.first_line(status.error or '')}")
        for status in failing_sources
    ]
    under_way = [row_of[each.id] for each in active if each.state is not State.PENDING]
    health = [
        _health(name, scans[name], now)
        + (line(". Frozen ", card.frozen(in_force)) if (in_force := frozen[name]) else ())
        for name in call.environments
    ]
    trouble = [_channel(each) for each in channels if each.error or each.rejected]
    blocks = [
        *(
            section("Needs a person", urgent, _MOST)
            if urgent
            else [text("Nothing needs a person.")]
        ),
        *section("Under way", under_way, _MOST),
        *section("Environments", health, 30),
        *section("Still frozen", [*edits.frozen()], _MOST),
        *section("Channels", trouble, _MOST),
    ]
    if not serving:
        waiting = sum(each.waiting for each in channels)
        queued = f", and {count(waiting, 'message')} for chat must wait" if waiting else ""
        blocks.append(text(f"No server is running, so nothing is scanned on schedule{queued}."))
    data = {
        "serving": serving,
        "workers": {name: roles[presence.working(name)] for name in call.environments},
        "pending": [*pending],
        "running": [each.id for each in active if each.state is not State.PENDING],
        "freezes": {
            name: views.freeze(in_force)
            for name, in_force in {**frozen, **edits.freezes}.items()
            if in_force
        },
        "held": [*held],
        "incidents": [views.incident(incident) for incident in incidents],
        "fights": [views.finding(each, None) for each in fought],
        "watch_problems": watch_problems,
        **edits.data(),
        "targets": target_views,
        "channels": [
            {
                "name": channel.name,
                "waiting": channel.waiting,
                "rejected": channel.rejected,
                "error": channel.error,
            }
            for channel in channels
        ],
    }
    tone = Tone.ATTENTION if urgent or trouble else Tone.PLAIN
    reply = Reply(Message("Status", tuple(blocks), tone), data)
    return await sharing.offer_or_share(call, "status", reply)


def _incident(incident: Incident, pending: Proposal | None, estate: Estate) -> Line:
    """Return an incident's row, which also stands for the proposal that it waits on."""
    row = incident_text.row(incident, estate)
    if pending is None:
        return row
    needs = line(strong(f"#{pending.id}"), " needs ", card.needs(pending, estate))
    return line(row, " " if incident.owner else ". ", needs, ownership.last_note(pending))


def _held(call: Call, holders: Sequence[Proposal]) -> dict[str, Proposal]:
    """Return the interrupted run that holds each target.

    A removed target's holds its successors too.
    """
    held: dict[str, Proposal] = {}
    visible = set(call.scopes)
    for run in (each for each in holders if each.state.final):
        removed = call.differences.absent.get(run.target)
        names = (run.target, *(removed.successors if removed else ()))
        held |= {name: run for name in names if name in visible}
    return held


def _behind(environment: str, overdue: Mapping[str, timedelta]) -> Line:
    names = sorted(overdue, key=overdue.__getitem__, reverse=True)
    longest = duration(timedelta(minutes=overdue[names[0]] // timedelta(minutes=1)))
    return line(
        strong(environment),
        f" is behind on {count(len(names), 'scan')}, by up to {longest}: {some(names, 3)}. "
        "Add a worker, raise concurrency or scan less often.",
    )


def _health(name: str, scans: _Scans, now: datetime) -> Line:
    statuses, tally = scans.statuses, scans.tally
    summary = ", ".join(f"{number} {result}" for result, number in sorted(tally.items()))
    times = [each.observed_at for each in statuses if each.observed_at]
    label = "oldest scan" if len(times) > 1 else "scanned"
    age = f"; {label} {rows.ago(min(times), now)}" if times else ""
    gaps = [f"{gap} [{each.name}]" for each in statuses for gap in each.gaps]
    but = coverage.not_checked(gaps, sum(each.unchecked for each in statuses))
    return line(strong(name), f": {summary or 'no targets'}{age}", f".{but}" if but else "")


def _channel(channel: ChannelStatus) -> Line:
    if channel.error:
        problem = f" can't be reached, with {count(channel.waiting, 'message')} waiting: "
        return line(code(channel.name), problem, channel.error)
    rejected = count(channel.rejected, "message")
    return line(code(channel.name), f" rejected {rejected}. The server's log says why.")
