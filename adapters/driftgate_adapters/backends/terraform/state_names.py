"""One name for a state, the same from its owner's backend and from a reader's data source."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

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
    "kubernetes": {"namespace": _DEFAULT, "secret_suffix": ""},
    "cos": {"bucket": "", "prefix": "", "key": "terraform.tfstate"},
    "oss": {"bucket": "", "prefix": "env:", "key": "terraform.tfstate"},
    "oci": {"namespace": "", "bucket": "", "key": "terraform.tfstate"},
}
_USUAL_PLACE = dict.fromkeys(("bucket", "container", "prefix", "path", "key", "name"), "")
# Each part of a database's address: its keyword, its variable and its default.
_LIBPQ = (("host", "PGHOST", "localhost"), ("port", "PGPORT", "5432"), ("dbname", "PGDATABASE", ""))
_CREDENTIAL = re.compile(r"token|secret|passw|sig|auth|credential|api.?key", re.IGNORECASE)


def name_of(
    backend: str, config: Json, workspace: str, root: Path | None, env: Mapping[str, str]
) -> str | None:
    """Return a hash of where a state is, without credentials. None if that can't be told.

    `root` is the folder that the tool runs in, if that is known.
    """
    inherited = {key: env.get(name) for key, name in _FROM_ENVIRONMENT.get(backend, {}).items()}
    given = {key: value for each in (inherited, config) for key, value in each.items() if value}
    place = _place(backend, given, workspace or _DEFAULT, root, env)
    kind = "remote" if backend == "cloud" else backend
    return f"{kind}:{hashlib.sha256(canonical(place)).hexdigest()[:32]}" if place else None


def _place(
    backend: str, config: Json, workspace: str, root: Path | None, env: Mapping[str, str]
) -> list[Any] | None:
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
            return _http(str(config.get("address", "")))
        case "consul":
            # Not the address: a reader often reaches the same cluster by its local agent.
            path = config.get("path", "")
            return [path if is_default else f"{path}-env:{workspace}"]
        case "pg":
            return [
                *_database(str(config.get("conn_str", "")), env),
                config.get("schema_name", "terraform_remote_state"),
                config.get("table_name", "states"),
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


def _http(address: str) -> list[Any]:
    """Leave out the login. Some servers tell their states apart only by the query."""
    place, query = _split_url(address)
    return [place.rstrip("/"), sorted(each for each in query if not _CREDENTIAL.search(each[0]))]


def _database(connection: str, env: Mapping[str, str]) -> list[str]:
    """Return the host, port and database, from a URL or from keywords, or else as libpq would."""
    if "://" in connection:
        place, query = _split_url(connection)
        server, _, database = place.partition("/")
        port = re.search(r":(\d+)$", server)
        given = {
            "host": server[: port.start()].strip("[]") if port else server.strip("[]"),
            "port": port[1] if port else "",
            "dbname": unquote(database),
            **dict(query),
        }
    else:
        pairs = re.findall(r"(\w+)\s*=\s*('[^']*'|\S+)", connection)
        given = {key: value.strip("'") for key, value in pairs}
    return [given.get(key) or env.get(name) or usual for key, name, usual in _LIBPQ]


def _split_url(url: str) -> tuple[str, list[tuple[str, str]]]:
    """Return the host and path without a login, and the query."""
    place, _, query = re.sub(r"^[^/]*@", "", url.split("://", 1)[-1]).partition("?")
    return place, parse_qsl(query)
