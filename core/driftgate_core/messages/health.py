"""Symptoms, alerts and checks, on a card or in a notice of their own."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from driftgate_core import card_lists, finding_lists
from driftgate_core.messages import alert_links, ownership, severities, suppressions
from driftgate_core.messages.message import (
    Block,
    Button,
    Message,
    Tone,
    bullets,
    code,
    first_of,
    footnote,
    line,
    say,
    strong,
    text,
    verbatim,
    when,
    who,
)
from driftgate_core.model import links, wording
from driftgate_core.model.estate import Estate
from driftgate_core.model.finding import Finding, FindingState, Remedy
from driftgate_core.model.plan import Plan
from driftgate_core.model.proposal import Proposal, Receipt
from driftgate_core.model.severity import is_critical
from driftgate_core.model.suppression import Suppression, Why
from driftgate_core.model.symptom import Health, Kind, Symptom
from driftgate_core.text import clip, count, duration, some

_MOST = 5
_LINES_EACH = 4
_MOST_STEADY = 2
_MOST_TALLIED = 12
_HEADINGS = {Kind.SYMPTOM: "Unhealthy", Kind.ALERT: "Alert", Kind.CHECK: "Check failing"}
_ON_CARD = {Kind.SYMPTOM: "Unhealthy now:", Kind.ALERT: "Alert:", Kind.CHECK: "Failing check:"}


def named(symptoms: Sequence[Symptom]) -> str:
    names = (
        f"the {symptom.summary} on {symptom.about}"
        if symptom.kind is Kind.SYMPTOM
        else f"the {symptom.kind} {symptom.about}"
        for symptom in symptoms
    )
    return some(list(dict.fromkeys(names)), 3)


def with_severity(alert: Symptom) -> str:
    severity = alert.labels.get("severity")
    return f"{alert.about} ({clip(severity, 30)})" if severity else alert.about


def distinguishing_name(alert: Symptom, other: Symptom) -> str:
    """Return the alert's name, with the labels that distinguish it from another of that name."""
    if alert.about != other.about:
        return with_severity(alert)
    differing = [
        clip(value if name == "severity" else f"{name}={value}", 40)
        for name, value in sorted(alert.labels.items(), key=lambda label: label[0] != "severity")
        if other.labels.get(name) != value
    ]
    missing = [f"without {clip(name, 30)}" for name in other.labels if name not in alert.labels]
    return f"{alert.about} ({some(differing or missing, 3)})"


def as_shown(finding: Finding) -> Symptom:
    """Return the finding's symptom. If it can't be checked now, its evidence starts with why."""
    symptom = finding.symptom
    if not finding.unseen:
        return symptom
    return replace(symptom, evidence=(f"Not seen now: {finding.unseen}", *symptom.evidence))


def with_first_lines(finding: Finding) -> Symptom:
    """Return the symptom for a proposal's card, which has no other place for what `why` found."""
    symptom = as_shown(finding)
    if finding.unseen or not finding.first_lines:
        return symptom
    return replace(symptom, evidence=(*finding.first_lines, *symptom.evidence))


def details(symptom: Symptom) -> list[str]:
    """Return its evidence, without a URL that `alert_links` shows."""
    return [each for each in symptom.evidence if links.normal(each) not in symptom.links.values()]


def _with_its_severity(label: str, symptom: Symptom) -> str:
    return f"{severities.word(symptom)} {label}".strip().capitalize()


def evidence(symptoms: Sequence[Symptom], most: int = _MOST) -> str:
    lines, each_gets = [], _LINES_EACH if len(symptoms) <= 2 else 2
    previous = ""
    for symptom in symptoms[:most]:
        heading = clip(f"! {symptom.about}: {symptom.summary}", 200)
        # One alert on many hosts is named once, if each has a single line of its own.
        if heading != previous or len(details(symptom)) != 1:
            lines.append(heading)
        previous = heading
        lines += (f"  {clip(detail, 200)}" for detail in details(symptom)[:each_gets])
    rest = len(symptoms) - most
    if rest > 0:
        lines.append(f"… and {rest:,} more")
    return "\n".join(lines)


def on_card(symptoms: Sequence[Symptom]) -> Iterator[Block]:
    if symptoms:
        worst, *others = sorted(symptoms, key=severities.order)
        yield text(strong(_with_its_severity(_ON_CARD[worst.kind], worst)))
        yield verbatim(evidence([worst, *others], 2))


def verified_by(proposal: Proposal) -> Iterator[Block]:
    """Yield how a runbook, or its revert, will be verified."""
    script, cured = proposal.plan.script, proposal.cured
    if script is None:
        return
    needs = ["the steps under “Verify” pass"] if script.verify else []
    if script.sections:
        # Its card has no list of them.
        needs = list(script.verify)
    if cured:
        needs.append(f"{named(cured)} is seen to clear within {duration(script.clear_timeout)}")
    unsure = " If that can't be checked, nothing is undone." if cured and script.undo else ""
    if needs:
        yield text(strong("Verified if: "), " and ".join(needs), f".{unsure}")
    else:
        yield text(
            strong("Can't be verified: "), f"it has no {_verifying_key(proposal.plan)} steps."
        )


