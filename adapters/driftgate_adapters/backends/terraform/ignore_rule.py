"""How to ignore an expected difference in the code."""

from collections.abc import Sequence

from driftgate_core.model.plan import Action, Change


def ignore_rule(changes: Sequence[Change]) -> str:
    rules = []
    for change in changes[:3]:
        if change.remembered:
            rule = "if something else adds it, dismiss the finding, or use the target's ignore"
        elif change.action in (Action.UPDATE, Action.REPLACE):
            decided = [diff for diff in change.diffs if diff.decided]
            names = {diff.attribute for diff in decided or change.diffs[:1]}
            rule = f"lifecycle {{ ignore_changes = [{', '.join(sorted(names))}] }}"
        else:
            rule = "if something else owns it, a removed block stops managing it"
        rules.append(f"{change.address}:\n  {rule}")
    return "\n".join(["If the difference is expected, ignore it in the code.", *rules])
