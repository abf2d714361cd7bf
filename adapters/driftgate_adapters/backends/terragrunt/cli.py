"""Running the `terragrunt` program so that it writes nothing outside driftgate's own folders."""

import json
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terragrunt import wrapper
from driftgate_adapters.files import in_thread
from driftgate_adapters.process.runner import Finished
from driftgate_adapters.process.signals import raise_if_killed
from driftgate_adapters.process.tool import Tool
from driftgate_core.errors import BackendError
from driftgate_core.redaction import Redactor, secrets_in

# These would create a bucket, run other units or other code, write secrets to a file, or change
# what is printed. Other variables with these prefixes stay, since units read them with get_env.
_UNWANTED = re.compile(
    r"TF_WORKSPACE|(TG|TERRAGRUNT)_(ALL|GRAPH|FILTER.*|CONFIG|WORKING_DIR|SOURCE(_UPDATE)?|LOG_.*"
    r"|BACKEND_BOOTSTRAP|(INPUTS_)?DEBUG|.*FETCH.*OUTPUT.*|RENDER_.*|(NO_)?AUTO_INIT|DOWNLOAD"
    r"|TFPATH|DISABLE_LOG.*|JSON_LOG|EXPERIMENT_MODE)"
)
_FIXED = {
    "TG_NON_INTERACTIVE": "true",
    "TG_NO_COLOR": "true",
    "TG_NO_TIPS": "true",
    "TG_LOG_FORMAT": "json",
    "TG_TF_FORWARD_STDOUT": "true",
    "TG_NO_AUTO_RETRY": "true",
    "TG_NO_AUTO_PROVIDER_CACHE_DIR": "true",
    "TG_DISABLE_BUCKET_UPDATE": "true",
}
# Terragrunt doesn't turn off the tool's colours and frames when it reads a dependency,
# and its errors then name the wrapper.
_DECORATION = re.compile(r'\x1b\[[\d;]*m|[╷│╵]|Failed to execute ".* output -json" in .*')
# Lines of code, and the values in them, which may be secrets.
_QUOTED_CODE = re.compile(r"^[ \t]*(\d+:( .*)?|(with )?\S+\.\S+ (as|is|set to) .*)$\n?", re.M)


@dataclass(frozen=True)
class Folders:
    # The same in each session of a target, since a plan can contain absolute paths.
    work: Path
    # Private, and new in each session.
    records: Path
    init_lock: Path

    @property
    def downloads(self) -> Path:
        return self.work / "units"


@dataclass(frozen=True)
class Call:
    """How Terragrunt ran the tool."""

    folder: Path
    args: list[str] = field(repr=False)
    env: dict[str, str] = field(repr=False)
    code: int


@dataclass(frozen=True, repr=False)
class Result:
    """One run of Terragrunt, not yet redacted."""

    code: int
    stdout: str
    # Its own errors, and what the tool and the hooks wrote to standard error.
    errors: str
    warnings: tuple[str, ...]
    # None if it didn't run the command that was asked for.
    call: Call | None = None


def _result(finished: Finished, call: Call | None) -> Result:
    errors, warnings = list[str](), list[str]()
    for line in finished.stderr.splitlines():
        try:
            entry = json.loads(line)
            level, message = entry["level"], str(entry["msg"])
        except (ValueError, LookupError, TypeError):
            level, message = "error", line
        # Its summary of the tool's failure repeats what the tool has said.
        if call and call.code and f" {wrapper.OWN} " in message:
            continue
        message = _QUOTED_CODE.sub("", _DECORATION.sub("", message))
        if level in ("error", "stderr"):
            errors.append(message)
        elif level == "warn":
            warnings.append(message)
    text = "\n".join(filter(None, errors))
    return Result(finished.code, finished.stdout, text, tuple(warnings), call)


