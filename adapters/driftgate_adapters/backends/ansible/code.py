"""The files and accounts that decide what a playbook does."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from driftgate_adapters.backends._shared.inputs.accounts import Accounts
from driftgate_adapters.backends._shared.inputs.covered import read_tree
from driftgate_adapters.backends._shared.inputs.tree import Code, Tree
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.ansible.galaxy import cache
from driftgate_adapters.backends.ansible.search_paths import SearchPaths
from driftgate_adapters.backends.ansible.settings import AnsibleSettings
from driftgate_adapters.files import in_thread

# Ansible looks in these without being told to.
_FOLDERS = (
    *("roles", "collections", "library", "module_utils", "*_plugins", "group_vars", "host_vars"),
    *("files", "templates", "vars", "tasks", "handlers"),
)


def _configured(settings: AnsibleSettings, env: Mapping[str, str]) -> Iterator[Path]:
    """Yield Ansible's configuration file, and the search paths that it sets."""
    paths = SearchPaths(settings.path, env)
    yield from [paths.file] if paths.file else ()
    yield from (*paths.of("roles_path"), *paths.of("library"))
    yield from () if settings.inventory else paths.of("inventory")
    for path in paths.of("collections_path"):
        # These list a hash of each of an installed collection's files.
        yield from path.glob("ansible_collections/*/*/MANIFEST.json")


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
    """Read the playbook's files. Of an install in `used`, all roles and collections count."""
    env, _ = settings.tool_environment(provisions)
    root, used = cache.root_of(provisions), set(used)
    cached = {path for path in used if path.is_relative_to(root)}
    code = await in_thread(code_of, settings, env, used - cached)
    tree = await read_tree(code, provisions, Accounts(env, settings.path))
    installs = sorted(path for path in cached if path.parent.parent == root)
    return Tree({**tree.files, **await in_thread(cache.contents, installs)})
