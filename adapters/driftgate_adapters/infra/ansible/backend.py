"""Check mode as the plan, and a run on the drifted hosts as the apply."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from driftgate_adapters import process
from driftgate_adapters.infra.ansible import changes, code, survey, unchecked
from driftgate_adapters.infra.ansible.hosts import listed
from driftgate_adapters.infra.ansible.program import Program
from driftgate_adapters.infra.ansible.report import SEPARATOR, Report, Task
from driftgate_adapters.infra.ansible.settings import AnsibleSettings
from driftgate_adapters.infra.files import off_the_loop
from driftgate_adapters.infra.settings import Provisions
from driftgate_core.errors import BackendError, NoPlan
from driftgate_core.model.inventory import Inventory
from driftgate_core.model.plan import Change, Plan
from driftgate_core.model.proposal import Step
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.ports import Journal, Session
from driftgate_core.text import one_line, some

_MOST_ROUNDS = 10
_KEPT_LINES = 5000
_CHOICES = {"playbook", "inventory", "var_files", "tags", "skip_tags", "extra_vars"}


class AnsibleBackend:
    def __init__(self, settings: AnsibleSettings, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        async with process.scratch() as folder:
            yield AnsibleSession(self._settings, self._provisions, folder)


def _failure(problems: dict[str, str]) -> BackendError:
    lines = (one_line(host + SEPARATOR) + why for host, why in sorted(problems.items()))
    return BackendError("\n".join(lines))


def _differences(tasks: Iterable[Task]) -> list[Any]:
    differing = sorted(survey.drifted(tasks), key=lambda task: task.host)
    return [changes.material(task, "before", "after") for task in differing]


def _unforeseen(report: Report, hosts: list[str]) -> list[Task]:
    return survey.reaching(report.tasks, unchecked.find(report.tasks), set(hosts))


class AnsibleSession(Session):
    def __init__(self, settings: AnsibleSettings, provisions: Provisions, scratch: Path) -> None:
        self._settings, self._provisions, self._scratch = settings, provisions, scratch
        self._program = Program(settings, provisions, scratch)
        self._digest, self._redactor = provisions.digest, self._program.redactor
        self._plan: Plan | None = None
        self._report = Report(self._redactor)
        self._limit: Sequence[str] = ()
        self._files: set[Path] = set()
        self._hashes: dict[str, str] = {}

    async def _check(self, limit: Sequence[str]) -> Report:
        return await self._program.play("--check", "--diff", limit=limit, files=self._files)

    async def _hash(self) -> dict[str, str]:
        """The code as it is now, with any roles and includes that lie outside the folder."""
        self._files = await off_the_loop(code.find, self._settings)
        return await off_the_loop(code.hashes, self._settings, self._files | self._report.code)

    async def _check_all(self) -> dict[str, str]:
        """Check every host that can be checked. Returns why the others can't."""
        limit, problems = list(self._settings.limit or ()), dict[str, str]()
        # Ansible can end a playbook early for every host when some fail, and says nothing of it.
        for _ in range(_MOST_ROUNDS):
            self._report = report = await self._check(limit)
            self._limit = limit
            if not report.problems():
                if problems and not report.tasks:
                    break
                return problems
            problems |= report.problems()
            left = (report.candidates | report.hosts) - set(problems)
            if left <= report.implicit:
                break
            # By name, since “!web” would also leave out a group called web.
            limit = sorted((left | report.implicit) - set(problems))
        raise _failure(problems)

    async def plan(self, only: Sequence[str] = ()) -> Survey:
        settings = self._settings
        self._plan, self._report = None, Report(self._redactor)
        before = await self._hash()
        problems = await self._check_all()
        if not self._report.tasks:
            raise BackendError(
                "The scan covered nothing: no task ran on any host. "
                "Check the inventory, the playbook's hosts, and the target's limit and tags."
            )
        report = self._report
        alone = not report.candidates and report.hosts <= report.implicit
        if alone and settings.inventory and not (settings.limit or problems):
            raise BackendError(f"The inventory has no hosts. Check {some(settings.inventory)}.")
        self._hashes = await self._hash()
        choices = settings.model_dump(include=_CHOICES)
        looked = survey.read(
            self._report.tasks,
            problems,
            code=(before, self._hashes, choices, settings.plain_env()),
            max_hosts=settings.max_hosts,
            only=only,
            redactor=self._redactor,
            digest=self._digest,
        )
        if not looked.seen and problems:
            raise _failure(problems)
        if not looked.seen and looked.unchecked:
            raise BackendError(
                "The scan covered nothing: check mode can't preview any task. "
                f"It skipped {some(looked.unchecked, 3)}."
            )
        self._plan = looked.plan
        idle = (f"the play “{name}”, which matches no host" for name in report.idle)
        idle = (one_line(self._redactor.text(each)) for each in idle)
        return replace(looked, gaps=(*looked.gaps, *map(Gap, idle)))

    def snapshot(self) -> dict[str, str]:
        return self._plan.as_it_stands() if self._plan else {}

    async def inventory(self) -> Inventory:
        return Inventory(tuple(await listed(self._settings, self._provisions, self._scratch)))

    def ignore_rule(self, changes: Sequence[Change]) -> str:
        names = dict.fromkeys(change.address.partition(SEPARATOR)[2] for change in changes)
        return (
            f"If that is expected of {some(list(names), 3)}, give it “changed_when: false”, "
            "or a tag that the target lists in skip_tags."
        )

    def _limit_for(self, hosts: list[str]) -> Sequence[str]:
        """Ansible refuses a limit that leaves none of the inventory's hosts."""
        report = self._report
        if not report.candidates or not report.implicit.issuperset(hosts):
            return hosts
        if report.hosts == set(hosts):
            return self._limit
        raise BackendError(
            "Nothing was run: Ansible can't run on localhost alone unless the inventory lists it. "
            "Add it, with ansible_connection=local."
        )

    async def _confirm(self, hosts: list[str]) -> None:
        """A playbook is read again for the apply, and can behave differently on fewer hosts."""
        if set(hosts) != self._report.hosts or self._report.groups.intersection(hosts):
            limited = await self._check(hosts)
            if others := sorted(limited.hosts - set(hosts)):
                raise BackendError(
                    f"Nothing was run: a limit of {some(hosts)} also reaches {some(others)}. "
                    "Does a group have a host's name?"
                )
            if limited.problems():
                raise _failure(limited.problems())
            reviewed = (task for task in self._report.tasks if task.host in hosts)
            if _differences(limited.tasks) != _differences(reviewed):
                raise BackendError(
                    f"Nothing was run: on {some(hosts)} alone, the playbook makes other changes "
                    "than those reviewed. It may need facts from other hosts."
                )
            listed = {task.name for task in _unforeseen(self._report, hosts)}
            listed |= {task.name for task in self._report.tasks if task.start["handler"]}
            steps = [
                *_unforeseen(limited, hosts),
                *(t for t in limited.tasks if t.start["handler"]),
            ]
            if more := sorted({task.name for task in steps} - listed):
                raise BackendError(
                    f"Nothing was run: on {some(hosts)} alone, the playbook also runs "
                    f"{self._redactor.text(some(more))}, which wasn't reviewed."
                )
        if await self._hash() != self._hashes:
            raise BackendError(
                "Nothing was run: the playbook's files changed after it was checked. Scan again."
            )

    async def apply(self, journal: Journal) -> None:
        if self._plan is None:
            raise NoPlan
        planned, self._plan = set(self._plan.addresses), None
        hosts = sorted(
            {it.host for it in self._report.tasks if it.address(self._redactor) in planned}
        )
        limit = self._limit_for(hosts)
        await self._confirm(hosts)
        expected = planned | {it.address(self._redactor) for it in _unforeseen(self._report, hosts)}
        lines = []

        def on_task(task: Task) -> None:
            address = task.address(self._redactor)
            broke = task.status in ("failed", "ignored", "unreachable")
            if broke or task.changed:
                lines.append(f"{address}: {task.status if broke else 'changed'}")
            if task.bookkeeping:
                return
            if broke:
                journal.step(address, Step.FAILED)
            elif address in expected or task.changed:
                journal.step(address, Step.DONE if task.status else Step.STARTED)

        try:
            report = await self._program.play(limit=limit, files=self._files, on_task=on_task)
        finally:
            journal.output(self._redactor.text("\n".join(lines[-_KEPT_LINES:])))
        if report.problems():
            raise _failure(report.problems())
