"""Giving each new symptom, alert and failed check a card, without flooding the channel."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta

from driftgate_core.errors import BackendError, Refusal
from driftgate_core.model.catalog import Order
from driftgate_core.model.finding import HELD, Finding, Remedy
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import NEXT, WAITING, Proposal, State
from driftgate_core.model.target import Target
from driftgate_core.workflows.findings import health_findings, suppressions
from driftgate_core.workflows.proposals import propose, unattended
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger, latest, load

# What comes back within this long has only flapped, and goes back on its old card.
FLAP = timedelta(minutes=30)
# An environment gets this many new cards in this long. The rest share one.
_MOST_CARDS, _SPELL = 5, timedelta(minutes=10)
# However much noise came first, this many runbooks are still proposed.
_KEPT_FOR_PROPOSALS = 2
_STORM = "storm:"

_Previews = dict[tuple[str, str], Plan | str]


def _offer(ctx: Context, finding: Finding) -> tuple[Target, Order] | None:
    """A runbook is proposed unasked. A vetted action is only offered, unless it may run alone."""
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
    """An empty name stands for alerts that have no target."""
    names = ctx.estate.targets_in(environment) if environment else [""]
    async with ctx.store.read() as reader:
        waiting, held = (
            await reader.findings.without_card(names),
            await suppressions.across(reader, names),
        )
    if not waiting:
        return
    previews = await _preview(ctx, [it for it in waiting if (it.target, it.address) not in held])
    async with ctx.store.write() as tx:
        ledger, numbers = Ledger(ctx, tx), {each.id for each in waiting}
        # Another process may have dealt with some, and others may have resolved.
        still = [each for each in await tx.findings.without_card(names) if each.id in numbers]
        held = await suppressions.across(tx, names)
        quiet = [it for it in still if (it.target, it.address) in held]
        await tx.findings.save([replace(each, card=HELD) for each in quiet])
        still = [it for it in still if (it.target, it.address) not in held]
        sorter = _Sorter(
            ledger,
            previews,
            await tx.findings.changed_since(names, ledger.now - FLAP, health_findings.KINDS),
        )
        for group in _groups(still):
            await sorter.place(group)
        await tx.findings.save(sorter.placed)
        for card in dict.fromkeys(each.card for each in sorter.placed):
            if card and card != health_findings.ON_A_PROPOSAL:
                await health_findings.redraw(ledger, card)
        for name in {each.target for each in sorter.placed if each.proposal}:
            await health_findings.redraw_proposals(ledger, name)


async def triage_for(ctx: Context, targets: Iterable[Target]) -> tuple[int, ...]:
    """Returns the numbers of the proposals that are now cleared to run unattended."""
    names = {target.name: target.environment for target in targets}
    for environment in sorted(set(names.values())):
        await triage(ctx, environment)
    async with ctx.store.read() as reader:
        cleared = await reader.proposals.in_state(State.APPROVED, targets=names)
    return tuple(each.id for each in cleared if each.unattended)


async def _preview(ctx: Context, findings: Sequence[Finding]) -> _Previews:
    """The plan for each offer, or why there is none. An alert with many offers gets a list."""
    previews: _Previews = {}
    for group in _groups(findings):
        offers = {it[1].command(it[0].name): it for each in group if (it := _offer(ctx, each))}
        for command, (target, order) in offers.items():
            if len({*previews, *((target.name, it) for it in offers)}) > _MOST_CARDS:
                break
            try:
                async with ctx.tools[target.name].backend_for(order).session() as session:
                    plan = await session.preview(order)
                previews[target.name, command] = plan or f"{order.action} would change nothing."
            except (BackendError, Refusal) as error:
                previews[target.name, command] = f"{order.action} can't be proposed: {error}"
    return previews


class _Sorter:
    def __init__(self, ledger: Ledger, previews: _Previews, recent: Sequence[Finding]) -> None:
        self._ledger, self._previews = ledger, previews
        recent = [each for each in recent if each.card != HELD]
        self._flapped = {(it.target, it.address): it for it in recent if it.card and it.resolved_at}
        fresh = [it for it in recent if it.card and ledger.now - it.opened_at < _SPELL]
        self._cards = {it.proposal or it.card for it in fresh}
        self._open = {
            (it.target, it.kind, it.symptom.about): it.card
            for it in fresh
            if it.card != health_findings.ON_A_PROPOSAL
        }
        self.placed: list[Finding] = []
        self._made: set[int] = set()
        self._live: dict[str, list[Proposal]] = {}

    async def place(self, group: Sequence[Finding]) -> None:
        for finding in group:
            before = self._flapped.get((finding.target, finding.address))
            offer = _offer(self._ledger.ctx, finding)
            preview = offer and self._previews.get(
                (finding.target, offer[1].command(finding.target))
            )
            if before and before.card != health_findings.ON_A_PROPOSAL:
                finding = replace(finding, card=before.card)
            elif offer and isinstance(preview, Plan):
                number = await self._proposal(offer[0], preview, before or finding)
                card = health_findings.ON_A_PROPOSAL if number else None
                finding = replace(finding, card=card, proposal=number)
            if finding.card is None:
                note = preview if isinstance(preview, str) else ""
                finding = replace(finding, card=self._notice(finding), note=note)
            self.placed.append(finding)

    def _notice(self, finding: Finding) -> str:
        group = (finding.target, finding.kind, finding.symptom.about)
        if not (card := self._open.get(group)):
            card = f"unwell:{finding.id}:{len(finding.told)}"
            if len(self._cards) >= _MOST_CARDS:
                storms = (it for it in map(str, self._cards) if it.startswith(_STORM))
                card = max(storms, default=f"{_STORM}{finding.id}")
            self._open[group] = card
            self._cards.add(card)
        return card

    async def _proposal(self, target: Target, plan: Plan, before: Finding) -> int | None:
        """The number of the proposal that stands for it. None if a notice has to."""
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
        if card_of is None and len(self._cards) >= _MOST_CARDS and proposed >= _KEPT_FOR_PROPOSALS:
            return None
        proposal = await propose.propose(ledger, target, plan, picked=True, takes_card=card_of)
        self._made.add((await unattended.consider(ledger, proposal)).id)
        del self._live[target.name]
        self._cards.add(card_of or proposal.id)
        return proposal.id
