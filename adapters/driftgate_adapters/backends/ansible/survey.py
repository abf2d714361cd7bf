"""Reading a check-mode run into a survey."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from driftgate_adapters.backends.ansible import (
    changes,
    compared,
    plays,
    removals,
    unchecked,
    undone,
)
from driftgate_adapters.backends.ansible.memory import RememberedWork
from driftgate_adapters.backends.ansible.report import Report, Task
from driftgate_adapters.backends.ansible.undone import Undone
from driftgate_core.digest import Digester
from driftgate_core.model.address import SEPARATOR
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.redaction import Redactor
from driftgate_core.text import count, one_line, some

_REVERT_NOTE = (
    "There is no automatic revert. The receipt keeps the overwritten lines, except secrets."
)
_RUNS_AGAIN = "an earlier run notified it, and it wasn't seen to finish"


@dataclass(frozen=True)
class SurveyContext:
    """The inputs of a survey, besides the check's report."""

    redactor: Redactor
    digest: Digester
    # What else the digest covers.
    code: Any
    max_hosts: int
    remembered: RememberedWork
    limit: Sequence[str] = ()
    only: Sequence[str] = ()
    # The same as `PlaybookMemory.playbook`.
    playbook: str = ""
    # Plan a run on every host, drifted or not, and of only these tags if there are any.
    whole: bool = False
    tags: Sequence[str] = ()


@dataclass(frozen=True)
class SurveyResult:
    survey: Survey
    scope: plays.Scope
    # The handlers left undone that the plan runs.
    reruns: list[Undone]
    # The work left undone that no fix can do.
    manual_work: list[Change]
    # The marks of all the drifted tasks, in the plan or not.
    marks: dict[str, compared.Mark]


def _includes_host(addresses: Sequence[str], host: str) -> bool:
    return any(address.startswith(one_line(host + SEPARATOR)) for address in addresses)


def impact_of(hosts: int, most: int) -> Impact:
    if hosts > most:
        return Impact.FLEET
    return Impact.SERVICE if hosts == 1 else Impact.TENANT


def _why_manual(work: Undone, report: Report, handlers: Sequence[Task]) -> str:
    """Return why no fix can do this work, or "" if one can."""
    if not work.is_handler:
        return "it only runs right after a change"
    if work.host not in report.hosts:
        return "the playbook no longer runs on its host"
    runs = [task for task in handlers if work.is_done_by(task)]
    if not runs:
        return "the playbook no longer gets to a handler of that name"
    return "its condition is false now" if all(task.ruled_out for task in runs) else ""


def _split_undone(
    report: Report, failed: Iterable[str], context: SurveyContext
) -> tuple[list[Undone], list[Change]]:
    """The work that a fix can do, and the findings for the rest."""
    handlers = [task for task in report.tasks if task.start["handler"]]
    runnable, manual_work = [], {}
    steps: defaultdict[str, list[Undone]] = defaultdict(list)
    for work in undone.with_current_ids(context.remembered.undone, report):
        if work.host in failed:
            continue
        if work.is_step:
            steps[work.address(context.playbook)].append(work)
        elif why := _why_manual(work, report, handlers):
            note = f"an earlier run left it undone, and {why}. Do it by hand, then dismiss it"
            manual_work[work.address(context.playbook)] = note
        else:
            runnable.append(work)
    manual_work |= {
        address: undone.note_on_steps(host_steps) for address, host_steps in steps.items()
    }
    runnable = [work for work in runnable if work.address(context.playbook) not in manual_work]
    return runnable, [Change.left_undone(address, note) for address, note in manual_work.items()]


