"""The service backend. A service has no code to compare with, so it only carries out orders."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.ansible.memory import PlaybookMemory
from driftgate_adapters.backends.ansible.program import Program
from driftgate_adapters.backends.service.backups import Backup, VerifyBackup
from driftgate_adapters.backends.service.balancer import Balancers
from driftgate_adapters.backends.service.converge import Converge
from driftgate_adapters.backends.service.cutover import Cutover
from driftgate_adapters.backends.service.deploy import Deploy
from driftgate_adapters.backends.service.drained import survey_drained
from driftgate_adapters.backends.service.hosts import Hosts, failure
from driftgate_adapters.backends.service.migrate import Migrate
from driftgate_adapters.backends.service.operation import Operation, OperationContext
from driftgate_adapters.backends.service.postgres import Database
from driftgate_adapters.backends.service.recover import Restart, Rollback
from driftgate_adapters.backends.service.restore import Restore
from driftgate_adapters.backends.service.settings import ServiceSettings
from driftgate_adapters.backends.service.source import Source
from driftgate_adapters.backends.service.undrain import Undrain
from driftgate_adapters.process import runner
from driftgate_adapters.process.paths import require_paths
from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.messages.coverage import not_checked
from driftgate_core.model.catalog import Order
from driftgate_core.model.inventory import Inventory
from driftgate_core.model.survey import Survey
from driftgate_core.ports.backend import PlanResult, Prepared, Session, VerifyResult
from driftgate_core.text import count

_OPERATIONS: dict[str, type[Operation]] = {
    "deploy": Deploy,
    "rollback": Rollback,
    "restart": Restart,
    "undrain": Undrain,
    "converge": Converge,
    "backup": Backup,
    "verify-backup": VerifyBackup,
    "restore": Restore,
    "migrate-database": Migrate,
    "cutover": Cutover,
}


class ServiceBackend:
    def __init__(self, settings: ServiceSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        async with runner.scratch() as folder:
            service = _Service(OperationContext(self._settings, self._provisions, folder))
            yield Session(
                service.plan,
                plan_order=service.plan_order,
                list_hosts=service.list_hosts,
                locate=service.locate,
            )


def _database(context: OperationContext) -> Database | None:
    keys = context.settings.database
    return Database.from_variable(context, keys, keys.url_from) if keys else None


class _Service:
    def __init__(self, context: OperationContext) -> None:
        self._context, self._settings = context, context.settings

    async def plan(self, only: Sequence[str] = ()) -> PlanResult:
        """Report the work that earlier runs left undone, which is its only drift."""
        memory = PlaybookMemory(self._context.provisions.memory)
        await memory.prune()
        remembered = await memory.recall()
        seen = remembered.done | {change.address for change in remembered.from_other_playbooks}
        drains = await survey_drained(self._context)
        undone = (*remembered.from_other_playbooks, *drains.unmanaged)
        return PlanResult(Survey(None, drains.seen | seen, unmanaged=undone))

    async def plan_order(self, order: Order) -> Prepared | None:
        # The configuration may have changed since the order was placed.
        playbook = order.args.get("playbook")
        offered = order.action in (each.name for each in self._settings.actions())
        if not offered or (playbook and playbook not in self._settings.playbooks):
            raise BackendError(f"The target is no longer configured for that {order.action}.")
        operation = _OPERATIONS[order.action](self._context, order)
        plan = await operation.preview()
        if plan is None and (gaps := operation.gaps):
            message = f"Check mode found no drift.{not_checked(gaps)}"
            raise Refusal(Code.NOTHING_TO_FIX, message)
        if plan is None:
            return None

        async def verify() -> VerifyResult:
            return VerifyResult(await operation.verify())

        return Prepared(
            plan,
            apply=operation.apply,
            verify=verify,
            snapshot=operation.snapshot,
            undo=operation.undo,
        )

    async def locate(self) -> str:
        """Return a hash of the hosts, releases and database that a runbook's steps would act on."""
        seen = (await Hosts(self._context).inspect()).by_host if self._settings.hosts else {}
        database = _database(self._context)
        hosts = {name: (each.where, each.root, each.live) for name, each in seen.items()}
        return self._context.provisions.digest(hosts, database and database.where)

    async def list_hosts(self) -> Inventory:
        settings, database = self._settings, _database(self._context)
        return Inventory(
            (await Hosts(self._context).inspect()).inventory,
            settings.unit,
            tuple(settings.domains),
            self._context.redacted(database.where) if database else None,
        )


async def checkup(settings: ServiceSettings, provisions: Provisions) -> str:
    found = [count(len(settings.all_checks()), "check")]
    async with runner.scratch() as folder:
        context = OperationContext(settings, provisions, folder)
        require_paths(*map(settings.inside, settings.playbooks.values()))
        for playbook in settings.playbooks.values():
            await Program(settings.for_playbook(playbook), provisions, folder).checkup()
        if settings.hosts:
            states = await Hosts(context).inspect()
            if states.problems:
                raise BackendError(failure(states.problems))
            found.append(count(len(states.by_host), "host"))
        if settings.balancer:
            view = await Balancers(context).look()
            view.require_complete()
            found.append(count(len(view.balancers), "load balancer"))
        if settings.repository:
            await Source(context).reachable()
            found.append("a repository")
        if database := _database(context):
            for name in ("pg_dump", "pg_restore"):
                database.program(name)
            found.append(f"a database of {count(len(await database.tables()), 'table')}")
    return f"a service with {', '.join(found)}"
