"""What a target's `ignore` covers, and which suppressed drift a plan includes or leaves out."""

import re
from collections.abc import Iterable, Mapping, Sequence

from driftgate_core.model.plan import Action, Change, Plan
from driftgate_core.model.suppression import Rule, SuppressedChange, Suppression, Why
from driftgate_core.model.target import Target
from driftgate_core.text import some


def _pattern(written: str) -> str:
    """Return the regex for an ignore rule.

    Addresses are full of brackets, so only `*` is special. Text between two stars is taken at its
    first place and never tried again, or each star would multiply the time to fail.
    """
    first, *rest = map(re.escape, written.split("*"))
    if not rest:
        return first
    return first + "".join(f"(?>.*?{part})" for part in rest[:-1]) + f".*{rest[-1]}"


def ignores(rules: Iterable[Rule], address: str, path: str | None = None) -> bool:
    """Whether the rules ignore this attribute or, with no path, the whole address."""
    return any(
        re.fullmatch(_pattern(rule.address), address, re.I)
        and (not rule.attribute or re.match(rf"{_pattern(rule.attribute)}($|[.\[ ])", path or "\0"))
        for rule in rules
        if path is not None or not rule.attribute
    )


def _ignored_paths(rules: Sequence[Rule], change: Change) -> list[str]:
    return [diff.path for diff in change.diffs if ignores(rules, change.address, diff.path)]


def ignores_change(rules: Sequence[Rule], change: Change) -> bool:
    """Whether the rules ignore this change.

    Ignored attributes hide a change only where they are the reason for it. Values that merely
    follow from them don't keep it in view.
    """
    if ignores(rules, change.address):
        return True
    forcing = {diff.path for diff in change.diffs if diff.forces_replacement}
    if change.action is not Action.UPDATE and not forcing:
        return False
    reasons = forcing | {diff.path for diff in change.diffs if diff.decided}
    return bool(reasons) and reasons <= set(_ignored_paths(rules, change))


def not_ignored(target: Target, changes: Iterable[Change]) -> list[Change]:
    return [each for each in changes if not (target.ignore and ignores_change(target.ignore, each))]


def suppressed_changes(
    target: Target, plan: Plan, suppressions: Mapping[str, Suppression], drifted: Sequence[str]
) -> tuple[SuppressedChange, ...]:
    """Return the suppressed drift that the plan includes or leaves out.

    `drifted` has the addresses of the target's open drift.
    """
    if plan.order:
        return ()
    found, rules = [], target.ignore
    for change in plan.changes:
        if suppression := suppressions.get(change.address):
            found.append(SuppressedChange(suppression, included=True))
        elif (paths := _ignored_paths(rules, change)) or ignores(rules, change.address):
            part = "" if ignores_change(rules, change) else some(paths, 3)
            found.append(
                SuppressedChange(
                    Suppression(target.name, change.address, Why.IGNORED, reason=part), True
                )
            )
    left_out = set(drifted) - set(plan.addresses)
    return (
        *found,
        *(
            SuppressedChange(suppression, False)
            for address, suppression in suppressions.items()
            if address in left_out
        ),
    )
