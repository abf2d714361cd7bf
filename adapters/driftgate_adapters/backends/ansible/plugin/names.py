"""The names of tasks and plays, and keyed hashes that identify them in later runs."""

from __future__ import annotations

import hmac
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any


class Names:
    def __init__(self, key: str, plays: list[Any]) -> None:
        self._key = key.encode()
        self.plays: dict[str, str] = {}
        counts = Counter[str]()
        for play in plays:
            name = str(play.name or play.hosts)
            counts[name] += 1
            self.plays[play._uuid] = self.hash(name, counts[name])

    def hash(self, *values: Any) -> str:
        text = json.dumps(values, skipkeys=True, default=lambda value: type(value).__name__)
        return hmac.new(self._key, text.encode(), "sha256").hexdigest()[:16]

    @staticmethod
    def as_written(task: Any) -> Mapping[str, Any]:
        written = getattr(task, "_ds", None)
        return written if isinstance(written, Mapping) else {}

    @staticmethod
    def with_parents(task: Any) -> Iterator[Any]:
        while task is not None:
            yield task
            task = task._parent

    def task(self, task: Any) -> str:
        """Return the task's name as written.

        Ansible fills in a name from whichever host comes first, so a limit would change it.
        """
        name = str(self.as_written(task).get("name") or task.name or task.action)
        return f"{task._role.get_name()} : {name}" if task._role else name

    def label(self, task: Any) -> str:
        return self.hash(self.task(task))

    def subject(self, play: Any, task: Any) -> str:
        """Return a hash of what the task does, whatever it is called."""
        role = task._role and [task._role.get_name(), task._role.vars, task._role._role_params]
        variables = [task.get_vars(), task.get_include_params(), role]
        does = [task.action, task.args, task.loop, task.delegate_to]
        return self.hash(self.plays[play._uuid], does, variables)

    def item(self, result: Mapping[str, Any]) -> str:
        """Return a hash of a loop's item.

        If the item is a probe's result, hash what was probed, because the times in a result change.
        """
        item: Any = result.get(result.get("ansible_loop_var", ""))
        while isinstance(item, Mapping) and "ansible_loop_var" in item:
            item = item.get(item["ansible_loop_var"])
        is_found_file = isinstance(item, Mapping) and {"path", "inode"} <= item.keys()
        return self.hash(item["path"] if is_found_file else item)

    def includes(self, task: Any) -> list[str]:
        """The labels of the includes that brought the task in."""
        return [
            self.label(parent)
            for parent in self.with_parents(task._parent)
            if hasattr(parent, "action")
        ]
