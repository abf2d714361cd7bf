"""What a chart installs besides the release's manifest: hooks that stay, and CRDs."""

import base64
import gzip
import json
import zlib

from driftgate_adapters.backends.kubernetes.cluster import Cluster
from driftgate_adapters.backends.kubernetes.objects import SHAPE_ERRORS, Json, Ref, dig
from driftgate_core.errors import BackendError


def stays_in_cluster(hook: Json) -> bool:
    """Whether an install or upgrade leaves the hook's object in the cluster."""
    events, policy = (
        str(dig(hook, "metadata", "annotations", f"helm.sh/{key}"))
        for key in ("hook", "hook-delete-policy")
    )
    return ("install" in events or "upgrade" in events) and "hook-succeeded" not in policy


async def has_crds(cluster: Cluster, release: Ref, revision: int) -> bool:
    """Whether the chart is known to have a `crds` folder. Only Helm's record lists its files."""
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
