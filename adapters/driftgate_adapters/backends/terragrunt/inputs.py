"""The files, hooks and accounts that a unit's plan depends on."""

import json
import os
from dataclasses import replace
from pathlib import Path

from driftgate_adapters.backends._shared.inputs.covered import DigestInputs, read_tree
from driftgate_adapters.backends._shared.inputs.tree import Code, File, Tree
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform.inputs import Inputs
from driftgate_adapters.backends.terragrunt.program import UnitProgram
from driftgate_adapters.files import in_thread
from driftgate_core.redaction import is_credential_name

_IN_THE_COPY = "(module)/"
_ARGUMENTS = ("before_hook", "after_hook", "error_hook", "extra_arguments")


def _without_credentials(value: object) -> object:
    """Leave out what can be renewed between a review and its run."""
    if not isinstance(value, dict):
        return value
    kept = (name for name in value if not is_credential_name(name))
    return {name: _without_credentials(value[name]) for name in kept}


class UnitInputs(Inputs):
    """Covers the user's own files, and the working copy, which has the module as it was fetched."""

    def __init__(self, program: UnitProgram, provisions: Provisions, scratch: Path) -> None:
        super().__init__(program, provisions, scratch)
        self._unit_program = program

    def _code(self) -> Code:
        code, program = super()._code(), self._unit_program
        # The unit's files are covered where they are. A path in a copy of one leads nowhere.
        copies = (program.root / path.name for path in program.folder.iterdir() if path.is_file())
        configuration = (path for path in copies if path.suffix == ".hcl")
        wrapper = program.terragrunt.folders.work / "bin"
        return replace(code, left_out=[*code.left_out, *configuration, wrapper])

    def _own_code(self) -> Code:
        unit = self._unit_program.unit
        commands = "\n".join(word for hook in unit.hooks for word in hook.execute)
        # The working copy is covered separately.
        work = self._unit_program.terragrunt.folders.work
        hook_paths = (path for path in unit.hook_paths if not path.is_relative_to(work))
        paths = [unit.folder, *unit.files, *hook_paths]
        return Code(unit.folder, paths, commands, left_out=super()._code().left_out)

    def _renamed(self, copy: Tree) -> dict[str, File]:
        """Name the working copy's files the same way wherever it is, without Terragrunt's notes."""
        program, files = self._unit_program, {}
        downloads = program.terragrunt.folders.downloads.resolve()
        for file in copy.files.values():
            path = Path(file.path)
            if not path.is_relative_to(downloads):
                files[os.path.relpath(path, program.folder)] = file
                continue
            name = os.path.relpath(path, program.root)
            if not path.name.startswith(".terragrunt-") and not self._is_copied(name):
                files[_IN_THE_COPY + name] = file
        return files

    def _is_copied(self, name: str) -> bool:
        """Whether it is the unit's own file. A `generate` block may have written over that."""
        program = self._unit_program
        return program.origin_of(program.root / name) == program.folder / name

    async def read_tree(self) -> Tree:
        own = await read_tree(await in_thread(self._own_code), self._provisions, self._accounts())
        return Tree({**await in_thread(self._renamed, await super().read_tree()), **own.files})

    def _settings(self) -> str:
        """Return the evaluated settings that no file and no planned value shows."""
        unit = self._unit_program.unit
        terraform = unit.rendered.get("terraform") or {}
        # A block counts even if it is named like a credential, as a hook that fetches one is.
        facts: dict[str, object] = {
            key: [
                (name, _without_credentials(block))
                for name, block in sorted((terraform.get(key) or {}).items())
            ]
            for key in _ARGUMENTS
        }
        facts["role"] = unit.rendered.get("iam_role")
        # The plan covers what the tool does with the inputs, but hooks get them too.
        if unit.hooks:
            facts["inputs"] = unit.rendered.get("inputs")
        text = json.dumps(_without_credentials(facts), sort_keys=True, ensure_ascii=False)
        top = unit.repository
        return text.replace(str(top), "(repository)") if top else text

    async def cover(self, tree: Tree, written: set[str]) -> DigestInputs:
        if self._unit_program.unit.hooks:
            self.uses = replace(self.uses, has_provisioners=True)
        covered = await super().cover(tree, written)
        settings = {"the unit's hooks and arguments": await in_thread(self._settings)}
        return replace(covered, accounts={**covered.accounts, **settings})
