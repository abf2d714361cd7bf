"""Which handlers a task notifies, and notifying again those that an earlier run left undone."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from ansible.playbook.block import Block


class Handlers:
    """Those of one play, or one batch of it. `undone` is shared by all, and shrinks."""

    def __init__(
        self, play: Any, names: Any, undone: list[dict[str, Any]], emit: Callable[..., None]
    ) -> None:
        self._play, self._names, self._undone, self._emit = play, names, undone, emit
        self._play_id = names.plays[play._uuid]
        # By topic, the handlers that it has meant. An `include_role` can bring in a later one.
        self._meant: defaultdict[str, set[str]] = defaultdict(set)
        self._last_task = self._add_last_task() if undone else None

    def _add_last_task(self) -> Any:
        """Handlers whose notifying task is gone are notified here, before the last flush."""
        play = self._play
        block = Block.load(
            {"block": [{"ansible.builtin.debug": {"msg": ""}, "tags": ["always"]}]},
            play=play,
            variable_manager=play.get_variable_manager(),
            loader=play.get_loader(),
        )
        play.post_tasks = [*play.post_tasks, block]
        return block.block[0]._uuid

    def is_ours(self, task: Any) -> bool:
        return bool(task._uuid == self._last_task)

    def _all(self) -> list[tuple[Any, dict[str, str]]]:
        """Each with its name and ID, last first, as Ansible searches them."""
        found, met = [], Counter[str]()
        for handler in (it for block in self._play.handlers for it in block.block):
            name = self._names.task(handler)
            if not handler.name and handler.listen:
                name = f"{name} for {handler.listen[0]}"
            met[name] += 1
            # Of several with one plain name, only the last ever runs.
            if met[name] > 1 and (not handler.name or "{{" in name):
                name = f"{name} ({met[name]})"
            found.append((handler, {"id": self._names.hash(name), "name": name}))
        return found[::-1]

    def _meaning(self, topic: str) -> dict[str, dict[str, str]]:
        """Ansible's own search fills in names, and would fix them too early."""
        handlers = self._all()
        named = [
            known
            for it, known in handlers
            if it.name and topic in (it.name, it.get_name(False), it.get_name(True))
        ]
        listening: dict[str, dict[str, str]] = {}
        for handler, known in handlers:
            if topic in handler.listen:
                listening.setdefault(handler.name or known["id"], known)
        return {known["id"]: known for known in (*named[:1], *listening.values())}

    def notified_by(self, topics: str | Iterable[Any] | None) -> list[dict[str, str]]:
        found: dict[str, dict[str, str]] = {}
        for topic in dict.fromkeys(map(str, [topics] if isinstance(topics, str) else topics or ())):
            meaning = self._meaning(topic)
            self._meant[topic].update(meaning)
            found |= meaning
        return list(found.values())

    def started(self, host: Any, task: Any) -> list[str]:
        """The IDs of the handler that this task is or is part of, and of any that it replaces."""
        chain = {it._uuid for it in self._names.with_parents(task)}
        known = next((known for it, known in self._all() if it._uuid in chain), None)
        if known is None:
            return []
        self._take(host, known, self._undone_on(host))
        replaced = set[str]()
        for topic, meant in self._meant.items():
            if known["id"] in (meaning := self._meaning(topic)):
                replaced |= meant - meaning.keys()
        return [known["id"], *sorted(replaced)]

    def _undone_on(self, host: Any) -> list[dict[str, Any]]:
        """One whose play is gone, or has a new name, runs in the first play that has it."""
        others = set(self._names.plays.values()) - {self._play_id}
        return [it for it in self._undone if it["host"] == host.name and it["play"] not in others]

    def _take(self, host: Any, known: dict[str, str], among: list[dict[str, Any]]) -> bool:
        taken = [it for it in among if it["id"] == known["id"] or it["name"] == known["name"]]
        for entry in taken:
            self._undone.remove(entry)
            self._emit("found", number=entry["number"], play=self._play_id, id=known["id"])
        return bool(taken)

    def notify_after(self, host: Any, task: Any) -> None:
        """As if the task that once notified them had changed again, so they keep their place."""
        due = self._undone_on(host)
        if due and not self.is_ours(task):
            label = self._names.label(task)
            due = [it for it in due if it["after"] == label]
        for handler, known in self._all() if due else ():
            if self._take(host, known, [it for it in due if it in self._undone]):
                handler.notify_host(host)
