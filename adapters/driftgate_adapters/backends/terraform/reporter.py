"""Adding the changes that no plan shows to a survey, and to its plan if they have a fix."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from driftgate_adapters.backends._shared.diff import Differ, Placeholder
from driftgate_adapters.backends._shared.security.rules import Rules
from driftgate_adapters.backends.terraform import risk
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.graph import Graph
from driftgate_adapters.backends.terraform.unplanned import NOT_KEPT, UnplannedChange
from driftgate_core.digest import Digester
from driftgate_core.model.envelope import Reversibility
from driftgate_core.model.plan import Action, Cause, Change, Plan
from driftgate_core.model.survey import Survey
from driftgate_core.redaction import Redactor

_CAUTION = (
    "This takes back what no code here declares. "
    "If another tool or root made it, don't approve: dismiss its finding."
)


def by_address(changes: Sequence[UnplannedChange]) -> dict[str, list[UnplannedChange]]:
    groups = defaultdict(list)
    for change in sorted(changes, key=lambda change: (change.resource.address, change.attribute)):
        groups[change.resource.address].append(change)
    return dict(groups)


def _expected(group: Sequence[UnplannedChange]) -> Json:
    return {
        change.attribute: Placeholder(NOT_KEPT) if change.expected == NOT_KEPT else change.expected
        for change in group
    }


def _joined(first: Change, second: Change, digest: Digester) -> Change:
    return replace(
        first,
        cause=Cause.OUTSIDE if first.cause is Cause.OUTSIDE else Cause.BOTH,
        fingerprint=digest(first.fingerprint, second.fingerprint),
        diffs=(*second.diffs, *first.diffs),
        note="; ".join(filter(None, [first.note, second.note])),
        weakens=tuple(dict.fromkeys([*first.weakens, *second.weakens])),
        fix_weakens=tuple(dict.fromkeys([*first.fix_weakens, *second.fix_weakens])),
        remembered=True,
    )


@dataclass(frozen=True)
class Reporter:
    tool: str
    rules: Rules
    redactor: Redactor
    digest: Digester

    def _change(self, group: Sequence[UnplannedChange], *, as_fix: bool) -> Change:
        """Describe one resource's changes.

        A fix goes from live to expected values, and a report goes the other way.
        """
        resource = group[0].resource
        live = resource.masked({change.attribute: change.live for change in group})
        expected = resource.masked(_expected(group))
        sides = (live, expected) if as_fix else (expected, live)
        whole = resource.masked(resource.live)
        undone = self.rules.weakened(resource.type, whole, whole | expected, self.redactor.text)
        if as_fix:
            how = "added" if all(change.is_addition for change in group) else "changed"
            note = f"{how} by hand, and not in the code"
        else:
            note = "; ".join(
                f"{change.attribute} has no fix here: {change.obstacle}" for change in group
            )
        return Change(
            address=resource.address,
            action=Action.UPDATE,
            cause=Cause.OUTSIDE,
            fingerprint=self.digest(
                resource.address, [(change.attribute, change.new_hashes) for change in group]
            ),
            diffs=tuple(Differ(self.redactor).between(*sides)),
            note=note,
            weakens=tuple(dict.fromkeys(flag for change in group for flag in change.weakens)),
            fix_weakens=undone if as_fix else (),
            remembered=True,
        )

    def with_reports(self, survey: Survey, changes: Sequence[UnplannedChange]) -> Survey:
        """Add changes that have no fix to the survey.

        A planned change at the same address gets their security flags.
        """
        groups = by_address(changes)
        reports = {key: self._change(group, as_fix=False) for key, group in groups.items()}
        survey = replace(survey, unmanaged=tuple(reports.values()))
        if survey.plan is None or reports.keys().isdisjoint(survey.plan.addresses):
            return survey
        planned = [
            _joined(change, replace(reports[change.address], diffs=()), self.digest)
            if change.address in reports
            else change
            for change in survey.plan.changes
        ]
        return replace(survey, plan=replace(survey.plan, changes=tuple(planned), narrow_digest=""))

    def with_fixes(
        self, plan: Plan | None, changes: Sequence[UnplannedChange], graph: Graph, where: object
    ) -> Plan | None:
        """Add the fixes for these changes to the plan.

        `where` has the settings and code that decide which infrastructure the fixes reach.
        """
        groups = by_address(changes)
        if not groups:
            return plan
        merged = {change.address: change for change in plan.changes} if plan else {}
        for address, group in groups.items():
            fix = self._change(group, as_fix=True)
            merged[address] = (
                _joined(merged[address], fix, self.digest) if address in merged else fix
            )
        affected = graph.dependents(group[0].resource.entry["address"] for group in groups.values())
        dependents = sorted({*affected, *(plan.dependents if plan else ())} - merged.keys())
        loses_data = bool(plan and plan.envelope.reversibility is Reversibility.IRREVERSIBLE)
        envelope = risk.envelope(len(merged) + len(dependents), loses_data)
        facts = [
            (
                address,
                change.resource.live.get("id"),
                change.attribute,
                change.live,
                change.expected,
            )
            for address, group in groups.items()
            for change in group
        ]
        base = plan or Plan((), envelope, "", self.tool, ())
        destroys = any(change.action.destroys for change in base.changes)
        only_undone = [address for address in groups if address not in base.addresses]
        return replace(
            base,
            changes=tuple(sorted(merged.values(), key=lambda change: change.address not in groups)),
            envelope=envelope,
            digest=self.digest(base.digest, where, facts, dependents),
            revert=tuple(dict.fromkeys([*base.revert, risk.HAND_EDIT])),
            dependents=tuple(dependents),
            safe=(*base.safe, *only_undone) if destroys else (),
            caution=_CAUTION,
            narrow_digest="",
        )

    def current_state(self, changes: Sequence[UnplannedChange]) -> dict[str, str]:
        show = Differ(self.redactor).show
        return {
            address: show(group[0].resource.masked(group[0].resource.live))
            for address, group in by_address(changes).items()
        }
