"""Looking at the addresses that events point to, without waiting for a whole scan."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from driftgate_core.errors import Code, Refusal
from driftgate_core.model.actor import SYSTEM
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.proposal import WAITING
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import Target
from driftgate_core.policy import narrow_looks
from driftgate_core.ports.backend import Session
from driftgate_core.ports.store import Reader
from driftgate_core.workflows.drift.scan import Scanned, scan_with
from driftgate_core.workflows.findings import grace
from driftgate_core.workflows.findings.drift_findings import record_survey
from driftgate_core.workflows.proposals import propose
from driftgate_core.workflows.runtime.cancel_scope import Stopped
from driftgate_core.workflows.runtime.failures import explain
from driftgate_core.workflows.runtime.lease import Lease
from driftgate_core.workflows.runtime.ledger import Ledger

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Known:
    """The drift that is known already. One fix covers it all, so a look has to include it."""

    findings: Sequence[Finding]
    # What a waiting fix has, or a new one would.
    to_fix: Collection[str]
    in_grace: Collection[str]

    @classmethod
    async def read(cls, reader: Reader, target: Target) -> "_Known":
        findings = await reader.findings.open([target.name], kinds=[Kind.DRIFT])
        to_fix = {
            each.address for each in findings if each.remedy is Remedy.FIX and not each.unseen
        }
        for proposal in await reader.proposals.in_state(*WAITING, targets=[target.name]):
            if proposal.plan.order is None:
                to_fix.update(proposal.plan.addresses)
        waiting = await grace.stored(reader, target)
        return cls(findings, to_fix, waiting.code if waiting else ())

    @property
    def addresses(self) -> set[str]:
        return {*(each.address for each in self.findings), *self.to_fix, *self.in_grace}


async def look(lease: Lease, target: Target, addresses: Sequence[str]) -> Scanned:
    """Look at these addresses. With none, or where that isn't enough, scan the whole target."""
    if addresses and (scanned := await _try_narrowly(lease, target, set(addresses))):
        return scanned
    return await scan_with(lease.ctx, target, SYSTEM, lease)


async def _try_narrowly(lease: Lease, target: Target, hinted: set[str]) -> Scanned | None:
    async with lease.ctx.store.read() as reader:
        if (await reader.statuses.get(target.name)).observed_at is None:
            return None
        known = await _Known.read(reader, target)
    try:
        async with lease.enter(lease.ctx.tools[target.name].backend.session()) as session:
            return await _look(lease, session, target, hinted, known)
    except Stopped:
        raise
    except Exception as error:
        if isinstance(error, Refusal) and error.code in (Code.STORE, Code.NO_WORKER):
            raise
        log.info("scanning all of %s, as a narrow look failed: %s", target.name, explain(error))
        return None


async def _look(
    lease: Lease, session: Session, target: Target, hinted: set[str], known: _Known
) -> Scanned | None:
    if session.look is None:
        return None
    began = lease.ctx.clock.now()
    found = await lease.guard(session.look(sorted(hinted | known.addresses)))
    if found is None or not narrow_looks.covers(found.survey, hinted):
        return None
    survey = narrow_looks.limited_to(replace(found.survey, began_at=began), hinted)
    # Only a whole scan may take other drift out of a fix, or end its grace.
    would_shrink = narrow_looks.left_out(survey, hinted, known.to_fix)
    if would_shrink and narrow_looks.has_news(target, survey, known.findings):
        return None
    if narrow_looks.left_out(survey, hinted, known.in_grace):
        return None
    async with lease.ctx.store.write() as tx:
        await lease.renew(tx)
        ledger = Ledger(lease.ctx, tx)
        await ledger.audit("narrow_look", target.name, addresses=sorted(hinted))
        result = await record_survey(ledger, target, survey, narrow=True)
    if not would_shrink:
        await propose.offer(lease, session, target, survey)
    return Scanned(target, result, survey, narrow=True)
