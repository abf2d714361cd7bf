"""Reports a playbook run as JSON lines, on a pipe that only driftgate reads."""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.inventory.manager import split_host_pattern
from ansible.plugins.callback import CallbackBase

_MESSAGE_KEYS = ("censored", "msg", "stderr", "reason")
_KEPT = ("changed", "diff", *_MESSAGE_KEYS)
_UPLOADS = ("copy", "unarchive", "synchronize")
_ARGUMENTS = ("src", "dest", "mode", "owner", "group", "path", "name")
_CHANGED = re.compile(r"""(\w+)(?:\.changed\b|\[["']changed["']\]|\s+is\s+changed?\b)""")


def _load_module(name: str) -> Any:
    """Load a module of the plugin. Ansible loads this file by path, so it can't import them."""
    path = Path(__file__).parents[1] / f"{name}.py"
    spec: Any = importlib.util.spec_from_file_location(f"driftgate_{name}", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _emit(kind: str, **fields: Any) -> None:
    sys.stdout.write("\n" + json.dumps({"driftgate": kind, **fields}, default=str) + "\n")
    sys.stdout.flush()


def _reporting_errors(method: Callable[..., None]) -> Callable[..., None]:
    """Report a callback's exception. Ansible only warns, and a lost result would hide drift."""

    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        try:
            method(*args, **kwargs)
        except Exception as error:
            _emit("broken", error=type(error).__name__)

    return wrapper


def _module_args(result: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the module's arguments. Unlike the task's, they are filled in, and for each item."""
    given = result.get("invocation")
    return given.get("module_args", given) if isinstance(given, Mapping) else {}


def _is_false(conditions: list[Any]) -> bool:
    return any(str(each).strip().lower() in ("false", "no") for each in conditions)


def _failed_when_reads_result(task: Any) -> bool:
    """Whether its `failed_when` says what a failure is, and doesn't just let all of them pass."""
    names = re.findall(r"\w+", " ".join(map(str, task.failed_when)))
    return task.register in names and not _is_false(task.failed_when)


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "driftgate"

    @_reporting_errors
    def v2_playbook_on_start(self, playbook: Any) -> None:
        loader = playbook.get_loader()
        self._secrets = _load_module("secrets").Secrets(loader._vault, _emit)
        self._reads = _load_module("reads").of
        self._outcomes = _load_module("outcomes")
        self._outcomes.install()
        self._file_times = _load_module("file_times")
        self._file_times.install()
        _load_module("stamps").install()
        self._lookups = _load_module("lookups")
        self._lookups.install(_emit)
        missing = _load_module("missing")
        self._missing, self._awaited = missing.Missing(), missing.of
        self._missing.install()
        self._removals = _load_module("removals")
        self._handlers_of = _load_module("handlers").Handlers
        given = json.loads(Path(os.environ["DRIFTGATE_RUN"]).read_bytes())
        self._names = _load_module("names").Names(given["key"], playbook.get_plays())
        _load_module("batches").Batches(playbook, self._names, given, _emit).install()
        if given.get("tags"):
            _load_module("tags").install(given["tags"], _emit)
        self._undone = given["undone"]
        self._play: Any = None
        self._batch = 0
        self._code: set[str] = set()
        self._ending_metas: set[tuple[str, str]] = set()
        self._delegates: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for path in given["files"]:
            self._secrets.in_file(path)
        self._report_files(constants.CONFIG_FILE, *loader._FILE_CACHE)
        load = loader.load_from_file

        # No callback tells of vars_files, group_vars or host_vars, which can be anywhere.
        def load_from_file(file_name: str, *args: Any, **kwargs: Any) -> Any:
            self._report_files(loader.path_dwim(file_name))
            return load(file_name, *args, **kwargs)

        loader.load_from_file = load_from_file

    def _report_files(self, *paths: str | None) -> None:
        for path in {str(each) for each in paths if each} - self._code:
            self._code.add(path)
            _emit("code", path=path)
            for each in (path, *Path(path).rglob("*")):
                self._secrets.in_file(str(each))

    def _hosts(self, pattern: Any, **options: bool) -> Any:
        """Return matching hosts, uncached: Ansible's cache mixes patterns, limits and batches."""
        self._inventory.clear_caches()
        hosts = self._inventory.get_hosts(pattern, **options)
        self._inventory.clear_caches()
        return hosts

    @_reporting_errors
    def v2_playbook_on_play_start(self, play: Any) -> None:
        self._inventory = inventory = play.get_variable_manager()._inventory
        if self._play is None:
            self._report_files(*(each for each in inventory._sources if "," not in each))
            hosts = self._hosts(["all", "localhost"], ignore_restrictions=True)
            _emit(
                "inventory",
                hosts=[host.name for host in hosts if not host.implicit],
                implicit=[host.name for host in hosts if host.implicit],
                groups=list(inventory.groups),
                empty=[name for name, group in inventory.groups.items() if not group.get_hosts()],
            )
            within = {host.name for host in hosts}
            for name, members in inventory.get_groups_dict().items():
                _emit("group", name=name, hosts=sorted(within.intersection(members)))
        # Each batch of a `serial` play starts it again.
        if self._play is None or self._play._uuid != play._uuid:
            _emit(
                "play",
                play=self._names.plays[play._uuid],
                name=str(play.get_name()),
                hosts=self._matching(play.hosts),
                lost=[
                    term for term in split_host_pattern(play.hosts) if self._matches_no_host(term)
                ],
            )
        self._play = play
        self._batch += 1
        self._handlers = self._handlers_of(play, self._names, self._undone, _emit)

    def _matching(self, pattern: Any) -> list[str]:
        hosts = self._hosts(pattern, ignore_limits=True, ignore_restrictions=True)
        return [host.name for host in hosts]

    def _matches_no_host(self, term: str) -> bool:
        name = term.lstrip("!&")
        # An empty group is the usual way to exclude nobody.
        excludes_nobody = term.startswith("!") and name in self._inventory.groups
        return bool(name) and not excludes_nobody and not self._matching([name])

    @_reporting_errors
    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        """Report a `meta` that ends the play. No other callback does, and later tasks go unseen."""
        if task.action.endswith("meta") and str(task.args.get("_raw_params")).startswith("end_"):
            for host in self._inventory.get_hosts(self._play.hosts):
                if (key := (host.name, task._uuid)) not in self._ending_metas:
                    self._ending_metas.add(key)
                    self._started(host, task, ends=True)

    @_reporting_errors
    def v2_playbook_on_handler_task_start(self, task: Any) -> None:
        """Report a handler that is a `meta`, such as `reset_connection`. No other callback does."""
        if task.action.endswith("meta"):
            for host in task.notified_hosts:
                self._started(host, task)
                bare = self._result_fields(task, {}, {})
                self._ended(host.name, task._uuid, "ok", delegates=[], notifies=[], **bare)

    @_reporting_errors
    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        if self._handlers.is_added_task(task):
            return
        source = (task.get_path() or "").rpartition(":")[0]
        self._report_files(source, getattr(task._role, "_role_path", None))
        self._started(host, task)

    def _started(self, host: Any, task: Any, ends: bool = False) -> None:
        variables = self._play.get_variable_manager().get_vars(self._play, host, task)
        self._secrets.in_task(self._play, host, task, variables)
        names, is_handler = self._names, type(task).__name__.startswith("Handler")
        start = {
            "host": host.name,
            "where": [host.vars.get(f"ansible_{key}") for key in ("host", "port", "connection")],
            "play": names.plays[self._play._uuid],
            "batch": self._batch,
            "task": task._uuid,
            "name": names.task(task),
            "label": names.label(task),
            "subject": names.subject(self._play, task),
            "includes": names.includes(task),
            "action": task.action,
            "handler": is_handler,
            "handles": self._handlers.started(host, task) if is_handler else [],
            "ends": ends,
            "run_once": bool(task.run_once),
            "really_runs": task.check_mode is False,
            "never_runs": names.as_written(task).get("check_mode") is True,
            "own_verdict": bool(task.changed_when),
            "never_changes": _is_false(task.changed_when),
            "judges": _failed_when_reads_result(task),
            "follows": _CHANGED.findall(" ".join(map(str, task.when))),
            "reads": self._reads(task, variables),
            "sets": [task.register, *(task.args if task.action.endswith("set_fact") else ())],
            "shares": bool(task.run_once or task.delegate_facts),
            "notify": task.notify,
            "notifies": self._handlers.notified_by(task.notify),
        }
        self._missing.started(host.name, task._uuid, start)
        _emit("start", **start)

    @_reporting_errors
    def _note_delegate(self, result: Any) -> None:
        """Record a delegate. A loop can have several, and its last result names one at most."""
        delegate = result.task.delegate_to
        if delegate and "{{" not in delegate:
            self._delegates[result.host.name, result.task._uuid].add(str(delegate))

    def v2_runner_item_on_ok(self, result: Any) -> None:
        self._note_delegate(result)

    v2_runner_item_on_skipped = v2_runner_item_on_failed = v2_runner_item_on_ok

    def _result_fields(
        self, task: Any, result: Mapping[str, Any], original: Mapping[str, Any]
    ) -> dict[str, Any]:
        results = result.get("results")
        items = zip(results, original["results"], strict=True) if isinstance(results, list) else ()
        given, arguments = _module_args(result), {**task.args, **_module_args(original)}
        # A diff shows nothing of a binary or large file, and it can be anywhere.
        if original.get("changed") and task.action.endswith(_UPLOADS):
            sources = (
                () if arguments.get("remote_src") else (task.args.get("src"), arguments.get("src"))
            )
            self._report_files(
                *(
                    source
                    for source in map(str, sources)
                    if source.startswith("/") and Path(source).exists()
                )
            )
        return {
            "given": {key: given[key] for key in _ARGUMENTS if given.get(key) is not None},
            "items": [
                self._result_fields(task, *pair) for pair in items if isinstance(pair[0], Mapping)
            ],
            "removes": self._removals.of(task.action, arguments, original),
            "item": self._names.item(original),
            **self._outcomes.of(original),
            **self._file_times.of(original),
            **self._awaited(original),
            **{key: result[key] for key in _KEPT if key in result},
        }

    def _ended(self, host: str, task: str, status: str, **fields: Any) -> None:
        _emit("result", host=host, task=task, status=status, **fields)

    @_reporting_errors
    def _report(self, status: str, result: Any) -> None:
        host, task, original = result.host.name, result.task._uuid, result.driftgate_original
        self._missing.ended(host, task, original)
        for lookup in self._lookups.of(original):
            _emit("lookup", **lookup)
        if status in ("ok", "skipped", "ignored"):
            self._handlers.notify_after(result.host, result.task)
        if self._handlers.is_added_task(result.task):
            return
        self._report_files(*result.result.get("ansible_included_var_files", ()))
        self._note_delegate(result)
        self._ended(
            host,
            task,
            status,
            delegates=sorted(self._delegates.pop((host, task), ())),
            notifies=self._handlers.notified_by(self._outcomes.topics(original)),
            **self._result_fields(result.task, result.result, original),
        )

    def v2_runner_on_ok(self, result: Any) -> None:
        self._report("ok", result)

    def v2_runner_on_skipped(self, result: Any) -> None:
        self._report("skipped", result)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._report("ignored" if ignore_errors else "failed", result)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._report("unreachable", result)

    @_reporting_errors
    def v2_playbook_on_stats(self, stats: Any) -> None:
        _emit("end", failed=[host for host in stats.processed if stats.summarize(host)["failures"]])
