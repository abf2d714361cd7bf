"""Giving each drift the writes that could explain it, after a look or when an event comes late."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from driftgate_core.model.edit import Edit, Via
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.hint import Hint
from driftgate_core.model.plan import Change
from driftgate_core.model.survey import Survey
from driftgate_core.model.symptom import Kind
from driftgate_core.model.target import Target
from driftgate_core.policy import authors
from driftgate_core.redaction import HIDDEN
from driftgate_core.steps import in_steps
from driftgate_core.text import clip, one_line
from driftgate_core.workflows.findings import author_updates, questions, seen_right
from driftgate_core.workflows.runtime.context import Context
from driftgate_core.workflows.runtime.ledger import Ledger

_LONGEST_ID, _LONGEST_NAME = 300, 120
_ByAddress = Mapping[str, Sequence[Finding]]


async def attribute(
    ledger: Ledger, target: Target, survey: Survey, known: Mapping[str, Finding]
) -> None:
    """Name the authors of the drift that a survey has just recorded.

    `known` has the findings that were open before it, by address.
    """
    tx = ledger.tx
    right = await seen_right.stored(tx, target.name)
    # A survey that isn't timed may have taken minutes, so it rules out no write.
    if began := survey.observed_at or survey.began_at:
        await seen_right.save(tx, target.name, right.after(survey, began))
    wrong = {change.address for change in (*survey.changes, *survey.unmanaged)}
    if not wrong:
        return
    found = await tx.findings.open([target.name], kinds=[Kind.DRIFT])
    found = [each for each in found if each.address in wrong]
    since = {each.address: each.right_at or right.at(each.address) for each in found}
    closed = await _closed_since(ledger, target.name, min(since.values(), default=ledger.now))

    def timed(finding: Finding) -> Finding:
        old = known.get(finding.address)
        if old is None:
            ends = (each.resolved_at for each in closed.get(finding.address, ()))
            right_at = max([since[finding.address], *filter(None, ends)])
            return replace(finding, right_at=authors.to_the_second(right_at))
        assert isinstance(old.subject, Change) and isinstance(finding.subject, Change)
        same = authors.is_same_drift(old.subject, finding.subject)
        return finding if same else replace(finding, changed_at=ledger.now)

    with_times = [timed(each) async for each in in_steps(found)]
    await _update(ledger, target, found, with_times, closed, survey.edits)


async def attribute_late(ledger: Ledger, hints: Iterable[Hint]) -> None:
    """Add the writes of newly stored hints to the findings that a look made before they came."""
    by_target: dict[str, list[Hint]] = {}
    for hint in hints:
        if hint.edit and hint.target in ledger.ctx.estate.targets:
            by_target.setdefault(hint.target, []).append(hint)
    for name, late in by_target.items():
        closed = await _closed_since(ledger, name, min(map(_written_at, late)))
        addresses = {hint.address for hint in late}
        found = await ledger.tx.findings.open([name], kinds=[Kind.DRIFT])
        found = [each for each in found if each.address in addresses]
        found += [each for address in addresses for each in closed.get(address, ())]
        await _update(ledger, ledger.ctx.estate.targets[name], found, found, closed, {})
        await questions.update(ledger, name)


async def _update(
    ledger: Ledger,
    target: Target,
    stored: Sequence[Finding],
    findings: Sequence[Finding],
    closed: _ByAddress,
    shown: Mapping[str, Sequence[Edit]],
) -> None:
    """Save the findings with their authors. `shown` has the writes that a look itself showed."""
    if not findings:
        return
    hints: dict[str, list[Hint]] = {}
    for hint in await ledger.tx.hints.with_edits(target.name, {each.address for each in findings}):
        hints.setdefault(hint.address, []).append(hint)
    safe = {
        edit: safe_edit(ledger.ctx, edit) for edit in {e for each in shown.values() for e in each}
    }

    def attributed(finding: Finding) -> Finding:
        edits = [safe[edit] for edit in shown.get(finding.address, ())]
        # A look names all the commits that aren't applied, so they replace those it named before.
        has_commits = any(edit.via is Via.GIT for edit in edits)
        edits += [each for each in finding.changed_by if not (has_commits and each.via is Via.GIT)]
        edits += [
            safe_edit(ledger.ctx, replace(hint.edit, at=hint.edit.at or hint.received_at))
            for hint in hints.get(finding.address, ())
            if hint.edit and authors.is_in_time(_written_at(hint), finding)
        ]
        earlier = [each for each in closed.get(finding.address, ()) if each.id < finding.id]
        possible = (edit for edit in edits if authors.could_explain(edit, finding, earlier))
        return replace(finding, changed_by=authors.newest(possible))

    pairs = [
        (old, attributed(new)) async for old, new in in_steps(zip(stored, findings, strict=True))
    ]
    await ledger.tx.findings.save([new async for old, new in in_steps(pairs) if new != old])
    if changed := [(old, new) for old, new in pairs if new.changed_by != old.changed_by]:
        await author_updates.publish(ledger, target, changed)


async def _closed_since(ledger: Ledger, target: str, moment: datetime) -> _ByAddress:
    closed: dict[str, list[Finding]] = {}
    since = moment - authors.CLOCK_SKEW
    for finding in await ledger.tx.findings.changed_since([target], since, [Kind.DRIFT]):
        if finding.state is FindingState.RESOLVED:
            closed.setdefault(finding.address, []).append(finding)
    return closed


def _written_at(hint: Hint) -> datetime:
    """Return when the write was made. Whatever its own clock says, that was before it arrived."""
    return min(hint.edit.at, hint.received_at) if hint.edit and hint.edit.at else hint.received_at


def safe_edit(ctx: Context, edit: Edit) -> Edit:
    """Return the write with its person, and with text that may be stored and shown."""

    def text(value: str, limit: int = _LONGEST_NAME) -> str:
        return clip(one_line(ctx.redactor.text(value)).strip(), limit)

    # An address that was stored masked can't be looked up again.
    person = edit.person if HIDDEN in edit.email else ctx.estate.person_with_email(edit.email)
    return replace(
        edit,
        actor=text(edit.actor, _LONGEST_ID),
        action=text(edit.action),
        id=clip(one_line(edit.id), _LONGEST_ID),
        name=text(edit.name),
        role=text(edit.role),
        tool=text(edit.tool),
        email=text(edit.email, _LONGEST_ID),
        person=person,
    )
