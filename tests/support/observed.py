"""Stand-ins for Docker's engine and Fleet's controller."""

import json
from contextlib import asynccontextmanager

from aiohttp import web

from tests.support.loopback import serving

BUNDLES = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: bundles.fleet.cattle.io}
spec:
  group: fleet.cattle.io
  scope: Namespaced
  names: {kind: Bundle, plural: bundles}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


def container(service, image, state="running", port=None, health=None):
    labels = {"project": "shop", "service": service, "oneoff": "False", "config-hash": "0"}
    published = {"IP": "0.0.0.0", "PrivatePort": 80, "PublicPort": port, "Type": "tcp"}
    return {
        "Id": service * 8,
        "Names": [f"/shop-{service}-1"],
        "Image": image,
        "State": state,
        "Status": f"{state} ({health})" if health else state,
        "Ports": [published] if port else [],
        "Labels": {f"com.docker.compose.{key}": it for key, it in labels.items()},
        "Health": {"Status": health or "none"},
    }


@asynccontextmanager
async def open_engine(monkeypatch, tmp_path):
    containers = [
        container("web", "docker.io/library/nginx:1", port=8080),
        container("db", "postgres:latest"),
        container("migrate", "tool", "exited"),
    ]

    async def answer(request):
        path = request.path
        if path.endswith("/containers/json"):
            return web.json_response(containers)
        for it in containers:
            if path.endswith(f"/{it['Id']}/json"):
                state = {"Status": it["State"], "ExitCode": 0, "Health": it["Health"]}
                return web.json_response({"Id": it["Id"], "State": state})
        return web.Response(
            status=200 if path == "/_ping" else 404, headers={"Api-Version": "1.47"}
        )

    async with serving([web.route("*", "/{path:.*}", answer)]) as url:
        monkeypatch.setenv("DOCKER_HOST", url.replace("http", "tcp"))
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
        yield containers


def bundle_reporter(kube):
    """Reports a bundle's summary, as Fleet's controller would."""

    def report(name, *places, **counts):
        summary = {"desiredReady": 1, "nonReadyResources": places, **counts}
        about = {
            "apiVersion": "fleet.cattle.io/v1alpha1",
            "kind": "Bundle",
            "metadata": {"name": name},
        }
        kube(
            "apply --server-side -f -", given=json.dumps({**about, "status": {"summary": summary}})
        )

    kube("apply -f -", given=BUNDLES)
    kube("wait --for=condition=Established crd/bundles.fleet.cattle.io")
    return report


def modified(kind, patch):
    return {
        "apiVersion": "v1",
        "kind": kind,
        "namespace": "shop",
        "name": "a",
        "patch": json.dumps(patch),
    }
