"""What a reviewer reads of a plan, on a card or in a notice."""

from collections.abc import Iterator, Sequence

from driftgate_core.messages import plan_text
from driftgate_core.messages.message import (
    Block,
    Line,
    bullets,
    code,
    first_of,
    joined,
    line,
    strong,
    text,
    verbatim,
)
from driftgate_core.model.envelope import Reversibility
from driftgate_core.model.plan import Action, Change, Plan, Script, Section
from driftgate_core.text import clip, count, some

_TREE_LINES = 12
_MOST_FLAGS = 4
_SCRIPT_SIZE = 2500
# With these, a card that has sections still fits in one Discord message.
_FIRST_SECTIONS, _LAST_SECTIONS, _SECTION_TEXT, _SECTION_PLANS = 4, 3, 330, 1500
_UNDO = {
    Reversibility.LOSSLESS: "Nothing is lost.",
    Reversibility.SELF_HEALING: "It heals by itself.",
    Reversibility.RECOVERABLE: "Can be undone by hand.",
    Reversibility.IRREVERSIBLE: "Cannot be undone.",
}


def security(changes: Sequence[Change]) -> Iterator[Block]:
    """Yield the security warnings, which come first in any message that shows these changes."""
    now = [(change.address, risk) for change in changes for risk in change.weakens]
    after = [(change.address, risk) for change in changes for risk in change.fix_weakens]
    for label, rows in (("Security, as it is now:", now), ("Security, if this runs:", after)):
        if rows:
            yield text(strong(label))
            listed = [
                line(f"{clip(risk, 300)} on ", code(clip(address, 80))) for address, risk in rows
            ]
            yield bullets(first_of(listed, _MOST_FLAGS))


def review(plan: Plan, label: str, in_full: bool = False) -> Iterator[Block]:
    """Yield what drifted, what would change, what else it touches, and how to roll back."""
    if plan.caution:
        yield text(strong("Take care: "), plan.caution)
    if plan.script and plan.script.sections:
        yield text(strong(f"{label}: "), plan.reach)
        sections = plan.script.sections
        yield from _whole_sections(sections) if in_full else _short_sections(sections)
        yield from _rollback(plan)
        return
    if plan.script:
        yield from _runbook(plan, plan.script, in_full)
        return
    if not plan.order:
        yield text(strong("Found: "), f"{plan_text.causes(plan)}.")
    yield text(strong(f"{label}: "), f"{plan_text.counts(plan.changes)}.")
    yield verbatim(plan_text.whole(plan) if in_full else plan_text.short(plan.changes))
    if plan.only:
        asked = set(plan.only)
        pulled = [change.address for change in plan.changes if change.address not in asked]
        also = line(" It also pulls in ", named(pulled), ".") if pulled else ()
        yield text(strong("Partial fix: "), "any other drift on this target is left alone.", also)
    if plan.from_narrow_look:
        yield text(strong("Narrow look: "), "this was found without a scan of the whole target.")
    if plan.side_effects:
        runs = all(each.action is Action.INVOKE for each in plan.side_effects)
        yield text(
            strong("Also runs: " if runs else "Also changes: "),
            named([each.address for each in plan.side_effects]),
        )
    if plan.unchecked:
        yield text(strong("Runs without a preview: "), some(plan.unchecked, 3))
    if plan.tree:
        yield text(strong("Blast radius: "), plan.reach)
        # The whole plan has the whole tree.
        if not in_full:
            yield verbatim(_first_lines(plan.tree))
    elif plan.dependents:
        verb = "depends" if len(plan.dependents) == 1 else "depend"
        others = f"{count(len(plan.dependents), 'other')} {verb} on this: "
        yield text(strong("Blast radius: "), others, named(plan.dependents))
    else:
        yield text(
            strong("Blast radius: "), plan.reach or f"nothing else that {plan.tool} knows of."
        )
    yield from _rollback(plan)


def _first_lines(lines: Sequence[str]) -> str:
    rest = len(lines) - _TREE_LINES
    more = [f"… and {count(rest, 'more line')}"] if rest > 0 else []
    return "\n".join([*(clip(row, 100) for row in lines[:_TREE_LINES]), *more])


def _runbook(plan: Plan, script: Script, in_full: bool) -> Iterator[Block]:
    yield text(strong("Runbook: "), plan.reach)
    if script.preface:
        yield verbatim("\n".join(script.preface) if in_full else _first_lines(script.preface))
    steps = plan_text.script(plan, script)
    fits = in_full or len(steps) <= _SCRIPT_SIZE
    yield verbatim(steps if fits else clip(steps, _SCRIPT_SIZE))
    if not fits:
        yield _cut_short()
    yield from _rollback(plan)


def _cut_short() -> Block:
    return text(strong("Cut short: "), "read the rest in the thread before you approve.")


def _whole_sections(sections: Sequence[Section]) -> Iterator[Block]:
    for section in sections:
        yield text(strong(f"{section.title}: "), section.text)
        if section.detail:
            yield verbatim(section.detail)


def _short_sections(sections: Sequence[Section]) -> Iterator[Block]:
    """Yield the first and the last sections, whose plans share the room."""
    first, rest = sections[:_FIRST_SECTIONS], sections[_FIRST_SECTIONS:]
    left_out, last = rest[:-_LAST_SECTIONS], rest[-_LAST_SECTIONS:]
    shown = [*first, *last]
    room = _SECTION_PLANS // max(1, sum(bool(section.brief) for section in shown))
    if sum(len(section.brief) for section in shown) <= _SECTION_PLANS:
        room = _SECTION_PLANS
    for section in shown:
        if left_out and section is last[0]:
            yield text(f"… {some([each.title for each in left_out], 3)}.")
        yield text(strong(f"{section.title}: "), clip(section.text, _SECTION_TEXT))
        if section.brief:
            yield verbatim(clip(section.brief, room))
    if left_out or any(len(each.brief) > room or len(each.text) > _SECTION_TEXT for each in shown):
        yield _cut_short()


def _rollback(plan: Plan) -> Iterator[Block]:
    by_revert = plan.revertible and plan.envelope.reversibility is Reversibility.RECOVERABLE
    undo = "Can be undone from here." if by_revert else _UNDO[plan.envelope.reversibility]
    if plan.revertible and plan.envelope.reversibility is Reversibility.IRREVERSIBLE:
        undo = "Cannot be fully undone."
    if plan.revert or plan.revertible:
        yield text(strong("Rollback: "), " ".join([undo, *plan.revert]))


def named(names: Sequence[str], most: int = 4) -> Line:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return line(joined(code(clip(name, 80)) for name in names[:most]), rest)
