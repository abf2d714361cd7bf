"""The notice of drift that the code asks to mend, but that no apply can."""

from collections.abc import Sequence

from driftgate_core.messages import plan_text
from driftgate_core.messages.message import Message, Tone, code, strong, text, verbatim
from driftgate_core.messages.review import security
from driftgate_core.model.plan import Change
from driftgate_core.model.target import Target


def notice(target: Target, changes: Sequence[Change], lead: str) -> Message:
    weakened = any(change.weakens for change in changes)
    return Message(
        title=f"{'Security drift' if weakened else 'Drift'} that no fix can mend: {target.where}",
        topic=target.where,
        tone=Tone.DANGER if weakened else Tone.ATTENTION,
        blocks=(
            *security(changes),
            verbatim(plan_text.short(changes, past=True)),
            text(
                strong(lead),
                "each arrow goes from what is live to what the code says. Accept what should stay, "
                "or remove the obstacle and scan again. See ",
                code(f"findings {target.name}"),
            ),
        ),
    )
