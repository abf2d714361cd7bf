"""Asking a host when a file last changed, right after a check has found that the file differs."""

from __future__ import annotations

import functools
import re
import shlex
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ansible.executor.task_executor import TaskExecutor

# Ansible keeps keys with this prefix out of registered variables.
_TIMES = "_ansible_driftgate_file_times"
_MODULES = ("copy", "template", "file", "lineinfile", "blockinfile", "replace", "ini_file")
_NO_TEXT = {"dst_binary", "dst_larger", "src_binary", "src_larger"}
# GNU and BusyBox take the first form of `stat`, and the BSDs and macOS the second.
_COMMAND = (
    "test -f {0} && times=$(stat -L -c '%.9Y %.9Z' {0} || stat -L -f '%Fm %Fc' {0}) "
    '&& echo "times: $times $(date +%s.%N)"'
)
# Where `date` has no %N, the match ends after the whole seconds.
_ANSWER = re.compile("times:" + r" (\d{1,11}(?:[.,]\d+)?)" * 3)


def _content_differs(diffs: list[Mapping[str, Any]]) -> bool:
    return any(
        diff.keys() & _NO_TEXT
        or (isinstance(diff.get("before"), str) and diff["before"] != diff.get("after"))
        for diff in diffs
    )


def _path(diffs: list[Mapping[str, Any]], args: Mapping[str, Any]) -> str:
    """Return the file's path. A diff has it even where `dest` names only the folder."""
    headers = (str(diff.get("before_header", "")).removesuffix(" (content)") for diff in diffs)
    given = (str(args.get(key, "")) for key in ("dest", "path", "name"))
    paths = (path for path in (*headers, *given) if not path.endswith(" (file attributes)"))
    return next((path for path in paths if path.startswith("/")), "")


def _run(action: Any, script: str) -> str:
    """Run it as the task's module ran: a host may refuse a terminal, or its sudo may need one."""
    if action._is_pipelining_enabled("new"):
        answer = action._low_level_execute_command("/bin/sh", in_data=f"{script}\n".encode())
    else:
        answer = action._low_level_execute_command(script)
    return str(answer["stdout"])


def _ask(action: Any, result: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the file's times by this machine's clock. The host's may be off, so it gives ages."""
    task = action._task
    found = result["diff"] if isinstance(result.get("diff"), list) else [result.get("diff")]
    diffs = [diff for diff in found if isinstance(diff, Mapping)]
    # One more command could make a task overrun its timeout, and so fail.
    if task.timeout or not (path := _path(diffs, task.args)):
        return None
    # Taken first, so that a slow answer can make a write seem older but never newer.
    asked_at = time.time()
    if not (numbers := _ANSWER.search(_run(action, _COMMAND.format(shlex.quote(path))))):
        return None
    mtime, ctime, now = (float(each.replace(",", ".")) for each in numbers.groups())
    if ctime > now + 1:
        # The host's clock has been set back, or the file server has another.
        return None
    offset = asked_at - now
    return {"mtime": mtime + offset, "ctime": ctime + offset, "content": _content_differs(diffs)}


def _with_times(action: Any, run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run)
    def run_and_ask(*args: Any, **kwargs: Any) -> Any:
        result = run(*args, **kwargs)
        # No time is worth a failed scan.
        with suppress(Exception):
            if result.get("changed") and (times := _ask(action, result)):
                result[_TIMES] = times
        return result

    return run_and_ask


def install() -> None:
    """Patch Ansible to ask over the task's own connection, with its own `become`."""
    get_action = TaskExecutor._get_action_handler_with_module_context

    def get_asking_action(*args: Any, **kwargs: Any) -> Any:
        action, context = get_action(*args, **kwargs)
        if action._task.check_mode and action._task.action.rpartition(".")[2] in _MODULES:
            action.run = _with_times(action, action.run)
        return action, context

    TaskExecutor._get_action_handler_with_module_context = get_asking_action


def of(original: Mapping[str, Any]) -> dict[str, Any]:
    return {"file_times": original[_TIMES]} if _TIMES in original else {}
