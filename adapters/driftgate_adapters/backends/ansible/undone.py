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

_Place = tuple[str, str, str]


@dataclass(frozen=True)
class Undone:
    """It is stored, so `play`, `id` and `after` are keyed hashes, and `name` is redacted."""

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
        """That of its finding. A host's steps share one."""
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
        to_stored(each) | {"number": number, "name": None if HIDDEN in each.name else each.name}
        for number, each in enumerate(undone)
        if each.is_handler
    ]


def located(undone: Sequence[Undone], report: Report) -> list[Undone]:
    """As this run knows them, which was given them in this order."""
    found = []
    for number, each in enumerate(undone):
        play, handler = report.found.get(number, (each.play, each.id))
        found.append(replace(each, play=play, id=handler))
    return found


def _place(task: Task) -> _Place:
    return task.host, task.play, task.start["label"]


def _notified(task: Task, redactor: Redactor) -> list[Undone]:
    return [
        Undone(task.host, task.play, it["id"], redactor.text(it["name"]), task.start["label"])
        for it in task.result.get("notifies") or task.start["notifies"]
    ]


def follow_ups(tasks: Sequence[Task]) -> Iterator[tuple[Task, Task]]:
    """Each change, with a task that waits for it."""
    registered: dict[tuple[str, object], Task] = {}
    for task in tasks:
        works = task.steers or not (task.bookkeeping or task.is_probe or task.start["handler"])
        for name in task.start["follows"] if works and not task.ruled_out else ():
            if (cause := registered.get((task.host, name))) and cause.changed:
                yield cause, task
        registered |= {(task.host, name): task for name in task.start["sets"]}


def _may_do_work(task: Task) -> bool:
    return not (task.is_inert or task.only_reads or task.module == "fail")


def _blind_steps(
    tasks: Sequence[Task], blind: Sequence[Task], hosts: Set[str], redactor: Redactor
) -> Iterator[Undone]:
    """Handlers and follow-ups aren't among them, since only a change makes those due."""
    waiting = {task for _, task in follow_ups(tasks)}
    for task in unchecked.reaching(tasks, blind, hosts):
        works = _may_do_work(task) or (task.steers and task.status == "skipped")
        if not works or task.is_probe or task.start["handler"] or task in waiting:
            continue
        host = task.host
        if host not in hosts:
            host = next(it.host for it in tasks if it.play == task.play and it.host in hosts)
        name = redactor.text(task.name)
        yield Undone(host, task.play, task.step, name, "", is_handler=False, is_step=True)


@dataclass(frozen=True)
class Forecast:
    """What a check says that each task of the apply will call for."""

    calls: Mapping[_Place, list[Undone]] = field(default_factory=dict)
    # Handlers whose own condition is false, such as those for another operating system.
    needless: Set[Undone] = frozenset()
    # The steps without a preview, which no later check would miss.
    steps: Sequence[Undone] = ()

    @classmethod
    def of(cls, tasks: Sequence[Task], hosts: Set[str], redactor: Redactor) -> "Forecast":
        blind = unchecked.find(tasks)
        steps, unsure = list(_blind_steps(tasks, blind, hosts, redactor)), set(blind)
        running = [task for task in tasks if task.host in hosts]
        calls: defaultdict[_Place, list[Undone]] = defaultdict(list)
        for task in running:
            if task.changed or task in unsure:
                calls[_place(task)] += _notified(task, redactor)
        for cause, task in follow_ups(running):
            name, after = redactor.text(task.name), cause.start["label"]
            calls[_place(cause)].append(Undone(*_place(task), name, after, is_handler=False))
        needless: dict[Undone, bool] = {}
        for task in (it for it in running if it.start["handles"]):
            handler = Undone(task.host, task.play, task.start["handles"][0], "", "")
            needless[handler] = needless.get(handler, True) and task.ruled_out
        return cls(calls, {handler for handler, always in needless.items() if always}, steps)

    def called_by(self, task: Task, redactor: Redactor) -> list[Undone]:
        waiting = [it for it in self.calls.get(_place(task), ()) if not it.is_handler]
        return [it for it in (*_notified(task, redactor), *waiting) if it not in self.needless]

    def unreached(self, tasks: Sequence[Task]) -> list[Undone]:
        """The steps that have no result. One that failed has."""
        batches = {task.play: task.start.get("batch") for task in tasks}
        ended: defaultdict[str, list[Task]] = defaultdict(list)
        for task in tasks:
            # Under `serial`, a `run_once` task is due again in each batch.
            is_due = task.start.get("run_once") and task.start.get("batch") != batches[task.play]
            if task.status not in (None, "unreachable") and not is_due:
                ended[task.step].append(task)
        return [step for step in self.steps if not any(map(step.is_done_by, ended[step.id]))]

    def ahead_of(self, tasks: Sequence[Task]) -> list[Undone]:
        """The steps that are still to come, and what the tasks that haven't ended will call for."""
        ended = {_place(task) for task in tasks if task.status}
        later = (it for place, calls in self.calls.items() if place not in ended for it in calls)
        return [*(each for each in later if each not in self.needless), *self.unreached(tasks)]


