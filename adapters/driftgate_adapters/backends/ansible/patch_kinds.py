"""The patches of `add-server` and `add-ssh-key`, for every kind that has an Ansible inventory."""

from collections.abc import Mapping

from driftgate_adapters.backends._shared.patch_kind import PatchKind
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.ansible import additions, hosts
from driftgate_adapters.backends.ansible.settings import AnsibleAccess
from driftgate_adapters.files import in_thread
from driftgate_adapters.process import runner
from driftgate_core.errors import BackendError
from driftgate_core.model.inventory import Host
from driftgate_core.model.patch import Rewrite


class _Addition(PatchKind[AnsibleAccess]):
    def __init__(self, args: Mapping[str, str], provisions: Provisions) -> None:
        self._args, self._provisions = args, provisions


class _AddServer(_Addition):
    async def _hosts(self, target: AnsibleAccess, everywhere: bool) -> list[Host]:
        async with runner.scratch() as folder:
            return await hosts.listed(target, self._provisions, folder, everywhere)

    async def rewrite(self, target: AnsibleAccess) -> Rewrite:
        name, address = self._args["name"], self._args["address"]
        self.title, self._before = f"Add server {name}", await self._hosts(target, True)
        for host in self._before:
            if host.name.lower() == name or (host.address == address and "port" not in self._args):
                raise BackendError(f"the inventory already has {host.name}, at {host.address}.")
        return await in_thread(additions.server, target, self._args)

    async def prove(self, patched: AnsibleAccess) -> tuple[bool, str]:
        new = Host(self._args["name"], self._args["address"])
        if set(await self._hosts(patched, True)) != {*self._before, new}:
            raise BackendError("Ansible doesn't find the expected hosts in the patched inventory.")
        proof = f"Ansible reads {new.name} at {new.address}, and every other host as before."
        limited = patched.chosen_hosts() and new not in await self._hosts(patched, False)
        outside = " It isn't among this target's own hosts." if limited else ""
        return not limited, f"{proof}{outside} Nothing has connected to it."


class _AddKey(_Addition):
    title = "Add an SSH key"

    async def rewrite(self, target: AnsibleAccess) -> Rewrite:
        return await in_thread(additions.ssh_key, target, self._args)

    async def prove(self, patched: AnsibleAccess) -> tuple[bool, str]:
        async with runner.scratch() as folder:
            await hosts.require_key(patched, self._provisions, folder, self._args["key"])
        return True, "Ansible finds the key in that list. No host has it until a playbook runs."


PATCH_KINDS = {"add-server": _AddServer, "add-ssh-key": _AddKey}
