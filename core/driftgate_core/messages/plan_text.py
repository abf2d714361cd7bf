"""A plan as text: short enough for a card, or whole."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from os.path import commonprefix

from driftgate_core.messages import short_diff
from driftgate_core.model.plan import Action, Cause, Change, Diff, Plan, Script, tally_of
from driftgate_core.model.proposal import Outline
from driftgate_core.text import clip, count, one_line, some

_SIGNS_AND_VERBS = {
    Action.DELETE: ("-", "DESTROY"),
    Action.REPLACE: ("-/+", "DESTROY and recreate"),
    Action.UPDATE: ("~", "update"),
    Action.CREATE: ("+", "create"),
    Action.INVOKE: ("!", "invoke"),
    Action.FORGET: (".", "stop managing"),
    Action.IMPORT: ("<", "import"),
    Action.MOVE: (">", "move"),
}
_SHORT_CHANGES = 8
_SHORT_LINES = 18
_SHORT_SIZE = 1400
_SHORT_VALUE = 140
# A change that fits in this many characters stays on one line of a phone.
_ONE_LINE = 44


def describe_cause(cause: Cause, plan: Plan) -> str:
    tool = plan.source or plan.tool
    return {
        Cause.OUTSIDE: f"changed outside {tool}",
        Cause.BOTH: f"changed outside {tool} and in the code",
        Cause.CODE: "in the code but not applied yet",
        Cause.KNOCK_ON: "following from another change",
        Cause.UNDONE: "left undone by an earlier run",
        Cause.UNKNOWN: "differing from the code",
        Cause.ORDERED: "",
    }[cause]


def causes(plan: Plan) -> str:
    tally = Counter(change.cause for change in plan.changes)
    if set(tally) == {Cause.UNKNOWN}:
        source = plan.source or f"the {plan.tool} code"
        return f"{count(len(plan.changes), 'difference')} from {source}"
    return ", ".join(
        f"{tally[cause]:,} {describe_cause(cause, plan)}" for cause in Cause if tally[cause]
    )


def counts(changes: Sequence[Change]) -> str:
    if changes and all(
        change.cause is Cause.ORDERED and change.action is Action.INVOKE for change in changes
    ):
        return count(len(changes), "step")
    return _tallied(tally_of(changes))


def outlined(outline: Outline) -> str:
    return counts(outline.proposal.plan.changes) if outline.is_whole else _tallied(outline.tally)


def _tallied(tally: Mapping[tuple[Action, str], int]) -> str:
    verbs = Counter[str]()
    for (action, verb), number in tally.items():
        verbs[verb or _SIGNS_AND_VERBS[action][1].lower()] += number
    return ", ".join(f"{number:,} to {verb}" for verb, number in verbs.items())


def heading(change: Change, *, past: bool = False) -> str:
    """Return a change's first line: what would be done or, with `past`, what has happened."""
    sign, verb = _SIGNS_AND_VERBS[change.action]
    if past:
        verb = "gone:" if change.action is Action.DELETE else "changed:"
    return f"{sign} {change.verb or verb} {one_line(change.address)}"


