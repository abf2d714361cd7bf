"""Rewrites the API's objects in a blueprint's words. Keys that aren't known are passed on."""

from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

_TYPES = {
    "web_service": "web",
    "private_service": "pserv",
    "background_worker": "worker",
    "cron_job": "cron",
    "static_site": "static",
}
_RENAMED = {
    "publishPath": "staticPublishPath",
    "databaseUser": "user",
    "highAvailabilityEnabled": "highAvailability",
    "diskAutoscalingEnabled": "storageAutoscalingEnabled",
}
# These are Render's records about a resource, and no setting of it.
_RECORDS = {
    "createdAt",
    "dashboardUrl",
    "id",
    "lastSuccessfulRunAt",
    "openPorts",
    "owner",
    "ownerId",
    "role",
    "slug",
    "sshAddress",
    "status",
    "suspended",
    "suspenders",
    "updatedAt",
}


def _is_set(key: str, value: Any) -> bool:
    # An empty allow list lets nobody in.
    is_empty = value in (None, "", {}) or (value == [] and key != "ipAllowList")
    return value is not False and not is_empty


def _settings(item: Json) -> Json:
    return {
        _RENAMED.get(key, key): value
        for key, value in item.items()
        if key not in _RECORDS and _is_set(key, value)
    }


def service_entry(service: Json) -> Json:
    entry = _settings(service)
    entry |= _settings(entry.pop("serviceDetails", {}))
    entry |= _settings(entry.pop("envSpecificDetails", {}))
    entry["type"] = _TYPES.get(service["type"], service["type"])
    if "runtime" in entry:
        entry.pop("env", None)
    if "imagePath" in entry:
        entry["image"] = {"url": entry.pop("imagePath")}
    if "disk" in entry:
        entry["disk"] = _settings(entry["disk"])
    if (scaling := entry.pop("autoscaling", {})).get("enabled"):
        entry["scaling"] = {"minInstances": scaling.get("min"), "maxInstances": scaling.get("max")}
    return entry


def database_entry(database: Json) -> Json:
    entry = _settings(database)
    entry["postgresMajorVersion"] = entry.pop("version", None)
    return entry


def key_value_entry(store: Json) -> Json:
    entry = _settings(store)
    options = _settings(entry.pop("options", {}))
    return entry | options | {"type": "keyvalue"}


class Links:
    """Turns values back into links, since the API gives a linked variable only as its value."""

    def __init__(self) -> None:
        # By value: the key of the link in a blueprint, and the link.
        self._unique: dict[str, tuple[str, Json]] = {}
        # By host: values such as a port, which only mean this resource beside its host.
        self._beside: dict[str, dict[str, tuple[str, Json]]] = {}
        self.passwords: list[str] = []

    def add_database(self, database: Json, info: Json) -> None:
        self.passwords.append(info["password"])
        others = {
            "port": "5432",
            "user": database.get("databaseUser"),
            "database": database.get("databaseName"),
        }
        self._add("fromDatabase", {"name": database["name"]}, info, others)

    def add_key_value(self, store: Json, info: Json) -> None:
        source = {"type": "keyvalue", "name": store["name"]}
        self._add("fromService", source, info, {"port": "6379"})

    def _add(self, key: str, source: Json, info: Json, others: Json) -> None:
        def links(values: Json) -> dict[str, tuple[str, Json]]:
            return {
                value: (key, source | {"property": name}) for name, value in values.items() if value
            }

        host = str(urlsplit(info["internalConnectionString"]).hostname)
        self._unique |= links({"connectionString": info.get("externalConnectionString")})
        self._unique |= links(
            {
                "connectionString": info["internalConnectionString"],
                "host": host,
                "hostport": f"{host}:{others['port']}",
                "password": info.get("password"),
            }
        )
        self._beside[host] = links(others)

    def entries(self, variables: list[Json]) -> list[Json]:
        """Return the entries of `envVars` for one service's or group's variables."""
        known = dict(self._unique)
        for variable in variables:
            known |= self._beside.get(variable.get("value", ""), {})
        entries = []
        for variable in variables:
            key, source = known.get(variable.get("value", ""), ("value", variable.get("value")))
            entries.append({"key": variable["key"], key: source})
        return entries
