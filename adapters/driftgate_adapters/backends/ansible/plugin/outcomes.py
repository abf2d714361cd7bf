"""What Ansible knows about a result and doesn't tell a callback.

`failed_when` overwrites a failure, and `no_log` hides why a task was skipped and what it notified.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from ansible.executor.task_executor import TaskExecutor
from ansible.executor.task_result import _RawTaskResult

# Ansible keeps keys with this prefix out of registered variables.
_FAILED = "_ansible_driftgate_failed"


def _recording_failure(run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run)
    def recording(*args: Any, **kwargs: Any) -> Any:
        result = run(*args, **kwargs)
        if isinstance(result, dict) and result.get("failed", result.get("rc", 0) not in (0, "0")):
            result[_FAILED] = True
        return result

    return recording


def install() -> None:
    """Patch Ansible to keep these details. Workers are forked, so they get the patches too."""
    get_action = TaskExecutor._get_action_handler_with_module_context
    clean = _RawTaskResult.as_callback_task_result

    def get_recording_action(*args: Any, **kwargs: Any) -> Any:
        action, context = get_action(*args, **kwargs)
        action.run = _recording_failure(action.run)
        return action, context

    def clean_with_original(self: Any) -> Any:
        cleaned = clean(self)
        cleaned.driftgate_original = self._return_data
        return cleaned

    TaskExecutor._get_action_handler_with_module_context = get_recording_action
    TaskExecutor._poll_async_result = _recording_failure(TaskExecutor._poll_async_result)
    _RawTaskResult.as_callback_task_result = clean_with_original


def _only_refreshes(original: Mapping[str, Any]) -> bool:
    """Whether it is `apt` with only `update_cache`. Check mode always calls that a change."""
    given = original.get("invocation")
    args = given.get("module_args") if isinstance(given, Mapping) else None
    if not (original.get("cache_updated") and isinstance(args, Mapping)):
        return False
    return "package" in args and not any(args.get(key) for key in ("package", "upgrade", "deb"))


def of(original: Mapping[str, Any]) -> dict[str, bool]:
    """Return a result's failure and skip flags. They are safe to report for a `no_log` task."""
    flags = {key: True for key in ("skipped", "skip_reason", "skipped_reason") if original.get(key)}
    flags |= {"refreshes": True} if _only_refreshes(original) else {}
    return {"excused": bool(original.get("failed") or original.get(_FAILED)), **flags}


def topics(original: Mapping[str, Any]) -> list[str]:
    """The task's `notify`, filled in for each item."""
    items = original.get("results")
    parts = [original, *(items if isinstance(items, list) else ())]
    return [
        topic
        for part in parts
        if isinstance(part, Mapping)
        for topic in part.get("_ansible_notify") or ()
    ]
