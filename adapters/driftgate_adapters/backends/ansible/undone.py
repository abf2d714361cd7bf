"""Work that a change calls for, and that no later run would do: its task no longer changes.

That is a notified handler, a task with a condition such as `when: config is changed`, or a step
without a preview that a run stopped short of, such as the one that ends a drain.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from driftgate_adapters.backends.ansible import failures, unchecked
from driftgate_adapters.backends.ansible.report import Report, Task
from driftgate_adapters.stored_keys import pin_keys, to_stored
from driftgate_core.model.address import SEPARATOR
from driftgate_core.redaction import HIDDEN, Redactor
from driftgate_core.text import as_address, some

_TaskKey = tuple[str, str, str]


@dataclass(frozen=True)
class Undone:
    """A handler, follow-up or step that a run should have done and didn't.

    It is stored, so `play`, `id` and `after` are keyed hashes, and `name` is redacted.
    """

    host: str
    play: str
    id: str
    name: str = field(compare=False)
    # The label of the task that called for it.
    after: str = field(compare=False)
    is_handler: bool = True
    # No one change called for it: it has no preview, and a run stopped before it.
    is_step: bool = False

    def title(self, playbook: str) -> str:
        kind = "handler" if self.is_handler else "step" if self.is_step else "follow-up"
        where = f" in {playbook}" if playbook else ""
        return as_address(f"{self.host}{SEPARATOR}{self.name} ({kind}{where})")

    def address(self, playbook: str) -> str:
        """Return the address of its finding. A host's steps share one."""
        if not self.is_step:
            return self.title(playbook)
        which = f" of {playbook}" if playbook else ""
        return as_address(f"{self.host}{SEPARATOR}unfinished run{which}")

    def is_done_by(self, task: Task) -> bool:
        if task.play != self.play or (task.host != self.host and not task.start.get("run_once")):
            return False
        if self.is_handler:
            return self.id in task.start["handles"]
        return self.id in (task.start["label"], task.step)


pin_keys(Undone, "host play id name after is_handler is_step")


def note_on_steps(steps: Iterable[Undone]) -> str:
    names = some([step.name for step in steps], 10)
    return f"a run stopped before {names}. Do that by hand, then dismiss it"


def for_callback(undone: Sequence[Undone]) -> list[dict[str, object]]:
    return [
        to_stored(entry) | {"number": number, "name": None if HIDDEN in entry.name else entry.name}
        for number, entry in enumerate(undone)
        if entry.is_handler
    ]


def with_current_ids(undone: Sequence[Undone], report: Report) -> list[Undone]:
    """Return the work with the IDs that this run found. Keep the order given to the run."""
    found = []
    for number, entry in enumerate(undone):
        play, handler = report.found.get(number, (entry.play, entry.id))
        found.append(replace(entry, play=play, id=handler))
    return found


def _task_key(task: Task) -> _TaskKey:
    return task.host, task.play, task.start["label"]


def _notified(task: Task, redactor: Redactor) -> list[Undone]:
    return [
        Undone(
            task.host, task.play, handler["id"], redactor.text(handler["name"]), task.start["label"]
        )
        for handler in task.result.get("notifies") or task.start["notifies"]
    ]


def follow_ups(tasks: Sequence[Task]) -> Iterator[tuple[Task, Task]]:
    """Yield each changed task, paired with a task whose condition depends on that change."""
    registered: dict[tuple[str, object], Task] = {}
    for task in tasks:
        works = task.controls_flow or not (
            task.bookkeeping or task.is_probe or task.start["handler"]
        )
        for name in task.start["follows"] if works and not task.ruled_out else ():
            if (cause := registered.get((task.host, name))) and cause.changed:
                yield cause, task
        registered |= {(task.host, name): task for name in task.start["sets"]}


def _may_do_work(task: Task) -> bool:
    return not (task.is_inert or task.only_reads or task.module == "fail")


def _unpreviewed_steps(
    tasks: Sequence[Task], unpreviewed: Sequence[Task], hosts: Set[str], redactor: Redactor
) -> Iterator[Undone]:
    """Yield the steps without a preview, except handlers and follow-ups, which need a change."""
    waiting = {task for _, task in follow_ups(tasks)}
    for task in unchecked.reaching(tasks, unpreviewed, hosts):
        works = _may_do_work(task) or (task.controls_flow and task.status == "skipped")
        if not works or task.is_probe or task.start["handler"] or task in waiting:
            continue
        host = task.host
        if host not in hosts:
            host = next(
                other.host for other in tasks if other.play == task.play and other.host in hosts
            )
        name = redactor.text(task.name)
        yield Undone(host, task.play, task.step, name, "", is_handler=False, is_step=True)


