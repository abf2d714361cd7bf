"""A copy of a root with a state of its own, for plans that the root's code doesn't ask for.

The copy has no backend and a data folder of its own, so the tool can't reach the real state from
it. It lies in the session's private folder, and the user's files are only read.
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
from driftgate_adapters.files import off_the_loop
from driftgate_adapters.process.runner import Finished
from driftgate_core.errors import BackendError
from driftgate_core.text import clip, one_line

# These would pull other resources into a plan, or refuse one that has targets.
_DROPPED = ("moved", "import", "removed", "check")
_STATE_SETTINGS = ("backend", "cloud", "encryption")
_PREFIX = "driftgate_"
_NOT_IN_STATE = "a move or an import must be applied first"


class Refused(BackendError):
    """The tool refused a plan in the copy. The text is redacted."""

    def __init__(self, words: str, blamed: Mapping[str, str]) -> None:
        super().__init__(words)
        # For each stand-in that an error names: the error.
        self.blamed = blamed


@dataclass(frozen=True)
class StandIn:
    """A resource that only the copy has, for a real thing that belongs to `parent`."""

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
    """A value for JSON syntax, in which every string is a template."""
    if isinstance(value, dict):
        return {hcl.escaped(key): literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return hcl.escaped(value) if isinstance(value, str) else value


def _without_in_json(file: Json) -> Json:
    settings = [
        {key: it for key, it in block.items() if key not in _STATE_SETTINGS}
        for block in json_blocks(file.get("terraform"))
    ]
    kept = {key: it for key, it in file.items() if key not in (*_DROPPED, "terraform")}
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

    def _make(self) -> None:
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

    async def _pulled(self) -> Json:
        if self._state is None:
            pulled = await self._real.run("state", "pull", *self._real.early_vars)
            if pulled.code:
                raise Refused("the state can't be pulled", {})
            try:
                await asyncio.to_thread(self._make)
                self._state = await asyncio.to_thread(json.loads, pulled.stdout)
            except (OSError, ValueError) as error:
                raise Refused(f"the root can't be copied ({type(error).__name__})", {}) from None
        assert self._state is not None
        return self._state

    def _write(self, state: Json, stand_ins: Sequence[StandIn]) -> None:
        workspace = self._real.settings.workspace
        folder = self._root
        if workspace != "default":
            folder = self._root / "terraform.tfstate.d" / workspace
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "terraform.tfstate").write_text(json.dumps(state), encoding="utf-8")
        for old in self._root.glob(f"{_PREFIX}[0-9]*.tf.json"):
            old.unlink()
        for each in (it for it in stand_ins if it.arguments is not None):
            body = {"provider": each.parent.provider, **(each.arguments or {})}
            content = json.dumps({"resource": {each.type: {each.name: body}}})
            (self._root / f"{each.name}.tf.json").write_text(content, encoding="utf-8")

    async def plan_stand_ins(self, stand_ins: Sequence[StandIn]) -> dict[str, Json]:
        """The plan's changes by address. Each stand-in is refreshed first."""
        state = await self._pulled()
        added = [
            {
                "mode": "managed",
                "type": each.type,
                "name": each.name,
                "provider": _provider_of(state, each.parent),
                "instances": [{"schema_version": each.schema_version, "attributes": each.state}],
            }
            for each in stand_ins
        ]
        state = {**state, "resources": [*state["resources"], *added]}
        return await self._plan(state, stand_ins, [f"-target={it.address}" for it in stand_ins])

    async def plan_as_if(self, pretended: Sequence[tuple[Resource, Json]]) -> dict[str, Json]:
        """What the root's code would change, if these resources had these values."""
        state = copy.deepcopy(await self._pulled())
        for resource, values in pretended:
            instance = _instance_of(state, resource)
            instance |= {"attributes": values, "schema_version": resource.schema_version}
        targets = [f"-target={resource.entry['address']}" for resource, _ in pretended]
        return await self._plan(state, (), ["-refresh=false", *targets])

    async def read(self, data_source: str, providers: Sequence[str]) -> list[Json]:
        """What each provider says for a data source that takes no arguments. It needs no state."""
        program = self._program
        blocks = {f"{_PREFIX}{number}": {"provider": it} for number, it in enumerate(providers)}
        try:
            await asyncio.to_thread(self._make)
            content = json.dumps({"data": {data_source: blocks}})
            (self._root / f"{_PREFIX}data.tf.json").write_text(content, encoding="utf-8")
        except (OSError, ValueError) as error:
            raise Refused(f"the root can't be copied ({type(error).__name__})", {}) from None
        targets = [f"-target=data.{data_source}.{name}" for name in blocks]
        usual = ("-input=false", f"-out={self._plan_file}", *program.var_files)
        if (await program.run("plan", *usual, *targets)).code:
            raise Refused("its plan failed", {})
        plan = await self._read_plan()
        return [it["values"] for it in document.prior_resources(plan) if it["name"] in blocks]

    async def _read_plan(self) -> Json:
        shown = await self._program.show(str(self._plan_file))
        if shown.code:
            raise Refused("its plan can't be shown", {})
        return await off_the_loop(document.parse, shown.stdout, "The plan")

    async def _plan(
        self, state: Json, stand_ins: Sequence[StandIn], flags: Sequence[str]
    ) -> dict[str, Json]:
        program, transcript = self._program, events.Transcript()
        self._plan_file.unlink(missing_ok=True)
        await off_the_loop(self._write, state, stand_ins)
        usual = ("-json", "-input=false", f"-out={self._plan_file}", *program.var_files)
        ended = await program.run("plan", *usual, *flags, on_line=transcript.feed)
        if ended.code:
            blamed = {
                each.address: self._words(said)
                for each in stand_ins
                if (said := transcript.errors_about(each.address, f"{each.name}.tf.json"))
            }
            raise Refused(self._words(transcript.errors(details=False)), blamed)
        plan = await self._read_plan()
        await off_the_loop(secrets.learn_from, program.redactor, plan)
        entries = (it for it in plan.get("resource_changes") or () if it.get("mode") != "data")
        return {entry["address"]: entry["change"] for entry in entries}

    def _words(self, said: str) -> str:
        return clip(one_line(self._program.redactor.text(said)), 200) or "the tool gave no reason"

    async def apply(self, transcript: events.Transcript, variables: Sequence[str]) -> Finished:
        """Apply the last plan."""
        flags = ("-json", "-input=false", *variables, str(self._plan_file))
        return await self._program.run("apply", *flags, on_line=transcript.feed)


def _provider_of(state: Json, resource: Resource) -> str:
    """It is found by its ID, as the state has its old address while a move waits."""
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
    raise Refused(_NOT_IN_STATE, {})


def _instance_of(state: Json, resource: Resource) -> Json:
    entry = resource.entry
    wanted = ("managed", entry.get("module_address"), entry["type"], entry["name"])
    for record in state["resources"]:
        if (record["mode"], record.get("module"), record["type"], record["name"]) == wanted:
            for instance in record["instances"]:
                if instance.get("index_key") == entry.get("index") and "deposed" not in instance:
                    found: Json = instance
                    return found
    raise Refused(_NOT_IN_STATE, {})
