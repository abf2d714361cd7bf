"""Running `ansible-playbook` for one target."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.ansible.galaxy import cache
from driftgate_adapters.backends.ansible.galaxy.installer import Installed, Installer
from driftgate_adapters.backends.ansible.report import Report
from driftgate_adapters.backends.ansible.settings import AnsibleSettings
from driftgate_adapters.files import in_thread
from driftgate_adapters.process.paths import require_paths
from driftgate_adapters.process.tool import Tool
from driftgate_core.errors import BackendError
from driftgate_core.text import clip, some

_PLUGIN = Path(__file__).with_name("plugin") / "callback"
_BACKENDS = Path(__file__).parents[1]
_LINE_OF_SOURCE = re.compile(r"^[ \t]*(\d+|\^) .*\n", re.M)


def locate(binary: str = "ansible-playbook", search_path: str | None = None) -> str:
    """Find the program on PATH, or where the `ansible` extra puts it, which needn't be on PATH."""
    python_folder = str(Path(sys.executable).parent)
    found = shutil.which(binary, path=search_path) or shutil.which(binary, path=python_folder)
    if found is None:
        raise BackendError(
            f"{binary} isn't installed. Install ansible-core, or driftgate's [ansible] extra."
        )
    return found


class Program:
    def __init__(
        self,
        settings: AnsibleSettings,
        provisions: Provisions,
        scratch: Path,
        installed: Installed | None = None,
    ) -> None:
        """`installed` has the roles and collections of an earlier plan, to be used as they are."""
        self.settings, self._scratch = settings, scratch
        self._provisions, self._installed = provisions, installed
        env, self.redactor = settings.tool_environment(provisions)
        self.redactor.learn_named(settings.extra_vars)
        # The hashes are stored, and have to outlast a rename of the target.
        unscoped_digest = replace(provisions.digest, target="", environment="")
        self._key = unscoped_digest("the key of the callback's hashes")
        path = locate(settings.binary, env.get("PATH"))
        env |= {
            "ANSIBLE_STDOUT_CALLBACK": "driftgate",
            "ANSIBLE_CALLBACK_PLUGINS": str(_PLUGIN),
            # Other callbacks, logs and temporary files would put diffs and secrets on disk.
            "ANSIBLE_CALLBACKS_ENABLED": "driftgate",
            "ANSIBLE_LOG_PATH": os.devnull,
            "ANSIBLE_LOCAL_TEMP": str(scratch / "ansible"),
            "ANSIBLE_KEEP_REMOTE_FILES": "0",
            # Cached facts hold secrets too, and may be stale.
            "ANSIBLE_CACHE_PLUGIN": "memory",
            "ANSIBLE_DEBUG": "0",
            "ANSIBLE_VERBOSITY": "0",
            "ANSIBLE_ENABLE_TASK_DEBUGGER": "0",
            "ANSIBLE_RETRY_FILES_ENABLED": "0",
            # Otherwise a missing inventory is a warning, and the run succeeds on no host.
            "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "1",
            # The warning is the only sign of a mistyped limit.
            "ANSIBLE_HOST_PATTERN_MISMATCH": "warning",
            "ANSIBLE_NOCOLOR": "1",
            "DRIFTGATE_RUN": str(scratch / "run.json"),
        }
        named = [settings.playbook, *settings.var_files, settings.vault_password_file]
        # An inventory with a comma is a list of hosts.
        named += [each for each in settings.inventory if "," not in each]
        require_paths(settings.path, *(settings.inside(name) for name in named if name))
        self._tool = Tool([path], settings.path, env, settings.timeout, self.redactor)

    async def version(self) -> str:
        return await self._tool.version("--version")

    async def checkup(self) -> str:
        """Return Ansible's version, having installed the requirements to see that they can be."""
        version, installed = await self.version(), await self.requirements()
        if installed.warnings:
            raise BackendError(f"Can't get {installed.warnings[0]}")
        names = sorted(await in_thread(cache.contents, installed.folders))
        return f"{version}, with {some(names)}" if names else version

    async def requirements(self) -> Installed:
        """Install what `requirements.yml` lists. This is done once, so all runs use the same."""
        if self._installed is None:
            self._installed = await self._install()
        return self._installed

    async def _install(self) -> Installed:
        settings, tool = self.settings, self._tool
        if not settings.install_requirements:
            return Installed()
        name = "ansible-galaxy"
        beside = shutil.which(name, path=Path(tool.command[0]).parent)
        galaxy = replace(
            tool,
            command=[
                beside
                or shutil.which(name, path=tool.env.get("PATH"))
                or str(Path(sys.executable).with_name(name))
            ],
        )
        folder = settings.inside(settings.playbook).parent
        if folder.is_relative_to(_BACKENDS):
            return await Installer(galaxy, self._provisions, [settings.path]).plugins()
        return await Installer(galaxy, self._provisions, [folder, settings.path]).install()

    def _file(self, name: str, text: str) -> Path:
        (self._scratch / name).write_text(text, encoding="utf-8")
        return self._scratch / name

    def _arguments(self, limit: Sequence[str]) -> list[str]:
        settings = self.settings
        # In files, so that no value shows in the process list and no host's name is split.
        variables = self._file("variables.json", json.dumps(settings.extra_vars, default=str))
        options: dict[str, Sequence[object]] = {
            "inventory": [
                name if "," in name else settings.inside(name) for name in settings.inventory
            ],
            "extra-vars": [
                f"@{path}" for path in (*map(settings.inside, settings.var_files), variables)
            ],
            "tags": settings.tags or (),
            "skip-tags": settings.skip_tags or (),
            # Without the comma, Ansible would split the file's path at any space.
            "limit": [f"@{self._file('limit', chr(10).join(limit))},"] if limit else [],
        }
        if settings.vault_password_file:
            options["vault-password-file"] = [settings.inside(settings.vault_password_file)]
        flags = [f"--{name}={value}" for name, values in options.items() for value in values]
        return [*flags, str(settings.inside(settings.playbook))]

    async def play(
        self,
        *flags: str,
        limit: Sequence[str],
        files: Iterable[Path],
        undone: Sequence[Mapping[str, object]] = (),
        report: Report | None = None,
        options: Mapping[str, object] | None = None,
    ) -> Report:
        """Run the playbook. A failed host isn't an error here.

        `files` are searched for vaults, and the `undone` handlers are notified. A `report` that is
        given can be read during the run, and after one that was cut short. `options` are for the
        plugin's `batches` and `tags`.
        """
        run_input = {"files": [str(path) for path in files], "key": self._key, "undone": undone}
        self._file("run.json", json.dumps({**run_input, **(options or {})}))
        report = report or Report(self.redactor)
        installed = await self.requirements()
        tool = replace(self._tool, env={**self._tool.env, **installed.env})
        result = await tool.run(*flags, *self._arguments(limit), on_line=report.feed)
        ignored = re.findall(r"host pattern, ignoring: (.+)", result.stderr)
        for pattern in (each.lstrip("!&") for each in self.settings.limit or ()):
            if pattern in ignored:
                raise BackendError(
                    f"The limit “{pattern}” matches no host. Check the inventory, "
                    "and separate patterns with commas."
                )
        if report.broken:
            raise report.broken
        if not report.ended or (result.code and not report.problems()):
            stderr = self.redactor.text(_LINE_OF_SOURCE.sub("", result.stderr))
            errors = stderr[max(stderr.find("[ERROR]"), 0) :].strip()
            raise BackendError(
                f"ansible-playbook failed: {clip(errors, 3000) or 'no reason given.'}"
            )
        report.code = {path for path in report.code if not path.is_relative_to(self._scratch)}
        report.code.update(installed.folders)
        return report
