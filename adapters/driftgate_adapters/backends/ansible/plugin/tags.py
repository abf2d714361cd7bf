"""Narrowing a run to some tags. `--tags` can't: it adds to other tags, and wakes `never` tasks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ansible.playbook.taggable import Taggable


def install(chosen: Sequence[str], emit: Callable[..., None]) -> None:
    """Keep only the tasks that both the command line and `chosen` select.

    Report each tag of the tasks that the command line selects, since those can be chosen.
    """
    evaluate, reported = Taggable.evaluate_tags, set[str]()

    def evaluate_tags(task: Any, only_tags: Any, skip_tags: Any, all_vars: Any) -> bool:
        if not evaluate(task, only_tags, skip_tags, all_vars):
            return False
        tags = {str(tag) for tag in task.tags}
        if new := tags - reported:
            reported.update(new)
            emit("tags", tags=sorted(new))
        return "always" in tags or not tags.isdisjoint(chosen)

    Taggable.evaluate_tags = evaluate_tags
