"""Letting a check go on past a task that lacks something which an earlier task would create.

Check mode creates nothing, so an edit of a deleted file fails, and would end the host's check. Such
a task is reported as skipped, with the name of the task that it awaits. Other failures stand.
"""

from __future__ import annotations

import errno
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from ansible import context
from ansible.executor.task_executor import TaskExecutor

# Ansible keeps keys with this prefix out of registered variables.
_CREATES, _AWAITS = "_ansible_driftgate_creates", "_ansible_driftgate_awaits"
_NOTHING_THERE = "_ansible_driftgate_nothing_there"
_EDITORS = ("lineinfile", "blockinfile", "replace", "ini_file")
_WRITERS = ("copy", "template", "get_url", "assemble")
_UNPACKERS = ("unarchive", "git", "subversion", "synchronize")
_PACKAGES = ("package", "apt", "dnf", "dnf5", "yum", "zypper", "pacman", "apk", "pkgng", "pip")
_NO_PATH = re.compile(
    r"does not exist|is absent, cannot continue|must be an existing dir|not found"
    r"|no such file|failed to find required executable",
    re.I,
)
_NO_SERVICE = re.compile(r"could not find the requested service", re.I)
_NO_ACCOUNT = re.compile(r"failed to look ?up (user|group)|user must exist|group \S+ does no", re.I)
_NO_PACKAGE = re.compile(r"no package (matching )?\S+ (is )?(available|found)", re.I)
_UNDEFINED = re.compile(r"is undefined|has no attribute")
_ANY = "*"


def _module(task: Any) -> str:
    return str(task.action).rpartition(".")[2]


def _path(args: Mapping[str, Any]) -> str:
    return next((str(args[key]) for key in ("path", "dest", "name") if args.get(key)), "")


