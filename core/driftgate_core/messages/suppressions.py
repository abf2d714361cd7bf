"""Text for what is muted, snoozed, ignored or waiting to be merged, and for a patch."""

from collections.abc import Iterator, Sequence

from driftgate_core import finding_lists
from driftgate_core.messages.message import (
    Attachment,
    Block,
    Button,
    Line,
    Message,
    Tone,
    bullets,
    code,
    first_of,
    line,
    link,
    strong,
    text,
    when,
    who,
)
from driftgate_core.model import wording
from driftgate_core.model.estate import Estate
from driftgate_core.model.patch import Patch, Sent
from driftgate_core.model.suppression import SuppressedChange, Suppression, Why
from driftgate_core.model.target import Target
from driftgate_core.text import clip, some

_MOST = 4
_MOST_IN_A_PATCH = 8


def why(suppression: Suppression, estate: Estate) -> Line:
    if suppression.why is Why.IGNORED:
        return line(f"its {suppression.reason} is ignored" if suppression.reason else "ignored")
    by = line(f"{suppression.why} by ", who(estate.identity(suppression.by)))
    if suppression.sent:
        return line(by, ", while ", link(suppression.sent.label, suppression.sent.url), " is open")
    until = line(" until ", when(suppression.until)) if suppression.until else ()
    return line(by, until, f": {clip(suppression.reason, 200)}" if suppression.reason else "")


def on_card(changes: Sequence[SuppressedChange], estate: Estate) -> Iterator[Block]:
    for label, included in (("Will change anyway:", True), ("Held back:", False)):
        chosen = [each.suppression for each in changes if each.included is included]
        if rows := [
            line(
                code(clip(wording.address(suppression.address), 80)), " ", why(suppression, estate)
            )
            for suppression in chosen[:_MOST]
        ]:
            yield text(strong(label))
            yield bullets(first_of(rows, _MOST, out_of=len(chosen)))
    for suppression in [each.suppression for each in changes if each.suppression.blocks][:_MOST]:
        yield text(strong("Left out: "), why_blocked(suppression))


def why_blocked(suppression: Suppression) -> str:
    patch = suppression.sent.label if suppression.sent else "a patch"
    return (
        f"{some(suppression.blocks, 3)} can't be fixed without changing "
        f"{clip(suppression.address, 100)}, which {patch} accepts. "
        f"Merge or close that, or say “unmute {suppression.address}” to fix both."
    )


def blocking(suppression: Suppression) -> Message:
    return Message(blocks=(text(strong(f"{suppression.target}: "), why_blocked(suppression)),))


def snooze_button(label: str, findings: str) -> Button:
    # The duration is only there to make a whole command. The form asks for it.
    return Button(label, f"snooze {findings} 1d", form_only=True)


def buttons(finding: str) -> tuple[Button, ...]:
    return (snooze_button("Snooze…", finding), Button("Mute…", f"mute {finding}", form_only=True))


def buttons_for(findings: Sequence[int]) -> tuple[Button, ...]:
    finding_list = finding_lists.write(findings)
    return buttons(finding_list) if finding_list else ()


def _which(suppressions: Sequence[Suppression]) -> Line:
    targets = list(dict.fromkeys(each.target or "No target" for each in suppressions))
    what = wording.addresses(dict.fromkeys(each.address for each in suppressions))
    return line(strong(f"{some(targets, 3)}: "), code(what))


def added(suppressions: Sequence[Suppression], undo: str | None, estate: Estate) -> Message:
    """Return the announcement. `undo` is the word that names the same findings to `unmute`."""
    total = f" ({len(suppressions):,} findings)" if len(suppressions) > 3 else ""
    body = text(_which(suppressions), total, " ", why(suppressions[0], estate))
    return Message(blocks=(body,), buttons=(Button("Unmute", f"unmute {undo}"),) if undo else ())


def released(suppressions: Sequence[Suppression], because: Line) -> Message:
    verb = "is" if len(suppressions) == 1 else "are"
    body = text(_which(suppressions), f" {verb} no longer held back, as ", because, ".")
    return Message(blocks=(body,))


def outdated(suppression: Suppression, finding: int) -> Message:
    where = link(suppression.sent.label, suppression.sent.url) if suppression.sent else "its patch"
    body = text(
        strong(f"{suppression.target}: "),
        code(suppression.address),
        " has changed again since ",
        where,
        " was made.",
    )
    buttons = (
        Button("Accept it as it is now", f"accept F{finding}"),
        Button("Unmute", f"unmute F{finding}"),
    )
    return Message(blocks=(body,), tone=Tone.ATTENTION, buttons=buttons)


def patch(made: Patch, sent: Sent | None, target: Target, by: Line) -> Message:
    def listed(items: Sequence[tuple[str, str]], gap: str = " ") -> Block:
        rows = [line(code(clip(name, 80)), gap, clip(detail, 300)) for name, detail in items]
        return bullets(first_of(rows, _MOST_IN_A_PATCH))

    blocks = [text(strong("Asked by: "), by)]
    if made.weakens:
        blocks.append(text(strong("Security: "), f"this puts in the code {some(made.weakens, 3)}."))
    blocks += [listed(list(made.done.items())), text(strong("Tried first: "), made.proof)]
    if made.left:
        blocks += [text(strong("Not in the patch:")), listed(list(made.left.items()), ": ")]
    if sent:
        blocks.append(text(strong("Next: "), "review and merge ", link(sent.label, sent.url), "."))
    else:
        at_top = " at the top of the repository, and commit it."
        blocks.append(text(strong("Next: "), "give the patch to ", code("git apply"), at_top))
    tone = Tone.PLAIN if made.proved and not made.weakens else Tone.ATTENTION
    return Message(f"{made.title}: {target.where}", tuple(blocks), tone, topic=target.where)


def file(made: Patch, attachment: Attachment) -> Message:
    return Message(blocks=(text(strong(made.title)),), attachment=attachment)
