"""The Ansible backend. A plan is a check-mode run, and an apply runs on the drifted hosts."""

from collections.abc import Awaitable, Callable, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from driftgate_adapters.backends._shared.inputs.accounts import Accounts
from driftgate_adapters.backends._shared.inputs.covered import (
    DigestInputs,
    around,
    clouds_of_target,
)
from driftgate_adapters.backends._shared.inputs.tree import Tree
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.ansible import (
    changes,
    code,
    compared,
    fewer_hosts,
    file_times,
    plays,
    survey,
    undone,
)
from driftgate_adapters.backends.ansible.advice import ignore_rule
from driftgate_adapters.backends.ansible.batch_check import BatchCheck
from driftgate_adapters.backends.ansible.hosts import listed
from driftgate_adapters.backends.ansible.memory import PlaybookMemory, RememberedWork
from driftgate_adapters.backends.ansible.program import Program
from driftgate_adapters.backends.ansible.progress import Progress
from driftgate_adapters.backends.ansible.report import Report, Task
from driftgate_adapters.backends.ansible.rollout import Rollout
from driftgate_adapters.backends.ansible.run import Run, failure
from driftgate_adapters.backends.ansible.settings import AnsibleSettings
from driftgate_core.errors import BackendError, RolloutStopped, Unsettled
from driftgate_core.model.finding import Remedy
from driftgate_core.model.inventory import Inventory
from driftgate_core.model.plan import Change, Plan
from driftgate_core.model.survey import Gap
from driftgate_core.policy.suppressions import ignores_change
from driftgate_core.ports.backend import Journal, PlanResult, Prepared, VerifyResult
from driftgate_core.text import one_line, some

T = TypeVar("T")
_MAX_ROUNDS = 10