def _created(
    module: str, args: Mapping[str, Any], result: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """Yield the kind and the name of what a changed task would create.

    A "tree" is a path with anything below it. A "file" is written whole, unlike a "path".
    """
    path, state = _path(args), args.get("state")
    if state in ("absent", "removed"):
        return
    if args.get("creates"):
        yield "tree", str(args["creates"])
    if module in _WRITERS:
        yield "file", path
        # The destination may be a folder, and so may the source.
        if source := args.get("src") or args.get("url"):
            yield "tree", posixpath.join(path, posixpath.basename(str(source)))
    elif module in _UNPACKERS or (module == "file" and state in ("link", "hard")):
        yield "tree", path
    elif module in _EDITORS or (module == "file" and state in ("directory", "touch")):
        yield "path", path
    elif module in _PACKAGES:
        named = any(args.get(key) for key in ("name", "pkg", "package", "deb", "requirements"))
        if named and " 0 newly installed" not in str(result.get("stdout")):
            yield "package", ""
    elif module.endswith("_repository"):
        yield "repository", ""
    elif module in ("user", "group"):
        yield "account", path
        if module == "user":
            yield "tree", str(args.get("home") or f"/home/{path}")


def _provides(kind: str, created: str, needed: str) -> bool:
    if kind not in ("file", "path", "tree") or not created:
        return False
    made, wanted = (PurePosixPath(posixpath.normpath(each)) for each in (created, needed))
    if created.startswith("~") and needed.startswith("/"):
        # Only the host knows where the home folder is.
        return len(made.parts) > 1 and wanted.parts[1 - len(made.parts) :] == made.parts[1:]
    return made.is_relative_to(wanted) or (kind == "tree" and wanted.is_relative_to(made))


def _error(result: Mapping[str, Any]) -> str:
    message = " ".join(str(result.get(key) or "") for key in ("msg", "stderr"))
    if result.get("rc") == errno.ENOENT and "Error executing command" in message:
        return f"No such file: {str(result.get('cmd')).partition(' ')[0]}"
    return message


def _paths_in(message: str, args: Mapping[str, Any]) -> list[str]:
    """Return the paths that an error names. The arguments help with those that have spaces."""
    given = (str(args.get(key) or "") for key in ("path", "dest", "name", "src", "chdir"))
    named = {path for path in given if "/" in path and path in message}
    named.update(re.findall(r"(?<![\w./])/[^\s'\"():,]+", message))
    return [path for path in named if not any(path in other for other in named - {path})]


def _found_no_file(module: str, args: Mapping[str, Any], result: Mapping[str, Any]) -> bool:
    """Whether a task that removes a file or some lines had nothing to do, for lack of the file."""
    if result.get("changed") or args.get("state") != "absent":
        return False
    return module == "file" or (module in _EDITORS and "not present" in str(result.get("msg")))


def _starts_from_nothing(module: str, result: Mapping[str, Any]) -> bool:
    """Whether an edit's preview is that of an empty file."""
    diffs = result["diff"] if isinstance(result.get("diff"), list) else [result.get("diff")]
    is_empty = any(isinstance(diff, Mapping) and diff.get("before") == "" for diff in diffs[:1])
    return module in _EDITORS and bool(result.get("changed")) and is_empty


class Missing:
    """What the tasks so far would have created. Each worker is forked with a copy."""

    def __init__(self) -> None:
        # By host: the kind and the name of each thing, and the name of the task that creates it.
        self._pending: defaultdict[str, list[tuple[str, str, str]]] = defaultdict(list)
        # By host: the variables that a skipped task would have set, and the task that it awaits.
        self._unset: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._starts: dict[tuple[str, str], Mapping[str, Any]] = {}

    def install(self) -> None:
        """Patch Ansible, in a check only. In a real run every failure stands."""
        if not context.CLIARGS.get("check"):
            return
        execute = TaskExecutor._execute

        def execute_and_review(executor: Any, *args: Any, **kwargs: Any) -> Any:
            result = execute(executor, *args, **kwargs)
            # Arguments that couldn't be filled in may raise when read. The task's own error stands.
            with suppress(Exception):
                return self._review(executor._host.name, executor._task, result)
            return result

        TaskExecutor._execute = execute_and_review

    def started(self, host: str, task: str, start: Mapping[str, Any]) -> None:
        self._starts[host, task] = start

    def ended(self, host: str, task: str, result: Mapping[str, Any]) -> None:
        """Take over what a worker found, for the workers to come."""
        start, items = self._starts.pop((host, task), None), result.get("results")
        for part in (result, *(items if isinstance(items, list) else ())):
            if start is None or not isinstance(part, Mapping):
                continue
            self._add(part.get(_CREATES, ()), start["name"])
            if awaited := part.get(_AWAITS):
                names = [_ANY] if "include" in start["action"] else filter(None, start["sets"])
                self._unset[_ANY if start["shares"] else host] |= dict.fromkeys(names, awaited)

    def _add(self, created: Any, by: str) -> None:
        for host, kind, name in created:
            self._pending[host].append((kind, name, by))

    def _review(self, host: str, task: Any, result: dict[str, Any]) -> dict[str, Any]:
        start, module = self._starts[host, task._uuid], _module(task)
        where = str(task.delegate_to or host)
        if result.get("skipped") or result.get("unreachable") or start["never_runs"]:
            return result
        args = {**task.args, **result.get("invocation", {}).get("module_args", {})}
        awaited = None
        if result.get("failed"):
            # With `ignore_errors` the check goes on anyway, and later tasks may read the failure.
            message = "" if task.ignore_errors else _error(result)
            awaited = self._sets(host, start, message) or self._mends(where, args, message)
        elif _found_no_file(module, args, result):
            awaited = self._creates(where, [_path(args)]) or self._first(where, "package")
        elif _starts_from_nothing(module, result):
            awaited = self._creates(where, [_path(args)], kinds=("file",))
        if awaited and (result.get("failed") or task.check_mode):
            kept = ("invocation", "_ansible_no_log", "_ansible_notify", "_ansible_delegated_vars")
            skipped = {"changed": False, "failed": False, "skipped": True, _AWAITS: awaited}
            skipped[_NOTHING_THERE] = not result.get("failed")
            return {key: result[key] for key in kept if key in result} | skipped
        if result.get("changed") and not result.get("failed") and task.check_mode:
            result[_CREATES] = [[where, *each] for each in _created(module, args, result)]
            # The next item of a loop runs in this same worker.
            self._add(result[_CREATES], start["name"])
        return result

    def _first(self, host: str, wanted: str) -> str | None:
        return next((by for kind, _, by in self._pending[host] if kind == wanted), None)

    def _creates(
        self, host: str, paths: list[str], kinds: tuple[str, ...] = ("file", "path", "tree")
    ) -> str | None:
        for kind, name, by in self._pending[host]:
            if kind in kinds and any(_provides(kind, name, path) for path in paths):
                return by
        return None

    def _sets(self, host: str, start: Mapping[str, Any], message: str) -> str | None:
        """Return the awaited task, if the error is about a variable that a skip left unset."""
        unset = self._unset[_ANY] | self._unset[host] if _UNDEFINED.search(message) else {}
        return next((unset[name] for name in (*start["reads"], _ANY) if name in unset), None)

    def _mends(self, host: str, args: Mapping[str, Any], message: str) -> str | None:
        """Return the task that would create what the error says is missing.

        Check mode doesn't tell what a package holds, so it may be any file, service or account.
        """
        pending, package = self._pending[host], self._first(host, "package")
        if _NO_PACKAGE.search(message):
            return self._first(host, "repository")
        if _NO_SERVICE.search(message):
            service = PurePosixPath(_path(args)).stem
            units = (by for _, name, by in pending if name and PurePosixPath(name).stem == service)
            return next(units, package)
        if _NO_ACCOUNT.search(message):
            words = {*re.findall(r"[\w.-]+", message), args.get("user")}
            accounts = (by for kind, name, by in pending if kind == "account" and name in words)
            return next(accounts, package)
        if _NO_PATH.search(message):
            return self._creates(host, _paths_in(message, args)) or package
        return None


def of(original: Mapping[str, Any]) -> dict[str, str]:
    """Return the fields of a skipped result. A file that isn't there yet has no data to lose."""
    if _AWAITS not in original:
        return {}
    return {
        "awaits": str(original[_AWAITS]),
        **({"removes": ""} if original[_NOTHING_THERE] else {}),
    }
