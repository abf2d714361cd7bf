"""What a chart installs besides the release's manifest: hooks that stay, and CRDs."""

import base64
import gzip
import json
import zlib

from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.objects import SHAPE_ERRORS, Json, Ref, dig
from driftgate_core.errors import BackendError

CRDS = "the definitions in the chart's crds folder"


def runs(hook: Json, operation: str) -> bool:
    """Whether Helm runs the hook for an install, an upgrade or a rollback."""
    return operation in str(dig(hook, "metadata", "annotations", "helm.sh/hook"))


def is_kept(live: Json) -> bool:
    """Whether Helm leaves the object in the cluster when a revision no longer has it."""
    return bool(dig(live, "metadata", "annotations", "helm.sh/resource-policy") == "keep")


def is_made_anew(hook: Json) -> bool:
    """Whether Helm deletes the hook's object before it runs the hook. It never deletes a CRD."""
    policy = dig(hook, "metadata", "annotations", "helm.sh/hook-delete-policy")
    is_deleted = not policy or "before-hook-creation" in str(policy)
    return is_deleted and hook["kind"] != "CustomResourceDefinition"


def stays_in_cluster(hook: Json) -> bool:
    """Whether an install or upgrade leaves the hook's object in the cluster."""
    policy = str(dig(hook, "metadata", "annotations", "helm.sh/hook-delete-policy"))
    return (runs(hook, "install") or runs(hook, "upgrade")) and "hook-succeeded" not in policy


async def has_crds(cluster: Cluster, release: Ref, revision: int) -> bool:
    """Whether Helm's record shows a `crds` folder. It lists no files of a chart's dependencies."""
    record = Ref(
        "v1", "Secret", release.namespace, f"sh.helm.release.v1.{release.name}.v{revision}"
    )
    try:
        packed = base64.b64decode(
            base64.b64decode(dig(await cluster.get(record), "data", "release"))
        )
        files = dig(json.loads(gzip.decompress(packed)), "chart", "files") or ()
        return any(file["name"].startswith("crds/") for file in files)
    except (BackendError, OSError, EOFError, zlib.error, *SHAPE_ERRORS):
        return False
