"""The files and accounts that a root's plan depends on."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from driftgate_adapters.backends._shared.inputs.accounts import AWS, Accounts
from driftgate_adapters.backends._shared.inputs.covered import (
    DigestInputs,
    clouds_of_target,
    read_tree,
)
from driftgate_adapters.backends._shared.inputs.tree import Code, Tree
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform import code
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.scratch import ScratchPlanError, ScratchRoot
from driftgate_adapters.backends.terraform.uses import Uses
from driftgate_adapters.files import in_thread

_VARIABLE_FILES = (".tfvars", ".tfvars.json")
_LOCKED = re.compile(r'^provider "([^"]+)" \{\s*version\s*=\s*"([^"]+)"', re.M)


class Inputs:
    def __init__(self, program: Program, provisions: Provisions, scratch: Path) -> None:
        self._program, self._provisions, self._scratch = program, provisions, scratch
        # As of the latest plan.
        self.uses = Uses()

    def _accounts(self) -> Accounts:
        return Accounts(self._program.env, self._program.root, self.uses.provider_values)

    def _folders(self) -> list[Path]:
        root, modules = self._program.root, code.installed_modules(self._program.data_dir)
        return [root, *(root / module["Dir"] for module in modules)]

    def _code(self) -> Code:
        program, root = self._program, self._program.root
        values = (
            root / name for name in self.uses.named if not name.startswith(("/proc/", "/sys/"))
        )
        backend = code.backend_of(program.data_dir)
        states = [str(backend[key]) for key in ("path", "workspace_dir") if backend.get(key)]
        written = [root / name for name in (*self.uses.written, *states) if "\0" not in name]
        paths = [*self._folders(), *program.settings.var_files, *filter(os.path.isfile, values)]
        variables = "\n".join(program.settings.digested_env().values())
        return Code(root, paths, variables, left_out=[*written, program.data_dir])

    async def read_tree(self) -> Tree:
        return await read_tree(await in_thread(self._code), self._provisions, self._accounts())

    def _in_the_plan(self, tree: Tree) -> set[str]:
        """Return the names of the tool's own input files.

        `code.facts` covers them wherever the planned values don't.
        """
        root, settings = self._program.root, self._program.settings
        own = [path for folder in self._folders() for path in code.sources_in(folder)]
        own += [path for suffix in _VARIABLE_FILES for path in root.glob(f"*{suffix}")]
        own += [*settings.var_files, *settings.backend_config]
        uploaded = (root / name for name in self.uses.named if os.path.isfile(root / name))  # noqa: PTH113
        real = set(map(os.path.realpath, own)) - set(map(os.path.realpath, uploaded))
        names = {path.name for path in own}
        return {
            name
            for name, file in tree.files.items()
            if name.rpartition("/")[2] in names and os.path.realpath(file.path) in real
        }

    def _provider_versions(self) -> list[tuple[str, str]]:
        """Return the locked provider versions.

        The lock file's hashes are left out, as they depend on where each provider was fetched from.
        """
        lock = self._program.root / ".terraform.lock.hcl"
        return _LOCKED.findall(code.text_of(lock)) if lock.exists() else []

    async def _ask_aws(self) -> str | None:
        """Ask AWS for the account, for credentials that don't show it, such as an instance role."""
        scratch = ScratchRoot(self._program, self._scratch)
        try:
            found = await scratch.read("aws_caller_identity", self.uses.aws_providers)
        except ScratchPlanError:
            return None
        return ", ".join(sorted({each["account_id"] for each in found}))

    async def _account_facts(self, tree: Tree) -> Mapping[str, Any]:
        clouds = set(self.uses.clouds)
        if self.uses.has_provisioners:
            clouds |= tree.clouds() | clouds_of_target(self._program.settings, self._provisions)
        accounts = await self._accounts().of(clouds)
        aws = accounts.get(AWS, {})
        if self.uses.aws_providers and "account" not in aws:
            accounts[AWS] = {**aws, "account": await self._ask_aws()}
        return {**accounts, "the providers' versions": await in_thread(self._provider_versions)}

    async def cover(self, tree: Tree, written: set[str]) -> DigestInputs:
        in_the_plan = await in_thread(self._in_the_plan, tree)
        return DigestInputs(tree, await self._account_facts(tree), written, in_the_plan)
