"""What the server makes of a manifest's values, for when no dry run can show it."""

import math
from typing import Any

from driftgate_adapters.backends.kubernetes import units
from driftgate_adapters.backends.kubernetes.objects import dig

_MAPS_OF_QUANTITIES = (
    "limits", "requests", "hard", "capacity", "overhead", "podFixed", "max", "min", "default",
    "defaultRequest", "maxLimitRequestRatio", "target",
)  # fmt: skip
_QUANTITIES = ("sizeLimit", "divisor", "tolerance")
# Their keys are the user's own, so none has a default, and an empty value is kept.
USER_MAPS = (
    "labels", "annotations", "data", "binaryData", "matchLabels", "nodeSelector", "parameters",
)  # fmt: skip
# Most other fields mean something else when they are false or 0 than when they are left out.
_DROPPED_IF_ZERO = (
    "hostNetwork", "hostPID", "hostIPC", "readOnly", "stdin", "stdinOnce", "tty", "paused",
    "publishNotReadyAddresses", "globalDefault", "initialDelaySeconds", "minReadySeconds",
    "hostPort", "nodePort", "healthCheckNodePort", "preserveUnknownFields", "deprecated",
    "priority", "nullable",
)  # fmt: skip
_MEANINGFUL_IF_EMPTY = (
    "emptyDir", "namespaceSelector", "podSelector", "selector", "labelSelector",
    "storageClassName",
)  # fmt: skip
_SERVER_PICKS = (
    "clusterIP", "clusterIPs", "ipFamilies", "nodePort", "healthCheckNodePort", "volumeName",
)  # fmt: skip
# By a field's name, or by its parent's and its own.
_DEFAULTS: dict[str, tuple[object, ...]] = {
    "allocateLoadBalancerNodePorts": (True,),
    "backoffLimit": (6,),
    "completionMode": ("NonIndexed",),
    "completions": (1,),
    "concurrencyPolicy": ("Allow",),
    "conversion.strategy": ("None",),
    "defaultMode": (420,),
    "divisor": ("0",),
    "dnsPolicy": ("ClusterFirst",),
    "enableServiceLinks": (True,),
    "expirationSeconds": (3600,),
    "externalTrafficPolicy": ("Cluster",),
    "failedJobsHistoryLimit": (1,),
    "failurePolicy": ("Fail",),
    "failureThreshold": (3,),
    "fieldRef.apiVersion": ("v1",),
    "httpGet.path": ("/",),
    "internalTrafficPolicy": ("Cluster",),
    "ipFamilyPolicy": ("SingleStack",),
    "manualSelector": (False,),
    "matchPolicy": ("Equivalent",),
    "minReplicas": (1,),
    "parallelism": (1,),
    "periodSeconds": (10,),
    "podManagementPolicy": ("OrderedReady",),
    "podReplacementPolicy": ("TerminatingOrFailed",),
    "preemptionPolicy": ("PreemptLowerPriority",),
    "progressDeadlineSeconds": (600,),
    "protocol": ("TCP",),
    "reclaimPolicy": ("Delete",),
    "reinvocationPolicy": ("Never",),
    "revisionHistoryLimit": (10,),
    "roleRef.apiGroup": ("rbac.authorization.k8s.io",),
    "rollingUpdate.maxSurge": ("25%", 0),
    "rollingUpdate.maxUnavailable": ("25%",),
    "rollingUpdate.partition": (0,),
    "rules.scope": ("*",),
    "schedulerName": ("default-scheduler",),
    "scheme": ("HTTP",),
    "service.port": (443,),
    "sessionAffinity": ("None",),
    "spec.restartPolicy": ("Always",),
    "spec.type": ("ClusterIP",),
    "status.phase": ("Pending",),
    "strategy.type": ("RollingUpdate",),
    "subjects.apiGroup": ("rbac.authorization.k8s.io",),
    "successThreshold": (1,),
    "successfulJobsHistoryLimit": (3,),
    "suspend": (False,),
    "terminationGracePeriodSeconds": (30,),
    "terminationMessagePath": ("/dev/termination-log",),
    "terminationMessagePolicy": ("File",),
    "type": ("Opaque",),
    "updateStrategy.type": ("RollingUpdate",),
    "volumeBindingMode": ("Immediate",),
    "volumeClaimTemplates.apiVersion": ("v1",),
    "volumeClaimTemplates.kind": ("PersistentVolumeClaim",),
    "volumeMode": ("Filesystem",),
    "webhooks.namespaceSelector": ({},),
    "webhooks.timeoutSeconds": (10,),
    "timeoutSeconds": (1,),
    "whenDeleted": ("Retain",),
    "whenScaled": ("Retain",),
}
_DAEMON_SET_UPDATE = {"maxSurge": 0, "maxUnavailable": 1}