class AnsibleSession:
    _surveyed: survey.SurveyResult

    def __init__(
        self,
        settings: AnsibleSettings,
        provisions: Provisions,
        scratch: Path,
        memory: PlaybookMemory | None = None,
    ) -> None:
        self._memory = memory or PlaybookMemory(provisions.memory)
        self._settings, self._provisions, self._scratch = settings, provisions, scratch
        self._program = Program(settings, provisions, scratch)
        self._digest, self._redactor = provisions.digest, self._program.redactor
        self._report = Report(self._redactor)
        self._limit: Sequence[str] = ()
        self._files: list[Path] = []
        self._covered = DigestInputs()
        self._undone: list[undone.Undone] = []
        # The marks of the tasks that the last apply was meant to change.
        self._marks: dict[str, compared.Mark] = {}
        self._done: set[str] = set()
        # Set once a run of the whole playbook is checked: the tags that narrow it.
        self._tags: Sequence[str] | None = None
        self._remembered = RememberedWork()
        self.last_run = Report(self._redactor)

    @property
    def _options(self) -> dict[str, object]:
        return {"tags": self._tags or ()}

    async def _check(self, limit: Sequence[str]) -> Report:
        handlers = undone.for_callback(self._undone)
        report = await self._program.play(
            "--check",
            "--diff",
            limit=limit,
            files=self._files,
            undone=handlers,
            options=self._options,
        )
        report.mark_ignored(self._settings.ignore)
        known = undone.with_current_ids(self._undone, report)
        if new_work := [
            work
            for work in undone.undone_after_check(report.tasks, self._redactor)
            if work not in known
        ]:
            self._undone = [*self._undone, *new_work]
            await self._memory.save_undone(self._undone)
        return report

    async def _read_tree(self) -> Tree:
        """Read the playbook's current files, with any roles and includes outside its folder."""
        tree = await code.tree_of(self._settings, self._provisions, self._report.code)
        self._files = tree.paths()
        return tree

    async def _accounts(self, tree: Tree) -> Mapping[str, Any]:
        settings, provisions = self._settings, self._provisions
        env, _ = settings.tool_environment(provisions)
        clouds = tree.clouds() | clouds_of_target(settings, provisions)
        return await Accounts(env, settings.path).of(clouds)

    def _digested_settings(self) -> object:
        settings = self._settings
        files = (settings.playbook, settings.inventory, settings.var_files)
        tags = (settings.tags, settings.skip_tags)
        return files, tags, settings.extra_vars, settings.digested_env()

    async def _check_all(self) -> dict[str, str]:
        """Check every host that can be checked. Return the errors of the others, by host."""
        limit, problems = list(self._settings.limit or ()), dict[str, str]()
        # Ansible can end a playbook early for every host when some fail, and says nothing of it.
        for _ in range(_MAX_ROUNDS):
            self._report = report = await self._check(limit)
            self._limit = limit
            if not report.problems():
                if problems and not report.tasks:
                    break
                return problems
            problems |= report.problems()
            remaining = (report.candidates | report.hosts) - set(problems)
            if remaining <= report.implicit:
                break
            # By name, since “!web” would also leave out a group called web.
            limit = sorted((remaining | report.implicit) - set(problems))
        raise failure(problems)

    async def _look(self, check: Callable[[], Awaitable[T]]) -> T:
        """Run the check, and read what is remembered and what a digest covers."""
        self._report = Report(self._redactor)
        self._remembered = await self._memory.recall()
        self._undone = self._remembered.undone
        result, tree, written = await around(check, self._read_tree)
        self._covered = DigestInputs(tree, await self._accounts(tree), written)
        return result

    def _read(
        self, problems: Mapping[str, str], remembered: RememberedWork, only: Sequence[str] = ()
    ) -> survey.SurveyResult:
        """Read the last check into a survey."""
        settings = self._settings
        if not self._report.tasks:
            raise BackendError(
                "The scan covered nothing: no task ran on any host. "
                "Check the inventory, the playbook's hosts, and the target's limit and tags."
            )
        report = self._report
        only_localhost = not report.candidates and report.hosts <= report.implicit
        if only_localhost and settings.inventory and not (settings.limit or problems):
            raise BackendError(f"The inventory has no hosts. Check {some(settings.inventory)}.")
        context = survey.SurveyContext(
            self._redactor,
            self._digest,
            code=self._digested_settings(),
            max_hosts=settings.max_hosts,
            remembered=replace(remembered, undone=self._undone),
            limit=settings.limit or (),
            only=only,
            playbook=self._memory.playbook,
            whole=self._tags is not None,
            tags=self._tags or (),
        )
        surveyed = survey.read(report, problems, context)
        plan = surveyed.survey.plan and self._covered.added_to(surveyed.survey.plan, self._digest)
        return replace(surveyed, survey=replace(surveyed.survey, plan=plan))

    async def check_whole(self, tags: Sequence[str]) -> Report:
        """Check for a run on every host, of the tasks with these tags or, with none, of all."""
        self._tags, self._limit = tags, self._settings.limit or ()

        async def check() -> Report:
            self._report = await self._check(self._limit)
            return self._report

        return await self._look(check)

    def read_whole(self) -> survey.SurveyResult:
        """Plan the run that `check_whole` checked.

        Tags renumber tasks that share a name, so the findings' marks are neither used nor stored.
        """
        return self._read({}, replace(self._remembered, marks=self._marks))

    async def plan(self, only: Sequence[str] = ()) -> PlanResult:
        problems = await self._look(self._check_all)
        remembered = replace(self._remembered, marks=self._marks | self._remembered.marks)
        self._surveyed = surveyed = self._read(problems, remembered, only)
        report, result = self._report, surveyed.survey
        if not result.seen and problems:
            raise failure(problems)
        if not result.seen and result.unchecked:
            raise BackendError(
                "The scan covered nothing: check mode can't preview any task. "
                f"It skipped {some(result.unchecked, 3)}."
            )
        result = replace(result, gaps=(*result.gaps, *await self.stale_requirements()))
        await self._memory.prune(surveyed.marks)
        await self._memory.save_marks(
            {
                address: mark
                for address, mark in surveyed.marks.items()
                if mark != remembered.marks.get(address)
            }
        )
        if not self._memory.playbook:
            edits = await file_times.track(
                self._provisions.memory,
                report.tasks,
                self._redactor,
                code=self._digest(self._digested_settings(), self._covered.hashes()),
            )
            result = replace(result, edits=edits)
        self._done |= remembered.done
        done = self._done - {work.address(self._memory.playbook) for work in self._undone}
        # Remembered work doesn't make up for a check that covered nothing.
        if result.seen:
            result = replace(result, seen=result.seen | done)
        return PlanResult(result, self._prepared(result.plan, surveyed) if result.plan else None)

    def _prepared(self, plan: Plan, surveyed: survey.SurveyResult) -> Prepared:
        verify_errors: list[str] = []

        async def apply(journal: Journal) -> None:
            verify_errors.extend(await self.apply(plan, surveyed, journal))

        async def verify() -> VerifyResult:
            """Raise the apply's own errors, because no check shows a restart that failed."""
            if verify_errors:
                raise Unsettled("\n".join(verify_errors), worse=False)
            return VerifyResult()

        return Prepared(
            plan, apply=apply, verify=verify, snapshot=plan.current_values, ignore_rule=ignore_rule
        )

    @property
    def manual_work(self) -> Sequence[Change]:
        """The work left undone that the last plan can't do."""
        return self._surveyed.manual_work

    @property
    def reached_hosts(self) -> set[str]:
        """The hosts that the last plan runs on, and those that its tasks are delegated to."""
        hosts = self._surveyed.scope.hosts
        tasks = (task for task in self._report.tasks if task.host in hosts)
        return {*hosts, *(host for task in tasks for host in task.delegates)}

    async def stale_requirements(self) -> list[Gap]:
        return [Gap(why) for why in (await self._program.requirements()).warnings]

    async def inputs(self) -> DigestInputs:
        """Return the playbook's files and accounts as they are now, even if its check failed."""
        tree = await self._read_tree()
        return DigestInputs(tree, await self._accounts(tree), self._covered.written)

    async def list_hosts(self) -> Inventory:
        return Inventory(tuple(await listed(self._settings, self._provisions, self._scratch)))

    async def _require_same_as_reviewed(self, hosts: list[str]) -> None:
        """Raise if a run on these hosts would differ from the reviewed plan.

        The playbook is read again for the apply, and can behave differently on fewer hosts.
        """
        if set(hosts) != self._report.hosts or self._report.groups.intersection(hosts):
            limited = await self._check(hosts)
            fewer_hosts.require_same(self._report, limited, hosts, self._redactor)
        now = replace(self._covered, tree=await self._read_tree()).hashes()
        if edited := sorted({name for name, _ in now.items() ^ self._covered.hashes().items()}):
            raise BackendError(
                "Nothing was run: the playbook's files changed after it was checked "
                f"({one_line(some(edited, 3))}). Scan again."
            )

    async def apply(self, plan: Plan, surveyed: survey.SurveyResult, journal: Journal) -> list[str]:
        """Run the playbook. Return the reasons why it didn't succeed although no host failed."""
        planned, scope = set(plan.addresses), surveyed.scope
        if scope.obstacles:
            raise BackendError(f"Nothing was run: {' '.join(scope.obstacles)}")
        hosts = sorted(scope.hosts)
        limit = fewer_hosts.limit_for(hosts, self._report, self._limit)
        await self._require_same_as_reviewed(hosts)
        expected = planned | {
            task.address(self._redactor) for task in fewer_hosts.unpreviewed(self._report, hosts)
        }
        forecast = undone.Forecast.of(self._report.tasks, scope.hosts, self._redactor)
        reruns = {work: work.address(self._memory.playbook) for work in surveyed.reruns}
        progress = Progress(journal, self._redactor, expected, reruns)
        run = Run(self._program, self._memory, self._undone, forecast, progress.note)
        self._marks = {
            address: mark for address, mark in surveyed.marks.items() if address in planned
        }
        self.last_run = run.report
        check = BatchCheck(
            self._program,
            run,
            limit,
            self._files,
            self._options,
            self._report,
            self._marks,
            await self._excuses(plan),
        )
        rollout = Rollout(self._scratch / "answers", check)
        try:
            await run.roll_out(rollout, limit, self._files, self._options)
        finally:
            progress.close(run.report.tasks, run.undone_addresses())
            ran = compared.Tasks(run.report.tasks, self._redactor)
            of_findings = self._marks if self._tags is None else self._remembered.marks
            await self._memory.save_marks(ran.applied(of_findings))
            self._marks |= ran.applied(self._marks)
        reached = {task.play for task in run.report.tasks}
        if rollout.stopped:
            missed = [task for task in self._report.tasks if task.play not in reached]
            later = {task.host for task in missed if task.host in hosts} - run.report.hosts
            lines = rollout.summary(run.report.problems(), sorted(later))
            lines += self._not_reached({task.play for task in missed if task.host in hosts})
            raise RolloutStopped("\n".join([*lines, *run.left_undone()]), rollout.advice)
        if problems := run.report.problems():
            added = {play.id for play in scope.added}
            raise failure(problems, *run.left_undone(), *self._not_reached(added - reached))
        return run.verify_errors(reruns)

    def _not_reached(self, ids: Set[str]) -> list[str]:
        missed = [play for play in self._report.plays if play.id in ids]
        return [self._redactor.text(f"It didn't get to {plays.named(missed)}.")] if missed else []

    async def _excuses(self, plan: Plan) -> Callable[[Task], bool]:
        """Return whether a task may still differ after the run, as it may in a fix's verification.

        That is one that is ignored, or that always comes back and was only pulled in.
        """
        findings = await self._provisions.memory.open_findings() if plan.only else ()
        recurring = {each.address for each in findings if each.remedy is Remedy.RECURS}

        def is_excused(task: Task) -> bool:
            change = changes.describe(task, self._redactor, self._digest)
            pulled_in = change.address in recurring and change.address not in plan.only
            return pulled_in or ignores_change(self._settings.ignore, change)

        return is_excused
