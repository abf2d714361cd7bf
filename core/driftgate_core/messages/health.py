"""Symptoms, on a card or in a notice of their own."""

from collections.abc import Collection, Iterator, Sequence

from driftgate_core.messages.message import (
    Block,
    Button,
    Message,
    Tone,
    code,
    strong,
    text,
    verbatim,
)
from driftgate_core.model.symptom import Symptom
from driftgate_core.model.target import Target
from driftgate_core.text import clip

_MOST = 5
_LINES_EACH = 4


def evidence(symptoms: Sequence[Symptom], most: int = _MOST) -> str:
    lines = []
    for each in symptoms[:most]:
        lines.append(f"! {each.about}: {each.summary}")
        lines += (f"  {clip(said, 200)}" for said in each.evidence[:_LINES_EACH])
    rest = len(symptoms) - most
    return "\n".join([*lines, *([f"… and {rest:,} more"] * (rest > 0))])


def on_card(symptoms: Sequence[Symptom]) -> Iterator[Block]:
    if symptoms:
        yield text(strong("Unhealthy now:"))
        yield verbatim(evidence(symptoms, 2))


def notice(
    target: Target, found: Sequence[tuple[int, Symptom]], drifted: Collection[str]
) -> Message:
    """`found` has each symptom with its finding's number."""
    symptoms = [symptom for _, symptom in found]
    blocks = [verbatim(evidence(symptoms))]
    blocks += [
        text(code(it.about), " has drifted too.") for it in symptoms[:_MOST] if it.about in drifted
    ]
    buttons = [
        Button(f"Propose {it.offer.action}: {it.about}", f"fix F{number}")
        for number, it in found[:_MOST]
        if it.offer and not target.observe_only
    ]
    if not buttons:
        why = target.observe_only or "no vetted action would mend this"
        blocks.append(text(strong("Nothing to approve: "), f"{why}."))
    return Message(f"Unhealthy: {target.where}", tuple(blocks), Tone.DANGER, tuple(buttons))
