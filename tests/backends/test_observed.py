"""Compose and Fleet. The real programs run; Docker's engine and Fleet's controller stand in."""

import json

import pytest
from aiohttp import web

from tests.support.cluster import differences
from tests.support.fakes import words
from tests.support.loopback import serving
from tests.support.programs import program
from tests.support.world import ANA, team, unseen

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


@pytest.fixture
async def compose_world(make_world, engine, tmp_path):
    (tmp_path / "compose.yaml").write_text(COMPOSE)
    binary = program("docker-compose")
    target = f'kind = "compose"\nenvironment = "prod"\npath = "."\nbinary = "{binary}"'
    return await make_world(f"{team()}[targets.network]\n{target}")


async def test_compose_services_against_their_containers(compose_world, engine, tmp_path):
    world = compose_world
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


@pytest.fixture
def bundle(kube):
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


async def test_fleet_bundles_that_are_modified_or_not_ready(make_world, kube, bundle):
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


@pytest.mark.slow
async def test_a_services_findings_close_only_when_it_is_seen_well_or_gone(
    compose_world, engine, tmp_path
):
    def web_is(*state, **health):
        engine[0] = container("web", "nginx:2", *state, port=8080, **health)

    world = compose_world
    web_is(health="unhealthy")
    engine.append(container("debug", "tool"))
    assert list(await unseen(world)) == ["service/web", "service/web (symptom)"]
    for state, health in (("running", "starting"), ("exited", None)):
        web_is(state, health=health)
        assert "aren't all up" in (await unseen(world))["service/web (symptom)"]

    (tmp_path / "compose.yaml").write_text(COMPOSE.replace("web: {", "web: {profiles: [front], "))
    assert all("profile" in why for why in (await unseen(world)).values())
    (tmp_path / "compose.yaml").write_text(COMPOSE.replace("  web:", "  #"))
    web_is(health="unhealthy")
    assert len(await unseen(world)) == 2
    del engine[0]
    scanned = await world.scan()
    assert scanned.result == "clean" and "service/debug" in scanned.survey.unchecked[0]


@pytest.mark.slow
async def test_a_bundles_findings_close_only_on_fleets_word(make_world, kube, bundle):
    service = modified("Service", {"spec": {"type": "ClusterIP"}})
    edited = {"name": "eu", "bundleState": "Modified", "modifiedStatus": [service]}
    waiting = {"name": "us", "bundleState": "WaitApplied"}
    drift, symptom = "shop: shop/service/a on eu", "shop (symptom)"
    bundle("fine", ready=1)
    bundle("shop", edited, waiting, desiredReady=2, modified=1)
    kube("label bundles --all team=a")
    world = await make_world(team() + kube.target(kind="fleet", extra='selector = "team=a"'))
    assert await unseen(world) == {drift: "", symptom: ""}

    kube("label bundle/shop team-")
    assert set((await unseen(world)).values()) == {"shop, which the selector no longer picks"}
    kube("label bundle/shop team=a")
    for places in ([waiting], [waiting, {**waiting, "name": "eu"}]):
        bundle("shop", *places, desiredReady=2)
        assert (await unseen(world))[drift]
    bundle("shop", desiredReady=0)
    assert len(await unseen(world)) == 2
    bundle("shop", waiting, desiredReady=2, ready=1)
    assert list(await unseen(world)) == [symptom]

    bundle("shop", "not a cluster")
    scanned = await world.scan()
    assert scanned.error.startswith("shop: ") and scanned.survey.seen == {"fine"}
    kube("delete bundle/shop")
    assert (await world.scan()).result == "clean"
