"""A copy of a root with a state of its own, for plans that the root's code doesn't ask for.

The copy has no backend and a data folder of its own, so the tool can't reach the real state from
it. It is in the session's private folder, and the user's files are only read.
"""

import asyncio
import copy
import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from driftgate_adapters.backends.terraform import code, document, events, hcl, secrets
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.source import json_blocks
from driftgate_adapters.editing import mirror, text
from driftgate_adapters.files import in_thread
from driftgate_adapters.process.runner import Finished
from driftgate_core.errors import BackendError
from driftgate_core.text import clip, one_line

# These would pull other resources into a plan, or refuse one that has targets.
_DROPPED = ("moved", "import", "removed", "check")
_STATE_SETTINGS = ("backend", "cloud", "encryption")
_PREFIX = "driftgate_"
_NOT_IN_STATE = "a move or an import must be applied first"


class ScratchPlanError(BackendError):
    """A plan in the scratch copy failed. The message is redacted."""

    def __init__(self, message: str, errors_by_address: Mapping[str, str]) -> None:
        super().__init__(message)
        # The error for each proxy that one names.
        self.errors_by_address = errors_by_address


@dataclass(frozen=True)
class ProxyResource:
    """A resource that only the copy has. It manages a real thing that belongs to `parent`."""

    parent: Resource
    type: str
    number: int
    schema_version: int
    state: Json = field(repr=False)
    # In JSON syntax. With none, the plan destroys it.
    arguments: Json | None = field(repr=False)

    @property
    def name(self) -> str:
        return f"{_PREFIX}{self.number}"

    @property
    def address(self) -> str:
        return f"{self.type}.{self.name}"


