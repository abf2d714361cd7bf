"""The tool, as Terragrunt runs it for one unit.

`init`, `plan` and `apply` go through Terragrunt. Commands that only read are run directly, in the
same folder and environment, so that no hook runs for them or prints into their output.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terragrunt import lookups, mocks
from driftgate_adapters.backends.terragrunt.cli import Call, Folders, Result, Terragrunt
from driftgate_adapters.backends.terragrunt.settings import TerragruntSettings
from driftgate_adapters.backends.terragrunt.unit import Unit, config_file
from driftgate_adapters.files import in_thread
from driftgate_adapters.process.paths import command_line
from driftgate_adapters.process.runner import Finished
from driftgate_core.errors import BackendError

# With one of these, a plan doesn't compare all of the unit with the real thing.
_PARTIAL = re.compile(r"--?(refresh=(false|f|0)$|(target|exclude)\b|destroy|refresh-only)", re.I)
_VARIABLE = re.compile(r"--?var(-file)?(=|$)")
_CHANGES_FOUND = 2


def _variable_flags(args: list[str]) -> list[str]:
    return [
        arg if "=" in arg else f"{arg}={following}"
        for arg, following in zip(args, [*args[1:], ""], strict=True)
        if _VARIABLE.match(arg)
    ]


class UnitProgram(Program):
    """Its `root` is Terragrunt's working copy of the unit, once `prepare` has made that."""

    def __init__(
        self, settings: TerragruntSettings, folder: Path, provisions: Provisions, folders: Folders
    ) -> None:
        super().__init__(settings, folder, provisions)
        config_file(folder)
        self.folder = folder.resolve()
        self._use_provider_cache(provisions)
        # Every working copy has to have its own.
        self.env.pop("TF_DATA_DIR", None)
        self.modules_lock = folders.records / "modules.lock"
        path = command_line([settings.terragrunt], provisions.folder, self.env)[0]
        self.terragrunt = Terragrunt(
            path, self.path, folders, self.env, settings.timeout, self.redactor
        )
        self._unit: Unit | None = None
        self._variables: list[str] = []
        self._is_initialised = False

    @property
    def unit(self) -> Unit:
        assert self._unit, "read_unit comes first"
        return self._unit

    async def read_unit(self) -> Unit:
        if self._unit is None:
            await self.terragrunt.version()
            files = await self.terragrunt.files_read(self.folder)
            self.redactor.learn(await lookups.decrypted_values(self.terragrunt, files))
            rendered, _ = await self.terragrunt.render(self.folder)
            self.redactor.learn_named(rendered)
            self._require_the_same_tool(Path(rendered.get("terraform_binary") or "").name)
            self._unit = await in_thread(Unit, self.folder, rendered, files)
        return self._unit

    def _require_the_same_tool(self, named: str) -> None:
        if named in ("tofu", "terraform") and ("tofu" in named) != ("tofu" in self.name):
            raise BackendError(
                f"The unit's terraform_binary is {named}, but the target runs {self.name}, and "
                f"they don't share state safely. Set the target's binary to \"{named}\"."
            )

    async def prepare(self) -> None:
        """Make and initialise the working copy. Raise if a plan of it would use mocks."""
        if self._is_initialised:
            return
        unit = await self.read_unit()
        folders = sorted({each.folder for each in mocks.to_check(unit)})
        mocks.require_real_outputs(unit, await lookups.real_outputs(self.terragrunt, folders))
        result = await self._through_terragrunt("init", "-input=false", "-no-color")
        if result.code or result.call is None:
            raise self.terragrunt.failure("init", result)
        await in_thread(self.require_persistent_state)
        self._is_initialised = True

    async def init(self) -> Finished:
        await self.prepare()
        return Finished(0, "", "")

    def _state_would_be_lost(self, key: str) -> str:
        return (
            "This unit keeps its state in Terragrunt's cache, which driftgate doesn't share. "
            f"Give it a remote_state, or a local backend whose {key} is absolute."
        )

    async def run(
        self, *args: str, on_line: Callable[[str], None] | None = None, workspace: bool = True
    ) -> Finished:
        if args[0] not in ("plan", "apply"):
            return await super().run(*args, on_line=on_line, workspace=workspace)
        result = await self._through_terragrunt(*args, on_line=on_line)
        call = result.call
        if call and args[0] == "plan":
            mocks.require_none_reported(self.unit, result)
            self._take_arguments([arg for arg in call.args if arg not in args])
        # The unit's `errors` block can hide the tool's exit code, and a hook can fail after it.
        code = call.code if call and call.code not in (0, _CHANGES_FOUND) else result.code
        return Finished(code or (call.code if call else 1), result.stdout, result.errors)

    async def _through_terragrunt(
        self, *args: str, on_line: Callable[[str], None] | None = None
    ) -> Result:
        result = await self.terragrunt.run_tool(self.folder, *args, on_line=on_line)
        if result.call:
            self._follow(result.call)
        elif result.code:
            mocks.require_none_reported(self.unit, result)
        else:
            raise BackendError(
                f"Terragrunt didn't run {args[0]} for this unit. "
                "Check the unit's exclude and errors blocks."
            )
        return result

    def _follow(self, call: Call) -> None:
        # Some builds don't say which version they are.
        if not call.folder.is_relative_to(self.terragrunt.folders.downloads):
            raise BackendError(
                f"Terragrunt ran the unit in {call.folder}, and not in driftgate's private copy. "
                "Install Terragrunt 1.0 or later."
            )
        self.root, self.env = call.folder, call.env
        self.data_dir = self.root / self.env.get("TF_DATA_DIR", ".terraform")
        selected = self.data_dir / "environment"
        workspace = self.env.get("TF_WORKSPACE") or (
            selected.read_text(encoding="utf-8").strip() if selected.exists() else "default"
        )
        self.settings = self.settings.model_copy(update={"workspace": workspace})

    def _take_arguments(self, added: list[str]) -> None:
        """Check the arguments that Terragrunt added to a plan, and keep its variables."""
        if partial := next(filter(_PARTIAL.match, added), None):
            raise BackendError(
                f"The unit's extra_arguments give the plan {partial.partition('=')[0]}, so it "
                "can't show all drift. Remove that argument."
            )
        self._variables = _variable_flags(added)
        self.early_vars = self._variables if self.tool == "OpenTofu" else []

    def moved_to(self, root: Path, data_dir: Path) -> Program:
        moved = super().moved_to(root, data_dir)
        moved.var_files = self._variables
        moved.env["TF_WORKSPACE"] = self.settings.workspace
        return moved

    @property
    def input_files(self) -> list[Path]:
        return self.unit.config_files

    def origin_of(self, path: Path) -> Path | None:
        if not path.is_relative_to(self.terragrunt.folders.downloads):
            return path
        generated = [*(self.unit.rendered.get("generate") or {}).values()]
        generated.append((self.unit.rendered.get("remote_state") or {}).get("generate") or {})
        name = os.path.relpath(path, self.root)
        if name in (block.get("path") for block in generated):
            return None
        # The unit's own files are copied over the module's.
        folders = [] if name.startswith("..") else [self.folder]
        folders += [self.unit.module] if self.unit.module else []
        found = (Path(os.path.normpath(folder / name)) for folder in folders)
        return next(filter(Path.is_file, found), None)
