"""The files and accounts that a runbook's steps depend on."""

import os
import shlex
from collections.abc import Sequence

from driftgate_adapters.backends._shared.inputs.accounts import Accounts
from driftgate_adapters.backends._shared.inputs.content import clouds_in
from driftgate_adapters.backends._shared.inputs.covered import (
    DigestInputs,
    clouds_of_target,
    read_tree,
)
from driftgate_adapters.backends._shared.inputs.tree import Code, Tree
from driftgate_adapters.backends.runbooks.steps import Step, StepContext
from driftgate_adapters.backends.runbooks.template import words_in
from driftgate_adapters.files import in_thread


class Inputs:
    def __init__(self, steps: Sequence[Step], context: StepContext) -> None:
        self._steps, self._context = steps, context
        self._words = words_in([word for step in steps for word in step.argv])
        self._accounts = Accounts(context.env, context.folder, self._words)
        self._reviewed = Tree()

    async def _tree(self) -> Tree | None:
        parts = await in_thread(lambda: [code for step in self._steps if (code := step.code())])
        if not parts:
            return None
        whole = Code(
            self._context.folder,
            [path for part in parts for path in part.paths],
            "\n".join(
                [*(part.text for part in parts), *self._context.target.digested_env().values()]
            ),
            [path for part in parts for path in part.executed],
            [path for part in parts for path in part.left_out],
        )
        files = dict((await read_tree(whole, self._context.provisions, self._accounts)).files)
        for step in self._steps:
            for name, file in (await step.installed_code()).items():
                # Two playbooks can require two versions of one role.
                is_other = name in files and files[name].hash != file.hash
                files[f"{name} for {step.settings.playbook}" if is_other else name] = file
        return Tree(files)

    async def cover(self) -> DigestInputs:
        if (tree := await self._tree()) is None:
            return DigestInputs()
        self._reviewed = tree
        clouds = tree.clouds() | clouds_of_target(self._context.target, self._context.provisions)
        clouds.update(clouds_in("\n".join(shlex.join(step.argv) for step in self._steps)))
        return DigestInputs(tree, await self._accounts.of(clouds))

    async def executed(self, steps: Sequence[Step] | None = None) -> dict[str, str]:
        """The hashes of the files that these steps, or all, may execute, by relative path."""
        steps = self._steps if steps is None else steps
        tree = self._reviewed if self._reviewed.files else await self._tree() or Tree()
        return {
            os.path.relpath(file.path, self._context.folder): file.content.hash
            for file in tree.files.values()
            if any(step.runs(file) for step in steps)
        }

    async def edited_code(self, step: Step) -> list[str]:
        """Return the files that the step may execute and that have changed since `cover`.

        Other files aren't compared, because steps may write them.
        """
        reviewed = {name: file for name, file in self._reviewed.files.items() if step.runs(file)}
        now = (await self._tree() or Tree()).files if reviewed else {}
        return [
            name
            for name, file in reviewed.items()
            if name not in now or now[name].hash != file.hash
        ]
