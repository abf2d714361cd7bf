"""The JSON that scripts read. Keys may be added, and none may be renamed or removed."""

from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any

from driftgate_core.model.audit import Entry, Event
from driftgate_core.model.calendar import Freeze
from driftgate_core.model.catalog import CatalogAction
from driftgate_core.model.envelope import Tier
from driftgate_core.model.finding import Finding, FindingState
from driftgate_core.model.incident import Incident
from driftgate_core.model.known import Leftovers
from driftgate_core.model.patch import Patch, Sent
from driftgate_core.model.plan import Change, Plan, Script
from driftgate_core.model.proposal import Proposal, Receipt, State
from driftgate_core.model.question import Question
from driftgate_core.model.report import Report
from driftgate_core.model.suppression import Suppression
from driftgate_core.model.symptom import Reading, Symptom
from driftgate_core.model.target import Target, TargetStatus
from driftgate_core.policy.schedule import is_overdue

Json = dict[str, Any]


def moment(at: datetime | None) -> str | None:
    return at.isoformat() if at else None


def freeze(value: Freeze | None) -> Json | None:
    if value is None:
        return None
    source = {"from": value.source} if value.source else {}
    return {"until": moment(value.until), "reason": value.reason, "by": value.by, **source}


def change(value: Change) -> Json:
    return {
        "address": value.address,
        "action": value.action,
        "cause": value.cause,
        "note": value.note,
        "weakens": value.weakens,
        "fix_weakens": value.fix_weakens,
        # `asdict` would take most of a second for a large plan.
        "diffs": [dict(vars(diff)) for diff in value.diffs],
    }


def _script(value: Script) -> Json:
    sections = [
        {"title": each.title, "text": each.text, "detail": each.detail} for each in value.sections
    ]
    lines = {key: getattr(value, key) for key in ("preface", "verify", "undo", "verify_undo")}
    return lines | {"sections": sections}


def plan(value: Plan) -> Json:
    return {
        "envelope": asdict(value.envelope),
        "digest": value.digest,
        "changes": [change(each) for each in value.changes],
        "side_effects": [change(each) for each in value.side_effects],
        "dependents": value.dependents,
        "unchecked": value.unchecked,
        "reach": value.reach,
        "tree": value.tree,
        "caution": value.caution,
        "commit": value.revision and value.revision.commit,
        "script": value.script and _script(value.script),
        "revert": value.revert,
        "action": value.order and {"name": value.order.action, "parameters": value.order.args},
        "policies": policies(value),
    }


def policies(value: Plan) -> list[Json]:
    return [asdict(each) for each in value.policies]


def unproposed(on: Target, value: Plan, tier: Tier) -> Json:
    """Return as much of a proposal's JSON as is known before the plan is proposed."""
    return {"target": on.name, "environment": on.environment, "tier": tier, **plan(value)}


def proposal(value: Proposal) -> Json:
    return {
        "id": value.id,
        "target": value.target,
        "environment": value.environment,
        "state": value.state,
        "note": value.note,
        "tier": value.tier,
        "denied": bool(value.plan.denied_by),
        **plan(value.plan),
        "claim": value.claim and asdict(value.claim),
        "held": [
            {**suppression(suppressed.suppression), "included": suppressed.included}
            for suppressed in value.suppressed
        ],
        "declined_before": [
            {
                "id": decline.number,
                "by": decline.by,
                "reason": decline.reason,
                "addresses": decline.addresses,
            }
            for decline in value.declines
        ],
        "requester": value.requester,
        "requesters": value.requesters,
        "reverts": value.reverts,
        "resumes": value.resumes,
        "unattended": value.unattended,
        "brake": value.brake,
        "questions": [question(each) for each in value.questions],
        "behind": _behind(value),
        "waiting_to_clear": value.watch is not None,
        "freeze": freeze(value.freeze),
        "symptoms": [symptom(each, value.target) for each in value.symptoms],
        "votes": [
            {
                "actor": vote.actor.account,
                "at": moment(vote.at),
                "break_glass": vote.break_glass,
                "reason": vote.reason,
                "run_at": moment(vote.slot.start) if vote.slot else None,
            }
            for vote in value.votes
            if not vote.implied
        ],
        **_ownership(value),
        "replaces": value.replaces,
        "replaced_by": value.replaced_by,
        "created_at": moment(value.created_at),
        "expires_at": moment(value.expires_at),
        "run_at": moment(value.slot.start) if value.slot else None,
        "rollout": value.rollout,
        "dependent_targets": value.dependent_targets,
        "hidden_dependents": value.hidden_dependents,
        "fights": [asdict(fight) for fight in value.fights],
        "changed_by": [
            {**edit.as_json(), "addresses": group.addresses}
            for group in value.changed_by
            for edit in group.edits
        ],
        "ended_at": moment(value.ended_at),
        "receipt": _receipt(value.receipt) if value.receipt else None,
    }


def _ownership(value: Proposal | Finding) -> Json:
    notes = [{"by": note.by, "at": moment(note.at), "text": note.text} for note in value.notes]
    return {"owner": value.owner, "notes": notes}


