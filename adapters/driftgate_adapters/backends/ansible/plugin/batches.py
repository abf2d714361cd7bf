"""The batches of `serial` plays: reporting them, waiting between them, and checking only some.

A callback can't stop a playbook, so this wraps the executor. It cuts short the lists of plays and
batches that the executor is going through, and the run ends as a shorter playbook would.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ansible.executor.playbook_executor import PlaybookExecutor
from ansible.executor.task_queue_manager import AnsibleEndPlay, TaskQueueManager

_LOCALHOST = {"localhost", "127.0.0.1", "::1"}


def _names(hosts: Any) -> list[str]:
    return [host.name for host in hosts]


class Batches:
    """`answers` is the path of a pipe that says, after each batch, whether to go on.

    `up_to` ends the run with one play, and keeps only some hosts in it. Unless it says
    `whole_plays`, the earlier plays keep only those hosts too, and localhost.
    """

    def __init__(
        self, playbook: Any, names: Any, given: Mapping[str, Any], emit: Callable[..., None]
    ) -> None:
        self._ids, self._emit, self._up_to = names.plays, emit, given.get("up_to")
        self._answers = Path(given["answers"]).open("rb", 0) if "answers" in given else None  # noqa: SIM115
        self._plays: list[Any] = playbook.get_plays()
        if self._up_to:
            ids = [self._ids[play._uuid] for play in self._plays]
            del self._plays[ids.index(self._up_to["play"]) + 1 :]
        playbook.get_plays = lambda: self._plays
        self._batches: list[Any] = []
        self._started = 0

    def install(self) -> None:
        split, run = PlaybookExecutor._get_serialized_batches, TaskQueueManager.run
        PlaybookExecutor._get_serialized_batches = lambda executor, play: self._split(
            play, lambda: split(executor, play)
        )
        TaskQueueManager.run = lambda manager, play: self._run(manager, play, run)

    def _split(self, play: Any, split: Callable[[], list[Any]]) -> list[Any]:
        # Any order is a valid shuffle, and only a fixed one can be reviewed.
        if play.serial and play.order == "shuffle":
            play.order = "inventory"
        self._batches, self._started = split(), 0
        if play.serial:
            hosts = [name for batch in self._batches for name in _names(batch)]
            sizes = [str(size) for size in play.serial]
            self._emit("serial", play=self._ids[play._uuid], hosts=hosts, sizes=sizes)
        if self._up_to and (play is self._plays[-1] or not self._up_to["whole_plays"]):
            kept = {*self._up_to["hosts"], *(() if play is self._plays[-1] else _LOCALHOST)}
            narrowed = ([host for host in batch if host.name in kept] for batch in self._batches)
            self._batches = [batch for batch in narrowed if batch]
        return self._batches

    def _run(self, manager: Any, play: Any, run: Callable[[Any, Any], Any]) -> Any:
        self._started += 1
        try:
            result = run(manager, play)
        except AnsibleEndPlay:
            del self._batches[self._started :]
            self._wait(manager, play)
            raise
        self._wait(manager, play)
        return result

    def _wait(self, manager: Any, play: Any) -> None:
        if not (self._answers and play.serial):
            return
        waiting = [name for batch in self._batches[self._started :] for name in _names(batch)]
        self._emit(
            "batch",
            play=self._ids[play._uuid],
            hosts=_names(self._batches[self._started - 1]),
            waiting=waiting,
            failed=list(manager._failed_hosts),
            last=not waiting and play is self._plays[-1],
        )
        if self._answers.readline() != b"go\n":
            del self._batches[self._started :]
            del self._plays[self._plays.index(play) + 1 :]
