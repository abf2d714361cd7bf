"""Running `ansible-galaxy`, so that it writes only to the folder that it is given."""

import json
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from driftgate_adapters.backends.ansible.galaxy.requirements import INSTALL_INFO, Kind, Requirement
from driftgate_adapters.files import in_thread
from driftgate_adapters.git.program import REPOSITORY_VARIABLES
from driftgate_adapters.process import runner
from driftgate_adapters.process.tool import Tool

_ADVICE = re.compile(r"- you can use --ignore-errors.*|Starting galaxy .*")


def _mark_installed(folder: Path, roles: Iterable[str]) -> None:
    """Make ansible-galaxy pass over these roles when another role depends on them."""
    for name in roles:
        (folder / name / INSTALL_INFO).parent.mkdir(parents=True)
        (folder / name / INSTALL_INFO).write_text("version: ''\n", encoding="utf-8")


def _tidy(folder: Path, marked: Iterable[str]) -> None:
    """Remove the notes of an install. They have its date, and URLs that may have credentials."""
    for path in (*(folder / name for name in marked), *folder.glob("ansible_collections/*.info")):
        shutil.rmtree(path)
    for path in folder.glob(f"*/{INSTALL_INFO}"):
        path.unlink()


async def install(
    galaxy: Tool, wanted: Sequence[Requirement], folder: Path, vendored: Sequence[Path], home: Path
) -> None:
    """Install roles, or collections, with the dependencies that aren't `vendored`.

    `vendored` has the project's own roles, or its folders of collections. `home` is Ansible's.
    """
    kind = wanted[0].kind
    marked = {path.name for path in vendored} if kind is Kind.ROLES else set()
    await in_thread(_mark_installed, folder, marked)
    async with runner.scratch() as scratch:
        file = scratch / "requirements.yml"
        listed = json.dumps({kind: [each.entry for each in wanted]}, ensure_ascii=False)
        await in_thread(file.write_text, listed, encoding="utf-8")
        await in_thread(_copy_token, home, scratch)
        env = {key: value for key, value in galaxy.env.items() if key not in REPOSITORY_VARIABLES}
        collections = () if kind is Kind.ROLES else (folder, *vendored)
        env |= {
            "TMPDIR": str(scratch),
            "ANSIBLE_HOME": str(scratch),
            "ANSIBLE_LOCAL_TEMP": str(scratch / "tmp"),
            "ANSIBLE_GALAXY_CACHE_DIR": str(scratch / "responses"),
            # What the machine happens to have must not count as installed.
            "ANSIBLE_ROLES_PATH": str(folder),
            "ANSIBLE_COLLECTIONS_PATH": ":".join(map(str, collections or (scratch,))),
            "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH": "0",
            "ANSIBLE_DEPRECATION_WARNINGS": "0",
            "PYTHONWARNINGS": "ignore",
            "GIT_TERMINAL_PROMPT": "0",
        }
        command = (kind.removesuffix("s"), "install", "-r", str(file), "-p", str(folder))
        result = await replace(galaxy, env=env).run(*command)
    if result.code:
        reason = _ADVICE.sub("", result.stderr or result.stdout)
        reason = re.sub(r"\[(WARNING|ERROR)\]: (- )?", "", reason)
        raise galaxy.failure("ansible-galaxy", reason)
    await in_thread(_tidy, folder, marked)


def _copy_token(home: Path, scratch: Path) -> None:
    if (home / "galaxy_token").is_file():
        shutil.copy(home / "galaxy_token", scratch)
