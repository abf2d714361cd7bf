"""Which state a root owns, and which outputs it reads from other states."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from driftgate_adapters.backends.terraform import code, document, state_names
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.program import Program
from driftgate_core.model.state_links import StateLinks, StateRead

# The data sources that read another root's outputs, and the attributes that hold them.
_OUTPUTS = {"terraform_remote_state": "outputs", "tfe_outputs": "(?:nonsensitive_)?values"}
_INDEX = r"(?:\[(?:[^\[\]]|\[[^\[\]]*\])*\])?"
_DOT, _QUOTED = r"\s*\.\s*", r'\s*\\?"([\w-]+)\\?"\s*'


@dataclass(frozen=True)
class RemoteState:
    """One instance of a data source that reads another state."""

    # The key of the module that declares it, as in `network.subnets`. Empty for the root.
    module: str
    type: str
    name: str
    # Its arguments, which may hold credentials.
    values: Json = field(repr=False)

    def state(self, root: Path | None, env: Mapping[str, str]) -> str | None:
        values = self.values
        backend, config = values.get("backend"), values.get("config") or {}
        if self.type == "tfe_outputs":
            backend = "remote"
            config = {
                "hostname": env.get("TFE_HOSTNAME"),
                "organization": values.get("organization") or env.get("TFE_ORGANIZATION"),
            }
        if not (isinstance(backend, str) and isinstance(config, dict)):
            return None
        # Terraform stores an argument of any type together with that type.
        config = config["value"] if config.keys() == {"value", "type"} else config
        return state_names.name_of(backend, config, values.get("workspace") or "", root, env)


def in_plan(plan: Json) -> Iterator[RemoteState]:
    """Yield those that the plan has read, and those that it leaves for the apply to read."""
    found = [(each, each.get("values")) for each in document.prior_resources(plan)]
    found += [(each, each["change"].get("after")) for each in plan.get("resource_changes") or ()]
    for resource, values in found:
        if resource.get("mode") == "data" and resource.get("type") in _OUTPUTS and values:
            # Each module has two parts, and the data source has the last three.
            module = ".".join(document.without_keys(resource["address"]).split(".")[1:-3:2])
            yield RemoteState(module, resource["type"], resource["name"], values)


def outputs_used(remote: RemoteState, source: str) -> tuple[str, ...] | None:
    """Return the outputs that a module's code takes, or None if it uses them in another way.

    The plan's JSON can't say, since it leaves out locals.
    """
    mention = rf"(\blookup\(\s*)?\bdata{_DOT}{remote.type}{_DOT}{re.escape(remote.name)}(?![\w-])"
    holder = rf"{_INDEX}{_DOT}{_OUTPUTS[remote.type]}"
    by_name = re.compile(rf"{holder}(?:{_DOT}([\w-]+)|\[{_QUOTED}\])")
    by_lookup = re.compile(rf"{holder}\s*,{_QUOTED}[,)]")
    used = set[str]()
    for found in re.finditer(mention, source):
        taken = by_name.match(source, found.end())
        if not taken and found[1]:
            taken = by_lookup.match(source, found.end())
        if not taken:
            return None
        used.update(filter(None, taken.groups()))
    return tuple(sorted(used))


def _own_state(root: Path, data_dir: Path, workspace: str, env: Mapping[str, str]) -> str | None:
    """Name the state that `init` recorded, so that `backend_config` counts."""
    backend = code.recorded_backend(data_dir)
    config = backend.get("config") or {}
    return state_names.name_of(backend.get("type", "local"), config, workspace, root, env)


def of_root(remotes: Sequence[RemoteState], program: Program) -> StateLinks:
    root, data_dir, env = program.root, program.data_dir, program.env
    folders = {each["Key"]: root / each["Dir"] for each in code.installed_modules(data_dir)}
    folders[""] = root
    sources = {
        module: "\n".join(map(code.text_of, code.sources_in(folders[module])))
        for module in {remote.module for remote in remotes} & folders.keys()
    }
    reads = (
        StateRead(
            state,
            outputs_used(remote, sources[remote.module]) if remote.module in sources else None,
        )
        for remote in remotes
        if (state := remote.state(root, env))
    )
    own = _own_state(root, data_dir, program.settings.workspace, env)
    return StateLinks((own,) if own else (), tuple(dict.fromkeys(reads)))


def of_captured_plan(remotes: Sequence[RemoteState]) -> StateLinks:
    """A captured plan has neither its backend nor its code, so it may read any output."""
    states = dict.fromkeys(remote.state(None, {}) for remote in remotes)
    return StateLinks(reads=tuple(StateRead(state) for state in states if state))
