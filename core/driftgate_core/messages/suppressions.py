"""Words for what is muted, snoozed, ignored or waiting to be merged, and for a patch."""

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
from driftgate_core.model.estate import Estate
from driftgate_core.model.patch import Patch, Sent
from driftgate_core.model.suppression import SuppressedChange, Suppression, Why
from driftgate_core.model.target import Target
from driftgate_core.text import clip, some

_MOST = 4
_MOST_IN_A_PATCH = 8


def why(hold: Suppression, estate: Estate) -> Line:
    if hold.why is Why.IGNORED:
        return line(f"its {hold.reason} is ignored" if hold.reason else "ignored")
    by = line(f"{hold.why} by ", who(estate.identity(hold.by)))
    if hold.sent:
        return line(by, ", while ", link(hold.sent.label, hold.sent.url), " is open")
    until = line(" until ", when(hold.until)) if hold.until else ()
    return line(by, until, f": {clip(hold.reason, 200)}" * bool(hold.reason))


def on_card(asides: Sequence[SuppressedChange], estate: Estate) -> Iterator[Block]:
    for label, included in (("Changes these even so:", True), ("Held back:", False)):
        chosen = [each.hold for each in asides if each.included is included]
        if rows := [line(code(clip(it.address, 80)), " ", why(it, estate)) for it in chosen]:
            yield text(strong(label))
            yield bullets(first_of(rows, _MOST))
    for hold in [each.hold for each in asides if each.hold.blocks][:_MOST]:
        yield text(strong("Left out: "), why_blocked(hold))


def why_blocked(hold: Suppression) -> str:
    patch = hold.sent.label if hold.sent else "a patch"
    return (
        f"{some(hold.blocks, 3)} can't be fixed without changing {clip(hold.address, 100)}, which "
        f"{patch} accepts. Merge or close that, or say “unmute {hold.address}” to fix both."
    )


def blocking(hold: Suppression) -> Message:
    return Message(blocks=(text(strong(f"{hold.target}: "), why_blocked(hold)),))


def buttons(finding: str) -> tuple[Button, ...]:
    # The duration is only there to make a whole command. The form asks for it.
    return (
        Button("Snooze…", f"snooze {finding} 1d", form_only=True),
        Button("Mute…", f"mute {finding}", form_only=True),
    )


def buttons_for(findings: Sequence[int]) -> tuple[Button, ...]:
    word = finding_lists.write(findings)
    return buttons(word) if word else ()


def held(holds: Sequence[Suppression], findings: Sequence[int], estate: Estate) -> Message:
    first, what = holds[0], some([each.address for each in holds], 3)
    said = text(strong(f"{first.target or 'No target'}: "), code(what), " ", why(first, estate))
    word = finding_lists.write(findings)
    return Message(blocks=(said,), buttons=(Button("Unmute", f"unmute {word}"),) if word else ())


def released(holds: Sequence[Suppression], because: Line) -> Message:
    what = some([each.address for each in holds], 3)
    where = strong(f"{holds[0].target or 'No target'}: ")
    return Message(blocks=(text(where, code(what), " is no longer held back, as ", because, "."),))


def outdated(hold: Suppression, finding: int) -> Message:
    where = link(hold.sent.label, hold.sent.url) if hold.sent else "its patch"
    said = text(
        strong(f"{hold.target}: "),
        code(hold.address),
        " has changed again since ",
        where,
        " was made.",
    )
    buttons = (
        Button("Accept it as it is now", f"accept F{finding}"),
        Button("Unmute", f"unmute F{finding}"),
    )
    return Message(blocks=(said,), tone=Tone.ATTENTION, buttons=buttons)


def patch(made: Patch, sent: Sent | None, target: Target, by: Line) -> Message:
    def listed(items: Sequence[tuple[str, str]]) -> Block:
        rows = [line(code(clip(name, 80)), f" {clip(said, 300)}") for name, said in items]
        return bullets(first_of(rows, _MOST_IN_A_PATCH))

    blocks = [text(strong("Asked by: "), by)]
    if made.weakens:
        blocks.append(text(strong("Security: "), f"this puts in the code {some(made.weakens, 3)}."))
    blocks += [listed(list(made.done.items())), text(strong("Tried first: "), made.proof)]
    if made.left:
        blocks += [text(strong("Not in the patch:")), listed(list(made.left.items()))]
    if sent:
        blocks.append(text(strong("Next: "), "review and merge ", link(sent.label, sent.url), "."))
    else:
        at_top = " at the top of the repository, and commit it."
        blocks.append(text(strong("Next: "), "give the patch to ", code("git apply"), at_top))
    tone = Tone.PLAIN if made.proved and not made.weakens else Tone.ATTENTION
    return Message(f"{made.title}: {target.where}", tuple(blocks), tone, topic=target.where)


def file(made: Patch, attachment: Attachment) -> Message:
    return Message(blocks=(text(strong(made.title)),), attachment=attachment)
