"""Describing a task that would change something as a `Change` that people can read."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from driftgate_adapters.backends._shared.diff import Differ
from driftgate_adapters.backends.ansible import lines, removals
from driftgate_adapters.backends.ansible.report import Json, Task, diffs_of
from driftgate_core.digest import Digester
from driftgate_core.model.plan import Action, Cause, Change, Diff
from driftgate_core.redaction import Redactor
from driftgate_core.text import one_line, some

_NO_DIFF_REASONS = {
    "src_binary": "binary",
    "dst_binary": "binary",
    "src_larger": "too large to compare",
    "dst_larger": "too large to compare",
}


def drifted(tasks: Iterable[Task]) -> list[Task]:
    return [
        task
        for task in tasks
        if task.changed and not task.start["handler"] and not task.bookkeeping
    ]


def findings(tasks: Iterable[Task]) -> list[Task]:
    """Return the drifted tasks that call for a fix. An ignored one only runs along with them."""
    return [task for task in drifted(tasks) if not task.is_ignored]


def _changed_parts(task: Task) -> list[Json]:
    """Return the results that report a change. Unchanged loop items have a diff too."""
    return [part for part in task.parts if part.get("changed")]


def _raw_diffs(task: Task) -> list[Json]:
    return [diff for part in _changed_parts(task) for diff in diffs_of(part)]


def _permissions(task: Task) -> list[str]:
    """Return the mode, owner and group that the task sets but its diff doesn't show.

    Once a file's content differs, check mode doesn't compare these.
    """
    found = []
    for part in _changed_parts(task):
        shown = {
            key
            for diff in diffs_of(part)
            if isinstance(diff.get("after"), dict)
            for key in diff["after"]
        }
        for key in ("mode", "owner", "group"):
            if key not in shown and (value := part["given"].get(key)) is not None:
                # YAML reads an unquoted 0644 as a number.
                octal = key == "mode" and isinstance(value, int)
                found.append(f"{key} {value:04o}" if octal else f"{key} {value}")
    return list(dict.fromkeys(found))


def _without_times(side: Any) -> Any:
    """Replace the times in a diff, where `state: touch` puts the time of the check."""
    if not isinstance(side, dict):
        return side
    return {key: "(now)" if key in ("atime", "mtime") else value for key, value in side.items()}


def _may_vary(task: Task) -> bool:
    """Whether its values may differ from the reviewed ones. What a fix removes never may."""
    return task.is_ignored and not removals.removes(task)


def digest_values(task: Task, *sides: str) -> Any:
    """Return what a digest covers of a task. Diff headers are left out: they name temp files."""
    values = [
        [_without_times(diff.get(side)) for side in (*sides, "prepared")]
        for diff in ([] if _may_vary(task) else _raw_diffs(task))
    ]
    return [task.host, task.name, task.delegates, values, _permissions(task)]


def describe(task: Task, redactor: Redactor, digest: Digester) -> Change:
    raw = _raw_diffs(task)
    notes = ["a guess: it uses a value that only the apply will know"] if task.guessed else []
    action, verb = Action.UPDATE, ""
    if removals.removes(task):
        action, verb = Action.DELETE, "" if removals.loses_data(task) else "remove"
        notes.insert(0, removals.note(task, redactor))
    if _may_vary(task):
        notes.append("ignored, but it runs, maybe with other values")
    if permissions := _permissions(task):
        notes.append(f"sets {redactor.text(', '.join(permissions))}")
    notes += [
        reason for key, reason in _NO_DIFF_REASONS.items() if any(key in diff for diff in raw)
    ]
    if any("censored" in part for part in task.parts):
        notes.append("hidden by no_log")
    elif task.is_check:
        notes.append("a check: its changed_when is true")
    elif not raw:
        notes.append("Ansible gives no detail")
    if task.start["really_runs"]:
        notes.append("it has check_mode: false, so the scan really ran it")
    if task.start["never_runs"]:
        notes.append("it has check_mode: true, so an apply won't change it")
    if task.delegates:
        notes.append(f"on {redactor.text(some(task.delegates))}")
    return Change(
        address=task.address(redactor),
        action=action,
        cause=Cause.UNKNOWN,
        fingerprint=digest(digest_values(task, "after")),
        diffs=tuple(
            diff
            for part in _changed_parts(task)
            for each in diffs_of(part)
            for diff in _diffs(each, part["given"], redactor)
        ),
        note=one_line("; ".join(dict.fromkeys(notes))),
        verb=verb,
    )


def _diffs(diff: Json, given: Json, redactor: Redactor) -> Iterator[Diff]:
    before, after = diff.get("before"), diff.get("after")
    if isinstance(before, dict) or isinstance(after, dict):
        path = next(
            (side.get("path") for side in (after, before) if side and isinstance(side, dict)), None
        )
        for each in Differ(redactor).between(before or {}, after or {}):
            name = f"{_file_name(path, redactor)} {each.path}" if path else each.path
            yield replace(each, path=name)
    elif isinstance(before, str) and isinstance(after, str) and before != after:
        name = _file_name(diff.get("before_header") or _new_file(diff, given), redactor)
        yield from lines.between(name, before, after, redactor)
    yield from lines.prepared(str(diff.get("prepared") or ""), redactor)


def _new_file(diff: Json, given: Json) -> str:
    """Return the name of a file that doesn't exist yet.

    Its diff has only the source's header, which for a vault or a template is a temporary file.
    """
    header, dest = str(diff.get("after_header") or ""), str(given.get("dest", ""))
    if dest and (not header or "/ansible-local-" in header):
        return str(given.get("src", header)) if dest.endswith("/") else dest
    return header


def _file_name(header: object, redactor: Redactor) -> str:
    name = str(header or "content").removesuffix(" (content)").rpartition("/")[2]
    return one_line(redactor.name(name))
