"""Where Ansible looks for roles, collections, modules and hosts."""

import configparser
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from string import Template

_DEFAULTS = {
    "home": "~/.ansible",
    "roles_path": "{home}/roles:/usr/share/ansible/roles:/etc/ansible/roles",
    "collections_path": "{home}/collections:/usr/share/ansible/collections",
    "library": "{home}/plugins/modules:/usr/share/ansible/plugins/modules",
    "inventory": "/etc/ansible/hosts",
}


class SearchPaths:
    """The paths that the environment and `ansible.cfg` give to Ansible when it runs in `cwd`."""

    def __init__(self, cwd: Path, env: Mapping[str, str]) -> None:
        self._cwd, self._env = cwd, env
        given = env.get("ANSIBLE_CONFIG")
        names = [given, f"{given}/ansible.cfg"] if given else []
        names += ("ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg")
        self.file = next(filter(os.path.isfile, (self._expanded(n, cwd) for n in names)), None)
        self._parser = configparser.ConfigParser(
            interpolation=None, strict=False, inline_comment_prefixes=(";",)
        )
        with suppress(configparser.Error, ValueError):
            self._parser.read(self.file or (), encoding="utf-8")

    def _expanded(self, written: str, base: Path) -> Path:
        written = re.sub(r"^~(?=/|$)", "${HOME}" if "HOME" in self._env else "~", written.strip())
        written = Template(written).safe_substitute(self._env)
        written = written.replace("{{CWD}}", str(self._cwd))
        return base / os.path.expanduser(written)  # noqa: PTH111 - it never raises

    @property
    def home(self) -> Path:
        return next(iter(self.of("home")), self._cwd / ".ansible")

    def of(self, key: str) -> list[Path]:
        base = self._cwd
        listed = self._env.get(f"ANSIBLE_{key.upper()}")
        if not listed and self.file and self._parser.has_option("defaults", key):
            listed, base = self._parser.get("defaults", key), self.file.parent
        if not listed:
            listed = _DEFAULTS[key].format(home="" if key == "home" else self.home)
        paths = filter(str.strip, listed.replace(",", ":").split(":"))
        return [self._expanded(written, base) for written in paths]
