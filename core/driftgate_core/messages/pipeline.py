"""Text about code that is merged, and that a pipeline has yet to apply."""

from collections.abc import Sequence
from datetime import UTC, datetime

from driftgate_core.messages import plan_text, suppressions
from driftgate_core.messages.message import (
    Message,
    Tone,
    bullets,
    code,
    first_of,
    line,
    strong,
    text,
    verbatim,
)
from driftgate_core.messages.review import named, security
from driftgate_core.model.finding import Finding
from driftgate_core.model.plan import Cause, Change
from driftgate_core.model.target import Target
from driftgate_core.text import clip, some

_SETTING = 'this target has unapplied_code = "report"'
_MOST_ROWS = 8


def waiting(until: datetime) -> str:
    return f"new code, which its pipeline has until {until.astimezone(UTC):%H:%M} UTC to apply"


def needs_code(address: str) -> str:
    return f"its fix would also apply the new code of {clip(address, 120)}"


def left_to_pipeline(addresses: Sequence[str]) -> str:
    return (
        f"A fix would apply the new code of {some(addresses, 3)}, and {_SETTING}. "
        "Run its pipeline, then scan again."
    )


def unapplied(target: Target, changes: Sequence[Change], findings: Sequence[int]) -> Message:
    weakened = any(change.weakens for change in changes)
    blocks = [*security(changes), verbatim(plan_text.short(changes))]
    if drifted := [change.address for change in changes if change.cause is Cause.BOTH]:
        why = ". That can't be put back without applying the new code."
        blocks.append(text(strong("Also changed outside: "), named(drifted), why))
    if unclear := [change.address for change in changes if change.cause is Cause.UNKNOWN]:
        why = ". The state no longer shows which, so no fix is proposed."
        blocks.append(text(strong("New code or a hand edit: "), named(unclear), why))
    blocks.append(text(strong("Nothing to approve: "), f"{_SETTING}. Check its pipeline."))
    is_code = len(unclear) < len(changes)
    headline = "Code not applied" if is_code else "Differs from the code"
    return Message(
        title=f"{'Security drift' if weakened else headline}: {target.where}",
        topic=target.where,
        tone=Tone.DANGER if weakened else Tone.ATTENTION,
        buttons=suppressions.buttons_for(findings),
        blocks=tuple(blocks),
    )


def drift_held_back(target: Target, findings: Sequence[Finding]) -> Message:
    changes = [each.subject for each in findings if isinstance(each.subject, Change)]
    weakened = any(change.weakens for change in changes)
    rows = [line(code(clip(each.address, 120)), f": {each.note}.") for each in findings]
    return Message(
        title=f"{'Security drift' if weakened else 'Drift'} waits for the pipeline: {target.where}",
        topic=target.where,
        tone=Tone.DANGER if weakened else Tone.ATTENTION,
        buttons=suppressions.buttons_for([each.id for each in findings]),
        blocks=(
            *security(changes),
            verbatim(plan_text.short(changes)),
            bullets(first_of(rows, _MOST_ROWS)),
            text(strong("Nothing to approve: "), f"{_SETTING}. Run its pipeline to apply both."),
        ),
    )
