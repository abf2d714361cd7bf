"""A task that would change something, as a change that people can read."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from driftgate_adapters.infra.ansible.report import Json, Task
from driftgate_adapters.infra.diff import Differ
from driftgate_core.digest import Digester
from driftgate_core.model.plan import Action, Cause, Change, Diff
from driftgate_core.redaction import HIDDEN, Redactor, is_secret_name
from driftgate_core.text import one_line

_UNSHOWN = {
    "src_binary": "binary",
    "dst_binary": "binary",
    "src_larger": "too large to compare",
    "dst_larger": "too large to compare",
}


def _raw_diffs(task: Task) -> list[Json]:
    """Unchanged items have a diff too, and a diff is one mapping or a list of them."""
    found: list[Any] = []
    for part in task.parts:
        if part.get("changed"):
            found += part["diff"] if isinstance(part.get("diff"), list) else [part.get("diff")]
    return [diff for diff in found if isinstance(diff, dict) and diff]


def material(task: Task, *sides: str) -> Any:
    """What a digest covers of a task. Headers are left out, since they name temporary files."""
    values = [[diff.get(side) for side in (*sides, "prepared")] for diff in _raw_diffs(task)]
    return [task.host, task.name, task.result.get("delegate"), values]


def describe(task: Task, redactor: Redactor, digest: Digester) -> Change:
    raw = _raw_diffs(task)
    notes = [words for key, words in _UNSHOWN.items() if any(key in diff for diff in raw)]
    if any("censored" in part for part in task.parts):
        notes.append("hidden by no_log")
    elif not raw:
        notes.append("Ansible gives no detail")
    if task.start["really_runs"]:
        notes.append("it has check_mode: false, so the scan really ran it")
    if delegate := task.result.get("delegate"):
        notes.append(f"on {redactor.text(str(delegate))}")
    return Change(
        address=task.address(redactor),
        action=Action.UPDATE,
        cause=Cause.UNKNOWN,
        fingerprint=digest(material(task, "after")),
        diffs=tuple(diff for each in raw for diff in _diffs(each, redactor)),
        note=one_line("; ".join(dict.fromkeys(notes))),
    )


def _diffs(diff: Json, redactor: Redactor) -> Iterator[Diff]:
    before, after = diff.get("before"), diff.get("after")
    if isinstance(before, dict) or isinstance(after, dict):
        path = (after or before or {}).get("path")
        for each in Differ(redactor).between(before or {}, after or {}):
            name = f"{_file_name(path, redactor)} {each.path}" if path else each.path
            yield replace(each, path=name)
    elif isinstance(before, str) and isinstance(after, str) and before != after:
        name = _file_name(diff.get("before_header"), redactor)
        yield from _lines(name, before.splitlines(), after.splitlines(), redactor)
    prepared = str(diff.get("prepared") or "").splitlines()
    yield from (Diff("", None, _shown(line, redactor, False)) for line in prepared if line.strip())


def _file_name(header: object, redactor: Redactor) -> str:
    name = str(header or "content").removesuffix(" (content)").rpartition("/")[2]
    return one_line(redactor.text(name))


def _is_secret(line: str, redactor: Redactor) -> bool:
    names = re.findall(r"([\w.-]+)[\"']?\s*[:=]\s*\S", line) + line.split()[:-1][:1]
    return redactor.reveals(line) or any(map(is_secret_name, names))


def _shown(line: str, redactor: Redactor, hide: bool) -> str:
    return HIDDEN if hide or _is_secret(line, redactor) else one_line(line) or "(empty line)"


def _lines(name: str, before: list[str], after: list[str], redactor: Redactor) -> Iterator[Diff]:
    if before == after:
        yield Diff(name, None, "(only the line endings differ)")
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(
        None, before, after
    ).get_opcodes():
        if kind == "equal":
            continue
        # What stands where a secret belongs is an older or a hand-typed one.
        suspect = any(_is_secret(line, redactor) for line in after[new_start:new_end])
        for number in range(start, end):
            yield Diff(f"{name}:{number + 1}", _shown(before[number], redactor, suspect), None)
        for number in range(new_start, new_end):
            yield Diff(f"{name}:{number + 1}", None, _shown(after[number], redactor, False))