@dataclass(frozen=True)
class Forecast:
    """The work that each task of an apply will trigger, as predicted by a check."""

    triggers: Mapping[_TaskKey, list[Undone]] = field(default_factory=dict)
    # Handlers whose own condition is false, such as those for another operating system.
    skipped_handlers: Set[Undone] = frozenset()
    # The steps without a preview. No later check would notice that one hadn't run.
    steps: Sequence[Undone] = ()

    @classmethod
    def of(cls, tasks: Sequence[Task], hosts: Set[str], redactor: Redactor) -> "Forecast":
        unpreviewed = unchecked.find(tasks)
        steps, unpreviewed_set = (
            list(_unpreviewed_steps(tasks, unpreviewed, hosts, redactor)),
            set(unpreviewed),
        )
        running = [task for task in tasks if task.host in hosts]
        triggers: defaultdict[_TaskKey, list[Undone]] = defaultdict(list)
        for task in running:
            if task.changed or task in unpreviewed_set:
                triggers[_task_key(task)] += _notified(task, redactor)
        for cause, task in follow_ups(running):
            name, after = redactor.text(task.name), cause.start["label"]
            triggers[_task_key(cause)].append(
                Undone(*_task_key(task), name, after, is_handler=False)
            )
        skipped_handlers: dict[Undone, bool] = {}
        for task in (task for task in running if task.start["handles"]):
            handler = Undone(task.host, task.play, task.start["handles"][0], "", "")
            skipped_handlers[handler] = skipped_handlers.get(handler, True) and task.ruled_out
        return cls(
            triggers, {handler for handler, always in skipped_handlers.items() if always}, steps
        )

    def triggered_by(self, task: Task, redactor: Redactor) -> list[Undone]:
        waiting = [work for work in self.triggers.get(_task_key(task), ()) if not work.is_handler]
        return [
            work
            for work in (*_notified(task, redactor), *waiting)
            if work not in self.skipped_handlers
        ]

    def unreached(self, tasks: Sequence[Task]) -> list[Undone]:
        """Return the steps that have no result. A step that failed has one."""
        batches = {task.play: task.start.get("batch") for task in tasks}
        ended: defaultdict[str, list[Task]] = defaultdict(list)
        for task in tasks:
            # Under `serial`, a `run_once` task is due again in each batch.
            is_due = task.start.get("run_once") and task.start.get("batch") != batches[task.play]
            if task.status not in (None, "unreachable") and not is_due:
                ended[task.step].append(task)
        return [step for step in self.steps if not any(map(step.is_done_by, ended[step.id]))]

    def still_due(self, tasks: Sequence[Task]) -> list[Undone]:
        """Return the steps still to come, and the work that unfinished tasks will trigger."""
        ended = {_task_key(task) for task in tasks if task.status}
        later = (
            work for key, triggers in self.triggers.items() if key not in ended for work in triggers
        )
        return [
            *(entry for entry in later if entry not in self.skipped_handlers),
            *self.unreached(tasks),
        ]


def undone_after_check(tasks: Sequence[Task], redactor: Redactor) -> list[Undone]:
    """Return the work that a check itself left undone.

    A task with `check_mode: false` makes its change in a check, and its handlers don't run.
    """
    real = [task for task in tasks if task.start["really_runs"]]
    # A command runs again in the apply, and notifies them then.
    causes = [task for task in real if task.changed and not (task.is_command or task.is_inert)]
    # An ignored task would leave work undone in every check, the one after a fix included.
    causes = [task for task in causes if not task.is_ignored]
    if not causes:
        return []
    forecast = Forecast.of(tasks, {task.host for task in causes}, redactor)
    called = (entry for task in causes for entry in forecast.triggered_by(task, redactor))
    return [entry for entry in called if not any(map(entry.is_done_by, real))]


def _may_have_changed(task: Task) -> bool:
    """Whether the task may have changed something, even if Ansible notified no handler.

    Ansible notifies nothing for a loop in which one item changed and another failed.
    """
    if task.status in (None, "unreachable"):
        return True
    # A command says “changed” however it went.
    partly = not task.is_command and any(part.get("changed") for part in task.parts)
    return task.changed or partly


def _steps(tasks: Sequence[Task]) -> list[list[Task]]:
    """Group the tasks into steps: one each, but a handler that is an include has its tasks too."""
    steps: list[list[Task]] = []
    last: dict[str, list[Task]] = {}
    for task in tasks:
        step = last.get(task.host)
        inside = step and step[0].start["label"] in task.start["includes"]
        if step and inside and task.start["handles"] and step[0].start["handles"]:
            step.append(task)
        else:
            last[task.host] = [task]
            steps.append(last[task.host])
    return steps


def undone_after(
    report: Report,
    earlier: Sequence[Undone],
    forecast: Forecast,
    redactor: Redactor,
    stopped: bool = False,
) -> list[Undone]:
    """Return the work that is undone if the run stops where the report ends.

    A run that was `stopped` between batches ends as if it were complete.
    """
    remembered = with_current_ids(earlier, report)
    pending: defaultdict[str, dict[Undone, Undone]] = defaultdict(dict)
    for entry in remembered:
        pending[entry.id][entry] = entry
    failed, old = set(failures.real_failures(report.tasks)), set(remembered)
    latest = {task.host: task for task in report.tasks}
    completed = report.ended and not (stopped or report.problems())
    for step in _steps(report.tasks):
        first = step[0]
        ended = all(
            task.status not in (None, "unreachable") and task not in failed for task in step
        )
        # Nothing marks the end of an include but what comes after it.
        if ended and (completed or not first.controls_flow or latest[first.host] is not step[-1]):
            for key in first.start["handles"] or [first.start["label"], first.step]:
                for entry in [work for work in pending[key] if work.is_done_by(first)]:
                    # A condition that is false in a later run says nothing about the earlier one.
                    if first.status != "skipped" or entry not in old:
                        del pending[key][entry]
                        old.discard(entry)
        for task in filter(_may_have_changed, step):
            for entry in forecast.triggered_by(task, redactor):
                pending[entry.id].setdefault(entry, entry)
    # Where nothing failed, it was the playbook's own choice not to get to a follow-up.
    succeeded = report.hosts - {task.host for task in failed} if completed else set()
    result = [
        entry
        for group in pending.values()
        for entry in group.values()
        if entry.is_handler or entry in old or entry.host not in succeeded
    ]
    ran = (task for task in report.tasks if task.status not in ("skipped", "unreachable"))
    if not completed and any(map(_may_do_work, ran)):
        result += forecast.unreached(report.tasks)
    return list(dict.fromkeys(result))
