"""Finding the secrets that a playbook uses, so that driftgate can hide them anywhere.

Nothing is templated here: a lookup can have effects, and would have them twice.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

_VAULT = re.compile(rb"\$ANSIBLE_VAULT;[^\n]*\n(?:[ \t]*[0-9a-f]+[ \t\r]*(?:\n|\Z))+")
_LARGEST_VAULT = 2**22
_SECRET_WORD = re.compile(
    r"(?:pass(?:word|wd|phrase)|_pass|_pwd?|secret(?:_?string)?|token|(?:api|private|secret|access)_?key"
    r"|key_base)(?:e?s)?\d*(?![a-z])"
)
# After a secret word, these name something about the secret, as in `password_length`.
_METADATA_WORD = re.compile(
    r"(file|filename|path|dir|directory|url|uri|endpoint|port|name|id|arn|type|header|length|len"
    r"|size|count|min|max|age|day|ttl|timeout|lifetime|expiry|expiration|policy|method|algorithm"
    r"|authentication|enabled|required|version|mode|owner|group|state)s?"
)
_BOOLEAN_WORDS = {"yes", "no", "true", "false", "on", "off", "none"}
# In a no_log task these say where and how, and not what.
_NOT_SECRET = {"dest", "path", "src", "mode", "owner", "group", "name", "state", "chdir"}
_OUTPUTS = ("stdout", "content", "json", "value", "secret", "data")
_NOT_SEARCHED = {"hostvars", "groups", "vars", "ansible_facts"}
_ANSIBLES_OWN = re.compile(r"inventory_\w+|group_names|groups|hostvars|ansible_(?!\w*pass)\w+")
_EXPRESSION = re.compile(r"\{\{(.*?)(?:\}\}|\Z)", re.S)
_JINJA = re.compile(r"\{\{.*?(?:\}\}|\Z)|\{%.*?(?:%\}|\Z)", re.S)
# A quoted string that can end up in an expression's value, unlike a lookup's argument.
_QUOTED = re.compile(r"""(?:\{\{|[~+]|\b(?:or|else|default\(|d\())\s*(['"])(.*?)\1""")
_SHORTEST_PART = 6
_REFERENCE = re.compile(r"""'[^']*'|"[^"]*"|([A-Za-z_]\w*(?:\.\w+|\[['"]?[\w-]+['"]?\])*)""")
_SETS_VARIABLES = ("set_fact", "include_vars")


@functools.cache
def _is_secret(name: str, inherited: bool = False) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    *before, rest = _SECRET_WORD.split(name)
    if before:
        return not any(map(_METADATA_WORD.fullmatch, rest.split("_")))
    return inherited and not (_METADATA_WORD.fullmatch(name) or name.endswith(("_file", "_path")))


def _leaves(value: Any, name: str = "", secret: bool = False) -> Iterator[tuple[str, Any, bool]]:
    """Each value with its name, and whether that name or one above it is a secret's."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            if key not in _NOT_SEARCHED:
                # Most of a registered result only says how the task went.
                inherited = secret and ("changed" not in value or key in (*_OUTPUTS, "results"))
                yield from _leaves(item, str(key), _is_secret(str(key), inherited))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, name, secret)
    elif value is not None and not isinstance(value, bool):
        yield name, value, secret


def _is_encrypted(value: Any) -> bool:
    return type(value).__name__ == "EncryptedString"


def _literals(template: str) -> list[str]:
    quoted = (text for tag in _JINJA.findall(template) for _, text in _QUOTED.findall(tag))
    return [
        part for part in (*_JINJA.split(template), *quoted) if len(part.strip()) >= _SHORTEST_PART
    ]


def _values(value: Any, variables: Mapping[str, Any], literals: bool = False) -> list[Any]:
    """The value or, where it is a template, those of the variables that it names."""

    def at(value: Any, steps: list[str], depth: int) -> Iterator[Any]:
        """Yield the values of the path `a.b.c`. A list yields each of its items, as in a loop."""
        if isinstance(value, list):
            for item in value:
                yield from at(item, steps, depth)
        elif isinstance(value, str) and _JINJA.search(value) and depth:
            yield from _literals(value) if literals else ()
            for expression in _EXPRESSION.findall(value):
                for reference in filter(None, _REFERENCE.findall(expression)):
                    path = re.findall(r"[\w-]+", reference)
                    if not _ANSIBLES_OWN.fullmatch(path[0]):
                        yield from at(variables, path + steps, depth - 1)
        elif steps and isinstance(value, Mapping):
            yield from at(value.get(steps[0]), steps[1:], depth)
        elif value is not None and not _is_encrypted(value):
            yield value

    return [
        found
        for found in at(value, [], depth=5)
        if found is value or not str(found).startswith("/")
    ]


class Secrets:
    def __init__(self, vault: Any, emit: Callable[..., None]) -> None:
        self._vault, self._emit = vault, emit
        self._done: set[object] = set()
        # By host, the task before this one, whose results are variables by now.
        self._last: dict[str, Any] = {}
        passwords = [secret.bytes.decode(errors="replace") for _, secret in vault.secrets or ()]
        emit("secret", value=passwords)

    def _is_new(self, *key: object) -> bool:
        new = key not in self._done
        self._done.add(key)
        return new

    def in_file(self, path: str) -> None:
        if not self._is_new("file", path):
            return
        try:
            with Path(path).open("rb") as file:
                data = file.read(_LARGEST_VAULT)
        except OSError:
            return
        for found in _VAULT.finditer(data):
            try:
                encrypted = b"\n".join(line.strip() for line in found[0].splitlines())
                text = self._vault.decrypt(encrypted).decode(errors="replace")
            except Exception:
                # Without its password, the playbook can't use it either.
                continue
            try:
                variables = yaml.load(text, yaml.BaseLoader) if found.start() == 0 else None
            except yaml.YAMLError:
                variables = None
            self._emit("secret", value=variables if isinstance(variables, dict) else text)

    def in_task(self, play: Any, host: Any, task: Any, variables: Mapping[str, Any]) -> None:
        last, self._last[host.name] = self._last.get(host.name), task
        # Searching a host's variables is slow, so it is done only where there can be new ones.
        if not (
            self._is_new("scope", host.name, play._uuid, str(task._role), repr(task.get_vars()))
            or task.no_log
            or (last and (last.no_log or last.action.endswith(_SETS_VARIABLES)))
            or (last and _is_secret(last.register or ""))
        ):
            return
        self._named(variables)
        if task.no_log:
            self._given_to(task, variables)
        if last and last.no_log:
            self._set_by(last, variables)

    def _named(self, variables: Mapping[str, Any]) -> None:
        for name, value, secret in _leaves(variables):
            if _is_encrypted(value):
                # It fails without its password, and so would a task that used it.
                with suppress(Exception):
                    if self._is_new("sealed", str(value)):
                        self._emit("secret", value=str(value))
            elif secret:
                for key, each, hide in _leaves(_values(value, variables, True), name, True):
                    text = str(each)
                    if (
                        hide
                        and text.lower() not in _BOOLEAN_WORDS
                        and self._is_new("named", key, text)
                    ):
                        # Given with its key, a short value isn't blanked out of every name.
                        is_certain = isinstance(each, str) and _is_secret(key)
                        self._emit("secret", value=text if is_certain else {key: text})

    def _given_to(self, task: Any, variables: Mapping[str, Any]) -> None:
        item = getattr(task.loop_control, "loop_var", None) or "item"
        variables = {**variables, item: task.loop}
        arguments = {key: value for key, value in task.args.items() if key not in _NOT_SECRET}
        for name, value, _ in _leaves(arguments):
            if isinstance(value, str) and "{{" in value:
                values = _values(value, variables)
                self._emit("secret", value=[item for item in values if not isinstance(item, int)])
            elif name == "content":
                self._emit("secret", value={name: value})

    def _set_by(self, task: Any, variables: Mapping[str, Any]) -> None:
        result = variables.get(task.register) or {}
        for each in (result, *result.get("results", ())):
            if isinstance(each, Mapping):
                self._emit("secret", value={key: each.get(key) for key in _OUTPUTS})
        if task.action.endswith("set_fact"):
            self._emit("secret", value={name: variables.get(name) for name in task.args})
