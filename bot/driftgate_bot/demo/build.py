"""Building the demo's site, as its owners would have before driftgate came."""

import json
import os
import shutil
import site
import tempfile
from datetime import timedelta
from pathlib import Path

from driftgate_adapters import process
from driftgate_adapters.infra.ansible.program import locate
from driftgate_bot.local import local_actor
from driftgate_core.errors import BackendError

SERVERS = ("web1", "web2", "web3")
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
        if name.startswith(("ANSIBLE_", "TF_", "XDG_", *process.OWN_PREFIXES)):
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
    ended = await process.run(argv, cwd=folder, env=os.environ, timeout=timedelta(minutes=5))
    if ended.code:
        raise BackendError(f"The demo couldn't build its site.\n{ended.stdout}{ended.stderr}")


async def build(folder: Path) -> Path:
    """Returns the configuration file."""
    ansible, source = locate(), Path(__file__).with_name("files")
    config = _CONFIG.format(account=json.dumps(local_actor().account.partition(":")[2]))
    shutil.copytree(source / "ansible", folder / "ansible")
    for server in SERVERS:
        (folder / "servers" / server).mkdir(parents=True)
    await _run(folder / "ansible", ansible, "--inventory=hosts.ini", "site.yml")
    if binary := next(filter(shutil.which, ("tofu", "terraform")), None):
        shutil.copytree(source / "terraform", folder / "terraform")
        await _run(folder / "terraform", binary, "apply", "-auto-approve", "-no-color")
        config += _TERRAFORM.format(binary=binary)
    (folder / "driftgate.toml").write_text(config, encoding="utf-8")
    return folder / "driftgate.toml"
