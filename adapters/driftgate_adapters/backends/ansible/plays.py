"""The plays that a run on some of the hosts would leave out, and what is done about each."""

from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass

from driftgate_adapters.backends.ansible import batches, changes, unchecked, undone
from driftgate_adapters.backends.ansible.report import Play, Report, Task
from driftgate_core.redaction import Redactor
from driftgate_core.text import count, one_line, some

LOCALHOST = {"localhost", "127.0.0.1", "::1"}


@dataclass(frozen=True)
class Scope:
    """The hosts and plays that a fix runs on. Its sentences are redacted."""

    hosts: frozenset[str]
    # The plays that run although the fix isn't for any of their hosts.
    added: tuple[Play, ...]
    reach: tuple[str, ...]
    cautions: tuple[str, ...]
    # Why the fix can't run.
    obstacles: tuple[str, ...]


def named(plays: Iterable[Play]) -> str:
    names = [f"“{play.name}”" for play in plays]
    return f"the play{'s' if len(names) > 1 else ''} {some(names)}"


def _redacted(sentences: Iterable[str], redactor: Redactor) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one_line(redactor.text(each)) for each in sentences))


def lost(report: Report, limit: Sequence[str], redactor: Redactor) -> tuple[str, ...]:
    """Describe the hosts and groups that the plays or the limit name, but the inventory lacks."""

    def sentences() -> Iterator[str]:
        for play in report.plays:
            terms = some([f"“{term.lstrip('!&')}”" for term in play.lost])
            if not play.hosts:
                why = f": the inventory has none for {terms}" if terms else ""
                yield f"{named([play])}, which matches no host{why}"
            elif terms:
                yield f"{terms} in {named([play])}: the inventory has no such hosts"
        for group in report.empty_groups.intersection(limit):
            yield f"“{group}” in the limit: the inventory has no such hosts"

    return _redacted(sentences(), redactor)


def beyond_limit(report: Report, failed: Collection[str] = ()) -> list[Play]:
    """The plays whose hosts are all outside the target's own limit."""
    within = report.candidates | report.implicit | report.hosts | set(failed)
    return [play for play in report.plays if play.hosts and play.hosts.isdisjoint(within)]


def not_run(beyond: Sequence[Play]) -> list[str]:
    return [f"Outside the chosen hosts, and so not run: {named(beyond)}."] if beyond else []


def localhost_problem(beyond: Iterable[Play], limit: Sequence[str]) -> str:
    """Return an error if the limit drops a localhost play without saying so, or else "".

    A limit that picks servers also drops the plays on localhost, which is seldom meant.
    """
    excluded = {term.removeprefix("!") for term in limit if term.startswith("!")}
    local = [play for play in beyond if play.hosts <= LOCALHOST - excluded]
    if not local:
        return ""
    return (
        f"the target's choice of hosts leaves out {named(local)}, on localhost. "
        "Add “localhost” to it, or “!localhost” to do without."
    )


def _may_act(task: Task, unpreviewed: Set[Task]) -> bool:
    if task in unpreviewed or (task.changed and not task.bookkeeping):
        return True
    hides_changes = task.is_command or task.start.get("own_verdict")
    return bool(hides_changes) and task.status == "ok" and not (task.is_inert or task.only_reads)


def _drift_fixes(tasks: Sequence[Task]) -> set[Task]:
    """Return the tasks that run on a host only because that host has drifted."""
    handlers = (task for task in tasks if task.start["handler"])
    return {*changes.drifted(tasks), *handlers, *(task for _, task in undone.follow_ups(tasks))}


def _only_on_other_hosts(
    tasks: Sequence[Task], steps: Sequence[Task], hosts: Set[str]
) -> list[Task]:
    """The steps that a run on these hosts misses, though it goes through their play."""
    here = [task for task in tasks if task.host in hosts]
    entered, taken = {task.play for task in here}, set(unchecked.reaching(tasks, steps, hosts))
    possible = {(task.play, task.step) for task in here if not task.ruled_out}
    certain = {(task.play, task.step) for task in here if not task.skipped_by_condition}
    return [
        task
        for task in steps
        if task.play in entered
        and task not in taken
        and (task.play, task.step) not in (possible if task.skipped_by_condition else certain)
    ]


def scope(
    report: Report,
    unpreviewed: Set[Task],
    drifted: Set[str],
    failed: Collection[str],
    limit: Sequence[str],
    redactor: Redactor,
) -> Scope:
    """Decide which hosts and plays a fix includes.

    A play on other hosts may drain a load balancer, so it runs unless it only fixes their drift.
    """
    tasks, beyond = report.tasks, beyond_limit(report, failed)
    acting = [task for task in tasks if _may_act(task, unpreviewed)]
    fixes = _drift_fixes(tasks)
    steps = [task for task in acting if task not in fixes]
    busy = {task.play for task in steps}
    only_fixes = {task.play for task in acting} - busy
    others = [play for play in report.plays if play.hosts and play.hosts.isdisjoint(drifted)]
    others = [play for play in others if play not in beyond]
    # A play may undo what another play delegates to its hosts, which no check shows.
    touched = {
        host for task in unchecked.reaching(tasks, acting, drifted) for host in task.delegates
    }
    added = [
        play
        for play in others
        if play.id in busy
        or (play.hosts <= LOCALHOST and play.id not in only_fixes)
        or play.hosts & touched
        or (play.hosts.isdisjoint(report.hosts) and play.hosts.intersection(failed))
    ]
    hosts = frozenset(drifted).union(*(play.hosts & report.hosts for play in added))
    left_out = [play for play in others if play not in added and play.hosts.isdisjoint(hosts)]

    reach = []
    if more := sorted(hosts - drifted):
        reach.append(f"It includes {count(len(more), 'host')} for {named(added)}: {some(more)}.")
    if unselected := [play for play in left_out if play.id in only_fixes]:
        reach.append(f"Left out, as the drift there wasn't asked for: {named(unselected)}.")
    if idle := [play for play in left_out if play.id not in only_fixes]:
        reach.append(f"Left out, as the check shows nothing to do there: {named(idle)}.")
    reach += batches.described(report, hosts)
    obstacles = [
        f"{named([play])} can't run, since {some(down)} failed the check."
        for play in added
        if (down := sorted(play.hosts.intersection(failed)))
    ]
    obstacles += filter(None, [localhost_problem(beyond, limit)])
    cautions = [f"It can't run yet: {why}" for why in obstacles]
    cautions += not_run(beyond)
    if missed := unchecked.listed(_only_on_other_hosts(tasks, steps, hosts), redactor):
        cautions.append(
            f"Not run, as they act only on hosts outside this fix: {some(missed, 10)}. "
            "If the fix needs them, give them a play of their own."
        )
    return Scope(
        hosts,
        tuple(added),
        *(_redacted(sentences, redactor) for sentences in (reach, cautions, obstacles)),
    )
