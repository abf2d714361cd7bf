"""Giving each new symptom, alert and failed check a card, as soon as its own preview allows."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from driftgate_core.model.finding import SUPPRESSED, Finding
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import State
from driftgate_core.model.severity import is_critical
from driftgate_core.model.target import Target
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.findings import (
    alert_cards,
    critical_alerts,
    health_findings,
    suppressions,
)
from driftgate_core.workflows.health.card_assignment import CardAssigner, in_groups
from driftgate_core.workflows.health.previews import Previews, offer_for
from driftgate_core.workflows.runtime.batches import in_batches
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

# How often new findings are looked for while a slow preview runs, in seconds.
_LOOK_EVERY = 0.5


async def triage(ctx: Context, environment: str) -> None:
    """Give an environment's new findings their cards, and those that come while a preview runs.

    An empty name is for alerts with no target.
    """
    run = _Triage(ctx, environment)
    try:
        await run.one_pass()
        # After a reload, what has no card yet is left to the triage with the new configuration.
        while run.previews.running and not ctx.outdated.is_set():
            await asyncio.wait(
                run.previews.running.values(),
                timeout=_LOOK_EVERY,
                return_when=asyncio.FIRST_COMPLETED,
            )
            await run.one_pass()
    finally:
        await run.previews.cancel()


async def triage_for(ctx: Context, targets: Iterable[Target]) -> tuple[int, ...]:
    """Triage these targets' environments, and return the proposals approved to run unattended."""
    names = {target.name: target.environment for target in targets}
    for environment in sorted(set(names.values())):
        await triage(ctx, environment)
    await alert_cards.draw_stale(ctx)
    async with ctx.store.read() as reader:
        cleared = await reader.proposals.in_state(State.APPROVED, targets=names)
    return tuple(each.id for each in cleared if each.unattended)


async def _split_muted(
    reader: Reader, findings: Sequence[Finding]
) -> tuple[list[Finding], list[Finding]]:
    """Return the findings that are muted or snoozed, and the others."""
    names = {finding.target for finding in findings}
    suppressed = await suppressions.by_target_and_address(reader, names) if names else {}
    muted, others = list[Finding](), list[Finding]()
    for finding in findings:
        (muted if (finding.target, finding.address) in suppressed else others).append(finding)
    return muted, others


class _Triage:
    def __init__(self, ctx: Context, environment: str) -> None:
        self._ctx, self._environment = ctx, environment
        self._targets = set(ctx.estate.targets_in(environment)) if environment else {""}
        self.previews = Previews(ctx)
        # The critical alerts that were paged for while they waited for a preview.
        self._paged: set[int] = set()

    async def one_pass(self) -> None:
        """Give a card to each finding that isn't waiting for a slow preview."""
        async with self._ctx.store.read() as reader:
            muted, waiting = await _split_muted(reader, await self._without_card(reader))
        groups = in_groups(waiting)
        waiting = [finding for group in groups for finding in group]
        if started := self.previews.start(groups):
            urgent = [
                finding
                for finding in waiting
                if is_critical(finding.symptom) and not offer_for(self._ctx, finding)
            ]
            await self._assign(urgent, {})
            # A proposal has first claim on the few cards, so the others wait a moment for it.
            await asyncio.wait(started, timeout=self._ctx.preview_wait)
        finished = self.previews.take_finished()
        ready, slow = [], defaultdict(list)
        for finding in waiting:
            if not (command := self.previews.awaited_by(finding)):
                ready.append(finding)
            elif is_critical(finding.symptom) and finding.id not in self._paged:
                slow[command].append(finding.id)
        for numbers in slow.values():
            await self._page_early(numbers)
        await self._assign([*ready, *muted], finished)

    async def _without_card(
        self, reader: Reader, numbers: Collection[int] | None = None
    ) -> list[Finding]:
        found = await reader.findings.without_card(numbers)
        return [finding for finding in found if finding.target in self._targets]

    async def _page_early(self, numbers: Sequence[int]) -> None:
        for batch in in_batches(numbers):
            async with self._ctx.store.write() as tx:
                _, still = await _split_muted(tx, await self._without_card(tx, batch))
                await critical_alerts.page(Ledger(self._ctx, tx), self._environment, still)
        self._paged.update(numbers)

    async def _assign(
        self, findings: Sequence[Finding], previews: Mapping[str, Plan | str]
    ) -> None:
        assigner = CardAssigner(self._targets, previews)
        for batch in in_batches([finding.id for finding in findings]):
            async with self._ctx.store.write() as tx:
                # Another process may have dealt with some, and others may have resolved.
                stored = {each.id: each for each in await self._without_card(tx, batch)}
                muted, still = await _split_muted(tx, [stored[n] for n in batch if n in stored])
                await tx.findings.save([replace(each, card=SUPPRESSED) for each in muted])
                if still:
                    ledger = Ledger(self._ctx, tx)
                    await self._show(ledger, await assigner.assign(ledger, still))

    async def _show(self, ledger: Ledger, assigned: Sequence[Finding]) -> None:
        await ledger.tx.findings.save(assigned)
        for card in dict.fromkeys(each.card for each in assigned):
            if card and card != health_findings.ON_A_PROPOSAL:
                await alert_cards.redraw(ledger, card)
        for name in {each.target for each in assigned if each.proposal}:
            await health_findings.redraw_proposals(ledger, name)
        await critical_alerts.page(ledger, self._environment, assigned)