def _plan(
    tasks: Sequence[Task],
    unpreviewed: Sequence[Task],
    scope: plays.Scope,
    reruns: Sequence[Undone],
    context: SurveyContext,
) -> Plan:
    redactor, digest, hosts = context.redactor, context.digest, scope.hosts
    running = sorted((task for task in tasks if task.host in hosts), key=lambda task: task.host)
    differing = changes.drifted(running)
    unchecked_tasks = unchecked.reaching(tasks, unpreviewed, hosts)
    steps = unchecked.listed(unchecked_tasks, redactor)
    handlers = [task for task in running if task.start["handler"]]
    called = [task for task in handlers if task.changed]
    delegates = {
        host for task in (*differing, *unchecked_tasks, *called) for host in task.delegates
    } - hosts
    rerun_addresses = sorted({work.address(context.playbook) for work in reruns})
    what = "The whole playbook runs"
    if context.tags:
        what = f"The tasks tagged {some(context.tags, 10)} or always run"
    reach = [
        f"{what} on {count(len(hosts), 'host')}: {some(sorted(hosts), 10)}.",
        *scope.reach,
    ]
    if delegates:
        reach.append(f"Some tasks act on {redactor.text(some(sorted(delegates)))}.")
    impact = impact_of(len(hosts | delegates), context.max_hosts)
    losing_data = [
        task for task in (*differing, *unchecked_tasks, *called) if removals.loses_data(task)
    ]
    worst_first = sorted(differing, key=lambda task: task not in losing_data)
    # A fix runs every task on its hosts, so only a whole host can do without a removal.
    at_risk = {task.host for task in (*losing_data, *filter(removals.removes, differing))}
    safe = [task.address(redactor) for task in differing if task.host not in at_risk]
    reversibility, revert = Reversibility.RECOVERABLE, [_REVERT_NOTE]
    if losing_data:
        reversibility = Reversibility.IRREVERSIBLE
        revert.insert(0, one_line(removals.way_back(losing_data, redactor)))
    return Plan(
        changes=(
            *(changes.describe(task, redactor, digest) for task in worst_first),
            *(Change.left_undone(address, _RUNS_AGAIN) for address in rerun_addresses),
        ),
        envelope=Envelope(reversibility, impact),
        digest=digest(
            context.code,
            context.max_hosts,
            [changes.digest_values(task, "before", "after") for task in differing],
            [(task.host, task.name, task.start.get("where")) for task in running],
            steps,
            *rerun_addresses,
            *scope.reach,
            *scope.cautions,
            *(task.name for task in losing_data),
        ),
        tool="Ansible",
        revert=tuple(revert),
        safe=tuple(safe) if at_risk else (),
        unchecked=steps,
        side_effects=tuple(
            Change(task.address(redactor), Action.INVOKE, Cause.KNOCK_ON, "")
            for task in handlers
            if not task.ruled_out and (task.start["includes"] or not _is_among(task, reruns))
        ),
        only=tuple(context.only),
        reach=one_line(" ".join(reach)),
        caution=" ".join(scope.cautions),
    )


def _is_among(handler: Task, reruns: Iterable[Undone]) -> bool:
    return any(work.is_done_by(handler) for work in reruns)


def read(report: Report, problems: Mapping[str, str], context: SurveyContext) -> SurveyResult:
    """Build the survey. `report` covers the hosts that finished, and `problems` the others."""
    tasks, remembered, redactor = report.tasks, context.remembered, context.redactor
    known = compared.Tasks(tasks, redactor)
    uncompared = unchecked.find(tasks, for_scan=True)
    seen = known.seen(uncompared, remembered.marks)
    unseen = [
        Gap(f"{address}, {known.why_not_compared(address, mark, uncompared)}", address)
        for address, mark in remembered.marks.items()
        if address in remembered.reported and address not in seen and mark.host not in problems
    ]
    # This sets the tasks' `guessed` flags again, now as they hold for a fix.
    unpreviewed = unchecked.find(tasks)
    runnable, manual_work = _split_undone(report, problems, context)
    drifted = {task.host for task in changes.findings(tasks)} | {work.host for work in runnable}
    if context.whole:
        drifted = report.hosts
    if context.only:
        drifted = {host for host in drifted if _includes_host(context.only, host)}
    scope = plays.scope(report, set(unpreviewed), drifted, problems, context.limit, redactor)
    reruns = [work for work in runnable if work.host in scope.hosts]
    survey = Survey(
        plan=_plan(tasks, unpreviewed, scope, reruns, context) if drifted else None,
        seen=seen,
        unmanaged=(*manual_work, *remembered.from_other_playbooks),
        gaps=(
            # A gap over a task “Conf” would also hide one called “Conf: nginx”.
            *(gap for gap in unseen if not any(map(gap.hides, seen))),
            *map(Gap, plays.lost(report, context.limit, redactor)),
            *map(Gap, unchecked.listed(uncompared, redactor)),
            *(Gap.failure(one_line(host), why) for host, why in sorted(problems.items())),
        ),
    )
    return SurveyResult(survey, scope, reruns, manual_work, known.marks(remembered.marks))