def literal(value: Any) -> Any:
    """Escape a value for JSON syntax, in which every string is a template."""
    if isinstance(value, dict):
        return {hcl.escaped(key): literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return hcl.escaped(value) if isinstance(value, str) else value


def _without_in_json(file: Json) -> Json:
    settings = [
        {key: value for key, value in block.items() if key not in _STATE_SETTINGS}
        for block in json_blocks(file.get("terraform"))
    ]
    kept = {key: value for key, value in file.items() if key not in (*_DROPPED, "terraform")}
    return {**kept, "terraform": settings} if settings else kept


def _without_state_settings(path: Path) -> str:
    source = code.text_of(path)
    if path.suffix == ".json":
        return json.dumps([_without_in_json(each) for each in json_blocks(json.loads(source))])
    file = hcl.parse(path.name, source)
    dropped = [block for name in _DROPPED for block in file.blocks(name)]
    for settings in file.blocks("terraform"):
        dropped += [block for name in _STATE_SETTINGS for block in settings.blocks(name)]
    return text.spliced(source, [(block.start, block.end, "") for block in dropped])


class ScratchRoot:
    def __init__(self, program: Program, folder: Path) -> None:
        self._real, self._folder = program, folder
        self._root = mirror.inside(folder / "code", program.root.resolve())
        self._program = program.moved_to(self._root, folder / "data")
        self._plan_file = folder / "plan"
        self._state: Json | None = None

    def _make_copy(self) -> None:
        real = self._real.root.resolve()
        shutil.rmtree(self._folder, ignore_errors=True)
        for name in ("code", "data"):
            (self._folder / name).mkdir(parents=True)
        edited = {path: _without_state_settings(path) for path in code.sources_in(real)}
        mirror.make(self._folder / "code", [real], edited)
        # These are links to the real state.
        for path in self._root.glob("*.tfstate*"):
            if path.is_symlink():
                path.unlink()
            else:
                shutil.rmtree(path)
        for name in ("providers", "modules"):
            (self._folder / "data" / name).symlink_to(self._real.data_dir.resolve() / name)

    async def _pull_state(self) -> Json:
        if self._state is None:
            pulled = await self._real.run("state", "pull", *self._real.early_vars)
            if pulled.code:
                raise ScratchPlanError("the state can't be pulled", {})
            try:
                await asyncio.to_thread(self._make_copy)
                self._state = await asyncio.to_thread(json.loads, pulled.stdout)
            except (OSError, ValueError) as error:
                raise ScratchPlanError(
                    f"the root can't be copied ({type(error).__name__})", {}
                ) from None
        assert self._state is not None
        return self._state

    def _write(self, state: Json, proxies: Sequence[ProxyResource]) -> None:
        workspace = self._real.settings.workspace
        folder = self._root
        if workspace != "default":
            folder = self._root / "terraform.tfstate.d" / workspace
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "terraform.tfstate").write_text(json.dumps(state), encoding="utf-8")
        for old in self._root.glob(f"{_PREFIX}[0-9]*.tf.json"):
            old.unlink()
        for proxy in proxies:
            if proxy.arguments is None:
                continue
            body = {"provider": proxy.parent.provider, **proxy.arguments}
            content = json.dumps({"resource": {proxy.type: {proxy.name: body}}})
            (self._root / f"{proxy.name}.tf.json").write_text(content, encoding="utf-8")

    async def plan_proxies(self, proxies: Sequence[ProxyResource]) -> dict[str, Json]:
        """Refresh and plan these proxies. Return the plan's changes, by address."""
        state = await self._pull_state()
        added = [
            {
                "mode": "managed",
                "type": proxy.type,
                "name": proxy.name,
                "provider": _provider_of(state, proxy.parent),
                "instances": [{"schema_version": proxy.schema_version, "attributes": proxy.state}],
            }
            for proxy in proxies
        ]
        state = {**state, "resources": [*state["resources"], *added]}
        return await self._plan(state, proxies, [f"-target={proxy.address}" for proxy in proxies])

    async def plan_as_if(self, overrides: Sequence[tuple[Resource, Json]]) -> dict[str, Json]:
        """Return what the root's code would change, if these resources had these values."""
        state = copy.deepcopy(await self._pull_state())
        for resource, values in overrides:
            instance = _instance_of(state, resource)
            instance |= {"attributes": values, "schema_version": resource.schema_version}
        targets = [f"-target={resource.entry['address']}" for resource, _ in overrides]
        return await self._plan(state, (), ["-refresh=false", *targets])

    async def evaluate(self, expressions: Sequence[str], data: Json | None = None) -> list[Any]:
        """Return what these expressions give in the root, or None for one that isn't known yet.

        `data` has more data sources for them, in JSON syntax. No resource is refreshed.
        """
        state = await self._pull_state()
        outputs = {
            f"{_PREFIX}{number}": {"value": f"${{{expression}}}", "sensitive": True}
            for number, expression in enumerate(expressions)
        }
        file = self._root / f"{_PREFIX}outputs.tf.json"
        content = {"output": outputs, "data": data} if data else {"output": outputs}
        file.write_text(json.dumps(content), encoding="utf-8")
        try:
            plan = await self._whole_plan(state, (), ["-refresh=false"])
        finally:
            file.unlink()
        return [plan.get("output_changes", {}).get(name, {}).get("after") for name in outputs]

    async def read(self, data_source: str, providers: Sequence[str]) -> list[Json]:
        """Read a data source that takes no arguments, once for each provider. It needs no state."""
        program = self._program
        blocks = {
            f"{_PREFIX}{number}": {"provider": provider}
            for number, provider in enumerate(providers)
        }
        try:
            await asyncio.to_thread(self._make_copy)
            content = json.dumps({"data": {data_source: blocks}})
            (self._root / f"{_PREFIX}data.tf.json").write_text(content, encoding="utf-8")
        except (OSError, ValueError) as error:
            raise ScratchPlanError(
                f"the root can't be copied ({type(error).__name__})", {}
            ) from None
        targets = [f"-target=data.{data_source}.{name}" for name in blocks]
        usual = ("-input=false", f"-out={self._plan_file}", *program.var_files)
        if (await program.run("plan", *usual, *targets)).code:
            raise ScratchPlanError("its plan failed", {})
        plan = await self._read_plan()
        return [
            resource["values"]
            for resource in document.prior_resources(plan)
            if resource["name"] in blocks
        ]

    async def show_plan(self) -> str:
        """Return the JSON of the last plan."""
        shown = await self._program.show(str(self._plan_file))
        if shown.code:
            raise ScratchPlanError("its plan can't be shown", {})
        return shown.stdout

    async def _read_plan(self) -> Json:
        return await in_thread(document.parse, await self.show_plan(), "The plan")

    async def _plan(
        self, state: Json, proxies: Sequence[ProxyResource], flags: Sequence[str]
    ) -> dict[str, Json]:
        plan = await self._whole_plan(state, proxies, flags)
        await in_thread(secrets.learn_from, self._program.redactor, plan)
        entries = (
            entry for entry in plan.get("resource_changes") or () if entry.get("mode") != "data"
        )
        return {entry["address"]: entry["change"] for entry in entries}

    async def _whole_plan(
        self, state: Json, proxies: Sequence[ProxyResource], flags: Sequence[str]
    ) -> Json:
        program, transcript = self._program, events.Transcript()
        self._plan_file.unlink(missing_ok=True)
        await in_thread(self._write, state, proxies)
        usual = ("-json", "-input=false", f"-out={self._plan_file}", *program.var_files)
        finished = await program.run("plan", *usual, *flags, on_line=transcript.feed)
        # A `count` that was added moves its resource with no block.
        if missing := [flag for flag in transcript.missing_targets() if flag not in flags]:
            return await self._plan(state, proxies, [*flags, *missing])
        if finished.code:
            errors_by_address = {
                proxy.address: self._short_error(errors)
                for proxy in proxies
                if (errors := transcript.errors_about(proxy.address, f"{proxy.name}.tf.json"))
            }
            raise ScratchPlanError(
                self._short_error(transcript.errors(details=False)), errors_by_address
            )
        return await self._read_plan()

    def _short_error(self, errors: str) -> str:
        return clip(one_line(self._program.redactor.text(errors)), 200) or "the tool gave no reason"

    async def apply(self, transcript: events.Transcript, variables: Sequence[str]) -> Finished:
        """Apply the last plan."""
        flags = ("-json", "-input=false", *variables, str(self._plan_file))
        return await self._program.run("apply", *flags, on_line=transcript.feed)


def _provider_of(state: Json, resource: Resource) -> str:
    """Return a resource's provider in the state.

    The resource is found by its ID, as the state has its old address until a move is applied.
    """
    for record in state["resources"]:
        ids = (instance.get("attributes", {}).get("id") for instance in record["instances"])
        same_kind = (record["mode"], record["type"]) == ("managed", resource.type)
        alias = record["provider"].rpartition("]")[2].lstrip(".")
        if (
            same_kind
            and alias == resource.provider.partition(".")[2]
            and resource.live.get("id") in ids
        ):
            return str(record["provider"])
    raise ScratchPlanError(_NOT_IN_STATE, {})


def _instance_of(state: Json, resource: Resource) -> Json:
    entry = resource.entry
    wanted = ("managed", entry.get("module_address"), entry["type"], entry["name"])
    for record in state["resources"]:
        if (record["mode"], record.get("module"), record["type"], record["name"]) == wanted:
            for instance in record["instances"]:
                if instance.get("index_key") == entry.get("index") and "deposed" not in instance:
                    found: Json = instance
                    return found
    raise ScratchPlanError(_NOT_IN_STATE, {})
