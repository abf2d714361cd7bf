"""The variables that a task depends on, directly or through other variables and templates.

Nothing is templated here, so a doubtful name counts as read.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

_EXPRESSION = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.S)
_TEMPLATE = re.compile(r"[\w./*-]+\.j2\b")
_NOT_FOLLOWED = {"hostvars", "groups", "vars", "ansible_facts"}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _texts(item)


def _names(text: str) -> Iterator[str]:
    for expression in _EXPRESSION.findall(text):
        # What follows a dot is a variable only in the likes of `hostvars.db.version`.
        indirect = re.search(r"vars\b|ansible_facts", expression)
        yield from re.findall(r"\w+" if indirect else r"(?<![.\w])\w+", expression)


@functools.cache
def _templates(name: str, *folders: str) -> list[str]:
    """The text of each template that the name may mean. A `*` stands for a computed part."""
    name = re.sub(r"\*+", "*", name)
    paths = [Path(folder, name.removeprefix("*/")) for folder in folders]
    paths = [match for path in paths for match in path.parent.glob(path.name)]
    paths += [
        match for folder in folders for match in Path(folder, "templates").rglob(Path(name).name)
    ]
    return [path.read_text(encoding="utf-8", errors="replace") for path in paths if path.is_file()]


def _deciding_args(task: Any) -> Mapping[str, Any]:
    """Leave out a link's `force: "{{ ansible_check_mode }}"`, a common way to get past a check.

    A link that is right is left alone whatever `force` says.
    """
    names = set(_names(str(task.args.get("force"))))
    if task.action.rpartition(".")[2] == "file" and names == {"ansible_check_mode"}:
        return {key: value for key, value in task.args.items() if key != "force"}
    return dict(task.args)


def of(task: Any, variables: Mapping[str, Any]) -> list[str]:
    asserted = task.args.get("that") if task.action.endswith("assert") else None
    conditions = [f"{{{{ {each} }}}}" for each in _texts([task.when, asserted])]
    # There, the name that the task registers means its own result.
    verdicts = re.sub(
        rf"\b{re.escape(task.register or '_')}\b", "", " ".join(_texts(task.changed_when))
    )
    conditions.append(f"{{{{ {verdicts} }}}}")
    written = [_deciding_args(task), task.vars, task.environment, task.delegate_to, conditions]
    parent = task
    while parent:
        # An include's loop gives its tasks their `item`.
        written.append(getattr(parent, "loop", None))
        parent = parent._parent
    folders = task.get_search_path()
    renders = task.action.endswith("template")
    source = str(task.args.get("src", "")) if renders else ""
    pending = list(_texts(written))
    if Path(source).name and "{" not in source:
        pending += _templates(source, *folders)
    names, done = set[str](), set[str]()
    while pending:
        if (text := pending.pop()) in done:
            continue
        done.add(text)
        for name in set(_names(text)) - names:
            names.add(name)
            pending += () if name in _NOT_FOLLOWED else _texts(variables.get(name))
        renders = renders or "template" in text
        if renders and ".j2" in text:
            quoted = " ".join(_EXPRESSION.findall(text))
            for name in _TEMPLATE.findall(f"{_EXPRESSION.sub('*', text)} {quoted}"):
                pending += _templates(name, *folders)
    return sorted(names)
