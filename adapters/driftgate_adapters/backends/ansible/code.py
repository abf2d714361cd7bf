"""The files and accounts that decide what a playbook does."""

import configparser
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from driftgate_adapters.backends._shared.inputs.accounts import Accounts
from driftgate_adapters.backends._shared.inputs.covered import read_tree
from driftgate_adapters.backends._shared.inputs.tree import Code, Tree
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.ansible.settings import AnsibleSettings
from driftgate_adapters.files import in_thread

# Ansible looks in these without being told to.
_FOLDERS = (
    *("roles", "collections", "library", "module_utils", "*_plugins", "group_vars", "host_vars"),
    *("files", "templates", "vars", "tasks", "handlers"),
)
_DEFAULT_PATHS = {
    "roles_path": "~/.ansible/roles:/usr/share/ansible/roles:/etc/ansible/roles",
    "collections_path": "~/.ansible/collections:/usr/share/ansible/collections",
    "library": "~/.ansible/plugins/modules:/usr/share/ansible/plugins/modules",
    "inventory": "/etc/ansible/hosts",
}


def _expanded(written: str, base: Path) -> Path:
    return base / os.path.expanduser(written.strip())  # noqa: PTH111 - it never raises


def _configured(settings: AnsibleSettings, env: Mapping[str, str]) -> Iterator[Path]:
    """Yield Ansible's configuration file, and the search paths that it sets."""
    names = (env.get("ANSIBLE_CONFIG"), "ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg")
    files = (_expanded(name, settings.path) for name in names if name)
    parser, base = configparser.ConfigParser(interpolation=None, strict=False), settings.path
    if file := next(filter(os.path.isfile, files), None):
        yield file
        base = file.parent
        with suppress(configparser.Error, ValueError):
            parser.read(file, encoding="utf-8")
    for key, default in _DEFAULT_PATHS.items():
        given = env.get(f"ANSIBLE_{key.upper()}")
        listed = given or parser.get("defaults", key, fallback=default)
        for written in filter(str.strip, listed.replace(",", ":").split(":")):
            path = _expanded(written, settings.path if given else base)
            if key == "collections_path":
                # These list a hash of each of an installed collection's files.
                yield from path.glob("ansible_collections/*/*/MANIFEST.json")
            elif key != "inventory" or not settings.inventory:
                yield path


def code_of(settings: AnsibleSettings, env: Mapping[str, str], used: Iterable[Path] = ()) -> Code:
    """Return the playbook's files. `used` are the files and roles that a check loaded."""
    playbook = settings.inside(settings.playbook)
    inventories = [settings.inside(each) for each in settings.inventory if "," not in each]
    base_folders = (settings.path, playbook.parent)
    paths = [
        *base_folders,
        playbook,
        *inventories,
        *map(settings.inside, settings.var_files),
        *used,
    ]
    paths += (path for base in base_folders for name in _FOLDERS for path in base.glob(name))
    paths += (
        inventory.parent / name for inventory in inventories for name in ("group_vars", "host_vars")
    )
    password = settings.vault_password_file and settings.inside(settings.vault_password_file)
    return Code(
        settings.path,
        [*paths, *_configured(settings, env)],
        json.dumps([settings.extra_vars, settings.digested_env()], default=str, ensure_ascii=False),
        left_out=[password] if password and not os.access(password, os.X_OK) else [],
    )


async def tree_of(
    settings: AnsibleSettings, provisions: Provisions, used: Iterable[Path] = ()
) -> Tree:
    env, _ = settings.tool_environment(provisions)
    code = await in_thread(code_of, settings, env, used)
    return await read_tree(code, provisions, Accounts(env, settings.path))
