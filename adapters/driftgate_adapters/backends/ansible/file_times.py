"""When a drifted file changed, where its times can be those of the drift.

A file differs just as much when the playbook has changed, and then its times are of some old write.
So a time counts only if it is after a scan that found the task right, with the same code.
"""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from driftgate_adapters.backends.ansible import changes
from driftgate_adapters.backends.ansible.report import Json, Task
from driftgate_core.model.edit import Edit
from driftgate_core.ports.backend import Memory
from driftgate_core.redaction import Redactor

# The address of the memo. It is stored, so its keys can't change.
_LAST_CHECK = "(last check of the hosts)"


def _changed_at(times: Json, right_at: float) -> float | None:
    """Return when a file that was right at that moment went wrong, if its times tell."""
    mtime, ctime = float(times["mtime"]), float(times["ctime"])
    if not right_at < ctime <= time.time():
        return None
    was_written = right_at < mtime <= ctime
    if times["content"]:
        # A later chmod moves only ctime. `mv` and `cp -p` bring an old mtime with them.
        return mtime if was_written else ctime
    # A write moves ctime too, which hides when the mode or the owner changed.
    return None if mtime == ctime else ctime


def _times(task: Task, last: Json, code: str) -> list[float]:
    if last.get("code") != code or task.host not in last["hosts"]:
        return []
    files = (part["file_times"] for part in task.parts if "file_times" in part)
    return sorted(filter(None, (_changed_at(each, last["at"]) for each in files)), reverse=True)


async def track(
    memory: Memory, tasks: Sequence[Task], redactor: Redactor, code: str
) -> dict[str, tuple[Edit, ...]]:
    """Return the times of the drifted files by address, and remember this check.

    `code` is a digest of the playbook's files and variables. Drift keeps the times it began with.
    """
    memo = (await memory.recall()).get(_LAST_CHECK)
    last = memo.data if memo else {"drifted": {}}
    drifted: dict[str, list[float]] = {}
    for task in changes.drifted(tasks):
        address = task.address(redactor)
        known = last["drifted"].get(address)
        drifted[address] = _times(task, last, code) if known is None else known
    hosts = sorted({task.host for task in tasks})
    await memory.remember(
        {_LAST_CHECK: {"at": time.time(), "code": code, "hosts": hosts, "drifted": drifted}}
    )
    return {
        address: tuple(Edit("", datetime.fromtimestamp(each, UTC)) for each in times)
        for address, times in drifted.items()
        if times
    }
