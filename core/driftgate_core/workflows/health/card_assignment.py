"""Choosing each new finding's card or proposal, without flooding the channel."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from driftgate_core.model.finding import SUPPRESSED, CardUse, Finding
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import NEXT, WAITING, Proposal, State
from driftgate_core.model.severity import is_critical
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import Target
from driftgate_core.workflows.findings import critical_alerts, health_findings
from driftgate_core.workflows.health.previews import offer_for
from driftgate_core.workflows.proposals import propose, unattended
from driftgate_core.workflows.runtime.ledger import Ledger, latest, load

# What comes back within this long has only flapped, and goes back on its old card.
FLAP = timedelta(minutes=30)
# An environment gets this many new cards in this long. The rest share one.
_MAX_CARDS, _CARD_WINDOW = 5, timedelta(minutes=10)
# However much noise came first, this many runbooks are still proposed.
_RESERVED_FOR_PROPOSALS = 2
_STORM = "storm:"
_STORM_ENDS_AFTER = timedelta(minutes=5)


def _group_of(finding: Finding) -> tuple[str, Kind, str]:
    return finding.target, finding.kind, finding.symptom.about


def in_groups(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Group the findings that would share a card. The most urgent come first."""
    groups = defaultdict(list)
    for finding in findings:
        groups[_group_of(finding)].append(finding)
    return sorted(groups.values(), key=lambda group: health_findings.most_urgent_first(group[0]))


def _ended_storms(uses: Sequence[CardUse], now: datetime) -> dict[str, datetime]:
    """Return when each storm ended: all of it cleared, or nothing joined it for a while."""
    ended = {}
    for storm in (use for use in uses if use.card.startswith(_STORM)):
        if now - storm.newest.opened_at >= _STORM_ENDS_AFTER:
            ended[storm.card] = storm.newest.opened_at
        elif not storm.still_open and storm.findings >= _MAX_CARDS:
            ended[storm.card] = storm.changed_at
    return ended


def _is_recent(finding: Finding, now: datetime, storms_ended: Mapping[str, datetime]) -> bool:
    """Whether its card counts towards the limit. Those from before a storm's end don't."""
    in_an_ended_storm = any(finding.opened_at <= end for end in storms_ended.values())
    return now - finding.opened_at < _CARD_WINDOW and not in_an_ended_storm


class CardAssigner:
    """Assigns the findings of one environment, a batch at a time."""

    def __init__(self, targets: Collection[str], previews: Mapping[str, Plan | str]) -> None:
        self._targets, self._previews = targets, previews
        # The cards and proposals that count towards the limit.
        self._cards: set[int | str | None] = set()
        self._open: dict[tuple[str, Kind, str], str | None] = {}
        self._made: set[int] = set()
        # These two hold for one transaction only.
        self._flapped: dict[tuple[str, str], Finding] = {}
        self._live: dict[str, list[Proposal]] = {}

    async def assign(self, ledger: Ledger, findings: Sequence[Finding]) -> list[Finding]:
        """Return the findings with their cards. Any new proposal has been stored."""
        await self._recall(ledger, findings)
        critical = await critical_alerts.cards_for(ledger, findings)
        return [await self._assigned(ledger, each, critical.get(each.id)) for each in findings]

    async def _recall(self, ledger: Ledger, findings: Sequence[Finding]) -> None:
        """Read what these findings need to know of the recent cards."""
        stored, now, shared = ledger.tx.findings, ledger.now, health_findings.ON_A_PROPOSAL
        uses = [
            use
            for use in await stored.card_uses(now - FLAP)
            if use.card not in (SUPPRESSED, shared) and use.newest.target in self._targets
        ]
        ended = _ended_storms(uses, now)
        proposed = await stored.newest_on_card(shared, now - _CARD_WINDOW)
        self._cards |= {
            finding.proposal or finding.card
            for finding in (*proposed, *(use.newest for use in uses))
            if finding.target in self._targets and _is_recent(finding, now, ended)
        }
        names, addresses = {each.target for each in findings}, {each.address for each in findings}
        self._open |= {
            _group_of(finding): finding.card
            for finding in await stored.newest_by_name(names, now - _CARD_WINDOW)
            if finding.card not in (SUPPRESSED, shared)
            and _is_recent(finding, now, ended)
            and not is_critical(finding.symptom)
        }
        self._flapped = {
            (finding.target, finding.address): finding
            for finding in await stored.last_resolved(addresses, now - FLAP)
            if finding.card != SUPPRESSED and finding.card not in ended
        }
        self._live = {}

    async def _assigned(self, ledger: Ledger, finding: Finding, critical: str | None) -> Finding:
        """`critical` is the card for a critical alert, if it gets no proposal."""
        before = self._flapped.get((finding.target, finding.address))
        if before and before.card != health_findings.ON_A_PROPOSAL and not critical:
            returns = before.returns + (0 if before.dismissed_by else 1)
            return replace(finding, card=before.card, returns=returns)
        offer = offer_for(ledger.ctx, finding)
        preview = self._previews.get(offer.command) if offer else None
        if offer and isinstance(preview, Plan):
            number = await self._proposal(
                ledger, offer.target, preview, before or finding, bool(critical)
            )
            finding = replace(finding, proposal=number)
            if number:
                return replace(finding, card=health_findings.ON_A_PROPOSAL)
        note = preview if isinstance(preview, str) else ""
        return replace(finding, card=critical or self._notice(finding), note=note, returns=0)

    def _notice(self, finding: Finding) -> str:
        group = _group_of(finding)
        if not (card := self._open.get(group)):
            card = f"unwell:{finding.id}:{len(finding.told)}"
            if len(self._cards) >= _MAX_CARDS:
                storms = (key for key in map(str, self._cards) if key.startswith(_STORM))
                card = max(storms, default=f"{_STORM}{finding.id}")
            self._open[group] = card
            self._cards.add(card)
        return card

    async def _proposal(
        self, ledger: Ledger, target: Target, plan: Plan, before: Finding, critical: bool
    ) -> int | None:
        """Return the number of the proposal for this plan, or None if a notice must be used."""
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
