"""One name for a state, the same from its owner's backend and from a reader's data source."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from driftgate_adapters.backends.terraform.document import Json
from driftgate_core.digest import canonical

_DEFAULT = "default"
# The settings that a backend takes from the environment if its block leaves them out.
_FROM_ENVIRONMENT = {
    "cloud": {"hostname": "TF_CLOUD_HOSTNAME", "organization": "TF_CLOUD_ORGANIZATION"},
    "http": {"address": "TF_HTTP_ADDRESS"},
    "kubernetes": {"namespace": "KUBE_NAMESPACE"},
    "pg": {
        "conn_str": "PG_CONN_STR",
        "schema_name": "PG_SCHEMA_NAME",
        "table_name": "PG_TABLE_NAME",
    },
}
# For the other backends: the keys that say where the state is, with their defaults.
_PLACES = {
    "consul": {"path": ""},
    "kubernetes": {"namespace": _DEFAULT, "secret_suffix": ""},
    "cos": {"bucket": "", "prefix": "", "key": "terraform.tfstate"},
    "oss": {"bucket": "", "prefix": "env:", "key": "terraform.tfstate"},
    "oci": {"namespace": "", "bucket": "", "key": "terraform.tfstate"},
}
_USUAL_PLACE = dict.fromkeys(("bucket", "container", "prefix", "path", "key", "name"), "")


def name_of(
    backend: str, config: Json, workspace: str, root: Path | None, env: Mapping[str, str]
) -> str | None:
    """Return a hash of where a state is, without credentials. None if that can't be told.

    `root` is the folder that the tool runs in, if that is known.
    """
    inherited = {key: env.get(name) for key, name in _FROM_ENVIRONMENT.get(backend, {}).items()}
    given = {key: value for each in (inherited, config) for key, value in each.items() if value}
    place = _place(backend, given, workspace or _DEFAULT, root)
    kind = "remote" if backend == "cloud" else backend
    return f"{kind}:{hashlib.sha256(canonical(place)).hexdigest()[:32]}" if place else None


def _place(backend: str, config: Json, workspace: str, root: Path | None) -> list[Any] | None:
    key, is_default = config.get("key", ""), workspace == _DEFAULT
    match backend:
        case "local":
            return _local(config, workspace, root)
        case "s3":
            prefix = config.get("workspace_key_prefix", "env:")
            return [config.get("bucket"), key if is_default else f"{prefix}/{workspace}/{key}"]
        case "gcs":
            return [config.get("bucket"), str(config.get("prefix", "")).strip("/"), workspace]
        case "azurerm":
            blob = key if is_default else f"{key}env:{workspace}"
            return [config.get("storage_account_name"), config.get("container_name"), blob]
        case "remote" | "cloud":
            return _hosted(config, workspace)
        case "http":
            return [_without_login(config.get("address", ""))]
        case "pg":
            table = config.get("schema_name", "terraform_remote_state"), config.get("table_name")
            return [
                _without_login(config.get("conn_str", "")),
                table[0],
                table[1] or "states",
                workspace,
            ]
    keys = _PLACES.get(backend, _USUAL_PLACE)
    values = [config.get(name, default) for name, default in keys.items()]
    return [*values, workspace] if any(values) else None


def _local(config: Json, workspace: str, root: Path | None) -> list[Any] | None:
    if workspace == _DEFAULT:
        path = Path(str(config.get("path", "terraform.tfstate")))
    else:
        folder = str(config.get("workspace_dir", "terraform.tfstate.d"))
        path = Path(folder, workspace, "terraform.tfstate")
    if root is None and not path.is_absolute():
        return None
    return [str((root / path if root else path).resolve())]


def _hosted(config: Json, workspace: str) -> list[Any]:
    chosen = config.get("workspaces", {})
    # It is a block in a backend, and may be written as a list of one in a data source.
    chosen = chosen[0] if isinstance(chosen, list) else chosen
    name = chosen.get("name") or f"{chosen.get('prefix') or ''}{workspace}"
    parts = (config.get("hostname", "app.terraform.io"), config.get("organization", ""), name)
    return [str(part).lower() for part in parts]


def _without_login(address: object) -> str:
    """Return a URL or connection string with only the parts that say where it leads."""
    text = str(address)
    if "://" in text:
        return re.sub(r"^[^/]*@", "", text.partition("://")[2]).partition("?")[0].rstrip("/")
    return " ".join(sorted(re.findall(r"\b(?:host|port|dbname)=\S+", text)))