class Terragrunt:
    def __init__(
        self,
        path: str,
        tool: str,
        folders: Folders,
        env: Mapping[str, str],
        timeout: timedelta,
        redactor: Redactor,
    ) -> None:
        """`tool` is the path of `tofu` or `terraform`."""
        self._path, self._tool, self.folders = path, tool, folders
        self._timeout, self._redactor = timeout, redactor
        self._wrapper = folders.work / "bin" / Path(tool).name
        self._env = {name: value for name, value in env.items() if not _UNWANTED.fullmatch(name)}
        self._env |= _FIXED
        self._env |= {"TG_TF_PATH": str(self._wrapper), "TG_DOWNLOAD_DIR": str(folders.downloads)}

    def _in(self, folder: Path) -> Tool:
        return Tool([self._path], folder, self._env, self._timeout, self._redactor)

    async def version(self) -> str:
        """Return its version. Raise for one that runs a unit in the user's own folder."""
        version = await self._in(self.folders.records).version("--version")
        if re.search(r"\bv?0\.\d+\.\d+", version):
            raise BackendError(f"{self._path} is {version}. Install Terragrunt 1.0 or later.")
        return version

    def _get_ready(self) -> None:
        folders = self.folders
        (folders.records / wrapper.CALL).unlink(missing_ok=True)
        if self._wrapper.exists():
            return
        python = (sys.executable, "-I", "-S", wrapper.__file__)
        command = shlex.join([*python, self._tool, str(folders.records), str(folders.init_lock)])
        self._wrapper.parent.mkdir()
        self._wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
        self._wrapper.chmod(0o700)

    def _read_records(self) -> Call | None:
        """Learn the secrets that the wrapper saw, and return the call that was asked for."""
        for path in self.folders.records.glob(f"{wrapper.OUTPUTS}*"):
            # A hook may ask for outputs in another format.
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                for name, output in json.loads(path.read_bytes()).items():
                    self._redactor.learn(output["value"] if output["sensitive"] else None)
                    self._redactor.learn_named({name: output["value"]})
            path.unlink()
        if not (path := self.folders.records / wrapper.CALL).exists():
            return None
        record = json.loads(path.read_bytes())
        call = Call(Path(record["folder"]), record["args"], record["env"], record["code"])
        self._redactor.learn(list(secrets_in(call.env)))
        wrapper.restore_lock_file(call.folder)
        return call

    def _take_exit_codes(self) -> list[int]:
        """Return the exit codes of the tool's calls that failed."""
        codes = []
        for path in self.folders.records.glob(f"{wrapper.EXIT}*"):
            codes.append(int(path.read_bytes() or 1))
            path.unlink()
        return codes

    async def run(
        self, folder: Path, *args: str, on_line: Callable[[str], None] | None = None
    ) -> Result:
        await in_thread(self._get_ready)
        try:
            finished = await self._in(folder).run(*args, on_line=on_line)
        finally:
            call, codes = self._read_records(), self._take_exit_codes()
        for code in codes:
            raise_if_killed(Path(self._tool).name, code)
        return _result(finished, call)

    async def run_tool(
        self, folder: Path, command: str, *args: str, on_line: Callable[[str], None] | None = None
    ) -> Result:
        """Run a command of the tool's, with the unit's inputs, arguments and hooks."""
        return await self.run(folder, "run", "--", command, wrapper.OWN, *args, on_line=on_line)

    async def render(self, folder: Path) -> tuple[Json, Result]:
        """Return a unit's configuration, with its includes merged and its expressions evaluated."""
        # Not from standard output, to which run_cmd prints too.
        file = self.folders.records / "rendered.json"
        result = await self.run(folder, "render", "--json", "--write", f"--out={file}")
        if result.code or not file.exists():
            raise self.failure("render", result)
        rendered: Json = json.loads(await in_thread(file.read_bytes))
        file.unlink()
        return rendered, result

    async def files_read(self, folder: Path) -> list[Path]:
        """Return the files that a unit includes, and those that Terragrunt's functions read."""
        result = await self.run(folder, "find", "--json", "--reading", "--no-filters-file")
        start = re.search(r"^\[\s*(\{|\])", result.stdout, re.M)
        if result.code or start is None:
            raise self.failure("find", result)
        units, _ = json.JSONDecoder().raw_decode(result.stdout, start.start())
        own = (unit for unit in units if unit["path"] == ".")
        return [folder / name for unit in own for name in unit.get("reading") or ()]

    def failure(self, step: str, result: Result) -> BackendError:
        reason = result.errors.replace("Error: ", "", 1).strip() or "it gave no reason."
        return self._in(self.folders.records).failure(f"terragrunt {step}", reason, 3000)
