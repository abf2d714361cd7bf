"""`cutover`: converge, deploy, migrate, and verify the DNS change.

Each part is a proposal of its own, since it can't be previewed until the one before has run: the
database may not exist yet, or the new release may write to it.
"""

import json
from dataclasses import replace

from driftgate_adapters.backends._shared.polling import until
from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.converge import Converge
from driftgate_adapters.backends.service.deploy import Deploy
from driftgate_adapters.backends.service.migrate import Migrate
from driftgate_adapters.backends.service.operation import Operation, Task
from driftgate_adapters.backends.service.rollout import describe_failures, is_failing, read
from driftgate_adapters.backends.service.source import Source
from driftgate_core.errors import BackendError, Paused
from driftgate_core.messages.coverage import not_checked
from driftgate_core.model.catalog import Order
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import Plan
from driftgate_core.ports.backend import Journal
from driftgate_core.text import some


class _VerifyDomains(Operation):
    async def preview(self) -> Plan:
        domains = self.settings.domains
        self.tasks = [Task(f"Wait until {some(list(domains))} is served from here", self._wait)]
        return self.plan(
            "Prove each domain's DNS, certificate and route.",
            Envelope(Reversibility.LOSSLESS, Impact.ONE),
            facts=None,
            verify=[some(list(self.settings.all_checks()), 9)],
            way_back="It changes nothing itself.",
            preface=[f"{name} → {each.expect}" for name, each in domains.items()],
            caution="Change the DNS records below, and approve once that is done.",
        )

    async def _failing(self) -> str | None:
        return describe_failures(
            filter(is_failing, await read(self.context, self.settings.all_checks()))
        )

    async def _wait(self) -> None:
        await until(self._failing, self.settings.patience)

    async def verify(self) -> str:
        await self._wait()
        return f"DNS, certificate and route are verified for {some(list(self.settings.domains))}."


def _title(part: Operation) -> str:
    return " ".join([part.order.action, *filter(None, [part.order.args.get("playbook")])])


class Cutover(Operation):
    def _build_parts(self, commit: str) -> list[Operation]:
        context, settings = self.context, self.settings
        converge, deploy, migrate, dns = catalog.PARTS
        deploying = Deploy(context, Order(deploy, {"ref": self.order.args["ref"]}, commit))
        # Its domains still point to the old servers. The last part verifies them.
        deploying.must_pass = settings.checks
        parts: list[Operation] = [
            *(
                Converge(context, Order(converge, {"playbook": name}))
                for name in settings.playbooks
            ),
            deploying,
        ]
        if settings.database and settings.database.has_source:
            parts.append(Migrate(context, Order(migrate)))
        wanted = catalog.PARTS[catalog.PARTS.index(self.order.args.get("start", converge)) :]
        return [
            part
            for part in (*parts, _VerifyDomains(context, Order(dns)))
            if part.order.action in wanted
        ]

    def _order_from(self, index: int) -> Order:
        """Return the order that resumes at this part.

        Its `saved` is stored in receipts, so later versions must go on reading it.
        """
        saved = {"commit": self._commit, "parts": [*map(_title, self._parts)], "done": index}
        return replace(self.order, saved=json.dumps(saved))

    async def preview(self) -> Plan:
        if missing := [name for name, domain in self.settings.domains.items() if not domain.expect]:
            raise BackendError(
                f"Set expect to the new address for {some(missing)}. "
                "Without it, the checks would also pass on the old server."
            )
        saved = json.loads(self.order.saved or "{}")
        self._commit = saved.get("commit") or await Source(self.context).resolve(
            self.order.args["ref"]
        )
        self._parts = self._build_parts(self._commit)
        titles = [*map(_title, self._parts)]
        if saved.get("parts", titles) != titles:
            raise BackendError("The cutover's parts have changed, so run it again.")
        self._index: int = saved.get("done", 0)
        gaps: list[str] = []
        # The last part always has a plan.
        while (plan := await self._part.preview()) is None:
            gaps += self._part.gaps
            self._index += 1
        order, rest = self._order_from(self._index), titles[self._index + 1 :]
        where = f"Part {self._index + 1} of {len(titles)}: {titles[self._index]}."
        if rest:
            where += f" Still to be reviewed: {', '.join(rest)}."
        if gaps:
            where += f" The parts before it had nothing to change.{not_checked(gaps)}"
        return replace(
            plan,
            order=order,
            digest=self.context.provisions.digest(order.for_digest(), plan.digest),
            caution=f"{plan.caution} {where}".strip(),
        )

    @property
    def _part(self) -> Operation:
        return self._parts[self._index]

    def snapshot(self) -> dict[str, str]:
        return self._part.snapshot()

    async def apply(self, journal: Journal) -> None:
        journal.resume_with(self._order_from(self._index))
        await self._part.apply(journal)
        if self._part is self._parts[-1]:
            journal.resume_with(None)
            return
        result = await self._part.verify()
        journal.resume_with(self._order_from(self._index + 1))
        raise Paused(f"review the next part. {result}")

    async def verify(self) -> str:
        return await self._part.verify()

    async def undo(self, journal: Journal) -> str:
        return await self._part.undo(journal)
