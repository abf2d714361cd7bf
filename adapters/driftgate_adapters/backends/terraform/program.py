"""Running `tofu` or `terraform` in one root."""

import asyncio
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from weakref import WeakValueDictionary

from driftgate_adapters import locks
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.terraform import lock_file
from driftgate_adapters.backends.terraform.settings import TerraformSettings
from driftgate_adapters.process import runner
from driftgate_adapters.process.paths import locate
from driftgate_adapters.process.tool import Tool
from driftgate_core.errors import BackendError
from driftgate_core.text import suggestion

# Inherited, these would add flags such as -refresh=false, or write secrets to a log.
_UNWANTED = ("TF_CLI_ARGS", "TF_LOG", "TF_WORKSPACE")
_initialising: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


def _locate(binary: str | None, env: dict[str, str]) -> str:
    found = locate([binary] if binary else ["tofu", "terraform"], env)
    if len(found) > 1:
        raise BackendError(
            "Both tofu and terraform are installed, and they don't share state safely. "
            'Set the target\'s binary to "tofu" or "terraform".'
        )
    return found[0]


class Program:
    def __init__(self, settings: TerraformSettings, root: Path, provisions: Provisions) -> None:
        self.settings, self.root = settings, root
        self.env, self.redactor = settings.tool_environment(provisions, _UNWANTED)
        self.env |= {"TF_IN_AUTOMATION": "1", "TF_INPUT": "0", "CHECKPOINT_DISABLE": "1"}
        # CloudTrail records it, which tells driftgate's own calls from other people's.
        agent = self.env.get("TF_APPEND_USER_AGENT", "")
        self.env["TF_APPEND_USER_AGENT"] = f"{agent} driftgate".strip()
        # Pinned, so that someone's `workspace select` in this folder can't redirect the target.
        self.env["TF_WORKSPACE"] = settings.workspace
        self.backend_files = [_read(path) for path in settings.backend_config]
        if self.backend_files:
            # Targets that share a root but not a backend must not share its initialisation.
            own = provisions.digest(self.backend_files)[:16]
            self.env["TF_DATA_DIR"] = str(root / ".terraform" / f"driftgate-{own}")
        self._init_lock = provisions.cache / "init.lock" if settings.git else None
        if settings.git:
            self._use_provider_cache(provisions)
        self.data_dir = root / self.env.get("TF_DATA_DIR", ".terraform")
        own_name = provisions.digest("schemas")[:16]
        self.schema_cache = provisions.cache / "schemas" / f"{own_name}.json"
        shared = hashlib.sha256(bytes(self.data_dir.resolve())).hexdigest()[:16]
        self.modules_lock = provisions.cache / "modules" / f"{shared}.lock"
        self.path = _locate(settings.binary, self.env)
        self.name = Path(self.path).name
        self._lock_files = provisions.cache / "lock-files" / self.name
        self.tool = "OpenTofu" if "tofu" in self.name else "Terraform"
        self.lock_wait = f"-lock-timeout={settings.lock_timeout.total_seconds():.0f}s"
        self.var_files = [f"-var-file={path}" for path in settings.var_files]
        # OpenTofu takes variables in backends, module sources and the settings for encryption.
        self.early_vars = self.var_files if self.tool == "OpenTofu" else []

    def _use_provider_cache(self, provisions: Provisions) -> None:
        providers = provisions.cache / "providers"
        providers.mkdir(parents=True, exist_ok=True)
        self.env.setdefault("TF_PLUGIN_CACHE_DIR", str(providers))
        # With no lock file the cache would go unused, and a checkout's own is thrown away.
        if not (self.root / lock_file.NAME).exists():
            self.env.setdefault("TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE", "true")

    @property
    def input_files(self) -> list[Path]:
        """Terragrunt's files that give the root its inputs: the unit's own, then its includes."""
        return []

    def origin_of(self, path: Path) -> Path | None:
        """Return the user's file behind one that the tool reads. None if generated or fetched."""
        return path

    def moved_to(self, root: Path, data_dir: Path) -> "Program":
        """Return a program for a copy of the root, which has its own unencrypted state."""
        # A plain one, as no other program stands between driftgate and the copy.
        moved = Program.__new__(Program)
        vars(moved).update(vars(self))
        moved.root, moved.data_dir = root, data_dir
        moved.env = {name: value for name, value in self.env.items() if name != "TF_ENCRYPTION"}
        moved.env["TF_DATA_DIR"] = str(data_dir)
        return moved

    def provider_versions(self) -> str:
        """Return text that changes when the tool or one of the root's providers does."""
        lock = self.root / ".terraform.lock.hcl"
        locked = _read(lock) if lock.exists() else ""
        return f"{self.path} {Path(self.path).stat().st_mtime_ns} {locked}"

    async def show(self, *plan_file: str) -> runner.Finished:
        return await self.run("show", "-json", "-no-color", *self.early_vars, *plan_file)

    def _tool(self, *, workspace: bool = True) -> Tool:
        env = self.env if workspace else {**self.env, "TF_WORKSPACE": "default"}
        return Tool([self.path], self.root, env, self.settings.timeout, self.redactor)

    async def run(
        self, *args: str, on_line: Callable[[str], None] | None = None, workspace: bool = True
    ) -> runner.Finished:
        return await self._tool(workspace=workspace).run(*args, on_line=on_line)

    async def version(self) -> str:
        return await self._tool().version("version")

    async def init(self) -> runner.Finished:
        """Run `init` under a lock. Two at once conflict, in one root or one provider cache."""
        in_this_process = _initialising.setdefault(self.root, asyncio.Lock())
        async with locks.held(self._init_lock) if self._init_lock else in_this_process:
            return await self._init()

    def require_persistent_state(self) -> None:
        """Raise if the state is inside the checkout, which is deleted after each session."""
        record = self.data_dir / "terraform.tfstate"
        backend = (json.loads(record.read_bytes()).get("backend") if record.exists() else {}) or {}
        key = "path" if self.settings.workspace == "default" else "workspace_dir"
        absolute = str((backend.get("config") or {}).get(key)).startswith("/")
        if backend.get("type", "local") == "local" and not absolute:
            raise BackendError(self._state_would_be_lost(key))

    def _state_would_be_lost(self, key: str) -> str:
        return (
            "This root keeps its state in its own folder, but the checkout is deleted after "
            f"each run. Give it a backend, or a local one whose {key} is absolute."
        )

    async def _init(self) -> runner.Finished:
        lock = self.root / lock_file.NAME
        if not lock.exists():
            return await self._run_init()
        if self.settings.git:
            return await lock_file.init_checkout(self._run_init, lock, self._lock_files)
        # A plain init rewrites the lock file, which is the team's and differs between the tools.
        return await self._run_init(lock_file.READ_ONLY)

    async def _run_init(self, *flags: str) -> runner.Finished:
        return await self.run(
            "init",
            "-input=false",
            "-no-color",
            *self.early_vars,
            *flags,
            *(f"-backend-config={path}" for path in self.settings.backend_config),
            workspace=False,
        )

    async def check_workspace(self) -> runner.Finished | None:
        """Raise if the workspace doesn't exist. Return the failed run if listing them failed.

        Planning in a mistyped workspace would create it, and propose to build everything again.
        """
        wanted = self.settings.workspace
        if wanted == "default":
            return None
        listed = await self.run("workspace", "list", "-no-color", *self.early_vars, workspace=False)
        if listed.code:
            return listed
        names = [line.strip("* ") for line in listed.stdout.splitlines()]
        if wanted not in names:
            hint = suggestion(wanted, names) or f" Create it with “{self.name} workspace new”."
            raise BackendError(f"There is no workspace “{wanted}”.{hint}")
        return None


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        raise BackendError(f"Can't read {path}: {error.strerror}.") from None
