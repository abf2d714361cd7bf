"""Recording symptoms, alerts and failed checks, and keeping the cards that show them true."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from driftgate_core.messages import health
from driftgate_core.messages.outgoing import Outgoing
from driftgate_core.model.finding import HELD, Finding, Remedy
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import WAITING, State
from driftgate_core.model.symptom import Kind, Symptom
from driftgate_core.model.target import Target
from driftgate_core.policy import offers
from driftgate_core.ports import Reader
from driftgate_core.workflows.ledger import MOST_AUDITED, Ledger

KINDS = (Kind.SYMPTOM, Kind.ALERT, Kind.CHECK)
# A finding's `card` where a proposal's card shows it.
ON_A_PROPOSAL = "proposal"


async def symptoms_of(reader: Reader, target: str) -> list[Symptom]:
    found = await reader.open_findings([target], kinds=KINDS)
    return [each.subject for each in found if isinstance(each.subject, Symptom)]


def most_urgent_first(finding: Finding) -> tuple[bool, bool]:
    """A key for sorting."""
    labels = finding.subject.labels if isinstance(finding.subject, Symptom) else {}
    return finding.remedy is not Remedy.ACTION, labels.get("severity") != "critical"


def shown_with(plan: Plan, symptoms: Iterable[Symptom]) -> tuple[Symptom, ...]:
    return tuple(it for it in symptoms if plan.bears_on(it) or plan.answers(it))


async def record(
    ledger: Ledger,
    target: Target | None,
    seen: Sequence[Symptom],
    known: Collection[Finding],
    carded: Plan | None = None,
) -> None:
    """Open or update what is seen, and resolve the rest of what is known.

    `carded` is a plan for drift whose card will show the symptoms that it bears on.
    """
    name, before = target.name if target else "", {each.address: each for each in known}
    opened, updated = [], []
    for plain in seen:
        symptom = offers.with_runbook(target, plain) if target else plain
        suited = symptom.offer and target and not target.observe_only
        remedy = Remedy.ACTION if suited else Remedy.NOTHING_TO_APPLY
        covered = carded and carded.bears_on(symptom) and symptom.offer == plain.offer
        card = ON_A_PROPOSAL if covered else None
        if (old := before.pop(symptom.address, None)) is None:
            opened.append(Finding(0, name, symptom, remedy, ledger.now, card=card))
        elif (old.subject, old.remedy, old.unseen) != (symptom, remedy, ""):
            updated.append(_updated(replace(old, remedy=remedy, unseen=""), symptom, card))
    resolved = [each.resolved(ledger.now) for each in before.values()]
    await ledger.tx.save_findings([*updated, *resolved])
    await ledger.tx.add_findings(opened)
    for event, findings in (("found", opened), ("gone", resolved)):
        if findings:
            addresses = [each.address for each in findings[:MOST_AUDITED]]
            kind = findings[0].kind
            await ledger.audit(
                f"{kind}_{event}", name or None, addresses=addresses, count=len(findings)
            )
    for card in {each.card for each in (*updated, *resolved)} - {ON_A_PROPOSAL, HELD}:
        if card:
            await redraw(ledger, card)
    if updated or resolved:
        await redraw_proposals(ledger, name)


def _updated(old: Finding, symptom: Symptom, card: str | None) -> Finding:
    """A trouble that it hasn't had before is news, as when a few evictions become a crash loop."""
    had = old.subject.summary.split(", ") if isinstance(old.subject, Symptom) else []
    told = tuple(dict.fromkeys([*old.told, *had])) if symptom.kind is not Kind.ALERT else ()
    news = told and not set(symptom.summary.split(", ")) <= set(told)
    return replace(old, subject=symptom, told=told, card=card if news else old.card)


async def redraw_proposals(ledger: Ledger, target: str) -> None:
    """Close the proposals whose reason has gone, and show the others what is unwell now."""
    symptoms = await symptoms_of(ledger.tx, target)
    for old in await ledger.tx.proposals(*WAITING, targets=[target]):
        proposal = replace(old, symptoms=shown_with(old.plan, symptoms))
        if old.cured and not proposal.cured and not old.requester and not old.resumes:
            await ledger.move(
                old, State.NOOP, f"Nothing was run, as {health.named(old.cured)} cleared."
            )
        elif proposal != old and old.plan.order:
            await ledger.tx.save_proposal(proposal, was=old.state)
            await ledger.publish(proposal)


async def redraw(ledger: Ledger, card: str) -> None:
    """Draw a notice from the findings that are on it."""
    estate, findings = ledger.ctx.estate, await ledger.tx.findings_on(card)
    names = {each.target for each in findings}
    drifted = await ledger.tx.open_findings(names, kinds=[Kind.DRIFT])
    message = health.notice(findings, estate, {(each.target, each.address) for each in drifted})
    await ledger.post(await ledger.channels_for(findings[0].target), Outgoing(message, card))
