"""Whether the hosts of a batch are verified, while the rest of the run waits."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from driftgate_adapters.backends.ansible import advice, changes, compared, failures, unchecked
from driftgate_adapters.backends.ansible.program import Program
from driftgate_adapters.backends.ansible.report import Batch, Report, Task
from driftgate_adapters.backends.ansible.rollout import Stop
from driftgate_adapters.backends.ansible.run import Run
from driftgate_core.text import some


@dataclass(frozen=True)
class BatchCheck:
    program: Program
    run: Run
    # As the run has them.
    limit: Sequence[str]
    files: Iterable[Path]
    options: Mapping[str, object]
    # The check that the plan was made from, and the marks of the tasks that it is meant to change.
    reviewed: Report
    marks: Mapping[str, compared.Mark]
    # Whether a task's difference is known to come back, and doesn't count.
    is_excused: Callable[[Task], bool]

    async def __call__(self, batch: Batch, done: Sequence[str]) -> Stop | None:
        # The result that was lost may have been a failure.
        if self.run.report.broken:
            raise self.run.report.broken
        if problems := self._failures(batch):
            return Stop(problems)
        # Nothing waits for the last one, and the check after the run covers it.
        if batch.last:
            return None
        # The batch alone is quicker to check, but its tasks may need other hosts' facts.
        for hosts, whole_plays in ((batch.hosts, False), ([*done, *batch.hosts], True)):
            up_to = {"play": batch.play, "hosts": hosts, "whole_plays": whole_plays}
            check = await self.program.play(
                "--check",
                "--diff",
                limit=self.limit,
                files=self.files,
                options={**self.options, "up_to": up_to},
            )
            check.mark_ignored(self.program.settings.ignore)
            if not (problems := self._unverified(batch, check)):
                return None
        differing = [task for host in problems for task in self._drift(check, host)]
        addresses = [task.address(self.program.redactor) for task in differing]
        return Stop(problems, True, advice.for_addresses(addresses) if addresses else "")

    def _drift(self, report: Report, host: str) -> list[Task]:
        tasks = (task for task in changes.drifted(report.tasks) if task.host == host)
        return [task for task in tasks if not self.is_excused(task)]

    def _failures(self, batch: Batch) -> dict[str, str]:
        """Return the batch's failures, and those of hosts that Ansible has dropped before it."""
        report, redactor = self.run.report, self.program.redactor
        found = {
            work.host: f"the handler “{work.name}” was notified, and didn't run."
            for work in self.run.newly_undone()
            if work.is_handler and work.play == batch.play and work.host in batch.hosts
            if not any(map(work.is_done_by, report.tasks))
        }
        found |= {
            task.host: failures.describe(task, redactor)
            for task in failures.real_failures(report.tasks)
            if task.host in batch.hosts
        }
        return found | dict.fromkeys(batch.failed, "it failed") | report.problems()

    def _unverified(self, batch: Batch, check: Report) -> dict[str, str]:
        redactor, ran = self.program.redactor, self.run.report
        in_play = {task.host for task in ran.tasks if task.play == batch.play}
        reached = {task.host for task in check.tasks if task.play == batch.play}
        marks = {**self.marks, **compared.Tasks(ran.tasks, redactor).applied(self.marks)}
        uncompared = unchecked.find(check.tasks, for_scan=True)
        seen = compared.Tasks(check.tasks, redactor).seen(uncompared, marks)
        plays, failed, found = {play.id for play in check.plays}, check.problems(), {}

        def named(tasks: Iterable[Task]) -> str:
            return some([f"“{redactor.text(task.name)}”" for task in tasks], 3)

        for host in in_play.intersection(batch.hosts):
            planned = [task for task in self._drift(self.reviewed, host) if task.play in plays]
            if host in failed:
                found[host] = f"in a new check, {failed[host]}"
            elif differing := self._drift(check, host):
                found[host] = f"a new check still shows a difference in {named(differing)}."
            elif host not in reached:
                found[host] = "a new check didn't get to it."
            elif unseen := [task for task in planned if task.address(redactor) not in seen]:
                found[host] = f"a new check didn't cover {named(unseen)}."
        return found
