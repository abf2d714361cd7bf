"""Giving each new symptom, alert and failed check a card, without flooding the channel."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from driftgate_core.errors import BackendError, Refusal
from driftgate_core.model.catalog import Order
from driftgate_core.model.finding import SUPPRESSED, Finding, Remedy
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import NEXT, WAITING, Proposal, State
from driftgate_core.model.severity import is_critical
from driftgate_core.model.target import Target
from driftgate_core.workflows.findings import critical_alerts, health_findings, suppressions
from driftgate_core.workflows.proposals import propose, unattended
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger, latest, load

# What comes back within this long has only flapped, and goes back on its old card.
FLAP = timedelta(minutes=30)
# An environment gets this many new cards in this long. The rest share one.
_MAX_CARDS, _CARD_WINDOW = 5, timedelta(minutes=10)
# However much noise came first, this many runbooks are still proposed.
_RESERVED_FOR_PROPOSALS = 2
_STORM = "storm:"
_STORM_ENDS_AFTER = timedelta(minutes=5)

_Previews = dict[tuple[str, str], Plan | str]


def _offer(ctx: Context, finding: Finding) -> tuple[Target, Order] | None:
    """Return what to propose automatically for a finding, if anything.

    A runbook is always proposed, and an action only if it may run unattended.
    """
    target, order = ctx.estate.targets.get(finding.target), finding.symptom.offer
    if not target or not order or finding.remedy is not Remedy.ACTION or finding.unseen:
        return None
    grant = ctx.estate.environment(target.environment).autonomy
    wanted = target.is_runbook(order.action) or grant.covers(target.name, order.action)
    return (target, order) if wanted else None


def _groups(findings: Sequence[Finding]) -> list[list[Finding]]:
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.target, finding.kind, finding.symptom.about].append(finding)
    return sorted(groups.values(), key=lambda group: health_findings.most_urgent_first(group[0]))


async def triage(ctx: Context, environment: str) -> None:
    """Give an environment's new findings their cards.

    An empty name is for alerts with no target.
    """
    names = ctx.estate.targets_in(environment) if environment else [""]
    async with ctx.store.read() as reader:
        waiting, suppressed = (
            await reader.findings.without_card(names),
            await suppressions.by_target_and_address(reader, names),
        )
    if not waiting:
        return
    previews = await _preview(
        ctx, [finding for finding in waiting if (finding.target, finding.address) not in suppressed]
    )
    async with ctx.store.write() as tx:
        ledger, numbers = Ledger(ctx, tx), {each.id for each in waiting}
        # Another process may have dealt with some, and others may have resolved.
        still = [each for each in await tx.findings.without_card(names) if each.id in numbers]
        suppressed = await suppressions.by_target_and_address(tx, names)
        muted = [finding for finding in still if (finding.target, finding.address) in suppressed]
        await tx.findings.save([replace(each, card=SUPPRESSED) for each in muted])
        still = [
            finding for finding in still if (finding.target, finding.address) not in suppressed
        ]
        assigner = _CardAssigner(
            ledger,
            previews,
            await tx.findings.changed_since(names, ledger.now - FLAP, health_findings.KINDS),
        )
        assigner.critical = await critical_alerts.cards_for(ledger, still)
        for group in _groups(still):
            await assigner.assign(group)
        await tx.findings.save(assigner.assigned)
        for card in dict.fromkeys(each.card for each in assigner.assigned):
            if card and card != health_findings.ON_A_PROPOSAL:
                await health_findings.redraw(ledger, card)
        for name in {each.target for each in assigner.assigned if each.proposal}:
            await health_findings.redraw_proposals(ledger, name)
        await critical_alerts.page(ledger, environment, assigner.assigned)


async def triage_for(ctx: Context, targets: Iterable[Target]) -> tuple[int, ...]:
    """Triage these targets' environments, and return the proposals approved to run unattended."""
    names = {target.name: target.environment for target in targets}
    for environment in sorted(set(names.values())):
        await triage(ctx, environment)
    async with ctx.store.read() as reader:
        cleared = await reader.proposals.in_state(State.APPROVED, targets=names)
    return tuple(each.id for each in cleared if each.unattended)


async def _preview(ctx: Context, findings: Sequence[Finding]) -> _Previews:
    """Return the plan for each offer, or why there is none. Too many offers get no previews."""
    previews: _Previews = {}
    for group in _groups(findings):
        offered = filter(None, (_offer(ctx, finding) for finding in group))
        offers = {order.command(target.name): (target, order) for target, order in offered}
        for command, (target, order) in offers.items():
            if len({*previews, *((target.name, other) for other in offers)}) > _MAX_CARDS:
                break
            try:
                async with ctx.tools[target.name].backend_for(order).session() as session:
                    plan = await session.preview(order)
                previews[target.name, command] = plan or f"{order.action} would change nothing."
            except (BackendError, Refusal) as error:
                previews[target.name, command] = f"{order.action} can't be proposed: {error}"
    return previews