def _verifying_key(plan: Plan) -> str:
    return "“verify_undo”" if plan.order and plan.order.undoes else "“verify”"


def nothing_to_verify(plan: Plan) -> str:
    advice = f"Give the runbook {_verifying_key(plan)} steps."
    return f"Its steps ran. It has no verification, so the result wasn't checked. {advice}"


def no_longer_offered(proposal: Proposal, still_open: Sequence[Finding]) -> str:
    numbers = some([f"F{each.id}" for each in still_open], 3)
    targets = sorted({each.target or "no target" for each in still_open} - {proposal.target})
    where = f", now on {some(targets, 3)}" if targets else ""
    what = named([each.symptom for each in still_open])
    offer = f"This is no longer offered for {what}"
    return f"Nothing was run. {offer}, which is still open as {numbers}{where}."


def correction(finding: Finding) -> str:
    return f"Correction: {named([finding.symptom])} hadn't recovered, as {finding.unseen}."


def moved(finding: Finding) -> Message:
    """Return the replacement for a notice whose findings have all moved to other cards."""
    body = text(f"It is still open as F{finding.id}, but no longer on this card.")
    name = clip(finding.name, 80)
    return Message(f"Moved: {name}", (body,), Tone.PLAIN, topic=name)


def left_out(number: int) -> str:
    return f"The sender left out {count(number, 'alert')} because of its max_alerts setting."


def truncated(number: int) -> Message:
    if not number:
        body = "Some alerts were missing from the webhook earlier. None has been left out lately."
        return say(body)
    advice = "They have no finding here, and nothing says when they clear. Raise that limit, or "
    blocks = (text(left_out(number)), text(advice, "poll Alertmanager as well."))
    return Message("Alerts are missing", blocks, Tone.DANGER)


def before_and_after(receipt: Receipt) -> Iterator[Block]:
    before = {each.name: each.health for each in receipt.checks_before}
    if receipt.checks_after:
        worst_first = sorted(receipt.checks_after, key=lambda each: -each.health.rank)
        steady = [
            reading
            for reading in worst_first
            if reading.health is before.get(reading.name) is Health.WORKING
        ]
        steady = steady if len(steady) > _MOST_STEADY else []
        rows = [
            line(
                code(reading.name),
                f" {before.get(reading.name)} → {reading.health}: {clip(reading.evidence, 200)}",
            )
            for reading in worst_first
            if reading not in steady
        ]
        summary = [line(f"{len(steady):,} working, as before")] if steady else []
        yield text(strong("Checks, before and after:"))
        yield bullets([*rows[:10], *summary])


def notice(
    findings: Sequence[Finding],
    estate: Estate,
    drifted: Collection[tuple[str, str]],
    suppressed: Mapping[tuple[str, str], Suppression],
) -> Message:
    """Return one card for all these findings, resolved and muted ones included."""
    first, targets = findings[0], {each.target for each in findings}
    live = [each for each in findings if each.state is FindingState.OPEN]
    live.sort(key=lambda each: severities.order(each.symptom))
    names, target = {each.name for each in findings}, estate.targets.get(first.target)
    where = target.where if target else "no target"
    if len(targets) > 1:
        where = count(len(targets), "target") + (f" ({target.environment})" if target else "")
    about = f"{clip(min(names), 80)} on {where}" if len(names) == 1 else where
    newest = {(each.target, each.address): each for each in findings}
    returns = sum(each.returns for each in newest.values())
    notes = [footnote(f"It has cleared and come back {count(returns, 'time')}.")] if returns else []
    if not live:
        return _closed(list(newest.values()), about, notes, estate)
    quiet = [suppressed[key] for each in live if (key := (each.target, each.address)) in suppressed]
    if len(quiet) == len(live):
        return _quiet(findings, quiet, about, estate)
    if quiet:
        live = [each for each in live if (each.target, each.address) not in suppressed]
        notes.append(footnote(f"Also open, but snoozed or muted: {len(quiet):,}."))
    is_mixed = len({(each.target, each.name) for each in live}) > 1
    seen = [each for each in live if not each.unseen]
    unseen = [each for each in live if each.unseen]
    shown = [as_shown(each) for each in (*seen, *unseen)]
    blocks = [_tally(live) if is_mixed else verbatim(evidence(shown))]
    blocks += _first_lines(seen)
    blocks += alert_links.on_card(shown, estate)
    blocks += [
        text(code(finding.name), " has drifted too.")
        for finding in live[:_MOST]
        if (finding.target, finding.name) in drifted
    ]
    blocks += [
        text(clip(note, 400))
        for note in dict.fromkeys(finding.note for finding in seen[:_MOST])
        if note
    ]
    buttons = [
        Button(" ".join(["Propose", offer.action, *offer.args.values()]), f"fix F{finding.id}")
        for finding in seen
        if (offer := finding.symptom.offer) and finding.remedy is Remedy.ACTION
    ][:_MOST]
    if unseen:
        blocks.append(_unseen(unseen))
    explained = [finding for finding in seen if finding.first_lines]
    if seen and not buttons and not explained:
        why = "no action or runbook is offered for this"
        if target is None:
            why = "no target's “alerts” matches these labels"
        blocks.append(
            text(strong("Nothing to approve: "), f"{(target and target.observe_only) or why}.")
        )
    buttons.append(Button("Why", f"why F{(explained or live)[0].id}"))
    blocks += ownership.on_card(live, estate)
    if not any(finding.owner for finding in live):
        buttons.append(ownership.take_button(finding_lists.write_some(each.id for each in live)))
    if len(live) > _MOST:
        buttons.append(Button(f"List all {len(live):,}", "findings"))
    if len(live) == 1:
        buttons += suppressions.buttons_for([live[0].id])
    else:
        buttons += _snooze_all(findings, live)
    heading, tone = "Not seen now", Tone.ATTENTION
    if seen:
        heading = _with_its_severity(_HEADINGS[first.kind], seen[0].symptom)
        heading = count(len(live), "problem") if is_mixed else heading
        tone = severities.tone(each.symptom for each in seen)
    return Message(f"{heading}: {about}", (*blocks, *notes), tone, tuple(buttons), topic=about)


