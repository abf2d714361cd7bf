"""Reports a playbook run as JSON lines, on a pipe that only driftgate reads."""

from __future__ import annotations

import functools
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import yaml
from ansible.plugins.callback import CallbackBase

_INLINE_VAULT = re.compile(rb"\$ANSIBLE_VAULT;[^\n]*\n(?:[ \t]*[0-9a-f]+[ \t\r]*(?:\n|\Z))+")
_KEPT = ("changed", "skipped", "msg", "stderr", "diff", "skip_reason", "skipped_reason", "censored")
# In a no_log task these say where and how, and not what.
_NOT_SECRET = {"dest", "path", "src", "mode", "owner", "group", "name", "state", "chdir"}
_LARGEST_VAULT = 2**22


def _emit(kind: str, **fields: Any) -> None:
    sys.stdout.write("\n" + json.dumps({"driftgate": kind, **fields}, default=str) + "\n")
    sys.stdout.flush()


def _watched(method: Callable[..., None]) -> Callable[..., None]:
    """Ansible only warns when a callback raises, and a lost result would read as no drift."""

    @functools.wraps(method)
    def watched(*args: Any, **kwargs: Any) -> None:
        try:
            method(*args, **kwargs)
        except Exception as error:
            _emit("broken", error=type(error).__name__)

    return watched


def _kept(result: Mapping[str, Any]) -> dict[str, Any]:
    items = [_kept(each) for each in result.get("results") or () if isinstance(each, Mapping)]
    return {"items": items, **{key: result[key] for key in _KEPT if key in result}}


def _files(top: str) -> Iterator[str]:
    yield top
    for folder, _, names in os.walk(top):
        yield from (os.path.join(folder, name) for name in names)  # noqa: PTH118


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "driftgate"

    @_watched
    def v2_playbook_on_start(self, playbook: Any) -> None:
        self._vault = playbook.get_loader()._vault
        self._roles: set[str] = set()
        with open(os.environ["DRIFTGATE_FILES"], encoding="utf-8") as listing:  # noqa: PTH123
            for path in json.load(listing):
                self._open_vaults(path)

    @_watched
    def v2_playbook_on_play_start(self, play: Any) -> None:
        self._play = play
        _emit("play", groups=list(play.get_variable_manager()._inventory.groups))

    def _open_vaults(self, path: str) -> None:
        """Tell driftgate what the vaults hold, so that it can hide those values anywhere."""
        try:
            with open(path, "rb") as file:  # noqa: PTH123
                data = file.read(_LARGEST_VAULT)
        except OSError:
            return
        for found in _INLINE_VAULT.finditer(data):
            try:
                sealed = b"\n".join(line.strip() for line in found[0].splitlines())
                text = self._vault.decrypt(sealed).decode(errors="replace")
            except Exception:
                # Without its password, the playbook can't use it either.
                continue
            try:
                variables = yaml.load(text, yaml.BaseLoader) if found.start() == 0 else None
            except yaml.YAMLError:
                variables = None
            _emit("secret", value=variables if isinstance(variables, dict) else text)

    def _no_log_values(self, host: Any, task: Any) -> None:
        arguments = str([value for key, value in task.args.items() if key not in _NOT_SECRET])
        names = set(re.findall(r"\{\{[\s(]*(\w+)\s*(?![\w.\[(])", arguments))
        variables = self._play.get_variable_manager().get_vars(self._play, host, task)
        values = [variables[name] for name in names if isinstance(variables.get(name), str)]
        _emit("secret", value=[value for value in values if not value.startswith("/")])

    @_watched
    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        role = getattr(task._role, "_role_path", None)
        if role and role not in self._roles:
            self._roles.add(role)
            for path in _files(role):
                self._open_vaults(path)
        if task.no_log:
            self._no_log_values(host, task)
        _emit(
            "start",
            host=host.name,
            where=[host.vars.get(f"ansible_{key}") for key in ("host", "port", "connection")],
            task=task._uuid,
            name=task.get_name(),
            action=task.action,
            handler=type(task).__name__ == "Handler",
            really_runs=task.check_mode is False,
            when=[str(each) for each in task.when or ()],
            register=task.register,
            notify=task.notify,
            code=[(task.get_path() or "").rpartition(":")[0], role],
        )

    @_watched
    def _report(self, status: str, result: Any) -> None:
        task = result._task
        _emit(
            "result",
            host=result._host.name,
            task=task._uuid,
            status=status,
            delegate=task.delegate_to,
            **_kept(result._result),
        )

    def v2_runner_on_ok(self, result: Any) -> None:
        self._report("ok", result)

    def v2_runner_on_skipped(self, result: Any) -> None:
        self._report("skipped", result)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._report("ignored" if ignore_errors else "failed", result)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._report("unreachable", result)

    @_watched
    def v2_playbook_on_stats(self, stats: Any) -> None:
        _emit("end", failed=[host for host in stats.processed if stats.summarize(host)["failures"]])
