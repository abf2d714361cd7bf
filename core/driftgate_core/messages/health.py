"""Symptoms, alerts and checks, on a card or in a notice of their own."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from driftgate_core.messages import holds
from driftgate_core.messages.message import (
    Block,
    Button,
    Message,
    Tone,
    bullets,
    code,
    footnote,
    line,
    strong,
    text,
    verbatim,
    when,
)
from driftgate_core.model.estate import Estate
from driftgate_core.model.finding import Finding, FindingState, Remedy
from driftgate_core.model.proposal import Receipt
from driftgate_core.model.symptom import Health, Kind, Symptom
from driftgate_core.text import clip, count, some

_MOST = 5
_LINES_EACH = 4
_MOST_STEADY = 2
_HEADINGS = {Kind.SYMPTOM: "Unhealthy", Kind.ALERT: "Alert", Kind.CHECK: "Check failing"}
_ON_CARD = {Kind.SYMPTOM: "Unhealthy now:", Kind.ALERT: "Alert:", Kind.CHECK: "Failing check:"}


def named(symptoms: Sequence[Symptom]) -> str:
    names = (
        f"the {it.summary} on {it.about}"
        if it.kind is Kind.SYMPTOM
        else f"the {it.kind} {it.about}"
        for it in symptoms
    )
    return some(list(dict.fromkeys(names)), 3)


def evidence(symptoms: Sequence[Symptom], most: int = _MOST) -> str:
    lines, each_gets = [], _LINES_EACH if len(symptoms) <= 2 else 2
    for each in symptoms[:most]:
        lines.append(clip(f"! {each.about}: {each.summary}", 200))
        lines += (f"  {clip(said, 200)}" for said in each.evidence[:each_gets])
    rest = len(symptoms) - most
    return "\n".join([*lines, *([f"… and {rest:,} more"] * (rest > 0))])


def on_card(symptoms: Sequence[Symptom]) -> Iterator[Block]:
    if symptoms:
        yield text(strong(_ON_CARD[symptoms[0].kind]))
        yield verbatim(evidence(symptoms, 2))


def before_and_after(receipt: Receipt) -> Iterator[Block]:
    before = {each.name: each.health for each in receipt.checks_before}
    if receipt.checks_after:
        worst_first = sorted(receipt.checks_after, key=lambda each: -each.health.rank)
        steady = [it for it in worst_first if it.health is before.get(it.name) is Health.WORKING]
        steady = steady if len(steady) > _MOST_STEADY else []
        rows = [
            line(code(it.name), f" {before.get(it.name)} → {it.health}: {clip(it.evidence, 200)}")
            for it in worst_first
            if it not in steady
        ]
        summary = [line(f"{len(steady):,} working, as before")] * bool(steady)
        yield text(strong("Checks, before and after:"))
        yield bullets([*rows[:10], *summary])


def notice(
    findings: Sequence[Finding], estate: Estate, drifted: Collection[tuple[str, str]]
) -> Message:
    """One card for all of these, resolved ones included."""
    first, targets = findings[0], {each.target for each in findings}
    groups: defaultdict[tuple[str, str], list[tuple[Finding, Symptom]]] = defaultdict(list)
    names = set()
    for each in findings:
        if isinstance(each.subject, Symptom):
            names.add(each.subject.about)
            if each.state is FindingState.OPEN:
                groups[each.target, each.subject.about].append((each, each.subject))
    target = estate.targets.get(first.target)
    where = target.where if target else "no target"
    if len(targets) > 1:
        where = count(len(targets), "target") + (f" ({target.environment})" if target else "")
    what = f"{clip(min(names), 80)} on " if len(names) == 1 else ""
    returns = len(findings) - len({(each.target, each.address) for each in findings})
    notes = [footnote(f"It has cleared and come back {count(returns, 'time')}.")] * bool(returns)
    if not groups:
        ended = max(each.resolved_at or each.opened_at for each in findings)
        return Message(
            f"Cleared: {what}{where}", (text("Cleared ", when(ended), "."), *notes), Tone.GOOD
        )
    live = [pair for group in groups.values() for pair in group]
    blocks = [verbatim(evidence([it for _, it in live])) if len(groups) == 1 else _tally(groups)]
    blocks += [
        text(code(it.about), " has drifted too.")
        for each, it in live[:_MOST]
        if (each.target, it.about) in drifted
    ]
    blocks += [
        text(clip(note, 400)) for note in dict.fromkeys(it.note for it, _ in live[:_MOST]) if note
    ]
    buttons = [
        Button(" ".join(["Propose", it.offer.action, *it.offer.args.values()]), f"fix F{each.id}")
        for each, it in live
        if it.offer and each.remedy is Remedy.ACTION
    ][:_MOST]
    if not buttons:
        why = "no action or runbook is offered for this"
        if target is None:
            why = "no target's “alerts” matches these labels"
        blocks.append(
            text(strong("Nothing to approve: "), f"{(target and target.observe_only) or why}.")
        )
    if len(live) > _MOST:
        buttons.append(Button(f"List all {len(live):,}", "findings"))
    if len(live) == 1:
        buttons += holds.buttons(f"F{live[0][0].id}")
    heading = _HEADINGS[first.kind] if len(groups) == 1 else count(len(live), "problem")
    title = f"{heading}: {what}{where}"
    return Message(title, (*blocks, *notes), Tone.DANGER, tuple(buttons))


def _tally(groups: dict[tuple[str, str], list[tuple[Finding, Symptom]]]) -> Block:
    largest_first = sorted(groups.items(), key=lambda it: -len(it[1]))
    lines = [
        clip(f"! {len(group):,} × {about}" + (f" on {target}" if target else ""), 120)
        for (target, about), group in largest_first[:12]
    ]
    rest = sum(len(group) for _, group in largest_first[12:])
    return verbatim("\n".join([*lines, *([f"… and {rest:,} more"] * bool(rest))]))