def incident(value: Incident) -> Json:
    return {
        "key": value.key,
        "summary": value.summary,
        "environment": value.environment,
        "target": value.target or None,
        "proposal": value.proposal,
        "findings": value.findings,
        "damaged": value.damaged,
        "owner": value.owner,
        "opened_at": moment(value.opened_at),
    }


def _behind(value: Proposal) -> Json | None:
    if value.behind and (value.watch or value.state is State.APPROVED):
        return {"reason": value.behind.blocker, "proposal": value.behind.run}
    return None


def reading(value: Reading) -> Json:
    return {"name": value.name, "health": value.health, "evidence": value.evidence}


def _receipt(value: Receipt) -> Json:
    return {
        "started_at": moment(value.started_at),
        "phase": value.phase,
        "snapshot": value.snapshot,
        "steps": value.steps,
        "output": value.output,
        "error": value.error,
        "advice": value.advice,
        "checks_before": [reading(each) for each in value.checks_before],
        "checks_after": [reading(each) for each in value.checks_after],
        "commit": value.revision and value.revision.commit,
        "undone": value.undone,
        "resumable": value.rest is not None,
        "revertible": value.inverse is not None,
    }


def finding(value: Finding, suppressed_by: Suppression | None) -> Json:
    subject, is_muted = (
        value.subject,
        suppressed_by and not suppressed_by.sent and value.state is FindingState.OPEN,
    )
    return {
        "id": value.id,
        "target": value.target or None,
        "state": suppressed_by.why if suppressed_by and is_muted else value.state,
        "hold": suppression(suppressed_by) if suppressed_by else None,
        "remedy": value.remedy,
        "fight": {"fixes": value.fought_by} if value.fought_by else None,
        "changed_by": [edit.as_json() for edit in value.changed_by],
        "opened_at": moment(value.opened_at),
        "unseen": value.unseen or None,
        "dismissed_by": value.dismissed_by,
        **_ownership(value),
        **(change(subject) if isinstance(subject, Change) else symptom(subject, value.target)),
        "kind": value.kind,
    }


def symptom(value: Symptom, target: str) -> Json:
    return {
        "address": value.about,
        "summary": value.summary,
        "evidence": value.evidence,
        "labels": value.labels,
        "offer": value.offer.command(target) if value.offer else None,
    }


def action(on: Target, value: CatalogAction, tier: Tier) -> Json:
    return {
        "name": value.name,
        "target": on.name,
        "summary": value.summary,
        "runbook": value.is_runbook,
        "envelope": asdict(value.envelope),
        "tier": tier,
        "parameters": [
            {
                "name": parameter.name,
                "required": parameter.required,
                "form": parameter.form,
                "example": parameter.example,
            }
            for parameter in value.parameters
        ],
    }


def target(value: Target, status: TargetStatus, findings: int, delay: timedelta) -> Json:
    return {
        "name": value.name,
        "kind": value.kind,
        "environment": value.environment,
        "observe_only": value.observe_only is not None,
        "result": status.result,
        "scanned_at": moment(status.scanned_at),
        "error": status.error,
        "findings": findings,
        "unchecked": status.unchecked,
        "gaps": status.gaps,
        "observed_at": moment(status.observed_at),
        "overdue": is_overdue(delay),
    }


def leftovers(value: Leftovers) -> Json:
    return {
        "name": value.target.name,
        "environment": value.target.environment or None,
        "findings": value.findings,
        "holds": value.suppressions,
        "interrupted": value.interrupted and value.interrupted.id,
    }


def event(value: Event) -> Json:
    return {
        "at": moment(value.at),
        "actor": value.actor,
        "event": value.event,
        "target": value.target,
        "proposal": value.proposal,
        "detail": dict(value.detail),
    }


def entry(value: Entry) -> Json:
    return {"seq": value.link.seq, **event(value.event), "hash": value.link.hash}


def question(value: Question) -> Json:
    return {
        "finding": value.finding,
        "address": value.address,
        "person": value.person,
        "asked_at": moment(value.asked_at),
        "answer": value.answer,
        "answered_by": value.answered_by or None,
        "until": moment(value.until),
        "limit": value.limit,
    }


def sent(value: Sent | None) -> Json | None:
    return {"label": value.label, "url": value.url} if value else None


def suppression(value: Suppression) -> Json:
    return {
        "target": value.target or None,
        "address": value.address,
        "why": value.why,
        "by": value.by,
        "reason": value.reason,
        "until": moment(value.until),
        "sent": sent(value.sent),
        "blocks": value.blocks,
    }


def patch(value: Patch) -> Json:
    return {key: field for key, field in asdict(value).items() if key != "taken"}


def report(value: Report) -> Json:
    waited, cleared = value.time_to_fix, value.alerts.time_to_clear
    return {
        **asdict(value),
        "since": moment(value.since),
        "until": moment(value.until),
        "pruned_before": moment(value.pruned_before),
        "time_to_fix": None if waited is None else waited.total_seconds(),
        "break_glass": [{**asdict(each), "at": moment(each.at)} for each in value.break_glass],
        "alerts": {
            **asdict(value.alerts),
            "time_to_clear": None if cleared is None else cleared.total_seconds(),
        },
        "found_by_day": {day.isoformat(): found for day, found in value.found_by_day.items()},
    }
