"""Adding a host to an inventory, and an SSH key to a list of keys."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from driftgate_adapters.backends.ansible.settings import AnsibleAccess
from driftgate_adapters.editing import text, yaml_text
from driftgate_core.errors import BackendError
from driftgate_core.model.patch import Rewrite
from driftgate_core.redaction import Redactor, secrets_in
from driftgate_core.text import some

_VARIABLES = {"address": "ansible_host", "user": "ansible_user", "port": "ansible_port"}
_SECTION = re.compile(rf"^{text.BOM}?[ \t]*\[([^]\n]+)\]", re.M)


def _unknown_group(group: str, known: list[str]) -> BackendError:
    return BackendError(
        f"the inventory has no group “{group}” of hosts. It has: {some(known, 10)}."
    )


def _group_required(known: list[str]) -> BackendError:
    return BackendError(f"say which group it is for, with --group: {some([*known, 'all'], 10)}.")


def _in_ini(old: str, name: str, group: str | None, variables: Mapping[str, object]) -> str:
    line = " ".join([name, *(f"{key}={value}" for key, value in variables.items())])
    sections = list(_SECTION.finditer(old))
    if group is None and sections:
        raise _group_required([header[1] for header in sections if ":" not in header[1]])
    if group in (None, "all", "ungrouped") and group not in (header[1] for header in sections):
        start = text.line_start(old, 0)
        return text.spliced(old, [(start, start, f"{line}\n")])
    for section, following in zip(sections, [*sections[1:], None], strict=True):
        if section[1] == group:
            # A comment after its last host is about the next section.
            body = old[section.start() : following.start() if following else None]
            *_, last = re.finditer(r"^[ \t]*[^#;\s]", body, re.M)
            position = text.line_end(old, section.start() + last.end())
            return text.spliced(old, [(position, position, f"\n{line}")])
    raise _unknown_group(str(group), [header[1] for header in sections if ":" not in header[1]])


def _groups(parent: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each group's name, and the table that contains the group."""
    for name, group in parent.items() if isinstance(parent, dict) else ():
        yield name, parent
        yield from _groups(isinstance(group, dict) and group.get("children"))


def _only_document(old: str) -> dict[str, Any]:
    found = [yaml_text.value_of(each) for each in yaml_text.documents(old)]
    if len(found) != 1 or not isinstance(found[0], dict) or "plugin" in found[0]:
        raise text.CannotRewrite("its file isn't one plain YAML mapping")
    return found[0]


def _in_yaml(old: str, name: str, group: str | None, variables: Mapping[str, object]) -> str:
    inventory = _only_document(old)
    if group is None and (known := [name for name in dict(_groups(inventory)) if name != "all"]):
        raise _group_required(known)
    group = group or "all"
    parents = [parent for each, parent in _groups(inventory) if each == group]
    if not parents and group != "all":
        raise _unknown_group(group, list(dict(_groups(inventory))))
    parent = max(parents or [inventory], key=lambda table: "hosts" in (table.get(group) or {}))
    entry = parent[group] = parent.get(group) or {}
    entry["hosts"] = {**(entry.get("hosts") or {}), name: dict(variables)}
    return yaml_text.with_value(old, 0, inventory)


def _redactor_for(old: str) -> Redactor:
    """Return a redactor for this file's secrets, which can be found only by their names."""
    return Redactor(secrets_in(old))


def server(settings: AnsibleAccess, args: Mapping[str, str]) -> Rewrite:
    path, name, limit = (
        settings.inside(settings.inventory[0]),
        args["name"],
        settings.chosen_hosts(),
    )
    if not path.is_file() or text.read(path).startswith(("#!", "$ANSIBLE_VAULT")):
        raise BackendError(f"its first inventory, {path.name}, isn't a plain INI or YAML file.")
    old, given = text.read(path), {key: value for key, value in args.items() if key in _VARIABLES}
    variables = {
        _VARIABLES[key]: int(value) if key == "port" else value for key, value in given.items()
    }
    default_group = limit[0] if limit and len(limit) == 1 and limit[0] != "all" else None
    group, add = args.get("group", default_group), _in_ini
    if path.suffix in (".yml", ".yaml", ".json"):
        add = _in_yaml
    try:
        new = add(old, name, group, variables)
    except text.CannotRewrite as why:
        return Rewrite({}, {}, {name: str(why)})
    done = f"is added to {path.name}, in {group or 'no group'}."
    return Rewrite({path: new}, {name: done}, {}, _redactor_for(old))


def ssh_key(settings: AnsibleAccess, args: Mapping[str, str]) -> Rewrite:
    assert settings.ssh_keys, "add-ssh-key is offered only with ssh_keys"
    path, variable = settings.inside(settings.ssh_keys.file), settings.ssh_keys.variable
    old, name = text.read(path), args["fingerprint"]
    try:
        variables = _only_document(old)
        keys = variables.get(variable, "") or []
        if (
            variable not in variables
            or not isinstance(keys, list)
            or not all(isinstance(key, str) for key in keys)
        ):
            raise text.CannotRewrite(f"{path.name} has no list of keys called {variable}")
        if any(args["key"].split()[1] in each for each in keys):
            raise text.CannotRewrite(f"{variable} has it already")
        new = yaml_text.with_value(old, 0, {**variables, variable: [*keys, args["key"]]})
    except text.CannotRewrite as why:
        return Rewrite({}, {}, {name: str(why)})
    return Rewrite(
        {path: new}, {name: f"is added to {variable} in {path.name}."}, {}, _redactor_for(old)
    )
