"""Real playbooks for tests. Each host is a folder on this machine."""

import json
import sys
import textwrap
from unittest.mock import Mock

from ansible.parsing.vault import VaultLib, VaultSecret

from tests.support.world import team

_TOP = "verify_waits = []"
VAULT_PASSWORD = "open-sesame-SECRET"
MOTD = """
- name: Write the motd
  copy: {dest: "{{ home }}/motd", content: "welcome\\n"}
"""
# Packing and starting one of Ansible's modules takes about a second. Tests that are about hosts
# and plays, and not about modules, write their files with this action.
_PUT = """
from pathlib import Path
from ansible.plugins.action import ActionBase

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        path = Path(self._templar.template(task_vars["home"]), self._task.args["name"])
        if path.is_dir():
            return {"failed": True, "msg": "it is a folder"}
        old, new = path.read_text() if path.exists() else "", self._task.args["content"]
        if not self._task.check_mode:
            path.write_text(new)
        diff = {"before": old, "after": new, "before_header": str(path)}
        return {"changed": old != new, "diff": diff}
"""


def sealed(text):
    secret = VaultSecret(VAULT_PASSWORD.encode())
    return VaultLib().encrypt(text, secret).decode()


class Playbook:
    def __init__(self, path, hosts=("web1",)):
        self.path, self._homes = path, path.with_name(f"{path.name}-hosts")
        everywhere = {
            "ansible_connection": "local",
            "ansible_python_interpreter": sys.executable,
            "ansible_pipelining": True,
            "ansible_remote_tmp": str(self._homes / "tmp"),
            "home": f"{self._homes}/{{{{ inventory_hostname }}}}",
        }
        self.write(json.dumps(everywhere), "group_vars/all/connection.yml")
        self.write(_PUT, "action_plugins/put.py")
        self.hosts(*hosts)
        # These runs are short, and collecting garbage takes a good part of each.
        self.write("import gc; gc.disable()", ".python/sitecustomize.py")

    def __truediv__(self, name):
        return self.path / name

    def on(self, host, name="motd"):
        return self._homes / host / name

    def hosts(self, *names, groups=None, variables=None):
        for name in names:
            (self._homes / name).mkdir(parents=True, exist_ok=True)
        hosts = {name: (variables or {}).get(name) for name in names}
        children = {name: {"hosts": dict.fromkeys(it)} for name, it in (groups or {}).items()}
        return self.write(json.dumps({"all": {"hosts": hosts, "children": children}}), "hosts.json")

    def write(self, code, name="site.yml"):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).write_text(textwrap.dedent(code))
        return self

    def play(self, tasks=MOTD, keys=""):
        """Make the playbook one play, on every host."""
        body = f"gather_facts: false\n{textwrap.dedent(keys)}\ntasks:\n{textwrap.dedent(tasks)}"
        return self.write("- hosts: all\n" + textwrap.indent(body, "  "))

    def edit(self, old, new, name="site.yml"):
        code = (self / name).read_text()
        assert old in code
        (self / name).write_text(code.replace(old, new))

    def target(self, name="network", environment="prod", extra=""):
        return f"""
[targets.{name}]
kind = "ansible"
environment = "{environment}"
path = "{self.path}"
playbook = "site.yml"
inventory = "hosts.json"
env.PYTHONPATH = "{self / ".python"}"
{extra}
"""


async def watching(make_world, playbook, extra=""):
    """A world whose `network` target is the playbook."""
    return await make_world(team(top=_TOP) + playbook.target(extra=extra))


async def fix(world):
    """A plan and its apply by the backend alone: two runs fewer than an approval."""
    async with world.session() as session:
        prepared = (await session.plan()).prepared
        await prepared.apply(Mock())


async def look(world, only=()):
    """One survey by the backend alone, which leaves no proposal."""
    async with world.session() as session:
        return await session.survey(only)


async def open_addresses(world, target="network"):
    async with world.ctx.store.read() as reader:
        return sorted(finding.address for finding in await reader.findings.open([target]))
