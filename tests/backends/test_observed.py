"""Compose and Fleet. The real programs run; Docker's engine and Fleet's controller stand in."""

import json

import pytest
from aiohttp import web

from tests.support.cluster import differences
from tests.support.fakes import words
from tests.support.loopback import serving
from tests.support.programs import program
from tests.support.world import ANA, team

COMPOSE = """
name: shop
services:
  web: {image: "nginx:1", ports: ["8080:80"], restart: always}
  db: {image: postgres, restart: always, environment: {DB_PASSWORD: marker-in-compose}}
  migrate: {image: tool}
  debug: {image: tool, profiles: [debug]}
"""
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


@pytest.fixture
async def engine(monkeypatch, tmp_path):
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


async def has_no_approve_button(world, why):
    assert await world.proposals() == []
    assert [it.label for it in world.chat.top()[0].buttons] == ["Snooze…", "Mute…"]
    assert why in words(world.chat.top()[0])
    assert await world.refused(ANA, "fix network") == "observe_only"
    assert "marker-" not in world.chat.said() + world.stored_bytes().decode("latin-1")
    return True


async def test_compose_services_against_their_containers(make_world, engine, tmp_path):
    (tmp_path / "compose.yaml").write_text(COMPOSE)
    binary = program("docker-compose")
    target = f'kind = "compose"\nenvironment = "prod"\npath = "."\nbinary = "{binary}"'
    world = await make_world(f"{team()}[targets.network]\n{target}")
    assert (await world.scan()).result == "clean"

    engine[:] = [
        container("web", "nginx:2", port=9090, health="unhealthy"),
        container("db", "postgres", "exited"),
        container("stray", "miner"),
    ]
    survey = (await world.scan()).survey
    assert differences(survey.plan) == {
        ("service/web", "image"): ("nginx:2", "nginx:1"),
        ("service/web", "ports"): (None, "8080:80/tcp"),
        ("service/db", "running"): ("0", "1"),
    }
    others = {it.address: it.action for it in survey.changes if not it.diffs}
    assert others == {"service/stray": "delete", "service/migrate": "create"}
    assert [it.about for it in survey.symptoms] == ["service/web"] and len(world.chat.top()) == 1

    (tmp_path / ".env").write_text('DB_PASSWORD="marker-unclosed')
    assert "compose config failed" in (await world.scan()).error
    assert await has_no_approve_button(world, "docker compose up -d")


async def test_fleet_bundles_that_are_modified_or_not_ready(make_world, kube):
    def bundle(name, *places, **counts):
        summary = {"desiredReady": 1, "nonReadyResources": places, **counts}
        about = {
            "apiVersion": "fleet.cattle.io/v1alpha1",
            "kind": "Bundle",
            "metadata": {"name": name},
        }
        kube.create(json.dumps({**about, "status": {"summary": summary}}))

    def modified(kind, patch):
        return {
            "apiVersion": "v1",
            "kind": kind,
            "namespace": "shop",
            "name": "a",
            "patch": json.dumps(patch),
        }

    kube("apply -f -", given=BUNDLES)
    kube("wait --for=condition=Established crd/bundles.fleet.cattle.io")
    world = await make_world(team() + kube.target(kind="fleet"))
    bundle("fine", ready=1)
    assert (await world.scan()).result == "clean"

    changed = [
        modified("Service", {"spec": {"type": "ClusterIP"}}),
        modified("Secret", {"data": {"k": "marker-1"}}),
    ]
    bundle(
        "edited", {"name": "eu", "bundleState": "Modified", "modifiedStatus": changed}, modified=1
    )
    bundle(
        "unwell",
        {"name": "us", "bundleState": "ErrApplied", "message": "chart not found"},
        errApplied=1,
    )
    await world.scan()
    said = world.chat.said()
    assert 'edited: shop/service/a on eu\n  spec should be {type = "ClusterIP"}' in said
    assert "! unwell: bundle not ready" in said and "us is ErrApplied: chart not found" in said
    assert await has_no_approve_button(world, "Fleet deploys these")
