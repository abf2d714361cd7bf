"""What a task removes, by its module and arguments.

The answer is one of three fixed words, so it is safe to report for a `no_log` task too.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

NOTHING, SETTING, DATA = "", "setting", "data"
_GONE = ("absent", "removed", "deleted", "terminated", "destroyed", "uninstalled")
_PACKAGES = {
    "package", "apt", "dnf", "dnf5", "yum", "zypper", "pacman", "apk", "pkgng", "homebrew", "pip",
    "gem", "npm", "win_chocolatey",
}  # fmt: skip
# What these remove can be declared again. Any other module is taken to remove data.
_SETTINGS = _PACKAGES | {
    "lineinfile", "win_lineinfile", "blockinfile", "ini_file", "xml", "cron", "cronvar", "sysctl",
    "pam_limits", "modprobe", "alternatives", "apache2_module", "mount", "group", "sudoers",
    "authorized_key", "known_hosts", "htpasswd", "acl", "iptables", "ufw", "firewalld", "seport",
    "sefcontext", "apt_repository", "deb822_repository", "yum_repository", "apt_key", "rpm_key",
    "postgresql_privs", "postgresql_pg_hba", "docker_network", "docker_image",
}  # fmt: skip
_COMMANDS = ("command", "shell", "raw")
_DESTROYS = re.compile(
    r"(rm|shred|userdel|deluser|dropdb|wipefs|lvremove|mkfs(\.\w+)?) "
    r"|find .* -(delete|exec(dir)? rm)\b"
    r"|(apt(-get)?|dpkg) (.* )?(--)?purge\b"
    r"|rsync .*--delete"
    r"|(docker|podman) volume (rm|prune)\b"
)
_WRAPPERS = ("sudo", "xargs", "env", "sh", "bash", "then", "else", "do", "exec", "{")
_TEMPORARY = re.compile(r"(/var)?/tmp/[\w*-][\w.*-]*/?")


def _destroys(command: str) -> bool:
    words = [word.strip("\"'") for word in command.split()]
    while words and (words[0] in _WRAPPERS or words[0].startswith("-") or "=" in words[0]):
        del words[0]
    if not words:
        return False
    program, *rest = words
    program, paths = program.rpartition("/")[2], [word for word in rest if not word.startswith("-")]
    if program == "rm" and paths and all(map(_TEMPORARY.fullmatch, paths)):
        return False
    return bool(_DESTROYS.match(" ".join([program, *rest, ""])))


def _runs_a_removal(arguments: Mapping[str, Any]) -> bool:
    given = arguments.get("_raw_params") or arguments.get("cmd") or arguments.get("argv") or ""
    line = " ".join(map(str, given)) if isinstance(given, list) else str(given)
    return any(map(_destroys, re.split(r"[;&|(\n]", line.replace("\\\n", " "))))


def _is_on(arguments: Mapping[str, Any], name: str) -> bool:
    return bool(boolean(arguments.get(name) or False, strict=False))


def _of_file(arguments: Mapping[str, Any], result: Mapping[str, Any]) -> str:
    diff = result.get("diff")
    before = diff.get("before", {}) if isinstance(diff, Mapping) else {}
    if arguments.get("state") != "absent":
        links = arguments.get("state") in ("link", "hard") and _is_on(arguments, "force")
        return DATA if links and before.get("state") == "file" else NOTHING
    content = before.get("path_content")
    is_empty = content is not None and not any(content.values())
    return SETTING if is_empty or before.get("state") == "link" else DATA


def of(action: str, arguments: Mapping[str, Any], result: Mapping[str, Any]) -> str:
    """Return what the task removes. `result` is empty for a task that didn't run."""
    module, state = action.rpartition(".")[2], arguments.get("state")
    if module == "file":
        return _of_file(arguments, result)
    if module == "synchronize":
        deletes = "*deleting" in str(result.get("msg", "*deleting"))
        return DATA if _is_on(arguments, "delete") and deletes else NOTHING
    if module in _PACKAGES and (state in _GONE or _is_on(arguments, "autoremove")):
        return DATA if _is_on(arguments, "purge") else SETTING
    if state in _GONE:
        return SETTING if module in _SETTINGS else DATA
    overwrites = (
        (module == "filesystem" and _is_on(arguments, "force"))
        or (module.endswith("_db") and state in ("restore", "import"))
        or (module in ("command", "shell", "script") and arguments.get("removes"))
        or (module in _COMMANDS and _runs_a_removal(arguments))
    )
    return DATA if overwrites else NOTHING