def _first_lines(findings: Sequence[Finding]) -> Iterator[Block]:
    """Yield what `why` found when the first of them opened."""
    for finding in [each for each in findings if each.first_lines][:1]:
        label = "Why: " if len(findings) == 1 else f"Why F{finding.id}: "
        yield text(strong(label), " ".join(finding.first_lines or ()))


def _quiet(
    findings: Sequence[Finding], quiet: Sequence[Suppression], about: str, estate: Estate
) -> Message:
    """Return the card for when all that is still open is snoozed or muted."""
    heading = "Snoozed" if all(each.why is Why.SNOOZED for each in quiet) else "Muted"
    live = [each for each in findings if each.state is FindingState.OPEN]
    reasons = dict.fromkeys(suppressions.why(each, estate) for each in quiet)
    blocks = (
        text(strong("Still open: "), f"{wording.addresses(each.address for each in live)}."),
        bullets(first_of(list(reasons), _MOST)),
        *ownership.on_card(live, estate),
    )
    unmute = Button("Unmute", f"unmute {card_lists.of(findings, with_critical=True)}")
    return Message(f"{heading}: {about}", blocks, Tone.PLAIN, (unmute,), topic=about)


def _snooze_all(findings: Sequence[Finding], live: Sequence[Finding]) -> Iterator[Button]:
    """Yield a button for the whole card. It covers critical alerts only if the card names them."""
    critical = [each for each in live if is_critical(each.symptom)]
    named = len({each.name for each in critical}) <= _MOST_TALLIED
    word = str(card_lists.of(findings, with_critical=named))
    if named:
        yield suppressions.snooze_button(f"Snooze all {len(live):,}…", word)
    elif len(critical) < len(live):
        yield suppressions.snooze_button("Snooze all but the critical…", word)


def _unseen(findings: Sequence[Finding]) -> Block:
    numbers = some([f"F{each.id}" for each in findings], 3)
    body = f"{numbers}. No recovery was seen. If it no longer matters: "
    return text(strong("Still open: "), body, code(f"dismiss F{findings[0].id}"))


def _closed(
    findings: Sequence[Finding], about: str, notes: Sequence[Block], estate: Estate
) -> Message:
    ended = when(max(each.resolved_at or each.opened_at for each in findings))
    dismissed = [each.dismissed_by for each in findings if each.dismissed_by]
    if not dismissed:
        blocks = (text("Cleared ", ended, "."), *notes)
        return Message(f"Cleared: {about}", blocks, Tone.GOOD, topic=about)
    by, rest = who(estate.identity(dismissed[-1])), len(findings) - len(dismissed)
    others = f" The other {rest:,} cleared." if rest else ""
    body = text("Dismissed by ", by, " ", ended, f". No recovery was seen.{others}")
    return Message(f"Dismissed: {about}", (body, *notes), Tone.PLAIN, topic=about)


def _tally(findings: Sequence[Finding]) -> Block:
    """Count the findings by name and severity: the worst first, and then the most common."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.name, severities.word(finding.symptom)), []).append(finding)
    ranked = sorted(
        groups.values(), key=lambda each: (severities.order(each[0].symptom), -len(each))
    )
    lines = [_tallied(group) for group in ranked[:_MOST_TALLIED]]
    if rest := sum(map(len, ranked[_MOST_TALLIED:])):
        lines.append(f"… and {rest:,} more")
    return verbatim("\n".join(lines))


def _tallied(group: Sequence[Finding]) -> str:
    targets = list(dict.fromkeys(each.target for each in group if each.target))
    where = f" on {some(targets, 2)}" if targets else ""
    severity = f" ({word})" if (word := severities.word(group[0].symptom)) else ""
    return clip(f"! {len(group):,} × {clip(group[0].name, 60)}{severity}{where}", 140)
