"""Recording symptoms, alerts and failed checks, and keeping their cards up to date."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from driftgate_core.messages import health
from driftgate_core.model.audit import Event
from driftgate_core.model.finding import SUPPRESSED, Finding, FindingState, Remedy
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import WAITING, Proposal, State
from driftgate_core.model.severity import is_critical
from driftgate_core.model.symptom import Kind, Symptom
from driftgate_core.model.target import Target
from driftgate_core.policy import offers
from driftgate_core.ports.store import Reader
from driftgate_core.steps import in_steps
from driftgate_core.workflows.findings import alert_cards
from driftgate_core.workflows.runtime.ledger import MAX_AUDITED_ADDRESSES, Ledger

KINDS = (Kind.SYMPTOM, Kind.ALERT, Kind.CHECK)
# A finding's `card` where a proposal's card shows it.
ON_A_PROPOSAL = "proposal"


class Observation(NamedTuple):
    """What was seen on one target. `record` explains the fields."""

    target: Target | None
    seen: Sequence[Symptom]
    covered: Collection[Finding]
    carded: Plan | None = None


async def symptoms_of(reader: Reader, target: str) -> list[Symptom]:
    return list(map(health.with_first_lines, await reader.findings.open([target], kinds=KINDS)))


def most_urgent_first(finding: Finding) -> tuple[bool, bool]:
    """Return a sort key that puts critical findings first, and then actionable ones."""
    critical = isinstance(finding.subject, Symptom) and is_critical(finding.subject)
    return not critical, finding.remedy is not Remedy.ACTION


def shown_with(plan: Plan, symptoms: Iterable[Symptom]) -> tuple[Symptom, ...]:
    return tuple(symptom for symptom in symptoms if plan.affects(symptom) or plan.answers(symptom))


def _offered(ledger: Ledger, target: Target | None, plain: Symptom) -> tuple[Symptom, Remedy]:
    symptom = offers.with_runbook(target, plain, ledger.ctx.sign) if target else plain
    suited = symptom.offer and target and not target.observe_only
    return symptom, Remedy.ACTION if suited else Remedy.NOTHING_TO_APPLY


async def record(
    ledger: Ledger,
    target: Target | None,
    seen: Sequence[Symptom],
    covered: Collection[Finding],
    carded: Plan | None = None,
) -> None:
    """Open or update a finding for each symptom in `seen`.

    `covered` has the open findings that were checked. Those that aren't in `seen` have recovered.
    `carded` is a plan for drift whose card will show the symptoms that it affects.
    """
    await record_all(ledger, [Observation(target, seen, covered, carded)])


async def record_all(ledger: Ledger, observations: Iterable[Observation]) -> None:
    """Record many observations at once, since an alert storm's shared card is slow to draw."""
    opened, changes, gone = [], [], list[Finding]()
    async for target, seen, covered, carded in in_steps(observations):
        name, before = target.name if target else "", {each.address: each for each in covered}
        async for plain in in_steps(seen):
            symptom, remedy = _offered(ledger, target, plain)
            on_card = carded and carded.affects(symptom) and symptom.offer == plain.offer
            card = ON_A_PROPOSAL if on_card else None
            if (old := before.pop(symptom.address, None)) is None:
                opened.append(Finding(0, name, symptom, remedy, ledger.now, card=card))
                continue
            new = _with_symptom(
                replace(old.seen_again(), target=name, remedy=remedy), symptom, card
            )
            if old.gave_way_to and old.card == ON_A_PROPOSAL:
                # It had ended, so its proposal may have too.
                new = replace(new, card=None)
            changes.append((old, new))
        gone += (each.as_recovered(ledger.now) for each in before.values())
    await ledger.tx.findings.add(opened)
    await audit(ledger, "found", opened)
    await _update(ledger, changes)
    await save(ledger, gone)


async def reassign(ledger: Ledger, routed: Iterable[tuple[Finding, str]]) -> None:
    """Move each alert or check to the named target, and offer that target's current runbooks."""
    changes = []
    async for old, wanted in in_steps(routed):
        target = ledger.ctx.estate.targets.get(wanted)
        symptom, remedy = _offered(ledger, target, offers.without_runbook(old.symptom))
        name = target.name if target else ""
        changes.append((old, replace(old, target=name, subject=symptom, remedy=remedy)))
    await _update(ledger, changes)


def _with_symptom(old: Finding, symptom: Symptom, card: str | None) -> Finding:
    """Update the finding's symptom.

    A new kind of problem gets a new card, as when a few evictions become a crash loop.
    """
    if symptom == old.subject:
        return old
    had = old.symptom.summary.split(", ")
    told = tuple(dict.fromkeys([*old.told, *had])) if symptom.kind is not Kind.ALERT else ()
    is_new = told and not set(symptom.summary.split(", ")) <= set(told)
    if symptom.kind is Kind.SYMPTOM and symptom.summary != old.symptom.summary:
        old = replace(old, first_lines=None)
    return replace(old, subject=symptom, told=told, card=card if is_new else old.card)