def _ended_storms(recent: Sequence[Finding], now: datetime) -> dict[str, datetime]:
    """Return when each storm ended: all of it cleared, or nothing joined it for a while."""
    storms = defaultdict(list)
    for finding in recent:
        if finding.card and finding.card.startswith(_STORM):
            storms[finding.card].append(finding)
    ended = {}
    for card, findings in storms.items():
        last = max(finding.opened_at for finding in findings)
        cleared = [finding.resolved_at for finding in findings if finding.resolved_at]
        if now - last >= _STORM_ENDS_AFTER:
            ended[card] = last
        elif len(cleared) == len(findings) >= _MAX_CARDS:
            ended[card] = max(cleared)
    return ended


def _is_recent(finding: Finding, now: datetime, storms_ended: Mapping[str, datetime]) -> bool:
    """Whether its card counts towards the limit. Those from before a storm's end don't."""
    in_an_ended_storm = any(finding.opened_at <= end for end in storms_ended.values())
    return now - finding.opened_at < _CARD_WINDOW and not in_an_ended_storm


class _CardAssigner:
    def __init__(self, ledger: Ledger, previews: _Previews, recent: Sequence[Finding]) -> None:
        self._ledger, self._previews = ledger, previews
        recent = [each for each in recent if each.card != SUPPRESSED]
        ended = _ended_storms(recent, ledger.now)
        self._flapped = {
            (finding.target, finding.address): finding
            for finding in recent
            if finding.card and finding.resolved_at and finding.card not in ended
        }
        fresh = [
            finding for finding in recent if finding.card and _is_recent(finding, ledger.now, ended)
        ]
        self._cards = {finding.proposal or finding.card for finding in fresh}
        self._open = {
            (finding.target, finding.kind, finding.symptom.about): finding.card
            for finding in fresh
            if finding.card != health_findings.ON_A_PROPOSAL and not is_critical(finding.symptom)
        }
        self.assigned: list[Finding] = []
        # By number: the card for each critical alert, if it gets no proposal.
        self.critical: dict[int, str] = {}
        self._made: set[int] = set()
        self._live: dict[str, list[Proposal]] = {}

    async def assign(self, group: Sequence[Finding]) -> None:
        for finding in group:
            before = self._flapped.get((finding.target, finding.address))
            offer = _offer(self._ledger.ctx, finding)
            preview = offer and self._previews.get(
                (finding.target, offer[1].command(finding.target))
            )
            critical = self.critical.get(finding.id)
            if before and before.card != health_findings.ON_A_PROPOSAL and not critical:
                finding = replace(finding, card=before.card)
            elif offer and isinstance(preview, Plan):
                number = await self._proposal(offer[0], preview, before or finding, bool(critical))
                card = health_findings.ON_A_PROPOSAL if number else None
                finding = replace(finding, card=card, proposal=number)
            if finding.card is None:
                note = preview if isinstance(preview, str) else ""
                finding = replace(finding, card=critical or self._notice(finding), note=note)
            self.assigned.append(finding)

    def _notice(self, finding: Finding) -> str:
        group = (finding.target, finding.kind, finding.symptom.about)
        if not (card := self._open.get(group)):
            card = f"unwell:{finding.id}:{len(finding.told)}"
            if len(self._cards) >= _MAX_CARDS:
                storms = (key for key in map(str, self._cards) if key.startswith(_STORM))
                card = max(storms, default=f"{_STORM}{finding.id}")
            self._open[group] = card
            self._cards.add(card)
        return card

    async def _proposal(
        self, target: Target, plan: Plan, before: Finding, critical: bool
    ) -> int | None:
        """Return the number of the proposal for this plan, or None if a notice must be used."""
        ledger = self._ledger
        if target.name not in self._live:
            self._live[target.name] = [
                *await ledger.tx.proposals.in_state(*NEXT, targets=[target.name])
            ]
        for live in self._live[target.name]:
            order = live.plan.order and replace(live.plan.order, saved="")
            if order == plan.order and (live.resumes or not live.requester):
                joins = live.state in WAITING or live.id in self._made
                return live.id if joins else None
        number = before.proposal
        earlier = await latest(ledger.tx, await load(ledger.tx, number)) if number else None
        if earlier and earlier.state is State.DECLINED and earlier.plan.order == plan.order:
            return earlier.id
        card_of = earlier.card if earlier and earlier.state is State.NOOP else None
        proposed = sum(isinstance(each, int) for each in self._cards)
        if (
            card_of is None
            and not critical
            and len(self._cards) >= _MAX_CARDS
            and proposed >= _RESERVED_FOR_PROPOSALS
        ):
            return None
        proposal = await propose.propose(ledger, target, plan, picked=True, takes_card=card_of)
        self._made.add((await unattended.consider(ledger, proposal)).id)
        del self._live[target.name]
        self._cards.add(card_of or proposal.id)
        return proposal.id
