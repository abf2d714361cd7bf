"""The audit log's events, as `history` words them."""

from driftgate_core.model import wording
from driftgate_core.model.audit import Event
from driftgate_core.model.proposal import State

# An event that isn't here reads well as its own name, such as `scan_failed`.
_LABELS = {
    **{state.value: wording.state(state) for state in State},
    "abandoned": "can no longer be resumed",
    "acceptance_ended": "patch merged or closed",
    "agent_claim": "agent's reason",
    "alert_found": "alert fired",
    "alert_gone": "alert cleared",
    "alerts_no_longer_truncated": "no alerts left out any more",
    "alerts_truncated": "alerts left out by their sender",
    "approved": "ready to run",
    "audit_trimmed": "old events deleted",
    "author_answered": "answer about a change",
    "author_asked": "author asked",
    "braked": "not run unattended",
    "break_glass": "break-glass",
    "cancel_requested": "asked to stop",
    "check_found": "check failing",
    "check_gone": "check passing again",
    "freeze": "frozen",
    "hold_outgrown": "unmuted, as it weakens security in a new way",
    "incident_opened": "needs a person",
    "incident_ended": "over",
    "poll_failed": "alerts can't be read",
    "poll_recovered": "alerts can be read again",
    "pruned": "old records deleted",
    "reloaded": "configuration reloaded",
    "reminded": "approvers reminded",
    "reopened": "waiting for approval again",
    "resume_requested": "asked to resume",
    "running": "run started",
    "scan_recovered": "can be scanned again",
    "symptom_found": "unhealthy",
    "symptom_gone": "healthy again",
    "target_repointed": "target points at other infrastructure",
    "thawed": "no longer frozen",
    "tier_changed": "needs different approval",
    "policies_changed": "has new policy results",
    "unfreeze": "unfrozen",
    "vote": "approved",
    "vote_lapsed": "approval lapsed",
    "vote_withdrawn": "approval withdrawn",
}


def label(event: Event) -> str:
    return _LABELS.get(event.event) or event.event.replace("_", " ")


def subject(event: Event) -> str:
    where = event.target or event.detail.get("environment", "")
    return " ".join(filter(None, [where, f"#{event.proposal}" if event.proposal else ""]))


def note(event: Event) -> str:
    detail = event.detail
    about = detail.get("note") or wording.addresses(detail.get("addresses", ()), 2)
    return ": ".join(filter(None, [about, detail.get("reason")]))
