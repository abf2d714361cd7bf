"""Builds the demo's site, as it was before any drift."""

import json
import os
import shutil
import site
import tempfile
from datetime import timedelta
from pathlib import Path

from driftgate_adapters.backends.ansible.program import locate
from driftgate_adapters.process import runner
from driftgate_bot.local import local_actor
from driftgate_core.errors import BackendError

SERVERS = ("web1", "web2", "web3")
_FILES = Path(__file__).with_name("files")
_CONFIG = """\
[people.you]
cli = {account}

[roles]
approvers = ["you"]
break_glass = ["you"]

[environments.demo]

[targets.shop]
kind = "ansible"
environment = "demo"
path = "ansible"
playbook = "site.yml"
inventory = "hosts.ini"
max_hosts = 2   # a fix for all three servers takes break-glass
"""
_TERRAFORM = """
[targets.database]
kind = "terraform"
environment = "demo"
path = "terraform"
binary = "{binary}"
"""


def confine(folder: Path) -> None:
    """Keep this process and its tools inside the folder, and away from the user's own settings."""
    for name in list(os.environ):
        if name.startswith(("ANSIBLE_", "TF_", "XDG_", *runner.OWN_PREFIXES)):
            del os.environ[name]
    for name in ("home", "tmp"):
        (folder / name).mkdir()
    (folder / "home" / ".terraformrc").touch()
    # Python has to find its packages where it did before HOME moved.
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    os.environ.update(
        HOME=str(folder / "home"),
        TMPDIR=str(folder / "tmp"),
        ANSIBLE_REMOTE_TEMP=str(folder / "tmp"),
        ANSIBLE_CONFIG=str(folder / "ansible" / "ansible.cfg"),
        CHECKPOINT_DISABLE="1",
    )
    tempfile.tempdir = None


async def _run(folder: Path, *argv: str) -> None:
    result = await runner.run(argv, cwd=folder, env=os.environ, timeout=timedelta(minutes=5))
    if result.code:
        output = f"{result.stdout}{result.stderr}".strip()
        raise BackendError(f"{Path(argv[0]).name} couldn't build the demo's site.\n{output}")


async def _servers(folder: Path) -> None:
    shutil.copytree(_FILES / "ansible", folder / "ansible")
    for server in SERVERS:
        (folder / "servers" / server).mkdir(parents=True)
    await _run(folder / "ansible", locate(), "--inventory=hosts.ini", "site.yml")


async def _database(folder: Path) -> str:
    """Build the database, and return its configuration: empty if neither program works."""
    for binary in filter(shutil.which, ("tofu", "terraform")):
        shutil.copytree(_FILES / "terraform", folder / "terraform")
        try:
            await _run(folder / "terraform", binary, "apply", "-auto-approve", "-no-color")
        except BackendError:
            # A version manager's shim may need the HOME that the demo has put out of reach.
            shutil.rmtree(folder / "terraform")
        else:
            return _TERRAFORM.format(binary=binary)
    return ""


async def build(folder: Path) -> Path:
    """Build the site, and return its configuration file."""
    await _servers(folder)
    config = _CONFIG.format(account=json.dumps(local_actor().account.partition(":")[2]))
    (folder / "driftgate.toml").write_text(config + await _database(folder), encoding="utf-8")
    return folder / "driftgate.toml"