def short(changes: Sequence[Change], *, past: bool = False) -> str:
    """Summarise the first changes, each with its first differences, and count the rest."""
    groups = _alike(changes)
    shown = groups[:_SHORT_CHANGES]
    each = max(1, _SHORT_LINES // max(1, len(shown)) - 1)
    while True:
        lines = [part for group in shown for part in _short_change(group, each, past)]
        if each == 0 or (sum(map(len, lines)) <= _SHORT_SIZE and len(lines) <= 2 * _SHORT_LINES):
            break
        each -= 1
    if rest := [change for group in groups[len(shown) :] for change in group]:
        lines.append(f"… and {len(rest):,} more" if past else f"… and {counts(rest)}")
    return "\n".join(lines)


def _alike(changes: Sequence[Change]) -> list[list[Change]]:
    """Group the updates that differ only in their address, such as one task's on many hosts."""
    groups: dict[object, list[Change]] = {}
    for position, change in enumerate(changes):
        can_share = change.action is Action.UPDATE and change.diffs
        key = (change.verb, change.note, change.diffs) if can_share else position
        groups.setdefault(key, []).append(change)
    return list(groups.values())


def _short_change(group: Sequence[Change], most: int, past: bool) -> Iterator[str]:
    change, *others = group
    yield clip(heading(change, past=past), _SHORT_VALUE)
    if others:
        names = [clip(one_line(each.address), 60) for each in others]
        yield f"  (and the same for {some(names, 3)})"
    if not most:
        return
    if change.note:
        yield clip(f"  ({change.note})", _SHORT_VALUE)
    # What is in a new or destroyed thing matters less than what differs in one that stays.
    if change.action in (Action.CREATE, Action.DELETE):
        most = min(most, 4)
    diffs = short_diff.most_telling_first(change.diffs)
    known = [diff for diff in diffs if diff.decided or diff.forces_replacement]
    telling = [
        diff
        for diff in known
        if diff.forces_replacement
        or change.action is Action.UPDATE
        or not short_diff.is_of_hashes(diff)
    ]
    # Hashes that will be computed again say nothing, as when a half-made object is replaced.
    if change.action is Action.REPLACE and not telling:
        diffs = [diff for diff in diffs if diff.decided or not short_diff.is_of_hashes(diff)]
    shown = (telling or diffs)[:most]
    for diff in shown:
        yield from _diff_lines(_trimmed(short_diff.with_short_hashes(diff)))
    # That a replacement computes its values again goes without saying.
    counted = known if telling and change.action is Action.REPLACE else diffs
    if len(counted) > len(shown):
        yield f"  … {count(len(counted) - len(shown), 'more difference')}"


def first_diffs(diffs: Sequence[Diff], most: int) -> str:
    """Summarise differences that belong to no plan."""
    shown = short_diff.most_telling_first(diffs)[:most]
    lines = [
        row for diff in shown for row in _diff_lines(_trimmed(short_diff.with_short_hashes(diff)))
    ]
    if rest := len(diffs) - len(shown):
        lines.append(f"  … {count(rest, 'more difference')}")
    return "\n".join(row.removeprefix("  ") for row in lines)


def _trimmed(diff: Diff) -> Diff:
    """Shorten long values around the first position where they differ."""
    sides = (diff.before, diff.after)
    same = len(commonprefix([side or "" for side in sides]))  # noqa: RUF071
    too_long = any(len(side or "") > _SHORT_VALUE for side in sides)
    skip = max(0, same - 20) if too_long else 0
    before, after = (
        side and clip(("…" if skip else "") + side[skip:], _SHORT_VALUE) for side in sides
    )
    return Diff(clip(diff.path, _SHORT_VALUE), before, after, diff.forces_replacement)


def _diff_lines(diff: Diff) -> Iterator[str]:
    path = diff.path + (" (forces replacement)" if diff.forces_replacement else "")
    if not path:
        yield f"  {diff.after}"
    elif diff.before is None:
        yield f"  + {path}: {diff.after}"
    elif diff.after is None:
        yield f"  - {path}: {diff.before}"
    elif len(diff.before) + len(diff.after) <= _ONE_LINE:
        yield f"  ~ {path}: {diff.before} → {diff.after}"
    else:
        yield from (f"  ~ {path}:", f"    - {diff.before}", f"    + {diff.after}")


def detail(change: Change, why: str = "", *, past: bool = False) -> str:
    flags = [f"now has {risk}" for risk in change.weakens] + [
        f"brings {risk}" for risk in change.fix_weakens
    ]
    notes = "; ".join(filter(None, (why, change.note, *flags)))
    lines = [heading(change, past=past), *([f"  ({notes})"] if notes else [])]
    recomputed = []
    for diff in short_diff.most_telling_first(change.diffs):
        if not (diff.decided or diff.forces_replacement) and short_diff.is_of_hashes(diff):
            recomputed.append(diff.path)
        else:
            lines += _diff_lines(diff)
    if recomputed:
        lines.append(f"  ~ hashes known after apply: {', '.join(recomputed)}")
    return "\n".join(lines)


def script(plan: Plan, rest: Script) -> str:
    lines = [f"{change.address}\n   {change.note}".rstrip() for change in plan.changes]
    for title, steps in (
        ("Verify:", rest.verify),
        ("If it isn't verified, undo:", rest.undo),
        ("Verify the undo:", rest.verify_undo),
    ):
        lines += [title, *(f"   {step}" for step in steps)] if steps else []
    return "\n".join(lines)


def whole(plan: Plan) -> str:
    if plan.script and plan.script.sections:
        return "\n\n".join(
            f"== {section.title}\n{section.text}\n{section.detail}".rstrip()
            for section in plan.script.sections
        )
    if plan.script:
        return "\n\n".join(
            filter(None, ["\n".join(plan.script.preface), script(plan, plan.script)])
        )
    why = {cause: describe_cause(cause, plan) for cause in Cause}
    sections = [detail(change, why[change.cause]) for change in plan.changes]
    sections += map(detail, plan.side_effects)
    sections += filter(None, [plan.caution, plan.reach, "\n".join(plan.tree)])
    for title, items in (
        ("Runs without a preview", plan.unchecked),
        ("Depends on these changes", plan.dependents),
    ):
        if items:
            sections.append("\n".join([f"{title}:", *(f"  {one_line(item)}" for item in items)]))
    return "\n\n".join(sections)
