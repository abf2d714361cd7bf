"""Which handlers a task notifies, and notifying again those that an earlier run left undone."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from ansible.playbook.block import Block


class Handlers:
    """The handlers of one play, or one batch of it. All instances share `undone`, which shrinks."""

    def __init__(
        self, play: Any, names: Any, undone: list[dict[str, Any]], emit: Callable[..., None]
    ) -> None:
        self._play, self._names, self._undone, self._emit = play, names, undone, emit
        self._play_id = names.plays[play._uuid]
        # By topic, the handlers that it has notified. An `include_role` can bring in a later one.
        self._by_topic: defaultdict[str, set[str]] = defaultdict(set)
        self._last_task = self._add_last_task() if undone else None

    def _add_last_task(self) -> Any:
        """Add a task before the last flush, to notify the handlers whose notifying task is gone."""
        play = self._play
        block = Block.load(
            {"block": [{"ansible.builtin.debug": {"msg": ""}, "tags": ["always"]}]},
            play=play,
            variable_manager=play.get_variable_manager(),
            loader=play.get_loader(),
        )
        play.post_tasks = [*play.post_tasks, block]
        return block.block[0]._uuid

    def is_added_task(self, task: Any) -> bool:
        return bool(task._uuid == self._last_task)

    def _all(self) -> list[tuple[Any, dict[str, str]]]:
        """Return each handler with its name and ID, last first, as Ansible searches them."""
        found, counts = [], Counter[str]()
        for handler in (task for block in self._play.handlers for task in block.block):
            name = self._names.task(handler)
            if not handler.name and handler.listen:
                name = f"{name} for {handler.listen[0]}"
            counts[name] += 1
            # Of several with one plain name, only the last ever runs.
            if counts[name] > 1 and (not handler.name or "{{" in name):
                name = f"{name} ({counts[name]})"
            found.append((handler, {"id": self._names.hash(name), "name": name}))
        return found[::-1]

    def _handlers_for(self, topic: str) -> dict[str, dict[str, str]]:
        """Return the handlers that a topic notifies, by ID.

        Ansible's own search isn't used: it fills in names, and would fix them too early.
        """
        handlers = self._all()
        named = [
            identity
            for handler, identity in handlers
            if handler.name
            and topic in (handler.name, handler.get_name(False), handler.get_name(True))
        ]
        listening: dict[str, dict[str, str]] = {}
        for handler, identity in handlers:
            if topic in handler.listen:
                listening.setdefault(handler.name or identity["id"], identity)
        return {identity["id"]: identity for identity in (*named[:1], *listening.values())}

    def notified_by(self, topics: str | Iterable[Any] | None) -> list[dict[str, str]]:
        found: dict[str, dict[str, str]] = {}
        for topic in dict.fromkeys(map(str, [topics] if isinstance(topics, str) else topics or ())):
            current = self._handlers_for(topic)
            self._by_topic[topic].update(current)
            found |= current
        return list(found.values())

    def started(self, host: Any, task: Any) -> list[str]:
        """The IDs of the handler that this task is or is part of, and of any that it replaces."""
        chain = {parent._uuid for parent in self._names.with_parents(task)}
        identity = next(
            (identity for handler, identity in self._all() if handler._uuid in chain), None
        )
        if identity is None:
            return []
        self._take(host, identity, self._undone_on(host))
        replaced = set[str]()
        for topic, earlier in self._by_topic.items():
            if identity["id"] in (current := self._handlers_for(topic)):
                replaced |= earlier - current.keys()
        return [identity["id"], *sorted(replaced)]

    def _undone_on(self, host: Any) -> list[dict[str, Any]]:
        """Return the host's undone handlers that may run in this play.

        One whose play is gone, or has a new name, runs in the first play that has it.
        """
        others = set(self._names.plays.values()) - {self._play_id}
        return [
            entry
            for entry in self._undone
            if entry["host"] == host.name and entry["play"] not in others
        ]

    def _take(self, host: Any, identity: dict[str, str], among: list[dict[str, Any]]) -> bool:
        taken = [
            entry
            for entry in among
            if entry["id"] == identity["id"] or entry["name"] == identity["name"]
        ]
        for entry in taken:
            self._undone.remove(entry)
            self._emit("found", number=entry["number"], play=self._play_id, id=identity["id"])
        return bool(taken)

    def notify_after(self, host: Any, task: Any) -> None:
        """Notify the undone handlers that this task once notified, to keep their usual order."""
        due = self._undone_on(host)
        if due and not self.is_added_task(task):
            label = self._names.label(task)
            due = [entry for entry in due if entry["after"] == label]
        for handler, identity in self._all() if due else ():
            if self._take(host, identity, [entry for entry in due if entry in self._undone]):
                handler.notify_host(host)
