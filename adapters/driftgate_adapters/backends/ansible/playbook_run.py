"""`run playbook`: the whole playbook, whether or not check mode shows a difference."""

from dataclasses import replace
from pathlib import Path

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.ansible import plays, selection
from driftgate_adapters.backends.ansible.advice import ignore_rule
from driftgate_adapters.backends.ansible.backend import AnsibleSession
from driftgate_adapters.backends.ansible.catalog import PLAYBOOK
from driftgate_adapters.backends.ansible.program import Program
from driftgate_adapters.backends.ansible.report import Report
from driftgate_adapters.backends.ansible.run import failure
from driftgate_adapters.backends.ansible.settings import AnsibleSettings
from driftgate_core.errors import BackendError, Code, Refusal, Unconfirmed
from driftgate_core.messages.coverage import gaps, not_checked
from driftgate_core.model.address import Address
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.model.proposal import Step
from driftgate_core.policy.suppressions import ignores, ignores_change
from driftgate_core.policy.verification import judge
from driftgate_core.ports.backend import Journal, Prepared, VerifyResult
from driftgate_core.text import as_address, count, one_line, some

_NO_DIFFERENCE = "check mode shows no difference there"


class PlaybookRun:
    _session: AnsibleSession
    _plan: Plan

    def __init__(
        self, settings: AnsibleSettings, provisions: Provisions, scratch: Path, order: Order
    ) -> None:
        self._settings, self._provisions, self._scratch = settings, provisions, scratch
        self._order = order
        self._tags = selection.typed(order.args.get("tags", ""))
        # The hosts for which the plan has no difference, and so a step of their own.
        self._steps: list[str] = []
        self._verify_errors: list[str] = []

    async def _chosen_hosts(self) -> dict[str, set[str]]:
        words = selection.typed(self._order.args.get("hosts", ""))
        if not words:
            return {}
        program = Program(self._settings, self._provisions, self._scratch)
        return await selection.hosts(words, program)

    async def _check(self, chosen: dict[str, set[str]]) -> Report:
        settings = self._settings
        if chosen:
            names = sorted(set[str]().union(*chosen.values()))
            local = [f"!{name}" for name in plays.LOCALHOST if f"!{name}" in (settings.limit or ())]
            settings = settings.model_copy(update={"limit": (*names, *local)})
        self._session = AnsibleSession(settings, self._provisions, self._scratch)
        report = await self._session.check_whole(self._tags)
        if not report.problems() and (tags := selection.tags(self._tags, report)) != self._tags:
            self._tags = tags
            report = await self._session.check_whole(tags)
        return report

    async def prepare(self) -> Prepared:
        if self._order.action != PLAYBOOK.name or self._order.saved:
            raise BackendError(f"This target can no longer run “{self._order.action}” that way.")
        chosen = await self._chosen_hosts()
        report = await self._check(chosen)
        if problems := report.problems():
            raise failure(problems, "Mend that first, or choose other hosts with hosts=.")
        _require_chosen(chosen, report)
        surveyed = self._session.read_whole()
        fix = surveyed.survey.plan
        assert fix, "a run on every host always has a plan"
        if surveyed.scope.obstacles:
            raise BackendError(f"It can't run: {' '.join(surveyed.scope.obstacles)}")
        self._plan = plan = self._as_order(fix, report)

        async def apply(journal: Journal) -> None:
            try:
                self._verify_errors = await self._session.apply(fix, surveyed, journal)
            finally:
                self._record_steps(journal)

        return Prepared(plan, apply, self._verify, snapshot=fix.current_values)

    def _as_order(self, fix: Plan, report: Report) -> Plan:
        self._steps = [
            host
            for host in sorted(report.hosts)
            if not any(map(Address(as_address(host)).includes, fix.addresses))
        ]
        steps = (
            Change(as_address(host), Action.INVOKE, Cause.ORDERED, "", (), _NO_DIFFERENCE, "run on")
            for host in self._steps
        )
        return replace(
            fix,
            changes=(*fix.changes, *steps),
            order=self._order,
            digest=self._provisions.digest(self._order.for_digest(), self._tags, fix.digest),
            safe=(),
        )

    def _record_steps(self, journal: Journal) -> None:
        ran = self._session.last_run
        for host in ran.hosts.intersection(self._steps):
            finished = ran.ended and host not in ran.problems()
            journal.step(as_address(host), Step.DONE if finished else Step.STARTED)

    async def _verify(self) -> VerifyResult:
        if self._verify_errors:
            raise Unconfirmed("it didn't all succeed", "\n".join(self._verify_errors))
        ran = self._session.last_run.hosts
        report = await self._session.check_whole(self._tags)
        if problems := report.problems():
            raise Unconfirmed("a new check failed", str(failure(problems)))
        survey, rules = self._session.read_whole().survey, self._settings.ignore
        if differing := [each for each in survey.changes if not ignores_change(rules, each)]:
            remaining = some([change.address for change in differing])
            raise Unconfirmed(
                "a new check still shows a difference", f"{remaining}. {ignore_rule(differing)}"
            )
        drift = tuple(
            change
            for change in self._plan.changes
            if change.cause is Cause.UNKNOWN and not ignores_change(rules, change)
        )
        unseen = [
            *judge(replace(self._plan, changes=drift), survey).unseen,
            *map(one_line, sorted(ran - report.hosts)),
        ]
        if unseen:
            raise Unconfirmed("a new check didn't cover all of it", f"Not seen: {some(unseen)}.")
        steps = self._plan.unchecked
        unknown = (
            f" Check mode can't show the effect of: {gaps(steps, len(steps))}." if steps else ""
        )
        compared = sum(not ignores(rules, address) for address in survey.seen)
        if not compared:
            raise Unconfirmed("no check can show its effect", f"No task failed.{unknown}")
        checked = f"a new check shows no difference in {count(compared, 'task')}"
        stale = [gap.text for gap in await self._session.stale_requirements()]
        others = not_checked([gap for gap in (*survey.unchecked, *stale) if gap not in steps])
        return VerifyResult(f"No task failed, and {checked}.{unknown}{others}")


def _require_chosen(chosen: dict[str, set[str]], report: Report) -> None:
    """Raise unless the check ran on something of each name that was typed, and on nothing else."""
    if not chosen:
        return
    if others := sorted(report.hosts.difference(*chosen.values())):
        raise BackendError(
            f"Those hosts also reach {one_line(some(others))}. Does a group have a host's name?"
        )
    if idle := [word for word, hosts in chosen.items() if word and hosts.isdisjoint(report.hosts)]:
        instead = "Choose other hosts or tags."
        raise Refusal(
            Code.BAD_PARAMETER, f"No task would run on {some(idle)}. {instead}", field="hosts"
        )