async def _needs_another_card(ledger: Ledger, old: Finding, new: Finding) -> bool:
    estate, offer = ledger.ctx.estate, new.symptom.offer
    moved, reoffered = old.target != new.target, old.symptom.offer != offer
    if old.card == SUPPRESSED or not (moved or reoffered):
        return False
    if old.proposal:
        # The same runbook isn't proposed a second time while it runs under the target's old name.
        running = await ledger.tx.proposals.in_state(State.RUNNING)
        return reoffered or all(each.id != old.proposal for each in running)
    target = estate.targets.get(new.target)
    has_runbook = offer and target and target.is_runbook(offer.action)
    return moved or bool(has_runbook)


async def _update(ledger: Ledger, changes: Iterable[tuple[Finding, Finding]]) -> None:
    """Save changed findings. Each pair is a finding as it is stored, and its new value."""
    before, after = [], []
    async for old, new in in_steps(changes):
        if await _needs_another_card(ledger, old, new):
            new = replace(new, card=None, proposal=None, note="")
        if new != old:
            before.append(old)
            after.append(new)
    await ledger.tx.findings.save(after)
    moved = [new for old, new in zip(before, after, strict=True) if old.target != new.target]
    await audit(ledger, "moved", moved)
    await redraw_for(ledger, [*before, *after])


async def save(ledger: Ledger, findings: Sequence[Finding]) -> None:
    """Store findings that have changed, and redraw what shows them."""
    await ledger.tx.findings.save(findings)
    await audit(ledger, "gone", [each for each in findings if each.recovered])
    await redraw_for(ledger, findings)


async def audit(ledger: Ledger, event: str, findings: Sequence[Finding]) -> None:
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.kind, finding.target].append(finding.address)
    events = []
    for (kind, target), addresses in groups.items():
        detail = {"addresses": addresses[:MAX_AUDITED_ADDRESSES], "count": len(addresses)}
        events.append(
            Event(ledger.now, ledger.actor, f"{kind}_{event}", target or None, None, detail)
        )
    await ledger.tx.audit.add(*events)


async def redraw_for(ledger: Ledger, findings: Sequence[Finding]) -> None:
    """Redraw what shows these findings. Drift has no card here."""
    findings = [finding for finding in findings if finding.kind in KINDS]
    for card, finding in {each.card: each for each in reversed(findings)}.items():
        if card and card not in (ON_A_PROPOSAL, SUPPRESSED):
            await alert_cards.redraw(ledger, card, finding)
    if targets := {each.target for each in findings}:
        waiting = await ledger.tx.proposals.in_state(*WAITING, targets=targets)
        for name in dict.fromkeys(each.target for each in waiting):
            await redraw_proposals(ledger, name)


async def redraw_proposals(ledger: Ledger, target: str) -> None:
    """Update the symptoms on waiting proposals, and close those with no symptom left."""
    waiting = await ledger.tx.proposals.in_state(*WAITING, targets=[target])
    symptoms = await symptoms_of(ledger.tx, target) if waiting else []
    for old in waiting:
        proposal = replace(old, symptoms=shown_with(old.plan, symptoms))
        if old.requester or old.resumes:
            kept = await _open_but_not_offered(ledger, old, proposal.cured)
            proposal = replace(proposal, symptoms=(*proposal.symptoms, *kept))
        elif old.cured and not proposal.cured:
            await _close(ledger, old)
            continue
        if proposal != old and old.plan.order:
            await ledger.tx.proposals.save(proposal, was=old.state)
            await ledger.publish(proposal)


async def _open_but_not_offered(
    ledger: Ledger, proposal: Proposal, offered: Sequence[Symptom]
) -> list[Symptom]:
    """Return the proposal's alerts that it is no longer offered for. They still have to clear."""
    here = {each.address for each in offered}
    lost = [
        symptom
        for symptom in proposal.cured
        if symptom.kind is Kind.ALERT and symptom.address not in here
    ]
    found = await ledger.tx.findings.latest_alerts([each.address for each in lost])
    still_open = {address for address, each in found.items() if each.state is FindingState.OPEN}
    return [each for each in lost if each.address in still_open]


async def _close(ledger: Ledger, proposal: Proposal) -> None:
    """Close a proposal that is no longer offered.

    Its note goes by the findings, since they may not have recovered.
    """
    findings = await _findings_for(ledger, proposal)
    still_open = [each for each in findings if each.state is FindingState.OPEN]
    if still_open:
        await ledger.move(proposal, State.EXPIRED, health.no_longer_offered(proposal, still_open))
    elif len(findings) == len(proposal.cured) and all(each.recovered for each in findings):
        note = f"Nothing was run, as {health.named(proposal.cured)} cleared."
        await ledger.move(proposal, State.NOOP, note)
    else:
        note = (
            f"Nothing was run, as {health.named(proposal.cured)} was closed with no recovery seen."
        )
        await ledger.move(proposal, State.NOOP, note)


async def _findings_for(ledger: Ledger, proposal: Proposal) -> list[Finding]:
    """Return the findings that the proposal was for.

    An alert is looked up on every target, and other findings only on the proposal's.
    """
    tx, cured = ledger.tx, {each.address: each.kind for each in proposal.cured}
    found = await tx.findings.latest_alerts(
        [address for address, kind in cured.items() if kind is Kind.ALERT]
    )
    if kinds := set(cured.values()) - {Kind.ALERT}:
        closed = await tx.findings.changed_since([proposal.target], proposal.created_at, kinds)
        still_open = await tx.findings.open([proposal.target], kinds=kinds)
        found |= {each.address: each for each in (*closed, *still_open) if each.address in cured}
    return list(found.values())
