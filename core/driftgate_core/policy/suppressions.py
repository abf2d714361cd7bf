"""What a target's `ignore` covers, and what a plan leaves out or takes along of what is held."""

import re
from collections.abc import Iterable, Mapping, Sequence

from driftgate_core.model.plan import Action, Change, Plan
from driftgate_core.model.suppression import Rule, SuppressedChange, Suppression, Why
from driftgate_core.model.target import Target
from driftgate_core.text import some


def _pattern(written: str) -> str:
    """Addresses are full of brackets, so only the star is special."""
    return ".*".join(map(re.escape, written.split("*")))


def ignores(rules: Iterable[Rule], address: str, path: str | None = None) -> bool:
    """With no path, whether the whole address is ignored."""
    return any(
        re.fullmatch(_pattern(rule.address), address, re.I)
        and (not rule.attribute or re.match(rf"{_pattern(rule.attribute)}($|[.\[ ])", path or "\0"))
        for rule in rules
        if path is not None or not rule.attribute
    )


def _ignored_paths(target: Target, change: Change) -> list[str]:
    return [it.path for it in change.diffs if ignores(target.ignore, change.address, it.path)]


def is_ignored(target: Target, change: Change) -> bool:
    """Ignored attributes hide a change only where they are the reason for it.

    Values that merely follow from them don't keep it in view.
    """
    if ignores(target.ignore, change.address):
        return True
    forcing = {diff.path for diff in change.diffs if diff.forces_replacement}
    if change.action is not Action.UPDATE and not forcing:
        return False
    reasons = forcing | {diff.path for diff in change.diffs if diff.decided}
    return bool(reasons) and reasons <= set(_ignored_paths(target, change))


def heeded(target: Target, changes: Iterable[Change]) -> list[Change]:
    return [each for each in changes if not (target.ignore and is_ignored(target, each))]


def asides(
    target: Target, plan: Plan, holds: Mapping[str, Suppression], drifted: Sequence[str]
) -> tuple[SuppressedChange, ...]:
    """`drifted` has the addresses of the target's open drift."""
    if plan.order:
        return ()
    found = []
    for change in plan.changes:
        if hold := holds.get(change.address):
            found.append(SuppressedChange(hold, included=True))
        elif (paths := _ignored_paths(target, change)) or ignores(target.ignore, change.address):
            part = "" if is_ignored(target, change) else some(paths, 3)
            found.append(
                SuppressedChange(
                    Suppression(target.name, change.address, Why.IGNORED, reason=part), True
                )
            )
    left = set(drifted) - set(plan.addresses)
    return (
        *found,
        *(SuppressedChange(hold, False) for address, hold in holds.items() if address in left),
    )
