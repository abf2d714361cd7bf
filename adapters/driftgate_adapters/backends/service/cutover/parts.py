"""The parts of a cutover, and what can be said of each before the earlier ones have run."""

import shlex
from collections.abc import Collection
from datetime import timedelta

from driftgate_adapters.backends._shared.polling import until
from driftgate_adapters.backends.ansible.survey import impact_of
from driftgate_adapters.backends.service import catalog
from driftgate_adapters.backends.service.converge import Converge
from driftgate_adapters.backends.service.deploy import Deploy
from driftgate_adapters.backends.service.drained import DrainRecord
from driftgate_adapters.backends.service.migrate import Migrate
from driftgate_adapters.backends.service.operation import Operation, OperationContext, Task
from driftgate_adapters.backends.service.rollout import describe_failures, is_failing, read
from driftgate_adapters.backends.service.source import short
from driftgate_core.errors import BackendError
from driftgate_core.model.catalog import Order
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import Plan
from driftgate_core.text import some

_CONVERGE, _DEPLOY, _MIGRATE, _DNS = catalog.PARTS


class ConvergePart(Converge):
    def outline(self, hosts: Collection[str]) -> str:
        playbook = self.settings.playbooks[self.order.args["playbook"]]
        return f"All of {playbook} runs, on {some(sorted(hosts))}."

    def largest_envelope(self, hosts: Collection[str]) -> Envelope:
        return Envelope(Reversibility.RECOVERABLE, impact_of(len(hosts), self.settings.max_hosts))

    async def inputs_digest(self) -> str:
        inputs = await self._ansible.inputs()
        return self.context.provisions.digest(inputs.hashes(), dict(inputs.accounts))

    def reached_hosts(self) -> set[str]:
        return self._ansible.reached_hosts


class DeployPart(Deploy):
    def __init__(self, context: OperationContext, order: Order) -> None:
        super().__init__(context, order)
        # Its domains still point to the old servers. The last part verifies them.
        self.must_pass = self.settings.checks

    async def to_skip(self, hosts: list[str]) -> list[str]:
        """Skip only healthy hosts. A first deploy that fails has no release to go back to."""
        if not hosts or any(map(is_failing, await read(self.context, self.must_pass))):
            return []
        unhealthy = {*await self.hosts.not_ready(hosts), *await DrainRecord(self.context).drained()}
        return [host for host in hosts if host not in unhealthy]

    def outline(self, hosts: Collection[str]) -> str:
        settings = self.settings
        commands = {
            "build": settings.build,
            "host_build": settings.host_build,
            "pre_deploy": settings.pre_deploy,
            "restart": settings.restart_command,
            "ready_command": settings.ready_command,
        }
        commit, where = short(self.order.saved), some(sorted(hosts))
        sentences = [f"{commit} becomes the first release in {settings.root} on {where}."]
        sentences += [f"{key}: {shlex.join(argv)}." for key, argv in commands.items() if argv]
        if settings.env_file:
            sentences.append(f"It writes {settings.env_file}.")
        if settings.balancer:
            sentences.append("Each host is drained while it switches.")
        return " ".join(sentences)

    def largest_envelope(self, hosts: Collection[str]) -> Envelope:
        return catalog.DEPLOY.envelope

    async def inputs_digest(self) -> str:
        return self.context.provisions.digest(dict(self._variables()))

    def reached_hosts(self) -> set[str]:
        return set(self.reviewed)


class MigratePart(Migrate):
    async def route(self) -> str:
        """Say where the data comes from and goes to. Neither database need exist yet."""
        source = await self._open_source()
        return self.context.redacted(f"from {source.where} into {self.database.where}")


class DnsPart(Operation):
    @property
    def records(self) -> list[str]:
        return [f"{name} → {each.expect}" for name, each in self.settings.domains.items()]

    def longest_wait(self, default_minutes: int = 0) -> timedelta:
        minutes = int(self.order.args.get("wait", default_minutes))
        return max(self.settings.patience, timedelta(minutes=minutes))

    async def preview(self) -> Plan:
        title = f"Wait until {some(list(self.settings.domains))} is served from here"
        self.tasks = [Task(title, lambda: self.wait(self.longest_wait()))]
        return self.plan(
            "Prove each domain's DNS, certificate and route.",
            Envelope(Reversibility.LOSSLESS, Impact.ONE),
            facts=None,
            verify=[some(list(self.settings.all_checks()), 9)],
            way_back="It changes nothing itself.",
            preface=self.records,
            caution="Change the DNS records below, and approve once that is done.",
        )

    async def _failing(self) -> str | None:
        return describe_failures(
            filter(is_failing, await read(self.context, self.settings.all_checks()))
        )

    async def wait(self, longest: timedelta) -> None:
        await until(self._failing, longest)

    async def verify(self) -> str:
        await self.wait(self.settings.patience)
        return f"DNS, certificate and route are verified for {some(list(self.settings.domains))}."


# The parts that come before the point of no return.
Preparation = ConvergePart | DeployPart
Part = Preparation | MigratePart | DnsPart


def title_of(part: Operation) -> str:
    return " ".join([part.order.action, *filter(None, [part.order.args.get("playbook")])])


def parts_of(context: OperationContext, cutover: Order, commit: str) -> list[Part]:
    """Return the parts that the order asks for, in the order in which they run."""
    settings, args = context.settings, cutover.args
    if missing := [name for name, domain in settings.domains.items() if not domain.expect]:
        raise BackendError(
            f"Set expect to the new address for {some(missing)}. "
            "Without it, the checks would also pass on the old server."
        )
    parts: list[Part] = [
        ConvergePart(context, Order(_CONVERGE, {"playbook": name})) for name in settings.playbooks
    ]
    parts.append(DeployPart(context, Order(_DEPLOY, {"ref": args["ref"]}, commit)))
    if settings.database and settings.database.has_source:
        parts.append(MigratePart(context, Order(_MIGRATE)))
    parts.append(DnsPart(context, Order(_DNS, {"wait": args["wait"]} if "wait" in args else {})))
    wanted = catalog.PARTS[catalog.PARTS.index(args.get("start", _CONVERGE)) :]
    return [part for part in parts if part.order.action in wanted]
