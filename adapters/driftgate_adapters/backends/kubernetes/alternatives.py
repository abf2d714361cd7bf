"""The fields that exclude each other, so that declaring one rules out the rest."""

from driftgate_adapters.backends.kubernetes.objects import Json

_HANDLERS = ("exec", "httpGet", "tcpSocket", "grpc", "sleep")
# By the name of the field or list that they are in.
_ONE_OF = {
    **dict.fromkeys(
        ("livenessProbe", "readinessProbe", "startupProbe", "postStart", "preStop"), _HANDLERS
    ),
    "valueFrom": ("fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef"),
    "clientConfig": ("url", "service"),
    "defaultBackend": ("service", "resource"),
    "port": ("name", "number"),
    "spec": ("minAvailable", "maxUnavailable"),
}
# An item of these lists is a name and one source. A variable with no source is empty.
_ONE_SOURCE = ("env", "volumes")
# For the field that has a `type`, a setting and the only type that may have it.
_SETTINGS_OF_A_TYPE = {
    "strategy": ("rollingUpdate", "RollingUpdate"),
    "updateStrategy": ("rollingUpdate", "RollingUpdate"),
    "seccompProfile": ("localhostProfile", "Localhost"),
    "appArmorProfile": ("localhostProfile", "Localhost"),
}


def ruled_out(name: str, live: Json, declared: Json) -> set[str]:
    """Return the live keys that can't stay beside the declared ones, whoever wrote them.

    `name` is the field or list that the two mappings are in.
    """
    given = {key for key, value in declared.items() if value is not None}
    if name in _ONE_SOURCE and "name" in given:
        return live.keys() - given
    if name in _SETTINGS_OF_A_TYPE:
        setting, its_type = _SETTINGS_OF_A_TYPE[name]
        return {setting} - given if declared.get("type") not in (None, its_type) else set()
    choices = set(_ONE_OF.get(name, ()))
    return choices - given if choices & given else set()
