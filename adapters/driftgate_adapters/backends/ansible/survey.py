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

_WAY_BACK = "There is no automatic revert. The receipt keeps the overwritten lines, except secrets."
_RUNS_AGAIN = "an earlier run notified it, and it wasn't seen to finish"


@dataclass(frozen=True)
class SurveyContext:
    """What a survey rests on, besides the check."""

    redactor: Redactor
    digest: Digester
    # What else the digest covers.
    code: Any
    max_hosts: int
    recalled: RememberedWork
    limit: Sequence[str] = ()
    only: Sequence[str] = ()
    # As `PlaybookMemory` has it.
    playbook: str = ""


@dataclass(frozen=True)
class Reading:
    survey: Survey
    scope: plays.Scope
    # The handlers left undone that the plan runs.
    again: list[Undone]
    # The work left undone that no fix can do.
    stuck: list[Change]
    # Of all that was seen wrong, in the plan or not.
    marks: dict[str, compared.Mark]


def _names(addresses: Sequence[str], host: str) -> bool:
    return any(address.startswith(one_line(host + SEPARATOR)) for address in addresses)


def _impact(hosts: int, most: int) -> Impact:
    if hosts > most:
        return Impact.FLEET
    return Impact.SERVICE if hosts == 1 else Impact.TENANT


def _why_stuck(work: Undone, report: Report, handlers: Sequence[Task]) -> str:
    """Why no fix can do this work, or nothing."""
    if not work.is_handler:
        return "it only runs right after a change"
    if work.host not in report.hosts:
        return "the playbook no longer runs on its host"
    runs = [task for task in handlers if work.is_done_by(task)]
    if not runs:
        return "the playbook no longer gets to a handler of that name"
    return "its condition is false now" if all(task.ruled_out for task in runs) else ""


def _sort_undone(
    report: Report, failed: Iterable[str], given: SurveyContext
) -> tuple[list[Undone], list[Change]]:
    """The work that a fix can do, and the findings for the rest."""
    handlers = [task for task in report.tasks if task.start["handler"]]
    runnable, stuck = [], {}
    steps: defaultdict[str, list[Undone]] = defaultdict(list)
    for work in undone.located(given.recalled.undone, report):
        if work.host in failed:
            continue
        if work.is_step:
            steps[work.address(given.playbook)].append(work)
        elif why := _why_stuck(work, report, handlers):
            note = f"an earlier run left it undone, and {why}. Do it by hand, then dismiss it"
            stuck[work.address(given.playbook)] = note
        else:
            runnable.append(work)
    stuck |= {address: undone.note_on_steps(left) for address, left in steps.items()}
    runnable = [work for work in runnable if work.address(given.playbook) not in stuck]
    return runnable, [Change.left_undone(address, note) for address, note in stuck.items()]


def _plan(
    tasks: Sequence[Task],
    blind: Sequence[Task],
    scope: plays.Scope,
    again: Sequence[Undone],
    given: SurveyContext,
) -> Plan:
    redactor, digest, hosts = given.redactor, given.digest, scope.hosts
    running = sorted((task for task in tasks if task.host in hosts), key=lambda task: task.host)
    differing = changes.drifted(running)
    unforeseen = unchecked.reaching(tasks, blind, hosts)
    steps = unchecked.listed(unforeseen, redactor)
    handlers = [task for task in running if task.start["handler"]]
    called = [task for task in handlers if task.changed]
    delegates = {it for task in (*differing, *unforeseen, *called) for it in task.delegates} - hosts
    owed = sorted({work.address(given.playbook) for work in again})
    reach = [
        f"The whole playbook runs on {count(len(hosts), 'host')}: {some(sorted(hosts), 10)}.",
        *scope.reach,
    ]
    if delegates:
        reach.append(f"Some tasks act on {redactor.text(some(sorted(delegates)))}.")
    impact = _impact(len(hosts | delegates), given.max_hosts)
    losing = [task for task in (*differing, *unforeseen, *called) if removals.loses_data(task)]
    worst_first = sorted(differing, key=lambda task: task not in losing)
    # A fix runs every task on its hosts, so only a whole host can do without a removal.
    at_risk = {task.host for task in (*losing, *filter(removals.removes, differing))}
    safe = [task.address(redactor) for task in differing if task.host not in at_risk]
    reversibility, way_back = Reversibility.RECOVERABLE, [_WAY_BACK]
    if losing:
        reversibility = Reversibility.IRREVERSIBLE
        way_back.insert(0, one_line(removals.way_back(losing, redactor)))
    return Plan(
        changes=(
            *(changes.describe(task, redactor, digest) for task in worst_first),
            *(Change.left_undone(address, _RUNS_AGAIN) for address in owed),
        ),
        envelope=Envelope(reversibility, impact),
        digest=digest(
            given.code,
            given.max_hosts,
            [changes.material(task, "before", "after") for task in differing],
            [(task.host, task.name, task.start.get("where")) for task in running],
            steps,
            *owed,
            *scope.reach,
            *scope.cautions,
            *(task.name for task in losing),
        ),
        tool="Ansible",
        revert=tuple(way_back),
        safe=tuple(safe) if at_risk else (),
        unchecked=steps,
        side_effects=tuple(
            Change(task.address(redactor), Action.INVOKE, Cause.KNOCK_ON, "")
            for task in handlers
            if not task.ruled_out and (task.start["includes"] or not _is_among(task, again))
        ),
        only=tuple(given.only),
        reach=one_line(" ".join(reach)),
        caution=" ".join(scope.cautions),
    )


def _is_among(handler: Task, again: Iterable[Undone]) -> bool:
    return any(work.is_done_by(handler) for work in again)


def read(report: Report, problems: Mapping[str, str], given: SurveyContext) -> Reading:
    """The report is of the hosts that got to the end, and `problems` are those of the others."""
    tasks, recalled, redactor = report.tasks, given.recalled, given.redactor
    blind = unchecked.find(tasks)
    runnable, stuck = _sort_undone(report, problems, given)
    drifted = {task.host for task in changes.drifted(tasks)} | {work.host for work in runnable}
    if given.only:
        drifted = {host for host in drifted if _names(given.only, host)}
    scope = plays.scope(report, set(blind), drifted, problems, given.limit, redactor)
    again = [work for work in runnable if work.host in scope.hosts]
    known = compared.Tasks(tasks, redactor)
    seen = known.seen(blind, recalled.marks)
    unseen = [
        Gap(f"{address}, {known.why_unseen(address, mark, blind)}", address)
        for address, mark in recalled.marks.items()
        if address in recalled.reported and address not in seen and mark.host not in problems
    ]
    survey = Survey(
        plan=_plan(tasks, blind, scope, again, given) if drifted else None,
        seen=seen,
        unmanaged=(*stuck, *recalled.elsewhere),
        gaps=(
            # A gap over a task “Conf” would also hide one called “Conf: nginx”.
            *(gap for gap in unseen if not any(map(gap.hides, seen))),
            *map(Gap, plays.lost(report, given.limit, redactor)),
            *map(Gap, unchecked.listed(blind, redactor)),
            *(Gap.failure(one_line(host), why) for host, why in sorted(problems.items())),
        ),
    )
    return Reading(survey, scope, again, stuck, known.marks(recalled.marks))