def left_by_check(tasks: Sequence[Task], redactor: Redactor) -> list[Undone]:
    """A task with `check_mode: false` makes its change in a check, and its handlers don't run."""
    real = [task for task in tasks if task.start["really_runs"]]
    # A command runs again in the apply, and notifies them then.
    causes = [it for it in real if it.changed and not (it.is_command or it.is_inert)]
    if not causes:
        return []
    forecast = Forecast.of(tasks, {task.host for task in causes}, redactor)
    called = (each for task in causes for each in forecast.called_by(task, redactor))
    return [each for each in called if not any(map(each.is_done_by, real))]


def _may_have_changed(task: Task) -> bool:
    """Ansible notifies nothing for a loop in which one item changed and another failed."""
    if task.status in (None, "unreachable"):
        return True
    # A command says “changed” however it went.
    partly = not task.is_command and any(part.get("changed") for part in task.parts)
    return task.changed or partly


def _steps(tasks: Sequence[Task]) -> list[list[Task]]:
    """Each task alone, except that a handler that is an include has its tasks with it."""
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


def left_by(
    report: Report, earlier: Sequence[Undone], forecast: Forecast, redactor: Redactor
) -> list[Undone]:
    """What is undone if the run gets no further than the report has."""
    remembered = located(earlier, report)
    left: defaultdict[str, dict[Undone, Undone]] = defaultdict(dict)
    for each in remembered:
        left[each.id][each] = each
    failed, old = set(failures.of_work(report.tasks)), set(remembered)
    latest = {task.host: task for task in report.tasks}
    whole = report.ended and not report.problems()
    for step in _steps(report.tasks):
        first = step[0]
        ended = all(it.status not in (None, "unreachable") and it not in failed for it in step)
        # Nothing marks the end of an include but what comes after it.
        if ended and (whole or not first.steers or latest[first.host] is not step[-1]):
            for key in first.start["handles"] or [first.start["label"], first.step]:
                for each in [it for it in left[key] if it.is_done_by(first)]:
                    # A condition that is false in a later run says nothing about the earlier one.
                    if first.status != "skipped" or each not in old:
                        del left[key][each]
                        old.discard(each)
        for task in filter(_may_have_changed, step):
            for each in forecast.called_by(task, redactor):
                left[each.id].setdefault(each, each)
    # Where nothing failed, it was the playbook's own choice not to get to a follow-up.
    smooth = report.hosts - {task.host for task in failed} if whole else set()
    owed = [
        each
        for group in left.values()
        for each in group.values()
        if each.is_handler or each in old or each.host not in smooth
    ]
    ran = (task for task in report.tasks if task.status not in ("skipped", "unreachable"))
    if not whole and any(map(_may_do_work, ran)):
        owed += forecast.unreached(report.tasks)
    return list(dict.fromkeys(owed))
