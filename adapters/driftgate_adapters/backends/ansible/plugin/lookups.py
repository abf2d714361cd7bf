"""Recording what each lookup returns, since the value may never be in a variable."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ansible.executor.task_executor import TaskExecutor
from ansible.plugins.loader import lookup_loader

# Ansible keeps keys with this prefix out of registered variables.
_LOOKED_UP = "_ansible_driftgate_looked_up"
# These rearrange what the playbook has already, or give names of files, hosts and settings.
_FETCH_NOTHING = {
    *("cartesian", "dependent", "dict", "flattened", "indexed_items", "items", "list", "nested"),
    *("random_choice", "sequence", "subelements", "together", "merge_variables"),
    *("template", "vars", "varnames", "config", "inventory_hostnames"),
    *("fileglob", "filetree", "first_found", "collection_version", "dig"),
}


def _plain(value: Any) -> Any:
    """Convert a value to built-in types. Not all of Ansible's can be sent between processes."""
    if isinstance(value, Mapping):
        return {_plain(str(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or isinstance(value, bool):
        return None
    return str(value).encode(errors="replace").decode()


def install(emit: Callable[..., None]) -> None:
    """Patch Ansible to report lookups. A forked worker can send them only with its result."""
    main, found = os.getpid(), list[dict[str, Any]]()
    get, run_task = lookup_loader.get, TaskExecutor.run

    def recording(name: str, run: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(run)
        def recorded(terms: Any, *args: Any, **kwargs: Any) -> Any:
            values = run(terms, *args, **kwargs)
            event = {"plugin": name, "terms": _plain(terms), "value": _plain(values)}
            if os.getpid() == main:
                emit("lookup", **event)
            else:
                found.append(event)
            return values

        return recorded

    def get_recording(name: str, *args: Any, **kwargs: Any) -> Any:
        plugin, short_name = get(name, *args, **kwargs), _plain(name).rpartition(".")[2]
        if plugin and not kwargs.get("class_only") and short_name not in _FETCH_NOTHING:
            plugin.run = recording(short_name, plugin.run)
        return plugin

    def run_and_attach(self: Any) -> Any:
        result = run_task(self)
        if found:
            result[_LOOKED_UP] = found
        return result

    lookup_loader.get, TaskExecutor.run = get_recording, run_and_attach


def of(original: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    yield from original.get(_LOOKED_UP, ())
