"""What a patch can be asked for: how each rewrites the code, and how it is proved."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.backends.ansible import additions, hosts
from driftgate_adapters.backends.ansible.settings import AnsibleAccess
from driftgate_adapters.files import off_the_loop
from driftgate_adapters.process import runner
from driftgate_core.errors import BackendError
from driftgate_core.messages.plan_text import counts
from driftgate_core.model.inventory import Host
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Action, Cause, Change, Diff
from driftgate_core.text import count, some


class PatchKind:
    title = ""
    weakens: tuple[str, ...] = ()
    diffs: Mapping[str, tuple[Diff, ...]] = {}

    def __init__(
        self, args: Mapping[str, str], addresses: Sequence[str], provisions: Provisions
    ) -> None:
        self._args, self._addresses, self._provisions = args, addresses, provisions

    async def rewrite(self, target: TargetSettings) -> Rewrite:
        raise NotImplementedError

    async def prove(self, patched: TargetSettings) -> tuple[bool, str]:
        """Whether it does all that it should, and what was seen. A patch that breaks raises."""
        raise NotImplementedError


def _is_new_code(change: Change) -> bool:
    return change.cause in (Cause.CODE, Cause.BOTH) and change.action is not Action.DELETE


class _Accept(PatchKind):
    async def rewrite(self, target: TargetSettings) -> Rewrite:
        async with target.backend(self._provisions).session() as session:
            survey = await session.plan()
            changes = {it.address: it for it in survey.changes if it.address in self._addresses}
            # Taking these in would undo someone's commit, so each has to be asked for by name.
            newer = [name for name, it in changes.items() if _is_new_code(it)]
            spared = newer if "only" in self._args else []
            asked = [name for name in changes if name not in spared]
            rewrite = await session.rewrite(asked) if asked else Rewrite({}, {}, {})
        unmanaged, left = {each.address for each in survey.unmanaged}, dict(rewrite.left)
        for address in (each for each in self._addresses if each not in changes):
            left[address] = "a fresh look shows no difference from the code"
            if address in unmanaged:
                left[address] = "the code doesn't set what changed, so there is nothing to edit"
        left |= dict.fromkeys(spared, "it is new code, not applied yet. Name it, to take that back")
        undoes = " This takes back a change in the code that was never applied."
        done = {name: said + undoes * (name in newer) for name, said in rewrite.done.items()}
        self._taken, self.diffs = list(done), {name: changes[name].diffs for name in done}
        self.title = f"Accept {count(len(self._taken), 'change')}"
        self.weakens = tuple(
            dict.fromkeys(it for each in self._taken for it in changes[each].weakens)
        )
        return replace(rewrite, done=done, left=left)

    async def prove(self, patched: TargetSettings) -> tuple[bool, str]:
        try:
            async with patched.backend(self._provisions).session() as session:
                survey = await session.plan()
        except BackendError as error:
            raise BackendError(f"the patched code can't be planned.\n{error}") from None
        if survey.hides_any(self._taken):
            raise BackendError(f"the patched code can't be compared.\n{survey.error}")
        still = [each for each in survey.changes if each.address in self._taken]
        others = [each for each in survey.changes if each not in still]
        doomed = [each.address for each in survey.changes if each.action.destroys]
        said = ["With the patch, this drift is gone."]
        if still:
            said = [
                f"With the patch, a fix would still change {some([it.address for it in still], 3)}."
            ]
        said += [f"Other drift is left: {counts(others)}."] * bool(others)
        said.append(
            f"A fix would DESTROY {some(doomed, 3)}." if doomed else "Nothing would be destroyed."
        )
        return not still, " ".join(said)


def _access(target: TargetSettings) -> AnsibleAccess:
    assert isinstance(target, AnsibleAccess), "only these offer it"
    return target


class _AddServer(PatchKind):
    async def _hosts(self, target: TargetSettings, everywhere: bool) -> list[Host]:
        async with runner.scratch() as folder:
            return await hosts.listed(_access(target), self._provisions, folder, everywhere)

    async def rewrite(self, target: TargetSettings) -> Rewrite:
        name, address = self._args["name"], self._args["address"]
        self.title, self._before = f"Add server {name}", await self._hosts(target, True)
        for host in self._before:
            if host.name.lower() == name or (host.address == address and "port" not in self._args):
                raise BackendError(f"the inventory already has {host.name}, at {host.address}.")
        return await off_the_loop(additions.server, _access(target), self._args)

    async def prove(self, patched: TargetSettings) -> tuple[bool, str]:
        new = Host(self._args["name"], self._args["address"])
        if set(await self._hosts(patched, True)) != {*self._before, new}:
            raise BackendError("Ansible doesn't read the patched inventory as it should.")
        said = f"Ansible reads {new.name} at {new.address}, and every other host as before."
        limited = _access(patched).chosen_hosts() and new not in await self._hosts(patched, False)
        outside = " It isn't among this target's own hosts." * bool(limited)
        return not limited, f"{said}{outside} Nothing has connected to it."


class _AddKey(PatchKind):
    title = "Add an SSH key"

    async def rewrite(self, target: TargetSettings) -> Rewrite:
        return await off_the_loop(additions.ssh_key, _access(target), self._args)

    async def prove(self, patched: TargetSettings) -> tuple[bool, str]:
        async with runner.scratch() as folder:
            await hosts.require_key(_access(patched), self._provisions, folder, self._args["key"])
        return True, "Ansible finds the key in that list. No host has it until a playbook runs."


PATCH_KINDS: dict[str, type[PatchKind]] = {
    "accept": _Accept,
    "add-server": _AddServer,
    "add-ssh-key": _AddKey,
}