Keys = tuple[str, ...]


def _amount(value: object) -> int | None:
    """Return a quantity in thousandths, which the server rounds it up to."""
    amount = units.quantity(value)
    return None if amount is None else math.ceil(amount * 1000)


def _is_user_key(keys: Keys) -> bool:
    return len(keys) > 1 and keys[-2] in USER_MAPS


def _is_dropped(value: Any, keys: Keys) -> bool:
    """Whether the server stores nothing for this declared value."""
    if value is None:
        return True
    if _is_user_key(keys) or keys[-1] in _MEANINGFUL_IF_EMPTY:
        return False
    if isinstance(value, dict):
        return all(_is_dropped(inner, (*keys, key)) for key, inner in value.items())
    return value in ("", []) or (value == 0 and keys[-1] in _DROPPED_IF_ZERO)


def _is_default(value: Any, keys: Keys, siblings: Any) -> bool:
    """Whether the server gives this value to a field that is left out."""
    name = keys[-1]
    if _is_user_key(keys):
        return name == "kubernetes.io/metadata.name"
    if isinstance(value, dict) and name not in _MEANINGFUL_IF_EMPTY:
        return value == _DAEMON_SET_UPDATE or all(
            _is_default(inner, (*keys, key), value) for key, inner in value.items()
        )
    copied = {"targetPort": "port", "serviceAccount": "serviceAccountName"}
    if name in copied:
        return bool(value == dig(siblings, copied[name]))
    if name in _SERVER_PICKS:
        return value not in ("None", ["None"])
    if name == "imagePullPolicy":
        return bool(value != "Never")
    if name == "policyTypes":
        return bool(value == ["Ingress", *(["Egress"] if dig(siblings, "egress") else [])])
    defaults = _DEFAULTS.get(".".join(keys[-2:])) or _DEFAULTS.get(name, ())
    return value in (None, "") or value in defaults


def as_stored(live: Any, wanted: Any, keys: Keys, siblings: Any) -> Any:
    """Return the wanted value of a built-in kind's field, with the live form of what is equal.

    `siblings` is the live mapping that has the field.
    """
    if isinstance(live, dict) and isinstance(wanted, dict):
        both = {
            key: as_stored(live.get(key), wanted.get(key), (*keys, key), live)
            for key in live | wanted
        }
        return {
            key: value
            for key, value in both.items()
            if value is not None or live.get(key, 0) is None
        }
    if isinstance(live, list) and isinstance(wanted, list) and len(live) == len(wanted):
        pairs = zip(live, wanted, strict=True)
        return [
            as_stored(old, new, keys, None) if isinstance(new, dict) else new for old, new in pairs
        ]
    if _is_dropped(wanted, keys) and (live is None or _is_default(live, keys, siblings)):
        return live
    is_quantity = keys[-1] in _QUANTITIES or (len(keys) > 1 and keys[-2] in _MAPS_OF_QUANTITIES)
    is_quantity &= keys[0] not in ("metadata", "data")
    if is_quantity and _amount(live) is not None and _amount(live) == _amount(wanted):
        return live
    return wanted
