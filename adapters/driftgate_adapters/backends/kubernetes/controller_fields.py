"""The fields that a manifest leaves for a controller to fill in."""

import base64
from contextlib import suppress

from driftgate_adapters.backends.kubernetes import edits
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import Json

_WEBHOOK_PATHS: list[tuple[str, ...]] = [("webhooks", "clientConfig", "caBundle")]
_CERTIFICATES: dict[str, list[tuple[str, ...]]] = {
    "ValidatingWebhookConfiguration": _WEBHOOK_PATHS,
    "MutatingWebhookConfiguration": _WEBHOOK_PATHS,
    "CustomResourceDefinition": [("spec", "conversion", "webhook", "clientConfig", "caBundle")],
    "APIService": [("spec", "caBundle")],
}
_TLS_KEYS = ("tls.crt", "tls.key", "ca.crt")


def _is_certificate(encoded: object) -> bool:
    with suppress(ValueError):
        return b"-----BEGIN" in base64.b64decode(str(encoded))
    return False


def _is_ca_bundle(declared: Json, edit: Edit) -> bool:
    return edit.keys in _CERTIFICATES.get(declared["kind"], ())


def _is_empty_secret_key(declared: Json, edit: Edit) -> bool:
    in_data = declared["kind"] == "Secret" and edit.keys[0] == "data"
    return in_data and edits.value_at(declared, edit.path) == ""


def is_placeholder(declared: Json, edit: Edit) -> bool:
    """Whether the manifest has nothing here, or a placeholder, which any writer may fill in."""
    if _is_ca_bundle(declared, edit):
        return not _is_certificate(edits.value_at(declared, edit.path))
    if declared["kind"] == "ClusterRole" and declared.get("aggregationRule"):
        return edit.keys == ("rules",)
    return _is_empty_secret_key(declared, edit) and edit.keys[-1] in _TLS_KEYS


def is_often_overwritten(declared: Json, edit: Edit) -> bool:
    """Whether it is a declared value that controllers are known to write over."""
    return _is_ca_bundle(declared, edit) or _is_empty_secret_key(declared, edit)
